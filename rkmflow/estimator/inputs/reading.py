"""From what a caller passes to checked, stored rows: for training, and to predict."""

from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.data import Queries, TrainingData
from rkmflow.estimator.inputs.frames import as_pandas, has_text_names
from rkmflow.estimator.inputs.labels import group_codes, weight_array
from rkmflow.estimator.inputs.layout import TrainingLayout
from rkmflow.estimator.inputs.precomputed import number_rows
from rkmflow.estimator.inputs.views import Views, ViewsLike, as_views, matched_to
from rkmflow.estimator.target import ClassTarget, NoTarget, Target
from rkmflow.rows.intake import join_views, store_views
from rkmflow.rows.schema import RARE, Kind, Schema
from rkmflow.runtime.budget import KEPT
from rkmflow.runtime.workspace import Workspace

if TYPE_CHECKING:
    from rkmflow.estimator.model import Model


def read_training(
    model: "Model",
    X: ViewsLike,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
) -> TrainingData:
    """The arguments of ``fit``, checked and stored in the form that the model learns from."""
    X = as_pandas(X)
    views = as_views(X, model.views, type(model).__name__)
    for v, view in enumerate(views.views):
        if view is None:
            raise InputError(f"{views.label(v)} is None. Leave it out of training.")
    y, sample_weight, groups = matched_to(views, y=y, sample_weight=sample_weight, groups=groups)

    target = model.read_target(y)
    if target is None:
        target = NoTarget(len(views))
    count = len(target)
    _check_label_count(count, views.known_length)
    weights = np.broadcast_to(1.0, count) if sample_weight is None else weight_array(sample_weight, count)
    codes = None if groups is None else group_codes(groups, count)
    used = None if weights.all() else np.flatnonzero(weights)
    if used is not None:
        target = target.take(used)
        weights = weights[used]
        codes = None if codes is None else codes[used]
    target = target.for_training()

    n_views = len(views.views)
    _check_codes_are_read(model, views)
    joins_views = n_views > 1 and not model.multiview
    workspace = _training_workspace(model, target)
    nonnegative = model.nonnegative_views(n_views)
    rows = store_views(views.views, workspace, nonnegative, copy=not joins_views, absent=n_views > 1)
    _check_label_count(count, len(rows))
    layout = replace(
        TrainingLayout.of(rows),
        columns=views.columns_by_view,
        keys=views.names,
        feature_names=list(X.columns) if has_text_names(X) else None,
        used_rows=used,
    )

    precomputed = model.precomputed_views(n_views)
    if joins_views and any(precomputed):
        raise InputError(
            "This model joins the views' columns, which has no meaning for precomputed kernels. "
            "Choose a multiview model, or give the sum of the kernels as one view."
        )
    rows = number_rows(rows, precomputed, views.row_numbers, workspace)
    if used is not None:
        rows = rows.subset(used, workspace)
    seed = _seed(model.random_state)
    data = TrainingData(rows, target, weights, weights, workspace, seed, layout, views.schemas)
    if n_views > 1:
        layout.imputed = _imputed_rows(data, precomputed)
        data = _without_gaps(data, layout)
    if joins_views:
        data = _joined(data)
    if codes is not None:
        data.groups = codes
    return data


def read_queries(machine: "Model", X: ViewsLike, memory: str | int) -> Queries:
    """New rows, checked against the training views and stored as those are."""
    layout, name = machine.layout_, type(machine).__name__
    views = layout.in_training_order(as_views(X, machine.views, name), name)
    workspace = Workspace.open(memory)
    workspace.budget.claim(workspace, workspace.budget.room / 2)  # the model's own rows are here too
    rows = store_views(
        views,
        workspace,
        machine.nonnegative_views(len(views)),
        layout.sparse,
        copy=False,
        absent=len(views) > 1,
        widths=layout.widths,
    )
    present = rows.present
    if present is not None:
        rows = layout.filled(rows, workspace)
    if not machine.multiview:
        rows = join_views(rows, workspace)
    return Queries(rows, workspace, present)


def _check_label_count(labels: int, rows: int | None) -> None:
    if rows is not None and labels != rows:
        raise InputError(f"y has {labels} labels but the views have {rows} rows. Give one label per row.")


def _check_codes_are_read(model: "Model", views: Views) -> None:
    """Refuse the codes of categories to a model that would take them for measurements."""
    for v, schema in enumerate(views.schemas or ()):
        if schema is not None and schema.is_coded and not model.coded_views(len(views.views))[v]:
            raise InputError(
                f"{views.label(v)} holds categories as codes, or hashed words, which only the learned kernel "
                "reads. Choose that kernel, or give the Preprocessor codes=False."
            )


def _seed(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int((random_state or np.random).randint(2**31 - 1))


def _training_workspace(model: "Model", target: Target) -> Workspace:
    """A workspace in whose budget the fit's vectors have their room already."""
    workspace = Workspace.open(model.memory)
    outputs = max(target.n_columns, 1)
    work = f"Fitting {len(target):,} rows"
    if isinstance(target, ClassTarget):
        outputs = target.n_classes
        work += f" in {target.n_classes} classes"
    vectors = model.vector_bytes(len(target), outputs)
    workspace.budget.require(vectors / KEPT, work)
    workspace.budget.claim(workspace, vectors, force=True)
    return workspace


def _imputed_rows(data: TrainingData, precomputed: list[bool]) -> list[np.ndarray | None]:
    """The row that stands in for each view where it is missing. None is zeros, like no precomputed row."""
    present = data.rows.present
    if present is not None and not present.any(axis=0).all():
        raise InputError(
            f"view {present.any(axis=0).argmin() + 1} is missing from every training row. Leave it out."
        )
    return [None if is_kernel else _mean_row(data, v) for v, is_kernel in enumerate(precomputed)]


def _mean_row(data: TrainingData, view: int) -> np.ndarray | None:
    """A view's mean numbers, with rare levels and no words. Other sparse views get None, to stay sparse."""
    schema = data.known_schemas[view] if data.known_schemas else None
    if schema is None or not schema.is_coded:
        return None if data.rows.views[view].sparse else data.summary(view).mean
    row = data.summary(view).mean.copy()
    row[schema.positions(Kind.CATEGORY)] = RARE
    row[schema.positions(Kind.TEXT)] = 0
    return row


def _without_gaps(data: TrainingData, layout: TrainingLayout) -> TrainingData:
    """The data with its missing views imputed, and a note of which those are."""
    present = data.rows.present
    if present is None or present.all():
        return data
    rows = layout.filled(data.rows, data.workspace)
    return replace(data, rows=rows, summaries={}, present=present, given_widths=rows.widths)


def _joined(data: TrainingData) -> TrainingData:
    """The data with its views side by side, as one."""
    schemas: list[Schema | None] | None = None
    if data.known_schemas is not None:
        schemas = [reduce(Schema.beside, data.schema)]
    return replace(data, rows=join_views(data.rows, data.workspace), summaries={}, known_schemas=schemas)
