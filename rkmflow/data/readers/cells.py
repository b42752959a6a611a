"""What a column of cells holds: numbers, however they are written, or categories."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray
Kind = Literal["numbers", "text"]

KEPT_BY_PANDAS = frozenset(("?", "<null>", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"))
"""The markers that `pandas.read_csv` leaves in a frame, where it turns the others into NaN."""
MISSING = KEPT_BY_PANDAS | {
    "",
    "NA",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "null",
    "<NA>",
    "#N/A",
    "#NA",
}
# Among numbers these can only mean "no value"; among words they may be categories.
_MISSING_NUMBER = frozenset(("-", "--", ".", "na", "n.a.", "none", "missing", "\N{EN DASH}", "\N{EM DASH}"))

_POINT = re.compile(
    r"[+-]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf(inity)?)"
)
_WHOLE = re.compile(r"^(-?\d+)[.,]0$")
_UNTIDY = r"""[^ -~]|^[ '"]| $|  |^(?i:true|false)$|[.,]0$"""
_TRUTH_DIGITS = {"False": "0", "True": "1"}
_SWAP = str.maketrans(",.", ".,")
_DECORATED = re.compile(r"[(<>~$€£¥+\- ]*\d[\d.,' ]*(?:[%$€£)\- ]*|( ?[^\W\d_]{1,3}| ?°[CF]?))")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{2,4})([ T]\d\d?:.*)?|\d\d?:\d\d:\d\d.*")
_MANY_CELLS = 2**18
_STUDIED = 5000  # different texts that settle whether a column holds any numbers


@dataclass(frozen=True)
class Notation:
    """How a table writes numbers and gaps."""

    decimal: str = "."
    markers: frozenset[str] = frozenset()
    """The user's markers of a missing cell."""
    usual: frozenset[str] = MISSING
    """The usual markers that count among words in this format."""
    default_missing: bool = True
    typed: bool = False
    """Whether the format has types, so that its text is meant as text."""

    @cached_property
    def gaps_in_text(self) -> frozenset[str]:
        return self.markers | {""} | (self.usual if self.default_missing else set())

    @cached_property
    def gaps_in_numbers(self) -> frozenset[str]:
        return self.gaps_in_text | (MISSING | _MISSING_NUMBER | {"None"} if self.default_missing else set())

    def without_codes(self, values: np.ndarray) -> np.ndarray:
        """The numbers, with NaN for those that are markers, such as -999."""
        codes = [code for marker in self.markers if (code := number(marker)) is not None]
        return np.where(np.isin(values, codes), np.nan, values) if codes else values


class TypedColumn(NamedTuple):
    """``values`` are float64 with NaN for a gap: the numbers themselves, or places in ``texts``."""

    values: np.ndarray
    texts: pa.Array | None = None
    stray: int | None = None  # the first row that is not a number, where the rest clearly are
    dates: bool = False

    @property
    def is_text(self) -> bool:
        return self.texts is not None

    @property
    def present(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]

    @property
    def is_fractional(self) -> bool:
        return self.texts is None and bool((self.values > np.floor(self.values)).any())

    @property
    def distinct(self) -> int:
        return len(np.unique(self.present) if self.texts is None else self.texts)

    @property
    def places(self) -> np.ndarray:
        """Each cell's place in ``texts``, or -1 for a gap: so an entry added last stands for the gaps."""
        return np.fmax(self.values, -1).astype(np.int32)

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


def number(text: str, decimal: str = ".") -> float | None:
    """The value of a cleaned cell, or None. Thousands separators must stand in their proper places."""
    text = text.translate(_SWAP) if decimal == "," else text
    return float(re.sub("[, ']", "", text)) if _POINT.fullmatch(text) else None


