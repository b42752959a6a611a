"""Scores and tables for a fitted model's decisions on held-out rows."""

import math
from typing import Any

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.bordered import BorderedClassifier
from rkmflow.estimator.calibration import probabilities, winners
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.rows.store import sample_rows


def measure(classes: np.ndarray, labels: np.ndarray, decisions: np.ndarray) -> dict[str, Any]:
    """F1, and AUC with more than two classes, are means over the classes. Labels that the model never saw
    count as errors, and follow its own in ``classes``."""
    from sklearn.metrics import roc_auc_score

    present, truth = np.unique(labels, return_inverse=True)
    names = classes.tolist()
    places = {key: c for c, name in enumerate(names) for key in (str(name), name)}
    for label in present.tolist():
        if label not in places and places.setdefault(str(label), len(names)) == len(names):
            names.append(label)
    truth = np.array([places.get(label, places.get(str(label))) for label in present.tolist()])[truth]
    count = len(names)
    confusion = np.bincount(truth * count + winners(decisions), minlength=count**2).reshape(count, count)
    right, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    seen = actual + predicted > 0
    columns = {1: decisions} if decisions.ndim == 1 else dict(enumerate(decisions.T))
    areas = [roc_auc_score(truth == c, values) for c, values in columns.items() if 0 < actual[c] < len(truth)]
    return {
        "accuracy": right.sum() / len(truth),
        "balanced_accuracy": np.mean(right[actual > 0] / actual[actual > 0]),
        "f1": np.mean(2 * right[seen] / (actual + predicted)[seen]),
        "auc": np.mean(areas) if areas else None,
        "confusion_matrix": confusion,
        "classes": names,
    }


def row_columns(dataset: Dataset) -> dict[str, Any]:
    """What identifies each row: its position in the data, from 0, and its id if it has one."""
    return {"row": dataset.row_numbers} | ({} if dataset.ids is None else {"id": dataset.ids})


def prediction_columns(model: Classifier, dataset: Dataset, decisions: np.ndarray) -> dict[str, Any]:
    columns = row_columns(dataset) | {"prediction": model.classes_[winners(decisions)]}
    if dataset.labels is not None:
        columns["label"] = dataset.labels
    if decisions.ndim == 1:
        columns["decision"] = decisions
    if model.probability:
        table = probabilities(decisions, *model.calibration_)
        columns |= {f"probability_{name}": table[:, c] for c, name in enumerate(model.classes_)}
    return columns


def view_shares(prepared: PreparedModel, test: Dataset) -> np.ndarray | None:
    """How much of the decision value's variation over some test rows comes from each view."""
    model = prepared.model
    if not isinstance(model, BorderedClassifier) or len(model.view_weights_) < 2:
        return None
    shares = model.view_shares(
        prepared.preprocessor.transform(test.take(sample_rows(test.n_rows, 200, 0)))
    ).shares
    sizes = np.abs(shares - shares.mean(axis=0)).reshape(*shares.shape[:2], -1).mean(axis=(0, 2))
    return sizes / sizes.sum() if sizes.any() else None


def plain(value: Any) -> Any:
    """As strict JSON holds it: NaN and infinity become null."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
