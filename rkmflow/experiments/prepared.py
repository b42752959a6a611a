"""A model together with the preprocessing that it was trained with."""

import io
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.estimator.base import Classifier
from rkmflow.modelfile import save, write
from rkmflow.runtime.budget import memory_bytes
from rkmflow.runtime.progress import trial_fits


def preprocessor_for(model: Classifier, train: Dataset, scaling: Any = "auto", seed: int = 0) -> Preprocessor:
    """Fitted on the training rows. A multiview model that is given one view gets the PCA view too."""
    second_view = model.multiview and len(train.views) == 1
    nonnegative = model.nonnegative_views(len(train.views) + second_view)
    return Preprocessor(scaling, second_view, nonnegative, memory_bytes(model.memory), seed).fit(train)


@dataclass(eq=False)
class PreparedModel:
    """What a training run saves. It takes raw views: a Dataset, a list of views, or one table."""

    preprocessor: Preprocessor
    model: Classifier

    @property
    def classes_(self) -> np.ndarray:
        return self.model.classes_

    def decision_function(self, X: Any) -> np.ndarray:
        return self.model.decision_function(self.preprocessor.transform(X))

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(self.preprocessor.transform(X))

    @available_if(lambda self: self.model.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.model.predict_proba(self.preprocessor.transform(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return self.model.score(self.preprocessor.transform(X), y, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        save(self, path)


def check_saveable(prepared: PreparedModel, train: Dataset) -> None:
    """Raise :class:`ModelFileError` now if the model could not be saved once trained.

    Only a fitted model shows what it holds, so a copy is fitted on a few rows.
    """
    labels = np.asarray(train.labels)
    firsts = [np.flatnonzero(labels == label)[:12] for label in np.unique(labels)[:3]]
    few = train.take(np.sort(np.concatenate(firsts)))
    model = clone(prepared.model).set_params(probability=False, class_weight=None)
    views = prepared.preprocessor.transform(few)
    # So few rows may not suit the model, and then only its parameters are checked.
    with warnings.catch_warnings(action="ignore"), trial_fits(), suppress(ValueError):
        model.fit(views, few.labels)
    write(model, io.BytesIO())
