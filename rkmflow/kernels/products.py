"""The inner products of two sets of rows, as a dense matrix. Sparse rows of text get the quickest way."""

import numpy as np
from scipy import sparse

from rkmflow.kernels.packing import JIT_IS_OFF, Route
from rkmflow.rows.blocks import Matrix, dense

FEW_ROWS = 8
"""So few sparse rows are made dense, which spares the other side from being sorted by column."""
WORTH_COMPILING = 2e5
"""The values of a sparse product from which it pays to start Numba."""
COMMON = 0.04
"""Where this share of all pairs of rows have a column, BLAS multiplies it more quickly than a sparse loop."""


def inner_products(left: Matrix, right: Matrix) -> np.ndarray:
    """``left @ right.T``"""
    if not (sparse.issparse(left) and sparse.issparse(right)):
        return dense(left @ right.T)
    pairs = left.shape[0] * right.shape[0]
    if left.shape[0] <= FEW_ROWS and left.shape[0] * left.shape[1] <= right.nnz:
        return np.ascontiguousarray((right @ left.toarray().T).T)
    if pairs < WORTH_COMPILING or JIT_IS_OFF:
        return dense(left @ right.T)
    from rkmflow.kernels.loop import add_shared

    left_counts, right_counts = (np.bincount(rows.indices, minlength=rows.shape[1]) for rows in (left, right))
    shared = left_counts * right_counts
    common = np.flatnonzero(shared >= COMMON * pairs)
    uncommon = np.flatnonzero((shared > 0) & (shared < COMMON * pairs))
    products = np.asarray(left[:, common].toarray() @ right[:, common].toarray().T, np.float64, order="C")
    by_row, by_column = left[:, uncommon], right[:, uncommon].tocsc()
    add_shared(int(Route.SQUARES), compressed(by_row), compressed(by_column), products)
    return products


def compressed(matrix: Matrix) -> tuple[np.ndarray, ...]:
    """A CSR or CSC matrix's arrays in one set of types, so that the sparse loop is compiled once."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data.astype(np.float64)
