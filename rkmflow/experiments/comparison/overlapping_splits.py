"""Intervals and paired tests on one dataset, whose splits share training rows and so are not independent.

The variance of a mean over J splits is taken as s^2 (1 / J + n_test / n_train), where s^2 is the variance
between the splits (Nadeau and Bengio, Machine Learning 52, 2003). A few splits estimate s^2 poorly, and may
even agree exactly. But the part of it that comes from drawing the test rows is known well, from the rows of
each split. So s^2 is held to at least that part, and only the rest has J - 1 degrees of freedom.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from rkmflow.experiments.scores.estimates import Estimate
from rkmflow.experiments.scores.intervals import LEVEL, interval, variance
from rkmflow.experiments.scores.metrics import Metric

_RANGES = {"proportion": (0.0, 1.0), "loss": (0.0, np.inf), "explained": (-np.inf, 1.0)}


class Difference(NamedTuple):
    """A mean, its 95% interval, and the two-sided p for its being zero."""

    mean: float
    low: float
    high: float
    p: float


def _quantile(freedom: float) -> float:
    return float(stdtrit(freedom, (1 + LEVEL) / 2))


def _overlap(splits: int, test_share: float) -> float:
    return 1 / splits + test_share / (1 - test_share)


def _uncertainty(splits: Sequence[Estimate], test_share: float) -> tuple[float, float]:
    """The variance of the splits' mean, and its degrees of freedom, which are 0 if nothing shows it."""
    units = min(len(split.influence) for split in splits)
    within = float(np.mean([variance(split.influence) for split in splits]))
    if len(splits) == 1:
        return within, max(units - 1, 0)
    of_rows = within * (1 - test_share)  # the test rows are drawn from a finite dataset
    rest = max(float(np.var([split.value for split in splits], ddof=1)) - of_rows, 0)
    if not (between := of_rows + rest):
        return 0.0, max(units - 1, 0)
    # Satterthwaite's rule for a sum of two variances.
    freedom = 1 / ((of_rows / between) ** 2 / max(units - 1, 1) + (rest / between) ** 2 / (len(splits) - 1))
    return between * _overlap(len(splits), test_share), min(freedom, max(units, len(splits)) - 1)


def corrected_t_test(splits: Sequence[Estimate], test_share: float) -> Difference | None:
    """A t-test of the mean score, or difference in score, over splits that hold out ``test_share``.

    Each influence is that of an independent test row or group. There may be none. With one split this is a
    t-test over its rows, which knows nothing of how the models would vary with their training rows.
    """
    spread, freedom = _uncertainty(splits, test_share)
    mean = float(np.mean([split.value for split in splits]))
    if not freedom:
        return None
    if not spread:
        return Difference(mean, mean, mean, float(mean == 0))
    error = float(np.sqrt(spread))
    reach = _quantile(freedom) * error
    return Difference(mean, mean - reach, mean + reach, float(2 * stdtr(freedom, -abs(mean) / error)))


def paired_test(
    first: Sequence[Estimate], second: Sequence[Estimate], test_share: float
) -> Difference | None:
    """A t-test of the first model's score minus the second's, on the same splits."""
    # Equal scores can differ in the last bit.
    gaps = [
        Estimate(round(a.value - b.value, 12), a.influence - b.influence, a.trials)
        for a, b in zip(first, second, strict=True)
    ]
    return corrected_t_test(gaps, test_share)


def mean_interval(
    metric: Metric | None, splits: Sequence[Estimate], test_share: float
) -> tuple[float, float] | None:
    """A 95% interval for the mean score. For one of our metrics it is lopsided as a single run's is."""
    widest = max((split.influence for split in splits), key=variance)
    spread, freedom = _uncertainty(splits, test_share)
    if metric is None or len(widest) < 2 or (spread and not widest.any()):
        if (test := corrected_t_test(splits, test_share)) is None:
            return None
        least, most = _RANGES[metric.scale] if metric else (-np.inf, np.inf)
        return max(test.low, least), min(test.high, most)
    # The interval of one split whose rows would give this much doubt.
    spread *= (_quantile(freedom) / _quantile(len(widest) - 1)) ** 2
    influence = widest * np.sqrt(spread / variance(widest)) if widest.any() else widest
    trials = float(np.mean([split.trials for split in splits]))
    if len(splits) > 1:
        trials /= _overlap(len(splits), test_share) * (1 - test_share)
    return interval(
        metric, [Estimate(float(np.mean([split.value for split in splits])), influence, trials)], None
    )
