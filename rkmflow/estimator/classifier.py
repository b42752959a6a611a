"""Models that predict a class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from rkmflow.advice import setting
from rkmflow.errors import InputError
from rkmflow.estimator.confidence.calibration import fit_link, known_link, probabilities, through
from rkmflow.estimator.confidence.held_out import HeldOutValues
from rkmflow.estimator.confidence.threshold import (
    THRESHOLD,
    accuracy_is_no_guide,
    choose_cut,
    cut_note,
    is_uneven,
)
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.labels import check_class_weight, class_factors, class_place, usual_positive
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.model import SWITCH, Model, matched_for_scoring
from rkmflow.estimator.target import ClassTarget, winners
from rkmflow.parameters import POSITIVE, Rule, one_of

_CLASS_WEIGHTS = Rule(
    "a mapping from class to positive weight",
    lambda x: isinstance(x, Mapping) and all(map(POSITIVE.accepts, x.values())),
)


class Classifier(ClassifierMixin, Model):
    """The base of every classifier. A subclass writes :meth:`learn` and :meth:`decide`.

    ``predict`` always follows the decision value. It is also the likeliest class of ``predict_proba``,
    unless there is a threshold: then it is the positive class wherever that is likelier than ``threshold_``.

    Parameters
    ----------
    class_weight : "balanced" or dict, default=None
        A weight for each class. It acts on predictions, decision values and probabilities alike.
    probability : bool, "auto" or "free", default=False
        Whether to calibrate ``predict_proba`` on held-out values. True also moves a two-class boundary
        that is clearly off even odds. "auto" changes no decision, and gives up if no row can be held out.
        "free" may move the boundary, and gives up likewise.
    positive : label, default=None
        The class that ``threshold`` is about. By default the larger number, True or "yes", or else the
        clearly rarer of the two.
    threshold : float, str or dict, default=None
        For two classes: a probability of the positive class; or a metric to tune it for on held-out values,
        one of "accuracy", "balanced_accuracy", "f1", "f2" and "mcc"; or the costs, as in
        ``{"false_positive": 1, "false_negative": 10}``. "auto" tunes it for balanced accuracy only where
        the model would hardly ever predict a rare class that it can rank.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    positive_ : label or None
        The positive class, if there are two.
    threshold_ : float or None
        The probability of the positive class above which it is predicted, if a threshold was set.
    threshold_note_ : str or None
        A sentence that says how the threshold was chosen.

    Examples
    --------
    >>> class NearestMean(Classifier):
    ...     def learn(self, data):
    ...         [X] = data.take()
    ...         self.means_ = np.array([X[data.labels == c].mean(axis=0) for c in range(data.n_classes)])
    ...
    ...     def decide(self, views):
    ...         return -np.linalg.norm(views[0][:, None] - self.means_, axis=2)
    >>> NearestMean().fit([[0.0], [1.0], [8.0], [9.0]], ["low", "low", "high", "high"]).predict([[7.0]])
    array(['high'], dtype='<U4')
    """

    class_weight: str | Mapping[object, float] | None = None
    probability: bool | str = False
    positive: object = None
    threshold: float | str | Mapping[str, float] | None = None

    target_kind: ClassVar[str] = "classes"
    rules: ClassVar[dict[str, Rule]] = {
        "class_weight": one_of(None, "balanced") | _CLASS_WEIGHTS,
        "probability": SWITCH | one_of("free"),
        "threshold": THRESHOLD,
    }
    record: ClassVar[tuple[str, ...]] = (
        "classes_",
        "positive_place_",
        "calibration_",
        "decision_offset_",
        "cut_probability_",
        "threshold_note_",
    )

    def read_target(self, y: ArrayLike | None) -> ClassTarget:
        target = ClassTarget.read(y)
        if isinstance(self.class_weight, Mapping):
            check_class_weight(self.class_weight, target.classes)
        return target

    def note_target(self, target: ClassTarget) -> None:  # type: ignore[override]
        self.classes_ = target.classes
        self.positive_place_ = self._positive_place(target)
        self.calibration_: tuple[np.ndarray, np.ndarray] | None = None
        self.decision_offset_ = 0.0
        self.cut_probability_: float | None = None
        self.threshold_note_: str | None = None

    def _positive_place(self, target: ClassTarget) -> int | None:
        """The positive class's place in ``classes_``, if there are two."""
        if target.n_classes > 2:
            for name in ("positive", "threshold"):
                if getattr(self, name) not in (None, "auto"):
                    raise InputError(
                        f"{name} is for two classes, and y has {target.n_classes}. Leave it unset."
                    )
            return None
        if self.positive is None:
            return usual_positive(target.classes, target.labels)
        place = class_place(self.positive, target.classes)
        if place is None:
            given = setting("model.positive", self.positive)
            raise InputError(f"{given} is not among the classes {target.classes.tolist()}.")
        return place

    @property
    def threshold_(self) -> float | None:
        """The probability of the positive class above which it is predicted."""
        return self.cut_probability_

    @property
    def positive_(self) -> object:
        """The positive class."""
        return None if self.positive_place_ is None else self.classes_.tolist()[self.positive_place_]

    def class_weighted(self, data: TrainingData) -> TrainingData:
        if self.class_weight is None:
            return replace(data, weights=data.sample_weight)
        factors = class_factors(self.class_weight, data.classes, np.bincount(data.labels, data.sample_weight))
        return replace(data, weights=data.sample_weight * factors[data.labels])

    def for_trial(self) -> Self:
        return super().for_trial().set_params(probability=False, threshold=None, positive=None)

    def decision_scale(self) -> str | None:
        """Either "log_odds" or "probabilities", if the fitted model's values need no calibration."""
        return None

    def fit_calibration(self, data: TrainingData, held_out: HeldOutValues) -> None:
        weights = data.weights
        if any(scheme.balances_classes for scheme in self.schemes()):
            weights = weights / np.bincount(data.labels, weights)[data.labels]
        goal = self.threshold
        if goal == "auto" and (self.class_weight is not None or not is_uneven(data.labels, weights)):
            goal = None
        scale = self.decision_scale()
        if self.probability in ("auto", "free") and scale and held_out.view_models is None:
            self.calibration_ = tuple(known_link(scale, data.n_classes))  # type: ignore[assignment]
        needs_link = bool(self.probability) and self.calibration_ is None
        if goal is None and not needs_link:
            return

        demanded = self.probability not in (False, "auto", "free") or goal not in (None, "auto")
        found = held_out.get(demanded)
        if found is None:
            return
        rows, values = found
        labels = data.labels[rows]
        if len(np.unique(labels)) < 2:
            if demanded:
                raise InputError("Probabilities need two classes that each have more than one row or group.")
            return
        if goal == "auto":
            goal = "balanced_accuracy" if accuracy_is_no_guide(values, labels) else None
        if goal is None and not needs_link:
            return

        link = fit_link(
            values, labels, weights[rows], may_move=goal is not None or self.probability != "auto"
        )
        if goal is not None:
            side = 1 if self.positive_place_ else -1
            cut = choose_cut(
                goal, link, side, values, labels == self.positive_place_, data.sample_weight[rows]
            )
            self.decision_offset_, self.cut_probability_ = cut
            self.threshold_note_ = cut_note(goal, cut, self.positive_, automatic=self.threshold == "auto")
        elif values.ndim == 1:
            self.decision_offset_ = float(through(0.0, link.log_odds, link.knots))
        self.calibration_ = (link.knots - self.decision_offset_, link.log_odds)

    def apply_calibration(self, values: np.ndarray) -> np.ndarray:
        return values - self.decision_offset_

    def shape_values(self, values: np.ndarray) -> np.ndarray:
        values = super().shape_values(values)
        if values.ndim == 2 and values.shape[1] == 1:
            return values[:, 0]
        if values.ndim == 2 and values.shape[1] == 2:
            return values[:, 1] - values[:, 0]
        return values

    def decision_function(self, X: ViewsLike) -> np.ndarray:
        """Shape (n,) for two classes, where positive means ``classes_[1]``; else (n, classes)."""
        return np.concatenate(list(self.value_blocks(X)))

    def predict(self, X: ViewsLike) -> np.ndarray:
        """Each row's class, of shape (n,). A view may be None or left out of a dict."""
        places = np.concatenate([winners(values) for values in self.value_blocks(X)])
        return self.classes_[places]

    def _has_probabilities(self) -> bool:
        if self.__sklearn_is_fitted__():
            return self.calibration_ is not None
        return bool(self.probability) or self.threshold not in (None, "auto")

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: ViewsLike) -> np.ndarray:
        """Calibrated probabilities, of shape (n, classes). Needs ``probability`` or a ``threshold``."""
        return self.probabilities_of(self.decision_function(X))

    def probabilities_of(self, decisions: np.ndarray) -> np.ndarray:
        """What :meth:`predict_proba` gives for the rows that have these decision values."""
        if self.calibration_ is None:
            raise InputError(
                f"This model has no probabilities. Fit it with {setting('model.probability', True)}."
            )
        return probabilities(decisions, *self.calibration_)

    def score(self, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. Rows that have an index are matched by it."""
        return super().score(*matched_for_scoring(self, X, y, sample_weight))


def moves_boundary(model: Model, data: TrainingData) -> bool:
    """Whether the model's calibration can change its predictions on this data."""
    if not isinstance(model, Classifier) or data.n_classes > 2:
        return False
    return model.threshold is not None or model.probability not in (False, "auto")
