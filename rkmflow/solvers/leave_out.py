"""What a bordered system would give for each row if that row, or its group, had been left out.

With P the leading block of the bordered matrix's inverse, the residuals of rows S that are left out
together are (P_SS)^-1 alpha_S. That holds while the other rows' weights and targets stay as they are.
"""

import numpy as np

from rkmflow.runtime.lapack import call_lapack
from rkmflow.solvers.system import BorderedSystem


def left_out_values(
    matrix: np.ndarray, weights: np.ndarray, system: BorderedSystem, groups: np.ndarray | None = None
) -> np.ndarray | None:
    """Shape (rows, columns), or None if rounding leaves no factor. ``matrix`` is K, and is overwritten."""
    n = len(matrix)
    matrix.flat[:: n + 1] += system.rho / weights
    if not (call_lapack("dpotrf", b"L", n, matrix, n) and call_lapack("dtrtri", b"L", b"N", n, matrix, n)):
        return None
    for i in range(n):
        matrix[i, :i] = 0
    # Now (K + D)^-1 = R R' for the upper triangle R. Taking out the direction R'1 leaves P = R R'.
    ones = matrix.sum(axis=0)
    normal = matrix @ ones / (ones @ ones)
    for i in range(0, n, 256):
        matrix[i : i + 256] -= normal[i : i + 256, None] * ones
    alpha = matrix @ (matrix.T @ system.targets) + normal[:, None] * system.totals
    residuals = alpha / np.einsum("ij,ij->i", matrix, matrix)[:, None]
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if len(rows) > 1:
                residuals[rows] = np.linalg.solve(matrix[rows] @ matrix[rows].T, alpha[rows])
    return system.targets - residuals
