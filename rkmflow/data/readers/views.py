"""Reading the view that a layout describes, with blank rows for the samples that its file lacks."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from rkmflow.data.coded import WORDED, CodedTable, DataView, has_columns, text_columns
from rkmflow.data.layout import ViewLayout
from rkmflow.data.readers.cells import MISSING, TypedColumn, as_levels
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.stripes import Stripes
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.readers.variables import matrix_columns, matrix_of
from rkmflow.data.wording import listing, match_categories
from rkmflow.rows import lazy
from rkmflow.rows.checks import absent_rows
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.schema import Column, Kind, Schema

ColumnReader = Callable[[Column], TypedColumn]
_FEWEST_WORDS = 100
_MOSTLY_ZEROS = 0.1


def read_view(file: DataFile, view: ViewLayout, training: bool) -> DataView:
    """One view of a file, with a row for each of the dataset's rows."""
    table = file.table
    if table is None:
        matrix = matrix_of(file.variables, str(view.variable), view.transposed)
        matrix = matrix if view.places is None else matrix_columns(matrix, view.places)
        return _with_absent_rows(matrix, file.rows)
    if view.of_lists:
        return _with_absent_rows(_from_lists(table, view), file.rows)

    schema = view.schema or Schema(tuple(map(Column, view.columns or ())))  # genes, now given as a table
    read = _column_reader(table, view, schema, training)
    if table.disk:
        data = _on_disk(table, table.disk, view, schema, read, file.rows)
    else:
        data = _frame(schema, read, file.rows)
    if not training:
        file.notes += _novelties(data, schema)
    return data


def _column_reader(table: RawTable, view: ViewLayout, schema: Schema, training: bool) -> ColumnReader:
    """A function that reads one column of the schema as training wrote it."""
    without_units = dataclasses.replace(table.notation, units=())

    def read(column: Column) -> TypedColumn:
        if column.source is not None:
            units = read(schema.columns[column.source]).units
            assert units is not None
            return units
        name = str(table.find(column.name))
        if column.kind in WORDED:
            return _levels(table, name, column)
        if training:
            return table.read(name, column.kind)
        notation = without_units
        if column.name in view.units:
            notation = dataclasses.replace(notation, units=tuple(view.units[column.name]))
        if column.name in view.date_orders:
            notation = dataclasses.replace(notation, date_order=view.date_orders[column.name])
        return table.read(name, column.kind, notation)

    return read


def _levels(table: RawTable, name: str, column: Column) -> TypedColumn:
    """A column of words. A marker such as NA is a level if training had it as one, whatever the format."""
    usual = MISSING.difference(column.levels) if column.levels else table.notation.usual
    if usual == table.notation.usual:
        return table.levels(name)
    return as_levels(table.raw(name), dataclasses.replace(table.notation, usual=usual))


def _from_lists(table: RawTable, view: ViewLayout) -> AnyView:
    [name] = view.columns or []
    matrices = table.matrices(str(table.find(name)), view.width)
    if not table.disk:
        return next(matrices)
    from rkmflow.rows.scratch_copy import from_blocks  # brings in Dask, which a small file does not need

    return from_blocks(table.name, matrices)


def _frame(schema: Schema, read: ColumnReader, rows: np.ndarray | None) -> pd.DataFrame:
    if schema.kinds == {Kind.NUMBER}:  # one array, which is quick however wide
        numbers = np.array([read(column).values for column in schema]).T
        return pd.DataFrame(with_gaps(numbers, rows), columns=schema.names, copy=False)
    frame = pd.DataFrame({column.name: _series(read(column), column.kind, rows) for column in schema})
    frame.attrs["kinds"] = {name: kind for name, kind, *_ in schema if kind in (Kind.TIME, Kind.TEXT)}
    return frame


def _series(column: TypedColumn, kind: Kind, rows: np.ndarray | None) -> pd.Series | np.ndarray:
    """A column in the type that pandas has for its kind."""
    column = column._replace(values=with_gaps(column.values, rows))
    if kind in WORDED:
        return pd.Series(np.array([*column.levels, None], object)[column.places], dtype=object)
    if kind is Kind.NUMBER:
        return column.values
    spans = np.round(column.values * 1e6).astype("m8[us]")
    return spans + np.datetime64(0, "us") if kind is Kind.DATE else spans


