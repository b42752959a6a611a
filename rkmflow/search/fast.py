"""The exact fast path: per kernel setting and fold, one kernel matrix and one reduction for every rho."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Any, cast

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.classifier import moves_boundary
from rkmflow.estimator.configurable import parameters_of
from rkmflow.estimator.fitted import new_machine
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model
from rkmflow.estimator.solving.problem import Problem
from rkmflow.kernels.builtin import RBF, Chi2, Laplacian, Matern
from rkmflow.learning.sample import step_bytes
from rkmflow.operator.fold import FoldOperator, view_distances
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.folds import Fold
from rkmflow.runtime.allocator import expect_reuse
from rkmflow.runtime.engine import Call, Held, Ref, ship
from rkmflow.search.candidates import describe
from rkmflow.search.folds import Portable
from rkmflow.search.scoring import Scores, Scoring
from rkmflow.solvers.path import solve_path
from rkmflow.solvers.system import BorderedSystem, Part, rows_key

LARGEST = 6000
"""Rows beyond which a dense reduction loses to refits by CG."""
SHARE_DISTANCES = 300
"""The stored values per row and view above which distances are computed once for all widths."""
SHARING_KERNELS = (RBF, Matern, Laplacian, Chi2)
"""Their distances do not depend on the training rows. Those of a subclass might."""
COLUMNS_SHARE = 1 / 16
MOST_COLUMN_BYTES = 32_000_000
"""The vectors of the candidates that a task solves together get this share of the budget, up to so much."""
VECTORS_PER_COLUMN = 12
SMALL_ROWS = 1000
WAVE_IF_SMALL = 64
WAVE = 8
"""Tasks on more rows take long, and so report their progress in shorter waves."""
SHARED = [name for name in (*parameters_of(BorderedModel), "class_weight") if name not in ("eta", "lam")]
"""The parameters on which a candidate's kernel and row weights can depend."""


def is_just_its_systems(model: Model, data: TrainingData) -> bool:
    """Whether the exact solution of the model's systems on this data is the model."""
    return (
        isinstance(model, BorderedModel)
        and model.fast_search
        and model.solver != "nystrom"
        # A solve that stops early gives another model.
        and model.tol <= BorderedModel.tol
        and model.max_iter >= BorderedModel.max_iter
        and data.present is None
        and not moves_boundary(model, data)
    )


def _column_bytes(data: TrainingData) -> int:
    """What a task may spend on the vectors of the candidates that it solves together."""
    return min(int(COLUMNS_SHARE * data.memory), MOST_COLUMN_BYTES)


def _task_bytes(data: TrainingData, n: int) -> float:
    """A task's memory: the kernel matrix, a part of it and its reduction; rows in a few forms; vectors."""
    return 24 * n**2 + 5 * n * data.rows.row_bytes + _column_bytes(data)


def most_rows(data: TrainingData) -> int:
    """The most rows on which the fast path stays within the budget."""
    return data.workspace.budget.largest(LARGEST, lambda n: _task_bytes(data, n))


def _values(problem: Problem, stated: list[list[Part]]) -> list[list[np.ndarray]]:
    """The value of every candidate's every part at the test rows."""
    operator = cast(FoldOperator, problem.kernel)
    groups: dict[bytes | None, list[Part]] = {}
    for parts in stated:
        for part in parts:
            groups.setdefault(rows_key(part), []).append(part)
    values = {}
    for parts in groups.values():
        rows = parts[0].rows
        systems = [part for part in parts if isinstance(part, BorderedSystem)]
        sums = [part for part in parts if not isinstance(part, BorderedSystem)]
        columns = []
        if systems:
            own = problem.subset(rows)
            alpha, beta = solve_path(own.kernel.dense(), own.weights, systems)
            columns.append(cast(FoldOperator, own.kernel).predict(alpha) + beta)
        if sums:
            columns.append(operator.predict(np.hstack([part.coefficients for part in sums]), rows))
        table = np.hstack(columns)
        start = 0
        for part in list[Part]([*systems, *sums]):
            values[id(part)] = table[:, start : start + part.width]
            start += part.width
    return [[values[id(part)] for part in parts] for parts in stated]


