"""Columns that are not features, and among them the one that names the rows."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from rkmflow.data.readers import names
from rkmflow.data.readers.cells import TypedColumn
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.table import RawTable

EMPTY = "it is empty"
IDENTIFIER = "it is an identifier"
COUNTS = "it numbers the rows"
DATES = "it holds dates or times"
_DIFFERENT = "nearly every value is different"
_CODES = "it looks like an identifier"
GROUPS = "it groups the rows"
ID_REASONS = (IDENTIFIER, COUNTS, _DIFFERENT, _CODES, GROUPS)
ENOUGH_ROWS = 10  # fewer rows can look like a count, or be all different, by chance
_LONGEST_ID = 255
_MANY_TEXTS = 1000


def set_aside(file: DataFile, table: RawTable, options: Options, spared: Collection[str] = ()) -> None:
    """Leave out the columns that are not features, and choose the one that names the rows."""
    file.left_out = table.unused | file.left_out
    if options.id is False:
        return
    if file.layout.id is None:
        file.layout.id = table.find(options.id if options.id is not None else table.id)
    if file.layout.id is not None:
        file.left_out[file.layout.id] = IDENTIFIER
    passed = {*spared, *file.left_out, *as_list(table.label), *map(table.find, as_list(options.label))}
    # In a table that was transposed, only a first row of numbers can have been a header.
    candidates = table.columns[: table.row_names is None] if file.transposed else table.columns
    for name in candidates:
        if name not in passed and (reason := _why_not_feature(table, name)) and not names.is_label(name):
            file.left_out[name] = reason
    keys = [name for name, reason in file.left_out.items() if reason in ID_REASONS]
    keys.sort(key=lambda name: (not names.is_id(name), file.left_out[name] == COUNTS))
    file.layout.id = file.layout.id or next((name for name in keys if _names_rows(table, name)), None)


def has_distinct_values(table: RawTable, name: str) -> bool:
    """Whether a column is text or whole numbers, with no gap and no repeat."""

    def distinct(column: TypedColumn) -> bool:
        return not column.is_fractional and column.distinct == len(column.values)

    return distinct(table.sample(name)) and (not table.disk or distinct(table.column(name)))


def _names_rows(table: RawTable, name: str) -> bool:
    """Prose differs in every row too, but an array of ids gives every row the room of the longest."""
    column = table.column(name)
    if column.distinct < table.n_rows:
        column = table.column(name, "text") if column.present.max(initial=0) >= 2**53 else column
    short = column.texts is None or pc.max(pc.utf8_length(column.texts)).as_py() <= _LONGEST_ID
    return column.distinct == table.n_rows and short


def _why_not_feature(table: RawTable, name: str) -> str | None:
    sample = table.sample(name)
    if sample.is_fractional:
        return None
    if not len(values := sample.present):
        return EMPTY
    if sample.dates:
        return DATES
    if names.is_id(name):
        return IDENTIFIER
    likely = names.is_likely_id(name)
    if not likely and (sample.stray is not None or len(set(values[:100].tolist())) <= len(values[:100]) / 2):
        return None

    column = table.column(name)
    if column.is_fractional or (column.stray is not None and not likely):
        return None
    values, distinct = column.present, column.distinct
    mostly_different, enough = distinct > 0.9 * len(values), len(values) >= ENOUGH_ROWS
    first = name == table.columns[0]
    if column.texts is None:
        unbroken = np.ptp(values) == distinct - 1
        rising = np.mean(np.diff(values) == 1) if len(values) > 3 else 0
        if unbroken and distinct == len(values) and (likely or enough or (first and rising == 1)):
            return COUNTS
        if names.is_row_number(name) and rising > 0.7:  # a count that starts again, as in joined tables
            return COUNTS
        # Without a name to go by, identifiers stand first and are long codes.
        if (
            mostly_different
            and first
            and not table.named
            and len(values) >= 2 * ENOUGH_ROWS
            and values.min() >= 1000
        ):
            return _CODES
    if likely and mostly_different:
        return IDENTIFIER
    # "subject" may be a school's, so a person's name must come with many values that hold digits.
    if names.is_subject(name) and distinct >= ENOUGH_ROWS / 2 and _are_codes(column):
        return IDENTIFIER
    many = (enough and mostly_different) or distinct > max(_MANY_TEXTS, len(values) / 2)
    return _DIFFERENT if column.is_text and many else None


def _are_codes(column: TypedColumn) -> bool:
    return column.texts is None or pc.all(pc.match_substring_regex(column.texts, r"\d")).as_py()
