"""The exact fast path: per kernel setting and fold, one kernel matrix and one reduction for every rho."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.bordered import BorderedClassifier, Part, rows_key
from rkmflow.estimator.kernel import KernelClassifier
from rkmflow.estimator.problem import Problem
from rkmflow.estimator.training import TrainingData, as_float
from rkmflow.kernels.base import DistanceKernel, Kernel
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import DenseOperator
from rkmflow.rows.blocks import Block, Matrix, spans
from rkmflow.runtime.engine import Call, Held, Ref, ship
from rkmflow.search.candidates import describe
from rkmflow.search.folds import Fold, Portable
from rkmflow.search.scoring import Scoring
from rkmflow.solvers.path import solve_path
from rkmflow.solvers.system import BorderedSystem

LARGEST = 6000
"""Rows beyond which a dense reduction loses to refits by CG."""
SHARE_DISTANCES = 8.0
"""The kernel cost per view, in nanoseconds, above which distances are computed once for all widths."""
KERNEL_PARAMETERS = (
    "kernel",
    "sigma",
    "sigma_factor",
    "degree",
    "coef0",
    "view_weights",
    "class_weight",
)


def applies_to(model: Any) -> bool:
    """Whether fitting the model is exactly stating and solving its systems."""
    own = (
        "fit",
        "fit_data",
        "learn",
        "decision_function",
        "predict",
        "summed_kernel",
        "row_weights",
        "problem",
    )
    return (
        isinstance(model, BorderedClassifier)
        and model.solver != "nystrom"
        and all(getattr(type(model), name) is getattr(BorderedClassifier, name) for name in own)
    )


def _bytes_needed(data: TrainingData, n: int) -> float:
    # Each task holds the kernel matrix, a part of it, its reduction, and its rows in a few forms.
    return (
        2 + 3 * data.workspace.budget.threads
    ) * n * data.rows.row_bytes + 32 * n**2 * data.workspace.budget.threads


def most_rows(data: TrainingData) -> int:
    """The most rows on which the fast path stays within the budget."""
    n = LARGEST
    while n > 1 and _bytes_needed(data, n) > data.workspace.budget.total / 2:
        n = n * 15 // 16
    return n


class _Remembering(DenseOperator):
    """Candidates that share a kernel mostly ask for the same products."""

    def __init__(self, matrix: np.ndarray) -> None:
        super().__init__(matrix)
        self._products: dict[bytes, np.ndarray] = {}

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        if (key := vectors.tobytes()) not in self._products:
            self._products[key] = self.matrix @ vectors
        return self._products[key].copy()


def _distances(block: Block, view: int, kernel: DistanceKernel) -> np.ndarray:
    rows: Matrix = kernel.prepare(as_float(block)[view])
    return kernel.distances(rows, rows)


def _matrices(
    kernel: SummedKernel, block: Block, distances: tuple[np.ndarray, ...], fold: Fold
) -> tuple[np.ndarray, np.ndarray]:
    """K among the training rows, and between the test rows and them."""
    train, test = fold
    if not distances:
        prepared = kernel.prepare([view[train] for view in block])
        return kernel.matrix(prepared), kernel.matrix(
            kernel.prepare([view[test] for view in block]), prepared
        )
    rows = np.concatenate(fold)
    total = np.zeros((len(rows), len(train)))
    for strip in spans(len(rows), 64):
        for v in kernel.active:
            values = distances[v][rows[strip]].take(train, axis=1)
            values *= -kernel.kernels[v].rate  # type: ignore[attr-defined]
            total[strip] += kernel.weights[v] * np.exp(values, out=values)
    return total[: len(train)], total[len(train) :]


def _values(problem: Problem, queries: np.ndarray, stated: list[list[Part]]) -> list[list[np.ndarray]]:
    """The value of every candidate's every part at the test rows."""
    groups: dict[bytes | None, list[Part]] = {}
    for parts in stated:
        for part in parts:
            groups.setdefault(rows_key(part), []).append(part)
    values = {}
    for parts in groups.values():
        rows = parts[0].rows
        own_queries = queries if rows is None else queries.take(rows, axis=1)
        systems = [part for part in parts if isinstance(part, BorderedSystem)]
        sums = [part for part in parts if not isinstance(part, BorderedSystem)]
        columns = []
        if systems:
            own = problem.subset(rows)
            alpha, beta = solve_path(own.kernel.dense(), own.weights, systems)
            columns.append(own_queries @ alpha + beta)
        if sums:
            columns.append(own_queries @ np.hstack([part.coefficients for part in sums]))
        table, start = np.hstack(columns), 0
        for part in list[Part]([*systems, *sums]):
            values[id(part)] = table[:, start : start + part.width]
            start += part.width
    return [[values[id(part)] for part in parts] for parts in stated]


