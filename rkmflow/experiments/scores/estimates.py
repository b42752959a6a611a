"""The formulas of the metrics. Each gives its value and every row's influence on it.

A row's influence is the derivative of the value by that row's weight. To first order the value's error is
the sum of the influences, so they give its standard error with no resampling, for rows or for groups.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rkmflow.experiments.scores.predictions import Predictions

_LEAST_PROBABILITY = 1e-15


class Estimate(NamedTuple):
    value: float
    influence: np.ndarray
    trials: float
    """How many rows it rests on. For a proportion of 0 or 1, nothing else says how sure it is."""


def _mean(values: np.ndarray) -> Estimate:
    value = float(values.mean())
    return Estimate(value, (values - value) / len(values), len(values))


def _ratio(numerators: np.ndarray, denominators: np.ndarray) -> Estimate | None:
    if not (total := float(denominators.sum())):
        return None
    value = float(numerators.sum()) / total
    return Estimate(value, (numerators - value * denominators) / total, total)


def _average(estimates: Iterable[Estimate | None]) -> Estimate | None:
    count, value, rarity = 0, 0.0, 0.0
    influence = np.zeros(1)
    for estimate in filter(None, estimates):
        count += 1
        value += estimate.value
        influence = influence + estimate.influence
        rarity += 1 / estimate.trials
    return Estimate(value / count, influence / count, count**2 / rarity) if count else None


def _all_classes(predictions: Predictions) -> range:
    return range(0 if predictions.classes is None else len(predictions.classes))


def _classes_of_interest(predictions: Predictions) -> Iterable[int]:
    return _all_classes(predictions) if predictions.positive is None else [predictions.positive]


def accuracy(predictions: Predictions, truth: np.ndarray) -> Estimate:
    return _mean(predictions.predicted == truth)


def _recall(predictions: Predictions, truth: np.ndarray, classes: Iterable[int]) -> Estimate | None:
    right = predictions.predicted == truth
    return _average(_ratio(right & (truth == c), truth == c) for c in classes)


def balanced_accuracy(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    return _recall(predictions, truth, _all_classes(predictions))


def recall(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    return _recall(predictions, truth, _classes_of_interest(predictions))


def precision(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    """A class that occurs and is never predicted counts as 0."""
    right = predictions.predicted == truth
    return _average(
        _ratio(right & (truth == c), predictions.predicted == c) or _ratio(np.zeros(len(truth)), truth == c)
        for c in _classes_of_interest(predictions)
    )


def _f1(predictions: Predictions, truth: np.ndarray, classes: Iterable[int]) -> Estimate | None:
    right = predictions.predicted == truth
    return _average(
        _ratio(right & (truth == c), 0.5 * (truth == c) + 0.5 * (predictions.predicted == c)) for c in classes
    )


def f1(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    return _f1(predictions, truth, _all_classes(predictions))


def f1_positive(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    return None if predictions.positive is None else _f1(predictions, truth, [predictions.positive])


def tallies(values: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's level among the distinct values, ascending, and the members and others at each level."""
    levels = np.unique(values, return_inverse=True)[1]
    return levels, np.bincount(levels, members), np.bincount(levels, ~members)


def _area(values: np.ndarray, members: np.ndarray) -> Estimate | None:
    """The influences are DeLong's: the share of the other side that each row is ranked rightly against."""
    if members.all() or not members.any():
        return None
    levels, inside, outside = tallies(values, members)
    n_inside, n_outside = inside.sum(), outside.sum()
    others_below = (outside.cumsum() - outside / 2) / n_outside
    members_above = 1 - (inside.cumsum() - inside / 2) / n_inside
    value = float(inside @ others_below / n_inside)
    influence = np.where(
        members, ((others_below - value) / n_inside)[levels], ((members_above - value) / n_outside)[levels]
    )
    return Estimate(value, influence, 2 / (1 / n_inside + 1 / n_outside))


def auc(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    return _average(_area(predictions.ranking(c), truth == c) for c in _classes_of_interest(predictions))


def _mean_precision(values: np.ndarray, members: np.ndarray) -> Estimate | None:
    if not members.any():
        return None
    levels, inside, outside = tallies(-values, members)
    flagged = (inside + outside).cumsum()
    precisions = inside.cumsum() / flagged
    value = float(inside @ precisions / inside.sum())
    # A row also moves the precision at every member that is ranked no higher than it.
    as_member = precisions - value + (inside * (1 - precisions) / flagged)[::-1].cumsum()[::-1]
    as_other = -(inside * precisions / flagged)[::-1].cumsum()[::-1]
    return Estimate(
        value, np.where(members, as_member[levels], as_other[levels]) / inside.sum(), inside.sum()
    )


def average_precision(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    return _average(
        _mean_precision(predictions.ranking(c), truth == c) for c in _classes_of_interest(predictions)
    )


def log_loss(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    if predictions.probabilities is None:
        return None
    return _mean(
        -np.log(np.maximum(predictions.probabilities[np.arange(len(truth)), truth], _LEAST_PROBABILITY))
    )


def brier(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    """Halved for two classes, as scikit-learn's is."""
    if (table := predictions.probabilities) is None:
        return None
    squares = np.einsum("ij,ij->i", table, table) - 2 * table[np.arange(len(truth)), truth] + 1
    return _mean(squares / 2 if table.shape[1] == 2 else squares)


def _by_target(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).T


def r2(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    errors, spreads = (
        _by_target(predictions.predicted - truth) ** 2,
        _by_target(truth - truth.mean(axis=0)) ** 2,
    )
    if not spreads.any(axis=1).all():
        return None
    shares = (_ratio(error, spread) for error, spread in zip(errors, spreads, strict=True))
    unexplained = _average(shares)
    assert unexplained is not None
    return Estimate(1 - unexplained.value, -unexplained.influence, len(truth))


def _root(square: Estimate) -> Estimate:
    root = float(np.sqrt(square.value))
    return Estimate(root, square.influence / (2 * root or 1), square.trials)


def rmse(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    return _average(_root(_mean(error**2)) for error in _by_target(predictions.predicted - truth))


def mae(predictions: Predictions, truth: np.ndarray) -> Estimate:
    return _mean(_by_target(np.abs(predictions.predicted - truth)).mean(axis=0))


def coverage(predictions: Predictions, truth: np.ndarray) -> Estimate | None:
    if predictions.lower is None or predictions.upper is None:
        return None
    return _mean(_by_target((predictions.lower <= truth) & (truth <= predictions.upper)).mean(axis=0))
