"""A model for each view, with any kind of model, where training rows lack some of their views."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.confidence.held_out import HeldOut, HeldOutValues
from rkmflow.estimator.inputs.data import Queries, TrainingData
from rkmflow.estimator.missing_views.classes import ClassWeights, combine_classes, weigh_classes
from rkmflow.estimator.missing_views.numbers import NumberWeights, combine_numbers, weigh_numbers
from rkmflow.estimator.target import ClassTarget, CountTarget
from rkmflow.rows.blocks import Block, Matrix
from rkmflow.rows.store import RowStore
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

if TYPE_CHECKING:
    from rkmflow.estimator.model import Model


@dataclass(eq=False)
class ViewModels:
    """The model of each view alone, and how they combine with the model of all views."""

    members: "list[Model | None]"
    widths: list[int]
    """The views' widths before any were joined."""
    classes: ClassWeights | None = None
    numbers: NumberWeights | None = None
    """One of the two ways to combine them."""

    def values(self, machine: "Model", queries: Queries) -> np.ndarray:
        """Each row's values, from the ``machine`` of all views and the models of the views that it has."""
        present = queries.present
        if present is None:
            present = np.ones((len(queries.rows), len(self.members)), bool)
        each = self._member_values(machine, queries, present)
        if self.classes is not None:
            return combine_classes(self.classes, present, each)
        assert self.numbers is not None
        return machine.shape_values(combine_numbers(self.numbers, present, each))

    def _member_values(
        self, machine: "Model", queries: Queries, present: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each model's number, the rows that it can see, and its values. Model 0 is that of all views."""
        rows, workspace = queries.rows, queries.workspace
        yield 0, np.arange(len(rows)), _values(machine, rows, workspace)
        for view, member in enumerate(self.members):
            having = np.flatnonzero(present[:, view])
            if member is not None and len(having):
                own = _one_view(machine, rows, view, self.widths, workspace).subset(having, workspace)
                values = _values(member.fitted_.machine, own, workspace)
                yield 1 + view, having, _in_columns_of(machine, member, values)


def fit_view_models(machine: "Model", data: TrainingData, held_out: HeldOutValues) -> ViewModels | None:
    """The views' models, if some rows lack a view. ``held_out`` then becomes that of their combination."""
    present = data.present
    if present is None or not data.target.n_columns:
        return None
    joint = held_out.get()
    if joint is None:
        return None  # nothing could weigh the views' models

    n_views = present.shape[1]
    view_models = ViewModels([None] * n_views, data.given_widths)
    by_model = [HeldOut(np.arange(len(joint.rows)), joint.values)] + [None] * n_views
    for view in progress("one model for each view", range(n_views)):
        with suppress(InputError):  # a view that too few rows have is left to the model of all views
            view_models.members[view], by_model[1 + view] = _fit_member(machine, data, view, joint.rows)
    if isinstance(data.target, ClassTarget):
        view_models.classes, values = weigh_classes(data, joint.rows, by_model, present)
    else:
        multiplies = machine.target_kind == CountTarget.kind
        view_models.numbers, values = weigh_numbers(data, joint.rows, by_model, multiplies)
    held_out.found = HeldOut(joint.rows, machine.shape_values(values))
    held_out.view_models = view_models
    return view_models


def values_with_gaps(machine: "Model", queries: Queries, present: np.ndarray) -> np.ndarray:
    """The values of a model that was trained on complete rows, for each pattern of views in turn."""
    patterns, places = np.unique(present, axis=0, return_inverse=True)
    pieces = []
    for place, pattern in enumerate(patterns):
        rows = queries.rows.subset(np.flatnonzero(places == place), queries.workspace)
        pieces.append(_values(machine, rows, queries.workspace, np.flatnonzero(~pattern).tolist()))
    order = np.argsort(places, kind="stable")
    return np.concatenate(pieces)[np.argsort(order)]


def _fit_member(
    machine: "Model", data: TrainingData, view: int, tested: np.ndarray
) -> "tuple[Model, HeldOut] | tuple[None, None]":
    """One view's model and its held-out values, whose rows are places among the ``tested`` ones."""
    assert data.present is not None
    having = np.flatnonzero(data.present[:, view])
    member = machine.for_view(view, data.present.shape[1])
    if member is None or not len(having):
        return None, None
    rows = _one_view(machine, data.rows, view, data.given_widths, data.workspace)
    schemas = None
    if machine.multiview and data.known_schemas is not None:
        schemas = [data.known_schemas[view]] * len(rows.views)
    groups = data.groups  # found on whole rows, since one view alone may repeat by chance
    own = replace(data, rows=rows, known_schemas=schemas, present=None, known_groups=groups).subset(having)
    fitted = member.fit_data(own).fitted_.machine
    found = fitted.held_out_decisions(fitted.class_weighted(own))
    _, places, shared = np.intersect1d(tested, having[found.rows], return_indices=True)
    if not len(places):
        return None, None
    return member, HeldOut(places, _in_columns_of(machine, member, found.values[shared]))


def _values(machine: "Model", rows: RowStore, workspace: Workspace, absent: Sequence[int] = ()) -> np.ndarray:
    return machine.shape_values(np.concatenate(list(machine.decide_rows(rows, workspace, absent))))


def _columns_of(columns: slice, block: Block) -> Matrix:
    return block[0][:, columns]


def _one_view(model: "Model", rows: RowStore, view: int, widths: list[int], workspace: Workspace) -> RowStore:
    """One view of the rows, in the form that the model's copy for that view takes."""
    if model.multiview:
        return rows.only([view] * (1 if model.any_view_count else len(widths)))
    columns = slice(sum(widths[:view]), sum(widths[: view + 1]))
    row_bytes = rows.row_bytes * widths[view] / sum(widths)
    return RowStore([rows.computed(partial(_columns_of, columns), row_bytes, workspace)])


def _in_columns_of(model: "Model", member: "Model", values: np.ndarray) -> np.ndarray:
    """A member's values with a column for every class. One that its rows lack gets each row's lowest."""
    known = getattr(member, "classes_", ())
    wanted = getattr(model, "classes_", ())
    if len(known) == len(wanted):
        return values
    values = values if values.ndim == 2 else np.outer(values, [-1, 1])
    widened = np.repeat(values.min(axis=1, keepdims=True), len(wanted), axis=1)
    widened[:, np.searchsorted(wanted, known)] = values
    return widened
