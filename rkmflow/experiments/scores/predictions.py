"""What a fitted model says about some rows, computed once for every score and table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.estimator.target import Target
from rkmflow.experiments.provenance import Json
from rkmflow.rows.blocks import Block

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Predictions:
    """The base of the predictions for each kind of target.

    A subclass has one method for each of its target's ``metrics``. That takes :meth:`truth`, and returns an
    ``Estimate``, or None where the metric is not defined.
    """

    predicted: np.ndarray
    weights: np.ndarray | None = field(default=None, kw_only=True)
    """How much each row counts in the metrics. See :meth:`weighted`."""

    target: ClassVar[type[Target]]
    per_row: ClassVar[tuple[str, ...]] = ("predicted",)
    """The fields that have an entry for each row."""
    alone_metric: ClassVar[str]
    """The metric of :meth:`score_alone`."""
    in_label_units: ClassVar[bool] = False
    """Whether the model's values estimate :meth:`label_matrix` itself. If not, they only rise with it."""
    reasons_support: ClassVar[bool] = False
    """Whether reasons must speak for the chosen class. If not, they move the first value either way."""

    @classmethod
    def of(cls, model: Any, views: Block) -> Self:
        """Everything that a fitted model can say of these preprocessed rows, from one pass."""
        raise NotImplementedError

    @classmethod
    def model_facts(cls, model: Any) -> Json:
        """What results.json says of the fitted model's target."""
        return {}

    @classmethod
    def label_matrix(cls, model: Any, labels: np.ndarray) -> np.ndarray:
        """The labels as numbers, with one column for each of the fitted model's values."""
        return labels.reshape(len(labels), -1).astype(np.float64)

    @classmethod
    def score_alone(cls, model: Any, values: np.ndarray, labels: np.ndarray) -> float:
        """The score of bare values, such as those of one column's model. NaN where it is not defined."""
        raise NotImplementedError

    @classmethod
    def effect_values(cls, model: Any, values: np.ndarray) -> tuple[str, Columns]:
        """What an effect curve measures, and its lines by name, from the model's values in columns."""
        return "mean prediction", {"": values[:, 0]} if values.shape[1] == 1 else numbered_columns(
            "target", values
        )

    def truth(self, labels: np.ndarray | None) -> np.ndarray:
        """The labels in the form that the metrics take."""
        return np.asarray(labels)

    def trivial(self, training_labels: np.ndarray, training_weights: np.ndarray | None = None) -> Self:
        """The baseline: what the training labels alone would say of these rows."""
        raise NotImplementedError

    def columns(self, dataset: Dataset) -> Columns:
        """The columns of predictions.csv, without those that identify the rows."""
        raise NotImplementedError

    def details(self, dataset: Dataset) -> Json:
        """What results.json holds for these labelled rows, besides the metrics."""
        return {}

    def leading_metric(self, results: Json) -> str:
        """The metric that heads the summary, unless the search aimed at another."""
        defined = (name for name in self.target.metrics if results[name] is not None)
        return next(defined, self.target.metrics[0])

    def __len__(self) -> int:
        return len(self.predicted)

    def weighted(self, weights: np.ndarray | None) -> Self:
        """The same predictions, to be scored with these weights."""
        return replace(self, weights=weights)

    def take(self, rows: np.ndarray) -> Self:
        held = {name: getattr(self, name) for name in (*self.per_row, "weights")}
        return replace(self, **{name: values[rows] for name, values in held.items() if values is not None})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The parts, one after another. A field that some part lacks, the whole lacks."""
        fields: dict[str, Any] = {}
        for name in cls.per_row:
            pieces = [getattr(part, name) for part in parts]
            fields[name] = None if any(piece is None for piece in pieces) else np.concatenate(pieces)
        return replace(parts[0], **fields)


def row_columns(dataset: Dataset) -> Columns:
    """What identifies each row: its position in the data, from 0, and its id if it has one."""
    return {"row": dataset.row_numbers} | ({} if dataset.ids is None else {"id": dataset.ids})


def prediction_columns(predictions: Predictions, dataset: Dataset) -> Columns:
    """The columns of predictions.csv."""
    return row_columns(dataset) | predictions.columns(dataset)


def numbered_columns(name: str, table: np.ndarray) -> Columns:
    return {f"{name}_{j + 1}": column for j, column in enumerate(table.T)}
