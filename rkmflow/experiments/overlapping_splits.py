"""Intervals and paired tests on one dataset, whose splits share training rows and so are not independent.

The variance of a mean over J splits is taken as s^2 (1 / J + n_test / n_train), where s^2 is the variance
between the splits (Nadeau and Bengio, Machine Learning 52, 2003). ``test_share`` is n_test / n.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtr, stdtrit

from rkmflow.experiments.intervals import LEVEL, variance

_UPPER_TAIL = (1 + LEVEL) / 2


class Difference(NamedTuple):
    """A mean difference, its 95% interval, and the two-sided p for its being zero."""

    mean: float
    low: float
    high: float
    p: float


def _overlap(splits: int, test_share: float) -> float:
    return 1 / splits + test_share / (1 - test_share)


def mean_interval(
    scores: ArrayLike, intervals: Sequence[Sequence[float] | None], test_share: float
) -> tuple[float, float] | None:
    """A 95% interval for the mean score, from each split's score and its own interval over its test rows.

    A few splits estimate s^2 poorly, and may even agree exactly. So it is held to at least what drawing the
    test rows alone would give, and the interval keeps the lopsided shape of the splits' own.
    """
    scores = np.asarray(scores, float)
    if len(scores) == 1:
        return None if intervals[0] is None else (intervals[0][0], intervals[0][1])
    mean, between = float(scores.mean()), float(scores.var(ddof=1))
    overlap = _overlap(len(scores), test_share)
    if any(own is None for own in intervals) or not np.ptp(bounds := np.array(intervals), axis=1).any():
        return _t_test(mean, between * overlap, len(scores) - 1)[1:3]
    low, high = bounds.mean(axis=0)
    of_rows = ((high - low) / 2 / ndtri(_UPPER_TAIL)) ** 2
    factor = np.sqrt(overlap * max(between / of_rows, 1 - test_share))
    return float(mean - factor * (mean - low)), float(mean + factor * (high - mean))


def corrected_t_test(
    differences: ArrayLike, test_share: float, counted_rows: float | None = None
) -> Difference:
    """The corrected resampled t-test, on two models' differences in score over the same splits.

    For a score that counts rows, give the number of test rows. Such scores often tie from split to split, yet
    a difference d means that a share |d| of the rows disagree, which puts a floor under the variance.
    """
    differences = np.asarray(differences, float)
    mean, between = float(differences.mean()), float(differences.var(ddof=1))
    if counted_rows:
        between = max(between, abs(mean) * (1 - abs(mean)) / counted_rows * (1 - test_share))
    return _t_test(mean, between * _overlap(len(differences), test_share), len(differences) - 1)


def paired_on_rows(difference: float, influences: np.ndarray) -> Difference:
    """For a single split: a paired t-test from the differences in each row's or group's influence.

    It is about these two fitted models, and knows nothing of how they would vary with the training rows.
    """
    return _t_test(difference, variance(influences), len(influences) - 1)


def _t_test(mean: float, spread: float, freedom: int) -> Difference:
    mean = round(mean, 10)  # equal scores can differ in the last bit
    if not spread:
        return Difference(mean, mean, mean, float(mean == 0))
    error = float(np.sqrt(spread))
    reach = float(stdtrit(freedom, _UPPER_TAIL)) * error
    return Difference(mean, mean - reach, mean + reach, float(2 * stdtr(freedom, -abs(mean) / error)))
