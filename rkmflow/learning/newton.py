"""Newton's method for a kernel machine with a likelihood. Each step is a weighted bordered system.

The machine f = K alpha + beta maximises  sum_i w_i log p(y_i | f_i) - rho alpha' K alpha / 2. With the slopes
g and the curvatures h of the log-likelihood at the present f, the next f solves

    (K + rho (W H)^-1) alpha + beta 1 = f + g / h,    1'alpha = 0.
"""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rkmflow.learning.likelihood import Likelihood
from rkmflow.operator.base import Operator
from rkmflow.solvers.solve import Attempt, Solver
from rkmflow.solvers.system import BorderedSystem, Solution

LEAST_CURVATURE = 1e-6
"""As a share of the largest. Raising a curvature changes the steps, but not the point that they lead to."""
FARTHEST_TARGET = 50.0
"""The most that g / h may be, so that one row's target does not set the scale of a system."""
STEP_LENGTHS = np.concatenate([[2, 1.4], 0.7 ** np.arange(6), 0.1 * 0.3 ** np.arange(8)])
MOST_STEPS = 100
ALLOWANCE = 30
"""The error that f may have, as a multiple of ``tol``."""
LOOSEST_TOL = 1e-2


def working_values(likelihood: Likelihood, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The targets f + g / h and the curvatures h of the system that follows these latent values."""
    slopes, curvatures = likelihood.derivatives(f)
    least = LEAST_CURVATURE * np.maximum(curvatures.max(axis=0), LEAST_CURVATURE)
    curvatures = np.maximum(curvatures, np.maximum(least, np.abs(slopes) / FARTHEST_TARGET))
    return f + slopes / curvatures, curvatures


class Newton:
    """The iterate for a likelihood of one column. It starts from the best constant."""

    def __init__(self, likelihood: Likelihood, weights: np.ndarray, rho: float) -> None:
        self.weights, self.rho = weights, rho
        self.f = np.zeros(likelihood.shape) + likelihood.best_constant(weights)
        self.rho_alpha = np.zeros(likelihood.shape)
        self.likelihood = likelihood.given(self.f, weights)

    def next_system(self) -> tuple[BorderedSystem, np.ndarray]:
        """The system whose solution is a full step, and its rows' weights."""
        targets, curvatures = working_values(self.likelihood, self.f)
        return BorderedSystem(targets, self.rho), self.weights * curvatures[:, 0]

    def advance(self, solved: Attempt) -> float:
        """Move towards the solution, as far as is best. Returns the root mean square of the full step."""
        fitted = solved.fitted()
        step = fitted - self.f
        rho_alpha_step = solved.weights[:, None] * (solved.system.targets - fitted) - self.rho_alpha
        # Along the step the penalty is a known parabola, since alpha' K alpha = alpha' f.
        slope, curvature = np.vdot(self.rho_alpha, step), np.vdot(rho_alpha_step, step)

        def objective(length: float) -> float:
            log_likelihood = np.vdot(self.weights, self.likelihood.log_density(self.f + length * step))
            return float(log_likelihood - length * slope - length**2 * curvature / 2)

        with np.errstate(over="ignore", invalid="ignore"):
            values = np.nan_to_num([objective(length) for length in STEP_LENGTHS], nan=-np.inf)
        length = STEP_LENGTHS[values.argmax()]
        self.f = self.f + length * step
        self.rho_alpha += length * rho_alpha_step
        self.likelihood = self.likelihood.given(self.f, self.weights)
        return float(np.sqrt(np.average(step[:, 0] ** 2, weights=solved.weights)))


def solve_likelihood(
    likelihood: Likelihood, weights: np.ndarray, rho: float, operator: Operator, solver: Solver
) -> Solution:
    """The solution for a likelihood of one column. Its report counts the iterations of all the steps.

    Each solve starts from the last, and is only as exact as the step after it can use.
    """
    newton = Newton(likelihood, weights, rho)
    tol = max(LOOSEST_TOL, solver.tol)
    attempt = Attempt(replace(solver, tol=tol), operator, *newton.next_system(), alone=True)
    iterations, last_size = 0, 0.0
    for _ in range(MOST_STEPS):
        iterations += max(attempt.solution.report.iterations, 1)
        size = newton.advance(attempt)
        # Near the end, the ratio of one step to the one before it is squared each time.
        ratio = min(size / last_size, 0.9) if last_size else 0.5
        next_size, last_size = size * ratio**2, size
        is_settled = next_size / (1 - ratio) <= ALLOWANCE * solver.tol
        if (is_settled and tol == solver.tol) or not attempt.solution.report.converged:
            break
        tol = solver.tol if is_settled else max(min(0.1 * next_size**2, tol), solver.tol)
        attempt.solve_again(*newton.next_system(), tol)
    else:
        attempt.mark_inexact()
        warnings.warn(
            f"The weights had not settled after {MOST_STEPS} solves, so predictions may be inexact. "
            f"Raise eta * lam (now {rho:g}) or tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
    attempt.warn_if_failed()
    attempt.solution.report.iterations = iterations
    return attempt.solution
