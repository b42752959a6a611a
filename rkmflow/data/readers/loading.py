"""Opening the files of a dataset, and those of its test rows."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from rkmflow.data.coded import text_columns
from rkmflow.data.dataset import Dataset
from rkmflow.data.readers import cells, names
from rkmflow.data.readers.frames import in_memory, open_objects
from rkmflow.data.readers.label_files import is_label_file, open_label_file
from rkmflow.data.readers.new_rows import read_new_rows
from rkmflow.data.readers.options import Choices, TextOptions
from rkmflow.data.readers.parts import Part, open_parts
from rkmflow.data.readers.sources import as_list, find_sources
from rkmflow.data.readers.training_rows import read_training_rows
from rkmflow.data.readers.variables import train_and_test
from rkmflow.errors import InputError


class Files(NamedTuple):
    """The paths of some rows, and the options that gave them."""

    views: Any
    labels: Any
    views_option: str
    labels_option: str


def load(files: Files, test: Files, choices: Choices, options: TextOptions, schema: Any) -> Dataset:
    if schema is not None:
        parts, held_out = _open(files, _as_in_training(options, schema))
        return read_new_rows(held_out or parts, choices, schema)
    if test.views is None and test.labels is not None:
        raise InputError("data.test_labels needs data.test, the file of test rows.")

    parts, held_out = _open(files, options)
    dataset = read_training_rows(parts, choices)
    dataset.schema = {**(dataset.schema or {}), "missing": options.missing, "sheet": options.sheet}
    if test.views is not None:
        held_out = _open(test, _as_in_training(options, dataset.schema))[0]
    if held_out:
        categories = list(map(text_columns, dataset.views))
        rows = read_new_rows(held_out, choices, dataset.schema | {"categories": categories})
        if rows.labels is None and test.views is not None:
            raise InputError(
                f"{rows.name} has no labels to test against, or lacks some. Complete the label column or "
                "give data.test_labels; to label new rows, train first and use task=predict."
            )
        dataset = dataclasses.replace(dataset, test=None if rows.labels is None else rows)
    return dataset


def _as_in_training(options: TextOptions, schema: dict[str, Any]) -> TextOptions:
    tables = [file for file in schema.get("files", []) if "columns" in file]
    known = {names.fold(name) for file in tables if file["named"] for name in file["columns"]}
    return dataclasses.replace(
        options,
        missing=[*options.missing, *schema.get("missing", [])],
        known=frozenset(name for name in known if not cells.is_number(name) or len(known) > 8),
        known_decimal="," if any(file["decimal"] == "," for file in tables) else None,
        known_sheets=as_list(schema.get("sheet")),
    )


def _open(files: Files, options: TextOptions) -> tuple[list[Part], list[Part]]:
    """The files' parts; and, where a file holds both X_train and X_test, the part that is its test rows."""
    if in_memory(files.views):
        parts = open_objects(files.views, options)
        if in_memory(files.labels):
            parts.append(Part("labels", "labels", {"y": np.asarray(files.labels)}, holds_only_labels=True))
        return parts, []
    sources = find_sources(files.views, files.views_option)
    labels = find_sources(files.labels, files.labels_option)
    if len(sources) > 1:
        spotted = [source for source in sources if source in labels or is_label_file(source, options)]
        sources, labels = [source for source in sources if source not in spotted], labels or spotted
    if not sources:
        raise InputError(f"{files.views_option} names no file of features.")
    parts = [part for source in sources for part in open_parts(source, options)]
    parts += [open_label_file(source, options, parts[0].content) for source in labels]

    if len(parts) == 1 and isinstance((part := parts[0]).content, dict):
        part.content, test = train_and_test(part.content)
        if test is not None:
            return parts, [Part(f"{part.name} (test variables)", part.stem, test, part.matlab)]
    return parts, []
