"""Whether a dataset is split by time."""

import numpy as np

from rkmflow.advice import setting
from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.rows.forward import latest_rows

IN_ORDER = 0.98
"""Rows are in time order if this share of the changes from one row's time to the next go the same way."""
FEWEST_TIMES = 4
"""A date column with fewer values names batches, and says little about the future."""
MOST_BLANK = 0.1
LATER_SHARE = 0.3
LATER_SHARES = (0.1, 0.6)
"""Rows of one time are never parted, so the latest rows' share may miss its aim, within this range."""
KNOWN_CLASS_SHARE = 0.9
"""More than this share of the latest rows must be of a class that the past has."""


def splits_by_time(dataset: Dataset, groups: np.ndarray | None, classes: np.ndarray | None) -> bool:
    """Whether the caller asked for it, or the rows are in time order and nothing speaks against it."""
    if dataset.times is None:
        return False
    if dataset.time_stated:
        if not latest_rows(dataset.times, 0.5).any():
            raise InputError(
                f"In {dataset.name}, {time_title(dataset)} has one value at most, so no rows are "
                f"later than others. Name another column, or set {setting('data.time', False)}."
            )
        return True
    if not has_a_future(dataset, classes):
        return False
    steps = np.diff(dataset.times[~np.isnan(dataset.times)])
    rising = np.mean(steps[steps != 0] > 0)
    if max(rising, 1 - rising) < IN_ORDER:
        return False
    # A split by time would test a group on what its own earlier rows taught.
    return groups is None or np.array_equal(earliest_of_group(dataset.times, groups), dataset.times, True)


def has_a_future(dataset: Dataset, classes: np.ndarray | None) -> bool:
    """Whether a column that the user did not name divides the rows into a usable past and future."""
    times = dataset.times
    if times is None:
        return False
    blank = np.isnan(times)
    if blank.mean() > MOST_BLANK or len(np.unique(times[~blank])) < FEWEST_TIMES:
        return False
    later = latest_rows(times, LATER_SHARE)
    least, most = LATER_SHARES
    if not least <= later.mean() <= most:
        return False
    if classes is None:
        return True
    # Classes that were collected one after another cannot be learned from the past.
    known_share = np.isin(classes[later], classes[~later]).mean()
    return len(np.unique(classes[later])) > 1 and known_share > KNOWN_CLASS_SHARE


def earliest_of_group(times: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the earliest time in its group."""
    codes = np.unique(groups, return_inverse=True)[1]
    earliest = np.full(codes.max() + 1, np.nan)
    np.fmin.at(earliest, codes, times)
    return earliest[codes]


def time_title(dataset: Dataset) -> str:
    return f"the time in '{dataset.time_name}'" if dataset.time_name else "the time"


def time_note(dataset: Dataset, classes: np.ndarray | None) -> str:
    note = f"every split and fold trains on the past, by {time_title(dataset)}"
    if not dataset.time_stated:
        note += f", as the rows are in that order ({setting('data.time', False)} splits at random)"
    times = np.asarray(dataset.times)
    if blanks := np.isnan(times).sum():
        note += f"; {blanks:,} row(s) without a time always train"
    if (latest_rows(times, 0.5) != latest_rows(times, 0.5, classes)).any():
        note += "; the first row of a class that appears late always trains"
    return note
