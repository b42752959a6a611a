"""Models that predict several yes-or-no labels at once."""

from collections.abc import Mapping
from numbers import Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if

from rkmflow.estimator.confidence.calibration import Link, fit_link, known_link, through
from rkmflow.estimator.confidence.held_out import HeldOutValues
from rkmflow.estimator.confidence.threshold import THRESHOLD, accuracy_is_no_guide, best_cut, is_uneven
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.model import SWITCH, Model, target_score
from rkmflow.estimator.target import LabelsTarget
from rkmflow.parameters import Rule


class MultiLabelClassifier(Model):
    """The base of every model of several labels. A subclass writes :meth:`learn` and :meth:`decide`.

    y has a column of 0 and 1, or of yes and no, for each label. ``learn`` finds them in
    ``data.target.flags``, and ``decide`` returns a value for each label, which is positive for yes.

    Parameters
    ----------
    probability : bool or "auto", default="auto"
        Whether to calibrate each label's values on held-out rows, for ``predict_proba``. "auto" takes the
        values themselves for log odds if no row can be held out.
    threshold : float, str or dict, default=None
        Where each label is predicted: above this probability, or above its own best held-out cut for a
        metric such as "f1" or for costs. None is even odds. "auto" tunes the F1 of each rare label that
        would hardly ever be predicted.

    Attributes
    ----------
    thresholds_ : ndarray of shape (labels,)
        The probability above which each label is predicted.

    Examples
    --------
    >>> class Columns(MultiLabelClassifier):
    ...     def learn(self, data):
    ...         pass
    ...
    ...     def decide(self, views):
    ...         return views[0]
    >>> Columns().fit([[-1.0, 2.0], [3.0, 1.0]], [[0, 1], [1, 1]]).predict([[2.0, -2.0]]).tolist()
    [[1, 0]]
    """

    probability: bool | str = "auto"
    threshold: float | str | Mapping[str, float] | None = None

    target_kind: ClassVar[str] = "labels"
    values_grow_with_weight: ClassVar[bool] = False
    rules: ClassVar[dict[str, Rule]] = {"probability": SWITCH, "threshold": THRESHOLD}
    record: ClassVar[tuple[str, ...]] = ("links_", "cuts_")

    def read_target(self, y: ArrayLike | None) -> LabelsTarget:
        return LabelsTarget.read(y)

    def for_trial(self) -> Self:
        return super().for_trial().set_params(probability=False, threshold=None)

    def fit_calibration(self, data: TrainingData, held_out: HeldOutValues) -> None:
        count = data.target.n_columns
        self.links_ = [tuple(known_link("log_odds", 2))] * count
        self.cuts_ = np.zeros(count)
        if not self._has_probabilities():
            return
        found = held_out.get(demanded=self.probability is True or self.threshold not in (None, "auto"))
        if found is None:
            return
        weights = data.weights[found.rows]
        outcomes = np.asarray(data.target.take(found.rows).y)
        for label, (values, truth) in enumerate(zip(found.values.T, outcomes.T, strict=True)):
            if truth.all() or not truth.any():  # Laplace's rule gives the odds of what was never seen
                log_odds = logit((truth.sum() + 1) / (len(truth) + 2))
                link = Link(values.mean() + np.arange(2), log_odds + np.arange(2))
            else:
                link = fit_link(values, truth, weights, may_move=True)
            cut = self._cut(through(values, *link), truth, weights)
            self.links_[label] = tuple(link)
            self.cuts_[label] = through(cut, link.log_odds, link.knots)

    def _has_probabilities(self) -> bool:
        model = self._machine() if self.__sklearn_is_fitted__() else self
        return bool(model.probability) or model.threshold is not None

    def _cut(self, log_odds: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
        """The log odds above which one label is predicted, given its held-out log odds."""
        if isinstance(self.threshold, Real):
            return float(logit(self.threshold))
        if self.threshold is None or truth.all() or not truth.any():
            return 0.0
        if self.threshold != "auto":
            return best_cut(log_odds, truth == 1, weights, self.threshold)  # type: ignore[arg-type]
        is_rare = is_uneven(truth, weights) and truth.mean() < 0.5
        is_missed = is_rare and accuracy_is_no_guide(log_odds, truth)
        return best_cut(log_odds, truth == 1, weights, "f1") if is_missed else 0.0

    def apply_calibration(self, values: np.ndarray) -> np.ndarray:
        return values - self.cuts_

    @property
    def thresholds_(self) -> np.ndarray:
        """The probability above which each label is predicted."""
        return self.probabilities_of(np.zeros((1, len(self.cuts_))))[0]

    def decision_function(self, X: ViewsLike) -> np.ndarray:
        """Shape (n, labels), and positive where a label is predicted."""
        return np.concatenate(list(self.value_blocks(X)))

    def predict(self, X: ViewsLike) -> np.ndarray:
        """Shape (n, labels), of 0 and 1. A view may be None or left out of a dict."""
        return (self.decision_function(X) > 0).astype(np.int8)

    @available_if(_has_probabilities)
    def predict_proba(self, X: ViewsLike) -> np.ndarray:
        """Each label's probability, of shape (n, labels)."""
        return self.probabilities_of(self.decision_function(X))

    def probabilities_of(self, decisions: np.ndarray) -> np.ndarray:
        """What :meth:`predict_proba` gives for the rows that have these decision values."""
        each = zip((decisions + self.cuts_).T, self.links_, strict=True)
        return expit(np.column_stack([through(values, *link) for values, link in each]))

    def score(self, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The mean of the labels' AUCs. Rows that have an index are matched by it."""
        return target_score(self, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags
