"""The back end that runs distance kernels in the compiled loop. Numba starts when the first one is made."""

from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from rkmflow.kernels.backend import Backend, Products, Term
from rkmflow.kernels.base import Kernel
from rkmflow.kernels.builtin import RBF, Matern
from rkmflow.kernels.distance import DistanceKernel, SquaredDistance
from rkmflow.kernels.formula import formula_of
from rkmflow.kernels.packing import (
    BY_DIFFERENCES,
    JIT_IS_OFF,
    Packed,
    Route,
    aligned,
    as_panels,
    as_rows,
    pack,
    round_up,
)
from rkmflow.kernels.products import compressed
from rkmflow.rows.blocks import Block

STRIP_BYTES = 2048
"""The width of a strip of values."""
BAND_ROWS = 32
"""Whole rows of values that stay in cache until they are used again, in a whole number of strips.
Only so many are added up in float32."""
STANDARD_FORMULAS = {
    type(kernel).profile: str(formula_of(kernel.profile)) for kernel in (RBF(), Matern(), SquaredDistance(0))
}
"""Every loop has these, so that all built-in kernels share one compilation."""

Member = tuple[Term, str, Packed]
"""A term of the sum, its formula, and its rows."""


def compiled_formula(kernel: Kernel) -> str | None:
    """The kernel's profile for the compiled loop, or None if that cannot compute this kernel."""
    if JIT_IS_OFF or not isinstance(kernel, DistanceKernel) or kernel.metric is None:
        return None
    own = ("tile", "distances", "from_distances")
    if any(getattr(type(kernel), name) is not getattr(DistanceKernel, name) for name in own):
        return None
    return STANDARD_FORMULAS.get(type(kernel).profile) or formula_of(kernel.profile)


def _table_row(packed: Packed, start: int, formula: int) -> tuple[int, ...]:
    """How the loop is to compute a term whose columns begin at ``start``."""
    stop = start + packed.width
    first_pair = stop - 2 * packed.categories
    return packed.route, start, first_pair - packed.unused, formula, packed.plain, first_pair, stop


