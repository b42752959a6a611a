"""Estimates: a metric's value together with every row's influence on it.

A row's influence is the derivative of the value by the logarithm of its weight. To first order the value's
error is the sum of the influences, so they give its standard error with no resampling, for rows or for
groups. ``weights`` are positive, and None counts every row alike.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    value: float
    influence: np.ndarray
    trials: float
    """How many rows it rests on. For a proportion of 0 or 1, nothing else says how sure it is."""


def mean(values: np.ndarray, weights: np.ndarray | None = None) -> Estimate:
    """The mean over the rows."""
    estimate = ratio(values, np.ones(len(values)), weights)
    assert estimate is not None
    return estimate


def ratio(
    numerators: np.ndarray, denominators: np.ndarray, weights: np.ndarray | None = None
) -> Estimate | None:
    """The ratio of two sums over the rows, or None if the second is zero."""
    weights = or_ones(weights, len(numerators))
    if not (total := float(weights @ denominators)):
        return None
    value = float(weights @ numerators) / total
    return Estimate(
        value, weights * (numerators - value * denominators) / total, effective_count(denominators, weights)
    )


def or_ones(weights: np.ndarray | None, count: int) -> np.ndarray:
    return np.ones(count) if weights is None else weights


def effective_count(members: np.ndarray, weights: np.ndarray) -> float:
    """The number of equally weighted rows that would be as informative as these (Kish)."""
    return float((weights @ members) ** 2 / (weights**2 @ members))


def average(estimates: Iterable[Estimate | None]) -> Estimate | None:
    """The mean of those estimates that are defined, all on the same rows."""
    count = 0
    value = 0.0
    rarity = 0.0
    influence = np.zeros(1)
    for estimate in filter(None, estimates):
        count += 1
        value += estimate.value
        influence = influence + estimate.influence
        rarity += 1 / estimate.trials
    return Estimate(value / count, influence / count, count**2 / rarity) if count else None


def root(square: Estimate) -> Estimate:
    """The square root of an estimate."""
    value = float(np.sqrt(square.value))
    return Estimate(value, square.influence / (2 * value or 1), square.trials)


def _tallies(
    values: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's level among the distinct values, ascending, and the members and others at each level."""
    levels = np.unique(values, return_inverse=True)[1]
    return levels, np.bincount(levels, weights * members), np.bincount(levels, weights * ~members)


def area_under_roc(
    values: np.ndarray, members: np.ndarray, weights: np.ndarray | None = None
) -> Estimate | None:
    """The AUC, with DeLong's influences: the share of the other side that a row is ranked rightly against."""
    if members.all() or not members.any():
        return None
    weights = or_ones(weights, len(values))
    levels, inside, outside = _tallies(values, members, weights)
    n_inside = inside.sum()
    n_outside = outside.sum()
    others_below = (outside.cumsum() - outside / 2) / n_outside
    members_above = 1 - (inside.cumsum() - inside / 2) / n_inside
    value = float(inside @ others_below / n_inside)
    influence = np.where(
        members, ((others_below - value) / n_inside)[levels], ((members_above - value) / n_outside)[levels]
    )
    return Estimate(
        value,
        weights * influence,
        2 / (1 / effective_count(members, weights) + 1 / effective_count(~members, weights)),
    )


def mean_precision(
    values: np.ndarray, members: np.ndarray, weights: np.ndarray | None = None
) -> Estimate | None:
    """The average precision: the mean, over the members, of the precision at each one's value."""
    if not members.any():
        return None
    weights = or_ones(weights, len(values))
    levels, inside, outside = _tallies(-values, members, weights)
    flagged = (inside + outside).cumsum()
    precisions = inside.cumsum() / flagged
    value = float(inside @ precisions / inside.sum())
    # A row also moves the precision at every member that is ranked no higher than it.
    as_member = precisions - value + (inside * (1 - precisions) / flagged)[::-1].cumsum()[::-1]
    as_other = -(inside * precisions / flagged)[::-1].cumsum()[::-1]
    influence = np.where(members, as_member[levels], as_other[levels]) / inside.sum()
    return Estimate(value, weights * influence, effective_count(members, weights))
