"""scikit-learn's scorers, applied to values that a model has already computed."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import ClassTarget, LabelsTarget, Target, winners
from rkmflow.registry import choices
from rkmflow.runtime.progress import inside_task

Scorer = Callable[..., float]
Metrics = str | Scorer | Collection[str] | Mapping[str, str | Scorer] | None
Scores = list[float] | InputError
"""A candidate's score by each metric on one fold, or why it has none."""


@contextmanager
def no_candidate_warnings() -> Iterator[None]:
    """Silence the warnings of poor candidates, whose failures show in their scores.

    Filters are shared by all threads, so a search that is itself a task leaves them to whoever started it.
    """
    if inside_task.get():
        yield
        return
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", category=UserWarning, module=r"sklearn\.metrics")
        yield


class _Answers(BaseEstimator):
    """What a scorer is handed in place of a fitted model. Its input is that model's values."""

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        return self


class _NumberAnswers(RegressorMixin, _Answers):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


class _LabelAnswers(ClassifierMixin, _Answers):
    classes_ = np.eye(2, dtype=int)  # by which scikit-learn knows a model of several labels

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (X > 0).astype(np.int8)


class _ClassAnswers(ClassifierMixin, _Answers):
    def __init__(self, classes_: np.ndarray, probabilities: np.ndarray | None = None) -> None:
        self.classes_ = classes_
        self.probabilities = probabilities

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[winners(X)]

    @available_if(lambda self: self.probabilities is not None)
    def predict_proba(self, X: np.ndarray) -> np.ndarray | None:
        return self.probabilities


class Scoring:
    """One or more metrics. ``scoring`` is as in GridSearchCV, and None is the target's own score."""

    def __init__(self, scoring: Metrics, weighted: bool, target: type[Target] = ClassTarget) -> None:
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        self.given: dict[str, Any] = (
            scoring if isinstance(scoring, dict) else {"score": scoring or target.scorer}
        )
        self.scorers = {name: _scorer(given, target) for name, given in self.given.items()}
        self.weighted = weighted
        self.has_classes = has_classes = issubclass(target, ClassTarget)
        self.needs_probabilities = any(
            _needs_probabilities(scorer)
            for name, scorer in self.scorers.items()
            if self.given[name] != target.scorer
        )
        is_the_users = [
            not _is_sklearn(scorer) and scorer is not _own_score for scorer in self.scorers.values()
        ]
        self.needs_model = self.needs_probabilities or any(is_the_users)
        """Whether a metric wants probabilities, or is the user's own function of a model."""
        named = all(isinstance(scorer, str) for scorer in self.given.values())
        self.ranks_only = has_classes and named and not self.needs_model
        """Whether scaling the decision values is known to change no score."""
        self.needs_every_class = [has_classes and scorer != "accuracy" for scorer in self.given.values()]
        """For each metric, whether a fold that lacks a class would distort it."""

    def of_values(
        self,
        model: Model,
        values: np.ndarray,
        target: Target,
        weights: np.ndarray,
        rows: Callable[[], ViewsLike] | None = None,
    ) -> list[float]:
        """The scores of a model's values for some test rows. Only a user's own scorer reads the ``rows``."""
        answers: _Answers = _LabelAnswers() if isinstance(target, LabelsTarget) else _NumberAnswers()
        if self.has_classes:
            probabilities = model.probabilities_of(values) if self.needs_probabilities else None
            answers = _ClassAnswers(model.classes_, probabilities)
        y: Any = target.y
        scores = []
        for name, scorer in self.scorers.items():
            if self.has_classes and self.given[name] == "accuracy":  # a fold's model may lack a class
                scores.append(float(weights @ (answers.predict(values) == y) / weights.sum()))
            elif scorer is _own_score:
                scores.append(target.score(values, weights))
            elif _is_sklearn(scorer):
                scores.append(self._call(scorer, answers, values, y, weights))
            else:
                assert rows is not None
                scores.append(float(scorer(model, rows(), y)))
        return scores

    def _call(
        self, scorer: Scorer, answers: _Answers, values: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> float:
        try:
            return float(scorer(answers, values, y, **({"sample_weight": weights} if self.weighted else {})))
        except (ValueError, AttributeError) as error:
            raise InputError(f"The metric {scorer} does not suit these labels: {error}") from error


def _own_score(model: Any, X: ViewsLike, y: np.ndarray, **weights: np.ndarray) -> float:
    """The scorer of the target's own score."""
    return model.score(X, y, **weights)


def _scorer(given: str | Scorer, target: type[Target]) -> Scorer:
    if given == target.scorer:
        return _own_score
    from sklearn.metrics import get_scorer, get_scorer_names

    if callable(given) or given in get_scorer_names():
        return get_scorer(given)
    raise InputError(
        f"scoring={given!r} is not known. {choices(given, {*get_scorer_names(), target.scorer})}"
    )


def _is_sklearn(scorer: Scorer) -> bool:
    return type(scorer).__module__.startswith("sklearn.")


def _needs_probabilities(scorer: Scorer) -> bool:
    """Whether one of scikit-learn's scorers fails on a model that has no ``predict_proba``."""
    if not _is_sklearn(scorer):
        return False
    try:
        with no_candidate_warnings():
            scorer(_ClassAnswers(np.arange(2)), np.array([-1.0, 1.0]), np.arange(2))
    except AttributeError:
        return True
    except ValueError:  # it took the values, but wants other labels than these
        pass
    return False
