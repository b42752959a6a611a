"""The one compiled tile loop: distances, then profiles, then products, on strips that stay in cache.

Importing this module starts Numba. The ``compiled`` module lays out the arrays, and nothing
here checks a bound: rows come in fours, and columns in whole panels of one :class:`Lanes` each.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from rkmflow.kernels import instructions, lanes, packing
from rkmflow.kernels.lanes import evaluate, fill, load, store, total, zeros
from rkmflow.kernels.packing import Route

Array = np.ndarray
_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}  # the loops allocate nothing
_njit: Any = numba.njit  # its declared type lacks the options above
_stage = _njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def cached_loop(function: Callable[..., None], variant: str = "") -> Callable[..., None]:
    """Compile a function that allocates nothing, to run without the GIL, and cache it if that can be."""
    # Each variant has cache files of its own, so that processes that compile at once cannot mix them up.
    # Numba notices a change to the function's own file, but not to the files that it is built from.
    sources = [inspect.getsource(module) for module in (instructions, lanes, packing)]
    digest = hashlib.sha256("".join([variant, *sources]).encode()).hexdigest()
    function.__qualname__ = f"{function.__name__}_{digest[:16]}"
    try:
        return _njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return _njit(function, nogil=True, **_OPTIONS)


@_stage
def _two_chi2_columns(left: Array, i: int, column: int, z: Any, next_z: Any) -> Any:
    """(x - z)^2 / (x + z) for two columns, over one denominator, since division is slow."""
    x, next_x = fill(left, i, column), fill(left, i, column + 1)
    gap, next_gap, both, next_both = x - z, next_x - next_z, x + z, next_x + next_z
    return (gap * gap * next_both + next_gap * next_gap * both) / (both * next_both)


@_stage
def _distances(term: Array, left: Array, i: int, panel: Array, shared: Array, j: int) -> Any:
    """From the four left rows at ``i`` to the panel of right rows at ``j``."""
    route, first, last = term[0], term[1], term[2]
    a = b = c = d = zeros(left)
    if route == Route.SQUARES:
        for column in range(first, last):
            z = load(panel, column, 0)
            e, f = fill(left, i, column) - z, fill(left, i + 1, column) - z
            g, h = fill(left, i + 2, column) - z, fill(left, i + 3, column) - z
            a, b, c, d = a + e * e, b + f * f, c + g * g, d + h * h
    elif route == Route.MANHATTAN:
        for column in range(first, last):
            z = load(panel, column, 0)
            a, b = a + abs(fill(left, i, column) - z), b + abs(fill(left, i + 1, column) - z)
            c, d = c + abs(fill(left, i + 2, column) - z), d + abs(fill(left, i + 3, column) - z)
    elif route == Route.CHI2:
        for column in range(first, last, 2):
            z, next_z = load(panel, column, 0), load(panel, column + 1, 0)
            a = a + _two_chi2_columns(left, i, column, z, next_z)
            b = b + _two_chi2_columns(left, i + 1, column, z, next_z)
            c = c + _two_chi2_columns(left, i + 2, column, z, next_z)
            d = d + _two_chi2_columns(left, i + 3, column, z, next_z)
    else:  # the two rows' sizes, which are in the first column, less what the rows share
        z = load(panel, first, 0)
        a, b = fill(left, i, first) + z, fill(left, i + 1, first) + z
        c, d = fill(left, i + 2, first) + z, fill(left, i + 3, first) + z
        for column in range(first + 1, last):
            z = load(panel, column, 0)
            a, b = a - fill(left, i, column) * z, b - fill(left, i + 1, column) * z
            c, d = c - fill(left, i + 2, column) * z, d - fill(left, i + 3, column) * z
        if route == Route.SHARED:
            a, b = a - load(shared, i, j), b - load(shared, i + 1, j)
            c, d = c - load(shared, i + 2, j), d - load(shared, i + 3, j)
    return a, b, c, d


@_stage
def _multiply(values: Array, row: int, i: int, columns: range, vectors: Any, mirror: bool) -> None:
    """Add the products of four rows of the strip, and with ``mirror`` those of their transpose."""
    by_right, onto_left, by_left, onto_right = vectors
    for q in range(by_right.shape[0]):
        a = b = c = d = zeros(values)
        for j in columns:
            place = j - columns.start
            e, f = load(values, row, place), load(values, row + 1, place)
            g, h = load(values, row + 2, place), load(values, row + 3, place)
            v = load(by_right, q, j)
            a, b, c, d = a + e * v, b + f * v, c + g * v, d + h * v
            if mirror:
                u = load(onto_right, q, j) + e * fill(by_left, q, i) + f * fill(by_left, q, i + 1)
                store(onto_right, q, j, u + g * fill(by_left, q, i + 2) + h * fill(by_left, q, i + 3))
        onto_left[q, i] += total(a)
        onto_left[q, i + 1] += total(b)
        onto_left[q, i + 2] += total(c)
        onto_left[q, i + 3] += total(d)


@_stage
def _write(values: Array, top: int, start: int, panel_width: int, tile: Array, add: bool) -> None:
    """Put the strip into the tile, which alone has no padding."""
    width = min(values.shape[1], tile.shape[1] - start)
    whole = width - width % panel_width
    for row in range(min(values.shape[0], tile.shape[0] - top)):
        for j in range(0, whole, panel_width):
            value = load(values, row, j)
            store(tile, top + row, start + j, value + load(tile, top + row, start + j) if add else value)
        for j in range(whole, width):
            tile[top + row, start + j] = values[row, j] + (tile[top + row, start + j] if add else 0)


@cache
def tile_loop(formulas: str, precision: str) -> Callable[..., None]:
    """The loop for these profiles, one to a line. It is compiled, or read from the cache, when first run."""

    def sweep(
        terms: Array,
        factors: Array,
        left: Array,
        panels: Array,
        shared: Array,
        strips: tuple[Array, Array],
        tile: Array,
        add: bool,
        vectors: tuple[Array, Array, Array, Array],
        symmetric: bool,
    ) -> None:
        distances, values = strips
        (height, width), panel_width = values.shape, panels.shape[2]
        for start in range(0, panels.shape[0] * panel_width, width):
            columns = range(start, min(start + width, panels.shape[0] * panel_width), panel_width)
            bottom = min(left.shape[0], columns.stop) if symmetric else left.shape[0]
            for top in range(0, bottom, height):
                count = min(height, bottom - top)
                for t in range(terms.shape[0]):
                    for j in columns:
                        for row in range(0, count, 4):
                            a, b, c, d = _distances(
                                terms[t], left, top + row, panels[j // panel_width], shared, j
                            )
                            store(distances, row, j - start, a)
                            store(distances, row + 1, j - start, b)
                            store(distances, row + 2, j - start, c)
                            store(distances, row + 3, j - start, d)
                    formula, rate, weight = terms[t, 3], fill(factors, t, 0), fill(factors, t, 1)
                    for row in range(count):
                        for place in range(0, columns.stop - start, panel_width):
                            before = load(values, row, place) if t else zeros(values)
                            value = evaluate(formulas, formula, rate, load(distances, row, place))
                            store(values, row, place, before + weight * value)
                _write(values, top, start, panel_width, tile, add)
                # A square on the diagonal is visited whole, so it has no mirror image.
                mirror = vectors[2].shape[0] > 0 and not (symmetric and top >= start)
                for row in range(0, count, 4):
                    _multiply(values, row, top + row, columns, vectors, mirror)

    return cached_loop(sweep, formulas + precision)


@cached_loop
def add_shared(route: int, by_row: Any, by_column: Any, shared: Array) -> None:
    """What sparse rows share, from the columns that both store: the left as CSR, the right as CSC."""
    row_starts, columns, left_values = by_row
    column_starts, rows, right_values = by_column
    for i in range(len(row_starts) - 1):
        for entry in range(row_starts[i], row_starts[i + 1]):
            x, column = left_values[entry], columns[entry]
            for other in range(column_starts[column], column_starts[column + 1]):
                z = right_values[other]
                if route == Route.MANHATTAN:
                    shared[i, rows[other]] += abs(x) + abs(z) - abs(x - z)
                elif route == Route.CHI2:
                    shared[i, rows[other]] += 4 * x * z / (x + z) if x else 0.0
                else:
                    shared[i, rows[other]] += x * z
