"""TMvRKM: one plane per class, close to its own rows and pushed away from the other class's."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import ClassVar

import numpy as np
from scipy import sparse

from rkmflow import (
    BOOLEAN,
    POSITIVE,
    BorderedClassifier,
    BorderedSystem,
    InputError,
    KernelSum,
    Problem,
    Rule,
    Space,
    one_of,
)


@lru_cache(maxsize=2)
def _pairs(n_classes: int) -> tuple[np.ndarray, ...]:
    """Each pair's lower and higher class."""
    return tuple(side.astype(np.int32) for side in np.triu_indices(n_classes, 1))


@lru_cache(maxsize=2)
def _sides(n_classes: int) -> sparse.csc_array:
    """Classes by pairs: -1 for a pair's lower class, and +1 for its higher."""
    classes = np.column_stack(_pairs(n_classes)).ravel()
    signs, starts = np.tile([-1.0, 1.0], len(classes) // 2), np.arange(0, len(classes) + 1, 2, dtype=np.int32)
    return sparse.csc_array((signs, classes, starts))


class TMvRKM(BorderedClassifier):
    """Twin multiview restricted kernel machine. More than two classes vote, one against one.

    Each class has a plane that lies close to its own rows and is pushed away from the other class's. For
    the plane of class A against class B, with rho = eta lam:

        (K_AA + rho W_A^-1) h + beta 1 = K_AB w_B,   1'h = sum(w_B)
        g_A(x) = 1 + (k_A(x)'h - k_B(x)'w_B + beta) / (eta V),   decision(x) = g_+(x) - g_-(x)

    Parameters
    ----------
    balanced : bool, default=False
        Whether to scale w_B to sum to 1, which helps on uneven classes.
    eta2, lam2 : float, default=None
        For two classes: the regularisation of the plane of ``classes_[0]``. By default ``eta`` and ``lam``.

    Attributes
    ----------
    hidden_features_ : ndarray of shape (n,) or (n, classes - 1), or None
        Each training row's h in its own class's plane against each other class; None after "nystrom".

    Examples
    --------
    >>> A, B = np.array([[0, 1, 2, 6, 3, 7, 8, 9]]).T, np.array([[1, 0, 3, 2, 7, 5, 9, 6]]).T
    >>> model = TMvRKM(eta=0.5, lam=0.2, sigma=2).fit([A, B], [1, 1, 1, 1, -1, -1, -1, -1])
    >>> model.decision_function([[[4]], [[3]]]).round(4), model.predict([[[4]], [[3]]])
    (array([3.6544]), array([1]))
    """

    balanced: bool = False
    eta2: float | None = None
    lam2: float | None = None

    rules: ClassVar[dict[str, Rule]] = {
        "balanced": BOOLEAN,
        "eta2": POSITIVE | one_of(None),
        "lam2": POSITIVE | one_of(None),
    }

    def _plane(self, c: int) -> tuple[float, float]:
        return (self.eta, self.lam) if c else (self.eta2 or self.eta, self.lam2 or self.lam)

    def systems(self, problem: Problem) -> Iterator[BorderedSystem | KernelSum]:
        classes = range(problem.n_classes)
        if len(classes) > 2 and (self.eta2 or self.lam2):
            raise InputError(
                f"eta2 and lam2 are for two classes, and y has {len(classes)}. Leave them unset."
            )
        labels, push = problem.labels, problem.weights
        if self.balanced:
            push = push / np.bincount(labels, push)[labels]
        totals = np.bincount(labels, push)
        pushed = problem.kernel @ (problem.members() * push[:, None])  # column B holds K w_B
        for c in classes:
            # K_AA is the same whoever the opponent is, so all of a class's planes are one system.
            rows, (eta, lam) = np.flatnonzero(labels == c), self._plane(c)
            yield BorderedSystem(np.delete(pushed[rows], c, axis=1), eta * lam, np.delete(totals, c), rows)
            yield KernelSum(push[rows], rows)

    def system_sizes(self, problem: Problem) -> list[int]:
        return np.bincount(problem.labels).tolist()

    def arrays_held(self) -> int:
        return 5 if self.solver == "nystrom" else 3  # the exact solvers' cover one class at a time

    def margins(self, values: list[np.ndarray], n_views: int) -> np.ndarray:
        """g_B - g_A for each pair of classes A < B, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
        planes, pushes = np.hstack(values[::2]), np.hstack(values[1::2])
        opponents = pushes.shape[1] - 1
        low, high = _pairs(opponents + 1)
        # A class's planes stand in the order of its opponents, which skips the class itself.
        g_high = planes.take(high * opponents + low, axis=1) - pushes.take(low, axis=1)
        g_low = planes.take(low * opponents + high - 1, axis=1) - pushes.take(high, axis=1)
        return g_high / (self._plane(1)[0] * n_views) - g_low / (self._plane(0)[0] * n_views)

    def vote(self, margins: np.ndarray, n_classes: int) -> np.ndarray:
        if n_classes == 2:
            return margins
        sides = _sides(n_classes)
        # Each pair's vote starts with its lower class, and a positive margin moves it to the higher.
        votes = np.arange(n_classes)[::-1] + (sides @ (margins > 0).T).T
        sums = (sides @ margins.T).T
        # Scaled to within a third of a vote, the summed margins break ties and nothing else.
        return votes + sums / np.maximum(3 * np.abs(sums).max(axis=1, keepdims=True), 1e-300)

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return super().search_space(mode, fixed) | ({"balanced": [True, False]} if mode == "auto" else {})

    def rho_decides(self) -> bool:
        return not (self.eta2 or self.lam2)
