"""Probabilities from decision values: Platt's sigmoid for two classes, a softmax temperature for more.

scikit-learn fits them. Only the fitted numbers are kept, so a model file does not depend on its internals.
"""

from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from rkmflow.errors import InputError
from rkmflow.estimator.labels import stratified_folds
from rkmflow.estimator.training import TrainingData


class _Given(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its decision values."""

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> "_Given":
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0] if X.shape[1] == 1 else X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[winners(self.decision_function(X))]


def winners(decisions: np.ndarray) -> np.ndarray:
    """The place in ``classes_`` of each row's predicted class."""
    return (decisions > 0).astype(np.intp) if decisions.ndim == 1 else decisions.argmax(axis=1)


def calibration_folds(data: TrainingData) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each trains on every class. A group on both sides would make the model look surer than it is."""
    if data.groups is None:
        return stratified_folds(data.labels, 5, data.seed)
    from sklearn.model_selection import GroupKFold

    count = min(5, len(np.unique(data.groups)))
    folds = GroupKFold(count).split(data.labels, groups=data.groups) if count > 1 else []
    if usable := [split for split in folds if len(np.unique(data.labels[split[0]])) == data.n_classes]:
        return usable
    raise InputError("probability=True with groups needs each class in more than one group.")


def calibrate(decisions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and intercept that turn out-of-fold decision values into log odds."""
    from sklearn.calibration import CalibratedClassifierCV

    present = np.unique(labels)
    if len(present) < 2:
        raise InputError("probability=True needs two classes with at least two rows each.")
    binary = decisions.ndim == 1
    values = decisions[:, None] if binary else decisions[:, present] - decisions.max(axis=1, keepdims=True)
    if not binary and len(present) == 2:
        values = (values[:, 1:] - values[:, :1]) / 2  # scikit-learn makes the logits (-v, v) of this
    scale = float(np.abs(values).mean()) or 1.0  # the optimisers expect values of about 1
    everything = np.arange(len(labels))
    method = "sigmoid" if binary else "temperature"
    search = CalibratedClassifierCV(_Given(), method=method, cv=[(everything, everything)], ensemble=True)
    [fitted] = search.fit(values / scale, labels, weights).calibrated_classifiers_[0].calibrators
    return (-float(fitted.a_) / scale, -float(fitted.b_)) if binary else (float(fitted.beta_) / scale, 0.0)


def probabilities(decisions: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    odds = slope * decisions + intercept
    return np.column_stack([expit(-odds), expit(odds)]) if odds.ndim == 1 else softmax(odds, axis=1)
