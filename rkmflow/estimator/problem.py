"""The training problem as a model or weighting scheme sees it: labels, weights and a kernel operator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.configurable import Configurable
from rkmflow.estimator.labels import weight_array
from rkmflow.estimator.target import Target
from rkmflow.estimator.training import TrainingData
from rkmflow.operator.base import Operator
from rkmflow.registry import plugins
from rkmflow.solvers.solve import Solver
from rkmflow.solvers.system import BorderedSystem, Solution


@dataclass(eq=False)
class Problem:
    kernel: Operator
    labels: np.ndarray
    """Each row's class, from 0 to ``n_classes - 1``."""
    n_classes: int
    n_views: int
    weights: np.ndarray
    """The diagonal of W, all positive. A weighting scheme sees it before any scheme is applied."""
    sample_weight: np.ndarray
    """The user's own part of the weights."""
    solver: Solver
    target: Target | None = None

    @classmethod
    def of(cls, data: TrainingData, kernel: Operator, solver: Solver) -> "Problem":
        """The training data's outcomes and weights, with this kernel matrix."""
        target, strata = data.target, data.target.strata
        count = getattr(target, "n_classes", strata.max() + 1)
        return cls(kernel, strata, count, len(data.widths), data.weights, data.sample_weight, solver, target)

    def __len__(self) -> int:
        return len(self.labels)

    def members(self) -> np.ndarray:
        """Shape (n, classes): 1 where the row is in the class, else 0."""
        return (self.labels[:, None] == np.arange(self.n_classes)).astype(np.float64)

    def signs(self) -> np.ndarray:
        """Targets of +1 and -1: one column for two classes, else one for each class against the rest."""
        classes = [1] if self.n_classes == 2 else np.arange(self.n_classes)
        return np.where(self.labels[:, None] == classes, 1.0, -1.0)

    def subset(self, rows: np.ndarray | None) -> "Problem":
        if rows is None:
            return self
        return replace(
            self,
            kernel=self.kernel.subset(rows),
            labels=self.labels[rows],
            target=self.target and self.target.take(rows),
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
            if not np.bincount(self.labels, weights, self.n_classes).all():
                raise InputError(
                    f"{name} is zero for a whole class. Try a wider kernel or another weighting."
                )
        return weights

    def reweighted(self, weights: np.ndarray) -> tuple["Problem", np.ndarray | None]:
        """This problem with other weights, and which rows remain if some weights are zero."""
        remaining = None if weights.all() else np.flatnonzero(weights)
        return replace(self, weights=weights).subset(remaining), remaining


class Weighting(Configurable):
    """A scheme that gives each training row a weight. Parameters are annotated class attributes."""

    def weights(self, problem: Problem) -> np.ndarray:
        """One weight of at least 0 for each row. It multiplies the row's other weights; 0 drops the row."""
        raise NotImplementedError


def resolve_weighting(weighting: Any) -> list[Weighting]:
    """The schemes in a ``weighting`` parameter: None, a name, or an object."""
    if weighting is None or weighting == "none":
        return []
    scheme = plugins().get("weighting", weighting)() if isinstance(weighting, str) else weighting
    if not isinstance(scheme, Weighting):
        raise InputError(f"weighting={weighting!r} is not valid: give a scheme's name or a Weighting object.")
    scheme.check_parameters()
    return [scheme]