def is_number(text: str) -> bool:
    return bool(_POINT.fullmatch(text) or _POINT.fullmatch(text.translate(_SWAP)))


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_string(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def has_codes(cells: Cells) -> bool:
    """Whether reading these cells as numbers would change some, as it would 007 or a code of 16 digits."""
    return is_string(cells.type) and bool(pc.any(pc.match_substring_regex(cells, r"^ *(0\d|\d{16})")).as_py())


def as_strings(cells: Cells) -> Cells:
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        with suppress(pa.ArrowInvalid):  # long codes, if all are whole, must not be written as 1e+10
            cells = cells.cast(pa.int64())
    return cells.cast(pa.large_string())


def plain_numbers(cells: Cells, notation: Notation) -> np.ndarray | None:
    """The common case, without a Python loop; None if some cell needs a closer look."""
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


def parse(cells: Cells, notation: Notation, kind: Kind | None = None) -> TypedColumn:
    """Type one column: as ``kind``, or else as what it seems to hold."""
    if kind is None and pa.types.is_dictionary(cells.type):
        kind = "text"
    meant_as_text = kind is None and notation.typed and not is_numeric(cells.type)
    if kind != "text" and not meant_as_text and (values := plain_numbers(cells, notation)) is not None:
        return TypedColumn(values)
    column = _text_column(cells, notation)
    return column if kind == "text" else _numbers_or_text(column, notation, kind, meant_as_text)


def _encoded(strings: Cells) -> tuple[pa.Array, pa.Array]:
    """The different strings, and each cell's place among them."""
    strings = strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings
    if len(strings) < _MANY_CELLS or len(strings[:_STUDIED].unique()) < _STUDIED / 10:
        encoded = strings.dictionary_encode()
        return encoded.dictionary, encoded.indices
    # Hashing millions of ids takes 170 bytes for each, and sorting them a quarter of that. Nulls rank last.
    places = pc.rank(strings, tiebreaker="dense").cast(pa.int32()).to_numpy() - 1
    examples = np.empty(places.max() + 1, np.int32)
    examples[places] = np.arange(len(places), dtype=np.int32)
    return strings.take(examples).drop_null(), pa.array(places, mask=np.asarray(strings.is_null()))


def _text_column(cells: Cells, notation: Notation) -> TypedColumn:
    texts, places = _encoded(as_strings(cells))
    untidy = pc.match_substring_regex(texts, _UNTIDY)
    if untidy.true_count:
        # As a category or an identifier, 7.0 is 7: a spreadsheet may write either.
        tidied = [_WHOLE.sub(r"\1", clean(text)) for text in texts.filter(untidy).to_pylist()]
        texts = pc.replace_with_mask(texts, untidy, pa.array(tidied, texts.type))
    gaps = pc.is_in(texts, pa.array(notation.gaps_in_text, texts.type))
    if untidy.true_count or gaps.true_count:
        texts, merged = _encoded(pc.if_else(gaps, None, texts))
        places = merged.take(places)
    return TypedColumn(places.cast(pa.float64()).to_numpy(zero_copy_only=False), texts)


def _numbers_or_text(
    column: TypedColumn, notation: Notation, kind: Kind | None, meant_as_text: bool
) -> TypedColumn:
    assert column.texts is not None
    texts = column.texts[:_STUDIED].to_pylist()
    words = [text for text in texts if text.lower() not in _MISSING_NUMBER and not is_number(text)]
    if kind is None and words and not any(map(is_number, texts)) and all(map(_DATE.fullmatch, words)):
        return column._replace(dates=True)
    # Amounts such as $5, 12% or (3.5) would otherwise become categories.
    decorated = len(texts) > 10 and sum(map(bool, map(_DECORATED.fullmatch, words))) > 0.9 * len(words)
    if kind is None and not decorated and not any(map(is_number, texts)):
        return column

    texts, gaps = column.texts.to_pylist(), notation.gaps_in_numbers
    if kind == "numbers":
        texts = [_TRUTH_DIGITS.get(text, text) for text in texts]
    numbers = [
        np.nan if text in gaps or text.lower() in gaps else number(text, notation.decimal) for text in texts
    ]
    places = column.places
    parsed = np.array([*numbers, np.nan], np.float64)
    distinct = np.count_nonzero(~np.isnan(parsed))
    if meant_as_text and not (distinct > 20 and (parsed > np.floor(parsed)).any()):
        return column  # codes such as 01234; only measurements that were saved as text are converted
    is_word = np.array([*(value is None for value in numbers), False])[places]
    if not is_word.any():
        return TypedColumn(notation.without_codes(parsed[places]))

    words = [text for text, value in zip(texts, numbers, strict=True) if value is None]
    n_numbers, n_words = int(np.sum(~np.isnan(parsed[places]))), int(is_word.sum())
    # A few codes among words, as in "2, 3, 4, 5more", are categories. Many numbers and few words are not.
    mostly_numbers = n_words <= max(0.05 * n_numbers, int(n_numbers >= 8)) or (
        distinct > 10 and len(words) <= 3
    )
    if kind == "numbers" or mostly_numbers or decorated or all(map(is_number, words)):
        return column._replace(stray=int(is_word.argmax()))
    return column
