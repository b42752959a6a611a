"""Approximate inverses of K + D: a low rank by Woodbury's identity, or a Cholesky factor of the whole."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from rkmflow.errors import InputError
from rkmflow.kernels.metrics import squared_norms
from rkmflow.operator.base import Features, Operator
from rkmflow.operator.features import pivoted_cholesky, whitener_of
from rkmflow.rows.blocks import spans
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.engine import one_blas_thread

Inverse = Callable[[np.ndarray], np.ndarray]

POOL = 6
"""Candidate rows per centre. Fewer cost iterations; all rows give nothing more."""
POOL_PIECES, FEWEST_POOL_ROWS = 16, 512
"""The pool is shared among threads in so many pieces, unless that makes them too small."""
STALE_RATIO, FEW_ROWS = 2.0, 0.01
"""A preconditioner is built again when the diagonal has moved by this factor, in more than these few rows."""


class Centres(NamedTuple):
    """Row numbers, and the upper triangular T that makes ``K[:, rows] @ T`` a low-rank factor of K."""

    rows: np.ndarray
    whitener: np.ndarray

    def first(self, count: int) -> "Centres":
        return Centres(self.rows[:count], np.asfortranarray(self.whitener[:count, :count]))


def are_alike(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether a preconditioner that was built for one diagonal still serves the other."""
    low, high = np.quantile(new / old, [FEW_ROWS, 1 - FEW_ROWS])
    return bool(max(high, 1) / min(low, 1) < STALE_RATIO)


def precision_of(operator: Operator, ridge: np.ndarray) -> np.ndarray:
    """D^-1, for a preconditioner."""
    # Woodbury subtracts numbers that agree to log10(|K| / D) digits, so D cannot be too small.
    return 1 / (ridge + 1e-14 * operator.diagonal().sum())


def choose_centres(operator: Operator, precision: np.ndarray, rank: int, seed: int) -> Centres:
    """Draw centres in proportion to the share of K's weighted diagonal that is still unexplained."""
    affordable = operator.budget.matrices // (8 * rank + 1.5 * operator.prices.row_bytes) - rank
    pool = sample_rows(operator.n, int(max(rank, min(POOL * rank, affordable))), seed)
    lookup = operator.gathered(pool)
    weights = precision[pool]
    left = operator.diagonal()[pool].copy()
    smallest = 1e-13 * left.max()
    factor = np.empty((len(pool), rank))

    def extend(rows: slice, centres: np.ndarray, known: np.ndarray, whitener: np.ndarray) -> None:
        done = len(known)
        new = (lookup(rows, centres) - factor[rows, :done] @ known) @ whitener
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
        square = lookup(drawn, drawn) - factor[drawn, :done] @ factor[drawn, :done].T
        # Near twins of a row just drawn are left for a later batch, which keeps the factor well scaled.
        chosen, corner = pivoted_cholesky(square, max(smallest, 1e-4 * square.diagonal().max()))
        if len(chosen):
            drawn = drawn[chosen]
            step = partial(extend, centres=drawn, known=factor[drawn, :done].T, whitener=whitener_of(corner))
            operator.each(step, spans(len(pool), max(FEWEST_POOL_ROWS, len(pool) // POOL_PIECES)))
            pivots += drawn.tolist()
        left[drawn] = 0
    lower = np.tril(factor[pivots, : len(pivots)])
    return Centres(pool[pivots], whitener_of(lower) if pivots else lower)


class Woodbury:
    """(Phi Phi' + D)^-1 = D^-1 - D^-1 Phi (I + Phi' D^-1 Phi)^-1 Phi' D^-1"""

    def __init__(self, features: Features, precision: np.ndarray) -> None:
        self.features = features
        self.precision = precision[:, None]
        core = features.gram(precision)
        core.flat[:: len(core) + 1] += 1
        self.core = cho_factor(core, lower=True, overwrite_a=True, check_finite=False)[0]

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        scaled = self.precision * residual
        return scaled - self.precision * self.features.through(self.core, scaled)


def cholesky(operator: Operator, ridge: np.ndarray) -> Inverse:
    """In the precision of the operator's values."""
    size = np.abs(operator.diagonal()).mean()
    # Rounding can leave K + D indefinite. A shift mends the factor, and CG then undoes the shift.
    for shift in (0, 4, 400, 4e5):
        matrix = operator.new_array()
        if matrix.dtype == np.float32:
            # A constant only moves beta, and keeps the factor clear of slow, denormal numbers.
            matrix += np.float32(1e-6 * size)
            rounding = 1e-8 * size
        else:
            rounding = np.finfo(np.float64).eps * size * operator.n
        matrix.flat[:: operator.n + 1] += ridge + shift * rounding
        # Threaded OpenBLAS has crashed on large float64 factorisations, and gains nothing on small ones.
        threaded = operator.n > 1000 and (operator.n < 10_000 or matrix.dtype == np.float32)
        try:
            with nullcontext() if threaded else one_blas_thread():
                factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        except LinAlgError:
            del matrix
        else:
            return partial(_solve_with, factor)
    raise InputError("The kernel matrix is not positive semidefinite. Check the kernel and its parameters.")


def _solve_with(factor: tuple[np.ndarray, bool], columns: np.ndarray) -> np.ndarray:
    if factor[0].dtype == np.float64:
        return cho_solve(factor, columns, check_finite=False)
    sizes = np.maximum(np.abs(columns).max(axis=0), np.finfo(np.float64).tiny)  # within float32's range
    return sizes * cho_solve(factor, (columns / sizes).astype(np.float32), check_finite=False)
