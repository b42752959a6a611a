"""Which equal rows are copies. Among few discrete values, different samples are often equal by chance.

Each test looks for one trace that copying leaves and independent draws do not. It returns each row's
original, which is the row itself unless it is a copy. The next test sees only the originals.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc

from rkmflow.rows.duplicates.resampling import was_resampled
from rkmflow.rows.duplicates.sets import MOST_CLASSES, EqualRows, disagreement
from rkmflow.rows.hashes import block_hashes

SIGNIFICANCE = 1e-4
EXCESS = 3
"""Repeats count as copies only where there are this many times more than chance would give."""
UNLIKELY = 0.1
"""A repeat is no accident if chance would give its row fewer equals than this."""
ALL_BUT_IMPOSSIBLE = 0.002
"""Below this, not even columns that depend on one another explain a repeat."""
CROWD = 20
"""More equal rows than this may be one common state, such as "no activity", that many samples share."""
FEWEST_SETS = 16
"""A table of fewer distinct rows is a balanced design, however regularly they recur."""
MOSTLY = 0.7
"""The share of distinct rows that must repeat k times. Some copies may have been deleted since."""
MANY_VALUES = 20
RUN = 12
"""The number of consecutive rows by which a pasted block is recognised."""


def originals(rows: EqualRows) -> np.ndarray:
    """For each row, the first row of which it is a copy, or else itself."""
    found = np.arange(len(rows))
    left = found.copy()
    for test in (_multiples, _pasted_blocks, _unlikely, _unlikely_with_labels, _resampled):
        own = rows.take(left)
        if len(own.sizes) == len(own):
            break
        earlier = np.arange(len(rows))
        earlier[left] = left[test(own)]
        found = earlier[found]
        left = np.unique(found)
    return found


def _multiples(rows: EqualRows) -> np.ndarray:
    """A table or class that was repeated k times holds each of its rows a multiple of k times."""
    labelled = rows.with_labels()
    factors = np.ones(len(labelled.sizes), np.intp)
    if len(labelled.sizes) >= FEWEST_SETS:
        factors[:] = _common_factor(labelled.sizes)
    classes = [np.unique(labelled.sets[members]) for members in rows.classes()]
    by_class = [_common_factor(labelled.sizes[sets]) for sets in classes]
    if 1 in by_class or factors[0] > 1:
        for sets, factor in zip(classes, by_class, strict=True):
            factors[sets] = np.maximum(factor, factors[sets])
    # Equal rows are interchangeable, so it does not matter which of them are taken for one another's copies.
    order = np.argsort(labelled.sets, kind="stable")
    sets = labelled.sets[order]
    starts = (np.cumsum(labelled.sizes) - labelled.sizes)[sets]
    distinct = np.maximum(labelled.sizes // factors, 1)[sets]
    found = np.empty(len(rows), np.intp)
    found[order] = order[starts + (np.arange(len(rows)) - starts) % distinct]
    return found


def _common_factor(sizes: np.ndarray) -> int:
    """The largest number that divides most of the sizes, and more of them than it would by chance."""
    values, counts = np.unique(sizes, return_counts=True)
    for factor in sorted({*range(2, 11), *values[:10].tolist()} - {1}, reverse=True):
        divided = counts[values % factor == 0].sum()
        if divided >= MOSTLY * len(sizes) and bdtrc(divided - 1, len(sizes), 1 / factor) < SIGNIFICANCE:
            return factor
    return 1


def _pasted_blocks(rows: EqualRows) -> np.ndarray:
    """A pasted block repeats a run of rows in their order, labels and all."""
    found = np.arange(len(rows))
    labelled = rows.with_labels()
    if len(labelled.sizes) < FEWEST_SETS:
        return found
    starts, earlier = _repeated_runs(labelled)
    if 2 * len(starts) < len(_repeated_runs(rows)[0]):
        return found  # a design that was measured again: the same runs, with other labels
    for offset in range(RUN):
        np.minimum.at(found, starts + offset, earlier + offset)
    while (found[found] != found).any():
        found = found[found]
    return found


def _repeated_runs(rows: EqualRows) -> tuple[np.ndarray, np.ndarray]:
    """The starts of the runs that repeat an earlier one beyond chance, and the starts of those."""
    if len(rows) < 2 * RUN:
        return np.arange(0), np.arange(0)
    hashes = block_hashes(sliding_window_view(rows.sets, RUN))
    _, firsts, runs = np.unique(hashes, return_index=True, return_inverse=True)
    surprise = -np.log(rows.sizes[rows.sets] / len(rows))
    surprise[1:][np.diff(rows.sets) == 0] = 0  # in a sorted table, the same row again is no surprise
    beyond_chance = sliding_window_view(surprise, RUN).sum(axis=1) > np.log(len(rows) ** 2 / SIGNIFICANCE)
    starts = np.flatnonzero(beyond_chance & (firsts[runs] < np.arange(len(runs))))
    return starts, firsts[runs[starts]]


def _unlikely(rows: EqualRows) -> np.ndarray:
    """A row that is unlikely to be drawn twice, given how common each of its values is, was copied."""
    count = len(rows)
    sizes = rows.sizes
    size = rows.sample_size
    repeated = np.flatnonzero(sizes > 1)
    if not len(repeated):
        return np.arange(count)
    random = np.random.default_rng(0)  # what counts as a copy is a fact of the data, whatever the seed
    reference = random.choice(count, min(count, size), replace=False)
    # The largest sets are always examined, since a wrong verdict on one moves the most rows.
    examined = repeated[np.lexsort((random.random(len(repeated)), -sizes[repeated].clip(CROWD)))[:size]]
    needed, places = np.unique(np.concatenate([reference, rows.firsts[examined]]), return_inverse=True)
    cells = rows.cells(needed)
    usual, equal = cells[places[: len(reference)]], cells[places[len(reference) :]]

    usual_matches = _matches(usual, usual)
    matches = _matches(equal, usual)
    # In a column of measurements, a value that only one set has is rare however large the set is.
    n_values = (1 / usual_matches).sum(axis=0)
    measured = n_values > max(len(np.unique(rows.sets[reference])) / 2, MANY_VALUES)
    own_matches = np.bincount(rows.sets[reference], minlength=len(sizes))[examined, None]
    others = matches - np.where(measured, own_matches, 1)
    expected_equals = _expected_equals(others, len(usual), count)
    unlikely = expected_equals < UNLIKELY
    conflicts = np.bincount(rows.sets, rows.labels != rows.labels[rows.firsts[rows.sets]])[examined]

    # Columns that depend on one another make equals likelier. So the merely unlikely repeats must exceed
    # chance, be no mere tail of the likely ones, and mostly agree in their labels.
    by_chance = _expected_equals(usual_matches - 1, len(usual), count)
    expected = count * np.where(by_chance < UNLIKELY, by_chance, 0).mean()
    share = sizes[examined][unlikely].sum() / sizes[examined].sum()
    conflicts_by_chance = (sizes[examined][unlikely] - 1).sum() * disagreement(rows.labels)
    if share * sizes[repeated].sum() <= EXCESS * expected:
        return np.arange(count)
    if share < 0.2 or conflicts[unlikely].sum() > 0.6 * conflicts_by_chance:
        unlikely = expected_equals < ALL_BUT_IMPOSSIBLE

    commonest_values = (matches < usual_matches.max(axis=0)).sum(axis=1) <= 1
    commonest_values &= (others > 0).all(axis=1)
    common_state = (sizes[examined] > CROWD) & (commonest_values | (conflicts > 0))
    copied = np.full(len(sizes), unlikely.mean() > 0.5)
    copied[examined] = unlikely & ~common_state
    return np.where(copied[rows.sets], rows.firsts[rows.sets], np.arange(count))


def _unlikely_with_labels(rows: EqualRows) -> np.ndarray:
    """A measured label can identify a row whose columns do not."""
    if len(np.unique(rows.labels)) <= MOST_CLASSES:
        return np.arange(len(rows))
    return _unlikely(rows.with_labels())


def _matches(cells: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """For each cell, how many reference rows have its value in its column. Blanks match blanks."""
    pairs = zip(np.sort(reference, axis=0).T, cells.T, strict=True)
    counts = [np.searchsorted(known, x, "right") - np.searchsorted(known, x) for known, x in pairs]
    return np.column_stack(counts)


def _expected_equals(matches: np.ndarray, sampled: int, count: int) -> np.ndarray:
    """n prod_j p_j, the equals that a row would have if columns were independent."""
    return count * np.exp(np.log(np.maximum(matches, 1) / sampled).sum(axis=1))


def _resampled(rows: EqualRows) -> np.ndarray:
    """Where rows were copied at random, nothing tells a copy from a coincidence, so all equal rows count."""
    return rows.firsts[rows.sets] if was_resampled(rows) else np.arange(len(rows))
