"""Predictions of classes, and their metrics."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import class_counts, match_labels
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.target import ClassTarget, winners
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.estimates import (
    Estimate,
    area_under_roc,
    average,
    mean,
    mean_precision,
    ratio,
)
from rkmflow.experiments.scores.predictions import Columns, Predictions
from rkmflow.rows.blocks import Block

UNEVEN = 0.8
"""Where one class has this share of the rows, accuracy says little, and balanced accuracy leads."""
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class ClassPredictions(Predictions):
    """Predictions of classes. ``predicted`` holds each row's place in ``classes``.

    F1 is a mean over the classes. So are AUC, precision, recall and average precision with more than two;
    with two they are the positive class's.
    """

    classes: np.ndarray
    decisions: np.ndarray
    probabilities: np.ndarray | None = None
    positive: int | None = None
    """With two classes, the place of the one that precision and recall speak of."""

    target = ClassTarget
    per_row = ("predicted", "decisions", "probabilities")
    alone_metric = "auc"
    reasons_support = True

    @classmethod
    def of(cls, model: Classifier, views: Block) -> Self:
        decisions = model.decision_function(views)
        probabilities = model.probabilities_of(decisions) if hasattr(model, "predict_proba") else None
        return cls(winners(decisions), model.classes_, decisions, probabilities, model.positive_place_)

    @classmethod
    def model_facts(cls, model: Classifier) -> Json:
        if model.positive_place_ is None:
            return {"classes": model.classes_}
        return {
            "classes": model.classes_,
            "positive": model.classes_[model.positive_place_],
            "threshold": model.cut_probability_,
            "threshold_note": model.threshold_note_,
        }

    @classmethod
    def label_matrix(cls, model: Classifier, labels: np.ndarray) -> np.ndarray:
        places = [1] if len(model.classes_) == 2 else np.arange(len(model.classes_))
        return (class_places(model.classes_, labels)[:, None] == places).astype(np.float64)

    @classmethod
    def score_alone(cls, model: Classifier, values: np.ndarray, labels: np.ndarray) -> float:
        return mean_area(values, cls.label_matrix(model, labels))

    @classmethod
    def effect_values(cls, model: Classifier, values: np.ndarray) -> tuple[str, Columns]:
        names = list(map(str, model.classes_))
        positive = model.positive_place_
        if hasattr(model, "predict_proba"):
            measure = "probability"
            table = model.probabilities_of(values if positive is None else values[:, 0])
        else:
            measure = "decision value"
            table = values if positive is None else values * [-1, 1]
        if positive is None:
            return f"mean {measure}", dict(zip(names, table.T, strict=True))
        return f"mean {measure} of {names[positive]}", {"": table[:, positive]}

    def truth(self, labels: np.ndarray | None) -> np.ndarray:
        return class_places(self.classes, np.asarray(labels))

    def trivial(self, training_labels: np.ndarray, training_weights: np.ndarray | None = None) -> Self:
        counts = np.bincount(self.truth(training_labels), training_weights, minlength=len(self.classes))
        shares = np.broadcast_to(counts / counts.sum(), (len(self), len(counts)))
        commonest = np.broadcast_to(counts.argmax(), len(self))
        return replace(self, predicted=commonest, decisions=shares, probabilities=shares)

    def columns(self, dataset: Dataset) -> Columns:
        columns = {"prediction": self.classes[self.predicted]}
        if dataset.labels is not None:
            columns["label"] = dataset.labels
        if self.decisions.ndim == 1:
            columns["decision"] = self.decisions
        if self.probabilities is not None:
            columns |= {
                f"probability_{name}": self.probabilities[:, c] for c, name in enumerate(self.classes)
            }
        return columns

    def details(self, dataset: Dataset) -> Json:
        count = len(self.classes)
        cells = self.truth(dataset.labels).astype(np.int64) * count + self.predicted
        confusion = np.bincount(cells, minlength=count**2).reshape(count, count)  # rows are the true classes
        return {"confusion_matrix": confusion, "classes": self.classes}

    def leading_metric(self, results: Json) -> str:
        return "balanced_accuracy" if results["baseline"]["accuracy"] >= UNEVEN else "accuracy"

    def ranking(self, place: int) -> np.ndarray:
        """Values that rise with the evidence for one class."""
        if self.decisions.ndim == 2:
            # A row's values may all be high together, which only the probabilities take out.
            return (self.decisions if self.probabilities is None else self.probabilities)[:, place]
        return self.decisions if place == 1 else -self.decisions

    @property
    def _all(self) -> range:
        return range(len(self.classes))

    @property
    def _of_interest(self) -> Iterable[int]:
        return self._all if self.positive is None else [self.positive]

    def accuracy(self, truth: np.ndarray) -> Estimate:
        return mean(self.predicted == truth, self.weights)

    def _recall(self, truth: np.ndarray, classes: Iterable[int]) -> Estimate | None:
        right = self.predicted == truth
        return average(ratio(right & (truth == c), truth == c, self.weights) for c in classes)

    def balanced_accuracy(self, truth: np.ndarray) -> Estimate | None:
        return self._recall(truth, self._all)

    def recall(self, truth: np.ndarray) -> Estimate | None:
        return self._recall(truth, self._of_interest)

    def precision(self, truth: np.ndarray) -> Estimate | None:
        """A class that occurs and is never predicted counts as 0."""
        right = self.predicted == truth
        return average(
            ratio(right & (truth == c), self.predicted == c, self.weights)
            or ratio(np.zeros(len(truth)), truth == c, self.weights)
            for c in self._of_interest
        )

    def _f1(self, truth: np.ndarray, classes: Iterable[int]) -> Estimate | None:
        right = self.predicted == truth
        return average(
            ratio(right & (truth == c), 0.5 * (truth == c) + 0.5 * (self.predicted == c), self.weights)
            for c in classes
        )

    def f1(self, truth: np.ndarray) -> Estimate | None:
        return self._f1(truth, self._all)

    def f1_positive(self, truth: np.ndarray) -> Estimate | None:
        return None if self.positive is None else self._f1(truth, [self.positive])

    def auc(self, truth: np.ndarray) -> Estimate | None:
        return average(area_under_roc(self.ranking(c), truth == c, self.weights) for c in self._of_interest)

    def average_precision(self, truth: np.ndarray) -> Estimate | None:
        return average(mean_precision(self.ranking(c), truth == c, self.weights) for c in self._of_interest)

    def log_loss(self, truth: np.ndarray) -> Estimate | None:
        if self.probabilities is None:
            return None
        of_truth = self.probabilities[np.arange(len(truth)), truth]
        return mean(-np.log(np.maximum(of_truth, _LEAST_PROBABILITY)), self.weights)

    def brier(self, truth: np.ndarray) -> Estimate | None:
        """The Brier score, halved for two classes as scikit-learn's is."""
        if (table := self.probabilities) is None:
            return None
        squares = np.einsum("ij,ij->i", table, table) - 2 * table[np.arange(len(truth)), truth] + 1
        return mean(squares / 2 if table.shape[1] == 2 else squares, self.weights)


def class_places(classes: np.ndarray, labels: np.ndarray, name: str = "The data to score") -> np.ndarray:
    """Each label's place in ``classes``. A class that is not among them is refused."""
    present = class_counts(labels)[0]
    if not np.array_equal(present, classes):
        places = np.searchsorted(classes, match_labels(present, classes, name))
        return places.astype(np.int32)[np.searchsorted(present, labels)]
    return np.searchsorted(classes, labels).astype(np.int32)


def mean_area(values: np.ndarray, members: np.ndarray) -> float:
    """The mean AUC of the columns. NaN if no column has both kinds of row."""
    areas = []
    for column, is_member in zip(values.T, members.T.astype(bool), strict=True):
        inside, outside = column[is_member], np.sort(column[~is_member])
        if len(inside) and len(outside):
            below, not_above = (np.searchsorted(outside, inside, side) for side in ("left", "right"))
            areas.append(np.mean(below + not_above) / 2 / len(outside))
    return float(np.mean(areas)) if areas else np.nan
