"""A scratch copy of a view whose file cannot give a block of rows without decoding far more.

The copy holds one block of rows after another, each stored by columns. A tile of a few columns is then
one write for each block, and a block is one read.
"""

import bisect
import itertools
from collections.abc import Iterable

import numpy as np

from rkmflow.rows import lazy
from rkmflow.rows.lazy import LazyView
from rkmflow.runtime.progress import log
from rkmflow.runtime.scratch import SharedFile, unwritable


class _Copy:
    """Writes the copy, and then reads its blocks, here or on a worker."""

    def __init__(self, name: str) -> None:
        self.what = f"a copy of {name}"
        try:
            self.file = SharedFile()
        except OSError as error:
            raise unwritable(error, self.what) from error
        log.debug("%s is copied to %s for this run", name, self.file.path)

    def write(self, position: int, tile: np.ndarray, dtype: np.dtype) -> None:
        """``position`` counts cells."""
        try:
            with open(self.file.path, "r+b") as file:
                file.seek(position * dtype.itemsize)
                file.write(np.ascontiguousarray(tile.T, dtype).data)
        except OSError as error:
            raise unwritable(error, self.what) from error

    def view(self, bounds: list[int], width: int, dtype: np.dtype) -> LazyView:
        self.width = width
        self.dtype = dtype
        return lazy.from_rows(self, bounds, width, dtype, lazy.STORED)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        offset = start * self.width * self.dtype.itemsize
        by_columns = lazy.RawRows(self.file.path, offset, self.dtype, (self.width, stop - start))
        return np.ascontiguousarray(by_columns(0, self.width).T)


def from_tiles(
    name: str, stripes: list[int], width: int, dtype: np.dtype, tiles: Iterable[tuple[int, int, np.ndarray]]
) -> LazyView:
    """A lazy view of ``tiles``: (first row, first column, values), each as tall as its stripe of rows."""
    copy = _Copy(name)
    bounds = lazy.block_bounds(stripes, lazy.block_rows(width))
    for row, column, tile in tiles:
        inside = bounds[bisect.bisect_left(bounds, row) : bisect.bisect_right(bounds, row + len(tile))]
        for start, stop in itertools.pairwise(inside):
            copy.write(start * width + column * (stop - start), tile[start - row : stop - row], dtype)
    return copy.view(bounds, width, dtype)


def from_blocks(name: str, blocks: Iterable[np.ndarray]) -> LazyView:
    """A lazy view of one or more blocks of rows, in the type of the first. Tall ones are cut."""
    copy = _Copy(name)
    bounds = [0]
    for number, block in enumerate(blocks):
        if number == 0:
            width = block.shape[1]
            dtype = block.dtype
        for start, stop in itertools.pairwise(lazy.block_bounds([0, len(block)], lazy.block_rows(width))):
            copy.write(bounds[-1] * width, block[start:stop], dtype)
            bounds.append(bounds[-1] + stop - start)
    return copy.view(bounds, width, dtype)
