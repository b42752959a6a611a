"""What a model is asked to predict: classes, numbers or nothing."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.labels import encode, label_array, number_array
from rkmflow.rows.folds import number_strata


def winners(decisions: np.ndarray) -> np.ndarray:
    """The place in ``classes_`` of each row's predicted class."""
    return (decisions > 0).astype(np.intp) if decisions.ndim == 1 else decisions.argmax(axis=1)


class Target:
    """The training rows' outcomes, in the few forms that folds, searches and learned kernels need.

    Examples
    --------
    >>> target = ClassTarget.read(["no", "yes", "yes"])
    >>> target.kind, target.strata.tolist(), target.take([0, 2]).y.tolist()
    ('classes', [0, 1, 1], ['no', 'yes'])
    """

    kind: ClassVar[str]
    """Its name in ``data.target`` and in a model's ``target_kind``."""
    task: ClassVar[str]
    """What results.json calls learning it."""
    metrics: ClassVar[tuple[str, ...]] = ()
    """The names of the metrics that score it. The first is the usual one."""
    baseline: ClassVar[str]
    """The trivial model that scores are set beside, in words."""
    scorer: ClassVar[str]
    """The name of what :meth:`score` measures."""
    needs_every_stratum: ClassVar[bool] = False
    """Whether a model cannot be fitted on rows that lack one of the ``strata``."""

    @classmethod
    def named(cls, kind: str) -> type["Target"]:
        """The subclass of this kind."""
        family = [cls]
        for member in family:
            if vars(member).get("kind") == kind:
                return member
            family += member.__subclasses__()
        raise InputError(f"There is no kind of target called {kind!r}.")

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def y(self) -> np.ndarray | None:
        """The outcomes as ``fit`` and scikit-learn's metrics take them."""
        raise NotImplementedError

    @property
    def strata(self) -> np.ndarray:
        """Codes from 0, whose shares every fold and sample keeps."""
        raise NotImplementedError

    @property
    def n_columns(self) -> int:
        """The number of columns in :meth:`matrix`."""
        raise NotImplementedError

    def matrix(self) -> np.ndarray:
        """Shape (n, n_columns): the outcomes as numbers of a common scale, on which a kernel is learned."""
        raise NotImplementedError

    def take(self, rows: np.ndarray) -> Self:
        """The outcomes of some rows. Classes keep their numbers."""
        raise NotImplementedError

    def score(self, values: np.ndarray, weights: np.ndarray) -> float:
        """How good a model's values for these rows are. A search maximises it unless told otherwise."""
        return -self.loss(values, weights)

    def loss(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The weighted mean loss of a model's values for these rows, by which models are compared."""
        raise NotImplementedError

    def on_value_scale(self) -> np.ndarray:
        """Shape (n, n_columns): what a perfect model's values would be. Blends are fitted to it."""
        return self.matrix()

    def for_training(self) -> Self:
        """The target of a model that sees these rows alone. Raises if there is nothing to learn."""
        return self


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


@dataclass(eq=False)
class NumberTarget(Target):
    """One or several numbers for each row.

    Attributes
    ----------
    values : ndarray of shape (n, targets)
        The numbers, in their own units.
    flat : bool
        Whether y was given with one dimension, so that predictions have one too.
    """

    values: np.ndarray
    flat: bool = False

    kind = "numbers"
    task = "regression"
    metrics = ("r2", "rmse", "mae", "coverage")
    baseline = "always answering the mean"
    scorer = "r2"

    @classmethod
    def read(cls, y: ArrayLike | None) -> Self:
        numbers = number_array(y)
        return cls(numbers[:, None], flat=True) if numbers.ndim == 1 else cls(numbers)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def y(self) -> np.ndarray:
        return self.values[:, 0] if self.flat else self.values

    @property
    def strata(self) -> np.ndarray:
        return number_strata(self.values)

    @property
    def n_columns(self) -> int:
        return self.values.shape[1]

    def matrix(self) -> np.ndarray:
        """Each target, centred and scaled to variance 1."""
        spread = self.values.std(axis=0)
        return (self.values - self.values.mean(axis=0)) / np.where(spread > 0, spread, 1)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def score(self, values: np.ndarray, weights: np.ndarray) -> float:
        """R2, as a mean over the targets."""
        from sklearn.metrics import r2_score

        return float(r2_score(self.values, values, sample_weight=weights))

    def loss(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The squared error, as a share of each target's variance."""
        variances = self.values.var(axis=0)
        errors = np.average((values.reshape(self.values.shape) - self.values) ** 2, axis=0, weights=weights)
        return float(np.mean(errors / np.where(variances > 0, variances, 1)))

    def on_value_scale(self) -> np.ndarray:
        return self.values


@dataclass(eq=False)
class NoTarget(Target):
    """The target of ``count`` rows that have no outcome."""

    count: int

    kind = "none"

    def __len__(self) -> int:
        return self.count

    @property
    def y(self) -> None:
        return None

    @property
    def strata(self) -> np.ndarray:
        return np.zeros(self.count, np.int32)

    @property
    def n_columns(self) -> int:
        return 0

    def matrix(self) -> np.ndarray:
        return np.zeros((self.count, 0))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, count=len(self.strata[rows]))
