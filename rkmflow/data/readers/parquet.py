"""Parquet files and folders of them. Large tables stay on disk."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rkmflow.data import lazy
from rkmflow.data.readers import scratch
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.sources import (
    Source,
    find_sources,
    is_web,
    natural,
    open_binary,
    reading,
)
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError

_SMALL_BLOCKS = 2  # a table of up to this many blocks is simply loaded
_MAX_GROUP_BLOCKS = 4
_MAX_CHUNKS = 20_000  # every task parses the footer, which has an entry for each column of each row group
_HEAD_ROWS = 100


def read_parquet(source: Source, options: TextOptions) -> Table:
    files = _Files(source)
    names = files.names
    if not files.n_rows:
        raise InputError(f"{source.name} has no rows.")
    named = names != [str(j) for j in range(len(names))]
    table = Table(source.name, names, files.n_rows, files.column, named, markers=options.missing)
    if files.n_rows * len(names) * 8 > _SMALL_BLOCKS * lazy.BLOCK_BYTES:
        table.head, table.stream = files.head, files.stream
    return table


class _Files:
    """The row groups of one Parquet file, or of a folder of parts."""

    def __init__(self, source: Source) -> None:
        import fsspec

        self.source = source
        filesystem, inner = fsspec.url_to_fs(source.path)
        paths = [source.path]
        if not is_web(source.path) and filesystem.isdir(inner):
            parts = find_sources(f"{source.path.rstrip('/')}/*.parq*", "data.path")
            paths = sorted((part.path for part in parts), key=natural)
        self.footers = {}
        for path in paths:
            with open_binary(path) as file:
                self.footers[path] = pq.read_metadata(file)
        self.schema = self.footers[paths[0]].schema.to_arrow_schema()
        self.names = self.schema.names
        self.groups = [
            (path, g, footer.row_group(g).num_rows)
            for path, footer in self.footers.items()
            for g in range(footer.num_row_groups)
            if footer.row_group(g).num_rows
        ]
        self.starts = [0, *itertools.accumulate(rows for _, _, rows in self.groups)]
        self.n_rows = self.starts[-1]
        self.tallest = max((rows for _, _, rows in self.groups), default=1)
        self.step = lazy.block_rows(self.tallest)  # columns of a row group that make one block
        self._batch: tuple[int, Any] = (-1, None)
        self._opened: tuple[str, Any] = ("", None)
        self._heads: dict[int, Any] = {}

    def read(self, names: list[str], groups: int | None = None) -> Any:
        return pa.concat_tables([self._group(path, g, names) for path, g, _ in self.groups[:groups]])

    def head(self, j: int) -> Any:
        batch = j // self.step
        if batch not in self._heads:
            piece = self.read(self.names[batch * self.step :][: self.step], groups=1)
            self._heads[batch] = piece.take(np.arange(min(_HEAD_ROWS, len(piece))))  # a copy, unlike a slice
        return self.flat(self._heads[batch], self.names[j])

    def column(self, j: int) -> Any:
        """Column j. Its neighbours are read with it, since they are usually wanted next."""
        step = lazy.block_rows(self.n_rows)
        if self._batch[0] != j // step:
            self._batch = (j // step, self.read(self.names[j // step * step :][:step]))
        return self.flat(self._batch[1], self.names[j])

    def flat(self, table: Any, name: str) -> Any:
        column = table[name]
        if pa.types.is_nested(column.type):
            raise InputError(
                f"Column '{name}' of {self.source.name} holds {column.type}. Give each number a column of "
                "its own, or leave this one out with data.drop."
            )
        return column.combine_chunks()

    def stream(self, places: list[int]) -> Any:
        """A lazy array of these columns, with NaN for a gap; or None unless they are all numeric."""
        names, types = [self.names[j] for j in places], [self.schema.field(j).type for j in places]
        if not all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
            return None
        dtype = np.dtype(np.float32 if set(types) == {pa.float32()} else np.float64)
        chunks = max(footer.num_row_groups * footer.num_columns for footer in self.footers.values())
        step = lazy.block_rows(len(names))
        if self.tallest > _MAX_GROUP_BLOCKS * step or chunks > _MAX_CHUNKS:
            view = scratch.copied(self.source.name, self.starts, len(names), dtype, self._tiles(names, dtype))
            pa.default_memory_pool().release_unused()
            return view
        read = _GroupRows(self.groups, self.starts, names, dtype)
        return lazy.from_rows(read, scratch.block_bounds(self.starts, step), len(names), dtype)

    def _group(self, path: str, g: int, names: list[str]) -> Any:
        with reading(self.source.name):
            if self._opened[0] != path:  # one file stays open, since opening a wide one is slow
                file = open_binary(path).open() if "://" in path else path
                self._opened = (path, pq.ParquetFile(file, metadata=self.footers[path]))
            return self._opened[1].read_row_group(g, names, use_threads=False)

    def _tiles(self, names: list[str], dtype: np.dtype) -> Iterator[tuple[int, int, np.ndarray]]:
        for (path, g, _), start in zip(self.groups, self.starts, strict=False):
            for first in range(0, len(names), self.step):
                chosen = names[first : first + self.step]
                yield start, first, _numbers(self._group(path, g, chosen), chosen, dtype)


@dataclass(frozen=True)
class _GroupRows:
    """Reads rows that lie within one row group."""

    groups: list[tuple[str, int, int]]
    starts: list[int]
    names: list[str]
    dtype: np.dtype

    def __call__(self, start: int, stop: int) -> np.ndarray:
        at = bisect.bisect_right(self.starts, start) - 1
        path, g, _ = self.groups[at]
        with reading(path), open_binary(path) as file:
            group = pq.ParquetFile(file).read_row_group(g, self.names, use_threads=False)
        block = _numbers(group.slice(start - self.starts[at], stop - start), self.names, self.dtype)
        del group
        pa.default_memory_pool().release_unused()
        return np.ascontiguousarray(block)


def _numbers(table: Any, names: list[str], dtype: np.dtype) -> np.ndarray:
    block = np.empty((len(table), len(names)), dtype, order="F")
    for j, name in enumerate(names):
        block[:, j] = table[name].to_numpy()
    return block
