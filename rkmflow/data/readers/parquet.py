"""Parquet files and folders of them. Large tables stay on disk."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rkmflow.data.preprocessing.encoding import check_distinct, listing
from rkmflow.data.readers import scratch
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.sources import Source, open_binary, reading
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError
from rkmflow.rows import lazy

_SMALL_BLOCKS = 2  # a table of up to this many blocks is simply loaded
_MAX_GROUP_BLOCKS = 4
_MAX_CHUNKS = 20_000  # every task parses the footer, which has an entry for each column of each row group
_HEAD_ROWS = 100
_BINARY = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_fixed_size_binary,
    pa.types.is_binary_view,
)
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_parquet(source: Source, options: TextOptions) -> Table:
    files = _Files(source)
    names = files.names
    if not files.n_rows:
        raise InputError(f"{source.name} has no rows.")
    named = names != [str(j) for j in range(len(names))]
    table = Table(source.name, names, files.n_rows, files.column, named, markers=options.missing)
    table.opaque = {j for j, kind in enumerate(files.schema.types) if _is_opaque(kind)}
    if files.n_rows * len(names) * 8 > _SMALL_BLOCKS * lazy.BLOCK_BYTES:
        table.head, table.stream = files.head, files.stream
    return table


class _Files:
    """The row groups of one Parquet file, or of a folder of parts."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.footers = {}
        for path in source.parts or [source.path]:
            with (
                reading(PurePosixPath(path).name if source.parts else source.name),
                open_binary(path) as file,
            ):
                self.footers[path] = pq.read_metadata(file)
        self.schema = _index_first(_shared_schema(source.name, self.footers))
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
        self._address: Any = None
        self._heads: dict[int, Any] = {}

    def read(self, names: list[str], groups: int | None = None) -> Any:
        pieces = [self._group(path, g, names) for path, g, _ in self.groups[:groups]]
        with reading(self.source.name):
            table = pa.concat_tables(pieces, promote_options="permissive")
        return pa.table([_plain(column) for column in table.columns], table.column_names)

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
        if _is_opaque(column.type):
            raise InputError(
                f"Column '{name}' of {self.source.name} holds {column.type}, not single numbers or text. "
                "Give each number a column of its own, or leave this one out with data.drop."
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
                self._address = open_binary(path) if "://" in path else None  # keeps its zip archive open
                file = self._address.open() if self._address else path
                self._opened = (path, pq.ParquetFile(file, metadata=self.footers[path]))
            return self._opened[1].read_row_group(g, names, use_threads=False)

    def _tiles(self, names: list[str], dtype: np.dtype) -> Iterator[tuple[int, int, np.ndarray]]:
        for (path, g, _), start in zip(self.groups, self.starts, strict=False):
            for first in range(0, len(names), self.step):
                chosen = names[first : first + self.step]
                yield start, first, _numbers(self._group(path, g, chosen), chosen, dtype)


def _shared_schema(name: str, footers: dict[str, Any]) -> Any:
    """Parts saved one by one differ in their types: whole numbers in one, gaps or nothing in another."""
    (first, schema), *others = (
        (PurePosixPath(path).name, footer.schema.to_arrow_schema()) for path, footer in footers.items()
    )
    check_distinct(schema.names, name)
    for part, own in others:
        if odd := sorted(set(schema.names) ^ set(own.names)):
            raise InputError(
                f"The parts of {name} have different columns: only one of {first} and {part} has "
                f"{listing(odd)}. Give them the same columns; if each is a view, list the files in data.path."
            )
        try:
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"In {name}, {part} does not match the parts before it ({error}). Save them with the "
                "same types."
            ) from error
    return schema


def _index_first(schema: Any) -> Any:
    """pandas shows a named index first but stores it last, where it would be taken for the label."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    named = [name for name in index if isinstance(name, str) and not name.startswith("__index_level_")]
    return pa.schema(sorted(schema, key=lambda field: field.name not in named))


def _is_opaque(kind: Any) -> bool:
    return pa.types.is_nested(getattr(kind, "storage_type", kind))


def _plain(column: Any) -> Any:
    """The same column whichever way its writer chose to store it."""
    kind = column.type
    if pa.types.is_duration(kind):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _PER_SECOND[kind.unit])
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if isinstance(kind, pa.UuidType):
        return _written(column, str)
    if any(test(kind) for test in _BINARY):  # text from an older writer, or hashes and shapes
        return _written(column, lambda value: value.decode(errors="backslashreplace"))
    return column


def _written(column: Any, write: Callable[[Any], str]) -> Any:
    texts = [None if value is None else write(value) for value in column.to_pylist()]
    return pa.chunked_array([texts], pa.large_string())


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
