"""How far a regressor's errors reach, by its prediction and by a row's distance from the training rows.

An error's scale is modelled as s = exp(g(prediction) + b u), with g piecewise linear. The remoteness u is
minus the logarithm of the share of rows that are more distant, so it is flat in the bulk and steep beyond.
The bounds are then conformal quantiles of error / s among the held-out rows of about the same prediction.
So they hold at each level of the prediction, also where the model of the scale is poor.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

FEWEST_FOR_SCALE = 40
"""With fewer errors, all rows get one width."""
MOST_KNOTS = 9
KNOT_PENALTY, DISTANCE_PENALTY = 3.0, 25.0
"""The precisions of the priors on each step of g, and on b."""
REMOTENESS_STEP = 0.5
LARGEST_PULL = 8.0
"""In fitting the scale, an error counts as at most this many scales."""
FISHER_STEPS = 30
WINDOWS = 5
"""A window holds one in this many of the errors, if that leaves it ``ERRORS_OUTSIDE``."""
ERRORS_OUTSIDE = 20
"""The errors that a window should have beyond its bounds."""
SHIFT_ROWS = 200
"""A window of this many errors moves its band half of the way to where it would be narrowest."""


class Errors(NamedTuple):
    """Held-out rows of one target. Every field has shape (rows,)."""

    predicted: np.ndarray
    errors: np.ndarray
    distances: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class ErrorScale:
    """The mean absolute error s, from a gamma regression."""

    knots: np.ndarray
    distance_quantiles: np.ndarray
    coefficients: np.ndarray
    """g at each knot, and then b."""

    def __call__(self, predicted: np.ndarray, distances: np.ndarray) -> np.ndarray:
        at_knots = self.coefficients[:-1]
        scales = np.exp(np.interp(predicted, self.knots, at_knots))
        middle = len(self.knots) // 2
        for end in {0, len(self.knots) - 1} - {middle}:  # a scale that grows towards an end goes on growing
            rise = max(0.0, math.exp(at_knots[end]) - math.exp(at_knots[middle]))
            beyond = (predicted - self.knots[end]) / (self.knots[end] - self.knots[middle])
            scales += rise * np.maximum(beyond, 0)
        return scales * np.exp(self.coefficients[-1] * _remoteness(distances, self.distance_quantiles))

    @classmethod
    def fit(cls, held: Errors) -> tuple[Self, np.ndarray]:
        """The scale, and each error in units of the scale that the other errors would give it."""
        count = len(held.errors)
        # An error of exactly zero would pull the logarithm of its scale down without end.
        sizes = np.abs(held.errors) + 0.01 * (np.abs(held.errors).mean() or np.finfo(float).tiny ** 0.5)
        n_knots = int(np.clip(math.sqrt(count) / 5, 3, MOST_KNOTS)) if count >= FEWEST_FOR_SCALE else 1
        knots = np.unique(np.quantile(held.predicted, np.linspace(0.01, 0.99, n_knots)))
        farthest = math.log(count) if n_knots > 1 else REMOTENESS_STEP
        quantiles = np.quantile(held.distances, -np.expm1(-np.arange(0, farthest, REMOTENESS_STEP)))
        basis = np.column_stack([np.interp(held.predicted, knots, hat) for hat in np.eye(len(knots))])
        remoteness = _remoteness(held.distances, quantiles)
        coefficients, leverages = _gamma_regression(np.column_stack([basis, remoteness]), sizes)
        if coefficients[-1] < 0:  # being far from the training rows never makes a prediction surer
            coefficients, leverages = _gamma_regression(np.column_stack([basis, 0 * remoteness]), sizes)
        scale = cls(knots, quantiles, coefficients)
        scaled = held.errors / scale(held.predicted, held.distances)
        if n_knots == 1:
            return scale, scaled
        return scale, scaled * np.exp(leverages * (np.minimum(np.abs(scaled), LARGEST_PULL) - 1))


def _remoteness(distances: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """u - 1, whose mean is about 0. The ``quantiles`` are the distances at u = 0, 1/2, 1 and so on."""
    if quantiles[0] == quantiles[-1]:
        return np.zeros(len(distances))
    return np.interp(distances, quantiles, np.arange(len(quantiles)) * REMOTENESS_STEP - 1)


def _gamma_regression(design: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients c of E[size] = exp(design c), by Fisher scoring, and each row's leverage."""
    n_knots = design.shape[1] - 1
    steps = np.diff(np.eye(n_knots, n_knots + 1), axis=0)
    penalty = KNOT_PENALTY * steps.T @ steps
    penalty[-1, -1] = DISTANCE_PENALTY
    covariance = np.linalg.inv(design.T @ design + penalty)
    coefficients = np.append(np.full(n_knots, math.log(sizes.mean())), 0.0)
    for _ in range(FISHER_STEPS):
        pulls = np.minimum(sizes / np.exp(design @ coefficients), LARGEST_PULL) - 1
        coefficients += covariance @ (design.T @ pulls - penalty @ coefficients)
    return coefficients, np.einsum("ij,jk,ik->i", design, covariance, design)


@dataclass(frozen=True, eq=False)
class ErrorBand:
    """The range of errors that holds some share of new rows'."""

    scale: ErrorScale
    window_centres: np.ndarray
    limits: np.ndarray
    """Shape (2, windows): the lowest and the highest error in each, in units of the scale."""

    def __call__(self, predicted: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Shape (rows, 2): what to add to each prediction for its lower and its upper bound."""
        limits = np.column_stack([np.interp(predicted, self.window_centres, side) for side in self.limits])
        return limits * self.scale(predicted, distances)[:, None]

    @classmethod
    def fit(cls, held: Errors, level: float) -> Self:
        """The band that holds the share ``level``. It is infinite if the errors are too few to tell."""
        scale, scaled = ErrorScale.fit(held)
        count = len(scaled)
        size = min(count, max(count // WINDOWS, round(ERRORS_OUTSIDE / (1 - level))))
        starts = np.linspace(0, count - size, 1 + math.ceil(2 * (count - size) / size)).astype(int)
        order = np.argsort(held.predicted, kind="stable")
        windows = [order[start : start + size] for start in starts]
        centres = np.array([np.median(held.predicted[rows]) for rows in windows])
        limits = np.array([_limits(scaled[rows], held.weights[rows], level) for rows in windows])
        return cls(scale, centres, limits.T)


def _limits(errors: np.ndarray, weights: np.ndarray, level: float) -> tuple[float, float]:
    """A range around zero that holds a new error with the chance ``level``."""
    # A new error is equally likely to fall in each of the m + 1 gaps among m held-out ones.
    count = len(errors)
    inside = math.ceil(round((count + 1) * level, 9))
    if inside > count:
        return -math.inf, math.inf
    ordered = np.sort(errors)
    first = np.argmin(ordered[inside - 1 :] - ordered[: count - inside + 1])
    narrowest_centre = (ordered[first] + ordered[first + inside - 1]) / 2
    centre = narrowest_centre * count / (count + SHIFT_ROWS)
    share = (inside - 0.5) / count
    radius = np.quantile(np.abs(errors - centre), share, weights=weights, method="inverted_cdf")
    return min(centre - radius, 0), max(centre + radius, 0)
