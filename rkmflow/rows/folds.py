"""Seeded folds, hold-outs and samples that keep each stratum's share and each group whole.

Strata are codes from 0: the classes, or bins of a numeric target.
"""

import math

import numpy as np

from rkmflow.advice import either, setting
from rkmflow.errors import InputError

Fold = tuple[np.ndarray, np.ndarray]
"""The ascending training rows and test rows."""

NEVER = -1
"""The part of a row that always trains, because some training set would otherwise lack its class."""
PLACED_ONE_BY_ONE = 1000
"""The largest groups are placed one at a time. The rest are small enough to be dealt in bulk."""
MOST_BINS = 5
FEWEST_IN_A_BIN = 10


def number_strata(values: np.ndarray) -> np.ndarray:
    """Each row's bin, among a few equally full ones of a numeric target or of its first column."""
    first = np.asarray(values, dtype=np.float64).reshape(len(values), -1)[:, 0]
    bins = min(MOST_BINS, max(len(first) // FEWEST_IN_A_BIN, 1))
    edges = np.quantile(first, np.arange(1, bins) / bins)
    return np.unique(np.searchsorted(edges, first), return_inverse=True)[1]


def make_folds(strata: np.ndarray, count: int, seed: int, groups: np.ndarray | None = None) -> list[Fold]:
    """At most ``count`` folds. Each trains on every stratum, so a class's only row or group is never tested.

    >>> [test.tolist() for _, test in make_folds(np.array([0, 0, 1, 1, 2]), 2, seed=0)]
    [[0, 2], [1, 3]]
    """
    codes = _group_codes(groups)
    if codes is None:
        parts = _deal_rows(strata, count, seed)
    else:
        parts = _deal_groups(strata, codes, np.full(count, 1 / count), seed)
        for part in range(count):
            _keep_every_stratum(parts, part, strata, codes)
    used = np.unique(parts[parts != NEVER])
    if not len(used):
        raise _nothing_to_hold_out(codes)
    return [(np.flatnonzero(parts != part), np.flatnonzero(parts == part)) for part in used]


def hold_out(strata: np.ndarray, fraction: float, seed: int, groups: np.ndarray | None = None) -> np.ndarray:
    """A mask of about ``fraction`` of each stratum. Every stratum keeps a row outside it."""
    codes = _group_codes(groups)
    if codes is None:
        held = _choose(strata, _quotas(np.bincount(strata), fraction), seed)
    else:
        parts = _deal_groups(strata, codes, np.array([1 - fraction, fraction]), seed)
        _keep_every_stratum(parts, 1, strata, codes)
        held = parts == 1
    if not held.any():
        raise _nothing_to_hold_out(codes)
    return held


def stratified_sample(strata: np.ndarray, size: int, seed: int, least: int = 2) -> np.ndarray:
    """About ``size`` ascending rows, in the strata's proportions but with ``least`` of each that has them.

    ``least`` falls as far as 1 to keep within ``size``, which only more strata than that can exceed.
    """
    if size >= len(strata):
        return np.arange(len(strata))
    counts = np.bincount(strata)
    floor = np.minimum(counts, np.clip(size // np.count_nonzero(counts), 1, least))
    rest, spare = counts - floor, size - floor.sum()
    quotas = floor + _quotas(rest, spare / rest.sum()) if spare > 0 else floor
    return np.flatnonzero(_choose(strata, quotas, seed))


def _group_codes(groups: np.ndarray | None) -> np.ndarray | None:
    """Codes from 0, or None if no two rows share a group."""
    if groups is None:
        return None
    distinct, codes = np.unique(groups, return_inverse=True)
    return codes if len(distinct) < len(codes) else None


def _nothing_to_hold_out(codes: np.ndarray | None) -> InputError:
    if codes is None:
        return InputError(
            "There is one row in each class, so none can be held out: testing needs a class with at least "
            "two rows. Add more rows."
        )
    off = either(setting("keep_together", False), "keep_together=False in train and compare")
    return InputError(
        f"None of the {codes.max() + 1} group(s) can be held out, since training would then lack a class. "
        f"Each class needs more than one group: give finer groups, or split by row with {off}."
    )


def _quotas(counts: np.ndarray, fraction: float) -> np.ndarray:
    """Each stratum's share rounded down, then the rest by largest remainder. None gives up its last row."""
    shares = counts * fraction
    most = np.maximum(counts - 1, 0)
    quotas = np.minimum(np.floor(shares + 1e-9).astype(np.int64), most)
    spare = math.ceil(counts.sum() * fraction - 1e-6) - quotas.sum()
    order = np.argsort(quotas - shares, kind="stable")
    quotas[order[quotas[order] < most[order]][: max(spare, 0)]] += 1
    return quotas


def _choose(strata: np.ndarray, quotas: np.ndarray, seed: int) -> np.ndarray:
    """A seeded mask that holds each stratum's quota of its rows."""
    random = np.random.default_rng(seed)
    chosen = np.empty(len(strata), bool)
    for stratum, quota in enumerate(quotas):
        members = strata == stratum
        own = np.arange(np.count_nonzero(members)) < quota
        random.shuffle(own)
        chosen[members] = own
    return chosen


def _deal_rows(strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's part, as the shuffled rows of one stratum after another are dealt in turn."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
    dealt = dealt[np.bincount(strata)[strata[dealt]] > 1]
    parts = np.full(len(strata), NEVER, dtype=np.int32)
    parts[dealt] = np.arange(len(dealt)) % count
    return parts


def _deal_groups(strata: np.ndarray, codes: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Each row's part, such that part p has about ``shares[p]`` of every stratum."""
    from scipy import sparse

    random = np.random.default_rng(seed)
    members = sparse.csr_array((np.ones(len(codes)), (codes, strata)))  # groups by strata
    sizes = np.bincount(codes)
    totals = np.maximum(np.bincount(strata), 1)
    wanted = np.outer(shares, totals)
    filled = np.zeros((len(shares), len(totals)))
    parts = np.full(len(sizes), NEVER, dtype=np.int32)
    alone = np.bincount(members.indices, minlength=len(totals)) == 1
    free = np.flatnonzero(members @ alone == 0)
    # Large groups go first, while there is room for them. The jitter gives each seed its own split.
    order = free[np.argsort(-sizes[free] * random.uniform(0.5, 1.5, len(free)))]

    for turn, group in enumerate(order[:PLACED_ONE_BY_ONE]):
        own = slice(members.indptr[group], members.indptr[group + 1])
        present, counts = members.indices[own], members.data[own]
        fullness = (filled[:, present] + counts / 2) / wanted[:, present] @ (counts / totals[present])
        empty = ~filled.any(axis=1)
        if empty.sum() >= len(order) - turn:  # the last groups must reach the parts that have none
            fullness[~empty] = np.inf
        parts[group] = np.lexsort((filled.sum(axis=1) / shares, fullness))[0]
        filled[parts[group], present] += counts

    small = random.permutation(order[PLACED_ONE_BY_ONE:])
    held = members[small]  # its own argmax would loop over the groups in Python
    by_share = np.lexsort(
        (-held.data / totals[held.indices], np.repeat(np.arange(len(small)), np.diff(held.indptr)))
    )
    commonest = held.indices[by_share[held.indptr[:-1]]]
    for stratum in np.unique(commonest):
        own_groups = small[commonest == stratum]
        room = np.cumsum(np.maximum(wanted[:, stratum] - filled[:, stratum], 1e-9))
        middles = (np.cumsum(sizes[own_groups]) - sizes[own_groups] / 2) / sizes[own_groups].sum()
        parts[own_groups] = np.searchsorted(room / room[-1], middles)
    return parts[codes]


def _keep_every_stratum(parts: np.ndarray, tested: int, strata: np.ndarray, codes: np.ndarray) -> None:
    """Where one part holds all of a stratum, one of its groups goes back to training."""
    for stratum in np.setdiff1d(strata, strata[parts != tested]):
        members = strata == stratum
        if (parts[members] == tested).all():
            parts[codes == codes[members.argmax()]] = NEVER
