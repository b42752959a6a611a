"""Copies that need not be equal: they may lack different views, or differ in a column such as a source."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Block, dense
from rkmflow.rows.duplicates.equal import originals
from rkmflow.rows.duplicates.sets import SAMPLE_CELLS, EqualRows, disagreement
from rkmflow.rows.groups import merge_groups
from rkmflow.rows.hashes import ABSENT, cell_hashes, joined_hashes, rounded
from rkmflow.rows.view import sample_rows

Columns = Mapping[int, Sequence[int]]
"""Some columns of each view, by position."""

MOST_VIEW_SETS = 32
MOST_DIFFERING = 3
"""Copies may differ in this many columns, and in at most a quarter of them."""
_FULLEST_COLUMNS = 500
_NARROW = 24
"""Up to this many columns, each is left out in turn. Beyond it random halves are enough."""
_HALVES = 16


@dataclass(frozen=True)
class HashedRows:
    """Rows of several views, which may be too many to hold."""

    hashes: np.ndarray
    """Of shape (rows, views), as `rounded_hashes` gives them."""
    labels: np.ndarray
    """Classes or numbers."""
    take: Callable[[np.ndarray], Block]
    """Gives ascending rows as numbers."""
    hashes_without: Callable[[Columns], np.ndarray]
    """Gives ``hashes`` with some columns left out."""


@dataclass(frozen=True)
class Copies:
    groups: np.ndarray | None = None
    """Codes that join each row to its copies. None if there are none."""
    differing: Columns = field(default_factory=dict)
    """The columns in which copies differ."""
    coincidences: int = 0
    """The number of other rows that equal an earlier one, and are taken for different samples."""
    mixed: bool = False
    """Whether some rows that are joined have different labels, and so may be no copies."""


def find_copies(rows: HashedRows) -> Copies:
    """The rows that stand for the same sample."""
    first = rows.labels.reshape(len(rows.labels), -1)[:, 0]
    labels = np.unique(rounded(first) if first.dtype.kind == "f" else first, return_inverse=True)[1]
    groups = _same_in_shared_views(rows.hashes, labels, rows.take)

    differing = _differing_columns(rows, labels)
    if differing:
        loose = _same_in_shared_views(rows.hashes_without(differing), labels, _without(rows.take, differing))
        wider = merge_groups(groups, loose)
        assert wider is not None
        if wider.max() < groups.max():
            groups = wider
        else:
            differing = {}
    firsts = np.unique(groups, return_index=True)[1]
    if len(firsts) == len(groups):
        return Copies()
    coincidences = len(firsts) - len(np.unique(joined_hashes(rows.hashes[firsts].T)))
    return Copies(groups, differing, coincidences, bool((labels != labels[firsts[groups]]).any()))


def _same_in_shared_views(
    hashes: np.ndarray, labels: np.ndarray, take: Callable[[np.ndarray], Block]
) -> np.ndarray:
    """Codes that join rows which are copies in every view that both have."""
    present = hashes != ABSENT
    everything = np.arange(len(hashes))
    links = [_originals_in(np.arange(hashes.shape[1]), everything, hashes, labels, take)]
    for views in _shared_views(present):
        rows = np.flatnonzero(present[:, views].all(axis=1))
        rows = rows[_never_in_conflict(joined_hashes(hashes[rows][:, views].T), hashes[rows])]
        if len(rows):
            links.append(_originals_in(views, rows, hashes, labels, take))
    if len(links) == 1 and np.array_equal(links[0], everything):
        return everything
    groups = merge_groups(*links)
    assert groups is not None
    return groups


def _originals_in(
    views: np.ndarray,
    rows: np.ndarray,
    hashes: np.ndarray,
    labels: np.ndarray,
    take: Callable[[np.ndarray], Block],
) -> np.ndarray:
    """Each row's original, judging only these rows and only by these views."""

    def cells(some: np.ndarray) -> np.ndarray:
        block = take(rows[some])
        return _fullest_columns([block[v] for v in views])

    found = np.arange(len(hashes))
    found[rows] = rows[originals(EqualRows(joined_hashes(hashes[rows][:, views].T), labels[rows], cells))]
    return found


