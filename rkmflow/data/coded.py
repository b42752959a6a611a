"""A table of any kinds of column as one array of numbers, so that it can be read in blocks like any view."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from rkmflow.data.wording import as_text, option
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.schema import Column, Kind, Schema

if TYPE_CHECKING:
    import pandas as pd

DataView: TypeAlias = Any
"""A view as it was read: a NumPy, CSR or Dask array, a pandas table or a `CodedTable`."""
WORDED = (Kind.CATEGORY, Kind.TEXT)
"""The kinds whose cells are places in a list of levels."""
_EPOCH = datetime(1970, 1, 1)
_KIND_OF_DTYPE = dict.fromkeys("biuf", Kind.NUMBER) | {"M": Kind.DATE, "m": Kind.DURATION}
_KIND_OF_OBJECTS = {"date": Kind.DATE, "datetime": Kind.DATE, "time": Kind.TIME, "timedelta": Kind.DURATION}
_CONTENTS = {
    Kind.NUMBER: "numbers",
    Kind.CATEGORY: "text",
    Kind.TEXT: "text",
    Kind.DATE: "dates",
    Kind.TIME: "times of day",
    Kind.DURATION: "durations",
}


@dataclass(eq=False)
class CodedTable:
    """A table whose cells are all numbers, with NaN for a blank. Each column's kind says what they mean."""

    cells: Any
    """A NumPy or Dask array."""
    schema: Schema

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    @property
    def levels(self) -> dict[int, tuple[str, ...]]:
        """The sorted texts of each column of categories or text, by the column's position."""
        return {j: column.levels for j, column in enumerate(self.schema) if column.kind in WORDED}

    def pick(self, places: list[int]) -> CodedTable:
        """The columns at these positions."""
        return CodedTable(self.cells[:, places], Schema(tuple(self.schema.columns[j] for j in places)))

    def take(self, rows: np.ndarray) -> CodedTable:
        cells = lazy.take_rows(self.cells, rows) if lazy.is_lazy(self.cells) else self.cells[rows]
        return replace(self, cells=cells)

    def census(self) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The blanks in each column, and how often each of a column's levels occurs."""
        from rkmflow.rows.passes import reduce_blocks

        sizes = {j: len(levels) for j, levels in self.levels.items()}
        if lazy.is_lazy(self.cells):
            blanks, *counts = reduce_blocks(self.cells, _census, _added, sizes)
        else:
            blanks, *counts = _census(self.cells, 0, sizes)
        return blanks, dict(zip(sizes, counts, strict=True))

    def to_dask_array(self) -> lazy.AnyView:
        """What a model reads when it is given the table with no preprocessing."""
        for name, kind, *_ in self.schema:
            if kind is not Kind.NUMBER:
                raise InputError(
                    f"Column '{name}' holds {_CONTENTS[kind]}. Encode it with a Preprocessor first."
                )
        return self.cells

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.to_dask_array(), dtype)


def _census(block: np.ndarray, first_row: int, sizes: dict[int, int]) -> list[np.ndarray]:
    blank = np.isnan(block)
    counts = [np.bincount(block[~blank[:, j], j].astype(int), minlength=size) for j, size in sizes.items()]
    return [blank.sum(axis=0), *counts]


