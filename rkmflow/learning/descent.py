"""Parameters with their priors, and the steps that move them."""

import numpy as np

MOMENTUM, SQUARE_MOMENTUM = 0.6, 0.9
"""Adam's betas. They are short, since there are few steps."""
DEGREES_OF_FREEDOM = 3


class Parameter:
    """An array of numbers that start at ``start``, with a Gaussian prior of that mean and ``prior_width``.

    ``pace`` is their step, relative to that of the other parameters. They stay within ``lowest`` and
    ``highest``.
    """

    def __init__(
        self,
        start: np.ndarray | float,
        prior_width: float,
        pace: float = 1.0,
        lowest: float = -np.inf,
        highest: float = np.inf,
    ) -> None:
        self.start = np.array(start, dtype=np.float64)
        self.value = self.start.copy()
        self.prior_width, self.pace = prior_width, pace
        self.lowest, self.highest = lowest, highest
        self._mean, self._square = np.zeros_like(self.start), np.zeros_like(self.start)
        self._steps = 0

    def prior_gradient(self) -> np.ndarray:
        """The gradient of -2 log(prior)."""
        return 2 * (self.value - self.start) / self.prior_width**2

    def descend(self, gradient: np.ndarray, rate: float) -> None:
        """One step of Adam, in which entries with less evidence than the average move less."""
        self._steps += 1
        self._mean += (1 - MOMENTUM) * (gradient - self._mean)
        self._square += (1 - SQUARE_MOMENTUM) * (gradient**2 - self._square)
        mean = self._mean / (1 - MOMENTUM**self._steps)
        square = np.maximum(self._square, self._square.mean()) / (1 - SQUARE_MOMENTUM**self._steps)
        # A gradient that is only rounding error must not be blown up to a whole step.
        step = rate * self.pace * mean / (np.sqrt(square) + 1e-7)
        self.value = np.clip(self.value - step, self.lowest, self.highest)


class HeavyTailedParameter(Parameter):
    """A parameter with Student's t prior: most entries stay near their start, and a few may go far."""

    def prior_gradient(self) -> np.ndarray:
        moved = self.value - self.start
        return 2 * (DEGREES_OF_FREEDOM + 1) * moved / (DEGREES_OF_FREEDOM * self.prior_width**2 + moved**2)


Gradients = dict[Parameter, np.ndarray]
