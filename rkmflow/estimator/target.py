"""What a model is asked to predict: classes, numbers or nothing."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.errors import InputError
from rkmflow.estimator.labels import encode, label_array, number_array
from rkmflow.rows.folds import number_strata


class Target:
    """The training rows' outcomes, in the few forms that folds, searches and learned kernels need.

    Examples
    --------
    >>> target = ClassTarget.read(["no", "yes", "yes"])
    >>> target.kind, target.strata.tolist(), target.take([0, 2]).y.tolist()
    ('classes', [0, 1, 1], ['no', 'yes'])
    """

    kind: ClassVar[str]
    """One of "classes", "numbers" and "none"."""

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

    kind: ClassVar[str] = "classes"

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

    kind: ClassVar[str] = "numbers"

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


@dataclass(eq=False)
class NoTarget(Target):
    """The target of ``count`` rows that have no outcome."""

    count: int

    kind: ClassVar[str] = "none"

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
