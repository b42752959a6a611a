"""Training and predicting, with any model, when rows lack some of their views."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.inputs.data import Queries, TrainingData
from rkmflow.estimator.missing_views.classes import ClassBlend, blended_classes, fit_class_blend
from rkmflow.estimator.missing_views.numbers import NumberBlend, blended_numbers, fit_number_blend
from rkmflow.rows.blocks import Block, Matrix
from rkmflow.rows.store import RowStore
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

if TYPE_CHECKING:
    from rkmflow.estimator.model import Model


class Blend(TypedDict):
    """The views' widths before any were joined, and one of the two ways to blend their models."""

    widths: list[int]
    classes: NotRequired[ClassBlend]
    numbers: NotRequired[NumberBlend]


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
    """The rows that have a view may lack a class. It then gets each row's lowest value."""
    known, wanted = (getattr(each, "classes_", ()) for each in (member, model))
    if len(known) == len(wanted):
        return values
    values = values if values.ndim == 2 else np.outer(values, [-1, 1])
    widened = np.repeat(values.min(axis=1, keepdims=True), len(wanted), axis=1)
    widened[:, np.searchsorted(wanted, known)] = values
    return widened


def fit_view_models(model: "Model", data: TrainingData, present: np.ndarray) -> HeldOut | None:
    """Give the model its ``models_by_view_`` and ``view_blend_``. Returns the blend's held-out values."""
    if (joint := model.try_held_out(data, demanded=False)) is None:
        return None  # nothing could weigh the views' models
    n_views = present.shape[1]
    held_out = [HeldOut(np.arange(len(joint.rows)), joint.values)] + [None] * n_views
    members: list[Model | None] = [None] * n_views
    groups = data.groups  # found on whole rows, since one view alone may repeat by chance
    for view in progress("one model for each view", range(n_views)):
        having = np.flatnonzero(present[:, view])
        if not len(having) or (member := model.for_view(view, n_views)) is None:
            continue
        rows = _one_view(model, data.rows, view, data.given_widths, data.workspace)
        with suppress(InputError):  # a view that too few rows have is left to the model of all views
            own = replace(data, rows=rows, present=None, known_groups=groups).subset(having)
            member.note_layout(own.rows)
            found = member.fit_data(own).held_out_decisions(member.class_weighted(own))
            _, places, shared = np.intersect1d(joint.rows, having[found.rows], return_indices=True)
            if len(places):
                values = _in_columns_of(model, member, found.values[shared])
                members[view], held_out[1 + view] = member, HeldOut(places, values)
    blend = Blend(widths=data.given_widths)
    if data.target.kind == "classes":
        blend["classes"], values = fit_class_blend(data, joint.rows, held_out, present)
    else:
        blend["numbers"], values = fit_number_blend(data, joint.rows, held_out)
    model.models_by_view_, model.view_blend_ = members, blend
    return HeldOut(joint.rows, model.checked(values))


def _joint_values(model: "Model", rows: RowStore, workspace: Workspace) -> np.ndarray:
    return np.concatenate(list(model.joint_values(rows, workspace)))


def blended_values(
    model: "Model", members: Sequence["Model | None"], blend: Blend, queries: Queries
) -> np.ndarray:
    """The values of a model that was trained with gaps: each row gets those of the views that it has."""
    rows, workspace = queries.rows, queries.workspace
    present = np.ones((len(rows), len(members)), bool) if queries.present is None else queries.present

    def each_member() -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        yield 0, np.arange(len(rows)), _joint_values(model, rows, workspace)
        for view, member in enumerate(members):
            if member is not None and len(having := np.flatnonzero(present[:, view])):
                own = _one_view(model, rows, view, blend["widths"], workspace).subset(having, workspace)
                yield 1 + view, having, _in_columns_of(model, member, _joint_values(member, own, workspace))

    if "classes" in blend:
        return blended_classes(blend["classes"], present, each_member())
    return model.checked(blended_numbers(blend["numbers"], present, each_member()))


def values_with_gaps(model: "Model", queries: Queries, present: np.ndarray) -> np.ndarray:
    """The values of a model that was trained on complete rows, for each pattern of views in turn."""
    patterns, places = np.unique(present, axis=0, return_inverse=True)
    pieces, workspace = [], queries.workspace
    for place, pattern in enumerate(patterns):
        reduced = (
            model if pattern.all() else model.without_views(np.flatnonzero(~pattern).tolist(), workspace)
        )
        rows = queries.rows.subset(np.flatnonzero(places == place), workspace)
        pieces.append(_joint_values(reduced, rows, workspace))
    order = np.argsort(places, kind="stable")
    return np.concatenate(pieces)[np.argsort(order)]