def _on_disk(
    table: RawTable,
    disk: Stripes,
    view: ViewLayout,
    schema: Schema,
    read: ColumnReader,
    rows: np.ndarray | None,
) -> CodedTable:
    """A large table: read in place if it can be, and else copied to scratch, a few columns at a time."""
    from rkmflow.rows.scratch_copy import from_tiles  # brings in Dask, which a small file does not need

    numeric = [name for name, kind, *_ in schema if kind is Kind.NUMBER and name not in view.units]
    own_names = {name: str(table.find(name)) for name in numeric}
    stored = {name: table.places[own] for name, own in own_names.items() if table.stored_as_numbers(own)}
    needs_no_change = len(stored) == schema.width and rows is None and not table.notation.markers
    if needs_no_change and (cells := disk.in_place(list(stored.values()))) is not None:
        return CodedTable(cells, schema)
    levels: dict[str, tuple[str, ...]] = {}

    def numbers(column: Column) -> np.ndarray:
        typed = read(column)
        if not typed.is_text:
            return typed.values
        found = np.array(typed.levels, object)
        levels[column.name] = tuple(sorted(found))
        return np.append(found.argsort().argsort(), np.nan)[typed.places]

    def tiles() -> Iterator[tuple[int, int, np.ndarray]]:
        for first in range(0, schema.width, disk.step):
            some = schema.columns[first : first + disk.step]
            if all(column.name in stored for column in some):
                tile = table.notation.without_codes(disk.numbers([stored[column.name] for column in some]))
            else:
                tile = np.array([numbers(column) for column in some])
            yield 0, first, with_gaps(tile.T, rows)

    height = table.n_rows if rows is None else len(rows)
    cells = from_tiles(table.name, [0, height], schema.width, np.dtype(np.float64), tiles())
    columns = (Column(name, kind, levels.get(name, ())) for name, kind, *_ in schema)
    return CodedTable(cells, Schema(tuple(columns)))


def _with_absent_rows(matrix: AnyView, rows: np.ndarray | None) -> AnyView:
    if rows is None:
        return matrix
    if isinstance(matrix, np.ndarray):
        return with_gaps(matrix, rows)
    absent = rows < 0
    if lazy.is_sparse(matrix):
        return sparse.vstack([matrix, _blank_sparse(1, matrix.shape[1])], format="csr")[rows]
    taken = matrix[np.where(absent, 0, rows)]
    return taken + np.where(absent, np.nan, 0)[:, None] if absent.any() else taken


def _blank_sparse(n_rows: int, width: int) -> sparse.csr_array:
    return sparse.csr_array(
        (np.full(n_rows, np.nan), np.zeros(n_rows, int), np.arange(n_rows + 1)), (n_rows, width)
    )


def absent_view(view: ViewLayout, n_rows: int) -> AnyView | pd.DataFrame:
    """A view that no new file has."""
    blank = np.broadcast_to(np.nan, (n_rows, view.width))
    if view.schema is not None:
        return pd.DataFrame(blank, columns=view.schema.names, copy=False)
    return blank if blank.nbytes <= lazy.BLOCK_BYTES else _blank_sparse(n_rows, view.width)


def _novelties(view: pd.DataFrame | CodedTable, trained: Schema) -> list[str]:
    """Notes on the blanks and the new levels in rows that are not for training."""
    blanks = []
    if isinstance(view, pd.DataFrame):
        missing = view.isna().to_numpy()
        counts = missing[~missing.all(axis=1)].sum(axis=0)
        blanks = [f"{view.columns[j]} ({counts[j]})" for j in np.flatnonzero(counts)]
    known = {name: levels for name, kind, levels, *_ in trained if kind is Kind.CATEGORY and levels}
    unseen = [
        f"{name}={text}"
        for name, texts in (text_columns(view) if known else {}).items()
        if name in known
        for text, match in zip(texts, match_categories(texts, known[name]), strict=True)
        if match is None
    ]
    titles = {"missing cells": blanks, "categories not seen in training": unseen}
    return [f"{title}: {listing(found)}" for title, found in titles.items() if found]


def holds_counts(view: AnyView) -> bool:
    """Whether a view is like a bag of words: wide, mostly zeros, and with no column on a scale of its own.

    Unit variance would let its rarest columns outweigh all the others.
    """
    if has_columns(view) or lazy.is_lazy(view) or view.shape[1] < _FEWEST_WORDS:
        return False
    view = view[~absent] if (absent := absent_rows(view)).any() else view
    values = np.asarray(view.data if lazy.is_sparse(view) else view)
    if np.count_nonzero(values) > _MOSTLY_ZEROS * view.shape[0] * view.shape[1] or values.min(initial=0) < 0:
        return False
    from rkmflow.rows.moments import moments

    variance = moments(view).variance
    return bool(variance.max() < variance.sum() / 4)
