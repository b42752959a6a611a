"""The mathematics of right-censored times: cumulative hazards, survival curves and ordered pairs.

A row is at risk up to and including its own time. Tied events share one risk set (Breslow's rule).
"""

from typing import NamedTuple

import numpy as np


class Steps(NamedTuple):
    """A step function of time. It has ``values[0]`` before ``times[0]``, and then one more value at each."""

    times: np.ndarray
    values: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.times, times, side="right")]

    def just_before(self, times: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.times, times, side="left")]


def _hazards(time: np.ndarray, events: np.ndarray, risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times of the events, and at each the weight of its events over the risk of all still at risk."""
    times, places = np.unique(time, return_inverse=True)
    happened = np.bincount(places, events)
    at_risk = np.bincount(places, risks)[::-1].cumsum()[::-1]
    return times[happened > 0], happened[happened > 0] / at_risk[happened > 0]


def breslow(time: np.ndarray, event: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> Steps:
    """The cumulative hazard H of a row of risk 0, so that S(t | x) = exp(-H(t) exp(risk(x))).

    With every risk 0 this is the Nelson-Aalen estimate.

    >>> breslow(np.array([1, 2, 3]), np.array([1, 0, 1]), np.zeros(3), np.ones(3)).values.round(2).tolist()
    [0.0, 0.33, 1.33]
    """
    times, hazards = _hazards(time, weights * event, weights * np.exp(risk))
    return Steps(times, np.append(0, hazards.cumsum()))


def kaplan_meier(time: np.ndarray, event: np.ndarray, weights: np.ndarray) -> Steps:
    """The share of rows that are still free of the event.

    >>> kaplan_meier(np.array([1, 2, 3, 4]), np.array([1, 0, 1, 0]), np.ones(4)).values.tolist()
    [1.0, 0.75, 0.375]
    """
    times, hazards = _hazards(time, weights * event, weights)
    return Steps(times, np.append(1, np.cumprod(1 - hazards)))


def follow_up_order(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Whole numbers in the order of the times. A row censored at the time of an event comes after it."""
    return 2 * np.unique(time, return_inverse=True)[1] + (event == 0)


def later_and_lower(
    order: np.ndarray, risk: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of the rows later in ``order``, and of those among them with a lower risk.

    An equal risk counts half. Two rows' places in the order first differ in one binary digit, so one sort
    for each digit meets every pair once, in O(n log^2 n).
    """
    rank = np.unique(risk, return_inverse=True)[1]
    later, lower = np.zeros((2, len(order)))
    for digit in range(int(order.max()).bit_length()):
        is_late = (order >> digit) & 1 == 1
        family = (order >> (digit + 1)) * len(order)  # rows whose higher digits agree
        key = family + rank
        late = np.flatnonzero(is_late)[np.argsort(key[is_late])]
        weight_below = np.append(0, weights[late].cumsum())
        edges = [family, key, key + 1, family + len(order)]
        start, below, up_to, end = (
            weight_below[np.searchsorted(key[late], edge[~is_late])] for edge in edges
        )
        later[~is_late] += end - start
        lower[~is_late] += (below + up_to) / 2 - start
    return later, lower


def concordance(time: np.ndarray, event: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> float:
    """Harrell's index: of the pairs whose order is known, the share in which the higher risk comes first.

    It is NaN if no pair's order is known.

    >>> concordance(np.array([1, 2, 3]), np.array([1, 1, 0]), np.array([9, 1, 1]), np.ones(3))
    0.8333333333333334
    """
    later, lower = later_and_lower(follow_up_order(time, event), risk, weights)
    pairs = (weights * event) @ later
    return float((weights * event) @ lower / pairs) if pairs else np.nan
