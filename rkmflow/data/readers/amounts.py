"""Numbers as people write them: with separators, a currency, a percent sign or a unit."""

import re
from typing import NamedTuple

_THOUSANDS = r"[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3}"  # 1,234,567 and India's 12,34,567
_NUMBER = re.compile(rf"[+-]?((\d+|{_THOUSANDS})(\.\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf(inity)?)")
_SWAP_MARKS = str.maketrans(",.", ".,")
_CURRENCY = re.compile(
    r"(?i:[a-z]{0,2}\$|[€£¥₹₩₽₺₪฿]|rs\.?(?![a-z\d])|(usd|eur|gbp|jpy|chf|cad|aud|cny|inr|sek|nok|dkk|pln|brl|kr)\b)"
)
_WORD = r"[^\W\d_]{1,12}[23]?"
_UNIT = rf"[%‰]|° ?[CF]?|{_CURRENCY.pattern}|/?{_WORD}(?:[ /.·]{{1,2}}{_WORD}){{0,2}}\.?"
_AMOUNT = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<currency>{_CURRENCY.pattern})? ?(?P<number>[+-]?[\d.,' ]*\d)(?P<minus>-(?!\w))?"
    rf"(?P<multiple>(?:[kKM]|bn)\b|(?(currency)[mB]\b|(?!)))? ?(?P<unit>{_UNIT})?"
)
_IN_BRACKETS = re.compile(r"([^\d(]*)\(([^()+-]+)\)([^\d)]*)")
_ACCOUNTING_ZERO = re.compile(rf"(?:{_CURRENCY.pattern}) ?-|- ?(?:{_CURRENCY.pattern})")
_MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}


class Amount(NamedTuple):
    value: float
    unit: str = ""
    """In lower case; empty if the number stands alone."""


def number(text: str, decimal: str = ".") -> float | None:
    """The value of a cleaned cell, or None. Thousands separators must stand in their proper places."""
    text = text.translate(_SWAP_MARKS) if decimal == "," else text
    return float(re.sub("[, ']", "", text)) if _NUMBER.fullmatch(text) else None


def is_number(text: str) -> bool:
    """Whether a cleaned cell is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(text) or _NUMBER.fullmatch(text.translate(_SWAP_MARKS)))


def amount(text: str, decimal: str = ".") -> Amount | None:
    """The value and the unit of a cleaned cell, or None. Brackets are an accountant's minus.

    >>> [tuple(amount(text)) for text in ("($1,200.50)", "12.5%", "1758 CC", "€1.5M", "7")]
    [(-1200.5, '$'), (12.5, '%'), (1758.0, 'cc'), (1500000.0, '€'), (7.0, '')]
    """
    if (value := number(text, decimal)) is not None:
        return Amount(value)
    if _ACCOUNTING_ZERO.fullmatch(text):
        return Amount(0.0)
    bracketed = _IN_BRACKETS.fullmatch(text)
    match = _AMOUNT.fullmatch("".join(bracketed.groups()) if bracketed else text)
    if not match or (value := number(match["number"], decimal)) is None:
        return None
    if bracketed or match["minus"] or match["sign"] == "-":
        value = -value
    if match["multiple"]:
        value *= _MULTIPLES[match["multiple"].lower()]
    return Amount(value, unit_name(" ".join(filter(None, (match["currency"], match["unit"])))))


def is_amount(text: str) -> bool:
    """Whether a cleaned cell is a number, perhaps with a currency or a percent sign."""
    found = amount(text) or amount(text, ",")
    return found is not None and (not found.unit or is_sign(found.unit))


def unit_name(text: str) -> str:
    return text.casefold().strip(". ")


def is_currency(unit: str) -> bool:
    return bool(_CURRENCY.fullmatch(unit))


def is_sign(unit: str) -> bool:
    """Whether a unit can only belong to a number, as $ and % do. The A of 12A may be part of a code."""
    return unit == "%" or is_currency(unit)
