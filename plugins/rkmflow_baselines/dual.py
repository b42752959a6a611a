"""The box-constrained dual that all four two-view models share, and its two solvers.

Each model learns f_A and f_B by minimising

    Reg(f_A, f_B) + sum_v sum_i C_i [r - y_i f_v(x_i)]+ + sum_j D_j [|f_A(x_j) - f_B(x_j)| - eps]+

Reg fixes a positive semidefinite G and a vector g0. With g = g0 + (y a_A - d; y a_B + d), the dual is

    minimise  Q = g'Gg/2 - r sum(a_A + a_B) + eps |d|_1    subject to  0 <= a_v <= C,  -D <= d <= D

and F = Gg holds f_A and f_B at the training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag


@dataclass
class Dual:
    """G = blockdiag(blocks) + link link'. Vectors over both views have shape (2, n)."""

    blocks: Sequence[np.ndarray]
    y: np.ndarray
    C: np.ndarray
    """Zero for the rows that have no hinge loss."""
    D: np.ndarray
    """Zero for the rows where the views need not agree."""
    eps: float
    r: float = 1.0
    g0: np.ndarray | float = 0.0
    link: np.ndarray | float = 0.0

    @property
    def unknowns(self) -> int:
        """The size of the problem as a QP library takes it."""
        return 2 * int(np.count_nonzero(self.C) + np.count_nonzero(self.D))

    def both(self, values: np.ndarray | float) -> np.ndarray:
        return np.zeros((2, len(self.y))) + values

    def times(self, g: np.ndarray) -> np.ndarray:
        return np.array([G @ own for G, own in zip(self.blocks, g, strict=True)]) + self.link * np.sum(
            self.link * g
        )

    def at(self, x: np.ndarray) -> "Point":
        """The point whose a_A, a_B and d are the three rows of ``x``."""
        g = self.g0 + self.y * x[:2] + [[-1], [1]] * x[2]
        F = self.times(g)
        Q = np.vdot(g, F) / 2 - self.r * x[:2].sum() + self.eps * np.abs(x[2]).sum()
        P = np.vdot(g / 2 - self.g0, F) + np.sum(self.C * np.maximum(self.r - self.y * F, 0))
        P += self.D @ np.maximum(np.abs(F[0] - F[1]) - self.eps, 0)
        return Point(g, F, float(-Q), float((P + Q) / max(abs(Q), 1e-12)))


class Point(NamedTuple):
    g: np.ndarray
    F: np.ndarray
    objective: float
    """-Q, which at the optimum is the primal's value."""
    gap: float
    """The duality gap, relative to the objective."""


def by_descent(dual: Dual, tol: float, max_passes: int, seed: int) -> tuple[Point, int]:
    """Compiled coordinate descent. Returns the last point and the passes it took."""
    from rkmflow_baselines.descent import descend

    bounds = np.array([dual.C, dual.C, dual.D])
    kinds, rows = np.nonzero(bounds)
    tied, high = kinds == 2, bounds[kinds, rows]
    # A unit of an unknown adds c_A and c_B to its row of g_A and g_B.
    c = np.where(tied, [[-1.0], [1.0]], dual.y[rows] * (kinds == [[0], [1]]))
    g0 = dual.both(dual.g0)
    F0 = dual.times(g0) if g0.any() else g0
    link, linear = (np.sum(c * vector[:, rows], axis=0) for vector in (dual.both(dual.link), F0))
    table = np.array([*c, link, linear - dual.r * ~tied, -high * tied, high, dual.eps * tied])
    found, x = np.zeros(len(rows)), np.zeros(bounds.shape)
    G_A, G_B = map(np.ascontiguousarray, dual.blocks)
    # The small margin keeps rounding from deciding the final test of the gap.
    limits = 0.99 * tol, int(max_passes), seed % 2**32
    passes = descend(G_A, G_B, np.vdot(g0, F0) / 2, rows.copy(), table, found, *limits)
    x[kinds, rows] = found
    return dual.at(x), passes


def qp_bytes(unknowns: int) -> float:
    return 48.0 * unknowns**2


def by_library(dual: Dual, tol: float) -> Point:
    """PIQP's dense interior-point method, with d split into b+ - b-."""
    import piqp
    from scipy import sparse

    n, hinge, tied = len(dual.y), np.flatnonzero(dual.C), np.flatnonzero(dual.D)
    a, d = sparse.diags_array(dual.y, format="csc")[:, hinge], sparse.eye_array(n, format="csc")[:, tied]
    to_g = sparse.block_array([[a, None, -d, d], [None, a, d, -d]], format="csc")
    link = dual.both(dual.link).ravel()
    hessian = to_g.T @ (to_g.T @ (block_diag(*dual.blocks) + np.outer(link, link))).T
    sizes = [len(hinge), len(hinge), len(tied), len(tied)]
    linear = to_g.T @ dual.times(dual.both(dual.g0)).ravel() + np.repeat(
        [-dual.r] * 2 + [dual.eps] * 2, sizes
    )
    upper = np.concatenate([dual.C[hinge]] * 2 + [dual.D[tied]] * 2)

    solver = piqp.DenseSolver()
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = min(tol / 100, 1e-8)
    solver.setup(np.asfortranarray(hessian), linear, x_l=np.zeros(len(upper)), x_u=upper)
    solver.solve()
    a_A, a_B, plus, minus = np.split(np.clip(solver.result.x, 0, upper), np.cumsum(sizes[:-1]))
    x = np.zeros((3, n))
    x[0, hinge], x[1, hinge], x[2, tied] = a_A, a_B, plus - minus
    return dual.at(x)
