"""Predictions of times to an event, and their metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.estimator.event_times import Steps, follow_up_order, kaplan_meier, later_and_lower
from rkmflow.estimator.survival import SurvivalModel
from rkmflow.estimator.target import SurvivalTarget
from rkmflow.experiments.scores.estimates import Estimate, effective_count, mean, or_ones
from rkmflow.experiments.scores.predictions import Columns, Predictions
from rkmflow.rows.blocks import Block

BRIER_SPAN = (0.1, 0.9)
"""The quantiles of the follow-up times between which the Brier score is averaged."""
BRIER_TIMES = 50


@dataclass(frozen=True)
class SurvivalPredictions(Predictions):
    """``predicted`` holds each row's risk. Its survival curve is exp(-H(t) exp(risk))."""

    hazards: Sequence[Steps]
    """The baseline cumulative hazard H of each model that predicted some rows, as the folds' models do."""
    source: np.ndarray
    """Each row's place in ``hazards``."""

    target = SurvivalTarget
    per_row = ("predicted", "source")
    alone_metric = "concordance"

    @classmethod
    def of(cls, model: SurvivalModel, views: Block) -> Self:
        risk = model.predict(views)
        return cls(risk, [model.baseline_hazard()], np.zeros(len(risk), np.intp))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        hazards: list[Steps] = []
        sources = []
        for part in parts:
            sources.append(part.source + len(hazards))
            hazards += part.hazards
        return replace(super().joined(parts), hazards=hazards, source=np.concatenate(sources))

    @classmethod
    def label_matrix(cls, model: SurvivalModel, labels: np.ndarray) -> np.ndarray:
        return SurvivalTarget.read(labels).matrix()

    @classmethod
    def score_alone(cls, model: SurvivalModel, values: np.ndarray, labels: np.ndarray) -> float:
        return SurvivalTarget.read(labels).score(values, np.ones(len(labels)))

    @classmethod
    def effect_values(cls, model: SurvivalModel, values: np.ndarray) -> tuple[str, Columns]:
        return "mean risk (log hazard ratio)", {"": values[:, 0]}

    def trivial(self, training_labels: np.ndarray, training_weights: np.ndarray | None = None) -> Self:
        target = SurvivalTarget.read(training_labels)
        hazard = target.baseline_hazard(np.zeros(len(target)), or_ones(training_weights, len(target)))
        return replace(self, predicted=np.zeros(len(self)), hazards=[hazard], source=0 * self.source)

    def columns(self, dataset: Dataset) -> Columns:
        columns = {"risk": self.predicted, "median_time": self._median_times()}
        if dataset.labels is not None:
            columns |= {"time": dataset.labels[:, 0], "event": dataset.labels[:, 1].astype(np.int8)}
        return columns

    def _median_times(self) -> np.ndarray:
        """When each row's curve falls to one half. NaN if that is after the last training event."""
        medians = np.empty(len(self))
        for place, hazard in enumerate(self.hazards):
            own = self.source == place
            step = np.searchsorted(hazard.values[1:], np.log(2) * np.exp(-self.predicted[own]))
            medians[own] = np.append(hazard.times, np.nan)[step]
        return medians

    def survival(self, time: float) -> np.ndarray:
        """Each row's chance of being free of the event at that time."""
        baseline = np.array([hazard.at(np.array(time)) for hazard in self.hazards])
        return np.exp(-baseline[self.source] * np.exp(self.predicted))

    def concordance(self, truth: np.ndarray) -> Estimate | None:
        """Harrell's index. A row influences it as the earlier row of some pairs, and the later of others."""
        time, event = truth.T
        order, weights = follow_up_order(time, event), or_ones(self.weights, len(self))
        later, later_right = later_and_lower(order, self.predicted, weights)
        earlier, earlier_right = later_and_lower(order.max() - order, -self.predicted, weights * event)
        if not (pairs := (weights * event) @ later):
            return None
        value = float((weights * event) @ later_right / pairs)
        influence = event * (later_right - value * later) + (earlier_right - value * earlier)
        # Each event is set against other rows, as a rare class is in AUC, and so counts as two trials.
        return Estimate(value, weights * influence / pairs, 2 * effective_count(event, weights))

    def integrated_brier(self, truth: np.ndarray) -> Estimate | None:
        """The squared error of the survival curves, averaged over time.

        A row whose state at a time is known counts for the inverse of its chance of not having been censored
        by then (Graf et al., 1999). The influences take those chances as known.
        """
        time, event = truth.T
        if not event.any():
            return None
        order = follow_up_order(time, event)
        censoring = kaplan_meier(order, 1 - event, or_ones(self.weights, len(self)))
        uncensored = censoring.just_before(order)  # each row's chance at its own time
        errors = np.zeros(len(self))
        first, last = np.quantile(time, BRIER_SPAN)
        for moment in np.linspace(first, last, BRIER_TIMES):
            survival, still_free = self.survival(moment), time > moment
            errors += np.where(still_free, 0, event * survival**2 / uncensored)
            if still_free.any():
                errors += still_free * (1 - survival) ** 2 / uncensored[still_free].max()
        return mean(errors / BRIER_TIMES, self.weights)
