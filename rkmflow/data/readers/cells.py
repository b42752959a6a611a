"""A column's cells as plain numbers or as levels, and how a table writes its numbers and its blanks."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.readers.amounts import number
from rkmflow.rows.schema import Kind

Cells: TypeAlias = pa.Array | pa.ChunkedArray

_SPREADSHEET_ERRORS = {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
_CLINICAL = {"[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]", "'--"}
KEPT_BY_PANDAS = frozenset({"?", "<null>"} | _SPREADSHEET_ERRORS | _CLINICAL)
"""The markers of a missing cell that `pandas.read_csv` leaves in a frame. It turns the others into NaN."""
_NOT_A_VALUE = {"NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "#N/A", "#NA"}
MISSING = KEPT_BY_PANDAS | _NOT_A_VALUE | {""}
_DASHES = {"-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}
_NO_DATE = {"nat", "0000-00-00", "0000-00-00 00:00:00"}
MISSING_NUMBER = _DASHES | _NO_DATE | {"na", "n.a.", "none", "missing", "not available", "not applicable"}
"""Among numbers and dates these can only mean "no value". Among words they may be categories."""

_WHOLE = re.compile(r"^(-?\d+)[.,]0$")
_UNTIDY = r"""[^ -~]|^[ '"]| $|  |^(?i:true|false)$|[.,]0$"""
_CODE = r"^ *(0\d|\d{16})\d*(\.\d*)? *$"
_MANY_CELLS = 2**18
_FIRST_CELLS = 5000


@dataclass(frozen=True)
class Notation:
    """How a table, or one of its columns, writes its values and its blanks."""

    decimal: str = "."
    markers: frozenset[str] = frozenset()
    """The user's markers of a missing cell."""
    usual: frozenset[str] = MISSING
    """The usual markers that count among words in this format."""
    default_missing: bool = True
    typed: bool = False
    """Whether the format has types, so that its digits in text are meant as text."""
    date_order: str | None = None
    """How to read 01/02/03, if the column does not show it."""
    units: tuple[str, ...] | None = None
    """The units that the column had in training. None in training itself."""

    @cached_property
    def gaps_in_text(self) -> frozenset[str]:
        return self.markers | {""} | (self.usual if self.default_missing else set())

    @cached_property
    def gaps_in_numbers(self) -> frozenset[str]:
        return self.gaps_in_text | (MISSING | MISSING_NUMBER | {"None"} if self.default_missing else set())

    def without_codes(self, values: np.ndarray) -> np.ndarray:
        """The numbers, with NaN for those that are markers, such as -999."""
        codes = [code for marker in self.markers if (code := number(marker)) is not None]
        return np.where(np.isin(values, codes), np.nan, values) if codes else values


class TypedColumn(NamedTuple):
    """A column that has been read."""

    values: np.ndarray
    """Float64 with NaN for a blank: numbers, seconds, or places in ``texts``."""
    texts: pa.Array | None = None
    kind: Kind = Kind.NUMBER
    strays: np.ndarray | None = None
    """The rows that cannot be read as ``kind``, if there are any."""
    units: TypedColumn | None = None
    """Each number's unit, if any has one."""
    date_order: str | None = None
    """The order of day, month and year, if it matters."""
    swappable: int | None = None
    """A row whose day and month could be swapped, if nothing says which is which."""

    @property
    def is_text(self) -> bool:
        return self.texts is not None

    @property
    def is_worded(self) -> bool:
        """Whether it holds words, as against numbers or dates with perhaps a stray word."""
        return self.kind is Kind.CATEGORY

    @property
    def unit_names(self) -> list[str]:
        return [] if self.units is None else sorted(self.units.levels)

    @property
    def levels(self) -> list[str]:
        return [] if self.texts is None else self.texts.to_pylist()

    @property
    def present(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]

    @property
    def is_fractional(self) -> bool:
        return self.kind is Kind.NUMBER and bool((self.values > np.floor(self.values)).any())

    @property
    def distinct(self) -> int:
        return len(np.unique(self.present) if self.texts is None else self.texts)

    @property
    def places(self) -> np.ndarray:
        """Each cell's place in ``texts``, or -1 for a gap: so an entry added last stands for the gaps."""
        return np.fmax(self.values, -1).astype(np.int32)

    @property
    def level_counts(self) -> np.ndarray:
        """How many cells hold each of the ``texts``."""
        assert self.texts is not None
        return np.bincount(self.places + 1, minlength=len(self.texts) + 1)[1:]

    def cells(self) -> pa.Array:
        """A text column's own cells, with null for a gap."""
        assert self.texts is not None
        return self.texts.take(pa.array(self.places, mask=np.isnan(self.values)))

    def as_array(self) -> np.ndarray:
        """Numbers with NaN for a gap, or text with "" for one."""
        if self.texts is None:
            return self.values
        return np.array([*self.texts.to_pylist(), ""])[self.places]


def clean(text: str) -> str:
    """One spelling of a cell: no stray spaces or enclosing quotes, composed accents, plain signs."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
        text = re.sub("[\0\ufeff\u200b]", "", text)
    text = " ".join(text.split())
    if len(text) > 1 and text[0] in "'\"" and text.find(text[0], 1) == len(text) - 1:
        text = text[1:-1].strip()
    return text.capitalize() if text.lower() in ("true", "false") else text


def tidy(text: str) -> str:
    """One spelling of a category or an identifier. 7.0 is 7, as a spreadsheet may write either."""
    return _WHOLE.sub(r"\1", clean(text))


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_string(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def has_codes(cells: Cells) -> bool:
    """Whether reading these cells as numbers would change some, as it would 007 or a code of 16 digits."""
    return is_string(cells.type) and bool(pc.any(pc.match_substring_regex(cells, _CODE)).as_py())


def as_strings(cells: Cells) -> Cells:
    """Any column as text."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        with suppress(pa.ArrowInvalid):  # long codes, if all are whole, must not be written as 1e+10
            cells = cells.cast(pa.int64())
    return cells.cast(pa.large_string())


def plain_numbers(cells: Cells, notation: Notation) -> np.ndarray | None:
    """A column of nothing but numbers and blanks, read without a Python loop. Else None."""
    if is_string(cells.type):
        if len(cells) > 1000 and plain_numbers(cells[:100], notation) is None:  # a cast fails slowly
            return None
        if notation.decimal == ",":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
    elif not is_numeric(cells.type):
        return None
    try:
        numbers = cells.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        cells = pc.utf8_trim_whitespace(cells)
        gaps = pc.is_in(cells, pa.array(notation.gaps_in_numbers, cells.type))
        try:
            numbers = pc.if_else(gaps, None, cells).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    return notation.without_codes(numbers.to_numpy(zero_copy_only=False))


def _encoded(strings: Cells) -> tuple[pa.Array, pa.Array]:
    """The different strings, and each cell's place among them."""
    strings = strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings
    if len(strings) < _MANY_CELLS or len(strings[:_FIRST_CELLS].unique()) < _FIRST_CELLS / 10:
        encoded = strings.dictionary_encode()
        return encoded.dictionary, encoded.indices
    # Hashing millions of ids takes 170 bytes for each, and sorting them a quarter of that. Nulls rank last.
    places = pc.rank(strings, tiebreaker="dense").cast(pa.int32()).to_numpy() - 1
    examples = np.empty(places.max() + 1, np.int32)
    examples[places] = np.arange(len(places), dtype=np.int32)
    return strings.take(examples).drop_null(), pa.array(places, mask=np.asarray(strings.is_null()))


def as_levels(cells: Cells, notation: Notation) -> TypedColumn:
    """Any column as categories, each in one spelling."""
    texts, places = _encoded(as_strings(cells))
    untidy = pc.match_substring_regex(texts, _UNTIDY)
    if untidy.true_count:
        tidied = list(map(tidy, texts.filter(untidy).to_pylist()))
        texts = pc.replace_with_mask(texts, untidy, pa.array(tidied, texts.type))
    gaps = pc.is_in(texts, pa.array(notation.gaps_in_text, texts.type))
    if untidy.true_count or gaps.true_count:
        texts, merged = _encoded(pc.if_else(gaps, None, texts))
        places = merged.take(places)
    return TypedColumn(places.cast(pa.float64()).to_numpy(zero_copy_only=False), texts, Kind.CATEGORY)
