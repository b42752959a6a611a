"""The bordered system with K = Phi Phi', solved for the m numbers u = Phi' alpha.

From alpha = W (r - Phi u - beta) / rho, with s = 1'w and mu = Phi'w:

    (Phi'W Phi - mu mu'/s + rho I) u = Phi'W r - mu (w'r - rho t)/s,    beta = (w'r - rho t - mu'u)/s

Float32 steps get mu and the right side from float32 kernel values too. Whitening magnifies the rounding of
those values, which cancels only if both sides have the same.
"""

from collections.abc import Callable
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from rkmflow.kernels.summed import FLOP
from rkmflow.operator.features import EPSILON, Targets
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.rows.moments import block_moments
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.solvers.cg import EXPENSIVE_CHECK, WIDER_ALLOWANCE, Iterate, LinearSystem
from rkmflow.solvers.preconditioner import are_alike
from rkmflow.solvers.system import BorderedSystem, Solution, SolveReport

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
SAFETY = 4
"""By how much a goal must exceed the estimate of the rounding, to be trusted without a float64 pass."""


class NystromSolution(Solution):
    """``coefficients`` belong to the centres; ``alpha`` costs another pass over the rows."""

    find_alpha: Callable[[], np.ndarray]

    @cached_property
    def alpha(self) -> np.ndarray:  # type: ignore[override]
        return self.find_alpha()


def gram_sample(operator: NystromOperator) -> int:
    """The rows whose Gram matrix preconditions the system: it costs about two passes over all rows."""
    rank = operator.basis.rank
    cost = operator.prices.value
    if operator.exact or operator.on_card:
        return operator.n
    affordable = 1.6 * operator.n * cost / (FLOP * rank + cost)
    return int(np.clip(affordable, 4 * rank, 150 * rank))  # more saves hardly an iteration


