"""Combining classifiers of single views: the evidence of each adds up.

A member's held-out values give it probabilities p, which are mixed with what turned out true after like
predictions. Its evidence is log p - log prior, and a row that has the views S gets the log odds

    log prior + w_0 evidence_0 + |S|^-overlap sum_{v in S} w_v evidence_v

Member 0 is the model of all views with the gaps filled, which alone can see how views interact. The
weights are the likeliest on the held-out rows. ``overlap`` is 0 for independent views and 1 for copies.
"""

from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np
from scipy.special import log_softmax

from rkmflow.estimator.confidence.calibration import fit_link, probabilities
from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.inputs.data import TrainingData

CONFUSION_SHARE = 0.3
"""The share of a member's probabilities that comes from its usual confusions, which say more about the
runners-up than its own ranking does. Two classes have no runners-up."""
LIKENESS = 300.0
"""The precision of the prior that the views' weights are equal. Calibration has already silenced noise."""


class Reliability(TypedDict):
    """What one member's values have meant on held-out rows."""

    knots: np.ndarray
    log_odds: np.ndarray
    confusions: np.ndarray
    """Shape (classes, classes): the probability given to one class, summed over the rows of another."""


class ClassWeights(TypedDict):
    """Each member's reliability and weight."""

    witnesses: list[Reliability | None]
    prior: np.ndarray
    weights: np.ndarray
    overlap: float


def _evidence(
    reliability: Reliability, values: np.ndarray, prior: np.ndarray, own: np.ndarray | None = None
) -> np.ndarray:
    """log p - log prior, of shape (rows, classes).

    ``own`` is what each of these rows added to the confusions, per unit of probability.
    """
    predicted = probabilities(values, reliability["knots"], reliability["log_odds"])
    confusions = reliability["confusions"]
    if len(prior) == 2:
        usual = predicted
    elif own is None:
        usual = predicted / confusions.sum(axis=1) @ confusions
    else:
        shares = predicted / (confusions.sum(axis=1) - predicted * own.sum(axis=1, keepdims=True))
        usual = shares @ confusions - own * (shares * predicted).sum(axis=1, keepdims=True)
    return np.log(np.maximum((1 - CONFUSION_SHARE) * predicted + CONFUSION_SHARE * usual, 1e-300) / prior)


def _as_decisions(log_odds: np.ndarray) -> np.ndarray:
    return log_odds[:, 1] - log_odds[:, 0] if log_odds.shape[1] == 2 else log_odds


def _scales(weights: np.ndarray, overlap: float, n_present: np.ndarray) -> np.ndarray:
    """Each member's factor on its evidence, of shape (members, rows)."""
    return np.vstack([np.full(len(n_present), weights[0]), np.outer(weights[1:], n_present**-overlap)])


def weigh_classes(
    data: TrainingData, rows: np.ndarray, members: Sequence[HeldOut | None], present: np.ndarray
) -> tuple[ClassWeights, np.ndarray]:
    """The weights, and the combined values for ``rows``. A member's own rows are places among those."""
    from scipy.optimize import minimize

    labels = data.labels[rows]
    weights = data.weights[rows] / data.weights[rows].mean()
    truth = (labels[:, None] == np.arange(data.n_classes)) * weights[:, None]
    prior = np.bincount(data.labels, data.weights) / data.weights.sum()
    witnesses: list[Reliability | None] = [None] * len(members)
    evidence = np.zeros((len(members), *truth.shape))
    for m, member in enumerate(members):
        if member is not None:
            own = member.rows
            link = fit_link(member.values, labels[own], weights[own], may_move=True)
            # One imagined row of the prior keeps a class that was never named from dividing by zero.
            confusions = probabilities(member.values, *link).T @ truth[own] + np.outer(prior, prior)
            witnesses[m] = reliability = Reliability(
                knots=link.knots, log_odds=link.log_odds, confusions=confusions
            )
            evidence[m, own] = _evidence(reliability, member.values, prior, truth[own])
    n_present = present[rows].sum(axis=1).astype(np.float64)

    # theta is the overlap, and then each member's weight.
    def log_odds(theta: np.ndarray) -> np.ndarray:
        return np.log(prior) + np.einsum("mi,mic->ic", _scales(theta[1:], theta[0], n_present), evidence)

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(log_odds(theta), axis=1)
        spread = theta[2:] - theta[2:].mean()
        pulls = np.einsum("ic,mic->mi", np.exp(log_p) * weights[:, None] - truth, evidence)
        pulls *= _scales(np.ones(len(members)), theta[0], n_present)
        by_overlap = -theta[2:] @ pulls[1:] @ np.log(n_present)
        by_weights = pulls.sum(axis=1) + np.append(0, LIKENESS * spread)
        return LIKENESS * spread @ spread / 2 - np.vdot(truth, log_p), np.append(by_overlap, by_weights)

    bounds = [(0, 1)] + [(0, 2)] * len(members)
    theta = minimize(loss, np.full(len(bounds), 0.5), jac=True, method="L-BFGS-B", bounds=bounds).x
    theta[1:] = np.maximum(theta[1:], 1e-6)  # with no signal at all, the members still rank the rows
    fitted = ClassWeights(witnesses=witnesses, prior=prior, weights=theta[1:], overlap=float(theta[0]))
    return fitted, _as_decisions(log_odds(theta))


def combine_classes(
    fitted: ClassWeights, present: np.ndarray, members: Iterable[tuple[int, np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Decision values from each member's number, rows and values."""
    total = np.tile(np.log(fitted["prior"]), (len(present), 1))
    scales = _scales(fitted["weights"], fitted["overlap"], present.sum(axis=1).astype(np.float64))
    for m, rows, values in members:
        if (reliability := fitted["witnesses"][m]) is not None:
            total[rows] += scales[m, rows, None] * _evidence(reliability, values, fitted["prior"])
    return _as_decisions(total)
