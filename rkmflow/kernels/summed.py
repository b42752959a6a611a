"""K = sum_v c_v K_v between two blocks of rows, in tiles that stay in cache."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np
from scipy.sparse import issparse

from rkmflow.kernels.backend import Backend, Products, Term, multiply_tiles, normal_of_strips
from rkmflow.kernels.base import Kernel
from rkmflow.kernels.compiled import Compiled, compiled_formula
from rkmflow.kernels.distance import DistanceKernel
from rkmflow.kernels.packing import WIDE
from rkmflow.rows.blocks import Block, cut, side_by_side, spans

FLOP = 0.015
"""Rough nanoseconds of one core for one operation of a matrix product."""
COMPILED_COST = {"sqeuclidean": 0.021, "manhattan": 0.042, "chi2": 0.09}
"""Nanoseconds per column and kernel value in the compiled loop."""
NUMPY_PROFILE_COST = 5.0
NUMPY_CATEGORY_COST = 2.0
FEW_VECTORS = 12
"""For more, BLAS on strips beats the loop at a product there and back."""
WORTH_COMPILING = 1.5e6
"""Nanoseconds that the compiled loop must save in one call. Smaller work never starts Numba."""


@dataclass
class SummedKernel:
    """The views' kernels and weights. ``entries`` is each view's mean stored values per row."""

    kernels: list[Kernel]
    weights: list[float]
    entries: list[float]
    sparse: list[bool]
    record: ClassVar[tuple[str, ...]] = ()

    @property
    def active(self) -> list[int]:
        return [v for v, weight in enumerate(self.weights) if weight > 0]

    @property
    def terms(self) -> list[Term]:
        """The terms of every view that count. Prepared rows have one matrix for each."""
        terms = [
            Term(v, self.weights[v] * share, kernel)
            for v in self.active
            for share, kernel in self.kernels[v].terms()
            if share > 0
        ]
        joint = [term for term in terms if term.kernel.joins_views]
        if not joint:
            return terms
        whole = joint[0]._replace(weight=sum(term.weight for term in joint))
        return [*(term for term in terms if not term.kernel.joins_views), whole]

    @property
    def allows_float32(self) -> bool:
        """Whether ``in_float32`` makes tiles and products quicker."""
        return all(compiled_formula(term.kernel) and not self._size(term)[1] for term in self.terms)

    def _size(self, term: Term) -> tuple[float, bool]:
        """The values stored in each of a term's prepared rows, and whether those are sparse."""
        return term.kernel.prepared_size(self.entries[term.view], self.sparse[term.view])

    @property
    def cost(self) -> float:
        """Rough nanoseconds of one core per float64 kernel value."""
        return sum(map(self._term_cost, self.terms))

    def _term_cost(self, term: Term) -> float:
        kernel = term.kernel
        entries, is_sparse = self._size(term)
        if not (isinstance(kernel, DistanceKernel) and kernel.metric and compiled_formula(kernel)):
            return (8 if is_sparse else 2) + entries * kernel.column_cost * (2 if is_sparse else 1)
        return 2.5 + 0.06 * entries if is_sparse else 0.4 + entries * COMPILED_COST[kernel.metric]

    @property
    def tile_size(self) -> int:
        # Kernels in NumPy are bound by the cache. BLAS and the compiled loop like large tiles.
        cost = self.cost
        return 1600 if cost > 50 else 768 if cost > 20 or self._compiled_terms() else 320

    def strip_rows(self, columns: int) -> int:
        """Rows of a tile with this many columns that stays in the last cache."""
        return max(192, 2**19 // columns)

    @property
    def constant_diagonal(self) -> bool:
        """Whether every row's kernel value with itself is the sum of the views' weights."""
        terms = self.terms
        if not all(type(term.kernel).diagonal is DistanceKernel.diagonal for term in terms):
            return False
        value = self.diagonal([np.zeros((1, 1))] * len(terms))[0]
        return bool(np.isclose(value, sum(self.weights), rtol=1e-14, atol=0))

    def only(self, view: int) -> Self:
        """This view's own term of the sum."""
        return replace(self, weights=[c * (v == view) for v, c in enumerate(self.weights)])

    def prepare(self, block: Block) -> Block:
        """Rows as the other methods take them."""
        return [
            kernel.prepare(
                (side_by_side(block) if kernel.joins_views else block[v]).astype(np.float64, copy=False)
            )
            for v, _, kernel in self.terms
        ]

    def diagonal(self, rows: Block) -> np.ndarray:
        each = [term.weight * term.kernel.diagonal(x) for term, x in zip(self.terms, rows, strict=True)]
        return np.sum(each, axis=0)

    def _compiled_terms(self) -> list[Term]:
        return [term for term in self.terms if compiled_formula(term.kernel)]

    def _backend_for(self, left: Block, right: Block, in_float32: bool) -> type[Backend]:
        """Chosen by the sizes alone, so that the same call always gives the same digits."""
        rows, columns = _count(left), _count(right)
        if min(rows, columns) <= 2:  # laying out the other side would cost more than the values
            return Backend
        saving = 0.0
        for term in self._compiled_terms():
            kernel = cast(DistanceKernel, term.kernel)
            saving += NUMPY_PROFILE_COST + NUMPY_CATEGORY_COST * kernel.categories
            if kernel.metric != "sqeuclidean":  # which is a matrix product, and as quick in NumPy
                saving += self._size(term)[0] * kernel.column_cost
        return Compiled if saving and (in_float32 or rows * columns * saving > WORTH_COMPILING) else Backend

    def laid_out(self, left: Block, right: Block, in_float32: bool) -> Backend | None:
        """A back end for the blocks as they are, unless they are better taken a tile at a time."""
        if any(issparse(rows) or rows.shape[-1] > WIDE for rows in left):
            return None
        backend = self._backend_for(left, right, in_float32)(self.terms, left, right, _precision(in_float32))
        return backend if backend.in_one_pass else None

    def tile(self, left: Block, right: Block, in_float32: bool = False) -> np.ndarray:
        """All kernel values between two sets of prepared rows, in one step."""
        return self._tile(self._backend_for(left, right, in_float32), left, right, in_float32)

    def _tile(self, kind: type[Backend], left: Block, right: Block, in_float32: bool) -> np.ndarray:
        values = np.empty((_count(left), _count(right)), _precision(in_float32))
        if values.size:
            kind(self.terms, left, right, values.dtype).fill(slice(0, len(values)), values)
        return values

    def layout(self, rows: int, columns: int, symmetric: bool) -> list[tuple[slice, slice]]:
        """Where the tiles of a block lie; for a symmetric one, those of its upper triangle."""
        size = self.tile_size
        # Beside a few rows, a tile can be that much longer.
        height, width = (max(size, size**2 // max(other, 16) // 4) for other in (columns, rows))
        grid = ((i, j) for i in spans(rows, height) for j in spans(columns, width))
        return [(i, j) for i, j in grid if not symmetric or j.start >= i.start]

    def tiles(
        self, left: Block, right: Block, symmetric: bool, in_float32: bool = False
    ) -> Iterator[tuple[slice, slice, np.ndarray]]:
        kind = self._backend_for(left, right, in_float32)
        for i, j in self.layout(_count(left), _count(right), symmetric):
            rows = cut(left, i)  # one object on both sides lets BLAS compute half of a square
            yield i, j, self._tile(kind, rows, rows if symmetric and i == j else cut(right, j), in_float32)

    def matrix(
        self, left: Block, right: Block | None = None, in_float32: bool = False, out: np.ndarray | None = None
    ) -> np.ndarray:
        """The same as :meth:`tile`, with small temporaries. ``right`` defaults to ``left``."""
        symmetric, right = right is None, right or left
        shape, dtype = (_count(left), _count(right)), _precision(in_float32)
        values = np.empty(shape, dtype) if out is None else out
        if values.shape != shape or values.dtype != dtype:
            raise ValueError(f"out must be a {dtype} array of shape {shape}.")
        if values.flags.carray and (backend := self.laid_out(left, right, in_float32)):
            backend.fill(slice(0, len(values)), values)
            return values
        for i, j, tile in self.tiles(left, right, symmetric, in_float32):
            values[i, j] = tile
            if symmetric and i != j:
                values[j, i] = tile.T
        return values

    def strips(
        self, left: Block, right: Block, rows: int, in_float32: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """K(left, right), some whole rows at a time. A strip lasts until the next one is asked for."""
        buffer = np.empty((min(rows, _count(left)), _count(right)), _precision(in_float32))
        backend = self.laid_out(left, right, in_float32)
        for i in spans(_count(left), rows):
            strip = buffer[: i.stop - i.start]
            if backend:
                backend.fill(i, strip)
            else:
                self.matrix(cut(left, i), right, in_float32, out=strip)
            yield i, strip

    def multiply(
        self,
        left: Block,
        right: Block,
        by_right: np.ndarray,
        by_left: np.ndarray | None = None,
        symmetric: bool = False,
        in_float32: bool = False,
    ) -> Products:
        """As :func:`multiply_tiles`, for K(left, right). ``in_float32`` allows single precision."""
        rows, width = _count(left), by_right.shape[1]
        if len(by_right) != _count(right) or (by_left is not None and by_left.shape != (rows, width)):
            raise ValueError("The vectors' shapes do not match the blocks of rows.")
        if backend := self.laid_out(left, right, in_float32):
            return backend.multiply(by_right, by_left, symmetric)
        tiles = self.tiles(left, right, symmetric, in_float32)
        return multiply_tiles(tiles, rows, by_right, by_left, symmetric)

    def normal(
        self,
        left: Block,
        right: Block,
        by_right: np.ndarray,
        offsets: np.ndarray,
        weights: np.ndarray,
        strip_rows: int,
        in_float32: bool = False,
    ) -> np.ndarray:
        """K' diag(weights) (K by_right + offsets) for K(left, right), whose values are computed once."""
        if len(by_right) != _count(right) or weights.shape != (_count(left),):
            raise ValueError("The vectors' shapes do not match the blocks of rows.")
        if by_right.shape[1] <= FEW_VECTORS and (backend := self.laid_out(left, right, in_float32)):
            return backend.normal(by_right, offsets, weights)
        return normal_of_strips(self.strips(left, right, strip_rows, in_float32), by_right, offsets, weights)


def _count(block: Block) -> int:
    return block[0].shape[0]


def _precision(in_float32: bool) -> np.dtype:
    return np.dtype(np.float32 if in_float32 else np.float64)
