"""What a column of text cells holds: numbers, however they are written, or categories."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<null>", "<NA>", "#N/A", "#NA")
) | {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# Among numbers these can only mean "no value"; among words they may be categories.
_MISSING_NUMBER = frozenset(("-", "--", ".", "na", "n.a.", "none", "missing", "\N{EN DASH}", "\N{EM DASH}"))

_POINT = re.compile(
    r"[+-]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf(inity)?)"
)
_WHOLE = re.compile(r"^(-?\d+)[.,]0$")
_SWAP = str.maketrans(",.", ".,")
_DECORATED = re.compile(r"[(<>~$€£¥+\- ]*\d[\d.,' ]*(?:[%$€£)\- ]*|( ?[^\W\d_]{1,3}| ?°[CF]?))")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{2,4})([ T]\d\d?:.*)?|\d\d?:\d\d:\d\d.*")
_ONLY_COMMA = (
    r"^[+-]?((0|\d{4,}|\d{1,3}([. \x{a0}\x{202f}]\d{3})+),\d+|\d*,(\d{1,2}|\d{4,})|\d+,\d+[eE].*\d)$"
)
_ONLY_POINT = r"^[+-]?((0|\d{4,}|\d{1,3}(,\d{3})+)\.\d+|\d*\.(\d{1,2}|\d{4,})|\d{1,3}(,\d{3}){2,})$"


class Column(NamedTuple):
    """``values`` are float64 with NaN for a gap, or objects (text) with None for a gap."""

    values: np.ndarray
    stray: int | None = None  # the first row that is not a number, where the rest clearly are
    dates: bool = False

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    @property
    def gaps(self) -> np.ndarray:
        return np.equal(self.values, np.array(None)) if self.is_text else np.isnan(self.values)

    @property
    def present(self) -> np.ndarray:
        """The values without the gaps."""
        return self.values[~self.gaps]


def clean(text: str) -> str:
    """One spelling of a cell: no stray or invisible spaces, composed accents, plain digits and signs."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
        text = re.sub("[\0\ufeff\u200b]", "", text)
    text = " ".join(text.split())
    return text.capitalize() if text.lower() in ("true", "false") else text


def number(text: str, decimal: str = ".") -> float | None:
    """The value of a cleaned cell, or None. Thousands separators must stand in their proper places."""
    text = text.translate(_SWAP) if decimal == "," else text
    return float(re.sub("[, ']", "", text)) if _POINT.fullmatch(text) else None


def is_number(text: str) -> bool:
    return bool(_POINT.fullmatch(text) or _POINT.fullmatch(text.translate(_SWAP)))


def decimal_mark(cells: Any, *, semicolons: bool = False) -> tuple[str | None, int]:
    """The mark that the cells show to be decimal; or None, and where a cell could go either way.

    "1,234" alone always could. So could "1.234" between semicolons, which go with decimal commas.
    """
    if not (semicolons or pc.any(pc.match_substring(cells, ",")).as_py()):
        return ".", -1
    commas, points = (
        pc.sum(pc.match_substring_regex(cells, only)).as_py() for only in (_ONLY_COMMA, _ONLY_POINT)
    )
    if commas or points:
        return "," if commas > points else ".", -1
    either = rf"^[+-]?[1-9]\d{{0,2}}[,{'.' * semicolons}]\d{{3}}$"
    at = pc.index(pc.match_substring_regex(cells, either), True).as_py()
    return "." if at < 0 else None, at


def parse(cells: Any, decimal: str, missing: frozenset[str], *, as_text: bool = False) -> Column:
    """Type one Arrow column."""
    kind = cells.type
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if numeric and not as_text:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        codes = [value for text in missing - MISSING if (value := number(text)) is not None]
        return Column(np.where(np.isin(values, codes), np.nan, values) if codes else values)
    if pa.types.is_floating(kind):
        with suppress(pa.ArrowInvalid):  # long codes, if all are whole, must not be written as 1e+10
            cells = cells.cast(pa.int64())
    as_text = as_text or pa.types.is_dictionary(kind)
    cells = cells.cast(pa.large_string()).fill_null("")
    if not as_text and (values := _plain_numbers(cells, decimal, missing)) is not None:
        return Column(values)

    encoded = cells.dictionary_encode()
    codes_of_rows = encoded.indices.to_numpy()
    texts = [None if (text := clean(cell)) in missing else text for cell in encoded.dictionary.to_pylist()]
    # As a category or an identifier, 7.0 is 7: a spreadsheet may write either.
    plain = [text and _WHOLE.sub(r"\1", text) for text in texts]
    column = Column(np.array(plain, object)[codes_of_rows])
    if as_text:
        return column
    numbers = [
        np.nan if text is None or text.lower() in _MISSING_NUMBER else number(text, decimal) for text in texts
    ]
    words = np.array([value is None for value in numbers])
    parsed = np.array(numbers, np.float64)
    if not words.any() and not np.isnan(parsed).all():
        return Column(parsed[codes_of_rows])
    others = [text for text, word in zip(texts, words, strict=True) if word and text]
    if others and all(_DATE.fullmatch(text) for text in others) and np.isnan(parsed).all():
        return column._replace(dates=True)

    counts = np.bincount(codes_of_rows, minlength=len(texts))
    n_numbers, n_words = counts[~np.isnan(parsed)].sum(), counts[words].sum()
    distinct = int((~np.isnan(parsed)).sum())
    # A few codes among words, as in "2, 3, 4, 5more", are categories. Many numbers and few words are not.
    mostly = n_words <= max(0.05 * n_numbers, n_numbers >= 8) or (distinct > 10 and len(others) <= 3)
    decorated = distinct + len(others) > 10 and sum(map(bool, map(_DECORATED.fullmatch, others))) > 0.9 * len(
        others
    )
    if n_words and (mostly or decorated or all(map(is_number, others))):
        return column._replace(stray=int(words[codes_of_rows].argmax()))
    return column


def _plain_numbers(cells: Any, decimal: str, missing: frozenset[str]) -> np.ndarray | None:
    """The common case, without a Python loop."""
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        missing = frozenset(text.replace(",", ".") for text in missing)
        cells = pc.replace_substring(cells, ",", ".")
    if missing == MISSING:
        try:
            return cells.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass
    try:
        gaps = pc.is_in(cells, pa.array(missing, pa.large_string()))
        values = pc.if_else(gaps, None, cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return parse(pa.array(values), ".", missing).values
