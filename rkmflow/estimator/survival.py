"""Models that predict the time to an event."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from rkmflow.errors import InputError
from rkmflow.estimator.confidence.held_out import HeldOut, HeldOutValues
from rkmflow.estimator.event_times import Steps
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.model import SWITCH, Model, target_score
from rkmflow.estimator.target import SurvivalTarget
from rkmflow.parameters import Rule

MOST_HAZARD_ROWS = 10_000
"""The training rows from which the baseline hazard is estimated."""
SLOPES, SLOPE_PRIOR = (0.05, 4.0), 0.5
"""The range of the factor that calibrates the risks, and the width of its prior around 1."""
LARGEST_RISK = 100.0
"""Beyond it a survival curve no longer changes, and exp(risk) could overflow."""


class SurvivalModel(Model):
    """The base of every model of proportional hazards. A subclass writes :meth:`learn` and :meth:`decide`.

    y has two columns, the time and whether the event happened then, or is a record array of those.
    ``decide`` returns each row's risk, the log of its hazard over that of an average training row.

    Parameters
    ----------
    probability : bool or "auto", default=False
        Whether to calibrate the risks' scale and the survival curves on held-out rows. "auto" gives up if
        no row can be held out. Otherwise the curves are Breslow's, from the training rows.

    Attributes
    ----------
    event_times_ : ndarray of shape (m,)
        The times at which the survival curves fall.
    cumulative_hazard_ : ndarray of shape (m,)
        The cumulative hazard of a row of risk 0 at those times.

    Examples
    --------
    >>> class FirstColumn(SurvivalModel):
    ...     def learn(self, data):
    ...         pass
    ...
    ...     def decide(self, views):
    ...         return views[0][:, 0]
    >>> model = FirstColumn().fit([[1.0], [0.0], [-1.0]], [[2, True], [5, True], [9, False]])
    >>> model.predict_survival([[0.0]], times=[1, 6]).round(2)
    array([[1.  , 0.38]])
    """

    probability: bool | str = False

    target_kind: ClassVar[str] = "survival"
    values_grow_with_weight: ClassVar[bool] = False
    rules: ClassVar[dict[str, Rule]] = {"probability": SWITCH}
    record: ClassVar[tuple[str, ...]] = ("risk_slope_", "event_times_", "cumulative_hazard_")

    def read_target(self, y: ArrayLike | None) -> SurvivalTarget:
        return SurvivalTarget.read(y)

    def for_trial(self) -> Self:
        return super().for_trial().set_params(probability=False)

    def shape_values(self, values: np.ndarray) -> np.ndarray:
        return super().shape_values(values).reshape(len(values)).clip(-LARGEST_RISK, LARGEST_RISK)

    def fit_calibration(self, data: TrainingData, held_out: HeldOutValues) -> None:
        is_calibrated = bool(self.probability) or held_out.view_models is not None
        found = held_out.get(demanded=self.probability is True) if is_calibrated else None
        rows, risk = found or self._own_risks(data)
        target = data.target.take(rows)
        weights = data.weights[rows]
        assert isinstance(target, SurvivalTarget)
        self.risk_slope_ = _best_slope(target, risk, weights) if found else 1.0
        hazard = target.baseline_hazard(self.risk_slope_ * risk, weights)
        self.event_times_ = hazard.times
        self.cumulative_hazard_ = hazard.values[1:]

    def _own_risks(self, data: TrainingData) -> HeldOut:
        """The risks of a sample of the rows that the model was trained on."""
        rows = data.sample(MOST_HAZARD_ROWS)
        blocks = self.decide_rows(data.rows.subset(rows, data.workspace), data.workspace)
        return HeldOut(rows, self.shape_values(np.concatenate(list(blocks))))

    def apply_calibration(self, values: np.ndarray) -> np.ndarray:
        return self.risk_slope_ * values

    def baseline_hazard(self) -> Steps:
        """The cumulative hazard of a row of risk 0, as a function of time."""
        return Steps(self.event_times_, np.append(0, self.cumulative_hazard_))

    def predict(self, X: ViewsLike) -> np.ndarray:
        """Each row's risk, of shape (n,): higher is sooner. A view may be None or left out of a dict."""
        return np.concatenate(list(self.value_blocks(X)))

    def predict_survival(self, X: ViewsLike, times: ArrayLike | None = None) -> np.ndarray:
        """Each row's chance of being free of the event at each time, of shape (n, times).

        The times are ``event_times_`` by default. After the last of those, the curves stay level.
        """
        risk = self.predict(X)
        moments = self.event_times_ if times is None else np.atleast_1d(times)
        if moments.dtype.kind not in "iuf" or moments.ndim > 1 or not (moments >= 0).all():
            raise InputError(f"times={times!r} must be numbers of at least 0, in the training times' unit.")
        return np.exp(-np.outer(np.exp(risk), self.baseline_hazard().at(moments)))

    def score(self, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's concordance. Rows that have an index are matched by it."""
        return target_score(self, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _best_slope(target: SurvivalTarget, risk: np.ndarray, weights: np.ndarray) -> float:
    """The factor on held-out risks under which their outcomes are likeliest."""
    from scipy.optimize import minimize_scalar

    def loss(slope: float) -> float:
        return len(risk) * target.loss(slope * risk, weights) + ((slope - 1) / SLOPE_PRIOR) ** 2 / 2

    return float(minimize_scalar(loss, bounds=SLOPES).x)
