"""The one table of metrics, for runs and comparisons alike, and the trivial baseline."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rkmflow.experiments.scores import estimates
from rkmflow.experiments.scores.estimates import Estimate
from rkmflow.experiments.scores.predictions import Predictions, class_places


@dataclass(frozen=True)
class Metric:
    title: str
    target: Literal["classes", "numbers"]
    estimate: Callable[[Predictions, np.ndarray], Estimate | None]
    """None where it is not defined, as AUC is not on rows of one class."""
    scorer: str | None
    """scikit-learn's name for it, by which a search can aim at it."""
    scale: Literal["proportion", "loss", "explained"] = "proportion"
    """From 0 to 1; from 0 upwards, where less is better; or from 1 downwards."""
    needs_probabilities: bool = False

    @property
    def higher_is_better(self) -> bool:
        return self.scale != "loss"


METRICS = {
    "accuracy": Metric("accuracy", "classes", estimates.accuracy, "accuracy"),
    "balanced_accuracy": Metric(
        "balanced accuracy", "classes", estimates.balanced_accuracy, "balanced_accuracy"
    ),
    "f1": Metric("F1", "classes", estimates.f1, "f1_macro"),
    "auc": Metric("AUC", "classes", estimates.auc, "roc_auc"),
    "precision": Metric("precision", "classes", estimates.precision, None),
    "recall": Metric("recall", "classes", estimates.recall, None),
    "f1_positive": Metric("F1 of the positive class", "classes", estimates.f1_positive, None),
    "average_precision": Metric("average precision", "classes", estimates.average_precision, None),
    "log_loss": Metric("log loss", "classes", estimates.log_loss, "neg_log_loss", "loss", True),
    "brier": Metric("Brier score", "classes", estimates.brier, "neg_brier_score", "loss", True),
    "r2": Metric("R2", "numbers", estimates.r2, "r2", "explained"),
    "rmse": Metric("RMSE", "numbers", estimates.rmse, "neg_root_mean_squared_error", "loss"),
    "mae": Metric("MAE", "numbers", estimates.mae, "neg_mean_absolute_error", "loss"),
    "coverage": Metric("coverage of the prediction intervals", "numbers", estimates.coverage, None),
}
"""F1 is a mean over the classes. So are AUC, precision, recall and average precision with more than two;
with two they are the positive class's. With several targets, each metric is their mean."""


def metrics_for(target: str) -> dict[str, Metric]:
    return {name: metric for name, metric in METRICS.items() if metric.target == target}


def scores(
    predictions: Predictions, labels: np.ndarray | None, names: Iterable[str] | None = None
) -> dict[str, float | None]:
    """The named metrics, by default all that suit the target. One that is not defined here is None."""
    truth = predictions.truth(labels)
    found = {}
    for name in metrics_for(predictions.target) if names is None else names:
        estimate = METRICS[name].estimate(predictions, truth)
        found[name] = None if estimate is None else estimate.value
    return found


def confusion_matrix(predictions: Predictions, labels: np.ndarray | None) -> np.ndarray:
    """Rows are the true classes."""
    assert predictions.classes is not None
    count = len(predictions.classes)
    cells = predictions.truth(labels).astype(np.int64) * count + predictions.predicted
    return np.bincount(cells, minlength=count**2).reshape(count, count)


def trivial(like: Predictions, training_labels: np.ndarray) -> Predictions:
    """Always the training rows' commonest class, with their frequencies as probabilities; or their mean."""
    count = len(like)
    if like.classes is None:
        return Predictions(np.broadcast_to(np.mean(training_labels, axis=0), like.predicted.shape))
    counts = np.bincount(class_places(like.classes, training_labels), minlength=len(like.classes))
    shares = np.broadcast_to(counts / counts.sum(), (count, len(counts)))
    return Predictions(np.broadcast_to(counts.argmax(), count), like.classes, shares, shares, like.positive)
