"""The search as a scikit-learn estimator."""

import os
from collections.abc import Collection
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from rkmflow.errors import InputError
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.labels import label_array
from rkmflow.estimator.space import Space
from rkmflow.estimator.training import TrainingData
from rkmflow.parameters import BOOLEAN, integer
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.search import strategies
from rkmflow.search.candidates import points, spaces, with_params
from rkmflow.search.folds import make_folds
from rkmflow.search.playoff import play_off
from rkmflow.search.scoring import Scoring, candidates_unheard
from rkmflow.search.trials import Trials


class RKMSearchCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Cross-validated search, with GridSearchCV's results at a small part of its cost.

    Parameters
    ----------
    estimator : any rkmflow model.
    param_grid : "auto", "paper", or a grid as for GridSearchCV.
    fixed : parameters that "auto" and "paper" must leave alone, besides all that differ from their defaults.
    cv : as for GridSearchCV. None gives seeded, shuffled, stratified folds.
    scoring, refit : as for GridSearchCV. With several metrics, ``refit`` names the one that decides.
    halving : score a large grid by successive halving. The results then hold the last round only.
    random_state : the seed of folds and subsamples.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rkmflow import RKM
    >>> sorted(RKMSearchCV(RKM()).fit(*load_iris(return_X_y=True)).best_params_)
    ['lam', 'sigma_factor']
    """

    def __init__(
        self,
        estimator: Classifier,
        param_grid: Any = "auto",
        *,
        fixed: Collection[str] = (),
        cv: Any = None,
        scoring: Any = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        self.spaces()
        model, labels = clone(self.estimator), label_array(y)
        data = model.read_training(X, labels, sample_weight)
        self.search(model, data, labels, groups, weighted=sample_weight is not None)
        if self.refit:
            self.best_estimator_ = with_params(model, self.best_params_).fit_data(data)
        elif hasattr(self, "best_estimator_"):
            del self.best_estimator_  # an earlier fit's
        return self

    def spaces(self) -> list[Space]:
        """What will be searched. Settings that are not valid are refused here."""
        if not isinstance(self.estimator, Classifier):
            raise InputError(
                f"RKMSearchCV needs an rkmflow model, not a {type(self.estimator).__name__}. Wrap a "
                "scikit-learn classifier with rkmflow.from_sklearn, and put the search inside a Pipeline."
            )
        integer(0).check("random_state", self.random_state)
        BOOLEAN.check("halving", self.halving)
        self._metric(scoring := Scoring(self.scoring, False))
        if scoring.needs_probabilities and not self.estimator.probability:
            raise InputError(
                f"scoring={self.scoring!r} needs probabilities. Set the model's probability to True."
            )
        return spaces(self.estimator, self.param_grid, self.fixed)

    def _metric(self, scoring: Scoring) -> int:
        names = list(scoring.scorers)
        if self.refit in names:
            return names.index(self.refit)
        if not isinstance(self.refit, bool) or (self.refit and len(names) > 1):
            raise InputError(
                f"refit={self.refit!r} is not valid: name one of the metrics {names}, or give False."
            )
        return 0

    def search(
        self, model: Classifier, data: TrainingData, y: np.ndarray, groups: Any = None, weighted: bool = False
    ) -> None:
        """Score the candidates on data that ``model.read_training`` has stored."""
        scoring, seed = Scoring(self.scoring, weighted), self.random_state
        metric, grid = self._metric(scoring), self.spaces()
        auto = isinstance(self.param_grid, str) and self.param_grid == "auto"
        own_folds = auto and self.cv is None and groups is None
        if groups is not None:
            if len(groups) != len(y):
                raise InputError(f"groups has {len(groups)} values for {len(y)} rows. Give one for each row.")
            data.groups = np.asarray(groups)[slice(None) if model.used_rows_ is None else model.used_rows_]
        folds = None if own_folds else make_folds(self.cv, data, y, groups, model.used_rows_, seed)
        params = [point for space in grid for point in points(space)]
        blank = clone(model)
        self.sample_results_: dict[str, Any] | None = None
        with one_blas_thread(), candidates_unheard():
            if auto or folds is None:
                trials = strategies.auto_trials(blank, data, folds, scoring, seed)
                strategies.climb(trials, grid[0], metric)
                if final := play_off(blank, trials, data, folds, metric, seed):
                    self.sample_results_, trials = trials.results(), final
            elif self.halving:
                trials = strategies.halve(blank, params, data, folds, scoring, metric, seed)
            else:
                trials = Trials(blank, data, folds, scoring)
                trials.add(params)
        self.cv_results_ = trials.results()
        self.best_index_ = trials.best(metric)
        self.best_params_ = trials.params[self.best_index_]
        name = list(scoring.scorers)[metric]
        self.best_score_ = float(self.cv_results_[f"mean_test_{name}"][self.best_index_])
        self.scorer_, self.n_splits_, self.n_rows_ = (
            scoring.scorers[name],
            len(trials.folds),
            len(trials.data),
        )

    def _best(self) -> Classifier:
        check_is_fitted(self, "best_estimator_", msg="Fit this %(name)s, with refit=True, before using it.")
        return self.best_estimator_

    @property
    def classes_(self) -> np.ndarray:
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._best().feature_names_in_

    def decision_function(self, X: Any) -> np.ndarray:
        return self._best().decision_function(X)

    def predict(self, X: Any) -> np.ndarray:
        return self._best().predict(X)

    @available_if(lambda self: self.estimator.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._best().predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By ``scoring``, as in GridSearchCV."""
        model, weights = self._best(), {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.scorer_(model, X, y, **weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the best model."""
        self._best().save(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
