"""Probabilities from decision values, through a rising, piecewise linear map to log odds.

The map is given by its ``knots`` and the ``log_odds`` there, and goes straight on beyond the outer ones.
Because it rises, the larger decision value always has the larger probability. For two classes it passes
through zero at the boundary; for more, every class's value goes through the same map, then a softmax.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, softmax

KNOT_QUANTILES = (0.02, 0.15, 0.5, 0.85, 0.98)
BEND_PRECISION = 2.0
"""Of the prior on each segment's log slope about their mean, so that few rows give Platt's straight line."""
LOG_SLOPES = (-7.0, 7.0)
MOST_VALUES = 2**17
CLEAR_GAIN = 2.0
"""In log likelihood, for one more parameter: about two standard errors."""


class Link(NamedTuple):
    """The map from decision values to log odds."""

    knots: np.ndarray
    log_odds: np.ndarray


def through(points: np.ndarray | float, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Linear interpolation that goes straight on beyond both ends."""
    slopes = np.diff(ys) / np.diff(xs)
    below, above = np.minimum(points - xs[0], 0), np.maximum(points - xs[-1], 0)
    return np.interp(points, xs, ys) + slopes[0] * below + slopes[-1] * above


def probabilities(decisions: np.ndarray, knots: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Shape (n, classes)."""
    odds = through(decisions, knots, log_odds)
    return np.column_stack([expit(-odds), expit(odds)]) if odds.ndim == 1 else softmax(odds, axis=1)


def log_odds_of(decisions: np.ndarray, knots: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Calibrated decision values: the log odds of two classes, or the log probabilities of more."""
    odds = through(decisions, knots, log_odds)
    return odds if odds.ndim == 1 else log_softmax(odds, axis=1)


def known_link(decision_scale: str, n_classes: int) -> Link:
    """The link of a model whose values are "log_odds" or "probabilities" already."""
    if decision_scale == "log_odds":
        return Link(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
    log_odds = np.linspace(-7, 7, 281)
    chances = expit(log_odds)
    return Link(2 * chances - 1, log_odds) if n_classes == 2 else Link(chances, np.log(chances))


def _knots(values: np.ndarray, scale: float) -> np.ndarray:
    """Zero, some quantiles that are not crowded, and one more at each end."""
    contenders = values if values.ndim == 1 else np.sort(values, axis=1)[:, -2:]
    inner = [0.0]
    for knot in np.quantile(contenders, KNOT_QUANTILES):
        if np.abs(knot - np.array(inner)).min() > 0.05 * scale:
            inner.append(knot)
    return np.array([min(inner) - scale, *sorted(inner), max(inner) + scale])


def _rises(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How far each value lies from zero within each segment, in one more axis."""
    low, high = np.append(-np.inf, knots[1:-1]), np.append(knots[1:-1], np.inf)
    return np.clip(values[..., None], low, high) - np.clip(0, low, high)


def _fit(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, free: bool) -> tuple[Link, float]:
    """The likeliest link and its log likelihood. Unless ``free``, zero maps to zero."""
    from scipy.optimize import minimize

    scale = float(values.std()) or float(np.abs(values).max()) or 1.0
    knots = _knots(values, scale)
    rises, binary = _rises(values, knots) / scale, values.ndim == 1
    n_classes = 2 if binary else values.shape[1]
    # Platt's correction: a class of m rows is sure only to 1 in m + 2, which keeps the slopes finite.
    doubt = 1 / (np.bincount(labels)[labels] + 2) if binary else np.full(len(labels), 1 / (len(labels) + 2))
    wanted = np.repeat(doubt[:, None] / (n_classes - 1), n_classes, axis=1)
    wanted[np.arange(len(labels)), labels] = 1 - doubt
    weights = weights / weights.mean()

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        intercept, slopes, bends = theta[0], np.exp(theta[1:]), theta[1:] - theta[1:].mean()
        odds = rises @ slopes + intercept
        log_p = log_softmax(np.outer(odds, [0, 1]) if binary else odds, axis=1)
        pull = weights[:, None] * (np.exp(log_p) - wanted)
        pull = pull[:, 1] if binary else pull
        by_slopes = slopes * np.tensordot(pull, rises, pull.ndim) + BEND_PRECISION * bends
        value = BEND_PRECISION * bends @ bends / 2 - weights @ (wanted * log_p).sum(axis=1)
        return value, np.append(pull.sum(), by_slopes)

    bounds = [(None, None) if free else (0, 0)] + [LOG_SLOPES] * (len(knots) - 1)
    found = minimize(loss, np.zeros(len(knots)), jac=True, method="L-BFGS-B", bounds=bounds)
    return Link(knots, _rises(knots, knots) / scale @ np.exp(found.x[1:]) + found.x[0]), -found.fun


def fit_link(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, may_move: bool) -> Link:
    """Fit on held-out values. With ``may_move``, even odds may lie off zero if the rows clearly say so."""
    if values.ndim == 2:
        rows = np.linspace(
            0, len(values) - 1, min(len(values), MOST_VALUES // values.shape[1] + 1), dtype=int
        )
        return _fit(values[rows], labels[rows], weights[rows], free=False)[0]
    link, likelihood = _fit(values, labels, weights, free=False)
    if may_move:
        moved, moved_likelihood = _fit(values, labels, weights, free=True)
        if moved_likelihood > likelihood + CLEAR_GAIN:
            return moved
    return link
