"""The one compiled loop of the learning. Importing it starts Numba."""

import numpy as np

from rkmflow.kernels.loop import cached_loop


@cached_loop
def add_weighted_gaps(weights: np.ndarray, columns: np.ndarray, totals: np.ndarray) -> None:
    """totals[j, k] += the sum over i > k of weights[i, k] |columns[j, i] - columns[j, k]|

    With a total for each k, the inner loop is vectorised without reordering any sum.
    """
    for i in range(len(weights)):
        row = weights[i]
        for j in range(len(columns)):
            column, total = columns[j], totals[j]
            own = column[i]
            for k in range(i):
                total[k] += row[k] * abs(own - column[k])
