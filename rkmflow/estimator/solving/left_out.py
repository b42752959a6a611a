"""When a bordered model's leave-one-out values have a closed form, and for which rows they mean something."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.solving.problem import Problem
from rkmflow.operator.base import Operator
from rkmflow.solvers.leave_out import left_out_values
from rkmflow.solvers.system import BorderedSystem, Part

MOST_ROWS = 3000
"""Beyond this, a dense inverse costs more than a fit on part of the rows."""


class _UsesKernel(Exception):
    pass


class _Forbidden(Operator):
    """Shows whether a model's targets come from the kernel, and so from the row that is left out."""

    def __init__(self, n: int) -> None:
        self.n = n

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        raise _UsesKernel


def rows_to_leave_out(data: TrainingData) -> np.ndarray:
    """The rows that leave another group, and another row of each of their group's classes, to train on.

    There are none if the data is too large for the closed form.
    """
    if len(data) > MOST_ROWS or 8 * len(data) ** 2 > data.workspace.budget.matrices:
        return np.arange(0)
    groups = np.arange(len(data)) if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    strata = data.target.strata if data.target.needs_every_stratum else np.zeros(len(data), int)
    pairs = np.unique(np.column_stack([strata, groups]), axis=0)
    needed = pairs[np.bincount(pairs[:, 0])[pairs[:, 0]] == 1, 1]
    return np.flatnonzero(~np.isin(groups, needed))


def left_out(
    problem: Problem,
    systems: Callable[[Problem], Iterable[Part]],
    operator_for: Callable[[TrainingData], Operator],
    data: TrainingData,
) -> HeldOut | None:
    """The values of the systems' functions side by side, each from a fit without the row's group."""
    rows = rows_to_leave_out(data)
    if not len(rows):
        return None
    try:
        parts = list(systems(replace(problem, kernel=_Forbidden(len(data)))))
    except _UsesKernel:
        return None
    whole = [part for part in parts if isinstance(part, BorderedSystem) and part.rows is None]
    if len(whole) < len(parts):
        return None
    operator, values = operator_for(data), []
    for system in whole:
        if (found := left_out_values(operator.new_array(), problem.weights, system, data.groups)) is None:
            return None
        values.append(found[rows])
    return HeldOut(rows, np.hstack(values))
