"""Predictions of numbers, and their metrics."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import kl_div

from rkmflow.data.dataset import Dataset
from rkmflow.estimator.configurable import still_holds
from rkmflow.estimator.regressor import Regressor
from rkmflow.estimator.target import CountTarget, NumberTarget
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.estimates import Estimate, average, mean, ratio, root
from rkmflow.experiments.scores.predictions import Columns, Predictions, numbered_columns
from rkmflow.rows.blocks import Block

INTERVAL_LEVEL = 0.9
"""The share of new rows' numbers that ``lower`` and ``upper`` should hold."""


def _by_target(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).T


@dataclass(frozen=True)
class NumberPredictions(Predictions):
    """Predictions of numbers, of shape (n,) or (n, targets). With several targets, a metric is their mean."""

    lower: np.ndarray | None = None
    upper: np.ndarray | None = None

    target = NumberTarget
    per_row = ("predicted", "lower", "upper")
    alone_metric = "r2"
    in_label_units = True

    @classmethod
    def of(cls, model: Regressor, views: Block) -> Self:
        if not hasattr(model, "predict_interval"):
            return cls(model.predict(views))
        if still_holds(type(model), "_with_bounds", about=("predict", "predict_interval")):
            predicted, bounds = model._with_bounds(views, INTERVAL_LEVEL)
        else:
            predicted, bounds = model.predict(views), model.predict_interval(views, INTERVAL_LEVEL)
        return cls(predicted, bounds[..., 0], bounds[..., 1])

    @classmethod
    def score_alone(cls, model: Regressor, values: np.ndarray, labels: np.ndarray) -> float:
        estimate = cls(values.reshape(labels.shape)).r2(labels)
        return np.nan if estimate is None else estimate.value

    def truth(self, labels: np.ndarray | None) -> np.ndarray:
        return np.asarray(labels, np.float64).reshape(self.predicted.shape)

    def trivial(self, training_labels: np.ndarray, training_weights: np.ndarray | None = None) -> Self:
        centre = np.average(training_labels, axis=0, weights=training_weights)
        return type(self)(np.broadcast_to(centre, self.predicted.shape), weights=self.weights)

    def columns(self, dataset: Dataset) -> Columns:
        labels = None if dataset.labels is None else self.truth(dataset.labels)
        tables = {"prediction": self.predicted, "label": labels, "lower": self.lower, "upper": self.upper}
        columns: Columns = {}
        for name, table in tables.items():
            if table is not None:
                columns |= {name: table} if table.ndim == 1 else numbered_columns(name, table)
        return columns

    def details(self, dataset: Dataset) -> Json:
        return {} if self.lower is None else {"interval_level": INTERVAL_LEVEL}

    def r2(self, truth: np.ndarray) -> Estimate | None:
        errors = _by_target(self.predicted - truth) ** 2
        spreads = _by_target(truth - np.average(truth, axis=0, weights=self.weights)) ** 2
        if not spreads.any(axis=1).all():
            return None
        unexplained = average(
            ratio(error, spread, self.weights) for error, spread in zip(errors, spreads, strict=True)
        )
        assert unexplained is not None
        return Estimate(1 - unexplained.value, -unexplained.influence, len(truth))

    def rmse(self, truth: np.ndarray) -> Estimate | None:
        return average(root(mean(error**2, self.weights)) for error in _by_target(self.predicted - truth))

    def mae(self, truth: np.ndarray) -> Estimate:
        return mean(_by_target(np.abs(self.predicted - truth)).mean(axis=0), self.weights)

    def poisson_deviance(self, truth: np.ndarray) -> Estimate | None:
        """2 (y log(y / m) - y + m), for predictions m that are all positive."""
        if (self.predicted <= 0).any() or (truth < 0).any():
            return None
        return mean(_by_target(2 * kl_div(truth, self.predicted)).mean(axis=0), self.weights)

    def coverage(self, truth: np.ndarray) -> Estimate | None:
        if self.lower is None or self.upper is None:
            return None
        return mean(_by_target((self.lower <= truth) & (truth <= self.upper)).mean(axis=0), self.weights)


class CountPredictions(NumberPredictions):
    """Predicted means of counts or amounts, which are scored by their deviance too."""

    target = CountTarget
