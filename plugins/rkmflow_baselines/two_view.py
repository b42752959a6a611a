"""What the four two-view models share: limits, pairs of classes, solving and voting."""

import warnings
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from rkmflow import (
    NON_NEGATIVE,
    POSITIVE,
    Block,
    InputError,
    Kernel,
    KernelClassifier,
    Ladder,
    Rule,
    Space,
    TrainingData,
    integer,
    one_of,
    plugins,
)
from rkmflow_baselines.dual import Dual, Point, by_descent, by_library, qp_bytes
from rkmflow_baselines.reuse import kernel_and_weights, reused
from rkmflow_baselines.voting import count_pairs, in_pieces, tally

FALLBACK_UNKNOWNS = 800
"""The QP library's time is cubic: a blink at this size, and minutes for a few thousand rows."""


class Plane(NamedTuple):
    """f_v(x) = k_v(x)'coefficients[v] + bias[v]"""

    coefficients: ArrayLike
    bias: ArrayLike = 0.0


class TwoViewClassifier(KernelClassifier):
    """A subclass writes :meth:`matrices` and :meth:`planes`. More than two classes vote, one against one.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on the hinge losses.
    D : float or None, default=None
        The penalty on disagreement between the views. None means the same as C.
    eps : float, default=0.1
        The disagreement that goes unpunished.
    dual_solver : "auto", "descent" or "qp", default="auto"
        Coordinate descent or the QP library. "auto" is descent, then the library if that stalls on a small
        problem.
    gap_tol : float, default=0.001
        The duality gap to reach, relative to the objective.
    max_passes : int, default=2000
        The most passes of descent.

    Attributes
    ----------
    support_vectors_ : list of two arrays of shape (rows, view's width)
        The training rows that each view's planes use.
    dual_coef_ : list of two arrays of shape (rows, planes)
        Their coefficients.
    intercept_ : ndarray of shape (2, planes)
    objectives_ : list of float
        Each dual's optimum.
    gaps_ : list of float
        Each dual's relative duality gap.
    converged_ : bool
        Whether every gap is within ``gap_tol``.
    n_iter_ : int
        The passes of descent, over all duals.
    """

    C: float = 1.0
    D: float | None = None
    eps: float = 0.1
    dual_solver: str = "auto"
    gap_tol: float = 1e-3
    max_passes: int = 2000

    rules: ClassVar[dict[str, Rule]] = {
        "C": POSITIVE,
        "D": NON_NEGATIVE | one_of(None),
        "eps": NON_NEGATIVE,
        "dual_solver": one_of("auto", "descent", "qp"),
        "gap_tol": POSITIVE,
        "max_passes": integer(1),
    }
    record: ClassVar[tuple[str, ...]] = (
        "support_vectors_",
        "dual_coef_",
        "intercept_",
        "objectives_",
        "gaps_",
        "converged_",
        "n_iter_",
        "fallback_size_",
    )
    penalties: ClassVar[tuple[str, ...]] = ("C", "D", "eps")
    """The parameters that :meth:`matrices` does not depend on."""
    held: ClassVar[tuple[float, float]] = (2, 1.5)
    """How many n x n arrays :meth:`matrices` returns, and how many more it needs while it works."""
    planes_per_pair: ClassVar[int] = 1

    def matrices(self, K: list[np.ndarray], y: np.ndarray, w: np.ndarray) -> Any:
        """The costly part for one pair of classes. It may overwrite the views' kernel matrices ``K``."""
        raise NotImplementedError

    def planes(self, matrices: Any, y: np.ndarray, w: np.ndarray, seed: int) -> Iterator[Plane]:
        """State each dual of one pair of classes and :meth:`solve` it."""
        raise NotImplementedError

    def margins(self, f_A: np.ndarray, f_B: np.ndarray) -> np.ndarray:
        """One score for each pair of classes, from the planes' values, of shape (queries, planes)."""
        return (f_A + f_B) / 2

    def is_linear(self, view: int) -> bool:
        kernel = self.kernel if isinstance(self.kernel, str | Kernel) else self.kernel[view]
        return kernel == "linear" or type(kernel) is plugins().get("kernel", "linear")

    def bounds(self, hinge: np.ndarray, tied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's C and D, given its weights in the two losses."""
        return self.C * hinge, (self.C if self.D is None else self.D) * tied

    def solve(self, dual: Dual, seed: int) -> Point:
        if self.dual_solver == "qp":
            point = by_library(dual, self.gap_tol)
        else:
            point, passes = by_descent(dual, self.gap_tol, self.max_passes, seed)
            self.n_iter_ += passes
            if (
                point.gap > self.gap_tol
                and self.dual_solver == "auto"
                and dual.unknowns <= self.fallback_size_
            ):
                point = min(point, by_library(dual, self.gap_tol), key=lambda found: found.gap)
        if not np.isfinite(point.gap):
            raise InputError("The kernel values overflow. Standardise the views.")
        self.objectives_.append(point.objective)
        self.gaps_.append(point.gap)
        return point

    def _check_size(self, data: TrainingData) -> float:
        """Refuse what this model cannot do, and return the bytes that it needs."""
        name = type(self).__name__
        if len(data.widths) != 2:
            raise InputError(
                f"{name} takes exactly two views, and the data has {len(data.widths)}. "
                "Use TMvRKM or MvRKM (model=tmvrkm), which take any number."
            )
        counts = np.sort(np.bincount(data.labels)).astype(float)
        largest_pair = counts[-2:].sum()
        # The sum of (n_a + n_b)^2 over the pairs of classes.
        all_pairs = (data.n_classes - 2) * np.sum(counts**2) + counts.sum() ** 2
        needed = 8 * (self.held[0] * all_pairs + self.held[1] * largest_pair**2)
        needed += 2 * len(data) * data.rows.row_bytes
        # Each plane has a coefficient for every row in both views, which is copied once, and small objects.
        needed += self.planes_per_pair * count_pairs(data.n_classes) * (32 * len(data) + 4000)
        if self.dual_solver == "qp":
            needed += qp_bytes(int(4 * largest_pair))
        remedy = "use TMvRKM or MvRKM (model=tmvrkm), which work within any budget"
        what = f"{name} holds dense matrices, and on {len(data):,} rows in {data.n_classes} classes"
        data.require_memory(needed, what, remedy)
        return needed

    def read_training(self, *arguments: Any, **options: Any) -> TrainingData:
        data = super().read_training(*arguments, **options)
        self._check_size(data)
        return data

    def learn(self, data: TrainingData) -> None:
        spare = data.memory - self._check_size(data)
        self.fallback_size_ = min(FALLBACK_UNKNOWNS, int(np.sqrt(spare / qp_bytes(1))))
        weights = kernel_and_weights(self, data, self.penalties)
        views = data.take()

        def pairs() -> Iterator[tuple[np.ndarray, np.ndarray, Any]]:
            for low, high in combinations(range(data.n_classes), 2):
                rows = np.flatnonzero(np.isin(data.labels, (low, high)) & (weights > 0))
                y = np.where(data.labels[rows] == high, 1.0, -1.0)
                K = [self.view_matrix(v, view[rows]) for v, view in enumerate(views)]
                for own in K:  # products of tiny values are subnormal, and many times slower
                    own[np.abs(own) < 1e-20 * own.diagonal().min()] = 0
                yield rows, y, self.matrices(K, y, weights[rows])

        self.n_iter_ = 0
        self.objectives_: list[float] = []
        self.gaps_: list[float] = []
        planes = [
            (rows, plane)
            for rows, y, matrices in reused("matrices", self, data, self.penalties, lambda: list(pairs()))
            for plane in self.planes(matrices, y, weights[rows], data.seed)
        ]
        coefficients, self.intercept_ = np.zeros((2, len(data), len(planes))), np.zeros((2, len(planes)))
        for p, (rows, plane) in enumerate(planes):
            coefficients[:, rows, p], self.intercept_[:, p] = plane
        used = [np.flatnonzero(own.any(axis=1) | (np.arange(len(data)) == 0)) for own in coefficients]
        self.support_vectors_ = [view[rows] for view, rows in zip(views, used, strict=True)]
        self.dual_coef_ = [own[rows] for own, rows in zip(coefficients, used, strict=True)]
        self.converged_ = max(self.gaps_) <= self.gap_tol
        if not self.converged_:
            warnings.warn(
                f"{type(self).__name__} stopped above gap_tol={self.gap_tol:g}, so predictions may be "
                "inexact (see gaps_). Raise max_passes, lower C or sigma, or standardise the views.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def decide(self, views: Block) -> np.ndarray:
        width = max(max(coefficients.shape) for coefficients in self.dual_coef_)
        return in_pieces(lambda rows: self._vote([view[rows] for view in views]), views[0].shape[0], width)

    def _vote(self, views: Block) -> np.ndarray:
        f_A, f_B = (
            self.view_matrix(v, views[v], self.support_vectors_[v]) @ self.dual_coef_[v] + self.intercept_[v]
            for v in range(2)
        )
        margins, n_classes = self.margins(f_A, f_B), len(self.classes_)
        if n_classes == 2:
            return margins
        votes, sums = tally(margins, n_classes)
        # Scaled to within a third of a vote, the summed margins break ties and nothing else.
        return votes + sums / np.maximum(3 * np.abs(sums).max(axis=1, keepdims=True), 1e-300)

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        penalty = Ladder(2, -5, 5) if mode == "paper" else Ladder(2, -4, 4, step=2)
        return super().search_space(mode, fixed) | {"C": penalty}

    def smoothness(self) -> tuple[float, ...]:
        return (-self.C, *super().smoothness())
