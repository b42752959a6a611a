"""The papers' second view: the principal components that keep 95% of the variance.

With C the centred rows, the components come from the smaller of C'C (d x d) and CC' (n x n). When that
is too large they come from subspace iteration, which holds only a few thin bases.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import eigh, get_blas_funcs, qr
from scipy.linalg.blas import dgemm
from scipy.sparse import csr_array

from rkmflow.advice import counted
from rkmflow.errors import BudgetError
from rkmflow.rows import lazy
from rkmflow.rows.blocks import Matrix, dense
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.moments import moments
from rkmflow.rows.passes import map_blocks, reduce_blocks
from rkmflow.runtime.workspace import Workspace

VARIANCE_KEPT = 0.95
MAX_EXACT = 5000  # the order of the largest matrix that is decomposed whole
MAX_ITERATED = 1000  # the most components sought beyond that
_FIRST_RANK = 64
_POWER_STEPS = 3
_SUMS_AT_ONCE = 32  # partial sums that tasks may hold; a larger matrix is added to in place


class Components(TypedDict):
    """The fitted principal components."""

    mean: np.ndarray
    basis: np.ndarray
    kept: float
    """Their share of the variance."""
    rows: list[np.ndarray] | None
    """The arrays of the sparse training rows, if the basis combines those and not the columns."""
    floor: np.ndarray | None
    """Subtracted from the scores for a kernel that takes no negative value."""


def fit_pca(view: AnyView, memory: float, seed: int, workspace: Workspace) -> Components:
    """The view's principal components. ``memory`` bounds the matrices held, in bytes."""
    n_rows, width = view.shape
    spread = moments(view, workspace)
    mean = spread.mean
    total = spread.squares.sum()
    if total == 0:
        return {"mean": mean, "basis": np.eye(width, 1), "kept": 1.0, "rows": None, "floor": None}

    order = min(n_rows, width)
    # The decomposition holds the matrix and its eigenvectors; single precision halves both.
    dtype = np.float64 if 16 * order**2 <= memory else np.float32
    if order <= MAX_EXACT and 8 * order**2 <= memory:
        by_rows = n_rows < width
        if by_rows:
            matrix = _gram(view, mean, dtype, memory)
        else:
            matrix = _scatter(view, mean, dtype, memory, workspace)
        values, basis = _decompose(matrix, overwrite=32 * order**2 > memory)
        del matrix
    else:
        by_rows = n_rows < width and lazy.is_sparse(view)
        product = _gram_product(view, mean) if by_rows else _scatter_product(view, mean)
        values, basis = _iterate(product, n_rows if by_rows else width, order, total, memory, seed)

    kept = np.cumsum(values) / total
    count = min(int(np.searchsorted(kept, VARIANCE_KEPT, "right")) + 1, len(values))
    basis = np.array(basis[:, :count], order="F")
    rows = None
    if by_rows:
        basis /= np.sqrt(values[:count])  # the components are C' U / sqrt(values)
        if lazy.is_sparse(view):
            # Dense components would outweigh the data, so they stay a combination of the training rows.
            basis -= basis.mean(axis=0)
            rows = [view.data, view.indices, view.indptr]
        else:
            basis = _components(view, mean, basis, memory)
    for column in basis.T:  # the sign of an eigenvector is arbitrary
        column *= np.sign(column[np.abs(column).argmax()])
    return {
        "mean": mean,
        "basis": basis,
        "kept": min(float(kept[count - 1]), 1.0),
        "rows": rows,
        "floor": None,
    }


def describe_pca(state: Components) -> str:
    count = state["basis"].shape[1]
    words = f"{counted(count, 'principal component')}, {state['kept']:.1%} of the variance"
    if state["kept"] < VARIANCE_KEPT:
        words += f" (a view this large gets at most {MAX_ITERATED})"
    if state["floor"] is not None:
        words += ", shifted to be non-negative"
    return words


