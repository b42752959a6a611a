"""Which rows belong together: copies of one another, and groups that overlap."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Block, dense
from rkmflow.rows.hashes import block_hashes as block_hashes
from rkmflow.rows.hashes import joined_hashes as joined_hashes

UNLIKELY = 0.1
"""A repeat is no accident if chance would give its row fewer equals than this."""
CROWD = 20
"""More equal rows than this may be one common state, such as "no activity", that many samples share."""
SAMPLE_ROWS, SAMPLE_CELLS, SAMPLE_COLUMNS = 2000, 2**20, 500


def merge_groups(*groupings: np.ndarray | None) -> np.ndarray | None:
    """Codes from 0 that keep together whatever any of the groupings does. None if none is given.

    >>> merge_groups(np.array(["a", "a", "b", "c"]), None, np.array([1, 2, 2, 3])).tolist()
    [0, 0, 0, 1]
    """
    from scipy.sparse.csgraph import connected_components

    leaders = []
    for grouping in groupings:
        if grouping is not None:
            _, firsts, codes = np.unique(grouping, return_index=True, return_inverse=True)
            leaders.append(firsts[codes])
    if not leaders:
        return None
    count = len(leaders[0])
    links = np.tile(np.arange(count), len(leaders)), np.concatenate(leaders)
    graph = sparse.coo_array((np.ones(len(links[0]), bool), links), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def copies(hashes: np.ndarray, take: Callable[[np.ndarray], Block], strata: np.ndarray) -> np.ndarray | None:
    """Group codes that join each row to its copies, or None if there are none.

    Among few discrete values, different samples are often equal by chance, and those are not copies.
    ``take`` gives ascending rows as numbers. It is called only if some rows are equal.
    """
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, firsts, sets, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    repeated, count = np.flatnonzero(sizes > 1), len(hashes)
    random = np.random.default_rng(0)  # what counts as a copy is a fact of the data, whatever the seed
    width = sum(view.nnz if sparse.issparse(view) else view.size for view in take(firsts[repeated[:1]]))
    limit = int(np.clip(SAMPLE_CELLS // max(width, 1), 100, SAMPLE_ROWS))
    reference = random.choice(count, min(count, limit), replace=False)
    # The largest sets are always looked at, since a wrong verdict on one moves the most rows.
    looked_at = repeated[np.lexsort((random.random(len(repeated)), -sizes[repeated].clip(CROWD)))[:limit]]
    rows, places = np.unique(np.concatenate([reference, firsts[looked_at]]), return_inverse=True)
    cells = _telling_columns(take(rows))
    usual, equal = cells[places[: len(reference)]], cells[places[len(reference) :]]

    matches = _matches(equal, usual)
    unlikely = _expected_equals(matches, len(usual), count) < UNLIKELY
    by_chance = _expected_equals(_matches(usual, usual), len(usual), count)
    expected = count * np.where(by_chance < UNLIKELY, by_chance, 0).mean()
    found = (sizes[looked_at] * unlikely).sum() * sizes[repeated].sum() / sizes[looked_at].sum()
    if found <= 3 * expected:
        return None

    copied = (sizes > 1) & (unlikely.mean() > 0.5)
    own_matches = np.bincount(sets[reference], minlength=len(sizes))[looked_at]
    ordinary_values = (matches > own_matches[:, None]).all(axis=1)
    mixed_labels = np.bincount(sets, strata != strata[firsts[sets]])[looked_at] > 0
    copied[looked_at] = unlikely & ~((sizes[looked_at] > CROWD) & (ordinary_values | mixed_labels))
    return np.where(copied[sets], firsts[sets], np.arange(count)) if copied.any() else None


def _telling_columns(block: Block) -> np.ndarray:
    """Each view's fullest columns, side by side."""
    kept = []
    for view in block:
        fullest = np.argsort(-np.ravel((view != 0).sum(axis=0)), kind="stable")[:SAMPLE_COLUMNS]
        kept.append(dense(view[:, fullest]))
    return np.hstack(kept)


def _matches(rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """For each cell, how many reference rows have its value in its column. Gaps match gaps."""
    pairs = zip(np.sort(reference, axis=0).T, rows.T, strict=True)
    counts = [np.searchsorted(known, x, "right") - np.searchsorted(known, x) for known, x in pairs]
    return np.column_stack(counts)


def _expected_equals(matches: np.ndarray, sampled: int, count: int) -> np.ndarray:
    """n prod_j p_j, the equals that a row would have if columns were independent."""
    return count * np.exp(np.log(np.maximum(matches - 1, 1) / sampled).sum(axis=1))
