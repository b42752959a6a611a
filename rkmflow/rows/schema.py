"""What each column of a view holds. One schema describes a table as it is read, and the rows of a model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Matrix, dense

RARE = 0
"""In a model's rows, the code of every level that training saw once or never."""
WIDE = 512
FILLED = 0.25
"""A view of more than ``WIDE`` columns is mostly zeros if less than this share of its values is not zero."""
FEWEST_WORDS = 128
"""More columns of counts than this make a view a text, rather than a table with indicators."""
ALWAYS_FILLED = 0.98
"""A column that is not zero in this share of the rows is a measurement, and no word."""


class Kind(StrEnum):
    """What a column holds, and so what the number in each of its cells means."""

    NUMBER = "number"
    INDICATOR = "indicator"
    """A number that takes at most two values."""
    CATEGORY = "category"
    """The place of a level in ``Column.levels``."""
    DATE = "date"
    """Seconds since 1970, by the local clock. A model gets the date's parts as numbers."""
    TIME = "time of day"
    """Seconds since midnight. A model gets a number."""
    DURATION = "duration"
    """Seconds. A model gets a number."""
    TEXT = "text"
    """In a table, a place in ``Column.levels``. A model gets weighted hashed words, of length at most 1."""
    WORD_COUNTS = "word counts"
    """Raw counts of words, or anything else that behaves so."""


class Column(NamedTuple):
    """One column of a view, or ``width`` adjacent columns of one kind."""

    name: str
    kind: Kind = Kind.NUMBER
    levels: tuple[str, ...] = ()
    source: int | None = None
    """The position of the table's column that this one is made from. None if it is an original itself."""
    width: int = 1


@dataclass(frozen=True)
class Schema:
    """The columns of one view, in order.

    Examples
    --------
    >>> schema = Schema((Column("age"), Column("title", Kind.TEXT, width=3), Column("ward", Kind.CATEGORY)))
    >>> schema.width, schema.positions(Kind.NUMBER, Kind.CATEGORY).tolist()
    (5, [0, 4])
    >>> [(column.name, span) for column, span in schema.spans(Kind.TEXT)]
    [('title', slice(1, 4, None))]
    """

    columns: tuple[Column, ...]

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def kinds(self) -> frozenset[Kind]:
        """The kinds that occur."""
        return frozenset(column.kind for column in self.columns)

    @cached_property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def is_coded(self) -> bool:
        """Whether it has codes or hashed words, which only a kernel that reads the schema can take."""
        return not self.kinds.isdisjoint((Kind.CATEGORY, Kind.TEXT))

    def spans(self, *kinds: Kind) -> Iterator[tuple[Column, slice]]:
        """The columns of these kinds, or else all, each with where it lies in a row."""
        start = 0
        for column in self.columns:
            if not kinds or column.kind in kinds:
                yield column, slice(start, start + column.width)
            start += column.width

    def positions(self, *kinds: Kind) -> np.ndarray:
        """Where the values of these kinds lie in a row, ascending."""
        chosen = [column.kind in kinds for column in self.columns]
        return np.flatnonzero(np.repeat(chosen, [column.width for column in self.columns]))

    @property
    def sources(self) -> np.ndarray:
        """For each value in a row, the position of the original column that it comes from."""
        sources = np.arange(self.width)
        for column, span in self.spans():
            if column.source is not None:
                sources[span] = column.source
        return sources

    def beside(self, other: "Schema") -> "Schema":
        """The schema of two views side by side, whose original columns are numbered through both."""
        first = int(self.sources.max()) + 1
        moved = [
            column if column.source is None else column._replace(source=first + column.source)
            for column in other.columns
        ]
        return Schema((*self.columns, *moved))

    def to_plain(self) -> dict[str, list[Any]]:
        """As lists of text and numbers, for a model file."""
        return {
            "names": self.names,
            "kinds": [column.kind.value for column in self.columns],
            "levels": [list(column.levels) for column in self.columns],
            "sources": [column.source for column in self.columns],
            "widths": [column.width for column in self.columns],
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, list[Any]]) -> Self:
        kinds = map(Kind, plain["kinds"])
        levels = map(tuple, plain["levels"])
        return cls(tuple(map(Column, plain["names"], kinds, levels, plain["sources"], plain["widths"])))

    @classmethod
    def of_array(cls, sample: Matrix) -> Self:
        """The schema of rows that came with none, from a sample. Nothing else tells a kind from values.

        >>> [column.kind.value for column in Schema.of_array(np.array([[0.5, 1], [2, 0], [7, 1]]))]
        ['number', 'indicator']
        """
        kinds = np.full(sample.shape[1], Kind.NUMBER, object)
        if is_mostly_zeros(sample):
            sample = sparse.csr_array(sample, copy=True)
            sample.eliminate_zeros()
            filled_shares = sample.count_nonzero(axis=0) / sample.shape[0]
            filled = np.flatnonzero(filled_shares >= FILLED)
            kinds[filled[are_indicators(dense(sample[:, filled]))]] = Kind.INDICATOR
            if filled_shares.max() < ALWAYS_FILLED and _are_words(sample):
                kinds[:] = Kind.WORD_COUNTS
        else:
            kinds[are_indicators(dense(sample))] = Kind.INDICATOR
        runs = groupby(kinds.tolist())
        return cls(tuple(Column("", Kind(kind), width=len(list(run))) for kind, run in runs))


class DescribedViews(list[Any]):
    """A list of views that carries their schemas to a model. None stands for a view of bare numbers."""

    def __init__(self, views: Iterable[Any], schemas: Iterable[Schema | None]) -> None:
        super().__init__(views)
        self.schemas = list(schemas)


def is_mostly_zeros(sample: Matrix) -> bool:
    """Whether a view is wide and sparse, however it is stored."""
    rows, columns = sample.shape
    stored = sample.count_nonzero() if sparse.issparse(sample) else np.count_nonzero(sample)
    return columns > WIDE and stored < FILLED * rows * columns


def are_indicators(values: np.ndarray) -> np.ndarray:
    """Which columns take at most two values."""
    return ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0)


def _are_words(sample: sparse.csr_array) -> bool:
    """Whether the values are like counts of many words, or like their presence alone."""
    if sample.data.min(initial=0) < 0:
        return False
    highest = dense(sample.max(axis=0)).ravel()
    counted = np.unique(sample.indices[sample.data != highest[sample.indices]])
    return len(counted) == 0 or len(counted) > FEWEST_WORDS
