"""The levels of a category as codes. Levels that training saw at most once share the code ``RARE``."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TypedDict

import numpy as np

from rkmflow.data.wording import CategoryMatcher
from rkmflow.rows.schema import RARE

FEWEST_ROWS = 2
"""A level, or a column's blank, must occur this often in training to be told apart."""
MOST_INDICATORS = 1000
"""The commonest levels that get an indicator. Rare levels are remembered by name only up to this count."""
_SHORTEST_WORD = 3
RARE_NAME, BLANK_NAME = "(rare)", "(blank)"


class Levels(TypedDict):
    """What was learned about one category."""

    known: list[str]
    """The levels seen in training, commonest first."""
    complete: bool
    """Whether those are all that were seen."""
    own: int
    """How many of them have a code of their own. Their codes count from 1."""
    blank: int
    """The code of a blank."""
    rare_rows: int
    """The training rows that have the code ``RARE``."""


def fit_levels(texts: Sequence[str], counts: np.ndarray, blanks: int, as_codes: bool) -> Levels:
    """From how often each of the ``texts`` occurs in the training rows."""
    counts = _merge_letter_cases(texts, counts)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    own = int(np.count_nonzero(counts >= FEWEST_ROWS))
    if not as_codes:
        own = min(own, MOST_INDICATORS)
    known = [texts[place] for place in order[: max(own, MOST_INDICATORS)]]
    blank = own + 1 if blanks >= FEWEST_ROWS else RARE
    rare_rows = int(counts[order[own:]].sum()) + (blanks if blank == RARE else 0)
    return Levels(known=known, complete=len(known) == len(order), own=own, blank=blank, rare_rows=rare_rows)


def _merge_letter_cases(texts: Sequence[str], counts: np.ndarray) -> np.ndarray:
    """The counts, with those of Bath, BATH and bath under the commonest of these spellings.

    Case has a meaning, and nothing is merged, in a column of genotypes such as Aa and AA, or AaBb and AABb.
    """
    spellings = defaultdict(list)
    for place in np.flatnonzero(counts).tolist():
        spellings[texts[place].casefold()].append(place)
    variants = [places for places in spellings.values() if len(places) > 1]
    written = [texts[place] for places in variants for place in places]
    if max(map(len, written), default=0) < _SHORTEST_WORD or not all(map(_has_usual_case, written)):
        return counts
    merged = counts.copy()
    for places in variants:
        merged[places] = 0
        merged[places[counts[places].argmax()]] = counts[places].sum()
    return merged


def _has_usual_case(text: str) -> bool:
    """Whether each word is all capitals, or has none after its first letter."""
    return all(word.isupper() or word[1:] == word[1:].lower() for word in re.findall(r"[^\W\d_]+", text))


class LevelCoder:
    """Gives each of a table's levels the code that it had in training."""

    def __init__(self, levels: Levels) -> None:
        self.levels = levels
        own = levels["known"][: levels["own"]]
        self.code_names = (RARE_NAME, *own, *[BLANK_NAME] * (levels["blank"] > len(own)))
        self._matcher = CategoryMatcher(levels["known"])
        self._codes: dict[str | None, int] = {level: code for code, level in enumerate(own, 1)}

    @cached_property
    def indicated(self) -> list[int]:
        """The codes that get an indicator. ``RARE`` comes last, and only if training had it."""
        codes = list(range(1, len(self.code_names)))
        return [*codes, RARE] if self.levels["rare_rows"] or not codes else codes

    def lookup(self, texts: Sequence[str]) -> np.ndarray:
        """The code of each text, and lastly that of a blank."""
        codes = [self._codes.get(self._matcher.match(text), RARE) for text in texts]
        return np.array([*codes, self.levels["blank"]])

    def unseen(self, texts: Sequence[str]) -> list[str]:
        """The texts that training surely did not have."""
        return [text for text in texts if self.levels["complete"] and self._matcher.match(text) is None]
