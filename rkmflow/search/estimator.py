"""The search as a scikit-learn estimator."""

import os
from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from rkmflow.advice import setting
from rkmflow.errors import InputError
from rkmflow.estimator.classifier import moves_boundary
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.frames import as_pandas
from rkmflow.estimator.inputs.views import ViewsLike, as_views, matched_to
from rkmflow.estimator.model import Model, matched_for_scoring
from rkmflow.estimator.space import Space
from rkmflow.estimator.target import Target, is_supervised
from rkmflow.parameters import BOOLEAN, integer
from rkmflow.search import learned
from rkmflow.search.candidates import Grid, Params, held_parameters, points, spaces, with_params
from rkmflow.search.choice import Choice, Search, choose, validated
from rkmflow.search.folds import splitter_folds
from rkmflow.search.scoring import Metrics, Scoring
from rkmflow.search.strategies import Validation

_FROM_THE_BEST = ("classes_", "n_features_in_", "feature_names_in_")


def _model_has(method: str) -> Callable[["RKMSearchCV"], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method)


def _is_weighted(data: TrainingData) -> bool:
    return bool(np.ptp(data.sample_weight))


class RKMSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Learns a model's kernel or searches its parameters, with GridSearchCV's results at far less cost.

    Parameters
    ----------
    estimator : Model
        An rkmflow classifier or regressor.
    param_grid : {"auto", "grid", "paper"}, dict or list of dicts, default="auto"
        "auto" learns the kernel of a bordered model whose ``kernel`` and ``sigma`` are not set, and tunes
        what is left. Otherwise it is "grid": the model's own ranges. "paper" is the papers' grid.
    fixed : list of str, default=()
        Parameters that a named search must leave alone, besides all that were set on the model.
    cv : int, splitter or iterable, default=None
        As for GridSearchCV. None gives seeded, shuffled, stratified folds. With None or a number, groups and
        copied rows stay on one side.
    scoring : str, callable, list or dict, default=None
        As for GridSearchCV. None is accuracy, or R2 for a regressor.
    refit : bool or str, default=True
        Whether to fit the best model on all rows. With several metrics, the name of the one that decides.
    halving : bool, default=False
        Whether to score a large grid by successive halving. The results then hold the last round only.
    random_state : int, default=0
        The seed of folds and samples.

    Attributes
    ----------
    best_estimator_, best_params_, best_index_, cv_results_, scorer_, n_splits_
        As in GridSearchCV, without the timings.
    best_score_ : float
        The best candidate's mean score on rows that neither it nor its kernel has seen. NaN if the kernel was
        learned and no row could be held out.
    n_rows_ : int
        The number of rows in the folds.
    description_ : str
        A sentence that says what was done.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rkmflow import RKM
    >>> X, y = load_iris(return_X_y=True)
    >>> RKMSearchCV(RKM()).fit(X, y).best_params_
    {'kernel': 'learned'}
    >>> sorted(RKMSearchCV(RKM(), "grid").fit(X, y).best_params_)
    ['lam', 'sigma_factor']
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        estimator: Model,
        param_grid: Grid = "auto",
        *,
        fixed: Collection[str] = (),
        cv: Any = None,
        scoring: Metrics = None,
        refit: bool | str = True,
        halving: bool = False,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.fixed = fixed
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.halving = halving
        self.random_state = random_state

    def fit(
        self,
        X: ViewsLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, and fit the best model. The arguments are those of the model's own ``fit``.

        ``sample_weight`` weights both the fits and the scores.
        """
        model = self.starting_model()
        data = model.read_training(X, y, sample_weight, **({} if groups is None else {"groups": groups}))
        if self.cv is not None:
            y, groups = matched_to(as_views(as_pandas(X), model.views), y=y, groups=groups)
        self.search(model, data, y, groups, weighted=sample_weight is not None)
        for name in {"best_estimator_", *_FROM_THE_BEST} & vars(self).keys():
            delattr(self, name)  # an earlier fit's
        if self.refit:
            self.best_estimator_ = best = with_params(model, self.best_params_).fit_data(data)
            for name in _FROM_THE_BEST:
                if hasattr(best, name):
                    setattr(self, name, getattr(best, name))
        return self

    def spaces(self) -> list[Space]:
        """What may be searched. Settings that are not valid are refused here."""
        if not isinstance(self.estimator, Model):
            raise InputError(
                f"RKMSearchCV needs an rkmflow model, not a {type(self.estimator).__name__}. Wrap a "
                "scikit-learn estimator with rkmflow.from_sklearn, and put the search inside a Pipeline."
            )
        if not is_supervised(self.estimator):
            raise InputError(f"{type(self.estimator).__name__} has no target to score a search by.")
        integer(0).check("random_state", self.random_state)
        BOOLEAN.check("halving", self.halving)
        scoring = self._scoring(weighted=False)
        self._metric(scoring)
        if scoring.needs_probabilities and not hasattr(self.estimator, "predict_proba"):
            remedy = f"Set {setting('probability', True)}" if scoring.has_classes else "A regressor has none"
            raise InputError(f"scoring={self.scoring!r} needs probabilities. {remedy}.")
        return spaces(self.estimator, self.param_grid, self.fixed)

    def starting_model(self) -> Model:
        """The unfitted model that will be tuned. Rows should be prepared as this one wants them."""
        self.spaces()
        model = clone(self.estimator)
        if isinstance(self.param_grid, str) and self.param_grid == "auto":
            model.set_params(**learned.switches(model, held_parameters(model, self.fixed)))
        return model

    def only_choice(self) -> Params | None:
        """The best parameters, if there is just one candidate. A search would then add only its score."""
        first, *others = (point for space in self.spaces() for point in points(space))
        return None if others else first

    def _scoring(self, weighted: bool) -> Scoring:
        return Scoring(self.scoring, weighted, Target.named(self.estimator.target_kind))

    def _metric(self, scoring: Scoring) -> int:
        """The place of the metric that decides. It refuses a ``refit`` that names none."""
        names = list(scoring.scorers)
        if self.refit in names:
            return names.index(self.refit)
        if not isinstance(self.refit, bool) or (self.refit and len(names) > 1):
            raise InputError(
                f"refit={self.refit!r} is not valid: name one of the metrics {names}, or give False."
            )
        return 0

    def search(
        self,
        model: Model,
        data: TrainingData,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        weighted: bool = False,
    ) -> None:
        """Score the candidates on data that ``model.read_training`` has stored.

        ``y`` and ``groups`` are for scikit-learn's splitters. Without ``y``, a number of folds is seeded.
        """
        scoring = self._scoring(weighted or _is_weighted(data))
        folds = count = None
        if isinstance(self.cv, int | np.integer) and (y is None or data.groups is not None):
            count = int(self.cv)
            integer(2).check("cv", count)
        elif self.cv is not None and y is None:
            folds = splitter_folds(self.cv, data.target, data.groups)
        elif self.cv is not None:
            used = data.layout.used_rows if data.layout else None
            folds = splitter_folds(self.cv, model.read_target(y) or data.target, groups, used)
        validation = Validation(scoring, self._metric(scoring), self.random_state, folds, count)
        name = self.param_grid if isinstance(self.param_grid, str) else None
        search = Search(name, self.spaces(), self.halving, validation)
        self._keep(choose(self.starting_model(), search, data), scoring)

    def can_validate(self, model: Model, data: TrainingData) -> bool:
        """Whether the held-out values of the model's own fit would give the score that a search does.

        They would not if the user chose the folds, or if the fit tunes a boundary or a blend on them.
        """
        is_plain = self.param_grid == "auto" and self.cv is None and learned.learns(model)
        return is_plain and data.present is None and not moves_boundary(model, data)

    def validate(self, model: Model, data: TrainingData) -> None:
        """In place of :meth:`search`, score the only choice, which ``model`` was fitted with on ``data``."""
        scoring = self._scoring(_is_weighted(data))
        self._keep(validated(model, self.only_choice() or {}, data, scoring), scoring)

    def _keep(self, choice: Choice, scoring: Scoring) -> None:
        metric = list(scoring.scorers)[self._metric(scoring)]
        self.cv_results_ = choice.results
        self.best_index_ = choice.best
        self.best_params_ = choice.results["params"][choice.best]
        self.best_score_ = float(choice.results[f"mean_test_{metric}"][choice.best])
        self.scorer_ = scoring.scorers[metric]
        self.scoring_name_ = str(scoring.given[metric])
        self.n_splits_ = choice.n_folds
        self.n_rows_ = choice.n_rows
        self.description_ = choice.description

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_", msg="Fit this %(name)s, with refit=True, before using it.")
        return self.best_estimator_

    def predict(self, X: ViewsLike) -> np.ndarray:
        """The best model's predictions."""
        return self._best().predict(X)

    @available_if(_model_has("decision_function"))
    def decision_function(self, X: ViewsLike) -> np.ndarray:
        """The best classifier's decision values."""
        return self._best().decision_function(X)

    @available_if(_model_has("predict_proba"))
    def predict_proba(self, X: ViewsLike) -> np.ndarray:
        """The best classifier's probabilities."""
        return self._best().predict_proba(X)

    @available_if(_model_has("predict_interval"))
    def predict_interval(self, X: ViewsLike, level: float = 0.9) -> np.ndarray:
        """The best regressor's prediction intervals."""
        return self._best().predict_interval(X, level)

    @available_if(_model_has("predict_survival"))
    def predict_survival(self, X: ViewsLike, times: ArrayLike | None = None) -> np.ndarray:
        """The best model's survival curves."""
        return self._best().predict_survival(X, times)

    def score(self, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """By ``scoring``, as in GridSearchCV. Rows that have an index are matched by it."""
        model = self._best()
        views, y, sample_weight = matched_for_scoring(model, X, y, sample_weight)
        rows = views if len(views.views) > 1 and model.views is None else X
        return self.scorer_(
            model, rows, y, **({} if sample_weight is None else {"sample_weight": sample_weight})
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the best model."""
        self._best().save(path)

    def __sklearn_tags__(self) -> Tags:
        if isinstance(self.estimator, Model):
            return deepcopy(get_tags(self.estimator))
        return super().__sklearn_tags__()
