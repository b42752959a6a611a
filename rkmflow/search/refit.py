"""Ordinary refits, for models and metrics that the fast path cannot serve and for data too large for it."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rkmflow.errors import BudgetError, InputError
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.views import Views, ViewsLike
from rkmflow.estimator.model import Model
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.folds import Fold
from rkmflow.rows.store import RowStore
from rkmflow.runtime.engine import Call, ship
from rkmflow.runtime.progress import trial_fits
from rkmflow.search.candidates import with_params
from rkmflow.search.folds import Portable
from rkmflow.search.scoring import Scores, Scoring

LEAST_SHARE = 250e6
"""Fits side by side get at least this much each, so that the threads do not decide the size of any sample."""


def _as_input(rows: RowStore) -> ViewsLike:
    block = rows.read(slice(0, len(rows)))
    return block[0] if len(block) == 1 else Views(block)


def _score_each(
    whole: TrainingData, models: Sequence[Model], fold: Fold, scoring: Scoring
) -> Iterator[Scores]:
    train, test = fold
    try:
        data = whole.subset(train)
    except InputError as error:
        yield from [error] * len(models)
        return
    queries = whole.queries(test)
    target = whole.target.take(test)
    weights = whole.sample_weight[test]
    for candidate in models:
        model = with_params(candidate, {"views": None})
        try:
            with trial_fits():
                model.fit_data(data)
            values = model.fitted_.values(queries)
            scores = scoring.of_values(model, values, target, weights, partial(_as_input, queries.rows))
        except BudgetError:
            raise
        except (InputError, np.linalg.LinAlgError) as error:
            yield InputError(str(error))
        else:
            yield scores


def _task(
    block: Block, portable: Portable, models: Sequence[Model], fold: Fold, scoring: Scoring
) -> list[Scores]:
    return list(_score_each(portable.with_rows(block), models, fold, scoring))


class Refits:
    def __init__(self, data: TrainingData, folds: list[Fold], scoring: Scoring) -> None:
        self.data, self.folds, self.scoring = data, folds, scoring

    def scores(self, models: Sequence[Model]) -> Iterator[tuple[int, int, Scores]]:
        """Small fits run side by side, sharing the budget. Large ones take turns with all of it."""
        data, budget = self.data, self.data.workspace.budget
        at_once = min(budget.threads, int(0.7 * budget.total / LEAST_SHARE))
        share = int(0.7 * budget.total / max(at_once, 1))
        parallel_inside = isinstance(models[0], BorderedModel) and len(data) > 5000
        if at_once and len(data) * data.rows.row_bytes < share / 8 and not parallel_inside:
            try:
                yield from self._side_by_side(models, share, at_once)
                return
            except BudgetError:
                pass
        for f, fold in enumerate(self.folds):
            for m, result in enumerate(_score_each(data, models, fold, self.scoring)):
                yield m, f, result

    def _side_by_side(
        self, models: Sequence[Model], memory: int, at_once: int
    ) -> Iterator[tuple[int, int, Scores]]:
        data, engine = self.data, self.data.workspace.engine
        block, portable = ship(data.rows.read(slice(0, len(data)))), Portable.of(data, memory)
        size = math.ceil(len(models) * len(self.folds) / (8 * engine.slots))
        jobs = [(f, some) for f in range(len(self.folds)) for some in spans(len(models), size)]
        calls = (
            Call(_task, [block], portable, models[some], self.folds[f], self.scoring) for f, some in jobs
        )
        for (f, some), results in zip(jobs, engine.run(calls, wave=4, at_once=at_once), strict=True):
            for m, result in enumerate(results, start=some.start):
                yield m, f, result
