"""The base of every target, and the target of a model that has none."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.errors import InputError

if TYPE_CHECKING:
    from rkmflow.estimator.model import Model


class Target:
    """The training rows' outcomes, in the few forms that folds, searches and learned kernels need.

    Examples
    --------
    >>> from rkmflow import ClassTarget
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

    @classmethod
    def includes(cls, kind: str) -> bool:
        """Whether a model of this target can learn that kind, as a regressor can learn counts."""
        return issubclass(Target.named(kind), cls)

    @classmethod
    def read(cls, y: ArrayLike | None) -> Self:
        """The target that ``fit`` was given, checked."""
        raise NotImplementedError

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


def is_supervised(model: "Model") -> bool:
    """Whether the model learns from outcomes, and so can be scored on held-out rows."""
    return model.target_kind != NoTarget.kind
