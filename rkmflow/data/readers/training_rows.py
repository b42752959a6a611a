"""Working out the labels and views of training files, and recording how, for the files that follow."""

from __future__ import annotations

import dataclasses
from typing import Any

from rkmflow.data.dataset import Dataset
from rkmflow.data.readers import array_layout, identifiers, table_layout
from rkmflow.data.readers.assembly import assemble
from rkmflow.data.readers.label_columns import choose_labels
from rkmflow.data.readers.label_files import read_label_files
from rkmflow.data.readers.label_variables import find_labels
from rkmflow.data.readers.libsvm import Svmlight
from rkmflow.data.readers.options import Choices
from rkmflow.data.readers.parts import Part, View, holding
from rkmflow.data.readers.table import Table
from rkmflow.data.readers.variables import contents
from rkmflow.data.readers.view_variables import choose_matrices
from rkmflow.errors import InputError


def read_training_rows(parts: list[Part], choices: Choices) -> Dataset:
    data = [part for part in parts if not part.holds_only_labels]
    tables, stores = holding(data, Table), holding(data, dict)
    by_variable = bool(choices.variables) and stores == data
    if choices.views is not None and len(data) > 1 and not by_variable:
        raise InputError("data.views divides one file into views. With several files, each file is one view.")
    if choices.id not in (None, False) and not holding(parts, Table):
        raise InputError("data.id applies to tables only.")

    table_layout.apply_column_options(holding(parts, Table), choices.drop, choices.categorical)
    for part in holding(parts, Table):
        identifiers.find_identifiers(part, choices.id, choices.label)
    identifiers.find_groups(holding(parts, Table), choices.groups)
    identifiers.align(holding(parts, Table), asked=choices.id is not None)
    label_position = _find_labels(parts, choices.label, choices.target)

    for part in tables:
        table_layout.make_views(part, choices.views)
    for part in holding(data, Svmlight):
        part.views = [View(part.stem, part.content.view(part.content.first_index, None))]
    n_rows = next((len(part.labels) for part in parts if part.labels is not None), None)
    for part in stores:
        choose_matrices(part, choices.variables, n_rows)
        if n_rows is None and label_position is None and len(part.content) > 1:
            part.notes.append(f"found no labels among {contents(part.content)} (data.label names them)")
    if stores:
        array_layout.turn_for_training(stores, n_rows, choices.transpose)
    if label_position is not None:
        array_layout.take_label_column(data[0], label_position)
    files = [_layout(part) for part in data]
    cuts = None if tables or by_variable else choices.views
    if cuts is not None:
        array_layout.cut_into_views(data[0], cuts)
        files[0]["views"] = len(data[0].views)
    files[0] |= {"cuts": cuts, "label_position": label_position}

    dataset = assemble(parts, choices.target, training=True)
    if choices.groups is not None and not isinstance(choices.groups, str | int):
        dataset = dataclasses.replace(dataset, groups=choices.groups)
    views = [view for part in data for view in part.views]
    dataset.schema = {
        "widths": dataset.widths,
        "columns": [view.columns for view in views],
        "text_labels": dataset.labels is not None and dataset.labels.dtype.kind == "U",
        "variables": [view.variable for view in views],
        "turned": [view.turned for view in views],
        "files": files,
        "target": dataset.target,
    }
    return dataset


def _find_labels(parts: list[Part], asked: Any, target: str) -> int | None:
    """Give the parts their labels. If those are a column of a lone matrix, return its position instead."""
    data = [part for part in parts if not part.holds_only_labels]
    tables, stores = holding(data, Table), holding(data, dict)
    separate = read_label_files(parts, asked)
    asked = None if separate else asked
    if isinstance(asked, int) and len(stores) == len(data) == 1:
        return asked
    for part in stores:
        own = asked if len(data) == 1 or str(asked) in part.content else None
        if len(part.content) > 1 or own is not None:
            part.label_name, labels = find_labels(part.name, part.content, own, guess=not separate)
            part.labels = None if separate else labels
    for part in holding(data, Svmlight):
        part.labels = None if separate else part.content.labels
    if tables:
        choose_labels(
            tables, asked, next((part.labels for part in parts if part.labels is not None), None), target
        )
    return None


def _layout(part: Part) -> dict[str, Any]:
    """What a later file in this one's place needs to know."""
    content = part.content
    layout = {"views": len(part.views), "label": part.label_name, "id": part.id_name, "matlab": part.matlab}
    if isinstance(content, Table):
        return layout | {"columns": content.columns, "named": content.named, "decimal": content.decimal}
    layout["width"] = sum(int(view.data.shape[1]) for view in part.views)
    return layout | ({"first_index": content.first_index} if isinstance(content, Svmlight) else {})
