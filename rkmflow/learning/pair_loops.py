"""The compiled loops of :mod:`rkmflow.learning.pairs`. Importing this starts Numba."""

import numpy as np

from rkmflow.kernels.loop import cached_loop


@cached_loop
def add_signs(weights: np.ndarray, columns: np.ndarray, totals: np.ndarray) -> None:
    """With a total for each k, the inner loop is vectorised without reordering any sum."""
    for i in range(len(weights)):
        row = weights[i]
        for j in range(len(columns)):
            column, total = columns[j], totals[j]
            own = column[i]
            for k in range(len(row)):
                total[k] += row[k] * (np.float32(column[k] > own) - np.float32(column[k] < own))


@cached_loop
def add_unequal(pulls: np.ndarray, codes: np.ndarray, totals: np.ndarray) -> None:
    """With a total for each k, the inner loop is vectorised without reordering any sum."""
    for i in range(len(pulls)):
        row = pulls[i]
        for c in range(len(codes)):
            code, total = codes[c], totals[c]
            own_code = code[i]
            for k in range(len(row)):
                total[k] += row[k] * (own_code != code[k])
