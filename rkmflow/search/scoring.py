"""scikit-learn's scorers, applied to decision values that are already computed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer, get_scorer_names

from rkmflow.errors import InputError
from rkmflow.estimator.calibration import winners
from rkmflow.registry import choices
from rkmflow.runtime.progress import inside_task


@contextmanager
def candidates_unheard() -> Iterator[None]:
    """A poor candidate's failure to converge, or to predict a class, shows in its score, and the metrics
    would warn for every candidate and fold. Filters are shared by all threads, so a search that is itself
    a task leaves them to whoever started it."""
    if inside_task.get():
        yield
        return
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", category=UserWarning, module=r"sklearn\.metrics")
        yield


class _Answers(ClassifierMixin, BaseEstimator):
    """Stands in for a fitted model. Its input is that model's decision values."""

    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "_Answers":
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[winners(X)]


class Scoring:
    """One or more metrics. ``scoring`` is as in GridSearchCV."""

    def __init__(self, scoring: Any, weighted: bool) -> None:
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        self.given = scoring if isinstance(scoring, dict) else {"score": scoring or "accuracy"}
        for scorer in self.given.values():
            if not callable(scorer) and scorer not in get_scorer_names():
                raise InputError(f"scoring={scorer!r} is not known. {choices(scorer, get_scorer_names())}")
        self.scorers = {name: get_scorer(scorer) for name, scorer in self.given.items()}
        self.weighted = weighted
        self.needs_model = not all(map(_needs_only_decisions, self.scorers.values()))
        """Whether a metric wants probabilities, or is the user's own function of a model."""
        self.needs_probabilities = any(
            _is_sklearn(s) and not _needs_only_decisions(s) for s in self.scorers.values()
        )
        self.ranks_only = not self.needs_model and all(isinstance(s, str) for s in self.given.values())
        """Whether scaling the decision values is known to change no score."""

    def of_model(self, model: Any, X: Any, y: np.ndarray, weights: np.ndarray) -> list[float]:
        return [self._call(scorer, model, X, y, weights) for scorer in self.scorers.values()]

    def of_decisions(
        self, decisions: np.ndarray, classes: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> list[float]:
        scores = []
        for name, scorer in self.scorers.items():
            if self.given[name] == "accuracy":  # scikit-learn's checks would cost more than the fit
                scores.append(float(weights @ (classes[winners(decisions)] == y) / weights.sum()))
            else:
                scores.append(self._call(scorer, _Answers(classes), decisions, y, weights))
        return scores

    def _call(self, scorer: Any, model: Any, X: Any, y: np.ndarray, weights: np.ndarray) -> float:
        if not _is_sklearn(scorer):
            return float(scorer(model, X, y))
        try:
            return float(scorer(model, X, y, **({"sample_weight": weights} if self.weighted else {})))
        except ValueError as error:
            raise InputError(f"The metric {scorer} does not suit these labels: {error}") from error


def _is_sklearn(scorer: Any) -> bool:
    return type(scorer).__module__.startswith("sklearn.")


def _needs_only_decisions(scorer: Any) -> bool:
    if not _is_sklearn(scorer):
        return False
    try:
        with candidates_unheard():
            scorer(_Answers(np.arange(2)), np.array([-1.0, 1.0]), np.arange(2))
    except AttributeError:
        return False
    except ValueError:  # it took the values, but wants other labels than these
        pass
    return True
