"""The distance between categories within one batch, and its gradient. Importing this starts Numba.

Two rows whose levels differ lie apart by the sum of those levels' costs, and by nothing if they agree.
"""

import numpy as np

from rkmflow.kernels.loop import cached_loop


def level_distances(codes: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The (n, n) distances, in the precision of ``costs``. Both arguments have shape (n, categories)."""
    distances = np.zeros((len(codes), len(codes)), costs.dtype)
    _add_distances(_by_column(codes, costs.dtype), _by_column(costs, costs.dtype), distances)
    return distances


def level_gradients(pulls: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For row i and category c, the sum of ``pulls[i, k]`` over the rows k of another level.

    If the symmetric ``pulls`` are the gradient by the distances, twice this is that by each row's costs.
    """
    totals = np.zeros(codes.shape[::-1], pulls.dtype)
    _add_unequal(np.ascontiguousarray(pulls), _by_column(codes, pulls.dtype), totals)
    return totals.T


def _by_column(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(rows.T, dtype)


@cached_loop
def _add_distances(codes: np.ndarray, costs: np.ndarray, distances: np.ndarray) -> None:
    for i in range(len(distances)):
        row = distances[i]
        for c in range(len(codes)):
            code, cost = codes[c], costs[c]
            own_code, own_cost = code[i], cost[i]
            for k in range(len(row)):
                row[k] += (own_cost + cost[k]) * (own_code != code[k])


@cached_loop
def _add_unequal(pulls: np.ndarray, codes: np.ndarray, totals: np.ndarray) -> None:
    """With a total for each k, the inner loop is vectorised without reordering any sum."""
    for i in range(len(pulls)):
        row = pulls[i]
        for c in range(len(codes)):
            code, total = codes[c], totals[c]
            own_code = code[i]
            for k in range(len(row)):
                total[k] += row[k] * (own_code != code[k])
