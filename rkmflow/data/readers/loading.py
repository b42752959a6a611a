"""The steps of `read_dataset`: open the files, infer or adapt the layout, and apply it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rkmflow.data.coded import DataView, text_columns
from rkmflow.data.dataset import Dataset
from rkmflow.data.layout import Layout
from rkmflow.data.readers.adapt import adapt_layout, as_in_training
from rkmflow.data.readers.apply import apply_layout
from rkmflow.data.readers.infer import infer_layout
from rkmflow.data.readers.opening import DataFile, held_out_variables, open_files, open_object
from rkmflow.data.readers.options import Options
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Column, Kind, Schema


def read_training_rows(
    given: Any, labels: Any, row_values: Mapping[Any, Any], test: Any, test_labels: Any, options: Options
) -> Dataset:
    """The training rows, with any test rows. ``row_values`` has groups, times or weights given as arrays."""
    if test is None and test_labels is not None:
        raise InputError(f"{option('test_labels')} needs {option('test')}, the test rows themselves.")
    files = open_files(given, labels, options, ("path", "labels"))
    held_out = held_out_variables(files)
    if test is None:
        _refuse_unused(options, files)
    files += [open_object(role, values, options, role) for role, values in row_values.items()]
    layout = infer_layout(files, options)
    dataset = apply_layout(files, layout, "train")
    if dataset.labels is not None:
        layout.target = dataset.target
        layout.text_labels = dataset.labels.dtype.kind == "U"
    dataset.schema = layout
    if test is None and not held_out:
        return dataset

    layout = layout.with_levels([_levels(view) for view in dataset.views])
    as_trained = as_in_training(options, layout)
    if test is not None:
        held_out = open_files(test, test_labels, as_trained, ("test", "test_labels"))
        _refuse_unused(options, files + held_out)
    adapt_layout(held_out, layout, as_trained)
    rows = apply_layout(held_out, layout, "test")
    if rows.labels is None and dataset.labels is not None and test is not None:
        raise InputError(
            f"{rows.name} has no labels to test against. Complete the label column or give "
            f"{option('test_labels')}; to label new rows, train first and then predict."
        )
    dataset.notes += [f"test rows: {note}" for note in rows.notes if "no label" in note or "not seen" in note]
    return dataclasses.replace(dataset, test=rows) if rows.labels is not None or test is not None else dataset


def read_new_rows(given: Any, labels: Any, layout: Layout, options: Options) -> Dataset:
    """Rows to predict, read as the training rows were."""
    if options.unreadable != "error":
        layout = dataclasses.replace(layout, unreadable=options.unreadable)
    as_trained = as_in_training(options, layout)
    files = open_files(given, labels, as_trained, ("path", "labels"))
    _refuse_unused(options, files)
    files = held_out_variables(files) or files
    adapt_layout(files, layout, as_trained)
    return apply_layout(files, layout, "predict")


def _levels(view: DataView) -> Schema:
    columns = text_columns(view).items()
    return Schema(tuple(Column(name, Kind.CATEGORY, tuple(levels)) for name, levels in columns))


def _refuse_unused(options: Options, files: list[DataFile]) -> None:
    options.refuse_unused({file.format for file in files}, listing((file.name for file in files), 3))
