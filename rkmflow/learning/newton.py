"""Newton's method for a kernel machine with a likelihood. Each step is a weighted bordered system.

The machine f = K alpha + beta maximises  sum_i w_i log p(y_i | f_i) - rho alpha' K alpha / 2. With the slopes
g and the curvatures h of the log-likelihood at the present f, the next f solves

    (K + rho (W H)^-1) alpha + beta 1 = f + g / h,    1'alpha = 0.
"""

from typing import NamedTuple

import numpy as np

from rkmflow.learning.likelihood import Likelihood

LEAST_CURVATURE = 1e-5
"""Of the largest in its column. A floor changes the steps, but not the point that they lead to."""
STEP_LENGTHS = np.concatenate([[2, 1.4], 0.7 ** np.arange(6), 0.1 * 0.3 ** np.arange(8)])


class Reweighting(NamedTuple):
    """The targets and weights of the next systems, each of shape (n, k)."""

    targets: np.ndarray
    weights: np.ndarray


class Newton:
    """The iterate. It asks for one :meth:`reweighting` after another, and is told the fitted values."""

    def __init__(self, likelihood: Likelihood, weights: np.ndarray) -> None:
        self.weights = weights
        self.f = np.zeros(likelihood.shape) + likelihood.best_constant(weights)
        self.rho_alpha = np.zeros(likelihood.shape)
        self.likelihood = likelihood.given(self.f, weights)

    def reweighting(self) -> Reweighting:
        slopes, curvatures = self.likelihood.derivatives(self.f)
        curvatures = np.maximum(curvatures, LEAST_CURVATURE * curvatures.max(axis=0).clip(LEAST_CURVATURE))
        return Reweighting(self.f + slopes / curvatures, self.weights[:, None] * curvatures)

    def advance(self, solved: Reweighting, fitted: np.ndarray) -> float:
        """Move towards the fitted values, as far as is best. Returns the size of the full step.

        That is its root mean square, in which rows count by their weight in the systems.
        """
        step = fitted - self.f
        alpha_step = solved.weights * (solved.targets - fitted) - self.rho_alpha
        # The penalty is quadratic along the step, since alpha' K alpha = alpha' f.
        linear = (self.rho_alpha * step).sum(axis=0)
        quadratic = (alpha_step * step).sum(axis=0) / 2
        with np.errstate(over="ignore", invalid="ignore"):
            gains = [
                self.weights @ self.likelihood.log_density(self.f + length * step)
                - length * (linear + length * quadratic)
                for length in STEP_LENGTHS
            ]
        lengths = STEP_LENGTHS[np.nan_to_num(gains, nan=-np.inf).argmax(axis=0)]
        self.f = self.f + lengths * step
        self.rho_alpha += lengths * alpha_step
        self.likelihood = self.likelihood.given(self.f, self.weights)
        return float(np.sqrt(np.average(step**2, axis=0, weights=solved.weights)).max())
