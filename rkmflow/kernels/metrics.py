"""Distances between two sets of rows, by NumPy and SciPy."""

from typing import Literal

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Matrix, dense, spans

Metric = Literal["sqeuclidean", "manhattan", "chi2"]

NEAR = 1e-5
"""A squared distance below this share of a row's squared norm has lost too many digits to a product."""


def squared_norms(rows: Matrix) -> np.ndarray:
    if sparse.issparse(rows):
        return rows.multiply(rows).sum(axis=1)
    return np.einsum("ij,ij->i", rows, rows)


def squared_euclidean(left: Matrix, right: Matrix) -> np.ndarray:
    """|x|^2 + |z|^2 - 2 x'z. Where that cancels, the differences themselves are squared."""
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
    from scipy.spatial.distance import cdist
    from sklearn.metrics.pairwise import manhattan_distances

    if not sparse.issparse(left):
        return cdist(left, right, "cityblock")
    return manhattan_distances(left, right)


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


METRICS = {"sqeuclidean": squared_euclidean, "manhattan": manhattan, "chi2": chi2}
