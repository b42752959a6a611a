"""Exact coordinate steps on the dual of :mod:`rkmflow_baselines.dual`, compiled by Numba."""

from typing import Any

import numba
import numpy as np
from numpy import ndarray as Array


def _compiled(function: Any) -> Any:
    options: dict[str, Any] = {"nogil": True, "fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(**options)(function)


@_compiled
def _add(target: Array, step: float, row: Array) -> None:
    for i in range(len(target)):
        target[i] += step * row[i]


@_compiled
def descend(
    G_A: Array, G_B: Array, link: Array, g0: Array, y: Array, C: Array, D: Array,
    r: float, eps: float, x: Array, tol: float, max_passes: int, seed: int,
) -> int:  # fmt: skip
    """Move ``x`` from zero until the relative gap is ``tol``, and return the number of passes."""
    n = len(y)
    F = np.zeros((2, n))  # without the link's term, which is link * along
    along, count = 0.0, 0
    order = np.empty(3 * n, np.int64)
    for i in range(n):
        for v in range(2):
            if g0[v, i] != 0:
                _add(F[v], g0[v, i], G_B[i] if v else G_A[i])
                along += link[v, i] * g0[v, i]
        for kind in range(3):
            if (D[i] if kind == 2 else C[i]) > 0:
                order[count] = 4 * i + kind
                count += 1
    state = seed % 2147483646 + 1
    for done in range(1, max_passes + 1):
        for k in range(count):
            state = state * 48271 % 2147483647
            other = k + (state * (count - k) >> 31)
            order[k], order[other] = order[other], order[k]
            i, kind = order[k] >> 2, order[k] & 3
            old = x[kind, i]
            if kind < 2:
                G, u = G_B if kind else G_A, link[kind, i]
                slope = y[i] * (F[kind, i] + u * along) - r
                if (old == 0 and slope >= 0) or (old == C[i] and slope <= 0):
                    continue
                x[kind, i] = min(max(old - slope / max(G[i, i] + u * u, 1e-12), 0.0), C[i])
                step = y[i] * (x[kind, i] - old)
                _add(F[kind], step, G[i])
            else:
                u = link[1, i] - link[0, i]
                slope = F[1, i] - F[0, i] + u * along
                if (old == 0 and abs(slope) <= eps) or (abs(old) == D[i] and slope * old <= -eps * D[i]):
                    continue
                h = max(G_A[i, i] + G_B[i, i] + u * u, 1e-12)
                t = old - slope / h
                x[2, i] = np.sign(t) * min(max(abs(t) - eps / h, 0.0), D[i])
                step = x[2, i] - old
                _add(F[0], -step, G_A[i])
                _add(F[1], step, G_B[i])
            along += step * u
        Q = gap = 0.0
        for i in range(n):
            f_A, f_B, d = F[0, i] + link[0, i] * along, F[1, i] + link[1, i] * along, x[2, i]
            Q += ((g0[0, i] + y[i] * x[0, i] - d) * f_A + (g0[1, i] + y[i] * x[1, i] + d) * f_B) / 2
            Q += eps * abs(d) - r * (x[0, i] + x[1, i])
            gap += D[i] * max(abs(f_A - f_B) - eps, 0.0) + eps * abs(d) + d * (f_B - f_A)
            gap += C[i] * max(r - y[i] * f_A, 0.0) - x[0, i] * (r - y[i] * f_A)
            gap += C[i] * max(r - y[i] * f_B, 0.0) - x[1, i] * (r - y[i] * f_B)
        if gap <= tol * max(abs(Q), 1e-12):
            return done
    return max_passes
