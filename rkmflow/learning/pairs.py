"""Sums over all pairs of rows in one batch, for the gradients by their distances.

Each has a compiled loop, and for a ``small`` table a NumPy form that spares starting Numba.
Two rows whose levels differ lie apart by the sum of those levels' costs, and by nothing if they agree.
"""

import numpy as np


def weighted_signs(weights: np.ndarray, points: np.ndarray, small: bool) -> np.ndarray:
    """For row k and column j, the sum over i of ``weights[i, k] sign(points[k, j] - points[i, j])``.

    The weights are symmetric.
    """
    columns = _by_column(points, weights.dtype)
    totals = np.zeros_like(columns)
    if small:
        ones = np.ones(len(points), weights.dtype)
        for column, total in zip(columns, totals, strict=True):
            where_above = weights * (column > column[:, None])
            total[:] = ones @ where_above - where_above @ ones
    else:
        from rkmflow.learning.pair_loops import add_signs

        add_signs(weights, columns, totals)
    return totals.T


def level_gradients(pulls: np.ndarray, codes: np.ndarray, small: bool) -> np.ndarray:
    """For row i and category c, the sum of ``pulls[i, k]`` over the rows k of another level.

    If the symmetric ``pulls`` are the gradient by the distances, twice this is that by each row's costs.
    """
    columns = _by_column(codes, pulls.dtype)
    totals = np.zeros_like(columns)
    if small:
        for code, total in zip(columns, totals, strict=True):
            np.einsum("ik,ik->k", pulls, (code[:, None] != code).astype(pulls.dtype), out=total)
    else:
        from rkmflow.learning.pair_loops import add_unequal

        add_unequal(np.ascontiguousarray(pulls), columns, totals)
    return totals.T


def _by_column(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(rows.T, dtype)
