"""Which candidates are scored, and on how many rows."""

from dataclasses import dataclass, replace
from math import ceil, log2

import numpy as np

from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model
from rkmflow.estimator.space import Ladder, Space
from rkmflow.rows.folds import Fold, stratified_sample
from rkmflow.search import fast
from rkmflow.search.candidates import Params, points, with_params
from rkmflow.search.contract import is_just_its_systems
from rkmflow.search.folds import restricted, seeded_folds
from rkmflow.search.scoring import Scoring
from rkmflow.search.trials import Trials

FULL_ROWS = 2000
"""Up to here a search of ranges uses all the rows."""
LEARNING_ROWS = 3000
"""The most rows on which a learned kernel is validated, over both sides of a fold."""
ROWS_TO_SCORE, ROWS_TO_TUNE = 400, 1200
"""Each fold learns a kernel of its own, so only enough are used to test this many rows."""
LEAST_OF_A_CLASS = 10


@dataclass(frozen=True)
class Validation:
    """How candidates are judged."""

    scoring: Scoring
    metric: int
    """Which of the metrics decides."""
    seed: int
    folds: list[Fold] | None = None
    """The user's folds, over all the rows."""
    count: int | None = None
    """Or else the number of folds that the user asked for."""

    def folds_of(self, data: TrainingData, count: int = 5, repeats: int = 1) -> list[Fold]:
        """The user's folds or number of folds, or else ``repeats`` times ``count`` seeded ones."""
        if self.folds:
            return self.folds
        if self.count:
            return seeded_folds(data, self.count, self.seed, every_class=False)
        every_class = self.scoring.needs_every_class[self.metric]
        return [
            fold for r in range(repeats) for fold in seeded_folds(data, count, self.seed + r, every_class)
        ]

    def on_sample(self, data: TrainingData, size: int) -> tuple["Validation", TrainingData]:
        if size >= len(data):
            return self, data
        # Two rows of each class, one to train and one to test, outweigh the size.
        size = max(size, 2 * (int(data.target.strata.max()) + 1))
        rows = stratified_sample(data.target.strata, size, self.seed, LEAST_OF_A_CLASS)
        return replace(self, folds=self.folds and restricted(self.folds, rows)), data.subset(rows)


def _model_and_size(model: Model, data: TrainingData, size: int) -> tuple[Model, int]:
    """The model to score, and a number of rows, up to ``size``, on which that is quick."""
    if not isinstance(model, BorderedModel):
        return model, min(len(data), FULL_ROWS)
    if model.solver == "nystrom":
        if model.n_centres < min(len(data), 500):
            return model, min(
                len(data), 4 * FULL_ROWS
            )  # few centres make a model of their own, to be refitted
        # With a centre for every row, Nystrom is exact.
        model, size = with_params(model, {"solver": "auto"}), min(size, model.n_centres)
    return model, min(len(data), size, max(fast.most_rows(data), 200))


def _climb(trials: Trials, start: Space, metric: int) -> Trials:
    """Score the space, and lengthen each ladder for as long as the best point is strictly at its end."""
    space, seen = start, set[str]()
    while new := [point for point in points(space) if repr(point) not in seen]:
        seen.update(map(repr, new))
        trials.add(new)
        merit = trials.merit(metric)
        best = [own for own, value in zip(trials.params, merit, strict=True) if value == merit.max()]
        space = dict(space)
        for name, axis in space.items():
            origin, at = start[name], {repr(own[name]) for own in best}
            if isinstance(axis, Ladder) and isinstance(origin, Ladder) and len(at) == 1:
                space[name] = axis.extended(best[0][name], origin)
    return trials


def over_ranges(model: Model, space: Space, data: TrainingData, validation: Validation) -> Trials:
    """A model's own ranges, on a sample and with folds that suit the number of rows."""
    # The search grows with the cube of its rows and a fit with their square: this keeps it under two fits.
    model, size = _model_and_size(model, data, max(FULL_ROWS, int(3 * len(data) ** (2 / 3))))
    validation, data = validation.on_sample(data, size)
    # Small data gives noisy scores, and more folds cost it little.
    repeats = min(5, max(1, 1800 // size)) if is_just_its_systems(model, data) else 1
    folds = validation.folds_of(data, 3 if size > 1400 else 5, repeats)
    return _climb(Trials(model, data, folds, validation.scoring), space, validation.metric)


def after_learning(model: Model, space: Space, data: TrainingData, validation: Validation) -> Trials:
    """What a learned kernel leaves to tune. Each fold learns from its own training rows alone."""
    model, size = _model_and_size(model, data, LEARNING_ROWS)
    validation, data = validation.on_sample(data, size)
    folds, candidates = validation.folds_of(data, 3 if size > 1400 else 5), points(space)
    if not (validation.folds or validation.count):
        tested = np.cumsum([len(test) for _, test in folds])
        folds = folds[: 1 + np.searchsorted(tested, ROWS_TO_TUNE if len(candidates) > 1 else ROWS_TO_SCORE)]
    trials = Trials(model, data, folds, validation.scoring)
    trials.add(candidates)
    return trials


def exhaustively(model: Model, params: list[Params], data: TrainingData, validation: Validation) -> Trials:
    trials = Trials(model, data, validation.folds_of(data), validation.scoring)
    trials.add(params)
    return trials


def by_halving(model: Model, params: list[Params], data: TrainingData, validation: Validation) -> Trials:
    """Successive halving: each round doubles the rows and keeps the best quarter, so rounds cost alike."""
    validation = replace(validation, folds=validation.folds_of(data))
    rounds = max(0, min(int(log2(len(data) / 150)), ceil(log2(len(params)) / 2) - 1))
    for remaining in range(rounds, 0, -1):
        on_sample, sample = validation.on_sample(data, len(data) // 2**remaining)
        trials = exhaustively(model, params, sample, on_sample)
        ranking = trials.order(trials.merit(validation.metric))
        params = [params[m] for m in sorted(ranking[: max(2, len(params) // 4)])]
    return exhaustively(model, params, data, validation)
