"""Models that predict numbers."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from rkmflow.advice import setting
from rkmflow.errors import InputError
from rkmflow.estimator.confidence.held_out import HeldOutValues, as_columns
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.model import SWITCH, Model, matched_for_scoring
from rkmflow.estimator.target import NumberTarget
from rkmflow.parameters import POSITIVE, Rule

MOST_ERRORS = 2000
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

    Attributes
    ----------
    held_out_errors_ : ndarray of shape (m, targets) or None
        Evenly spaced quantiles of the absolute held-out errors.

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

    target_kind: ClassVar[str] = "numbers"
    most_trial_rows: ClassVar[int] = 20_000  # the errors of a much smaller model would be too large
    rules: ClassVar[dict[str, Rule]] = {"intervals": SWITCH}
    record: ClassVar[tuple[str, ...]] = ("target_shape_", "held_out_errors_")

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
        self.held_out_errors_: np.ndarray | None = None

    def for_trial(self) -> Self:
        return super().for_trial().set_params(intervals=False)

    def fit_calibration(self, data: TrainingData, held_out: HeldOutValues) -> None:
        found = held_out.get(demanded=self.intervals != "auto") if self.intervals else None
        if found is None:
            return
        errors = as_columns(np.abs(data.target.take(found.rows).y - found.values))
        count = min(len(errors), MOST_ERRORS)
        shares = (np.arange(count) + 0.5) / count
        weights = data.weights[found.rows]
        self.held_out_errors_ = np.quantile(errors, shares, axis=0, weights=weights, method="inverted_cdf")

    def shape_values(self, values: np.ndarray) -> np.ndarray:
        return super().shape_values(values).reshape(len(values), *self.target_shape_)

    def predict(self, X: ViewsLike) -> np.ndarray:
        """Shape (n,) or (n, targets), as y was. A view may be None or left out of a dict."""
        return np.concatenate(list(self.value_blocks(X)))

    def _has_intervals(self) -> bool:
        return self.held_out_errors_ is not None if self.__sklearn_is_fitted__() else bool(self.intervals)

    @available_if(_has_intervals)
    def predict_interval(self, X: ViewsLike, level: float = 0.9) -> np.ndarray:
        """Bounds that hold a new row's value with probability ``level``, on average over the rows.

        Returns
        -------
        ndarray of shape (n, 2) or (n, targets, 2)
            The lower and upper bounds.
        """
        return self.interval_of(self.predict(X), level)

    def interval_of(self, predicted: np.ndarray, level: float = 0.9) -> np.ndarray:
        """What :meth:`predict_interval` gives for the rows that have these predictions."""
        _LEVEL.check("level", level)
        if (errors := self.held_out_errors_) is None:
            raise InputError(f"This model has no intervals. Fit it with {setting('model.intervals', True)}.")
        # A new error is equally likely to fall in each of the m + 1 gaps among m held-out ones.
        rank = min(math.ceil((len(errors) + 1) * level), len(errors))
        radius = errors[rank - 1].reshape(self.target_shape_)
        return np.stack([predicted - radius, predicted + radius], axis=-1)

    def score(self, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination, R2. Rows that have an index are matched by it."""
        return super().score(*matched_for_scoring(self, X, y, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
