"""What is to be trained, and how it is tuned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from rkmflow.advice import either
from rkmflow.data.dataset import Dataset
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.configurable import chosen_parameters
from rkmflow.estimator.inputs.labels import class_place, usual_positive
from rkmflow.estimator.model import Model
from rkmflow.estimator.reweighted import ReweightedModel
from rkmflow.estimator.target import Target, is_supervised
from rkmflow.experiments.machines import auto_machines
from rkmflow.parameters import BOOLEAN, Rule, integer, one_of
from rkmflow.search import learned
from rkmflow.search.auto import MACHINES, Auto
from rkmflow.search.estimator import RKMSearchCV
from rkmflow.search.scoring import Scoring

_METRIC = Rule("the name of one metric", lambda x: isinstance(x, str))
_OF_THE_POSITIVE_CLASS = {
    **dict.fromkeys(("f1", "precision", "recall", "jaccard"), "predict"),
    "average_precision": "decision_function",
}
"""Scorers of one class, and what each asks of a model."""


@dataclass(frozen=True)
class Recipe:
    """All that decides what is trained on given rows."""

    model: Model
    """Not fitted, and never changed: a clone is trained."""
    search: str | Mapping[str, Any] = "auto"
    """The name of a search, "none", or a grid."""
    fixed: Sequence[str] = ()
    """Parameters that are not tuned, besides those that were set on the model."""
    folds: int | None = None
    scoring: str | None = None
    halving: bool = False
    scaling: str | list[str] = "auto"
    seed: int = 0
    final: Mapping[str, object] = field(default_factory=dict)
    """Parameters that the final fit gets and the search's candidates do not, such as ``probability``."""
    always_score: bool = True
    """If False, a search with nothing to choose between gives no validation score."""
    rivals: Sequence[Model] = ()
    """Models that take the same rows, of which one replaces ``model`` if its held-out loss is less."""

    def __post_init__(self) -> None:
        integer(0).check("seed", self.seed)
        if isinstance(self.search, str):
            one_of("auto", "grid", "paper", "none").check("search", self.search)
        (one_of(None) | integer(2)).check(either("search.folds", "folds"), self.folds)
        (one_of(None) | _METRIC).check(either("search.scoring", "scoring"), self.scoring)
        BOOLEAN.check(either("search.halving", "halving"), self.halving)

    def for_data(self, dataset: Dataset) -> Self:
        """The recipe with ``auto`` replaced by the machines that suit this data's label.

        Those, and every model with a likelihood, are exact only where that buys accuracy.
        """
        if isinstance(self.model, ReweightedModel) and self.model.solver == "auto":
            return replace(self, model=clone(self.model).set_params(solver="adaptive"))
        if not isinstance(self.model, Auto):
            return self
        first, *rivals = auto_machines(self.model, self.search, self.fixed, dataset)
        fixed = [name for name in self.fixed if name in first.get_params()]
        return replace(self, model=first, rivals=rivals, fixed=fixed)

    def starting_model(self) -> Model:
        """A copy of the model as the search starts from it, for which the rows are prepared."""
        searcher = self.searcher()
        return searcher.starting_model() if searcher else clone(self.model)

    def searcher(self) -> RKMSearchCV | None:
        """The unfitted search, or None if there is nothing to tune. Bad settings are refused here."""
        if self.search == "none" or not is_supervised(self.model):
            return None
        if isinstance(self.model, Auto) and self.scoring in {Target.named(kind).scorer for kind in MACHINES}:
            return replace(self, scoring=None).searcher()  # whether it suits the label is not known yet
        model = clone(self.model)
        given = {*self.fixed, *chosen_parameters(model)}
        may_calibrate = isinstance(model, Classifier) and "probability" not in given
        if may_calibrate and Scoring(self.scoring, weighted=False).needs_probabilities:
            model.set_params(probability="auto")
        searcher = RKMSearchCV(
            model,
            self.search,
            fixed=tuple(self.fixed),
            cv=self.folds,
            scoring=self.scoring,
            halving=self.halving,
            random_state=self.seed,
        )
        learns = self.search == "auto" and learned.learns(model)
        return searcher if any(searcher.spaces()) or learns else None

    def scorer(self, train: Dataset) -> str | Callable[..., float] | None:
        """``scoring``, about the model's positive class where scikit-learn's assumes the label 1."""
        if self.scoring not in _OF_THE_POSITIVE_CLASS or not isinstance(self.model, Classifier):
            return self.scoring
        from sklearn import metrics

        classes, codes = np.unique(np.asarray(train.labels), return_inverse=True)
        given = getattr(self.model, "positive", None)
        place = usual_positive(classes, codes) if given is None else class_place(given, classes)
        if len(classes) != 2 or place is None:  # the search and the model each say what is wrong
            return self.scoring
        function = getattr(metrics, f"{self.scoring}_score")
        response = _OF_THE_POSITIVE_CLASS[self.scoring]
        return metrics.make_scorer(function, response_method=response, pos_label=classes[place].item())
