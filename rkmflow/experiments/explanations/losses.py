"""What a fitted model loses on held-out rows when some columns are unknown.

The score is R2: the share of the label's variance that the model's values explain. Classes are indicator
columns, and the decision values are put on their scale by one slope, so no probabilities are needed.
A column is made unknown by taking it from another row. That removes what it explained and adds as much
noise again, so half of the rise in squared error is the loss (Jansen's estimate of the total effect). For
a column that is unrelated to the label and the others, the loss is zero on average, whatever the model.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rkmflow.experiments.explanations.columns import Probe, Swap
from rkmflow.experiments.scores.intervals import group_totals, variance
from rkmflow.experiments.scores.kinds import predictions_class
from rkmflow.rows.folds import stratified_sample


class Loss(NamedTuple):
    lost: float
    variance: float
    change: float
    """The mean square by which the answers move. It uses no label, so choosing by it biases nothing."""


def balanced_sample(strata: np.ndarray, size: int, seed: int) -> np.ndarray:
    """A sample of which half is shared equally among the strata, so that a rare class is seen well."""
    return stratified_sample(strata, size, seed, least=max(1, size // (2 * len(np.unique(strata)))))


class LossMeter:
    """Measures losses on the probe's rows, a sample of held-out rows that have ``counts`` per stratum."""

    def __init__(
        self,
        probe: Probe,
        targets: np.ndarray,
        strata: np.ndarray,
        counts: np.ndarray,
        groups: np.ndarray | None,
        seed: int,
        row_weights: np.ndarray,
    ) -> None:
        self.row_weights = row_weights
        self.probe = probe
        self.strata = strata
        self.counts = counts
        self.groups = groups
        self.seed = seed
        self.intact = probe.answer(probe.block)
        self.weights = weights = self._weights(np.arange(len(strata)))
        deviations = targets - weights @ targets
        spreads = weights @ deviations**2
        if predictions_class(probe.model).in_label_units:  # each target counts alike, whatever its units
            self._scale = np.sqrt([_quotient(1, spread * len(spreads)) for spread in spreads])
            self._errors = (self.intact - targets) * self._scale
        else:
            centred = self.intact - weights @ self.intact
            slope = max(_quotient((weights @ (centred * deviations)).sum(), (weights @ centred**2).sum()), 0)
            unit = np.sqrt(_quotient(1, spreads.sum()))
            self._scale = slope * unit
            self._errors = (slope * centred - deviations) * unit

    def _weights(self, rows: np.ndarray) -> np.ndarray:
        """What each row of a sample stands for among all held-out rows."""
        strata = self.strata[rows]
        weights = self.row_weights[rows] * self.counts[strata] / np.bincount(strata)[strata]
        return weights / weights.sum()

    def measure(self, sets: Sequence[np.ndarray], size: int, draws: int) -> Iterator[Loss]:
        """The loss of each set of one view's columns, on about ``size`` rows with ``draws`` donors each."""
        rows = balanced_sample(self.strata, size, self.seed)
        weights = self._weights(rows)
        donors = np.random.default_rng(self.seed).choice(len(self.strata), (draws, len(rows)), p=self.weights)
        affected = [self.probe.present[self.probe.columns.view_of(columns[0])][rows] for columns in sets]
        if len(sets) == 1 and len(sets[0]) == len(self.probe.columns):  # each row becomes its donor
            answers = iter([self.intact[donors]])
        else:
            answers = self.probe.answers(
                Swap(np.tile(rows[own], draws), donors[:, own].ravel(), columns)
                for columns, own in zip(sets, affected, strict=True)
                if own.any()
            )
        for own in affected:
            moves = np.zeros((draws, len(rows), self.intact.shape[1]))
            if own.any():
                moved = next(answers).reshape(draws, -1, self.intact.shape[1])
                moves[:, own] = (moved - self.intact[rows[own]]) * self._scale
            yield self._loss(moves, rows, weights)

    def _loss(self, moves: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Loss:
        squares = (moves**2).sum(axis=2).mean(axis=0)
        extra = (self._errors[rows] * moves.mean(axis=0)).sum(axis=1) + squares / 2  # ((e + m)^2 - e^2) / 2
        lost = float(weights @ extra)
        totals = group_totals(weights * (extra - lost), None if self.groups is None else self.groups[rows])
        return Loss(lost, variance(totals), float(weights @ squares))


def _quotient(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else 0.0
