"""The exact bordered system. Its matrix is indefinite, so CG runs on the plane 1'alpha = total."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from rkmflow.errors import InputError
from rkmflow.operator.base import DenseOperator, Operator
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.features import EPSILON
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.solvers.cg import LinearSystem, Outcome, conjugate_gradients
from rkmflow.solvers.checkpoint import Checkpoint
from rkmflow.solvers.preconditioner import (
    LowRankPreconditioner,
    build_cost,
    first_rank,
    largest_rank,
    step_cost,
)
from rkmflow.solvers.system import BorderedSystem, Solution


def centred_norm(columns: np.ndarray) -> np.ndarray:
    return np.linalg.norm(columns - columns.mean(axis=0), axis=0)


class _Projected(LinearSystem):
    def __init__(self, operator: Operator, system: BorderedSystem, weights: np.ndarray) -> None:
        self.operator, self.rhs, self.total = operator, system.targets, system.total
        self.ridge = system.rho / weights
        self.trace = np.abs(operator.diagonal()).sum()
        if not np.isfinite(self.trace) or not np.isfinite(self.rhs).all():
            raise InputError(
                "The kernel values overflow or are not numbers. Scale the views, or change sigma."
            )
        # With constant targets, only the constraint sets the size of things.
        forced = np.abs(system.total) * (self.trace / operator.n + self.ridge.min()) / np.sqrt(operator.n)
        scale = np.maximum(centred_norm(self.rhs), 1e-4 * forced)
        self.scale = np.where(scale > 0, scale, 1.0)
        self._rhs_norm = np.linalg.norm(self.rhs, axis=0)

    def use(self, inverse: Callable[[np.ndarray], np.ndarray]) -> None:
        self.inverse = inverse
        ones = inverse(np.ones((self.operator.n, 1)))
        self.normal = ones / ones.sum()  # moving alpha along this changes little but beta

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        return self.operator.multiply(x) + self.ridge[:, None] * x

    def precondition(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual = residual - self.normal.T @ residual
        z = self.inverse(residual)
        return residual, z - self.normal * z.sum(axis=0)

    def norm(self, residual: np.ndarray) -> np.ndarray:
        return centred_norm(residual)  # a constant only moves beta

    def floor(self, x: np.ndarray) -> np.ndarray:
        diagonal_term = np.linalg.norm(self.ridge[:, None] * x, axis=0)
        return EPSILON * (2 * self.trace * np.linalg.norm(x, axis=0) + 8 * (diagonal_term + self._rhs_norm))

    def feasible(self, x: np.ndarray) -> np.ndarray:
        return x + self.normal * (self.total - x.sum(axis=0))


class _Blocked(_Projected):
    operator: KernelOperator

    def __init__(
        self, operator: KernelOperator, system: BorderedSystem, weights: np.ndarray, seed: int
    ) -> None:
        super().__init__(operator, system, weights)
        self.seed, self.rank = seed, first_rank(operator, operator.product_cost)
        # Single precision disturbs K by about 2e-7 trace / sqrt(n), which must be well under the ridge.
        noise = 2e-7 * self.trace / np.sqrt(operator.n)
        self.in_float32 = operator.allows_float32 and noise < 0.01 * self.ridge.min()
        self._build()

    def _build(self) -> None:
        self.inverse = np.copy  # frees the old preconditioner's memory for the new one
        preconditioner = LowRankPreconditioner(self.operator, self.ridge, self.rank, self.seed)
        self.rank_used = preconditioner.rank
        self.use(preconditioner)

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        return self.operator.multiply(x, in_float32) + self.ridge[:, None] * x

    def _next_rank(self) -> int:
        return min(2 * self.rank, largest_rank(self.operator))

    def worth_strengthening(self, spent: int, remaining: float) -> bool:
        if self._next_rank() < 1.2 * self.rank and self._next_rank() < self.operator.n:
            return False
        step = step_cost(self.operator, self.operator.product_cost, self.in_float32)
        cost = build_cost(self.operator, self._next_rank())
        # Doubling the rank roughly halves the remaining steps, but the restart loses a few.
        pays = (remaining / 2 - 4) * step > cost and spent * step > cost / 4
        return self._next_rank() > self.rank and (pays or (spent >= 100 and remaining > 100))

    def strengthen(self) -> None:
        self.rank = self._next_rank()
        self._build()


def _solution(outcome: Outcome, solver: str, rank: int = 0) -> Solution:
    return Solution(outcome.x, outcome.residual.mean(axis=0), outcome.report(solver, rank))


def solve_cg(
    operator: KernelOperator,
    system: BorderedSystem,
    weights: np.ndarray,
    tol: float,
    max_iter: int,
    seed: int,
) -> Solution:
    sigmas = np.array([kernel.sigma for kernel in operator.kernel.kernels])
    checkpoint = Checkpoint(
        system.targets.shape, system.rho, system.rows, sigmas, weights, system.targets > 0
    )
    with one_blas_thread():
        operator.keep()
        projected = _Blocked(operator, system, weights, seed)
        outcome = conjugate_gradients(projected, checkpoint.load(), tol, max_iter, checkpoint.step)
    checkpoint.step(outcome.x, last=True)
    return _solution(outcome, "cg", projected.rank_used)


def _factorise(matrix: np.ndarray, ridge: np.ndarray, trace: float) -> tuple[np.ndarray, bool]:
    # Rounding can leave K + ridge indefinite. A shift mends the factor, and CG then undoes the shift.
    for shift in (0, 1e-15, 1e-13, 1e-10):
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] += ridge + shift * trace
        try:
            # Threaded OpenBLAS has crashed on large factorisations, and gains nothing on small ones.
            with nullcontext() if 1000 < len(matrix) < 10_000 else one_blas_thread():
                return cho_factor(shifted.T, lower=True, overwrite_a=True, check_finite=False)
        except LinAlgError:
            continue
    raise InputError("The kernel matrix is not positive semidefinite. Check the kernel and its parameters.")


def solve_direct(operator: Operator, system: BorderedSystem, weights: np.ndarray, tol: float) -> Solution:
    projected = _Projected(DenseOperator(operator.dense()), system, weights)
    factor = _factorise(projected.operator.dense(), projected.ridge, projected.trace)
    with one_blas_thread():
        projected.use(lambda columns: cho_solve(factor, columns, check_finite=False))
        start = projected.precondition(system.targets)[1]
        return _solution(conjugate_gradients(projected, start, tol, 50), "direct")
