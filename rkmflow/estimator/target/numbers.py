"""The target of numbers."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.estimator.inputs.labels import number_array
from rkmflow.estimator.target.base import Target
from rkmflow.rows.folds import number_strata


@dataclass(eq=False)
class NumberTarget(Target):
    """One or several numbers for each row.

    Attributes
    ----------
    values : ndarray of shape (n, targets)
        The numbers, in their own units.
    flat : bool
        Whether y was given with one dimension, so that predictions have one too.
    """

    values: np.ndarray
    flat: bool = False

    kind = "numbers"
    task = "regression"
    metrics: ClassVar[tuple[str, ...]] = ("r2", "rmse", "mae", "coverage")
    baseline = "always answering the mean"
    scorer = "r2"

    @classmethod
    def read(cls, y: ArrayLike | None) -> Self:
        numbers = number_array(y)
        return cls(numbers[:, None], flat=True) if numbers.ndim == 1 else cls(numbers)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def y(self) -> np.ndarray:
        return self.values[:, 0] if self.flat else self.values

    @property
    def strata(self) -> np.ndarray:
        return number_strata(self.values)

    @property
    def n_columns(self) -> int:
        return self.values.shape[1]

    def matrix(self) -> np.ndarray:
        """Each target, centred and scaled to variance 1."""
        spread = self.values.std(axis=0)
        return (self.values - self.values.mean(axis=0)) / np.where(spread > 0, spread, 1)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def score(self, values: np.ndarray, weights: np.ndarray) -> float:
        """R2, as a mean over the targets. A constant target scores 1 if it is met exactly, and else 0."""
        if len(self) < 2:
            return np.nan
        centred = self.values - np.average(self.values, axis=0, weights=weights)
        errors, spreads = weights @ (values.reshape(centred.shape) - self.values) ** 2, weights @ centred**2
        unexplained = np.divide(errors, spreads, out=np.sign(errors), where=spreads > 0)
        return float(1 - unexplained.mean())

    def loss(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The squared error, as a share of each target's variance."""
        variances = self.values.var(axis=0)
        errors = np.average((values.reshape(self.values.shape) - self.values) ** 2, axis=0, weights=weights)
        return float(np.mean(errors / np.where(variances > 0, variances, 1)))

    def on_value_scale(self) -> np.ndarray:
        return self.values
