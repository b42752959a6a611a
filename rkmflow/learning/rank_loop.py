"""The gradient of Manhattan distances within one batch. Importing this starts Numba."""

import numpy as np

from rkmflow.kernels.loop import cached_loop


def weighted_signs(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For row k and column j, the sum over i of ``weights[i, k] sign(points[k, j] - points[i, j])``."""
    columns = np.ascontiguousarray(points.T, weights.dtype)
    totals = np.zeros_like(columns)
    _add_signs(weights, columns, totals)
    return totals.T


@cached_loop
def _add_signs(weights: np.ndarray, columns: np.ndarray, totals: np.ndarray) -> None:
    """With a total for each k, the inner loop is vectorised without reordering any sum."""
    for i in range(len(weights)):
        row = weights[i]
        for j in range(len(columns)):
            column, total = columns[j], totals[j]
            own = column[i]
            for k in range(len(row)):
                total[k] += row[k] * (np.float32(column[k] > own) - np.float32(column[k] < own))
