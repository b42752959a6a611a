"""Learning from a table's training rows how each of its columns is to become a model's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import numpy as np

from rkmflow.data.coded import WORDED, CodedTable
from rkmflow.data.preprocessing.categories import FEWEST_ROWS, LevelCoder, Levels, fit_levels
from rkmflow.data.preprocessing.dates import date_parts, varying_parts
from rkmflow.data.preprocessing.text import Vocabulary, fit_vocabulary
from rkmflow.data.wording import check_distinct, listing
from rkmflow.rows import lazy
from rkmflow.rows.passes import each_block
from rkmflow.rows.schema import Column, Kind, Schema, are_indicators
from rkmflow.runtime.workspace import Workspace

MEDIAN_CELLS = 2**20
"""The values, over all columns, from which the medians of a table on disk are taken."""
SPARSE_WIDTH, SPARSE_SHARE = 500, 0.05
"""An encoded table at least this wide, with at most this share of its cells set, is kept sparse."""
REPEATED_SHARE = 0.5
"""A text is a category as well if more than this share of its rows repeat another row's text."""
PLAIN_NUMBERS = (Kind.NUMBER, Kind.TIME, Kind.DURATION)
"""The kinds whose cells a model takes as they are."""


class Encoding(TypedDict):
    """What was learned about a table, as plain data. Its dicts go by the columns' names."""

    table: dict[str, list[Any]]
    """The schema of the table."""
    as_codes: bool
    """Whether the model takes codes and hashed words. If not, it gets indicators and components."""
    sparse: bool
    fill: np.ndarray
    """The median of each plain number, and then of each part of a date."""
    two_valued: list[int]
    """The places in ``fill`` of those that take at most two values."""
    blanks: dict[str, int]
    flagged: list[str]
    """The numbers and dates whose blanks have an indicator."""
    dates: dict[str, list[str]]
    categories: dict[str, Levels]
    texts: dict[str, Vocabulary]


def fit_encoding(
    table: CodedTable, title: str, n_absent: int, as_codes: bool, workspace: Workspace
) -> Encoding:
    """The encoding of these training rows. ``n_absent`` of them lack the whole view, which is no blank."""
    check_distinct(table.columns, title)
    empty_cells, counts = table.census()
    filled = table.shape[0] - empty_cells
    blanks = dict(zip(table.columns, (empty_cells - n_absent).tolist(), strict=True))
    numbers: list[tuple[float, Kind]] = []
    parts_of_dates: list[tuple[float, Kind]] = []
    flagged = []
    dates = {}
    categories = {}
    texts = {}
    for j, values in enumerate(_present_values(table, filled, workspace)):
        name, kind, levels, *_ = table.schema.columns[j]
        if kind is Kind.TEXT:
            texts[name] = fit_vocabulary(levels, counts[j], as_numbers=not as_codes)
        if kind is Kind.CATEGORY or (kind is Kind.TEXT and _mostly_repeats(counts[j])):
            categories[name] = fit_levels(levels, counts[j], blanks[name], as_codes)
        if kind is Kind.DATE:
            dates[name] = varying_parts(values)
            parts_of_dates += map(_median_and_kind, date_parts(values, dates[name]).T)
        if kind in PLAIN_NUMBERS:
            numbers.append(_median_and_kind(values))
        if kind not in WORDED and blanks[name] >= FEWEST_ROWS and filled[j]:
            flagged.append(name)
    numbers += parts_of_dates
    return Encoding(
        table=Schema(tuple(Column(column.name, column.kind) for column in table.schema)).to_plain(),
        as_codes=as_codes,
        sparse=bool(texts) if as_codes else _is_mostly_indicators(table, categories),
        fill=np.array([median for median, _ in numbers], np.float64),
        two_valued=[place for place, (_, kind) in enumerate(numbers) if kind is Kind.INDICATOR],
        blanks={name: count for name, count in blanks.items() if count},
        flagged=flagged,
        dates=dates,
        categories=categories,
        texts=texts,
    )


def _mostly_repeats(counts: np.ndarray) -> bool:
    return bool(counts[counts >= FEWEST_ROWS].sum() > REPEATED_SHARE * counts.sum())


def _is_mostly_indicators(table: CodedTable, categories: dict[str, Levels]) -> bool:
    indicators = sum(len(LevelCoder(levels).indicated) for levels in categories.values())
    width = table.shape[1] - len(categories) + indicators
    return width >= SPARSE_WIDTH and table.shape[1] <= SPARSE_SHARE * width


@np.errstate(invalid="ignore")  # infinities are refused when the table is encoded
def _median_and_kind(values: np.ndarray) -> tuple[float, Kind]:
    """The fill for a column's blanks, and what kind of number it is. An empty column is all zeros."""
    if not len(values):
        return 0.0, Kind.INDICATOR
    return float(np.median(values)), Kind.INDICATOR if are_indicators(values) else Kind.NUMBER


def _sample(block: np.ndarray, first_row: int, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values drawn from each column with its own chance, and the columns that they are from."""
    drawn = (np.random.default_rng(first_row).random((len(block), 1)) < shares) & ~np.isnan(block)
    return block[drawn], drawn.nonzero()[1].astype(np.min_scalar_type(len(shares)))


def _present_values(table: CodedTable, filled: np.ndarray, workspace: Workspace) -> Iterable[np.ndarray]:
    """Each column's values without its blanks. A table on disk gives each a seeded sample of its own."""
    if not lazy.is_lazy(table.cells):
        return (column[~np.isnan(column)] for column in table.cells.T)
    # A sample of whole rows could miss every value of a column that is mostly blank.
    shares = max(100, MEDIAN_CELLS // len(filled)) / np.maximum(filled, 1)
    samples = each_block(table.cells, _sample, shares, workspace=workspace)
    values, places = map(np.concatenate, zip(*samples, strict=True))
    ends = np.bincount(places, minlength=len(filled)).cumsum()
    return np.split(values[places.argsort()].astype(np.float64), ends[:-1])


def describe_encoding(encoding: Encoding) -> list[str]:
    """One line for each thing that is done to some of the table's columns."""
    as_codes, blanks = encoding["as_codes"], encoding["blanks"]
    levels = {name: len(LevelCoder(own).indicated) for name, own in encoding["categories"].items()}
    worded = encoding["categories"].keys() | encoding["texts"].keys()
    unmarked = blanks.keys() - worded - set(encoding["flagged"])
    done: dict[str, Mapping[str, object]] = {
        "categories, compared by level" if as_codes else "one-hot encoded": levels,
        "dates": {name: ", ".join(parts) for name, parts in encoding["dates"].items()},
        "text, as hashed words" if as_codes else "text, as components of hashed words": {
            name: len(own["buckets"]) if own["basis"] is None else own["basis"].shape[1]
            for name, own in encoding["texts"].items()
        },
        "blanks taken as a level": {name: blanks[name] for name in levels if name in blanks},
        "blanks marked, and imputed with the training median": {
            name: blanks[name] for name in encoding["flagged"]
        },
        "blanks imputed with the training median": {
            name: blanks[name] for name in blanks if name in unmarked
        },
    }
    return [
        f"{title}: {listing(f'{name} ({detail})' for name, detail in columns.items())}"
        for title, columns in done.items()
        if columns
    ]
