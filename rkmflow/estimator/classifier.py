"""Models that predict a class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from rkmflow.estimator.calibration import calibrate, calibration_folds, probabilities, winners
from rkmflow.estimator.labels import class_factors
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import ClassTarget
from rkmflow.estimator.training import TrainingData
from rkmflow.parameters import BOOLEAN, POSITIVE, Rule, one_of
from rkmflow.runtime.progress import progress, trial_fits

_CLASS_WEIGHTS = Rule(
    "a mapping from class to positive weight",
    lambda x: isinstance(x, Mapping) and all(map(POSITIVE.accepts, x.values())),
)


class Classifier(ClassifierMixin, Model):
    """The base of every classifier. A subclass writes :meth:`learn` and :meth:`decide`."""

    class_weight: Any = None
    probability: bool = False

    target_kind: ClassVar[str] = "classes"
    rules: ClassVar[dict[str, Rule]] = {
        "class_weight": one_of(None, "balanced") | _CLASS_WEIGHTS,
        "probability": BOOLEAN,
    }
    record: ClassVar[tuple[str, ...]] = ("classes_", "calibration_?")

    def read_target(self, y: Any) -> ClassTarget:
        return ClassTarget.read(y)

    def note_target(self, target: ClassTarget) -> None:
        self.classes_ = target.classes

    def class_weighted(self, data: TrainingData) -> TrainingData:
        if self.class_weight is None:
            return replace(data, weights=data.sample_weight)
        factors = class_factors(self.class_weight, data.classes, np.bincount(data.labels, data.sample_weight))
        return replace(data, weights=data.sample_weight * factors[data.labels])

    def fit_data(self, data: TrainingData) -> Self:
        """Fit on data from :meth:`read_training`, or on a subset of it."""
        self.check_parameters()
        if self.probability:
            with trial_fits():
                self.calibration_ = self._calibrate(data)
        return super().fit_data(data)

    def _calibrate(self, data: TrainingData) -> tuple[float, float]:
        decisions, held_out = [], []
        for train, test in progress("calibrating", calibration_folds(data)):
            fold = data.subset(train)
            # With the weight of the whole, a fold's decision values have the scale of the final model's.
            fold.sample_weight = fold.sample_weight * (data.sample_weight.sum() / fold.sample_weight.sum())
            model = clone(self).set_params(probability=False)
            model.note_layout(fold.rows)
            model.fit_data(fold)
            decisions.append(model.decide_stored(data.rows.subset(test, data.workspace), data.workspace))
            held_out.append(test)
        rows = np.concatenate(held_out)
        return calibrate(np.concatenate(decisions), data.labels[rows], data.sample_weight[rows])

    def checked(self, decisions: np.ndarray) -> np.ndarray:
        decisions = super().checked(decisions)
        if decisions.ndim == 2 and decisions.shape[1] <= 2:
            return decisions[:, 0] if decisions.shape[1] == 1 else decisions[:, 1] - decisions[:, 0]
        return decisions

    def decision_function(self, X: Any) -> np.ndarray:
        """Shape (n,) for two classes, where positive means ``classes_[1]``; else (n, classes)."""
        return self.decide_stored(*self._read_queries(X))

    def predict(self, X: Any) -> np.ndarray:
        places = [winners(values) for values in self._decisions(*self._read_queries(X))]
        return self.classes_[np.concatenate(places)]

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, of shape (n, classes). Needs ``probability=True``."""
        check_is_fitted(self, "calibration_")
        return probabilities(self.decision_function(X), *self.calibration_)
