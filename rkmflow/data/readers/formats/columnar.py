"""Parquet, as a file, parts or partitions, and Feather. Large tables stay on disk."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from rkmflow.data.readers.cells import Cells, Notation, has_codes, is_numeric
from rkmflow.data.readers.failures import reading
from rkmflow.data.readers.locations import Location, format_of
from rkmflow.data.readers.nested import flattened, is_nested, word_lists
from rkmflow.data.readers.options import Options
from rkmflow.data.readers.stripes import Batch, Stripes, first_batches, gathered
from rkmflow.data.readers.table import RawTable
from rkmflow.data.wording import check_distinct, listing
from rkmflow.errors import InputError
from rkmflow.rows import lazy

_SMALL_BLOCKS = 2  # a table of up to this many blocks is simply loaded
_NESTED_ROWS = 2048  # rows of records or lists that are decoded at once
_MAX_GROUP_BLOCKS = 4
_MAX_CHUNKS = 20_000  # every task parses the footer, which has an entry for each column of each row group
_BINARY = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_fixed_size_binary,
    pa.types.is_binary_view,
)
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_PANDAS_TEXT = ("unicode", "object", "categorical")


def typed_notation(options: Options, usual: frozenset[str] = frozenset(), typed: bool = True) -> Notation:
    return Notation(
        ".", frozenset(options.missing), usual, options.default_missing, typed, options.date_order
    )


def typed_table(
    name: str, columns: list[str], cells: Sequence[Cells] | Stripes, notation: Notation
) -> RawTable:
    """The table of a format that has its own types and names."""
    if not columns or not (cells.starts[-1] if isinstance(cells, Stripes) else len(cells[0])):
        raise InputError(f"{name} has no {'rows' if columns else 'columns'}.")
    joined: set[str] = set()
    if not isinstance(cells, Stripes):
        joined = word_lists(columns, cells)
        columns, cells = map(list, zip(*flattened(columns, cells), strict=True))
    check_distinct(columns, name)
    named = columns != [str(j) for j in range(len(columns))]
    return RawTable(name, columns, cells, notation, named=named, word_lists=joined)


def streamed_table(name: str, columns: list[str], batches: Iterator[Batch], notation: Notation) -> RawTable:
    """A table from batches of rows: in memory, or on scratch disk if it is large."""
    flat_names: list[str] = []
    joined: set[str] = set()

    def flat(batch: Batch) -> Batch:
        joined.update(word_lists(columns, batch))
        flat_columns = list(flattened(columns, batch))
        flat_names[:] = [name for name, _ in flat_columns]
        return [cells for _, cells in flat_columns]

    batches = (flat(batch) for batch in batches if len(batch[0]))
    held, complete = first_batches(batches)
    if not held:
        raise InputError(f"{name} has no rows.")
    cells = gathered(held, None if complete else batches, notation)
    table = typed_table(name, flat_names, cells, notation)
    table.word_lists = joined
    return table


def read_feather(location: Location, options: Options) -> RawTable:
    with location.open() as file:
        reader = pa.ipc.open_file(file)
        check_distinct(reader.schema.names, location.name)
        names = _index_first(reader.schema).names
        batches = (reader.get_batch(i).select(names).columns for i in range(reader.num_record_batches))
        simple = ([simplified(cells) for cells in batch] for batch in batches)
        return streamed_table(location.name, names, simple, typed_notation(options))


def read_parquet(location: Location, options: Options) -> RawTable:
    paths = location.parts or (location.path,)
    if foreign := [path for path in paths if format_of(path) == "text"]:
        raise InputError(
            f"{location.name} holds {PurePosixPath(foreign[0]).name}, but only Parquet is read from "
            "partitions. Join the files into one."
        )
    filesystem = fsspec.url_to_fs(paths[0])[0] if "://" in paths[0] else None
    files = [fsspec.url_to_fs(path)[1] if filesystem else path for path in paths]
    # The empty schema keeps Arrow from taking the first part's types for those of all.
    parts = ds.dataset(files, pa.schema([]), "parquet", filesystem)
    own = _shared_schema(location.name, list(parts.get_fragments()))
    keys = _partition_keys(location, files, own)
    parts = ds.dataset(files, keys, "parquet", filesystem, ds.partitioning(keys, flavor="hive"))
    fragments = list(parts.get_fragments())
    groups = _RowGroups(location, fragments, pa.schema([*keys, *_index_first(own)]))
    if any(map(is_nested, own.types)):  # its size cannot be told from its shape
        return streamed_table(location.name, groups.schema.names, groups.batches(), typed_notation(options))
    small = groups.starts[-1] * len(groups) * 8 <= _SMALL_BLOCKS * lazy.BLOCK_BYTES
    cells = groups.whole() if small else groups
    return typed_table(location.name, groups.schema.names, cells, typed_notation(options))


def _partition_keys(location: Location, files: list[str], stored: pa.Schema) -> pa.Schema:
    """The columns that folders named like year=2020 stand for, below the path that was given."""
    above = set(PurePosixPath(location.path).parts)
    values: defaultdict[str, set[str]] = defaultdict(set)
    for folder in (part for file in files for part in PurePosixPath(file).parent.parts):
        key, equals, value = map(unquote, folder.partition("="))
        if equals and folder not in above and key not in stored.names:
            values[key] |= {value} - {_NULL_KEY}
    declared = {own["name"]: own["pandas_type"] for own in (stored.pandas_metadata or {}).get("columns", [])}
    return pa.schema({key: _key_type(own, declared.get(key)) for key, own in values.items()})


def _key_type(values: set[str], declared: str | None) -> pa.DataType:
    """The first type that holds the values without loss, unless pandas noted that they were text."""
    texts = pa.array(values, pa.string())
    if declared in _PANDAS_TEXT or has_codes(texts):
        return pa.string()
    for kind in (pa.int64(), pa.float64(), pa.timestamp("us")):
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind).type
    return pa.string()


class _RowGroups(Stripes):
    def __init__(self, location: Location, files: list[ds.ParquetFileFragment], schema: pa.Schema) -> None:
        self.path = location.path
        self.schema = schema
        self.files = files
        self.groups = [
            group for file in files for group in file.split_by_row_group() if group.row_groups[0].num_rows
        ]
        super().__init__(
            [group.row_groups[0].num_rows for group in self.groups], list(map(is_numeric, schema.types))
        )

    def whole(self) -> list[Cells]:
        tables = [_scan(self.path, file, self.schema) for file in self.files]
        return [simplified(cells) for cells in pa.concat_tables(tables).columns]

    def batches(self) -> Iterator[Batch]:
        for group in self.groups:
            with reading(self.path):
                for batch in group.to_batches(self.schema, batch_size=_NESTED_ROWS, batch_readahead=0):
                    yield [simplified(cells) for cells in batch.columns]

    def read(self, stripe: int, places: Sequence[int]) -> list[Cells]:
        return [
            simplified(cells) for cells in _scan(self.path, self.groups[stripe], self._fields(places)).columns
        ]

    def in_place(self, places: Sequence[int]) -> lazy.LazyView | None:
        step = lazy.block_rows(len(places))
        chunks = max(file.num_row_groups for file in self.files) * len(self)
        if np.diff(self.starts).max() > _MAX_GROUP_BLOCKS * step or chunks > _MAX_CHUNKS:
            return None
        fields = self._fields(places)
        dtype = np.dtype(np.float32 if set(fields.types) == {pa.float32()} else np.float64)
        groups = [(group.path, group.row_groups[0].id, group.partition_expression) for group in self.groups]
        read = _GroupRows(self.files[0].filesystem, groups, self.starts, fields, dtype)
        return lazy.from_rows(read, lazy.block_bounds(self.starts, step), len(places), dtype)

    def _fields(self, places: Sequence[int]) -> pa.Schema:
        return pa.schema([self.schema.field(j) for j in places])


@dataclass(frozen=True)
class _GroupRows:
    """Reads rows that lie within one row group. It carries paths, so that a worker can open them itself."""

    filesystem: pa.fs.FileSystem
    groups: list[tuple[str, int, ds.Expression]]
    starts: list[int]
    fields: pa.Schema
    dtype: np.dtype

    def __call__(self, start: int, stop: int) -> np.ndarray:
        at = bisect.bisect_right(self.starts, start) - 1
        path, number, partition = self.groups[at]
        with reading(path):
            group = ds.ParquetFileFormat().make_fragment(path, self.filesystem, partition, [number])
        rows = _scan(path, group, self.fields).slice(start - self.starts[at], stop - start)
        block = np.empty((len(self.fields), len(rows)), self.dtype)
        for j, cells in enumerate(rows.columns):
            block[j] = cells.to_numpy()
        del rows, cells
        pa.default_memory_pool().release_unused()
        return np.ascontiguousarray(block.T)


def _scan(name: str, fragment: ds.Fragment, fields: pa.Schema) -> pa.Table:
    """Those fields of a file or row group, in those types, with its partition's values filled in."""
    with reading(name):
        return fragment.to_table(schema=fields, use_threads=False, batch_readahead=0)


