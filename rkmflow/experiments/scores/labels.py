"""Predictions of several labels, and their metrics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.estimator.multilabel import MultiLabelClassifier
from rkmflow.estimator.target import LabelsTarget
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.classes import ClassPredictions, mean_area
from rkmflow.experiments.scores.estimates import Estimate, average
from rkmflow.experiments.scores.predictions import Columns, Predictions, numbered_columns
from rkmflow.rows.blocks import Block

_OneLabel = Callable[[ClassPredictions, np.ndarray], Estimate | None]
_OF_ONE_LABEL = {"f1": "f1_positive"}


def _mean_over_labels(metric: _OneLabel) -> Callable[["LabelPredictions", np.ndarray], Estimate | None]:
    return lambda self, truth: average(map(metric, self.each_label(), truth.T))


@dataclass(frozen=True)
class LabelPredictions(Predictions):
    """The fields have shape (n, labels). Each label is scored as two classes, and a metric is the mean."""

    decisions: np.ndarray
    probabilities: np.ndarray | None

    target = LabelsTarget
    per_row = ("predicted", "decisions", "probabilities")
    alone_metric = "auc"
    reasons_support = True

    @classmethod
    def of(cls, model: MultiLabelClassifier, views: Block) -> Self:
        decisions = model.decision_function(views)
        probabilities = model.probabilities_of(decisions) if hasattr(model, "predict_proba") else None
        return cls((decisions > 0).astype(np.int8), decisions, probabilities)

    @classmethod
    def model_facts(cls, model: MultiLabelClassifier) -> Json:
        return {"thresholds": model.thresholds_}

    @classmethod
    def score_alone(cls, model: MultiLabelClassifier, values: np.ndarray, labels: np.ndarray) -> float:
        return mean_area(values, labels)

    @classmethod
    def effect_values(cls, model: MultiLabelClassifier, values: np.ndarray) -> tuple[str, Columns]:
        if hasattr(model, "predict_proba"):
            return "mean probability", numbered_columns("label", model.probabilities_of(values))
        return "mean decision value", numbered_columns("label", values)

    def trivial(self, training_labels: np.ndarray, training_weights: np.ndarray | None = None) -> Self:
        shares = np.broadcast_to(
            np.average(training_labels, axis=0, weights=training_weights), self.predicted.shape
        )
        return replace(self, predicted=shares > 0.5, decisions=shares, probabilities=shares)

    def columns(self, dataset: Dataset) -> Columns:
        values = (
            {"decision": self.decisions}
            if self.probabilities is None
            else {"probability": self.probabilities}
        )
        tables = {"prediction": self.predicted, "label": dataset.labels} | values
        return {
            f"{prefix}_{name}": column
            for prefix, table in tables.items()
            if table is not None
            for name, column in zip(self._names(dataset), table.T, strict=True)
        }

    def details(self, dataset: Dataset) -> Json:
        by_label = {}
        for name, alone, truth in zip(
            self._names(dataset), self.each_label(), self.truth(dataset.labels).T, strict=True
        ):
            found = {
                metric: getattr(alone, _OF_ONE_LABEL.get(metric, metric))(truth)
                for metric in self.target.metrics
            }
            by_label[name] = {"share": truth.mean()} | {key: own and own.value for key, own in found.items()}
        return {"by_label": by_label}

    def _names(self, dataset: Dataset) -> list[str]:
        return dataset.label_names or [str(j + 1) for j in range(self.predicted.shape[1])]

    def each_label(self) -> Iterator[ClassPredictions]:
        """The predictions of each label, as those of the classes 0 and 1."""
        for j, (predicted, decisions) in enumerate(zip(self.predicted.T, self.decisions.T, strict=True)):
            both = None if self.probabilities is None else np.abs([1, 0] - self.probabilities[:, [j]])
            yield ClassPredictions(predicted, np.arange(2), decisions, both, positive=1, weights=self.weights)

    auc = _mean_over_labels(ClassPredictions.auc)
    f1 = _mean_over_labels(ClassPredictions.f1_positive)
    accuracy = _mean_over_labels(ClassPredictions.accuracy)
    precision = _mean_over_labels(ClassPredictions.precision)
    recall = _mean_over_labels(ClassPredictions.recall)
    average_precision = _mean_over_labels(ClassPredictions.average_precision)
    log_loss = _mean_over_labels(ClassPredictions.log_loss)
    brier = _mean_over_labels(ClassPredictions.brier)
