"""Spelling: of lists and options in messages, and of categories and labels in files."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from rkmflow.advice import setting
from rkmflow.errors import InputError

_DECIMAL = re.compile(r"[+-]?(0|[1-9]\d{0,14})?\.\d+(e[+-]?\d+)?")
_TRUTH_VALUES = {"true": "1", "false": "0"}


def listing(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def option(name: str, *value: object) -> str:
    """An option of `read_dataset`, with its value if one is given, as this caller would type it."""
    return setting(f"data.{name}", *value)


def check_distinct(names: Sequence[str], title: str) -> None:
    if repeated := sorted(name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"{title} has more than one column named {listing(repeated)}. Rename them.")


def as_text(value: object) -> str:
    """One spelling for a category, whether it came as 1, 1.0 or " 1"."""
    if isinstance(value, bytes):
        return value.decode().strip()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def fold(text: object) -> str:
    """A name without its case, accent encoding or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


class CategoryMatcher:
    """Finds the known category that a text means.

    The same spelling wins. Failing that, case, spaces, enclosing quotes, a final full stop and the way a
    number or a truth value is written are overlooked, provided that only one category then fits.
    """

    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)

    @cached_property
    def _by_loose_spelling(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for category in self._known:
            spelling = _loose(category)
            found[spelling] = None if spelling in found else category
        return found

    def match(self, text: str) -> str | None:
        """The category, or None if the text is a new one."""
        return text if text in self._known else self._by_loose_spelling.get(_loose(text))


def words(name: str) -> str:
    """A name as lower-case words between single spaces.

    >>> words("OverallSurvival_(months)")
    'overall survival months'
    """
    return re.sub(r"[\W_]+", " ", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).strip()


def match_categories(texts: Iterable[str], known: Sequence[str]) -> list[str | None]:
    """For each text, the known category that it means, or None if it is new.

    >>> match_categories(["HIGH", "low.", "2.50", "medium"], ["high", "low", "2.5"])
    ['high', 'low', '2.5', None]
    """
    return list(map(CategoryMatcher(known).match, texts))


def _loose(text: str) -> str:
    text = fold(text).strip("'\"").removesuffix(".")
    if text.isdigit():  # a spreadsheet, or pandas, drops the zeros of a code such as 02134
        return text.lstrip("0") or "0"
    return as_text(float(text)) if _DECIMAL.fullmatch(text) else _TRUTH_VALUES.get(text, text)
