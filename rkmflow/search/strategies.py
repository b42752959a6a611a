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
from rkmflow.search.fast import is_just_its_systems
from rkmflow.search.folds import restricted, seeded_folds
from rkmflow.search.scoring import Scoring
from rkmflow.search.trials import Trials

FULL_ROWS = 2000
"""Up to here a search of ranges uses all the rows."""
LEARNING_ROWS = 3000
"""The most rows on which a learned kernel is validated, over both sides of a fold."""
ROWS_TO_SCORE = 400
ROWS_TO_TUNE = 1200
"""Each fold learns a kernel of its own, so only enough are used to test this many rows."""
LEAST_OF_A_CLASS = 10
THREE_FOLD_ROWS = 1400
"""Above this many rows, three folds are as telling as five."""
REPEATED_ROWS = 1800
"""Folds are repeated, up to five times, to test about this many rows."""
TELLING_OF_A_CLASS = 20
FEW_CENTRES = 500
FEWEST_ROWS = 200
FEWEST_HALVED_ROWS = 150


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

    @property
    def is_the_users(self) -> bool:
        """Whether the user gave the folds, or their number."""
        return bool(self.folds or self.count)

    def on_sample(self, data: TrainingData, size: int) -> tuple["Validation", TrainingData]:
        """This validation and the data, both cut down to about ``size`` rows."""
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
        if model.n_centres < min(len(data), FEW_CENTRES):  # they make a model of their own, to be refitted
            return model, min(len(data), 4 * FULL_ROWS)
        # With a centre for every row, Nystrom is exact.
        model = with_params(model, {"solver": "auto"})
        size = min(size, model.n_centres)
    return model, min(len(data), size, max(fast.most_rows(data), FEWEST_ROWS))


def _fold_count(rows: int) -> int:
    return 3 if rows > THREE_FOLD_ROWS else 5


def _is_telling(data: TrainingData, folds: list[Fold]) -> bool:
    """Whether the first of the folds alone tests enough rows, of every class, to rank candidates roughly."""
    strata = data.target.strata
    tested = np.bincount(strata[folds[0][1]], minlength=strata.max() + 1)
    return len(data) > THREE_FOLD_ROWS and len(folds) > 2 and tested.min() >= TELLING_OF_A_CLASS


def _best_quarter(trials: Trials, metric: int) -> list[Params]:
    """The leading candidates, and at least two, in their own order."""
    ranking = trials.order(trials.merit(metric))
    return [trials.params[m] for m in sorted(ranking[: max(2, len(ranking) // 4)])]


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
    is_fast = is_just_its_systems(model, data)
    repeats = int(np.clip(REPEATED_ROWS // size, 1, 5)) if is_fast else 1
    folds = validation.folds_of(data, _fold_count(size), repeats)
    # Where every candidate needs its own fits, one large fold is enough to rule most of them out.
    screens = not (is_fast or validation.is_the_users) and _is_telling(data, folds)
    if not screens or len(points(space)) <= 2:
        return _climb(Trials(model, data, folds, validation.scoring), space, validation.metric)
    first = _climb(Trials(model, data, folds[:1], validation.scoring), space, validation.metric)
    final = Trials(model, data, folds[1:], validation.scoring)
    final.add(_best_quarter(first, validation.metric))
    final.n_ruled_out = len(first.params) - len(final.params)
    return final


def after_learning(model: Model, space: Space, data: TrainingData, validation: Validation) -> Trials:
    """What a learned kernel leaves to tune. Each fold learns from its own training rows alone."""
    model, size = _model_and_size(model, data, LEARNING_ROWS)
    validation, data = validation.on_sample(data, size)
    folds = validation.folds_of(data, _fold_count(size))
    candidates = points(space)
    if not validation.is_the_users:
        tested = np.cumsum([len(test) for _, test in folds])
        folds = folds[: 1 + np.searchsorted(tested, ROWS_TO_TUNE if len(candidates) > 1 else ROWS_TO_SCORE)]
    trials = Trials(model, data, folds, validation.scoring)
    trials.add(candidates)
    return trials


def exhaustively(model: Model, params: list[Params], data: TrainingData, validation: Validation) -> Trials:
    """Every candidate, on every fold of all the rows."""
    trials = Trials(model, data, validation.folds_of(data), validation.scoring)
    trials.add(params)
    return trials


def by_halving(model: Model, params: list[Params], data: TrainingData, validation: Validation) -> Trials:
    """Successive halving: each round doubles the rows and keeps the best quarter, so rounds cost alike."""
    validation = replace(validation, folds=validation.folds_of(data))
    rounds = max(0, min(int(log2(len(data) / FEWEST_HALVED_ROWS)), ceil(log2(len(params)) / 2) - 1))
    for remaining in range(rounds, 0, -1):
        on_sample, sample = validation.on_sample(data, len(data) // 2**remaining)
        params = _best_quarter(exhaustively(model, params, sample, on_sample), validation.metric)
    return exhaustively(model, params, data, validation)