class Reduced(LinearSystem):
    """Preconditioned with the same matrix, built from a sample of the rows."""

    def __init__(
        self, operator: NystromOperator, system: BorderedSystem, weights: np.ndarray, seed: int, name: str
    ) -> None:
        self.operator = operator
        self.phi = operator.phi
        self.seed = seed
        self.name = name
        self.rank = operator.basis.rank
        self.sample = gram_sample(operator)
        self.own_bytes = 8 * self.rank**2
        # This norm is the error of the values itself, so a large system need not go far below their goal.
        expensive = operator.n * self.rank * operator.prices.value > EXPENSIVE_CHECK
        if expensive and not (operator.exact or operator.on_card):
            self.allowance = WIDER_ALLOWANCE
            self.leeway = WIDER_ALLOWANCE / 2
        with one_blas_thread():
            if not operator.exact:
                self.phi.cache()
        self._state(system, weights, np.zeros((self.rank, system.width)), rebuild=True)

    @one_blas_thread()
    def _state(self, system: BorderedSystem, weights: np.ndarray, start: np.ndarray, rebuild: bool) -> None:
        """Take these targets and weights. ``rhs`` becomes the residual at the ``start``."""
        self.weights = weights
        self.mass = weights.sum()
        self.rho = system.rho
        moments = block_moments(system.targets, weights)
        spread = np.sqrt(moments.variance)
        self.targets = Targets(system.targets, moments.mean, np.where(spread > 0, spread, 1.0))
        self.forced = system.rho * system.totals / self.mass
        self.in_float32 = self.phi.allows_float32
        self.rhs = self._residual(start, self.in_float32)
        self.stepping_mu = self.mu
        if rebuild:
            self._build()
        scale = np.maximum(spread, self.norm(self.rhs))
        self.scale = np.where(scale > 0, scale, 1.0)

    def restate(self, system: BorderedSystem, weights: np.ndarray, last: Iterate, tol: float) -> Iterate:
        if not self.operator.exact:
            self.phi.cache(many_passes=True)
        is_stale = system.rho != self.rho or not are_alike(self._built_for, weights)
        self._state(system, weights, last.x, rebuild=is_stale)
        error = self.norm(self.rhs)
        # A float32 residual is good enough to step from, but not to end on.
        trusted = not self.in_float32 or (error > self.first_goal(tol)).all()
        return Iterate(last.x.copy(), self.rhs.copy(), error, measured=bool(trusted))

    def _residual(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        self.mu, misfit = self.phi.misfit(x, self.weights, self.targets, in_float32)
        return misfit + self.mu * (self.forced + self.mu.T @ x / self.mass) - self.rho * x

    def residual(self, x: np.ndarray) -> np.ndarray:
        return self._residual(x, False) if x.any() else self.rhs.copy()

    def _build(self) -> None:
        operator = self.operator
        phi = self.phi
        weights = self.weights / self.rho
        self.factor = np.empty(0)  # frees the old one's memory
        self._built_for = self.weights
        if self.sample < 0.7 * operator.n:
            rows = sample_rows(operator.n, self.sample, self.seed + 1)
            phi = operator.subset(rows).phi
            weights = weights[rows] * (weights.sum() / weights[rows].sum())
        else:
            self.sample = operator.n
        mu = phi.backward(weights[:, None])
        core = phi.gram(weights)
        self.trace = self.rho * core.trace()
        # The columns of a linear kernel may differ in scale, and each is rounded by its own.
        size = len(core) * core.diagonal() if operator.exact else core.trace()
        shift = 1 + 8 * EPSILON * size * sqrt(len(core))
        core -= mu @ (mu.T / weights.sum())
        core.flat[:: len(core) + 1] += shift
        self.factor = cholesky(core, lower=True, overwrite_a=True, check_finite=False)
        self.factor *= sqrt(self.rho)

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        mu = self.mu
        whitener = self.operator.basis.whitener
        if in_float32:  # the mean that is taken out must be that of the coefficients as they are rounded
            rounded = (whitener @ x).astype(np.float32).astype(np.float64)
            mu = self.stepping_mu
            x = solve_triangular(whitener, rounded, check_finite=False)
        centring = mu @ (mu.T @ x / self.mass)
        return self.phi.normal(x, self.weights, in_float32) - centring + self.rho * x

    def _whiten(self, residual: np.ndarray) -> np.ndarray:
        return solve_triangular(self.factor, residual, lower=True, check_finite=False)

    def precondition(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return residual, solve_triangular(self.factor, self._whiten(residual), 1, True, check_finite=False)

    def norm(self, residual: np.ndarray) -> np.ndarray:
        # In the preconditioner's norm, a residual is about the error in the fitted values.
        return np.linalg.norm(self._whiten(residual), axis=0) / sqrt(self.mass)

    def floor(self, x: np.ndarray) -> np.ndarray:
        # Sums over all rows are rounded before the whitener and the factor magnify them.
        whitened = self.scale * np.sqrt(EPSILON * self.operator.basis.rounding * self.mass / self.rho)
        product = EPSILON * self.trace * np.linalg.norm(x, axis=0) / sqrt(self.rho * self.mass)
        return whitened + product + 100 * EPSILON * self.scale

    def passes_spot_check(self, iterate: Iterate, goal: np.ndarray) -> bool:
        """A rough goal needs no check, if rounding moves the values by far less."""
        coefficients = self.operator.basis.whitener @ iterate.x
        largest_value = sum(self.operator.kernel.weights)
        noise = FLOAT32_EPSILON * largest_value * np.linalg.norm(coefficients, axis=0)
        return self.in_float32 and self.is_rough(goal) and bool((SAFETY * noise < goal).all())

    def leave_float32(self) -> None:
        self.in_float32 = False
        if self.mu is self.stepping_mu:  # it took no step, so no true residual has brought mu in float64
            self.rhs = self._residual(np.zeros(self.rhs.shape), False)

    def lower_floor(self) -> bool:
        return not self.operator.exact and self.phi.whiten()

    def strengthen(self, spent: int, remaining: float) -> bool:
        cost = self.operator.prices.value
        passes = min(4 * self.sample / self.operator.n, 1) * (FLOP * self.rank + cost) / cost
        if pays := self.sample < self.operator.n and remaining / 2 > passes + 2:
            self.sample *= 4
            with one_blas_thread():
                self._build()
        return pays

    def _beta(self, u: np.ndarray) -> np.ndarray:
        return self.targets.mean - self.forced - (self.mu.T @ u)[0] / self.mass

    def fitted(self, iterate: Iterate) -> np.ndarray:
        return self.phi.forward(iterate.x, self.in_float32 and not iterate.measured) + self._beta(iterate.x)

    def solution(self, iterate: Iterate, report: SolveReport) -> Solution:
        u = iterate.x
        phi = self.phi
        targets = self.targets.values
        weights = self.weights
        rho = self.rho
        beta = self._beta(u)
        solution = NystromSolution(self.operator.basis.whitener @ u, beta, report)
        solution.find_alpha = lambda: weights[:, None] * (targets - phi.forward(u) - beta) / rho
        return solution
