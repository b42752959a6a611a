"""Folds and hold-outs that train on the past and test on the future.

Rows of one time are never parted. A row whose time is NaN always trains. So does the earliest row of a
class that the past lacks, as a model must know every class that it is scored on.
"""

import numpy as np

from rkmflow.rows.folds import Fold

TESTED_SHARE = 0.5
"""Folds test this later part of the rows, so that even the first trains on many."""


def forward_folds(times: np.ndarray, count: int, classes: np.ndarray | None = None) -> list[Fold]:
    """At most ``count`` folds, each of which tests one period. None if the rows have only one time.

    >>> [(train.tolist(), test.tolist()) for train, test in forward_folds(np.array([4.0, 1, 2, 3]), 2)]
    [([1, 2], [3]), ([1, 2, 3], [0])]
    """
    starts = _starts(times, 1 - TESTED_SHARE * np.arange(count, 0, -1) / count)
    if not len(starts):
        return []
    periods = np.where(_tested_from(starts[0], times, classes), np.searchsorted(starts, times, "right"), 0)
    return [(np.flatnonzero(periods < p), np.flatnonzero(periods == p)) for p in np.unique(periods) if p]


def latest_rows(times: np.ndarray, fraction: float, classes: np.ndarray | None = None) -> np.ndarray:
    """A mask of about the latest ``fraction`` of the rows. It is empty if they have only one time."""
    starts = _starts(times, np.array([1 - fraction]))
    return _tested_from(starts[0], times, classes) if len(starts) else np.zeros(len(times), bool)


def _starts(times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The distinct times that have most nearly these shares of the rows before them."""
    distinct, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(distinct) < 2:
        return distinct[:0]
    before = np.cumsum(counts)[:-1] / counts.sum()
    return np.unique([distinct[1 + np.abs(before - share).argmin()] for share in shares])


def _tested_from(start: float, times: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    later = times >= start
    if classes is not None:
        for lacking in np.setdiff1d(classes[later], classes[~later]):
            members = np.flatnonzero(classes == lacking)
            later[members[times[members].argmin()]] = False
    return later
