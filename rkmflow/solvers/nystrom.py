"""The bordered system with K = Phi Phi', solved for the m numbers u = Phi' alpha.

From alpha = W (r - Phi u - beta) / rho, with s = 1'w and mu = Phi'w:

    (Phi'W Phi - mu mu'/s + rho I) u = Phi'W r - mu (w'r - rho t)/s,    beta = (w'r - rho t - mu'u)/s
"""

from collections.abc import Callable
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from rkmflow.kernels.summed import FLOP
from rkmflow.operator.features import EPSILON, Features
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.rows.store import sample_rows
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.solvers.cg import LinearSystem, conjugate_gradients
from rkmflow.solvers.checkpoint import Checkpoint
from rkmflow.solvers.system import BorderedSystem, Solution


class _Reduced(LinearSystem):
    """Preconditioned with the same matrix, built from a sample of the rows."""

    def __init__(
        self, operator: NystromOperator, system: BorderedSystem, weights: np.ndarray, seed: int
    ) -> None:
        self.operator, self.features = operator, operator.features
        self.weights, self.rho, self.seed, self.mass = weights, system.rho, seed, weights.sum()
        self.features.keep()
        self.in_float32 = self.features.allows_float32
        mean = weights @ system.targets / self.mass
        columns = np.empty((operator.n, len(mean) + 1))
        np.subtract(system.targets, mean, out=columns[:, 1:])
        spread = np.sqrt(np.einsum("i,ij,ij->j", weights, columns[:, 1:], columns[:, 1:]))
        columns[:, 0] = 1
        columns *= weights[:, None]
        sums = self.features.backward(columns)
        del columns
        self.mu = sums[:, :1]
        self.rhs = sums[:, 1:] + self.mu * (system.rho * system.total / self.mass)
        self.beta_at_zero = mean - system.rho * system.total / self.mass
        # A sample whose Gram matrix costs about three passes over all the rows.
        rank, cost = self.features.rank, operator.basis.kernel.cost
        affordable = 3 * operator.n * cost / (FLOP * rank + cost)
        self.sample = int(np.clip(affordable, 4 * rank, 150 * rank))  # more saves hardly an iteration
        self._build()
        scale = np.maximum(spread, self.norm(self.rhs))
        self.scale = np.where(scale > 0, scale, 1.0)

    def _build(self) -> None:
        operator, features, weights = self.operator, self.features, self.weights / self.rho
        self.factor = np.empty(0)
        if self.sample < 0.7 * operator.n:
            rows = sample_rows(operator.n, self.sample, self.seed + 1)
            features = Features(
                operator.rows.subset(rows, operator.workspace), operator.basis, operator.workspace
            )
            weights = weights[rows] * (weights.sum() / weights[rows].sum())
            mu = features.backward(weights[:, None])
        else:
            self.sample, mu = operator.n, self.mu / self.rho
        core = features.gram(weights)
        shift = 1 + 8 * EPSILON * core.trace() * sqrt(len(core))
        core -= mu @ (mu.T / weights.sum())
        core.flat[:: len(core) + 1] += shift
        self.factor = cholesky(core, lower=True, overwrite_a=True, check_finite=False)
        self.factor *= sqrt(self.rho)

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        return (
            self.features.normal(x, self.weights, in_float32)
            - self.mu @ (self.mu.T @ x / self.mass)
            + self.rho * x
        )

    def _whiten(self, residual: np.ndarray) -> np.ndarray:
        return solve_triangular(self.factor, residual, lower=True, check_finite=False)

    def precondition(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return residual, solve_triangular(self.factor, self._whiten(residual), 1, True, check_finite=False)

    def norm(self, residual: np.ndarray) -> np.ndarray:
        # In the preconditioner's norm, a residual is about the error in the fitted values.
        return np.linalg.norm(self._whiten(residual), axis=0)

    def floor(self, x: np.ndarray) -> np.ndarray:
        # Sums over all rows are rounded before the whitener and the factor magnify them.
        return self.scale * np.sqrt(EPSILON * self.operator.basis.rounding * self.mass / self.rho)

    def worth_strengthening(self, spent: int, remaining: float) -> bool:
        cost = self.operator.basis.kernel.cost
        passes = min(4 * self.sample / self.operator.n, 1) * (FLOP * self.features.rank + cost) / cost
        return self.sample < self.operator.n and remaining / 2 > passes + 2

    def strengthen(self) -> None:
        self.sample *= 4
        self._build()


class NystromSolution(Solution):
    """``coefficients`` belong to the centres; ``alpha`` costs another pass over the rows."""

    find_alpha: Callable[[], np.ndarray]

    @cached_property
    def alpha(self) -> np.ndarray:  # type: ignore[override]
        return self.find_alpha()


def solve_nystrom(
    operator: NystromOperator,
    system: BorderedSystem,
    weights: np.ndarray,
    tol: float,
    max_iter: int,
    seed: int,
) -> Solution:
    basis = operator.basis
    shape = (basis.rank, system.targets.shape[1])
    checkpoint = Checkpoint(shape, system.rho, system.rows, basis.whitener[0, 0], weights)
    with one_blas_thread():
        reduced = _Reduced(operator, system, weights, seed)
        outcome = conjugate_gradients(reduced, checkpoint.load(), tol, max_iter, checkpoint.step)
    checkpoint.step(u := outcome.x, last=True)
    beta = reduced.beta_at_zero - (reduced.mu.T @ u)[0] / reduced.mass
    report = outcome.report("nystrom", basis.rank)
    solution = NystromSolution(basis.whitener @ u, beta, report)
    features = operator.features
    solution.find_alpha = lambda: (
        weights[:, None] * (system.targets - features.forward(u) - beta) / system.rho
    )
    return solution
