"""Reading a column of cells as numbers, dates, times of day, durations or categories."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from rkmflow.data.readers import dates
from rkmflow.data.readers.amounts import Amount, amount, is_currency, is_number, is_sign, unit_name
from rkmflow.data.readers.cells import Cells, Notation, TypedColumn, as_levels, is_numeric, plain_numbers
from rkmflow.rows.schema import Kind

_TRIED = 200  # different texts that show whether a column is worth reading as dates or numbers
_FEW_VALUES = 10
_FEW_ODD_TEXTS = 3
_FEW_ODD_ROWS = 0.05
_MOST_LEVELS, _ROWS_IN_A_LEVEL = 40, 20
_MOST_UNITS = 5
_MANY_MEASUREMENTS = 20
_TRUTH_DIGITS = {"False": "0", "True": "1"}
_ZIP_CODE = re.compile(r"\d{5}(-\d{4})?")
_CODE = re.compile(r"[A-Z]+[-\d.]+|\d+[A-Z]")  # V57.1 and 12A


def parse(cells: Cells, notation: Notation, kind: Kind | None = None) -> TypedColumn:
    """A column as ``kind``, with NaN where a cell cannot be read; or else as what it seems to hold.

    In that case a column with stray cells keeps its texts, since it may yet serve as labels or ids.
    """
    if pa.types.is_dictionary(cells.type) and pa.types.is_temporal(cells.type.value_type):
        cells = cells.cast(cells.type.value_type)
    if kind in (Kind.CATEGORY, Kind.TEXT) or (kind is None and pa.types.is_dictionary(cells.type)):
        return as_levels(cells, notation)
    if pa.types.is_temporal(cells.type):
        seconds, own_kind = dates.typed_seconds(cells)
        if kind in (None, own_kind) or (kind, own_kind) == (Kind.NUMBER, Kind.DURATION):
            return TypedColumn(seconds, kind=kind or own_kind)
    meant_as_text = kind is None and notation.typed and not is_numeric(cells.type)
    may_be_plain = kind in (None, Kind.NUMBER) and not meant_as_text and notation.units != ("%",)
    if may_be_plain and (values := plain_numbers(cells, notation)) is not None:
        return TypedColumn(values)

    levels = as_levels(cells, notation)
    if kind is not None:
        return _READERS[kind](levels, notation)
    column = _what_it_holds(levels, notation) or levels
    if meant_as_text and column.kind is Kind.NUMBER and not _are_measurements(column):
        return levels  # codes such as 01234
    if column.strays is not None:
        return levels._replace(kind=column.kind, strays=column.strays)
    return column


def _are_measurements(column: TypedColumn) -> bool:
    return column.units is not None or (column.is_fractional and column.distinct > _MANY_MEASUREMENTS)


def _what_it_holds(levels: TypedColumn, notation: Notation) -> TypedColumn | None:
    """The column as the kind that nearly all its cells have, or None if they are words."""
    assert levels.texts is not None
    tried = [text for text in levels.texts[:_TRIED].to_pylist() if not _is_gap(text, notation)]
    if tried and not any(map(re.compile(r"\d").search, tried)):
        return None

    def mostly(test: Callable[[str], bool]) -> bool:
        return sum(map(test, tried)) > len(tried) / 2

    for kind, seems_so in (
        (Kind.DATE, mostly(dates.is_date)),
        (Kind.TIME, mostly(_is_time) and not any(map(_exceeds_a_day, levels.levels))),
        (Kind.DURATION, mostly(_is_duration) and not _has_one_unit(tried)),
    ):
        if seems_so:
            column = _READERS[kind](levels, notation)
            return column if column.strays is None or levels.distinct > _FEW_VALUES else None
    if tried and not any(amount(text, notation.decimal) or is_number(text) for text in tried):
        return None
    column = _numbers(levels, notation)
    return column if _are_numbers(column, levels) else None


def _is_time(text: str) -> bool:
    return dates.time_seconds(text) is not None


def _is_duration(text: str) -> bool:
    return dates.duration_seconds(text) is not None


def _exceeds_a_day(text: str) -> bool:
    return _is_duration(text) and not _is_time(text)


def _has_one_unit(texts: list[str]) -> bool:
    """Whether all are amounts of one unit. Then 5 m may as well be metres, and stays the number 5."""
    amounts = [amount(text) for text in texts if _is_duration(text)]
    return None not in amounts and len({found.unit for found in amounts if found}) == 1


def _are_numbers(column: TypedColumn, levels: TypedColumn) -> bool:
    """Whether text that was read as numbers is meant so, and not as categories or codes."""
    units = column.unit_names
    has_signs = bool(units) and all(map(is_sign, units))
    if units and not has_signs:
        are_codes = len(units) > 1 and all(map(_CODE.fullmatch, levels.levels[:_TRIED]))
        if are_codes or len(units) > _MOST_UNITS or column.distinct <= _FEW_VALUES:
            return False
    if column.strays is None:
        return True
    assert levels.texts is not None
    odd = levels.texts.take(np.unique(levels.places[column.strays])).to_pylist()
    if all(map(is_number, odd)):  # with the other decimal mark
        return True
    if all(map(_ZIP_CODE.fullmatch, odd)) or (len(odd) > _FEW_ODD_TEXTS and all(map(_CODE.fullmatch, odd))):
        return False
    # A few numbers among words, as in "2, 3, 4, 5more", are categories. Many numbers and few words are not.
    n_numbers = len(column.present)
    few_odd_rows = len(column.strays) <= max(_FEW_ODD_ROWS * n_numbers, int(n_numbers >= 8))
    if not few_odd_rows and levels.distinct <= min(_MOST_LEVELS, n_numbers / _ROWS_IN_A_LEVEL):
        return False  # as in "<1, 1, 2, ... 20, >20": each value has rows enough to be learned on its own
    mostly_amounts = has_signs and len(column.strays) < n_numbers
    return few_odd_rows or (column.distinct > _FEW_VALUES and (len(odd) <= _FEW_ODD_TEXTS or mostly_amounts))


def _is_gap(text: str, notation: Notation) -> bool:
    return text in notation.gaps_in_numbers or text.lower() in notation.gaps_in_numbers


def _each_level(
    read: Callable[[str], float | None], kind: Kind, levels: TypedColumn, notation: Notation
) -> TypedColumn:
    """The column of the values that ``read`` gives its texts. None marks a stray."""
    values = [np.nan if _is_gap(text, notation) else read(text) for text in levels.levels]
    return _from_levels(values, kind, levels)


def _from_levels(values: list[float | None], kind: Kind, levels: TypedColumn) -> TypedColumn:
    places = levels.places
    strays = np.flatnonzero(np.array([*(value is None for value in values), False])[places])
    return TypedColumn(
        np.array([*values, np.nan], np.float64)[places], None, kind, strays if len(strays) else None
    )


def _numbers(levels: TypedColumn, notation: Notation) -> TypedColumn:
    texts = [_TRUTH_DIGITS.get(text, text) for text in levels.levels]
    amounts = [
        Amount(np.nan) if _is_gap(text, notation) else amount(text, notation.decimal) for text in texts
    ]
    units = _units(amounts, levels) if notation.units is None else set(notation.units)

    def value(text: str, found: Amount | None) -> float | None:
        if found is None:
            return np.nan if unit_name(text) in units else None  # a unit alone stands for no number
        if not found.unit:  # beside percentages, 0.12 may be 12% or 0.12%
            return None if units == {"%"} and 0 < abs(found.value) <= 1 else found.value
        is_known = found.unit in units or len(units) > 1 or (not units and is_currency(found.unit))
        return found.value if is_known else None

    column = _from_levels(list(map(value, texts, amounts)), Kind.NUMBER, levels)
    column = column._replace(values=notation.without_codes(column.values))
    if not units:
        return column
    names = pa.array([found.unit or None if found else None for found in amounts], pa.string())
    cells = names.take(pa.array(levels.places, mask=np.isnan(column.values)))
    return column._replace(units=as_levels(cells, Notation(default_missing=False)))


def _units(amounts: list[Amount | None], levels: TypedColumn) -> set[str]:
    """A column's units. Where most numbers stand alone, a word after one is no unit but a stray."""
    found = [
        (each.unit, count)
        for each, count in zip(amounts, levels.level_counts, strict=True)
        if each and not math.isnan(each.value)
    ]
    units = {unit for unit, _ in found if unit}
    n_alone = sum(count for unit, count in found if not unit)
    is_usual = n_alone <= sum(count for _, count in found) / 2
    return units if is_usual else set(filter(is_currency, units))


