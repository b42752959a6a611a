"""What a fitted model says about some rows, computed once for every score and table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.calibration import probabilities, winners
from rkmflow.rows.blocks import Matrix

_PER_ROW = ("predicted", "decisions", "probabilities", "lower", "upper")
_NAMES_SHOWN = 8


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
            return self.decisions[:, place]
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


def predict_all(model: Classifier, views: Sequence[Matrix]) -> Predictions:
    """Everything that the model can say of these preprocessed rows, from one pass over them."""
    decisions = model.decision_function(views)
    return Predictions(
        winners(decisions),
        model.classes_,
        decisions,
        probabilities(decisions, *model.calibration_) if model.probability else None,
        positive=1 if len(model.classes_) == 2 else None,
    )


def class_places(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's place in ``classes``. The text "1" is the number 1, as two files may read differently."""
    places = {key: c for c, name in enumerate(classes.tolist()) for key in (str(name), name)}
    present = np.unique(labels)
    found = [places.get(label, places.get(str(label))) for label in present.tolist()]
    if unknown := [label for label, place in zip(present.tolist(), found, strict=True) if place is None]:
        raise InputError(
            f"The rows to score have classes that the training rows lack: {_listed(unknown)}. The training "
            f"classes are {_listed(classes.tolist())}. Spell them alike, or leave those rows out."
        )
    return np.array(found, np.int32)[np.searchsorted(present, labels)]


def _listed(names: list[object]) -> str:
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", ..." * (len(names) > _NAMES_SHOWN)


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
