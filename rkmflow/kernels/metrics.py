"""Distances between two sets of rows, by NumPy and SciPy."""

from typing import Literal

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from rkmflow.rows.blocks import Matrix, dense, spans

Metric = Literal["sqeuclidean", "manhattan", "chi2"]

NEAR = 1e-5
"""A squared distance below this share of a row's squared norm has lost too many digits to a product."""
NARROW = 64
"""Up to this many columns, one row's differences from the others cost less than the others' norms."""


def squared_norms(rows: Matrix) -> np.ndarray:
    if sparse.issparse(rows):
        return rows.multiply(rows).sum(axis=1)
    return np.einsum("ij,ij->i", rows, rows)


def squared_euclidean(left: Matrix, right: Matrix) -> np.ndarray:
    """|x|^2 + |z|^2 - 2 x'z. Where that cancels, the differences themselves are squared."""
    is_one_narrow_row = left.shape[0] == 1 and left.shape[1] <= NARROW and not sparse.issparse(left)
    if is_one_narrow_row and left.dtype == right.dtype == np.float64:
        return cdist(left, right, "sqeuclidean")
    left_norms = squared_norms(left)
    values = dense(left @ right.T)
    values *= -2
    values += left_norms[:, None]
    values += squared_norms(right)
    near = np.flatnonzero(values < NEAR * left_norms[:, None])
    for some in spans(len(near), max(1, 2**18 * left.shape[0] // max(left.size, 1))):
        i, j = np.divmod(near[some], right.shape[0])
        values[i, j] = squared_norms(left[i] - right[j])
    return values


def manhattan(left: Matrix, right: Matrix) -> np.ndarray:
    if not sparse.issparse(left):
        return squareform(pdist(left, "cityblock")) if left is right else cdist(left, right, "cityblock")
    from sklearn.metrics.pairwise import manhattan_distances

    return manhattan_distances(_with_short_indices(left), _with_short_indices(right))


def _with_short_indices(rows: Matrix) -> Matrix:
    """The same sparse rows with 32-bit indices, which are all that scikit-learn's loop takes."""
    return sparse.csr_array(
        (rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int32)), rows.shape
    )


def chi2(left: Matrix, right: Matrix) -> np.ndarray:
    from sklearn.metrics.pairwise import additive_chi2_kernel

    if not sparse.issparse(left):
        return -additive_chi2_kernel(np.require(left, requirements="W"), np.require(right, requirements="W"))
    # A column that is empty on one side adds the other side's value; the rest go in narrow strips.
    shared = np.intersect1d(left.indices, right.indices)
    alone = np.ones(left.shape[1])
    alone[shared] = 0
    values = np.add.outer(left @ alone, right @ alone)
    for start in range(0, len(shared), 512):
        strip = shared[start : start + 512]
        values -= additive_chi2_kernel(left[:, strip].toarray(), right[:, strip].toarray())
    return values


def split_categories(rows: Matrix, count: int) -> tuple[Matrix, np.ndarray]:
    """Prepared rows as their ordinary columns, and the pairs (code, cost) of their ``count`` categories."""
    first_pair = rows.shape[1] - 2 * count
    return rows[:, :first_pair], dense(rows[:, first_pair:])


def category_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between rows of pairs (code, cost): the sum of both costs, over the pairs whose codes differ.

    It is the distance between indicator columns whose steps are the costs, without those columns.

    >>> category_distances(np.array([[1, 0.5]]), np.array([[1, 0.5], [2, 0.25]])).tolist()
    [[0.0, 0.75]]
    """
    if len(left) == 1:  # all categories in one step, which would be too large for many rows
        codes, costs = right.T[::2], right.T[1::2]
        return np.einsum("cn,cn->n", codes != left.T[::2], costs + left.T[1::2])[None]
    distances = np.zeros((len(left), len(right)), np.result_type(left, np.float32))
    for code in range(0, left.shape[1], 2):
        # The distances are found once for each level on the left, and copied to its rows.
        levels, places = np.unique(left[:, code] + 1j * left[:, code + 1], return_inverse=True)
        costs = np.add.outer(levels.imag, right[:, code + 1])
        costs *= np.not_equal.outer(levels.real, right[:, code])
        distances += costs[places]
    return distances


METRICS = {"sqeuclidean": squared_euclidean, "manhattan": manhattan, "chi2": chi2}
