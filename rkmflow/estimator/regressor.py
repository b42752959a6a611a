"""Models that predict numbers."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from rkmflow.errors import InputError
from rkmflow.estimator.confidence.held_out import HeldOutValues, as_columns
from rkmflow.estimator.confidence.intervals import EqualIntervals, Intervals, floor_of
from rkmflow.estimator.fitted import Fitted
from rkmflow.estimator.inputs.data import Queries, TrainingData
from rkmflow.estimator.inputs.reading import read_queries
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.model import SWITCH, Model, matched_for_scoring
from rkmflow.estimator.target import NumberTarget
from rkmflow.parameters import POSITIVE, Rule

_LEVEL = Rule("a probability between 0 and 1", lambda x: POSITIVE.accepts(x) and x < 1)


class Regressor(RegressorMixin, Model):
    """The base of every regressor. A subclass writes :meth:`learn` and :meth:`decide`.

    ``learn`` finds the numbers in ``data.target.values``, of shape (n, targets), and ``decide`` returns
    that shape.

    Parameters
    ----------
    intervals : bool or "auto", default=False
        Whether to measure held-out errors for ``predict_interval``. "auto" gives up if no row can be
        held out.
    never_negative : bool or "auto", default=False
        Whether a negative prediction becomes 0. "auto" does so for a target that is never negative in
        training. The bounds of such a target's intervals are never negative either way.

    Examples
    --------
    >>> class Mean(Regressor):
    ...     def learn(self, data):
    ...         self.mean_ = np.average(data.target.values, axis=0, weights=data.weights)
    ...
    ...     def decide(self, views):
    ...         return np.tile(self.mean_, (views[0].shape[0], 1))
    >>> Mean().fit([[0.0], [1.0]], [10.0, 20.0]).predict([[5.0]])
    array([15.])
    """

    intervals: bool | str = False
    never_negative: bool | str = False

    target_kind: ClassVar[str] = "numbers"
    most_trial_rows: ClassVar[int] = 20_000  # the errors of a much smaller model would be too large
    rules: ClassVar[dict[str, Rule]] = {"intervals": SWITCH, "never_negative": SWITCH}
    record: ClassVar[tuple[str, ...]] = ("target_shape_", "floor_", "intervals_")

    def read_target(self, y: ArrayLike | None) -> NumberTarget:
        target = NumberTarget.read(y)
        if len(target) > 1 and not np.ptp(target.values, axis=0).any():
            raise InputError(
                f"The target is constant: every row has {target.y[0].tolist()}, so nothing can be learned. "
                "Check that it is the right column."
            )
        return target

    def note_target(self, target: NumberTarget) -> None:  # type: ignore[override]
        self.target_shape_ = target.y.shape[1:]
        self.intervals_: Intervals | EqualIntervals | None = None
        self.floor_: np.ndarray | None = None
        if self.never_negative:
            outcomes = target.y if self.never_negative == "auto" else np.abs(target.y)
            self.floor_ = floor_of(outcomes).reshape(self.target_shape_)

    def for_trial(self) -> Self:
        return super().for_trial().set_params(intervals=False)

    def fit_calibration(self, data: TrainingData, held_out: HeldOutValues) -> None:
        found = held_out.get(demanded=self.intervals != "auto") if self.intervals else None
        if found is None:
            return
        self.intervals_ = Intervals.fit(
            data,
            found._replace(values=self.apply_calibration(found.values)),
            self.layout_,
            predict=Fitted(self, held_out.view_models).values,
            distances=partial(self._distances, of_training_rows=True),
            precomputed=any(self.precomputed_views(len(self.layout_.widths))),
        )

    def apply_calibration(self, values: np.ndarray) -> np.ndarray:
        return values if self.floor_ is None else np.maximum(values, self.floor_)

    def _distances(self, queries: Queries, of_training_rows: bool = False) -> np.ndarray:
        """For each row, a number that grows with its distance from the training rows. By default 0."""
        return np.zeros(len(queries.rows))

    def shape_values(self, values: np.ndarray) -> np.ndarray:
        return super().shape_values(values).reshape(len(values), *self.target_shape_)

    def predict(self, X: ViewsLike) -> np.ndarray:
        """Shape (n,) or (n, targets), as y was. A view may be None or left out of a dict."""
        return np.concatenate(list(self.value_blocks(X)))

    def _has_intervals(self) -> bool:
        return self.intervals_ is not None if self.__sklearn_is_fitted__() else bool(self.intervals)

    @available_if(_has_intervals)
    def predict_interval(self, X: ViewsLike, level: float = 0.9) -> np.ndarray:
        """Bounds that hold a new row's value with probability ``level``.

        Their width follows the row's prediction, its distance from the training rows and the views that it
        lacks. They are infinite where too few rows were held out to support the level.

        Returns
        -------
        ndarray of shape (n, 2) or (n, targets, 2)
            The lower and upper bounds.
        """
        return self._with_bounds(X, level)[1]

    def _with_bounds(self, X: ViewsLike, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The predictions and their intervals, which would otherwise each need the predictions."""
        _LEVEL.check("level", level)
        machine = self._machine()
        assert machine.intervals_ is not None
        queries = read_queries(machine, X, self.memory)
        predicted = self.fitted_.values(queries)
        bounds = machine.intervals_.bounds(as_columns(predicted), queries, machine._distances, level)
        return predicted, bounds.reshape(*predicted.shape, 2)

    def score(self, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination, R2. Rows that have an index are matched by it."""
        return super().score(*matched_for_scoring(self, X, y, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