def _shared_schema(name: str, files: list[ds.ParquetFileFragment]) -> pa.Schema:
    """The schema that fits all the parts. One may have whole numbers where another has only blanks."""
    schemas = []
    for file in files:
        with reading(part := PurePosixPath(file.path).name):
            schemas.append((part, file.physical_schema))
    (first, schema), *others = schemas
    check_distinct(schema.names, name)
    for part, own in others:
        if odd := sorted(set(schema.names) ^ set(own.names)):
            raise InputError(
                f"The parts of {name} have different columns: only one of {first} and {part} has "
                f"{listing(odd)}. Give them the same columns; if each is a view, list the files one by one."
            )
        try:
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"In {name}, {part} does not match the parts before it ({error}). Save them with the same "
                "types."
            ) from error
    return schema


def _index_first(schema: pa.Schema) -> pa.Schema:
    """The schema with a named pandas index first. Stored last, it would be taken for the label."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    named = [name for name in index if isinstance(name, str) and not name.startswith("__index_level_")]
    return pa.schema(sorted(schema, key=lambda field: field.name not in named))


def simplified(cells: Cells) -> Cells:
    """The same column whichever way its writer chose to store it."""
    kind = cells.type
    if getattr(kind, "extension_name", None) == "pandas.period":
        return pa.array(cells.to_pandas().dt.to_timestamp())
    if pa.types.is_string_view(kind):
        return cells.cast(pa.large_string())
    if isinstance(kind, pa.UuidType):
        return _written(cells, str)
    if any(test(kind) for test in _BINARY):  # text from an older writer, or hashes and shapes
        return _written(cells, lambda value: value.decode(errors="backslashreplace"))
    return cells


def _written(cells: Cells, write: Callable[[bytes], str]) -> pa.Array:
    return pa.array(
        [None if value is None else write(value) for value in cells.to_pylist()], pa.large_string()
    )
