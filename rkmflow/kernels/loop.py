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
from rkmflow.kernels.jit import jit
from rkmflow.kernels.lanes import (
    evaluate,
    fill,
    keep_rolled,
    less_overlap,
    load,
    load_listed,
    plus_where_unequal,
    store,
    total,
    zeros,
)
from rkmflow.kernels.packing import Route

Array = np.ndarray
Work = tuple[Array, range, Array, range, Array]
"""The left rows and which fours of them, the right rows' panels and which of them, and the strip to fill."""
_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}  # the loops allocate nothing
_njit: Any = numba.njit  # its declared type lacks the options above
_stage = _njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def cached_loop(function: Callable[..., None], variant: str = "") -> Callable[..., None]:
    """Compile a function that allocates nothing, to run without the GIL, and cache it if that can be."""
    # The name is the code's symbol, which two variants must not share.
    # Numba notices a change to the function's own file, but not to the files that it is built from.
    sources = [inspect.getsource(module) for module in (instructions, lanes, packing)]
    digest = hashlib.sha256("".join([variant, *sources]).encode()).hexdigest()
    function.__qualname__ = f"{function.__name__}_{digest[:16]}"
    return jit(function, **_OPTIONS)


def _summing(stride: int = 1, sized: bool = False, adds: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """From one step of a distance, the function that finds a strip of distances.

    A step takes ``stride`` columns. A ``sized`` sum starts from the two rows' sizes, which are their first
    column, and one that ``adds`` starts from the strip as it is. Each has loops of its own, or the others
    would push its sums out of AVX2's few registers.
    """

    def build(function: Callable[..., Any]) -> Any:
        step = _stage(function)

        def strip(first: int, last: int, work: Work) -> None:
            left, rows, panels, columns, out = work
            for j in columns:
                panel, place = panels[j // columns.step], j - columns.start
                for i in rows:
                    row = i - rows.start
                    a = b = c = d = zeros(left)
                    if sized:
                        z = load(panel, first, 0)
                        a, b = fill(left, i, first) + z, fill(left, i + 1, first) + z
                        c, d = fill(left, i + 2, first) + z, fill(left, i + 3, first) + z
                    if adds:
                        a, b = a + load(out, row, place), b + load(out, row + 1, place)
                        c, d = c + load(out, row + 2, place), d + load(out, row + 3, place)
                    for k in range(first + sized, last, stride):
                        a, b = step(a, left, i, panel, k), step(b, left, i + 1, panel, k)
                        c, d = step(c, left, i + 2, panel, k), step(d, left, i + 3, panel, k)
                        keep_rolled()
                    store(out, row, place, a)
                    store(out, row + 1, place, b)
                    store(out, row + 2, place, c)
                    store(out, row + 3, place, d)

        strip.__qualname__ = f"strip{function.__name__}"  # its symbol, in code that is cached
        return _njit(strip, no_cpython_wrapper=True, **_OPTIONS)

    return build


@_summing()
def _squares(sums: Any, left: Array, i: int, panel: Array, k: int) -> Any:
    gap = fill(left, i, k) - load(panel, k, 0)
    return sums + gap * gap


@_summing()
def _gaps(sums: Any, left: Array, i: int, panel: Array, k: int) -> Any:
    return sums + abs(fill(left, i, k) - load(panel, k, 0))


@_summing(stride=2)
def _chi2(sums: Any, left: Array, i: int, panel: Array, k: int) -> Any:
    """(x - z)^2 / (x + z) for two columns, over one denominator, since division is slow."""
    x, next_x, z, next_z = fill(left, i, k), fill(left, i, k + 1), load(panel, k, 0), load(panel, k + 1, 0)
    gap, next_gap, both, next_both = x - z, next_x - next_z, x + z, next_x + next_z
    return sums + (gap * gap * next_both + next_gap * next_gap * both) / (both * next_both)


@_summing(sized=True)
def _products(sums: Any, left: Array, i: int, panel: Array, k: int) -> Any:
    return sums - fill(left, i, k) * load(panel, k, 0)


@_summing(sized=True)
def _minima(sums: Any, left: Array, i: int, panel: Array, k: int) -> Any:
    return less_overlap(sums, fill(left, i, k), load(panel, k, 0))


@_summing(stride=2, sized=True, adds=True)
def _listed_products(sums: Any, left: Array, i: int, panel: Array, k: int) -> Any:
    return sums - fill(left, i, k + 1) * load_listed(panel, left, i, k)


@_summing(stride=2, sized=True, adds=True)
def _listed_gaps(sums: Any, left: Array, i: int, panel: Array, k: int) -> Any:
    z = load_listed(panel, left, i, k)
    return sums + (abs(fill(left, i, k + 1) - z) - abs(z))


@_summing(stride=2, adds=True)
def _categories(sums: Any, left: Array, i: int, panel: Array, k: int) -> Any:
    """Both levels' costs, where their codes differ."""
    costs = fill(left, i, k + 1) + load(panel, k + 1, 0)
    return plus_where_unequal(sums, fill(left, i, k), load(panel, k, 0), costs)


@_stage
def _distances(term: Array, shared: Array, work: Work) -> None:
    route, first, last, listed = term[0], term[1], term[2], term[1] + term[4]
    if route == Route.SQUARES or route == Route.LISTED_PRODUCTS:
        _squares(first, last if route == Route.SQUARES else listed, work)
    elif route == Route.MANHATTAN or route == Route.LISTED_GAPS:
        _gaps(first, last if route == Route.MANHATTAN else listed, work)
    elif route == Route.CHI2:
        _chi2(first, last, work)
    elif route == Route.MINIMA:
        _minima(first, last, work)
    else:
        _products(first, last, work)

    if route == Route.LISTED_PRODUCTS:
        _listed_products(listed, last, work)
    elif route == Route.LISTED_GAPS:
        _listed_gaps(listed, last, work)
    elif route == Route.SHARED:  # it has only the sizes so far
        _, rows, _, columns, out = work
        for i in range(rows.start, rows.stop):
            for j in columns:
                row, place = i - rows.start, j - columns.start
                store(out, row, place, load(out, row, place) - load(shared, i, j))

    first_pair, stop = term[5], term[6]
    if first_pair < stop:
        _categories(first_pair, stop, work)


@_stage
def _multiply(values: Array, row: int, i: int, columns: range, vectors: Any, own: bool, mirror: bool) -> None:
    """Add the ``own`` products of four rows of the strip, and with ``mirror`` those of their transpose."""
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
        if own:
            onto_left[q, i] += total(a)
            onto_left[q, i + 1] += total(b)
            onto_left[q, i + 2] += total(c)
            onto_left[q, i + 3] += total(d)


@_stage
def _send_back(band: Array, first: int, last: int, columns: range, vectors: Any, back: Any) -> None:
    """Weigh the products of a band of rows, and add those with its transpose to the float64 sums."""
    (_, onto_left, by_left, onto_right), (weights, sums) = vectors, back
    for q in range(sums.shape[0]):
        for i in range(first, last):
            by_left[q, i] = weights[0, i] * onto_left[q, i]
    for i in range(first, last, 4):
        _multiply(band, i - first, i, columns, vectors, False, True)
    for q in range(sums.shape[0]):
        for j in range(sums.shape[1]):
            sums[q, j] += onto_right[q, j]
            onto_right[q, j] = 0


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
        back: tuple[Array, Array],
        symmetric: bool,
    ) -> None:
        """With weights in ``back``, products go back through K', of which ``tile`` holds a band."""
        distances, values = strips
        (height, width), panel_width = values.shape, panels.shape[2]
        end, returns = panels.shape[0] * panel_width, back[0].shape[0] > 0
        band = tile.shape[0] if returns else max(left.shape[0], 1)
        for first in range(0, left.shape[0], band):
            last = min(first + band, left.shape[0])
            for start in range(0, end, width):
                columns = range(start, min(start + width, end), panel_width)
                bottom = min(last, columns.stop) if symmetric else last
                for top in range(first, bottom, height):
                    count = min(height, bottom - top)
                    work = left, range(top, top + count, 4), panels, columns, distances
                    for t in range(terms.shape[0]):
                        _distances(terms[t], shared, work)
                        formula, rate, weight = terms[t, 3], fill(factors, t, 0), fill(factors, t, 1)
                        for row in range(count):
                            for place in range(0, columns.stop - start, panel_width):
                                before = load(values, row, place) if t else zeros(values)
                                value = evaluate(formulas, formula, rate, load(distances, row, place))
                                store(values, row, place, before + weight * value)
                    _write(values, top - first, start, panel_width, tile, add)
                    # A square on the diagonal is visited whole, so it has no mirror image.
                    mirror = vectors[2].shape[0] > 0 and not (returns or (symmetric and top >= start))
                    for row in range(0, count, 4):
                        _multiply(values, row, top + row, columns, vectors, True, mirror)
            if returns:
                _send_back(tile, first, last, range(0, end, panel_width), vectors, back)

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
