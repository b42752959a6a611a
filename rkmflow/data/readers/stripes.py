"""A table too large to hold, as stripes of rows on disk from which any columns can be read."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.readers.cells import Cells, Notation, as_strings, has_codes, is_numeric, plain_numbers
from rkmflow.rows import lazy

Batch = list[pa.Array]
"""Some rows, as one array for each column."""
_HELD_BLOCKS = 8  # a stream of up to this many blocks stays in memory
_HEAD_ROWS = 100


class Stripes(ABC):
    """A sequence of columns. Only the first rows of each, and the last few that were read, are held."""

    def __init__(self, heights: Sequence[int], numeric: Sequence[bool]) -> None:
        self.starts = [0, *itertools.accumulate(heights)]
        self.numeric = list(numeric)
        """For each column, whether it holds nothing but numbers and gaps."""
        self.step = lazy.block_rows(self.starts[-1])  # whole columns that make one block
        self._heads: dict[int, Cells] = {}
        self._recent: dict[int, Cells] = {}

    @abstractmethod
    def read(self, stripe: int, places: Sequence[int]) -> list[Cells]:
        """The columns at these positions, in one stripe."""

    def read_numbers(self, stripe: int, places: Sequence[int]) -> np.ndarray:
        """Numeric columns of one stripe as float64, one in each row."""
        return np.array([cells.cast(pa.float64(), safe=False) for cells in self.read(stripe, places)])

    def in_place(self, places: Sequence[int]) -> lazy.LazyView | None:
        """Numeric columns as a view whose tasks read the file itself, if its layout allows that."""
        return None

    def numbers(self, places: Sequence[int]) -> np.ndarray:
        """Whole numeric columns, one in each row."""
        return np.hstack([self.read_numbers(stripe, places) for stripe in range(len(self.starts) - 1)])

    def head(self, place: int) -> Cells:
        if place not in self._heads:
            places = self._from(place, lazy.block_rows(self.starts[1]))
            first_rows = np.arange(min(_HEAD_ROWS, self.starts[1]))  # take() copies, unlike a slice
            self._heads |= {
                j: cells.take(first_rows) for j, cells in zip(places, self.read(0, places), strict=True)
            }
        return self._heads[place]

    def __len__(self) -> int:
        return len(self.numeric)

    def __getitem__(self, place: int) -> Cells:
        """A whole column. Its neighbours are read with it, since they are usually wanted next."""
        if place not in self._recent:
            places = self._from(place, self.step)
            self._recent = {}
            pieces = [self.read(stripe, places) for stripe in range(len(self.starts) - 1)]
            self._recent = {j: self._joined(own) for j, *own in zip(places, *pieces, strict=True)}
        return self._recent[place]

    def _joined(self, pieces: list[Cells]) -> Cells:
        return pa.chunked_array([chunk for piece in pieces for chunk in getattr(piece, "chunks", [piece])])

    def _from(self, place: int, count: int) -> range:
        return range(place, min(place + count, len(self)))


class ScratchStripes(Stripes):
    """A stream of batches, passed over once and kept on scratch disk. Plain numbers are parsed on the way."""

    def __init__(self, batches: Iterable[Batch], notation: Notation) -> None:
        from rkmflow.runtime.scratch import Spilled  # brings in Dask, which a small file does not need

        self._notation = notation
        self._numbers: list[Spilled] = []
        self._others: list[dict[int, Spilled]] = []
        self._parsed: list[int] | None = None  # the columns that have held only plain numbers so far
        for batch in _enlarged(batches):
            numbers = self._parse(batch)
            parsed: set[int] = set(self._parsed or [])
            self._numbers.append(Spilled(numbers))
            self._others.append({j: Spilled(cells) for j, cells in enumerate(batch) if j not in parsed})
        pa.default_memory_pool().release_unused()
        super().__init__([kept.shape[1] for kept in self._numbers], [j in parsed for j in range(len(batch))])

    def _parse(self, batch: Batch) -> np.ndarray:
        numbers = np.full((len(batch), len(batch[0])), np.nan)
        places = list(range(len(batch))) if self._parsed is None else self._parsed
        kept = [
            j for group in self._by_type(batch, places) for j in self._parse_together(batch, group, numbers)
        ]
        # A column that starts with nothing but gaps may yet hold words, of which "none" could be one.
        self._parsed = [j for j in sorted(kept) if self._parsed is not None or not np.isnan(numbers[j]).all()]
        return numbers

    def _by_type(self, batch: Batch, places: list[int]) -> Iterable[list[int]]:
        groups: dict[pa.DataType, list[int]] = {}
        for j in places:
            groups.setdefault(batch[j].type, []).append(j)
        return [group for kind, group in groups.items() if is_numeric(kind) or not self._notation.typed]

    def _parse_together(self, batch: Batch, places: list[int], numbers: np.ndarray) -> list[int]:
        """Fill in those of these columns that lose nothing as numbers. Halving finds the ones that do."""
        cells = pa.chunked_array([batch[j] for j in places])
        if (values := plain_numbers(cells, self._notation)) is not None:
            numbers[places] = values = values.reshape(len(places), -1)
            whole = ~(values > np.floor(values)).any(axis=1)
            codes = pa.chunked_array(list(itertools.compress(cells.chunks, whole)), cells.type)
            if not has_codes(codes) and not (np.abs(values[whole]) >= 2**53).any():
                return places
        half = len(places) // 2
        halves = (places[:half], places[half:]) if half else ()
        return [j for some in halves for j in self._parse_together(batch, some, numbers)]

    def read_numbers(self, stripe: int, places: Sequence[int]) -> np.ndarray:
        first = min(places)
        return self._numbers[stripe][first : max(places) + 1][np.subtract(places, first)]

    def read(self, stripe: int, places: Sequence[int]) -> list[Cells]:
        others = self._others[stripe]
        numbers = self.read_numbers(stripe, places)
        return [
            others[j].load() if j in others else pa.array(row) for j, row in zip(places, numbers, strict=True)
        ]

    def _joined(self, pieces: list[Cells]) -> Cells:
        if len({piece.type for piece in pieces}) > 1:  # numbers at first, and something else further down
            pieces = [self._written(piece) for piece in pieces]
        return super()._joined(pieces)

    def _written(self, cells: Cells) -> Cells:
        text = as_strings(cells)
        return pc.replace_substring(text, ".", self._notation.decimal) if is_numeric(cells.type) else text


def first_batches(batches: Iterator[Batch]) -> tuple[list[Batch], bool]:
    """As many batches as may stay in memory, and whether those are all."""
    held = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += _size(batch)
        if size > _HELD_BLOCKS * lazy.BLOCK_BYTES:
            return held, False
    return held, True


def gathered(
    held: list[Batch], rest: Iterator[Batch] | None, notation: Notation
) -> Sequence[Cells] | Stripes:
    """The columns of what `first_batches` held: in memory, or on scratch disk if more batches follow."""
    if rest is None:
        return (
            held[0]
            if len(held) == 1
            else [pa.chunked_array(_of_one_type(pieces)) for pieces in zip(*held, strict=True)]
        )
    released = (held.pop(0) for _ in range(len(held)))
    return ScratchStripes(itertools.chain(released, rest), notation)


def _of_one_type(pieces: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """A column's pieces in one type. A Dask frame's partitions may differ, as when one is all blank."""
    return pieces if len({piece.type for piece in pieces}) == 1 else [as_strings(piece) for piece in pieces]


def _size(batch: Batch) -> int:
    return sum(cells.get_total_buffer_size() for cells in batch)


def _enlarged(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same rows in batches of at least a block, so that a column is read in few pieces."""
    waiting: list[Batch] = []
    size = 0
    for batch in batches:
        if size >= lazy.BLOCK_BYTES:
            yield [pa.concat_arrays(_of_one_type(pieces)) for pieces in zip(*waiting, strict=True)]
            waiting = []
            size = 0
        waiting.append(batch)
        size += _size(batch)
    yield [pa.concat_arrays(_of_one_type(pieces)) for pieces in zip(*waiting, strict=True)]
