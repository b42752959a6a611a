"""P = Phi Phi' + D, with centres from randomly pivoted Cholesky, applied by Woodbury's identity."""

from math import sqrt

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from rkmflow.kernels.metrics import squared_norms
from rkmflow.kernels.summed import FLOP
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.features import Basis, Features, pivoted_cholesky
from rkmflow.rows.blocks import Block, cut, spans
from rkmflow.rows.store import sample_rows
from rkmflow.runtime.engine import Call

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
    pool = min(operator.n, POOL * rank)
    return (operator.n + pool) * rank * (FLOP * rank + operator.kernel.cost) + 3 * FLOP * rank**3


def step_cost(operator: KernelOperator, product_cost: float, in_float32: bool) -> float:
    engine = operator.workspace.engine
    return product_cost * (0.6 if in_float32 else 1) + engine.latency * engine.slots


def first_rank(operator: KernelOperator, product_cost: float) -> int:
    """The rank whose Gram matrix costs about as much as one step of CG."""
    step = step_cost(operator, product_cost, operator.allows_float32)
    by_gram = sqrt(step / (FLOP * operator.n))
    by_pivots = (3 * step / (FLOP * (POOL + 3))) ** (1 / 3)
    return min(largest_rank(operator), max(100, int(min(by_gram, by_pivots))))


def _choose_centres(
    operator: KernelOperator, precision: np.ndarray, rank: int, seed: int
) -> tuple[Block, np.ndarray] | None:
    """Draw centres in proportion to the share of K's weighted diagonal that is still unexplained.

    Returns them with the Cholesky factor of their kernel matrix.
    """
    kernel, budget, local = operator.kernel, operator.workspace.budget, operator.workspace.local
    affordable = budget.matrices // (8 * rank + 3 * operator.rows.row_bytes) - rank
    pool = sample_rows(operator.n, int(max(rank, min(POOL * rank, affordable))), seed)
    candidates = operator.rows.take(pool)
    prepared, weights = kernel.prepare(candidates), precision[pool]
    left = operator.diagonal()[pool].copy()
    smallest = 1e-13 * left.max()
    factor = np.empty((len(pool), rank))
    strips = spans(len(pool), max(256, -(-len(pool) // local.threads)))

    def extend(rows: slice, centres: Block, known: np.ndarray, whitener: np.ndarray) -> None:
        done = len(known)
        new = (kernel.matrix(cut(prepared, rows), centres) - factor[rows, :done] @ known) @ whitener
        factor[rows, done : done + new.shape[1]] = new
        left[rows] -= squared_norms(new)

    random = np.random.default_rng(seed)
    pivots: list[int] = []
    while (done := len(pivots)) < rank:
        odds = np.where(left > smallest, left * weights, 0)
        # The trace of D^-1 (K - Phi Phi') bounds the condition number: below 1/2 there is little to gain.
        if odds.sum() * operator.n / len(pool) < 0.5:
            break
        batch = min(rank - done, max(32, min(rank // 8, 256)))
        drawn = np.unique(random.choice(len(pool), batch, p=odds / odds.sum()))
        square = kernel.matrix(cut(prepared, drawn)) - factor[drawn, :done] @ factor[drawn, :done].T
        # Near twins of a row just drawn are left for a later batch, which keeps the factor well scaled.
        chosen, corner = pivoted_cholesky(square, max(smallest, 1e-4 * square.diagonal().max()))
        if len(chosen):
            drawn = drawn[chosen]
            step = cut(prepared, drawn), factor[drawn, :done].T, lapack.dtrtri(corner.T)[0]
            list(local.run(Call(extend, [], rows, *step) for rows in strips))
            pivots += drawn.tolist()
        left[drawn] = 0
    if not pivots:
        return None
    lower = np.tril(factor[pivots, : len(pivots)])
    return cut(candidates, np.array(pivots)), lower


class LowRankPreconditioner:
    def __init__(self, operator: KernelOperator, ridge: np.ndarray, rank: int, seed: int) -> None:
        # Woodbury subtracts numbers that agree to log10(|K| / D) digits, so D cannot be too small.
        self.precision = 1 / (ridge + 1e-14 * operator.diagonal().sum())
        chosen = _choose_centres(operator, self.precision, rank, seed)
        basis = Basis(operator.kernel, *chosen, operator.workspace) if chosen else None
        del chosen
        self.rank = basis.rank if basis else 0
        if basis:
            self.features = Features(operator.rows, basis, operator.workspace)
            conditioning = operator.diagonal() @ self.precision
            self.features.keep(whitened=conditioning > 1e8 or self.features.ill_conditioned(self.precision))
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
