"""Columns that are not features, and among them the one that names the rows."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from rkmflow.data.readers import names
from rkmflow.data.readers.cells import TypedColumn
from rkmflow.data.readers.kinds import MOSTLY_DIFFERENT, is_prose
from rkmflow.data.readers.opening import DataFile, with_tables
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.table import RawTable
from rkmflow.rows.schema import Kind

EMPTY = "it is empty"
IDENTIFIER = "it is an identifier"
COUNTS = "it numbers the rows"
_DIFFERENT = "nearly every value is different"
_CODES = "it looks like an identifier"
GROUPS = "it groups the rows"
ID_REASONS = (IDENTIFIER, COUNTS, _DIFFERENT, _CODES, GROUPS)
ENOUGH_ROWS = 10  # fewer rows can look like a count, or be all different, by chance
_LONGEST_ID = 255
_MANY_TEXTS = 1000
_FIRST_VALUES = 100
_MOSTLY_RISING = 0.7
_SMALLEST_CODE = 1000
_EXACT_INTEGERS = 2**53  # float64 holds every whole number below this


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


def keep_dates(files: list[DataFile], options: Options) -> None:
    """A date that names the rows, as an index or as the key between files, is a feature too."""
    for file, table in with_tables(files):
        name = file.layout.id
        is_found = name and options.id is None and file.left_out.get(name) == IDENTIFIER
        if name and is_found and table.sample(name).kind is Kind.DATE:
            del file.left_out[name]
            return


def has_distinct_values(table: RawTable, name: str) -> bool:
    """Whether a column is text, dates or whole numbers, with no gap and no repeat."""

    def distinct(column: TypedColumn) -> bool:
        return not column.is_fractional and column.distinct == len(column.values)

    if table.is_nested(name):
        return False
    return distinct(table.sample(name)) and (not table.disk or distinct(table.column(name)))


def _names_rows(table: RawTable, name: str) -> bool:
    """Whether a column differs in every row, and is short enough to be copied out with the predictions."""
    column = table.column(name)
    lost_by_parsing = column.units is not None or column.present.max(initial=0) >= _EXACT_INTEGERS
    if column.distinct < table.n_rows and lost_by_parsing:
        column = table.levels(name)
    is_short = column.texts is None or pc.max(pc.utf8_length(column.texts)).as_py() <= _LONGEST_ID
    return column.distinct == table.n_rows and is_short


def _why_not_feature(table: RawTable, name: str) -> str | None:
    if table.is_nested(name):
        return None
    sample = table.sample(name)
    if sample.is_fractional:
        return None
    if not len(sample.present):
        return EMPTY
    if sample.kind in (Kind.DATE, Kind.TIME, Kind.DURATION):
        return None
    if names.is_id(name):
        return IDENTIFIER
    named_like_one = names.is_likely_id(name) or names.is_personal(name)
    first_values = sample.present[:_FIRST_VALUES].tolist()
    repeats_often = len(set(first_values)) <= len(first_values) / 2
    if not named_like_one and (repeats_often or _holds_measurements(sample)):
        return None

    column = table.column(name)
    if column.is_fractional or (_holds_measurements(column) and not named_like_one):
        return None
    if not column.is_text and (reason := _why_numbers_name_rows(table, name, column)):
        return reason
    n_values = len(column.present)
    mostly_different = column.distinct > MOSTLY_DIFFERENT * n_values
    if named_like_one and mostly_different:
        return IDENTIFIER
    if _names_people(name, column):
        return IDENTIFIER
    if not column.is_text or is_prose(table, name):
        return None
    too_many = column.distinct > max(_MANY_TEXTS, n_values / 2)
    return _DIFFERENT if too_many or (mostly_different and n_values >= ENOUGH_ROWS) else None


def _holds_measurements(column: TypedColumn) -> bool:
    """Whether a column has numbers with units, or numbers with a stray word among them."""
    return column.units is not None or column.strays is not None


def _why_numbers_name_rows(table: RawTable, name: str, column: TypedColumn) -> str | None:
    """Why a column of whole numbers is a count of the rows or their codes, if it is."""
    values = column.present
    is_first = name == table.columns[0]
    rising = np.mean(np.diff(values) == 1) if len(values) > 3 else 0
    is_unbroken = np.ptp(values) + 1 == column.distinct == len(values)
    if is_unbroken and (names.is_likely_id(name) or len(values) >= ENOUGH_ROWS or (is_first and rising == 1)):
        return COUNTS
    if names.is_row_number(name) and rising > _MOSTLY_RISING:
        return COUNTS  # which may start again, as in joined tables
    # Without a name to go by, identifiers stand first and are long codes.
    are_long_codes = column.distinct > MOSTLY_DIFFERENT * len(values) and values.min() >= _SMALLEST_CODE
    if are_long_codes and is_first and not table.named and len(values) >= 2 * ENOUGH_ROWS:
        return _CODES
    return None


def _names_people(name: str, column: TypedColumn) -> bool:
    """Whether repeating values stand for people. A "subject" may be a school's, so its values need digits."""
    if column.distinct < ENOUGH_ROWS / 2:
        return False
    if names.is_personal(name):
        return True
    are_codes = column.texts is None or pc.all(pc.match_substring_regex(column.texts, r"\d")).as_py()
    return names.is_subject(name) and are_codes
