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
LONGEST_MOVE = 10.0
"""The most that one conjugate step may change a latent value."""
MOST_STEPS = 100
ALLOWANCE = 30
"""The error that f may have, as a multiple of ``tol``."""
LARGEST_ERROR = 0.05
"""Of f, however loose ``tol`` is."""


def working_values(likelihood: Likelihood, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The targets f + g / h and the curvatures h of the system that follows these latent values."""
    slopes, curvatures = likelihood.derivatives(f)
    least = LEAST_CURVATURE * np.maximum(curvatures.max(axis=0), LEAST_CURVATURE)
    curvatures = np.maximum(curvatures, np.maximum(least, np.abs(slopes) / FARTHEST_TARGET))
    return f + slopes / curvatures, curvatures


class Newton:
    """The iterate for a likelihood of one column. It starts from the best constant."""

    first_tol = 0.1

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
        step, rho_alpha_step = self.full_step(solved)
        # Along the step the penalty is a known parabola, since alpha' K alpha = alpha' f.
        # Its slope is taken at the far end, as the last solve was rougher, and may even make it look concave.
        curvature = max(float(np.vdot(rho_alpha_step, step)), 0.0)
        slope = np.vdot(self.rho_alpha + rho_alpha_step, step) - curvature

        def objective(length: float) -> float:
            log_likelihood = np.vdot(self.weights, self.likelihood.log_density(self.f + length * step))
            return float(log_likelihood - length * slope - length**2 * curvature / 2)

        with np.errstate(over="ignore", invalid="ignore"):
            values = np.nan_to_num([objective(length) for length in STEP_LENGTHS], nan=-np.inf)
        length = STEP_LENGTHS[values.argmax()]
        self.move(length * step, length * rho_alpha_step)
        return _size(step, solved)

    def full_step(self, solved: Attempt) -> np.ndarray:
        """The changes in f and in rho alpha that would reach the solution, stacked."""
        fitted = solved.fitted()
        rho_alpha = solved.weights[:, None] * (solved.system.targets - fitted)
        return np.stack([fitted - self.f, rho_alpha - self.rho_alpha])

    def move(self, step: np.ndarray, rho_alpha_step: np.ndarray) -> None:
        self.f = self.f + step
        self.rho_alpha += rho_alpha_step
        self.likelihood = self.likelihood.given(self.f, self.weights)

    def next_size(self, size: float, ratio: float) -> float:
        """The size of the next step. Near the end, the ratio of one step to the last is squared each time."""
        return size * ratio**2


class ConjugateNewton(Newton):
    """The iterate for a likelihood whose rows depend on one another, as Cox's do.

    The curvatures are then only a bound on the Hessian, and plain steps would be far too short in a few
    directions. So they precondition nonlinear conjugate gradients (Polak-Ribiere).
    """

    first_tol = 1e-5  # a direction carries the errors of all earlier solves
    last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """The gradient, the full step in f and the direction, at the last iterate."""

    def _gradient(self, step: np.ndarray | float = 0, rho_alpha_step: np.ndarray | float = 0) -> np.ndarray:
        f = self.f + step
        slopes = self.likelihood.given(f, self.weights).derivatives(f)[0]
        return self.weights[:, None] * slopes - self.rho_alpha - rho_alpha_step

    def advance(self, solved: Attempt) -> float:
        """Move along a conjugate direction. Returns the size of that move, or of the full step if larger."""
        from scipy.optimize import brentq

        gradient, direction = self._gradient(), self.full_step(solved)
        step = direction[0]
        if self.last is not None:
            last_gradient, last_step, last_direction = self.last
            momentum = np.vdot(gradient, step - last_step) / np.vdot(last_gradient, last_step)
            direction = direction + max(momentum, 0) * last_direction

        def rise(length: float) -> float:
            return float(np.vdot(self._gradient(*length * direction), direction[0]))

        if np.vdot(gradient, step) <= 0 or rise(0) <= 0:
            # Earlier, rougher solves have left f and alpha at odds. A full step makes them agree again.
            self.move(*self.full_step(solved))
            self.last = None
            return _size(step, solved)
        longest = LONGEST_MOVE / np.abs(direction[0]).max()
        length = longest if rise(longest) > 0 else brentq(rise, 0, longest, rtol=1e-3)
        self.move(*length * direction)
        self.last = (gradient, step, direction)
        return max(_size(step, solved), _size(length * direction[0], solved))

    def next_size(self, size: float, ratio: float) -> float:
        return size * ratio


def _size(step: np.ndarray, solved: Attempt) -> float:
    return float(np.sqrt(np.average(step[:, 0] ** 2, weights=solved.weights)))


def solve_likelihood(
    likelihood: Likelihood, weights: np.ndarray, rho: float, operator: Operator, solver: Solver
) -> Solution:
    """The solution for a likelihood of one column. Its report counts the iterations of all the steps.

    Each solve starts from the last, and is only as exact as the step after it can use.
    """
    rows_are_independent = type(likelihood).given is Likelihood.given
    newton = (Newton if rows_are_independent else ConjugateNewton)(likelihood, weights, rho)
    tol = max(newton.first_tol, solver.tol)
    attempt = Attempt(replace(solver, tol=tol), operator, *newton.next_system(), alone=True, again=True)
    iterations, last_size = 0, 0.0
    for _ in range(MOST_STEPS):
        iterations += max(attempt.solution.report.iterations, 1)
        size = newton.advance(attempt)
        ratio = min(size / last_size, 0.9) if last_size else 0.5
        next_size, last_size = newton.next_size(size, ratio), size
        is_settled = next_size / (1 - ratio) <= min(ALLOWANCE * solver.tol, LARGEST_ERROR)
        # A solve that took no step found the last solution good enough for the new weights too.
        report = attempt.solution.report
        is_settled |= report.iterations == 0 and report.solver != "direct" and tol == solver.tol
        if (is_settled and tol == solver.tol) or not report.converged:
            break
        tol = solver.tol if is_settled else max(min(next_size**2 / 2, tol), solver.tol)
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
