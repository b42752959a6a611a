"""From a table's feature columns to views."""

from __future__ import annotations

import itertools
from typing import Any

from rkmflow.data.coded import text_columns
from rkmflow.data.preprocessing.encoding import check_categories, listing
from rkmflow.data.readers.identifiers import may_be_identifier
from rkmflow.data.readers.parts import Part, View
from rkmflow.data.readers.selection import match, select_columns
from rkmflow.data.readers.sources import as_list
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError


def apply_column_options(parts: list[Part], drop: Any, categorical: Any) -> None:
    for part, name in _matches(parts, drop, "data.drop"):
        part.left_out[name] = "data.drop"
    for part, name in _matches(parts, categorical, "data.categorical"):
        part.content.text.add(name)


def make_views(part: Part, views: Any) -> None:
    table: Table = part.content
    features = part.features
    if not features:
        raise InputError(f"{part.name} has no feature columns besides its label and identifiers.")
    groups = {part.stem: features}
    if views is not None:
        groups = select_columns(part.name, table.columns, features, views)
    used = set(itertools.chain(*groups.values()))
    if part.label_name in used:
        raise InputError(f"data.views includes the label '{part.label_name}', which would give it away.")
    part.left_out = {name: reason for name, reason in part.left_out.items() if name not in used}
    part.left_out |= {name: "not in data.views" for name in features if name not in used}
    part.views = [View(title, table.view(columns), columns) for title, columns in groups.items()]
    for view in part.views:
        for name, texts in text_columns(view.data).items():
            check_categories(name, len(texts), part.name)
    if doubtful := [name for name in features if name in used and may_be_identifier(table, name)]:
        part.notes.append(
            f"features, though all different whole numbers: {listing(doubtful)} (data.drop leaves them out)"
        )


def _matches(parts: list[Part], keys: Any, option: str) -> list[tuple[Part, str]]:
    """The columns that names, positions or patterns pick. Each must be found in at least one table."""
    found = []
    for key in as_list(keys):
        errors = []
        for part in parts:
            try:
                found += [(part, name) for name in match(part.name, part.content.columns, key, option)]
            except InputError as error:
                errors.append(error)
        if len(errors) == len(parts):
            raise errors[0] if errors else InputError(f"{option} applies to tables only.")
    return found
