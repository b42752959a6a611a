"""The target of classes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.labels import encode, label_array
from rkmflow.estimator.target.base import Target


def winners(decisions: np.ndarray) -> np.ndarray:
    """The place in ``classes_`` of each row's predicted class."""
    return (decisions > 0).astype(np.intp) if decisions.ndim == 1 else decisions.argmax(axis=1)


@dataclass(eq=False)
class ClassTarget(Target):
    """A class for each row.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The sorted labels.
    labels : ndarray of shape (n,)
        Each row's place in ``classes``.
    """

    classes: np.ndarray
    labels: np.ndarray

    kind = "classes"
    task = "classification"
    metrics = (
        *("accuracy", "balanced_accuracy", "f1", "auc"),
        *("precision", "recall", "f1_positive", "average_precision", "log_loss", "brier"),
    )
    baseline = "always answering the commonest class"
    scorer = "accuracy"
    needs_every_stratum = True

    @classmethod
    def read(cls, y: ArrayLike | None) -> Self:
        return cls(*encode(label_array(y)))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def y(self) -> np.ndarray:
        return self.classes[self.labels]

    @property
    def strata(self) -> np.ndarray:
        return self.labels

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_columns(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    def matrix(self) -> np.ndarray:
        """+1 and -1: one column for two classes, else one for each class against the rest."""
        classes = [1] if self.n_classes == 2 else np.arange(self.n_classes)
        return np.where(self.labels[:, None] == classes, 1.0, -1.0)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, labels=self.labels[rows])

    def score(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The accuracy of decision values."""
        return float(np.average(winners(values) == self.labels, weights=weights))

    def loss(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The log loss of values that are log odds."""
        log_odds = np.outer(values, [0, 1]) if values.ndim == 1 else values
        own_class = log_softmax(log_odds, axis=1)[np.arange(len(self)), self.labels]
        return float(-np.average(own_class, weights=weights))

    def for_training(self) -> Self:
        """Classes that have no row are left out."""
        present, labels = encode(self.labels)
        if len(present) == 1:
            raise InputError(
                f"y has only one class ({self.classes[present].tolist()}), and a classifier needs more."
            )
        return replace(self, classes=self.classes[present], labels=labels)