def _added(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    return [ours + theirs for ours, theirs in zip(first, second, strict=True)]


def level_places(cells: np.ndarray) -> np.ndarray:
    """A column of levels as indexes, with -1 for a blank. A lookup table thus ends with the blank's entry."""
    return np.fmax(cells, -1).astype(np.intp)


def cell_text(value: float, kind: Kind) -> str:
    """A cell that holds no level, as a person would write it.

    >>> cell_text(86_400, Kind.DATE), cell_text(5400, Kind.TIME), cell_text(1234.5678, Kind.NUMBER)
    ('1970-01-02', '1:30:00', '1,234.57')
    """
    if kind is Kind.DATE:
        return str(np.datetime64(round(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
    if kind in (Kind.TIME, Kind.DURATION):
        return str(timedelta(seconds=round(value))).removesuffix(", 0:00:00")
    return f"{value:,.6g}"


def has_columns(view: DataView) -> bool:
    return isinstance(view, CodedTable) or lazy.is_table(view)


def stays_on_disk(view: DataView) -> bool:
    return lazy.is_lazy(view.cells if isinstance(view, CodedTable) else view)


def kinds_of(table: pd.DataFrame | CodedTable) -> list[Kind]:
    """Each column's kind. A frame's types tell it, unless a reader has noted it in ``attrs["kinds"]``."""
    if isinstance(table, CodedTable):
        return [column.kind for column in table.schema]
    from pandas.api.types import infer_dtype

    noted = table.attrs.get("kinds", {})
    kinds = []
    for j, (name, dtype) in enumerate(table.dtypes.items()):
        kind = noted.get(name) or _KIND_OF_DTYPE.get(dtype.kind)
        kinds.append(Kind(kind or _KIND_OF_OBJECTS.get(infer_dtype(table.iloc[:, j]), Kind.CATEGORY)))
    return kinds


def text_columns(view: DataView) -> dict[str, list[str]]:
    """The sorted texts of each column of categories."""
    if not has_columns(view):
        return {}
    places = [j for j, kind in enumerate(kinds_of(view)) if kind is Kind.CATEGORY]
    if isinstance(view, CodedTable):
        return {view.columns[j]: list(view.schema.columns[j].levels) for j in places}
    return {str(view.columns[j]): list(code(view.iloc[:, j])[1]) for j in places}


def code(column: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each cell's place among a pandas column's sorted texts, or NaN for a blank; and those texts."""
    codes, values = column.factorize()
    places, levels = _places(values)
    return np.array([*places, np.nan])[codes], levels


def is_blank(value: object) -> bool:
    return value is None or value != value  # as NaN and NaT are


def _places(values: Iterable[object]) -> tuple[list[float], tuple[str, ...]]:
    texts = ["" if is_blank(value) else as_text(value) for value in values]
    levels = tuple(sorted(set(texts) - {""}))
    place = {level: i for i, level in enumerate(levels)}
    return [place.get(text, np.nan) for text in texts], levels


def coded(table: pd.DataFrame | CodedTable, title: str, trained: Schema | None = None) -> CodedTable:
    """Any table in this form. Its columns take the names and kinds of the ``trained`` ones, if given."""
    if isinstance(table, CodedTable):
        return table if trained is None else _as_trained(table, trained, title)
    if trained is None:
        columns = list(map(Column, map(str, table.columns), kinds_of(table)))
    else:
        columns = [Column(column.name, column.kind) for column in trained]
    numeric = [j for j, column in enumerate(columns) if column.kind is Kind.NUMBER]
    if len(numeric) == len(columns):
        return CodedTable(_numbers(table, title), Schema(tuple(columns)))
    cells = np.empty(table.shape)
    cells[:, numeric] = _numbers(table.iloc[:, numeric], title)
    for j, (name, kind, *_) in enumerate(columns):
        if kind in WORDED:
            cells[:, j], levels = code(table.iloc[:, j])
            columns[j] = Column(name, kind, levels)
        elif kind is not Kind.NUMBER:
            cells[:, j] = _column_seconds(table.iloc[:, j], kind, title)
    return CodedTable(cells, Schema(tuple(columns)))


def _as_trained(table: CodedTable, trained: Schema, title: str) -> CodedTable:
    columns = []
    for given, (name, kind, *_) in zip(table.schema, trained, strict=True):
        if _CONTENTS[given.kind] != _CONTENTS[kind]:
            raise InputError(
                f"Column '{name}' of {title} held {_CONTENTS[kind]} in training, and does not now. Correct "
                f"the column, or read both files with it in {option('categorical')}."
            )
        columns.append(Column(name, kind, given.levels))
    return CodedTable(table.cells, Schema(tuple(columns)))


def _numbers(table: pd.DataFrame, title: str) -> np.ndarray:
    try:
        return table.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        return np.column_stack([_column_numbers(column, title) for _, column in table.items()])


def _column_numbers(column: pd.Series, title: str) -> np.ndarray:
    try:
        return np.where(column.isna(), np.nan, column.to_numpy(object)).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column '{column.name}' of {title} held numbers in training: {error}.") from error


def _column_seconds(column: pd.Series, kind: Kind, title: str) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == ("M" if kind is Kind.DATE else "m"):
        values = column.to_numpy()
        since = values - np.datetime64(0, "s") if kind is Kind.DATE else values
        return since / np.timedelta64(1, "s")
    codes, distinct = column.factorize()
    try:
        return np.array([*map(seconds_of, distinct), np.nan])[codes]
    except TypeError as error:
        raise InputError(
            f"Column '{column.name}' of {title} held {_CONTENTS[kind]} in training, but {error}. Convert the "
            "column with pandas, or read it with read_dataset."
        ) from error


def seconds_of(value: object) -> float:
    """A date, a time of day or a duration as a cell. A date is taken by its own clock, whatever the zone."""
    if is_blank(value):
        return np.nan
    if isinstance(value, time):
        value = datetime.combine(_EPOCH, value)
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None) - _EPOCH
    if isinstance(value, date):
        value = value - _EPOCH.date()
    if not isinstance(value, timedelta):
        raise TypeError(f"{value!r} is not one")
    return value.total_seconds()
