"""The work of one task on one block of the kernel matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rkmflow.kernels.backend import Backend
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import REDUCERS, Reduction, TileFunction, slices
from rkmflow.operator.prepared import prepared_bytes, ready
from rkmflow.rows.blocks import Block, cut

STRIP = 32
SMALL_PRODUCT = 1e6
"""A cached tile is multiplied in strips of so many rows, if each takes at most so many multiplications."""
SHORT_SUM = 64
"""The terms that are added in float32, before the sum goes on in float64."""
EXPENSIVE_VALUE = 20.0
"""Nanoseconds per kernel value from which float32 products are made as exact as they can be."""
LAYOUT_EXTRA = 64
LAYOUT_BUFFERS = 2**17
"""Bytes for each row's norms, and for the loop's strips."""

Tile = tuple[slice, slice, np.ndarray]
PairData = Block | np.ndarray
"""A task gets two blocks of rows, one if they are the same, or the array of tiles that was cached."""


def length(rows: slice) -> int:
    return rows.stop - rows.start


def _in_strips(tile: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """``tile @ vectors``. For a few vectors strips are twice as quick, since BLAS does not repack them."""
    whole = len(tile) - len(tile) % STRIP
    if vectors.shape[1] == 1 or STRIP * vectors.size > SMALL_PRODUCT:
        return tile @ vectors
    strips = tile[:whole].reshape(whole // STRIP, STRIP, tile.shape[1]) @ vectors
    return np.concatenate([strips.reshape(whole, vectors.shape[1]), tile[whole:] @ vectors])


def _in_short_sums(tile: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """``tile @ vectors``, with only a few terms of each sum added in float32.

    Rows that are sorted by class make long sums that grow and then cancel, and lose their digits.
    """
    count = len(vectors) // SHORT_SUM
    whole = count * SHORT_SUM
    strips = tile[:, :whole].reshape(len(tile), count, SHORT_SUM).transpose(1, 0, 2)
    terms = strips @ vectors[:whole].reshape(count, SHORT_SUM, vectors.shape[1])
    return terms.sum(axis=0, dtype=np.float64) + tile[:, whole:] @ vectors[whole:]


def combine(totals: dict[int, np.ndarray], start: int, result: np.ndarray, how: Reduction) -> None:
    """Merge a result into the total of the rows from ``start``."""
    totals[start] = REDUCERS[how](totals[start], result) if start in totals else result


@dataclass(eq=False)
class LoopLayout:
    """A pair's rows as the compiled loop reads them. Making them holds the GIL, and the loop does not."""

    backend: Backend | None = None
    tried: bool = False


@dataclass
class Pair:
    """``K[rows, columns]``, which stands for its mirror image too."""

    kernel: SummedKernel
    rows: slice
    columns: slice
    in_float32: bool

    @property
    def symmetric(self) -> bool:
        return self.rows == self.columns

    @property
    def work(self) -> float:
        """About how many kernel values it takes."""
        return length(self.rows) * length(self.columns) / (2 if self.symmetric else 1)

    @property
    def packed_bytes(self) -> int:
        return (4 if self.in_float32 else 8) * sum(length(i) * length(j) for i, j in self._tile_places())

    @property
    def layout_bytes(self) -> float:
        """About the size of a :class:`LoopLayout`."""
        row_bytes = (prepared_bytes(self.kernel) + LAYOUT_EXTRA) / (2 if self.in_float32 else 1)
        return row_bytes * (length(self.rows) + length(self.columns)) + LAYOUT_BUFFERS

    def _tile_places(self) -> list[tuple[slice, slice]]:
        return self.kernel.layout(length(self.rows), length(self.columns), self.symmetric)

    def _sides(self, data: Sequence[PairData]) -> tuple[Block, Block]:
        prepared = [ready(block, self.kernel) for block in data]  # type: ignore[arg-type]
        return prepared[0], prepared[-1]

    def _tiles(self, data: Sequence[PairData]) -> Iterator[Tile]:
        if isinstance(data[0], np.ndarray):
            return self._unpack(data[0])
        return self.kernel.tiles(*self._sides(data), self.symmetric, self.in_float32)

    def _unpack(self, packed: np.ndarray) -> Iterator[Tile]:
        start = 0
        for i, j in self._tile_places():
            stop = start + length(i) * length(j)
            yield i, j, packed[start:stop].reshape(length(i), -1)
            start = stop

    def pack(self, *data: PairData) -> np.ndarray:
        """The tiles, one after another in one array."""
        packed = np.empty(self.packed_bytes, np.uint8).view(np.float32 if self.in_float32 else np.float64)
        left, right = self._sides(data)
        for i, j, place in self._unpack(packed):
            others = None if self.symmetric and i == j else cut(right, j)
            self.kernel.matrix(cut(left, i), others, self.in_float32, out=place)
        return packed

    def multiply(
        self, *data: PairData, by_left: np.ndarray, by_right: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What this block adds to the product at its rows, and its mirror image at its columns."""
        if isinstance(data[0], np.ndarray):
            return self._multiply_cached(data[0], by_left, by_right)
        return self.kernel.multiply(*self._sides(data), by_right, by_left, self.symmetric, self.in_float32)

    def multiply_again(
        self, *data: PairData, by_left: np.ndarray, by_right: np.ndarray, layout: LoopLayout
    ) -> tuple[np.ndarray, np.ndarray]:
        """As :meth:`multiply`, from rows that the first call lays out for the compiled loop."""
        if not layout.tried:
            layout.backend = self.kernel.laid_out(*self._sides(data), self.in_float32)
            layout.tried = True
        if layout.backend is None:
            return self.multiply(*data, by_left=by_left, by_right=by_right)
        return layout.backend.multiply(by_right, by_left, self.symmetric)

    def _multiply_cached(
        self, packed: np.ndarray, by_left: np.ndarray, by_right: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        onto_rows, onto_columns = np.zeros(by_left.shape), np.zeros(by_right.shape)
        by_left, by_right = (np.ascontiguousarray(x, packed.dtype) for x in (by_left, by_right))
        times = _in_short_sums if self.in_float32 and self.kernel.cost > EXPENSIVE_VALUE else _in_strips
        for i, j, tile in self._unpack(packed):
            onto_rows[i] += times(tile, by_right[j])
            if not (self.symmetric and i == j):
                onto_columns[j] += times(tile.T, by_left[i])
        return onto_rows, onto_columns

    def reduce(
        self,
        *data: PairData,
        function: TileFunction,
        how: Reduction,
        of_rows: list[np.ndarray],
        of_columns: list[np.ndarray],
    ) -> list[tuple[int, np.ndarray]]:
        """The function's results on the tiles and their mirror images, each with its first row in K."""
        results: dict[int, np.ndarray] = {}
        for i, j, tile in self._tiles(data):
            left, right = slices(of_rows, i), slices(of_columns, j)
            combine(results, self.rows.start + i.start, function(tile, left, right), how)
            if not (self.symmetric and i == j):
                combine(results, self.columns.start + j.start, function(tile.T, right, left), how)
        return list(results.items())

    def listed(self, *data: PairData) -> list[Tile]:
        return list(self._tiles(data))

    def fill(self, matrix: np.ndarray, tiles: Iterator[Tile] | list[Tile]) -> None:
        """Write tiles and their mirror images into the whole matrix."""
        block = matrix[self.rows, self.columns]
        mirror = matrix[self.columns, self.rows]
        for i, j, tile in tiles:
            mirror[j, i] = tile.T
            block[i, j] = tile

    def write(self, *data: PairData, matrix: np.ndarray) -> None:
        self.fill(matrix, self._tiles(data))
