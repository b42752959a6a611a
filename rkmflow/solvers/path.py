"""Many bordered systems that share K and W, for the price of about one.

With W^1/2 K W^1/2 = Q T Q' and T tridiagonal, each rho costs one tridiagonal solve. That reduction is the
first third of an eigendecomposition, and all of it that is needed.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from rkmflow.runtime.lapack import call_lapack
from rkmflow.solvers.system import BorderedSystem

FEW = 5
"""Up to this many systems, a Cholesky factor each is cheaper than the reduction."""


class _Reduction:
    def __init__(self, symmetric: np.ndarray) -> None:
        """Overwrites the matrix with Q's reflectors."""
        self.reflectors = symmetric
        self.n = len(symmetric)
        self.diagonal, self.beside, self.tau = np.zeros((3, self.n))
        work = np.empty(32 * self.n)
        call_lapack(
            "dsytrd", b"L", self.n, symmetric, self.n, self.diagonal, self.beside, self.tau, work, work.size
        )

    def rotate(self, columns: np.ndarray, transpose: bool) -> np.ndarray:
        result = np.array(columns, dtype=np.float64, order="F")
        n = self.n
        k = result.shape[1]
        work = np.empty(64 * result.shape[1] + 4200)
        side = (b"L", b"L", b"T" if transpose else b"N")
        call_lapack("dormtr", *side, n, k, self.reflectors, n, self.tau, result, n, work, work.size)
        return result


def _by_cholesky(
    matrix: np.ndarray, weights: np.ndarray, system: BorderedSystem
) -> tuple[np.ndarray, np.ndarray] | None:
    n = len(matrix)
    factor = np.array(matrix, dtype=np.float64, order="C")
    factor.flat[:: n + 1] += system.rho / weights
    if not call_lapack("dpotrf", b"L", n, factor, n):
        return None
    solved = lapack.dpotrs(factor.T, np.column_stack([np.ones(n), system.targets]), lower=1)[0]
    beta = (solved[:, 1:].sum(axis=0) - system.total) / solved[:, 0].sum()
    return solved[:, 1:] - solved[:, :1] * beta, beta


def solve_path(
    matrix: np.ndarray, weights: np.ndarray, systems: Sequence[BorderedSystem]
) -> tuple[np.ndarray, np.ndarray]:
    """alpha and beta of all the systems, with their columns side by side."""
    if len(systems) <= FEW:
        each = [found for system in systems if (found := _by_cholesky(matrix, weights, system))]
        if len(each) == len(systems):
            return np.hstack([alpha for alpha, _ in each]), np.concatenate([beta for _, beta in each])
    n = len(matrix)
    root = np.sqrt(weights)[:, None]
    scaled = np.multiply(matrix, root, order="C")
    scaled *= root.T
    reduction = _Reduction(scaled)

    # Candidates mostly differ in rho alone, so equal targets are rotated once.
    places: dict[bytes, int] = {}
    distinct = [np.ones((n, 1))]
    sources = list[int]()
    for system in systems:
        if (key := system.targets.tobytes()) not in places:
            places[key] = sum(targets.shape[1] for targets in distinct)
            distinct.append(system.targets)
        sources += range(places[key], places[key] + system.width)
    rotated = reduction.rotate(np.hstack(distinct) * root, transpose=True)

    # One long tridiagonal system holds a copy of T + rho I for each column: solve for r and for 1.
    rho = np.repeat([system.rho for system in systems], [system.width for system in systems])
    ones = rotated[:, 0]
    both = np.stack([rotated.take(sources, axis=1).T.ravel(), np.tile(ones, len(rho))]).T
    diagonal = (reduction.diagonal + rho[:, None]).ravel()
    beside = np.tile(reduction.beside, len(rho))[:-1]
    solved = lapack.dgtsv(beside, diagonal, beside, both)[3] if len(diagonal) > 1 else both / diagonal
    for_targets, for_ones = solved.T.reshape(2, len(rho), n)
    beta = (for_targets @ ones - np.concatenate([system.total for system in systems])) / (for_ones @ ones)
    return root * reduction.rotate((for_targets - beta[:, None] * for_ones).T, transpose=False), beta
