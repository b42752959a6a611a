"""Models that predict numbers."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from rkmflow.estimator.model import Model
from rkmflow.estimator.target import NumberTarget


class Regressor(RegressorMixin, Model):
    """The base of every regressor. A subclass writes :meth:`learn` and :meth:`decide`."""

    target_kind: ClassVar[str] = "numbers"
    record: ClassVar[tuple[str, ...]] = ("target_shape_",)

    def read_target(self, y: Any) -> NumberTarget:
        return NumberTarget.read(y)

    def note_target(self, target: NumberTarget) -> None:
        self.target_shape_ = target.y.shape[1:]

    def checked(self, decisions: np.ndarray) -> np.ndarray:
        return super().checked(decisions).reshape(len(decisions), *self.target_shape_)

    def predict(self, X: Any) -> np.ndarray:
        """Shape (n,) or (n, targets), as y was."""
        return self.decide_stored(*self._read_queries(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
