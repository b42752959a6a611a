"""Ordinary refits, for models and metrics that the fast path cannot serve and for data too large for it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rkmflow.errors import BudgetError, InputError
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.bordered import BorderedClassifier
from rkmflow.estimator.training import TrainingData
from rkmflow.estimator.views import Views
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import SMALLEST
from rkmflow.runtime.engine import Call, ship
from rkmflow.runtime.progress import trial_fits
from rkmflow.search.candidates import with_params
from rkmflow.search.folds import Fold, Portable
from rkmflow.search.scoring import Scoring

Result = list[float] | InputError


def _as_input(rows: RowStore) -> Any:
    block = rows.read(slice(0, len(rows)))
    return block[0] if len(block) == 1 else Views(block)


def _score_each(
    whole: TrainingData, models: list[Classifier], fold: Fold, scoring: Scoring
) -> Iterator[Result]:
    train, test = fold
    try:
        data = whole.subset(train)
    except InputError as error:
        yield from [error] * len(models)
        return
    queries = whole.rows.subset(test, whole.workspace)
    y, weights = whole.classes[whole.labels[test]], whole.sample_weight[test]
    for candidate in models:
        calibrate = candidate.probability and scoring.needs_model
        model = with_params(candidate, {"probability": calibrate, "views": None})
        model.note_layout(data.rows)
        try:
            with trial_fits():
                model.fit_data(data)
            if scoring.needs_model:
                result = scoring.of_model(model, _as_input(queries), y, weights)
            else:
                decisions = model.decide_stored(queries, whole.workspace)
                result = scoring.of_decisions(decisions, data.classes, y, weights)
        except BudgetError:
            raise
        except (InputError, np.linalg.LinAlgError) as error:
            yield InputError(str(error))
        else:
            yield result


def _task(block: Block, portable: Portable, models: list[Classifier], fold: Fold, scoring: Scoring) -> Any:
    return list(_score_each(portable.with_rows(block), models, fold, scoring))


class Refits:
    def __init__(self, data: TrainingData, folds: list[Fold], scoring: Scoring) -> None:
        self.data, self.folds, self.scoring = data, folds, scoring

    def scores(self, models: list[Classifier]) -> Iterator[tuple[int, int, Result]]:
        """Small fits run side by side, sharing the budget. Large ones take turns with all of it."""
        data, budget = self.data, self.data.workspace.budget
        share = int(budget.total * 0.7 / budget.threads)
        parallel_inside = isinstance(models[0], BorderedClassifier) and len(data) > 5000
        if share >= SMALLEST and len(data) * data.rows.row_bytes < share / 8 and not parallel_inside:
            try:
                yield from self._side_by_side(models, share)
                return
            except BudgetError:
                pass
        for f, fold in enumerate(self.folds):
            for m, result in enumerate(_score_each(data, models, fold, self.scoring)):
                yield m, f, result

    def _side_by_side(self, models: list[Classifier], memory: int) -> Iterator[tuple[int, int, Result]]:
        data, engine = self.data, self.data.workspace.engine
        block, portable = ship(data.rows.read(slice(0, len(data)))), Portable.of(data, memory)
        size = -(-len(models) * len(self.folds) // (8 * engine.slots))
        jobs = [(f, some) for f in range(len(self.folds)) for some in spans(len(models), size)]
        calls = (
            Call(_task, [block], portable, models[some], self.folds[f], self.scoring) for f, some in jobs
        )
        for (f, some), results in zip(jobs, engine.run(calls, wave=4), strict=True):
            for m, result in enumerate(results, start=some.start):
                yield m, f, result
