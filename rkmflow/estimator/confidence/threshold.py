"""Where to cut held-out scores, for a metric or for costs, and when the usual cut is of no use."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from rkmflow.advice import setting
from rkmflow.estimator.confidence.calibration import Link, through
from rkmflow.parameters import POSITIVE, Rule, one_of

UNEVEN = 0.2
"""Classes are uneven when the rarer has less than this share."""


class Counts(NamedTuple):
    """The weight of true and false positives and negatives, at each cut."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    tn: np.ndarray


def _correlation(c: Counts) -> np.ndarray:
    product = (c.tp + c.fp) * (c.tp + c.fn) * (c.tn + c.fp) * (c.tn + c.fn)
    return (c.tp * c.tn - c.fp * c.fn) / np.sqrt(np.maximum(product, 1e-300))


METRICS: dict[str, Callable[[Counts], np.ndarray]] = {
    "accuracy": lambda c: c.tp + c.tn,
    "balanced_accuracy": lambda c: c.tp / (c.tp + c.fn) + c.tn / (c.tn + c.fp),
    "f1": lambda c: c.tp / (2 * c.tp + c.fp + c.fn),
    "f2": lambda c: c.tp / (5 * c.tp + c.fp + 4 * c.fn),
    "mcc": _correlation,
}
"""Each up to a positive factor."""
COSTS = ("false_positive", "false_negative")

THRESHOLD = (
    one_of(None, "auto", *METRICS)
    | Rule("a probability between 0 and 1", lambda x: isinstance(x, Real) and 0 < float(x) < 1)
    | Rule(
        "a mapping from 'false_positive' and 'false_negative' to positive costs",
        lambda x: isinstance(x, Mapping) and set(x) == set(COSTS) and all(map(POSITIVE.accepts, x.values())),
    )
)


def best_cut(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray, goal: str | Mapping[str, float]
) -> float:
    """The score above which to answer "positive". It lies midway between two rows' scores.

    >>> scores, positive = np.array([0.0, 1.0, 2.0, 4.0]), np.array([False, True, False, True])
    >>> best_cut(scores, positive, np.ones(4), {"false_positive": 5, "false_negative": 1})
    3.0
    """
    levels, places = np.unique(scores, return_inverse=True)
    margin = np.ptp(levels) or 1.0
    cuts = np.concatenate([[levels[0] - margin], (levels[:-1] + levels[1:]) / 2, [levels[-1] + margin]])
    fn, tn = (np.append(0, np.cumsum(np.bincount(places, weights * own))) for own in (positive, ~positive))
    counts = Counts(fn[-1] - fn, tn[-1] - tn, fn, tn)
    if isinstance(goal, str):
        merit = METRICS[goal](counts)
    else:
        merit = -goal["false_positive"] * counts.fp - goal["false_negative"] * counts.fn
    best = np.flatnonzero(np.isclose(merit, merit.max(), rtol=1e-12, atol=0))
    return float(cuts[best[len(best) // 2]])


class Cut(NamedTuple):
    """Where the boundary between two classes lies."""

    decision_value: float
    probability: float
    """Of the positive class."""


def choose_cut(
    goal: float | str | Mapping[str, float],
    link: Link,
    side: int,
    values: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
) -> Cut:
    """The cut for a probability, a metric or costs. ``side`` is the sign of the positive class's values."""
    if not isinstance(goal, str | Mapping):
        return Cut(float(through(side * logit(goal), link.log_odds, link.knots)), float(goal))
    value = side * best_cut(side * values, positive, weights, goal)
    return Cut(value, float(expit(side * through(value, link.knots, link.log_odds))))


def cut_note(goal: float | str | Mapping[str, float], cut: Cut, positive: object, automatic: bool) -> str:
    """A sentence that says where the threshold is, and why."""
    note = f"{positive!r} is predicted above a probability threshold of {cut.probability:.3g}"
    if isinstance(goal, str | Mapping):
        aim = goal.replace("_", " ") if isinstance(goal, str) else "the given costs"
        note += f", which was best for {aim} on held-out training rows"
    if not automatic:
        return f"{note}."
    return (
        "At even odds the model hardly beats always answering the common class, but its ranking has "
        f"signal. So {note}. {setting('model.threshold', None)} turns this off."
    )


def is_uneven(labels: np.ndarray, weights: np.ndarray) -> bool:
    """Whether there are two classes, of which one is rare."""
    masses = np.bincount(labels, weights)
    return len(masses) == 2 and masses.min() < UNEVEN * masses.sum()


def accuracy_is_no_guide(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the signs hardly beat always answering the common class, although the ranking has signal."""
    rare_label = int(labels.mean() < 0.5)
    rare, scores = labels == rare_label, values if rare_label else -values
    n_rare, n_common = np.count_nonzero(rare), np.count_nonzero(~rare)
    found, false_alarms = np.count_nonzero(scores[rare] > 0), np.count_nonzero(scores[~rare] > 0)
    # A sign test of the rows where the model and the baseline differ; and a gain that is worth having.
    beats_baseline = found - false_alarms > max(2 * np.sqrt(found + false_alarms), 0.05 * n_rare)
    if beats_baseline or found >= n_rare / 2:
        return False
    common = np.sort(scores[~rare])
    outranked = (np.searchsorted(common, scores[rare]) + np.searchsorted(common, scores[rare], "right")) / 2
    area, noise = outranked.mean() / n_common, np.sqrt((len(labels) + 1) / (12 * n_rare * n_common))
    return bool(area > 0.5 + 3 * noise)  # the Mann-Whitney test, at three standard errors
