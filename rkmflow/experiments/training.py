"""Preprocess, search and fit on training rows: the one way in which runs, folds and comparisons train."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json, json_ready
from rkmflow.experiments.recipe import Recipe
from rkmflow.parameters import is_list
from rkmflow.search.auto import least_loss
from rkmflow.search.estimator import RKMSearchCV


@dataclass
class Trained:
    """A fitted model with its preprocessing, and how it was chosen."""

    prepared: PreparedModel
    search: Json | None
    """``best_params``, ``best_score``, ``candidates`` and so on, as results.json holds them."""
    seconds: dict[str, float] = field(default_factory=dict)
    machines: dict[str, float] | None = None
    """The held-out loss of each machine among which ``auto`` chose."""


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
    """Add the time that the block takes to ``seconds[stage]``."""
    start = time.perf_counter()
    yield
    seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - start, 3)


def fit_recipe(
    recipe: Recipe, train: Dataset, observer: Observer | None = None, seconds: dict[str, float] | None = None
) -> Trained:
    """Train on all of these rows. ``train.groups`` stay together in every fold of search and calibration."""
    observer = observer or Observer()
    seconds = {} if seconds is None else seconds
    recipe = recipe.for_data(train)
    with timed(seconds, "load"):
        model = recipe.starting_model()
        prepared = PreparedModel(_preprocessor_for(model, len(train.views), recipe), model)
        views = prepared.preprocess(train)
        observer.preprocessed(prepared)
        data = prepared.read_training(train, views)
        del views
    machines = None
    if recipe.rivals:
        with timed(seconds, "search"):
            recipe, machines = _with_best_machine(recipe, data)
        prepared.model = recipe.starting_model()
    search = _search_and_fit(prepared.model, recipe, data, recipe.scorer(train), observer, seconds)
    return Trained(prepared, search, seconds, machines)


def _with_best_machine(recipe: Recipe, data: TrainingData) -> tuple[Recipe, dict[str, float] | None]:
    """The recipe of the machine with the least held-out loss, and each one's loss."""
    recipes = [replace(recipe, model=model, rivals=()) for model in (recipe.model, *recipe.rivals)]
    losses, held_out = least_loss([own.starting_model() for own in recipes], data)
    if held_out is None:
        return recipes[0], None
    best = recipes[int(np.argmin(losses))]
    searcher = best.searcher()
    if searcher is None or searcher.only_choice() is not None:  # or the final model will be another
        data.known_held_out = held_out
    return best, {type(own.model).__name__: loss for own, loss in zip(recipes, losses, strict=True)}


def _search_and_fit(
    model: Model,
    recipe: Recipe,
    data: TrainingData,
    scorer: object,
    observer: Observer,
    seconds: dict[str, float],
) -> Json | None:
    """Fit the model with the best parameters, and give the outcome of the search for them."""
    searcher = recipe.searcher()
    if searcher is None:
        _fit(model, recipe, data, observer, seconds)
        return None

    named_scoring = searcher.scoring
    searcher.set_params(scoring=scorer)

    def searched() -> Json:
        searcher.search(model, data)
        return _search_outcome(searcher, named_scoring)

    def validated() -> Json:
        searcher.validate(model, data)
        return _search_outcome(searcher, named_scoring)

    only_choice = searcher.only_choice()
    if only_choice is None or (recipe.always_score and not searcher.can_validate(model, data)):
        with timed(seconds, "search"):
            search = observer.searching(searched)
        _fit(model.set_params(**search["best_params"]), recipe, data, observer, seconds)
        return search

    _fit(model.set_params(**only_choice), recipe, data, observer, seconds)
    if not recipe.always_score:
        return None
    with timed(seconds, "search"):
        return observer.searching(validated)


def _fit(
    model: Model, recipe: Recipe, data: TrainingData, observer: Observer, seconds: dict[str, float]
) -> None:
    with timed(seconds, "fit"), observer.fitting():
        model.set_params(**recipe.final).fit_data(data)


def _preprocessor_for(model: Model, n_views: int, recipe: Recipe) -> Preprocessor:
    """The unfitted preprocessor that gives rows as the model wants them.

    A multiview classifier with one view gets a PCA view too, unless it wants raw columns.
    """
    second_view = isinstance(model, Classifier) and model.multiview and n_views == 1
    kernel = getattr(model, "kernel", "")
    named = len(kernel) if second_view and is_list(kernel) else n_views  # a second kernel is the PCA view's
    unscaled = model.unscaled_views(named)
    second_view = second_view and not unscaled[0]
    nonnegative = model.nonnegative_views(n_views + second_view)
    # Any kernel of a grid can take indicators, and only some can take codes.
    varies_kernel = not isinstance(recipe.search, str) and "kernel" in recipe.search
    codes = False if varies_kernel else model.coded_views(named)[:n_views]
    return Preprocessor(
        recipe.scaling, second_view, nonnegative, model.memory, recipe.seed, unscaled[:n_views], codes
    )


def _search_outcome(searcher: RKMSearchCV, named_scoring: object) -> Json:
    """The outcome of the searcher's ``search`` or ``validate``, as results.json holds it."""
    scored = zip(searcher.cv_results_["params"], searcher.cv_results_["mean_test_score"], strict=True)
    return json_ready(
        {
            "name": searcher.param_grid if isinstance(searcher.param_grid, str) else "grid",
            "description": searcher.description_,
            "scoring": named_scoring or searcher.scoring_name_,
            "best_params": searcher.best_params_,
            "best_score": searcher.best_score_,
            "rows": searcher.n_rows_,
            "folds": searcher.n_splits_,
            "candidates": [{"params": params, "score": score} for params, score in scored],
        }
    )