def _score_group(block: Block, *arguments: Any) -> list[Scores]:
    """The scores on one fold of candidates that share their kernel and weights.

    The first candidate takes the steps of a fit up to its systems, on the training rows alone. All of them
    then state their systems on that problem.
    """
    *distances, portable, models, fold, scoring = arguments  # a task gets its refs' data first
    whole = portable.with_rows(block)
    train, test = fold
    try:
        data = whole.subset(train)
        first: Any = new_machine(models[0], data)
        data = first.class_weighted(data)
        first.fit_kernel(data)
        operator = FoldOperator.of(first.kernel_, block, fold, distances)
        if operator.overflows:
            raise InputError("The kernel values overflow. Scale the views, or change sigma.")
        problem = first.problem(data, operator)
        problem, _ = problem.reweighted(first.row_weights(problem))
    except InputError as error:
        return [error] * len(models)
    target = whole.target.take(test)
    weights = whole.sample_weight[test]

    # A candidate's systems may read whatever a fit would have noted by now.
    models = [copy(model) for model in models]
    noted = {name: value for name, value in vars(first).items() if name.endswith("_")}
    results: dict[int, Scores] = {}
    candidate_bytes = 8 * VECTORS_PER_COLUMN * len(whole) * data.target.n_columns
    for some in spans(len(models), max(1, _column_bytes(whole) // candidate_bytes)):
        stated = {}
        for m in range(some.start, some.stop):
            vars(models[m]).update(noted)
            try:
                stated[m] = list(models[m].systems(problem))
            except InputError as error:
                results[m] = error
        for m, values in zip(stated, _values(problem, list(stated.values())), strict=True):
            model = models[m]
            try:
                decisions = model.shape_values(model.decisions(model.margins(values, problem.n_views)))
                results[m] = scoring.of_values(model, decisions, target, weights)
            except InputError as error:
                results[m] = error
    return [results[m] for m in range(len(models))]


def _kernel_and_weights(model: BorderedModel) -> str:
    """Text that is the same for candidates that share their kernel and their rows' weights."""
    return describe([model.schemes(), *(getattr(model, name, None) for name in SHARED)])


class FastPath:
    """Scores candidates on folds by solving their systems densely, with no refit."""

    def __init__(self, data: TrainingData, folds: list[Fold], scoring: Scoring) -> None:
        self.data = data
        self.folds = folds
        self.scoring = scoring
        self.block = ship(data.rows.read(slice(0, len(data))))
        self._shared: dict[str, list[Ref]] = {}

    def _distances(self, model: BorderedModel) -> list[Ref]:
        """Each view's distances among all rows, if it pays to share them among the folds and widths."""
        data = self.data
        kernels = model.view_kernels(len(data.widths))
        is_wide = np.mean([view.entries for view in data.rows.views]) > SHARE_DISTANCES
        if not (is_wide and all(type(kernel) in SHARING_KERNELS for kernel in kernels)):
            return []
        if (key := describe(kernels)) not in self._shared:
            held = []
            for v, kernel in enumerate(kernels):
                kernel.adapt(data.summary(v))
                held.append(Held(Call(view_distances, [self.block], v, kernel)))
            self._shared[key] = []
            if data.workspace.budget.claim(held[0], 8 * len(data) ** 2 * len(held)):
                data.workspace.engine.hold(held)
                self._shared[key] += held
        return self._shared[key]

    def scores(self, models: Sequence[Any]) -> Iterator[tuple[int, int, Scores]]:
        """For each candidate and fold: their numbers, and the scores or why there are none."""
        groups: dict[str, list[int]] = {}
        for m, model in enumerate(models):
            groups.setdefault(_kernel_and_weights(model), []).append(m)
        data = self.data
        # Each task is told the whole budget, so that no sample within it follows the threads.
        portable = Portable.of(data, data.memory)
        task_bytes = _task_bytes(data, len(data))
        if any(models[members[0]].learns_kernel() for members in groups.values()):
            task_bytes += step_bytes(len(data.widths), len(data))
        expect_reuse(task_bytes)
        jobs = [(members, f) for members in groups.values() for f in range(len(self.folds))]
        calls = (
            Call(
                _score_group,
                [self.block, *self._distances(models[members[0]])],
                *(portable, [models[m] for m in members], self.folds[f], self.scoring),
            )
            for members, f in jobs
        )
        for (members, f), results in zip(jobs, self._run(calls, len(jobs), task_bytes), strict=True):
            for m, result in zip(members, results, strict=True):
                yield m, f, result

    def _run(self, calls: Iterable[Call], count: int, task_bytes: float) -> Iterable[list[Scores]]:
        """The calls' results, from tasks unless there is only one.

        The engine runs a lone call in place too, but as a task, where learning its kernel gets one thread.
        """
        workspace = self.data.workspace
        if count == 1 and not workspace.engine.remote:
            return [call.function(*(ref.get() for ref in call.refs), *call.args) for call in calls]
        wave = WAVE_IF_SMALL if len(self.data) < SMALL_ROWS else WAVE
        return workspace.engine.run(calls, wave, at_once=workspace.budget.at_once(task_bytes))
