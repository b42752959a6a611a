"""Coordinate descent on the dual of :mod:`rkmflow_baselines.dual`, compiled by Numba.

With a large C, plain steps crawl along directions of little curvature. So each pass is followed by a step
of momentum, dropped whenever the objective rises, which cuts the passes about fourfold.
"""

from functools import partial

import numpy as np
from numpy import ndarray as Array

from rkmflow import jit

MOMENTUM = 0.95
DAMPING = 0.6
"""The share of the exact step taken under momentum, which would amplify the noise of full steps."""


_compiled = partial(jit, fastmath={"contract", "reassoc"}, error_model="numpy")


@_compiled
def _add(target: Array, step: float, matrix: Array, row: int) -> None:
    for i in range(len(target)):
        target[i] += step * matrix[row, i]


@_compiled
def _shuffle(order: Array, state: int) -> int:
    for k in range(len(order)):
        state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
        other = k + (state * (len(order) - k) >> 32)
        order[k], order[other] = order[other], order[k]
    return state


@_compiled
def descend(
    G_A: Array, G_B: Array, Q0: float, rows: Array, table: Array, x: Array,
    tol: float, max_passes: int, state: int,
) -> int:  # fmt: skip
    """Move ``x`` from zero until the relative gap is ``tol``, and return the number of passes.

    ``rows`` and ``table`` describe the unknowns, and ``Q0`` is the objective at zero.
    """
    c_A, c_B, u, linear, low, high, l1 = table[0], table[1], table[2], table[3], table[4], table[5], table[6]
    n, count = len(G_A), len(x)
    F, last_F, last_x = np.zeros(2 * n + 1), np.zeros(2 * n + 1), np.zeros(count)
    F_A, F_B = F[:n], F[n : 2 * n]  # the blocks' part of Gg; the last entry is link'g
    order, reach = np.arange(count), np.zeros(count)
    for k, i in enumerate(rows):
        reach[k] = 1 / max(c_A[k] ** 2 * G_A[i, i] + c_B[k] ** 2 * G_B[i, i] + u[k] ** 2, 1e-12)

    def slope_of(k: int) -> float:
        return c_A[k] * F_A[rows[k]] + c_B[k] * F_B[rows[k]] + u[k] * F[2 * n] + linear[k]

    def move(k: int, new: float) -> None:
        step, x[k] = new - x[k], new
        if step * c_A[k] != 0:
            _add(F_A, step * c_A[k], G_A, rows[k])
        if step * c_B[k] != 0:
            _add(F_B, step * c_B[k], G_B, rows[k])
        F[2 * n] += step * u[k]

    last_Q, streak = Q0, 0
    for done in range(1, max_passes + 1):
        state = _shuffle(order, state)
        for turn in range(count):
            k = order[turn]
            slope, length = slope_of(k), reach[k] * (DAMPING if streak > 2 else 1.0)
            new = max(x[k] - (slope + l1[k]) * length, 0.0) + min(x[k] - (slope - l1[k]) * length, 0.0)
            new = min(max(new, low[k]), high[k])
            if new != x[k]:
                move(k, new)

        Q, gap = Q0, 0.0
        for k in range(count):
            slope, penalty = slope_of(k), l1[k] * abs(x[k])
            Q += x[k] * (slope + linear[k]) / 2 + penalty
            gap += x[k] * slope + penalty + max(0.0, -high[k] * (slope + l1[k]), low[k] * (l1[k] - slope))
        if done == max_passes or not gap > tol * max(abs(Q), 1e-12):
            return done

        last_Q, streak = Q, 0 if last_Q < Q else streak + 1
        push = min(MOMENTUM, max(streak - 2, 0) / (streak + 1))
        for i in range(len(F)):  # F is linear in x, so only the unknowns that hit a bound cost a row of G
            last_F[i], F[i] = F[i], F[i] + push * (F[i] - last_F[i])
        for k in range(count):
            last_x[k], x[k] = x[k], x[k] + push * (x[k] - last_x[k])
            new = min(max(x[k], low[k] if last_x[k] < 0 else 0.0), high[k] if last_x[k] > 0 else 0.0)
            if new != x[k]:
                move(k, new)
    return max_passes