class _Sweep:
    """One run of the loop: any number of terms that it computes alone, or one with ``Route.SHARED``."""

    def __init__(self, members: list[Member], dtype: np.dtype) -> None:
        from rkmflow.kernels import lanes, loop

        self.dtype, self.lanes = dtype, lanes.LANE_BYTES // dtype.itemsize
        self.shared = members[0] if members[0][2].rows is not None else None
        formulas = sorted({*STANDARD_FORMULAS.values(), *(formula for _, formula, _ in members)})
        self.loop = loop.tile_loop("\n".join(formulas), dtype.name)
        packs = [packed for *_, packed in members]
        starts = accumulate((packed.width for packed in packs), initial=0)
        self.table = np.array(
            [
                _table_row(packed, start, formulas.index(formula))
                for (_, formula, packed), start in zip(members, starts, strict=False)
            ]
        )
        self.factors = np.array([(packed.rate, term.weight) for term, _, packed in members], dtype)
        self.left = as_rows([part for packed in packs for part in packed.left], dtype)
        self.panels = as_panels([part for packed in packs for part in packed.right], self.lanes, dtype)
        self.count, self.padded_columns = len(packs[0].left[0]), len(self.panels) * self.lanes
        # A taller strip uses a panel more often once it is in cache, which pays for wide rows.
        shape = (8 if self.left.shape[1] <= 100 else 32, STRIP_BYTES // dtype.itemsize)
        self.strips = tuple(aligned((2, *shape), dtype, zeroed=False))
        self.nothing = np.empty((0, 0), dtype)
        self.neither = self.nothing, np.empty((0, 0))

    def _shared(self, rows: slice, padded_rows: int) -> np.ndarray:
        from rkmflow.kernels.loop import add_shared

        if self.shared is None:
            return self.nothing
        term, _, packed = self.shared
        assert packed.rows is not None
        left, right = packed.rows
        left = left if rows == slice(0, self.count) else left[rows]
        shared = aligned((padded_rows, self.padded_columns), self.dtype, zeroed=sparse.issparse(left))
        if sparse.issparse(left):
            route = BY_DIFFERENCES[term.kernel.metric]  # type: ignore[attr-defined]
            add_shared(int(route), compressed(left), compressed(right), shared)
        else:
            np.matmul(left, right.T, out=shared[: len(left), : len(right)])
        return shared

    def _run(
        self, rows: slice, tile: np.ndarray, add: bool, vectors: tuple, back: tuple, symmetric: bool
    ) -> None:
        left = self.left[rows.start :][: round_up(rows.stop - rows.start, 4)]
        data = left, self.panels, self._shared(rows, len(left))
        self.loop(self.table, self.factors, *data, self.strips, tile, add, vectors, back, symmetric)

    def fill(self, rows: slice, out: np.ndarray, add: bool) -> None:
        self._run(rows, out, add, (*self.neither, self.nothing, self.nothing), self.neither, False)

    def _turned(self, vectors: np.ndarray, length: int) -> np.ndarray:
        padded = aligned((vectors.shape[1], length), self.dtype)
        padded[:, : len(vectors)] = vectors.T
        return padded

    def multiply(self, by_right: np.ndarray, by_left: np.ndarray | None, symmetric: bool) -> Products:
        across = self._turned(by_right, self.padded_columns)
        down = self.nothing if by_left is None else self._turned(by_left, len(self.left))
        onto_left = np.zeros((len(across), len(self.left)))
        onto_right = aligned(across.shape, self.dtype)
        vectors = across, onto_left, down, onto_right
        self._run(slice(0, self.count), self.nothing, False, vectors, self.neither, symmetric)
        return onto_left.T[: self.count].copy(), onto_right.T[: len(by_right)].astype(np.float64, order="C")

    def normal(self, by_right: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        across = self._turned(by_right, self.padded_columns)
        onto_left, sums = np.zeros((len(across), len(self.left))), np.zeros(across.shape)
        onto_left[:, : self.count] = offsets.T
        vectors = across, onto_left, np.empty(onto_left.shape, self.dtype), aligned(across.shape, self.dtype)
        band = aligned((BAND_ROWS, self.padded_columns), self.dtype, zeroed=False)
        back = self._turned(weights[:, None], len(self.left)), sums
        self._run(slice(0, self.count), band, False, vectors, back, False)
        return sums.T[: len(by_right)]


class Compiled(Backend):
    """Terms that the loop cannot compute, or not with enough digits, fall to NumPy one by one."""

    def __init__(self, terms: list[Term], left: Block, right: Block, dtype: np.dtype) -> None:
        alone, shared, rest = list[Member](), list[Member](), list[int]()
        for t, term in enumerate(terms):
            formula = compiled_formula(term.kernel)
            if formula and (packed := pack(term.kernel, left[t], right[t], dtype)):  # type: ignore[arg-type]
                (shared if packed.route == Route.SHARED else alone).append((term, formula, packed))
            else:
                rest.append(t)
        super().__init__([terms[t] for t in rest], [left[t] for t in rest], [right[t] for t in rest], dtype)
        self.groups = ([alone] if alone else []) + [[member] for member in shared]
        self._in_one_pass = not shared and not rest

    @property
    def in_one_pass(self) -> bool:
        return self._in_one_pass

    @cached_property
    def sweeps(self) -> list[_Sweep]:
        groups, self.groups = self.groups, []  # a sweep has its own copy of the rows
        return [_Sweep(members, self.dtype) for members in groups]

    def fill(self, rows: slice, out: np.ndarray, add: bool = False) -> None:
        for sweep in self.sweeps:
            sweep.fill(rows, out, add)
            add = True
        super().fill(rows, out, add)

    def multiply(self, by_right: np.ndarray, by_left: np.ndarray | None, symmetric: bool) -> Products:
        return self.sweeps[0].multiply(by_right, by_left, symmetric)

    def normal(self, by_right: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.sweeps[0].normal(by_right, offsets, weights)
