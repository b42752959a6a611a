"""Reading rows to predict from a dict, a list of dicts or a small frame, with no Arrow and no layout search.

It takes only what needs no parsing: exact column names, and values of each column's own kind. Anything else
is left to ``read_dataset``, which gives the same cells or says what is wrong.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from rkmflow.data.coded import WORDED, CodedTable, is_blank, seconds_of
from rkmflow.data.layout import Layout, ViewLayout
from rkmflow.data.readers.cells import MISSING, Notation, tidy
from rkmflow.data.wording import as_text
from rkmflow.rows import lazy
from rkmflow.rows.schema import Column, Kind, Schema

MOST_ROWS = 4096
MOST_CELLS = 2**17
"""More than this is read within the memory budget."""
_NUMBERS = frozenset((float, int, type(None), np.float64, np.float32, np.int64, np.int32))
_CLOCK_TYPES = {Kind.DATE: date, Kind.TIME: time, Kind.DURATION: timedelta}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")

Columns = Mapping[str, Sequence[Any]]


class _NeedsParsing(Exception):
    pass


class RecordReader:
    """Reads rows by a fitted layout. It keeps no state, so threads may share it."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        is_named = all(file.named and not file.padding for file in layout.files)
        self._schemas = [_plain_schema(view) for view in layout.views]
        self._applies = is_named and None not in self._schemas
        columns = [column for schema in self._schemas for column in schema or ()]
        self._features = frozenset(column.name for column in columns)
        self._known_names = self._features.union(*(file.columns or () for file in layout.files))
        self._levels = {column.name: frozenset(column.levels) for column in columns if column.kind in WORDED}
        self._ordered_dates = {name for view in layout.views for name in view.date_orders}
        self._notation = Notation(markers=frozenset(layout.missing))
        self._markers = MISSING | self._notation.markers

    def read(self, rows: Any) -> list[CodedTable] | None:
        """One table for each view, or None if these rows need the general reader."""
        if not self._applies:
            return None
        try:
            columns, count = self._columns(rows)
            return [self._table(schema, columns, count) for schema in self._schemas if schema]
        except (_NeedsParsing, TypeError, ValueError, OverflowError):
            return None

    def _columns(self, rows: Any) -> tuple[Columns, int]:
        """The values of each feature that the rows have, and the number of rows."""
        if isinstance(rows, dict):
            rows = [rows]
        is_frame = lazy.is_table(rows)
        if not (is_frame or isinstance(rows, list)):
            raise _NeedsParsing
        if not 0 < len(rows) <= min(MOST_ROWS, MOST_CELLS // len(self._features)):
            raise _NeedsParsing
        if is_frame and rows.columns.is_unique:
            names = self._features_among(rows.columns.tolist())
            return {name: rows[name].tolist() for name in names}, len(rows)
        if is_frame or not all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows):
            raise _NeedsParsing
        return {name: [row[name] for row in rows] for name in self._features_among(rows[0])}, len(rows)

    def _features_among(self, names: Collection[str]) -> frozenset[str]:
        """All the features, or some if no other name could be another spelling of the rest."""
        found = self._features.intersection(names)
        may_lack_views = bool(found) and not self._layout.needs_every_view
        if found == self._features or (may_lack_views and self._known_names.issuperset(names)):
            return found
        raise _NeedsParsing

    def _table(self, schema: Schema, given: Columns, count: int) -> CodedTable:
        cells = np.full((count, len(schema.columns)), np.nan)
        is_absent = given.keys().isdisjoint(schema.names)
        columns = []
        for j, (name, kind, *_) in enumerate(schema.columns):
            values = [None] if is_absent else given.get(name)
            levels: tuple[str, ...] = ()
            if values is None:  # a view may be left out, but only whole
                raise _NeedsParsing
            if kind in WORDED:
                cells[:, j], levels = self._places(name, values)
            elif kind is Kind.NUMBER:
                cells[:, j] = self._numbers(values)
            else:
                cells[:, j] = [self._seconds(name, kind, value) for value in values]
            columns.append(Column(name, kind, levels))
        return CodedTable(cells, Schema(tuple(columns)))

    def _numbers(self, values: Sequence[Any]) -> Any:
        if not _NUMBERS.issuperset(map(type, values)):
            raise _NeedsParsing
        return self._notation.without_codes(np.array(values, float)) if self._notation.markers else values

    def _places(self, name: str, values: Sequence[Any]) -> tuple[list[float], tuple[str, ...]]:
        """Each value's place among the sorted levels that occur, or NaN for a blank; and those levels."""
        known = self._levels[name]
        texts = {value: value if value in known else self._text(value, known) for value in set(values)}
        levels = tuple(sorted(set(texts.values()) - {""}))
        places = dict(zip(levels, range(len(levels)), strict=True))
        return [places.get(texts[value], np.nan) for value in values], levels

    def _text(self, value: Any, known: Collection[str]) -> str:
        """The one spelling of a level, or "" for a blank."""
        if is_blank(value):
            return ""
        if not isinstance(value, str | int) and not (isinstance(value, float) and value.is_integer()):
            raise _NeedsParsing
        text = tidy(as_text(value))
        if text and text in self._markers and text not in known:  # whether it is a blank depends on options
            raise _NeedsParsing
        return text

    def _seconds(self, name: str, kind: Kind, value: Any) -> float:
        if isinstance(value, str) and name not in self._ordered_dates and _ISO_DATE.fullmatch(value):
            if value in self._markers:
                raise _NeedsParsing
            value = datetime.fromisoformat(value)
        if not (is_blank(value) or isinstance(value, _CLOCK_TYPES[kind])):
            raise _NeedsParsing
        return seconds_of(value)


def _plain_schema(view: ViewLayout) -> Schema | None:
    """A table's schema, unless it has percentages or mixed units, where a bare number is ambiguous."""
    if view.schema is None or view.of_lists or any("%" in units for units in view.units.values()):
        return None
    return view.schema if all(column.source is None for column in view.schema) else None
