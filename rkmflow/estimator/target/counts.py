"""The target of counts, and of amounts that are never negative."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import kl_div

from rkmflow.errors import InputError
from rkmflow.estimator.target.numbers import NumberTarget

LEAST_PREDICTION = 1e-3
"""As a share of the mean. Other regressors may predict 0 or less, whose deviance would be infinite."""


@dataclass(eq=False)
class CountTarget(NumberTarget):
    """Numbers that are never negative, and whose spread grows with their mean. Any regressor takes them.

    Examples
    --------
    >>> CountTarget.read([0, 3, 12.5]).y.tolist()
    [0.0, 3.0, 12.5]
    """

    kind = "counts"
    metrics = ("r2", "rmse", "mae", "poisson_deviance", "coverage")

    @classmethod
    def read(cls, y: ArrayLike | None) -> Self:
        target = super().read(y)
        if len(negative := np.argwhere(target.values < 0)):
            row, column = negative[0]
            raise InputError(
                f"y is {target.values[row, column]:g} in row {row + 1}, and a count or amount cannot be "
                "negative. Correct that row, or use the regressor, which takes any number."
            )
        return target

    def loss(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The Poisson deviance over the mean count."""
        means = np.average(self.values, axis=0, weights=weights)
        units = np.where(means > 0, means, 1)
        predicted = np.maximum(values.reshape(self.values.shape) / units, LEAST_PREDICTION)
        return float(np.average(2 * kl_div(self.values / units, predicted).mean(axis=1), weights=weights))

    def for_training(self) -> Self:
        if not self.values.any(axis=0).all():
            raise InputError(
                "Every count is 0, so nothing can be learned. Check that it is the right column."
            )
        return self