def _shared_views(present: np.ndarray) -> list[np.ndarray]:
    """The sets of views that two rows which lack different views can have in common, commonest first."""
    if present.all():
        return []
    patterns, counts = np.unique(present, axis=0, return_counts=True)
    pairs: Counter[tuple[int, ...]] = Counter()
    for first, second in itertools.combinations(np.argsort(-counts)[:MOST_VIEW_SETS], 2):
        pairs[tuple(np.flatnonzero(patterns[first] & patterns[second]))] += counts[first] * counts[second]
    return [np.array(views) for views, _ in pairs.most_common(MOST_VIEW_SETS) if views]


def _never_in_conflict(keys: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Which rows agree with all rows of their key in every view that they have. A shop's customers do not."""
    sets = np.unique(keys, return_inverse=True)[1]
    conflict = np.zeros(sets.max() + 1, bool)
    for view in hashes.T:
        having = view != ABSENT
        some_value = np.zeros(len(conflict), np.uint64)
        some_value[sets[having]] = view[having]
        conflict[sets[having & (view != some_value[sets])]] = True
    return ~conflict[sets]


def _fullest_columns(block: Block) -> np.ndarray:
    """The rounded values of each view's fullest columns, side by side."""
    kept = []
    for view in block:
        fullest = np.argsort(-np.ravel((view != 0).sum(axis=0)), kind="stable")[:_FULLEST_COLUMNS]
        kept.append(rounded(dense(view[:, fullest])))
    return np.hstack(kept)


def _without(take: Callable[[np.ndarray], Block], columns: Columns) -> Callable[[np.ndarray], Block]:
    def take_the_rest(rows: np.ndarray) -> Block:
        block = take(rows)
        for v, own in columns.items():
            block[v] = block[v].copy()
            block[v][:, own] = 0
        return block

    return take_the_rest


def _differing_columns(rows: HashedRows, labels: np.ndarray) -> Columns:
    """The few columns in which many pairs of rows differ that agree in all else, and in their labels."""
    widths = [0 if sparse.issparse(view) else view.shape[1] for view in rows.take(np.arange(1))]
    if sum(widths) < 3:
        return {}
    sample = sample_rows(len(labels), max(SAMPLE_CELLS // 2 // sum(widths), 100), seed=0)
    block = rows.take(sample)
    cells = cell_hashes(
        rounded(np.hstack([view for view, width in zip(block, widths, strict=True) if width]))
    )
    of_sparse_views = rows.hashes[sample][:, np.equal(widths, 0)].sum(axis=1)
    pairs = _pairs_that_differ_little(cells, of_sparse_views)
    ranked = sorted(pairs, key=lambda columns: -len(pairs[columns]))
    if not ranked:
        return {}
    # In a full factorial design, or a small discrete table, every column has such pairs.
    if len(ranked) > 1 and len(pairs[ranked[0]]) < 2 * len(pairs[ranked[1]]):
        return {}
    first, second = labels[sample][np.array(sorted(pairs[ranked[0]])).T]
    by_chance = len(first) * disagreement(labels)
    if by_chance < 4 or np.count_nonzero(first != second) > by_chance / 5:
        return {}
    starts = np.cumsum([0, *widths])
    found: dict[int, list[int]] = {}
    for column in ranked[0]:
        v = int(np.searchsorted(starts, column, "right")) - 1
        found.setdefault(v, []).append(int(column - starts[v]))
    return found


def _pairs_that_differ_little(
    cells: np.ndarray, of_other_views: np.ndarray
) -> dict[tuple[int, ...], set[tuple[int, int]]]:
    """Pairs of rows, by the columns in which they differ. They are neighbours when sorted by the others."""
    width = cells.shape[1]
    allowed = int(np.clip(width // 4, 1, MOST_DIFFERING))
    whole, distinct = np.unique(cells.sum(axis=1) + of_other_views, return_index=True)
    cells = cells[distinct]
    left_out = list(np.eye(width, dtype=bool)) if width <= _NARROW else []
    if allowed > 1:
        left_out += list(np.random.default_rng(0).random((_HALVES, width)) < 0.5)
    pairs: dict[tuple[int, ...], set[tuple[int, int]]] = {}
    for columns in left_out:
        keys = whole - cells[:, columns].sum(axis=1)
        order = np.argsort(keys, kind="stable")
        neighbours = np.flatnonzero(np.diff(keys[order]) == 0)
        first, second = order[neighbours], order[neighbours + 1]
        differ = cells[first] != cells[second]
        for pair in np.flatnonzero(differ.sum(axis=1) <= allowed)[:2000]:
            own = tuple(np.flatnonzero(differ[pair]).tolist())
            pairs.setdefault(own, set()).add((distinct[first[pair]], distinct[second[pair]]))
    return pairs
