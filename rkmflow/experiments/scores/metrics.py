"""The one table of metrics, for runs and comparisons alike. Each ``Target`` names those that suit it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rkmflow.experiments.scores.estimates import Estimate
from rkmflow.experiments.scores.predictions import Predictions


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    scorer: str | None = None
    """scikit-learn's name for it, by which a search can aim at it."""
    scale: Literal["proportion", "loss", "explained"] = "proportion"
    """From 0 to 1; from 0 upwards, where less is better; or from 1 downwards."""
    needs_probabilities: bool = False
    in_summary: bool = True
    """Whether every run prints it. The report has them all."""

    @property
    def higher_is_better(self) -> bool:
        return self.scale != "loss"

    def estimate(self, predictions: Predictions, truth: np.ndarray) -> Estimate | None:
        """The metric's value and influences. None where it is not defined, as AUC is not on one class."""
        return getattr(predictions, self.name)(truth)


_ALL = [
    Metric("accuracy", "accuracy", "accuracy"),
    Metric("balanced_accuracy", "balanced accuracy", "balanced_accuracy"),
    Metric("f1", "F1", "f1_macro"),
    Metric("auc", "AUC", "roc_auc"),
    Metric("precision", "precision", in_summary=False),
    Metric("recall", "recall", in_summary=False),
    Metric("f1_positive", "F1 of the positive class", in_summary=False),
    Metric("average_precision", "average precision", in_summary=False),
    Metric("log_loss", "log loss", "neg_log_loss", "loss", needs_probabilities=True, in_summary=False),
    Metric("brier", "Brier score", "neg_brier_score", "loss", needs_probabilities=True, in_summary=False),
    Metric("r2", "R2", "r2", "explained"),
    Metric("rmse", "RMSE", "neg_root_mean_squared_error", "loss"),
    Metric("mae", "MAE", "neg_mean_absolute_error", "loss"),
    Metric("poisson_deviance", "Poisson deviance", "neg_mean_poisson_deviance", "loss"),
    Metric("coverage", "coverage of the prediction intervals"),
    Metric("concordance", "concordance", "concordance"),
    Metric("integrated_brier", "integrated Brier score", scale="loss"),
]
METRICS = {metric.name: metric for metric in _ALL}


def scores(
    predictions: Predictions, labels: np.ndarray | None, names: Iterable[str] | None = None
) -> dict[str, float | None]:
    """The named metrics, by default all of the target's. One that is not defined here is None."""
    truth = predictions.truth(labels)
    found = {}
    for name in predictions.target.metrics if names is None else names:
        estimate = METRICS[name].estimate(predictions, truth)
        found[name] = None if estimate is None else estimate.value
    return found
