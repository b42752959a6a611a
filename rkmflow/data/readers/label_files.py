"""Labels that come in a file of their own."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

import numpy as np

from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.readers import label_columns, label_variables, names, variables
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.parts import Part, open_parts
from rkmflow.data.readers.sources import Source
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError


def is_label_file(source: Source, options: TextOptions) -> bool:
    """Whether a file among the views is named like labels.csv or y.npy, and holds little else."""
    if not any(map(names.suggests_label, re.split(r"[\W_]", source.stem))):
        return False
    content = open_label_file(source, options, None).content
    if isinstance(content, dict):
        return len(content) == 1 and label_variables.label_values(*content.values()) is not None
    return isinstance(content, Table) and (len(content.columns) <= 2 or content.n_rows == 1)


def open_label_file(source: Source, options: TextOptions, features: Any) -> Part:
    """A lone column shows little of whether it has a header, so the table of ``features`` helps settle it."""
    header = None if isinstance(features, Table) else options.header
    options = dataclasses.replace(options, header=header, skip_rows=None, sheet=None, labels_only=True)
    [part] = open_parts(source, options)
    table = part.content
    if isinstance(table, Table) and isinstance(features, Table) and len(table.columns) == 1:
        surplus = table.n_rows - features.n_rows
        # pandas heads an unnamed column "0", as it does the columns of the features beside it.
        if surplus == 1 and features.header and not table.header and table.raw(0)[0].as_py() == "0":
            [part] = open_parts(source, dataclasses.replace(options, header=True))
        elif surplus == -1 and not features.header and not names.suggests_label(table.columns[0]):
            [part] = open_parts(source, dataclasses.replace(options, header=False))
    part.holds_only_labels = True
    return part


def read_label_files(parts: list[Part], asked: Any, *, as_words: bool | None = None) -> bool:
    """Give each file of labels its labels, and say whether there was one."""
    files = [part for part in parts if part.holds_only_labels]
    for part in files:
        content, found = part.content, "no labels"
        if isinstance(content, dict):
            found, name = variables.contents(content), next(iter(content)) if len(content) == 1 else asked
            part.label_name, part.labels = label_variables.find_labels(part.name, content, name, guess=True)
        elif not isinstance(content, Table):
            part.labels = content.labels
        elif content.n_rows == 1 and not content.header and len(content.columns) > 2:  # all on one line
            part.labels = np.array([content.column(name).values[0] for name in content.columns], object)
        else:
            found, columns = listing(content.columns), part.features or content.columns
            name = columns[0] if len(columns) == 1 else None
            if asked is not None and (name is None or not isinstance(asked, str) or content.named):
                name = content.require(asked, "data.label")
            name = name or label_columns.named_label(content, columns)
            label_columns.set_label(part, name, as_words=as_words)
        if part.labels is None:
            raise InputError(
                f"Cannot tell where the labels are in {part.name}: it has {found}. Set data.label."
            )
    return bool(files)
