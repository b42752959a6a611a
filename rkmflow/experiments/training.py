"""Preprocess, search and fit on training rows: the one way in which runs, folds and comparisons train."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from rkmflow.data.dataset import Dataset
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.labels import stratified_folds
from rkmflow.estimator.training import TrainingData
from rkmflow.experiments.prepared import PreparedModel, preprocessor_for
from rkmflow.experiments.provenance import Json, json_ready
from rkmflow.search.estimator import RKMSearchCV


@dataclass(frozen=True)
class Recipe:
    """All that decides what is trained on given rows."""

    model: Classifier
    """Not fitted, and never changed: a clone is trained."""
    search: str | Mapping[str, Any] = "auto"
    """The name of a search, "none", or a grid."""
    fixed: Sequence[str] = ()
    """Parameters that are not tuned, besides those that differ from their defaults."""
    folds: int | None = None
    scoring: str | None = None
    halving: bool = False
    scaling: str | list[str] = "auto"
    seed: int = 0

    def searcher(self) -> RKMSearchCV | None:
        """None if there is nothing to tune. Settings that are not valid are refused here."""
        if self.search == "none":
            return None
        searcher = RKMSearchCV(
            clone(self.model),
            self.search,
            fixed=tuple(self.fixed),
            scoring=self.scoring,
            halving=self.halving,
            random_state=self.seed,
        )
        return searcher if any(searcher.spaces()) else None


@dataclass
class Trained:
    prepared: PreparedModel
    search: Json | None
    """``best_params``, ``best_score``, ``candidates`` and so on, as results.json holds them."""
    seconds: dict[str, float] = field(default_factory=dict)


class Observer:
    """What a run adds to training: early checks, messages and resuming. This one adds nothing."""

    def preprocessed(self, prepared: PreparedModel) -> None:
        """The preprocessor is fitted, and the model is not."""

    def searching(self, search: Callable[[], Json]) -> Json:
        """The outcome of the search, which an interrupted run may have already."""
        return search()

    def fitting(self) -> AbstractContextManager[object]:
        """Surrounds the final fit."""
        return nullcontext()


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - start, 3)


def fit_recipe(recipe: Recipe, train: Dataset, observer: Observer | None = None) -> Trained:
    """Train on all of these rows. ``train.groups`` stay together in every fold of search and calibration."""
    observer, seconds = observer or Observer(), dict[str, float]()
    model, searcher, search = clone(recipe.model), recipe.searcher(), None
    with timed(seconds, "load"):
        prepared = PreparedModel(preprocessor_for(model, train, recipe.scaling, recipe.seed), model)
        observer.preprocessed(prepared)
        data = model.read_training(prepared.preprocessor.transform(train), train.labels)
    with timed(seconds, "search"):
        if searcher:
            search = observer.searching(lambda: _search(searcher, recipe.folds, model, data, train))
            model.set_params(**search["best_params"])
    with timed(seconds, "fit"), observer.fitting():
        model.fit_data(data)
    return Trained(prepared, search, seconds)


def _search(
    searcher: RKMSearchCV, folds: int | None, model: Classifier, data: TrainingData, train: Dataset
) -> Json:
    searcher.cv = folds and stratified_folds(data.labels, folds, searcher.random_state)
    searcher.search(model, data, np.asarray(train.labels), train.groups)
    sample, last = searcher.sample_results_, searcher.cv_results_
    return json_ready(
        {
            "name": searcher.param_grid if isinstance(searcher.param_grid, str) else "grid",
            "scoring": searcher.scoring or "accuracy",
            "best_params": searcher.best_params_,
            "best_score": searcher.best_score_,
            "rows": searcher.n_rows_,
            "folds": searcher.n_splits_,
            "candidates": _candidates(sample or last),
            "play_off": sample and _candidates(last),
        }
    )


def _candidates(results: Mapping[str, Any]) -> list[Json]:
    scored = zip(results["params"], results["mean_test_score"], strict=True)
    return [{"params": params, "score": score} for params, score in scored]
