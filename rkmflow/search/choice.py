"""One search from start to finish: its strategy, its best candidate and an account of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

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


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _trials(
    model: Model, name: str | None, spaces: list[Space], halving: bool, data: TrainingData, how: Validation
) -> Trials:
    """The candidates' scores, by the strategy that suits the search."""
    if name == "auto" and learned.learns(model):
        return strategies.after_learning(model, spaces[0], data, how)
    if name in ("auto", "grid"):
        return strategies.over_ranges(model, spaces[0], data, how)
    strategy = strategies.by_halving if halving else strategies.exhaustively
    return strategy(model, [point for space in spaces for point in points(space)], data, how)


def _whole_trials(
    model: Model, name: str | None, spaces: list[Space], halving: bool, data: TrainingData, how: Validation
) -> tuple[Trials, int]:
    """The scores of the model that will be fitted, and the number of candidates that were tried.

    A moved boundary, or a model for each view, takes several more fits. A named search ranks its many
    candidates without those, and then scores the best one with them.
    """
    varied = {parameter.partition("__")[0] for space in spaces for parameter in space}
    bare = model
    adds_fits = data.present is not None
    if not how.scoring.needs_model and varied.isdisjoint({"probability", "threshold"}):
        bare = model.for_trial()
        adds_fits = adds_fits or moves_boundary(model, data)
    if adds_fits and name and len(points(spaces[0])) > 1:
        first = _trials(bare, name, spaces, halving, replace(data, present=None), how)
        best: Space = {
            parameter: [value] for parameter, value in first.params[first.best(how.metric)].items()
        }
        return _trials(model, name, [best], False, data, how), len(first.params) + first.n_ruled_out
    trials = _trials(model if adds_fits else bare, name, spaces, halving, data, how)
    return trials, len(trials.params) + trials.n_ruled_out


def choose(
    model: Model, name: str | None, spaces: list[Space], halving: bool, data: TrainingData, how: Validation
) -> Choice:
    """Search the ``spaces`` of the search called ``name``, or of the user's own grid if that is None."""
    learns = name == "auto" and learned.learns(model)
    try:
        with one_blas_thread(), no_candidate_warnings():
            trials, tried = _whole_trials(model, name, spaces, halving, data, how)
            best = trials.best(how.metric)
    except Unscorable as error:
        if not learns:
            raise
        # The kernel needs no validation to be learned.
        params = {
            key: value for key, value in points(spaces[0])[0].items() if key in ("kernel", "view_weights")
        }
        results = {f"mean_test_{metric}": np.array([np.nan]) for metric in how.scoring.scorers}
        return Choice(
            results | {"params": [params]}, 0, 0, 0, f"The kernel is learned, with no score. {error}"
        )

    folds = f"{_counted(len(trials.folds), 'fold')} of {_counted(len(trials.data), 'row')}"
    if not learns:
        description = f"{_counted(tried, 'candidate')} scored on {folds}."
    else:
        what = "it was" if tried == 1 else f"{tried} settings were"
        description = (
            f"The kernel is learned. On {folds}, {what} scored on rows that the learning did not see."
        )
    return Choice(trials.results(), best, len(trials.folds), len(trials.data), description)


def validated(model: Model, params: Params, data: TrainingData, scoring: Scoring) -> Choice:
    """The score of a model that had no rival, from the held-out values of its fit on this data."""
    machine = model.fitted_.machine
    with trial_fits():
        held_out = model.fitted_.held_out or HeldOutValues(machine, machine.class_weighted(data)).get()
    scores = [np.nan] * len(scoring.scorers)
    rows = np.arange(0)
    description = "The kernel is learned, with no score, since too few rows can be held out."
    if held_out is not None and _can_be_scored(data.target.take(held_out.rows), scoring):
        rows, values = held_out
        if scoring.needs_probabilities:
            values = machine.apply_calibration(values)
        with no_candidate_warnings():
            scores = scoring.of_values(machine, values, data.target.take(rows), data.sample_weight[rows])
        description = (
            f"The kernel is learned. It was scored on {len(rows):,} rows that the learning did not see."
        )
    results = {
        f"mean_test_{name}": np.array([score]) for name, score in zip(scoring.scorers, scores, strict=True)
    }
    return Choice(
        results | {"params": [params]}, best=0, n_folds=0, n_rows=len(rows), description=description
    )


def _can_be_scored(tested: Target, scoring: Scoring) -> bool:
    """Whether these rows have the two classes that a metric of ranks or of each class needs."""
    return not any(scoring.needs_every_class) or len(np.unique(tested.strata)) > 1