def _dates(levels: TypedColumn, notation: Notation) -> TypedColumn:
    assert levels.texts is not None
    with suppress(pa.ArrowInvalid):  # ISO 8601 needs no Python loop
        seconds, _ = dates.typed_seconds(levels.texts.cast(pa.timestamp("us")))
        return TypedColumn(np.append(seconds, np.nan)[levels.places], kind=Kind.DATE)

    blank: list[float | None] = [np.nan] * len(dates.ORDERS)
    each = [blank if _is_gap(text, notation) else dates.date_readings(text) for text in levels.levels]
    readings = {
        order: _from_levels([own[j] for own in each], Kind.DATE, levels)
        for j, order in enumerate(dates.ORDERS)
    }
    most = max(len(column.present) for column in readings.values())
    fitting = {order: column for order, column in readings.items() if len(column.present) == most}
    order = notation.date_order if notation.date_order in fitting else next(iter(fitting))
    column = fitting[order]
    differing = {other: np.abs(own.values - column.values) > 0 for other, own in fitting.items()}
    rivals = [other for other in fitting if differing[other].any()]
    if not rivals and len(fitting) == len(readings):
        return column
    # Nearly any 17/03/21 also reads as 2017-03-21, so that order is a rival only if its dates are closer.
    if "ymd" in rivals and np.ptp(fitting["ymd"].present) >= np.ptp(column.present) / 2:
        rivals.remove("ymd")
    if rivals and order != notation.date_order:
        return column._replace(swappable=int(differing[rivals[0]].argmax()))
    return column._replace(date_order=order)


def _durations(levels: TypedColumn, notation: Notation) -> TypedColumn:
    """Beside 1:02:10, the text 59:30 may be hours or minutes, and so is a stray."""
    has_seconds = any(text.count(":") == 2 for text in levels.levels)

    def read(text: str) -> float | None:
        return None if has_seconds and text.count(":") == 1 else dates.duration_seconds(text)

    return _each_level(read, Kind.DURATION, levels, notation)


_READERS: dict[Kind, Callable[[TypedColumn, Notation], TypedColumn]] = {
    Kind.NUMBER: _numbers,
    Kind.DATE: _dates,
    Kind.TIME: partial(_each_level, dates.time_seconds, Kind.TIME),
    Kind.DURATION: _durations,
}
