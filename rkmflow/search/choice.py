"""One search from start to finish: its strategy, its best candidate and an account of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rkmflow.advice import counted
from rkmflow.estimator.classifier import moves_boundary
from rkmflow.estimator.confidence.held_out import HeldOutValues
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model
from rkmflow.estimator.space import Space
from rkmflow.estimator.target import Target
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.runtime.progress import trial_fits
from rkmflow.search import learned, strategies
from rkmflow.search.candidates import Params, points
from rkmflow.search.folds import Unscorable
from rkmflow.search.scoring import Scoring, no_candidate_warnings
from rkmflow.search.strategies import Validation
from rkmflow.search.trials import Trials


@dataclass(frozen=True)
class Choice:
    """The outcome of a search."""

    results: dict[str, Any]
    """In the form of scikit-learn's ``cv_results_``."""
    best: int
    n_folds: int
    n_rows: int
    description: str


@dataclass(frozen=True)
class Search:
    """What is searched, and how."""

    name: str | None
    """One of "auto", "grid" and "paper", or None for the user's own grid."""
    spaces: list[Space]
    halving: bool
    validation: Validation

    def learns_kernel(self, model: Model) -> bool:
        return self.name == "auto" and learned.learns(model)


def _trials(model: Model, search: Search, data: TrainingData) -> Trials:
    """The candidates' scores, by the strategy that suits the search."""
    if search.learns_kernel(model):
        return strategies.after_learning(model, search.spaces[0], data, search.validation)
    if search.name in ("auto", "grid"):
        return strategies.over_ranges(model, search.spaces[0], data, search.validation)
    candidates = [point for space in search.spaces for point in points(space)]
    strategy = strategies.by_halving if search.halving else strategies.exhaustively
    return strategy(model, candidates, data, search.validation)


def _whole_trials(model: Model, search: Search, data: TrainingData) -> tuple[Trials, int]:
    """The scores of the model that will be fitted, and the number of candidates that were tried.

    A moved boundary, or a model for each view, takes several more fits. A named search ranks its many
    candidates without those, and then scores the best one with them.
    """
    varied = {parameter.partition("__")[0] for space in search.spaces for parameter in space}
    bare = model
    adds_fits = data.present is not None
    if not search.validation.scoring.needs_model and varied.isdisjoint({"probability", "threshold"}):
        bare = model.for_trial()
        adds_fits = adds_fits or moves_boundary(model, data)
    if adds_fits and search.name and len(points(search.spaces[0])) > 1:
        ranking = _trials(bare, search, replace(data, present=None))
        best = ranking.params[ranking.best(search.validation.metric)]
        only_best: Space = {parameter: [value] for parameter, value in best.items()}
        return _trials(model, replace(search, spaces=[only_best], halving=False), data), ranking.n_tried
    trials = _trials(model if adds_fits else bare, search, data)
    return trials, trials.n_tried


def choose(model: Model, search: Search, data: TrainingData) -> Choice:
    """The search's best candidate for this model and data, with every candidate's scores."""
    learns = search.learns_kernel(model)
    try:
        with one_blas_thread(), no_candidate_warnings():
            trials, tried = _whole_trials(model, search, data)
            best = trials.best(search.validation.metric)
    except Unscorable as error:
        if not learns:
            raise
        # The kernel needs no validation to be learned.
        first = points(search.spaces[0])[0]
        params = {name: value for name, value in first.items() if name in ("kernel", "view_weights")}
        description = f"The kernel is learned, with no score. {error}"
        return _only_choice(params, search.validation.scoring, None, 0, description)

    folds = f"{counted(len(trials.folds), 'fold')} of {counted(len(trials.data), 'row')}"
    if learns:
        what = "it was" if tried == 1 else f"{tried} settings were"
        description = (
            f"The kernel is learned. On {folds}, {what} scored on rows that the learning did not see."
        )
    else:
        description = f"{counted(tried, 'candidate')} scored on {folds}."
    return Choice(trials.results(), best, len(trials.folds), len(trials.data), description)


def validated(model: Model, params: Params, data: TrainingData, scoring: Scoring) -> Choice:
    """The score of a model that had no rival, from the held-out values of its fit on this data."""
    machine = model.fitted_.machine
    with trial_fits():
        held_out = model.fitted_.held_out or HeldOutValues(machine, machine.class_weighted(data)).get()
    if held_out is None or not _can_be_scored(data.target.take(held_out.rows), scoring):
        description = "The kernel is learned, with no score, since too few rows can be held out."
        return _only_choice(params, scoring, None, 0, description)

    rows, values = held_out
    if scoring.needs_probabilities:
        values = machine.apply_calibration(values)
    with no_candidate_warnings():
        scores = scoring.of_values(machine, values, data.target.take(rows), data.sample_weight[rows])
    description = f"The kernel is learned. It was scored on {len(rows):,} rows that the learning did not see."
    return _only_choice(params, scoring, scores, len(rows), description)


def _only_choice(
    params: Params, scoring: Scoring, scores: list[float] | None, n_rows: int, description: str
) -> Choice:
    """The outcome where one candidate was scored without folds, or not at all."""
    by_metric = zip(scoring.scorers, scores or [np.nan] * len(scoring.scorers), strict=True)
    results = {f"mean_test_{name}": np.array([score]) for name, score in by_metric}
    return Choice(results | {"params": [params]}, best=0, n_folds=0, n_rows=n_rows, description=description)


def _can_be_scored(tested: Target, scoring: Scoring) -> bool:
    """Whether these rows have the two classes that a metric of ranks or of each class needs."""
    return not any(scoring.needs_every_class) or len(np.unique(tested.strata)) > 1