def project(view: AnyView, state: Components, limit: float, workspace: Workspace) -> AnyView:
    """The rows' scores: a NumPy array, unless the view is lazy or they exceed ``limit`` bytes."""
    width = state["basis"].shape[1]
    # The widest dense array that a block needs: itself, its products with the training rows, or its scores.
    widest = len(state["basis"]) if state["rows"] or not lazy.has_sparse_blocks(view) else width
    return map_blocks(view, _scores, state, width=width, widest=widest, limit=limit, workspace=workspace)


def _scores(block: Matrix, first_row: int, state: Components) -> np.ndarray:
    mean, basis = state["mean"], state["basis"]
    if state["rows"] is not None:
        rows = csr_array(tuple(state["rows"]), shape=(len(basis), len(mean)))
        products = dense((rows @ block.T).T)
        scores = (products - rows @ mean).astype(basis.dtype, copy=False) @ basis
    elif lazy.is_sparse(block):
        scores = block @ basis - mean @ basis
    else:
        scores = (block - mean).astype(basis.dtype, copy=False) @ basis
    scores = scores.astype(np.float64, copy=False)
    return scores if state["floor"] is None else np.maximum(scores - state["floor"], 0)


def _centred(view: AnyView, mean: np.ndarray, dtype: DTypeLike) -> Iterator[tuple[slice, np.ndarray]]:
    start = 0
    for block in lazy.blocks(view):
        yield slice(start, start + len(block)), (block - mean).astype(dtype, copy=False)
        start += len(block)


