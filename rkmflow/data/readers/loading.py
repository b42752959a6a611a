"""Opening the files of a dataset, and those of its test rows."""

from __future__ import annotations

import dataclasses
from typing import Any

from rkmflow.data.dataset import Dataset
from rkmflow.data.readers import cells, names
from rkmflow.data.readers.assembly import Choices, as_in_training, for_training
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.parts import Part, open_parts
from rkmflow.data.readers.sources import as_list, find_sources
from rkmflow.data.readers.table import Table
from rkmflow.data.readers.variables import train_and_test
from rkmflow.errors import InputError

Files = tuple[Any, Any]  # the views' paths, and the path of a file of labels


def load(
    files: Files, test: Files, choices: Choices, options: TextOptions, missing: Any, schema: Any
) -> Dataset:
    markers = [cells.clean(str(marker)) for marker in as_list(missing)]
    if schema is not None:
        parts, held_out = _open(files, ("path", "labels"), options, markers, schema)
        return as_in_training(held_out or parts, choices, schema)

    parts, held_out = _open(files, ("path", "labels"), options, markers, None)
    dataset = for_training(parts, choices)
    schema = dataset.schema = {**(dataset.schema or {}), "missing": markers, "sheet": options.sheet}
    if test[0] is not None:
        held_out = _open(test, ("test", "test_labels"), options, markers, schema)[0]
    elif test[1] is not None:
        raise InputError("data.test_labels needs data.test, the file of test rows.")
    if held_out:
        dataset.test = as_in_training(held_out, choices, schema)
        if dataset.test.labels is None and test[0] is not None:
            raise InputError(
                f"{dataset.test.name} has no labels to test against. Add the label column or give "
                "data.test_labels; to label new rows, train first and use task=predict."
            )
        dataset.test = None if dataset.test.labels is None else dataset.test
    return dataset


def _open(
    files: Files, keys: tuple[str, str], options: TextOptions, markers: list[str], schema: Any
) -> tuple[list[Part], list[Part]]:
    """The files' parts; and, where a file holds both X_train and X_test, the parts that are its test rows."""
    sources = find_sources(files[0], f"data.{keys[0]}")
    own = options
    if schema is not None:
        tables = [file for file in schema.get("files", []) if "columns" in file]
        known = {names.fold(name) for file in tables if file["named"] for name in file["columns"]}
        markers = [*markers, *schema.get("missing", [])]
        own = dataclasses.replace(
            options,
            known=frozenset(name for name in known if not cells.is_number(name) or len(known) > 8),
            known_decimal="," if any(file["decimal"] == "," for file in tables) else None,
        )
        if options.sheet is None and isinstance(schema.get("sheet"), list) and len(sources) == 1:
            own.sheet = schema["sheet"]
    parts = [part for source in sources for part in open_parts(source, own)]
    for source in find_sources(files[1], f"data.{keys[1]}"):
        parts += [_label_file(source, options, parts)]
    for part in parts:
        if isinstance(part.content, Table) and markers:
            part.content.missing |= set(markers)
            part.content.rename(part.content.columns)

    if len(parts) == 1 and isinstance(parts[0].content, dict):
        parts[0].content, test = train_and_test(parts[0].content)
        if test is not None:
            part = parts[0]
            return parts, [Part(f"the test variables of {part.name}", part.stem, test, part.matlab)]
    return parts, []


def _label_file(source: Any, options: TextOptions, others: list[Part]) -> Part:
    """A lone column shows little of whether it has a header, so the other tables' row count settles it."""
    options = dataclasses.replace(options, header=None, skip_rows=None, sheet=None, labels_only=True)
    [part] = open_parts(source, options)
    table, first = part.content, others[0].content
    if isinstance(table, Table) and table.lines is not None and len(table.columns) == 1:
        top = table.raw(0)[0].as_py()
        # pandas heads an unnamed column "0", as it does the columns of the features beside it.
        numbered = (
            isinstance(first, Table) and not first.named and first.lines is not None and first.lines[0] > 1
        )
        if numbered and top == "0" and table.n_rows == first.n_rows + 1:
            [part] = open_parts(source, dataclasses.replace(options, header=True))
        elif isinstance(first, Table) and table.named and table.n_rows == first.n_rows - 1:
            if not (
                names.is_label(table.columns[0]) or names.is_likely_label(table.columns[0]) or first.named
            ):
                [part] = open_parts(source, dataclasses.replace(options, header=False))
    part.holds_only_labels = True
    return part
