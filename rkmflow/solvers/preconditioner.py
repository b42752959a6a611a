"""P = Phi Phi' + D, with centres from randomly pivoted Cholesky, applied by Woodbury's identity."""

from math import sqrt

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve

from rkmflow.kernels.summed import FLOP, cut
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.features import Basis, Features, pivoted_cholesky
from rkmflow.operator.rows import sample_rows

POOL = 6
"""Candidate rows per centre. Fewer cost iterations; all rows give nothing more."""


def largest_rank(operator: KernelOperator) -> int:
    """What the budget allows: a pool of at least three rows per centre, and Gram matrices in tasks."""
    budget = operator.workspace.budget
    by_matrices = sqrt(budget.matrices / (8 * max(4, 2 + operator.workspace.engine.slots)))
    by_tasks = sqrt(budget.per_task / 20)
    by_rows = budget.matrices / (12 * operator.rows.row_bytes)
    return max(1, int(min(operator.n, by_matrices, by_tasks, by_rows, 8192)))


def build_cost(operator: KernelOperator, rank: int) -> float:
    pool, kernel = min(operator.n, POOL * rank), operator.kernel
    return operator.n * rank * (kernel.flop * rank + kernel.cost) + FLOP * (pool + 3 * rank) * rank**2


def first_rank(operator: KernelOperator, product_cost: float) -> int:
    """The rank whose Gram matrix costs about as much as one product with K."""
    by_gram = sqrt(product_cost / (operator.kernel.flop * operator.n))
    by_pivots = (3 * product_cost / (FLOP * (POOL + 3))) ** (1 / 3)  # they are drawn on the CPU
    return min(largest_rank(operator), max(100, int(min(by_gram, by_pivots))))


def _choose_basis(operator: KernelOperator, precision: np.ndarray, rank: int, seed: int) -> Basis | None:
    """Draw centres in proportion to the share of K's weighted diagonal that is still unexplained."""
    kernel, budget = operator.kernel, operator.workspace.budget
    affordable = budget.matrices // (8 * rank + 3 * operator.rows.row_bytes) - rank
    pool = sample_rows(operator.n, int(max(rank, min(POOL * rank, affordable))), seed)
    candidates = operator.rows.take(pool)
    prepared, weights = kernel.prepare(candidates), precision[pool]
    left = operator.diagonal()[pool].copy()
    smallest = 1e-13 * left.max()
    factor = np.empty((len(pool), rank), order="F")
    random = np.random.default_rng(seed)
    pivots: list[int] = []
    while (done := len(pivots)) < rank:
        odds = np.where(left > smallest, left * weights, 0)
        # The trace of D^-1 (K - Phi Phi') bounds the condition number: below 1/2 there is little to gain.
        if odds.sum() * operator.n / len(pool) < 0.5:
            break
        batch = min(rank - done, max(32, min(rank // 8, 256)))
        drawn = np.unique(random.choice(len(pool), batch, p=odds / odds.sum()))
        columns = kernel.matrix(cut(prepared, drawn), prepared).T
        if done:
            columns = blas.dgemm(-1, factor[:, :done], factor[drawn, :done], 1, columns, 0, 1, overwrite_c=1)
        # Near twins of a row just drawn are left for a later batch, which keeps the factor well scaled.
        square = columns[drawn]
        chosen, corner = pivoted_cholesky(square, max(smallest, 1e-4 * square.diagonal().max()))
        if not len(chosen):
            left[drawn] = 0
            continue
        new = blas.dtrsm(1, corner, columns[:, chosen], side=1, lower=1, trans_a=1, overwrite_b=1)
        factor[:, done : done + len(chosen)] = new
        left -= np.einsum("ij,ij->i", new, new)
        left[drawn[chosen]] = 0
        pivots += drawn[chosen].tolist()
    if not pivots:
        return None
    lower = np.tril(factor[pivots, : len(pivots)])
    del factor
    return Basis(kernel, cut(candidates, np.array(pivots)), lower, operator.workspace)


class LowRankPreconditioner:
    def __init__(self, operator: KernelOperator, ridge: np.ndarray, rank: int, seed: int) -> None:
        # Woodbury subtracts numbers that agree to log10(|K| / D) digits, so D cannot be too small.
        self.precision = 1 / (ridge + 1e-14 * operator.diagonal().sum())
        basis = _choose_basis(operator, self.precision, rank, seed)
        self.rank = basis.rank if basis else 0
        if basis:
            self.features = Features(operator.rows, basis, operator.workspace)
            conditioning = operator.diagonal() @ self.precision
            self.features.keep(whitened=conditioning > 1e8 or self.features.delicate(self.precision))
            core = self.features.gram(self.precision)
            core.flat[:: self.rank + 1] += 1
            self.core = cho_factor(core, overwrite_a=True, check_finite=False)

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        """P^-1 = D^-1 - D^-1 Phi (I + Phi' D^-1 Phi)^-1 Phi' D^-1"""
        scaled = self.precision[:, None] * residual
        if not self.rank:
            return scaled
        u = cho_solve(self.core, self.features.backward(scaled), check_finite=False)
        return scaled - self.precision[:, None] * self.features.forward(u)