def _score_group(block: Block, *arguments: Any) -> list[list[float] | InputError]:
    """Candidates that share their kernel and weights, on one fold. Nothing of the test rows is learned."""
    *distances, portable, models, fold, scoring = arguments
    whole, (train, test), first = portable.with_rows(block), fold, models[0]
    try:
        data = first.class_weighted(whole.subset(train))
        matrix, queries = _matrices(first.summed_kernel(data), block, tuple(distances), fold)
        if not (np.isfinite(matrix.diagonal()).all() and np.isfinite(queries).all()):
            raise InputError("The kernel values overflow. Scale the views, or change sigma.")
        problem = first.problem(data, DenseOperator(matrix))
        problem, remaining = problem.reweighted(problem.weighted(first.schemes()))
    except InputError as error:
        return [error] * len(models)
    problem = replace(problem, kernel=_Remembering(problem.kernel.dense()))
    queries = queries if remaining is None else queries.take(remaining, axis=1)
    y, weights = whole.classes[whole.labels[test]], whole.sample_weight[test]
    results: dict[int, list[float] | InputError] = {}
    # Each candidate's columns take about a dozen vectors on the way.
    batch = max(1, portable.memory // 4 // (96 * len(whole) * problem.n_classes))
    for some in spans(len(models), batch):
        stated = {}
        for m in range(some.start, some.stop):
            try:
                stated[m] = list(models[m].systems(problem))
            except InputError as error:
                results[m] = error
        for m, values in zip(stated, _values(problem, queries, list(stated.values())), strict=True):
            model = models[m]
            try:
                decisions = model.checked(
                    model.vote(model.margins(values, problem.n_views), problem.n_classes)
                )
                results[m] = scoring.of_decisions(decisions, data.classes, y, weights)
            except InputError as error:
                results[m] = error
    return [results[m] for m in range(len(models))]


class FastPath:
    def __init__(self, data: TrainingData, folds: list[Fold], scoring: Scoring) -> None:
        self.data, self.folds, self.scoring = data, folds, scoring
        self.block = ship(data.rows.read(slice(0, len(data))))
        self._shared: dict[str, list[Ref]] = {}

    def _distances(self, model: KernelClassifier) -> list[Ref]:
        """Distances use no label and no width, so one set serves every fold and sigma."""
        key, data = describe(model.kernel), self.data
        if key not in self._shared:
            kernels: list[Kernel] = model.view_kernels(len(data.widths))
            cost = sum(k.column_cost * view.entries for k, view in zip(kernels, data.rows.views, strict=True))
            held = []
            if cost > SHARE_DISTANCES * len(kernels) and all(isinstance(k, DistanceKernel) for k in kernels):
                for v, kernel in enumerate(kernels):
                    kernel.adapt(data.summary(v))
                    held.append(Held(Call(_distances, [self.block], v, kernel)))
                if data.workspace.budget.claim(held[0], 8 * len(data) ** 2 * len(held)):
                    data.workspace.engine.hold(held)
                else:
                    held = []
            self._shared[key] = list(held)
        return self._shared[key]

    def scores(self, models: list[Any]) -> Iterator[tuple[int, int, list[float] | InputError]]:
        """(candidate, fold, its scores or why it has none)"""
        groups: dict[str, list[int]] = {}
        for m, model in enumerate(models):
            key = describe([*(getattr(model, name) for name in KERNEL_PARAMETERS), model.schemes()])
            groups.setdefault(key, []).append(m)
        budget = self.data.workspace.budget
        portable = Portable.of(self.data, max(budget.total // 2 // budget.threads, 16_000_000))
        jobs = [(members, f) for members in groups.values() for f in range(len(self.folds))]
        calls = (
            Call(
                _score_group,
                [self.block, *self._distances(models[members[0]])],
                *(portable, [models[m] for m in members], self.folds[f], self.scoring),
            )
            for members, f in jobs
        )
        wave = 64 if len(self.data) < 1000 else 8  # long tasks report their progress more often
        for (members, f), results in zip(jobs, self.data.workspace.engine.run(calls, wave), strict=True):
            for m, result in zip(members, results, strict=True):
                yield m, f, result
