"""The target of several yes-or-no labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rkmflow.errors import InputError
from rkmflow.estimator.target.base import Target
from rkmflow.rows.events import as_flags, some_values


@dataclass(eq=False)
class LabelsTarget(Target):
    """Several labels, of which each row may have any number. A model's values are their log odds.

    Attributes
    ----------
    flags : ndarray of shape (n, labels)
        Whether each row has each label.

    Examples
    --------
    >>> LabelsTarget.read([["yes", "no"], ["yes", "yes"]]).matrix().tolist()
    [[1.0, -1.0], [1.0, 1.0]]
    """

    flags: np.ndarray

    kind = "labels"
    task = "labels"
    metrics = ("auc", "f1", "accuracy", "precision", "recall", "average_precision", "log_loss", "brier")
    baseline = "always answering each label's frequency"
    scorer = "mean_auc"

    @classmethod
    def read(cls, y: ArrayLike | None) -> Self:
        table = y.toarray() if sparse.issparse(y) else np.asarray(y)  # type: ignore[union-attr]
        if table.ndim != 2 or table.shape[1] < 2:
            raise InputError(
                f"y should have a column for each of several labels, but has shape {table.shape}. For one "
                "label, use a classifier."
            )
        if (flags := as_flags(table)) is None:
            raise InputError(
                f"y holds {some_values(table)}. Write 1, True or yes where a row has a label, and 0, False "
                "or no where it has not."
            )
        return cls(flags)

    def __len__(self) -> int:
        return len(self.flags)

    @property
    def y(self) -> np.ndarray:
        return self.flags.astype(np.int8)

    @property
    def strata(self) -> np.ndarray:
        """The rarest label that each row has, or none. Splits then share out the rare labels evenly."""
        rarest_first = self.flags[:, np.argsort(self.flags.sum(axis=0), kind="stable")]
        rarest = np.where(rarest_first.any(axis=1), rarest_first.argmax(axis=1), -1)
        return np.unique(rarest, return_inverse=True)[1]

    @property
    def n_columns(self) -> int:
        return self.flags.shape[1]

    def matrix(self) -> np.ndarray:
        """+1 where a row has a label, and -1 where it has not."""
        return np.where(self.flags, 1.0, -1.0)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, flags=self.flags[rows])

    def score(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The mean AUC of the labels that some of these rows have, and others lack."""
        from sklearn.metrics import roc_auc_score

        varied = np.flatnonzero(self.flags.any(axis=0) & ~self.flags.all(axis=0))
        areas = [roc_auc_score(self.flags[:, j], values[:, j], sample_weight=weights) for j in varied]
        return float(np.mean(areas)) if areas else np.nan

    def loss(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The log loss, as a mean over the labels."""
        return float(np.average(np.logaddexp(0, -self.matrix() * values).mean(axis=1), weights=weights))

    def for_training(self) -> Self:
        if (self.flags == self.flags[0]).all():
            raise InputError("Every row has the same labels, so nothing can be learned. Check the columns.")
        return self