def _block_scatter(block: np.ndarray, first_row: int, mean: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    centred = (block - mean).astype(dtype, copy=False)
    return (centred.T @ centred).T


def _scatter(
    view: AnyView, mean: np.ndarray, dtype: DTypeLike, memory: float, workspace: Workspace
) -> np.ndarray:
    """The lower triangle of C'C."""
    if lazy.is_sparse(view):
        columns = view.T.tocsr()
        return _sparse_products(columns, dtype, lambda part: view.shape[0] * np.outer(mean[part], mean))
    if lazy.is_lazy(view) and 8 * len(mean) ** 2 * _SUMS_AT_ONCE <= min(memory, workspace.budget.total):
        return reduce_blocks(view, _block_scatter, np.add, mean, dtype, workspace=workspace)
    matrix = np.zeros((len(mean), len(mean)), dtype, order="F")
    syrk = get_blas_funcs("syrk", dtype=dtype)
    for _, block in _centred(view, mean, dtype):
        matrix = syrk(1.0, block.T, beta=1.0, c=matrix, lower=True, overwrite_c=True)
    return matrix


def _gram(view: AnyView, mean: np.ndarray, dtype: DTypeLike, memory: float) -> np.ndarray:
    """The lower triangle of CC'. A panel of rows is held while the rest stream past it."""
    if lazy.is_sparse(view):
        offsets = view @ mean - mean @ mean / 2
        return _sparse_products(view, dtype, lambda part: offsets[part, None] + offsets)
    n_rows, width = view.shape
    matrix = np.zeros((n_rows, n_rows), dtype, order="F")
    step = int(max(1, min(n_rows, memory / 2 / (width * matrix.itemsize))))
    for start in range(0, n_rows, step):
        panel = np.empty((min(step, n_rows - start), width), dtype)
        stop = start + len(panel)
        for part, block in _centred(view[start:stop], mean, dtype):
            panel[part] = block
        for part, block in _centred(view[start:], mean, dtype):
            matrix[start:, start:stop][part] = block @ panel.T
        del panel
    return matrix


def _sparse_products(
    rows: csr_array, dtype: DTypeLike, centring: Callable[[slice], np.ndarray]
) -> np.ndarray:
    """``rows @ rows.T``, less what ``centring`` gives for each slice of its rows."""
    order = rows.shape[0]
    matrix = np.empty((order, order), dtype)
    columns = rows.T.tocsr()
    step = lazy.block_rows(order)
    for start in range(0, order, step):
        part = slice(start, start + step)
        matrix[part] = (rows[part] @ columns).toarray() - centring(part)
    return matrix.T


def _decompose(matrix: np.ndarray, *, overwrite: bool) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors, largest first. The faster driver needs two more matrices of workspace."""
    values, vectors = eigh(matrix, overwrite_a=True, check_finite=False, driver="evr" if overwrite else "evd")
    return np.maximum(values[::-1], 0).astype(np.float64), vectors[:, ::-1]


def _components(view: AnyView, mean: np.ndarray, weights: np.ndarray, memory: float) -> np.ndarray:
    """C' weights, in single precision if that is what fits."""
    cells = (len(mean) + len(weights)) * weights.shape[1]
    if 4 * cells > memory:
        raise _budget_error(4 * cells, memory)
    dtype = weights.dtype if 8 * cells <= memory else np.dtype(np.float32)
    basis = np.zeros((len(mean), weights.shape[1]), dtype, order="F")
    gemm = get_blas_funcs("gemm", dtype=dtype)
    for part, block in _centred(view, mean, dtype):
        basis = gemm(1.0, block.T, weights[part].astype(dtype), beta=1.0, c=basis, overwrite_c=True)
    return basis


def _scatter_product(view: AnyView, mean: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function that multiplies a basis by C'C."""

    def of_dense(basis: np.ndarray) -> np.ndarray:
        result = np.zeros(basis.shape, order="F")
        for _, block in _centred(view, mean, np.float64):
            result = dgemm(1.0, block.T, block @ basis, beta=1.0, c=result, overwrite_c=True)
        return result

    def of_sparse(columns: np.ndarray) -> np.ndarray:
        return view.T @ (view @ columns - mean @ columns)  # the centred scores sum to zero, so X' acts as C'

    return _by_columns(of_sparse, max(view.shape)) if lazy.is_sparse(view) else of_dense


def _gram_product(view: AnyView, mean: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function that multiplies a basis by CC', for a sparse view."""

    def product(columns: np.ndarray) -> np.ndarray:
        combined = view.T @ (columns - columns.mean(axis=0))
        return view @ combined - mean @ combined

    return _by_columns(product, max(view.shape))


def _by_columns(
    product: Callable[[np.ndarray], np.ndarray], length: int
) -> Callable[[np.ndarray], np.ndarray]:
    """The same product, a few columns at a time, where each needs a vector of this ``length``."""

    def in_parts(basis: np.ndarray) -> np.ndarray:
        result = np.empty(basis.shape, order="F")
        for start, stop in itertools.pairwise(lazy.even_bounds(basis.shape[1], lazy.block_rows(length))):
            result[:, start:stop] = product(basis[:, start:stop])
        return result

    return in_parts


def _iterate(
    product: Callable[[np.ndarray], np.ndarray],
    length: int,
    order: int,
    total: float,
    memory: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Randomised subspace iteration (Halko, Martinsson and Tropp 2011), with a rank that grows as needed."""

    def size(rank: int) -> int:
        return 16 * length * rank + 24 * rank**2

    rng = np.random.default_rng(seed)
    limit = min(order, MAX_ITERATED)
    affordable = next((rank for rank in range(limit, 0, -1) if size(rank) <= memory), 0)
    needed = 8 * order**2 if order <= MAX_EXACT else size(limit)
    rank = min(_FIRST_RANK, affordable)
    while rank:
        image = product(rng.standard_normal((rank, length)).T)
        for _ in range(_POWER_STEPS):
            basis = qr(image, mode="economic", overwrite_a=True, check_finite=False)[0]
            image = product(basis)
        values, rotation = _decompose(basis.T @ image, overwrite=False)
        del image
        shortfall = VARIANCE_KEPT * total - values.sum()
        if shortfall < 0 or (rank == limit and order > MAX_EXACT):
            return values, basis @ rotation
        if rank == affordable:
            break
        del basis
        # Later eigenvalues are no larger than the last one found, which bounds the rank from below.
        rank = int(min(affordable, max(4 * rank, rank + shortfall / max(values[-1], 1e-300))))
    raise _budget_error(needed, memory)


def _budget_error(needed: float, memory: float) -> BudgetError:
    return BudgetError(
        f"The PCA second view needs about {math.ceil(needed / 1e6)}MB, but the memory budget is "
        f"{memory / 1e6:.3g}MB. Raise memory, give a second view of your own, or use a single-view model."
    )
