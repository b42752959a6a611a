"""The training problem as a model or weighting scheme sees it: labels, weights and a kernel operator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.configurable import Configurable
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.labels import weight_array
from rkmflow.estimator.target import ClassTarget, NumberTarget, Target
from rkmflow.operator.base import Operator
from rkmflow.registry import plugins
from rkmflow.rows.folds import Fold, make_folds
from rkmflow.solvers.solve import Solver
from rkmflow.solvers.system import BorderedSystem, Solution


@dataclass(eq=False)
class Problem:
    """What :meth:`BorderedModel.systems` and :meth:`Weighting.weights` are given.

    Attributes
    ----------
    kernel : Operator
        The summed kernel matrix of the rows.
    target : Target
        The outcomes. ``labels``, ``n_classes`` and ``values`` are short for the target's.
    n_views : int
        The number of views.
    weights : ndarray of shape (n,)
        The diagonal of W, all positive. A weighting scheme sees it before any scheme is applied.
    sample_weight : ndarray of shape (n,)
        The user's own part of the weights.

    Examples
    --------
    >>> from rkmflow import MvRKM
    >>> model = MvRKM(kernel="linear")
    >>> data = model.read_training([[-1.0], [1.0]], ["no", "yes"])
    >>> model.fit_kernel(data)
    >>> problem = model.problem(data)
    >>> problem.solve(BorderedSystem(problem.signs(), rho=2)).alpha.round(2).tolist()
    [[-0.25], [0.25]]
    """

    kernel: Operator
    target: Target
    n_views: int
    weights: np.ndarray
    sample_weight: np.ndarray
    solver: Solver

    @classmethod
    def of(cls, data: TrainingData, kernel: Operator, solver: Solver) -> "Problem":
        """The training data's outcomes and weights, with this kernel matrix."""
        return cls(kernel, data.target, len(data.widths), data.weights, data.sample_weight, solver)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def seed(self) -> int:
        """The source of all randomness."""
        return self.solver.seed

    @property
    def _classes(self) -> ClassTarget:
        if not isinstance(self.target, ClassTarget):
            raise InputError("This model or weighting scheme needs classes, and the target has none.")
        return self.target

    @property
    def labels(self) -> np.ndarray:
        """Each row's class, from 0 to ``n_classes - 1``."""
        return self._classes.labels

    @property
    def n_classes(self) -> int:
        return self._classes.n_classes

    @property
    def values(self) -> np.ndarray:
        """A regression's targets, of shape (n, targets)."""
        if not isinstance(self.target, NumberTarget):
            raise InputError(
                "This model or weighting scheme needs numbers to predict, and the target has none."
            )
        return self.target.values

    def folds(self, count: int = 5) -> list[Fold]:
        """Seeded (training rows, test rows), each of which trains on every class."""
        return make_folds(self.target.strata, count, self.seed)

    def members(self) -> np.ndarray:
        """Shape (n, classes): 1 where the row is in the class, else 0."""
        return (self.labels[:, None] == np.arange(self.n_classes)).astype(np.float64)

    def signs(self) -> np.ndarray:
        """Targets of +1 and -1: one column for two classes, else one for each class against the rest."""
        return self._classes.matrix()

    def subset(self, rows: np.ndarray | None) -> "Problem":
        """The problem on some row numbers, or on all for None."""
        if rows is None:
            return self
        return replace(
            self,
            kernel=self.kernel.subset(rows),
            target=self.target.take(rows),
            weights=self.weights[rows],
            sample_weight=self.sample_weight[rows],
        )

    def solve(self, system: BorderedSystem) -> Solution:
        """Solve with this problem's weights and the model's solver."""
        own = self.subset(system.rows)
        return self.solver.solve(own.kernel, system, own.weights)

    def weighted(self, schemes: Sequence["Weighting"]) -> np.ndarray:
        """``weights`` times each scheme's own. Some may be zero."""
        weights = self.weights
        for scheme in schemes:
            name = f"The result of the weighting {type(scheme).__name__}"
            weights = weights * weight_array(scheme.weights(self), len(self), name)
            of_classes = isinstance(self.target, ClassTarget)
            if not (np.bincount(self.labels, weights, self.n_classes).all() if of_classes else weights.any()):
                raise InputError(
                    f"{name} is zero for {'a whole class' if of_classes else 'every row'}. "
                    "Try a wider kernel or another weighting."
                )
        return weights

    def reweighted(self, weights: np.ndarray) -> tuple["Problem", np.ndarray | None]:
        """This problem with other weights, and which rows remain if some weights are zero."""
        remaining = None if weights.all() else np.flatnonzero(weights)
        return replace(self, weights=weights).subset(remaining), remaining


class Weighting(Configurable):
    """A scheme that gives each training row a weight. Parameters are annotated class attributes.

    Examples
    --------
    >>> class Typical(Weighting):
    ...     def weights(self, problem):
    ...         return problem.kernel @ problem.weights / problem.weights.sum()
    >>> from rkmflow import MvRKM
    >>> model = MvRKM(sigma=1, weighting=Typical()).fit([[0.0], [0.0], [0.0], [9.0]], [0, 0, 1, 1])
    >>> model.weights_.round(2).tolist()
    [0.75, 0.75, 0.75, 0.25]
    """

    balances_classes: ClassVar[bool] = False
    """Whether it evens out the classes' total weights. Calibration then weighs them evenly too."""

    def weights(self, problem: Problem) -> np.ndarray:
        """One weight of at least 0 for each row. It multiplies the row's other weights; 0 drops the row."""
        raise NotImplementedError


def resolve_weighting(weighting: object) -> list[Weighting]:
    """The schemes in a ``weighting`` parameter: None, a name, or an object."""
    if weighting is None or weighting == "none":
        return []
    scheme = plugins().get("weighting", weighting)() if isinstance(weighting, str) else weighting
    if not isinstance(scheme, Weighting):
        raise InputError(f"weighting={weighting!r} is not valid: give a scheme's name or a Weighting object.")
    scheme.check_parameters()
    return [scheme]
