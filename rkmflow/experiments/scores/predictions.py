"""What a fitted model says about some rows, computed once for every score and table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import class_counts, match_labels
from rkmflow.estimator.calibration import winners
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.model import Model
from rkmflow.estimator.regressor import Regressor
from rkmflow.rows.blocks import Block

INTERVAL_LEVEL = 0.9
"""The share of new rows' numbers that ``lower`` and ``upper`` should hold."""
_PER_ROW = ("predicted", "decisions", "probabilities", "lower", "upper")


@dataclass(frozen=True)
class Predictions:
    predicted: np.ndarray
    """Each row's place in ``classes``; or numbers, of shape (n,) or (n, targets)."""
    classes: np.ndarray | None = None
    """None when numbers are predicted."""
    decisions: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    positive: int | None = None
    """With two classes, the place of the one that precision and recall speak of."""
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.predicted)

    @property
    def target(self) -> str:
        return "numbers" if self.classes is None else "classes"

    def truth(self, labels: np.ndarray | None) -> np.ndarray:
        """The labels in the form of ``predicted``."""
        assert labels is not None
        if self.classes is None:
            return np.asarray(labels, np.float64).reshape(self.predicted.shape)
        return class_places(self.classes, labels)

    def ranking(self, place: int) -> np.ndarray:
        """Values that rise with the evidence for one class."""
        assert self.decisions is not None
        if self.decisions.ndim == 2:
            # A row's values may all be high together, which only the probabilities take out.
            return (self.decisions if self.probabilities is None else self.probabilities)[:, place]
        return self.decisions if place == 1 else -self.decisions

    def take(self, rows: np.ndarray) -> Self:
        held = {name: getattr(self, name) for name in _PER_ROW}
        return replace(self, **{name: values[rows] for name, values in held.items() if values is not None})


def joined(parts: Sequence[Predictions]) -> Predictions:
    """One after another. What some part lacks, the whole lacks."""
    fields: dict[str, np.ndarray | None] = {}
    for name in _PER_ROW:
        pieces = [getattr(part, name) for part in parts]
        fields[name] = None if any(piece is None for piece in pieces) else np.concatenate(pieces)
    return replace(parts[0], **fields)  # type: ignore[arg-type]


def predict_all(model: Model, views: Block) -> Predictions:
    """Everything that a classifier or regressor can say of these preprocessed rows, from one pass."""
    if isinstance(model, Regressor):
        predicted = model.predict(views)
        if not hasattr(model, "predict_interval"):
            return Predictions(predicted)
        bounds = model.interval_of(predicted, INTERVAL_LEVEL)
        return Predictions(predicted, lower=bounds[..., 0], upper=bounds[..., 1])
    assert isinstance(model, Classifier)
    decisions, classes = model.decision_function(views), model.classes_
    return Predictions(
        winners(decisions),
        classes,
        decisions,
        model.probabilities_of(decisions) if hasattr(model, "predict_proba") else None,
        model.positive_place_,
    )


def class_places(classes: np.ndarray, labels: np.ndarray, name: str = "The data to score") -> np.ndarray:
    """Each label's place in ``classes``. A class that is not among them is refused."""
    present = class_counts(labels)[0]
    if not np.array_equal(present, classes):
        places = np.searchsorted(classes, match_labels(present, classes, name))
        return places.astype(np.int32)[np.searchsorted(present, labels)]
    return np.searchsorted(classes, labels).astype(np.int32)


def row_columns(dataset: Dataset) -> dict[str, np.ndarray]:
    """What identifies each row: its position in the data, from 0, and its id if it has one."""
    return {"row": dataset.row_numbers} | ({} if dataset.ids is None else {"id": dataset.ids})


def prediction_columns(predictions: Predictions, dataset: Dataset) -> dict[str, np.ndarray]:
    """The columns of predictions.csv."""
    columns = row_columns(dataset)
    if (classes := predictions.classes) is None:
        labels = None if dataset.labels is None else predictions.truth(dataset.labels)
        tables = {
            "prediction": predictions.predicted,
            "label": labels,
            "lower": predictions.lower,
            "upper": predictions.upper,
        }
        for name, table in tables.items():
            if table is not None:
                columns |= {name: table} if table.ndim == 1 else numbered_columns(name, table)
        return columns
    columns["prediction"] = classes[predictions.predicted]
    if dataset.labels is not None:
        columns["label"] = dataset.labels
    if predictions.decisions is not None and predictions.decisions.ndim == 1:
        columns["decision"] = predictions.decisions
    if predictions.probabilities is not None:
        columns |= {f"probability_{name}": predictions.probabilities[:, c] for c, name in enumerate(classes)}
    return columns


def numbered_columns(name: str, table: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}_{j + 1}": column for j, column in enumerate(table.T)}
