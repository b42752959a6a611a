"""Combining regressors of single views, by least squares on their held-out values.

With F the members' centred held-out values and Y the centred target, the rows that have the views S get

    mean(Y) + sum_{m in S} w_m (f_m - mean(f_m)),     w = argmin_{w >= 0} |Y - F_S w|^2 + ridge

Views that repeat one another are thus averaged, views that add something are summed, and a view of noise
drops out. Member 0, the model of all views with the gaps filled, is in every S.

Means of counts take the same weights, which are right to first order, as mean(Y) prod (f_m / mean(f_m))^w_m.
"""

from collections.abc import Iterable, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from rkmflow.estimator.confidence.held_out import HeldOut, as_columns
from rkmflow.estimator.inputs.data import TrainingData

RIDGE = 30.0
"""In rows: few rows cannot tell alike members apart, and then these share the weight."""


class NumberWeights(TypedDict):
    """The second moments from which every pattern of views gets its weights."""

    target_mean: np.ndarray
    member_means: np.ndarray
    among_members: np.ndarray
    with_target: np.ndarray
    multiplies: NotRequired[bool]
    """Whether the members are means of counts, which are multiplied, each to the power of its weight."""


def weigh_numbers(
    data: TrainingData, rows: np.ndarray, members: Sequence[HeldOut | None], multiplies: bool
) -> tuple[NumberWeights, np.ndarray]:
    """The weights, and the combined values for ``rows``. A member's own rows are places among those."""
    outcomes = data.target.take(rows).on_value_scale()
    weights = data.weights[rows] / data.weights[rows].mean()
    target_mean = np.average(outcomes, axis=0, weights=weights)
    outcomes = outcomes - target_mean
    units = np.where(outcomes.any(axis=0), outcomes.std(axis=0), 1)  # so that all targets count alike

    known = np.zeros((len(members), len(rows)), bool)
    centred = np.zeros((len(members), *outcomes.shape))
    means = np.zeros((len(members), outcomes.shape[1]))
    for m, member in enumerate(members):
        if member is not None:
            values = as_columns(member.values)
            places = member.rows
            means[m] = np.average(values, axis=0, weights=weights[places])
            known[m, places] = True
            centred[m, places] = values - means[m]

    scale = np.sqrt(weights)[:, None] / units
    flat = (centred * scale).reshape(len(members), -1)
    together = np.maximum((known * weights) @ known.T, 1)
    # Each pair is measured on the rows that both have, as a correlation, so that the matrix stays coherent.
    energy = np.square(centred * scale).sum(axis=2) @ known.T
    correlation = flat @ flat.T / np.maximum(np.sqrt(energy * energy.T), 1e-300)
    spread = np.sqrt(energy.diagonal() / together.diagonal())
    values, vectors = np.linalg.eigh(correlation)
    correlation = (vectors * np.maximum(values, 0)) @ vectors.T + np.diag(RIDGE / together.diagonal())
    fitted = NumberWeights(
        target_mean=target_mean,
        member_means=means,
        among_members=correlation * np.outer(spread, spread),
        with_target=flat @ (outcomes * scale).ravel() / together.diagonal(),
        multiplies=multiplies,
    )

    each = ((m, member.rows, member.values) for m, member in enumerate(members) if member is not None)
    return fitted, combine_numbers(fitted, known[1:].T, each)


def _pattern_weights(fitted: NumberWeights, members: np.ndarray) -> np.ndarray:
    from scipy.optimize import nnls

    weights = np.zeros(len(members))
    spread = np.sqrt(fitted["among_members"].diagonal())
    used = np.flatnonzero(members & (spread > 0))
    if fitted.get("multiplies") and not members.all() and len(used) > 1:
        used = used[used > 0]  # the mean at a filled view is below the mean over that view's values
    if len(used):
        spread = spread[used]
        lower = np.linalg.cholesky(fitted["among_members"][np.ix_(used, used)] / np.outer(spread, spread))
        weights[used] = (
            nnls(lower.T, np.linalg.solve(lower, fitted["with_target"][used] / spread))[0] / spread
        )
    return weights


def row_weights(fitted: NumberWeights, present: np.ndarray) -> np.ndarray:
    """Shape (rows, 1 + views): each member's weight, given which views each row has."""
    patterns, places = np.unique(present, axis=0, return_inverse=True)
    return np.array([_pattern_weights(fitted, np.append(True, pattern)) for pattern in patterns])[places]


def combine_numbers(
    fitted: NumberWeights, present: np.ndarray, members: Iterable[tuple[int, np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Predictions from each member's number, rows and values."""
    total = np.tile(fitted["target_mean"], (len(present), 1))
    weights = row_weights(fitted, present)
    for m, rows, values in members:
        if fitted.get("multiplies"):
            total[rows] *= (as_columns(values) / fitted["member_means"][m]) ** weights[rows, m, None]
        else:
            total[rows] += weights[rows, m, None] * (as_columns(values) - fitted["member_means"][m])
    return total
