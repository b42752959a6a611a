"""From tables to views and labels: one table for all views, or one for each, lined up by an id column."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from rkmflow.data.encoding import MAX_CATEGORIES, listing
from rkmflow.data.labels import as_text
from rkmflow.data.readers import names, roles
from rkmflow.data.readers.parts import Part, View
from rkmflow.data.readers.selection import match, select_columns
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError


def apply_column_options(parts: list[Part], drop: list[Any], categorical: list[Any]) -> None:
    """Each name, position or pattern must be found in at least one table."""
    for option, keys in (("data.drop", drop), ("data.categorical", categorical)):
        for key in keys:
            errors = []
            for part in parts:
                try:
                    found = match(part.name, part.content.columns, key, option)
                except InputError as error:
                    errors.append(error)
                    continue
                if option == "data.drop":
                    part.left_out |= dict.fromkeys(found, "data.drop")
                else:
                    part.content.text.update(found)
            if len(errors) == len(parts):
                raise errors[0] if errors else InputError(f"{option} applies to tables only.")


def find_identifiers(part: Part, asked: Any, label: Any) -> None:
    """Set aside the columns that are not features, and choose the one that names the rows."""
    table: Table = part.content
    if asked is False:
        return
    if asked is not None:
        part.id_name = table.require(asked, "data.id")
        part.left_out[part.id_name] = "data.id"
    spared = {table.label, None if label is None else table.find(label)}
    for name in table.columns:
        if name in part.left_out or name in spared or names.is_label(name):
            continue
        if reason := roles.why_not_feature(table, name):
            part.left_out[name] = reason
    found = [
        name
        for name, reason in part.left_out.items()
        if not any(w in reason for w in ("empty", "dates", "drop"))
    ]
    for name in sorted(found, key=lambda name: (not names.is_id(name), name.startswith("unnamed"))):
        if part.id_name is None and len(set(identifiers(part, name).tolist()) - {""}) == table.n_rows:
            part.id_name = name


def identifiers(part: Part, name: str | None = None) -> np.ndarray:
    """An id column as text, so that long or zero-padded numbers stay as they were written."""
    values = part.content.column(name or part.id_name, as_text=True).values
    return np.array([(value or "").removesuffix(".0") for value in values])


def align(parts: list[Part], asked: bool) -> None:
    """Put every table's rows in the order of the first one that has identifiers."""
    keyed = [part for part in parts if part.id_name is not None]
    if len(keyed) < 2:
        return
    first, wanted = keyed[0], _distinct_ids(keyed[0])
    for part in keyed[1:]:
        ids = _distinct_ids(part)
        if np.array_equal(ids, wanted):
            continue
        odd = sorted(set(ids.tolist()) ^ set(wanted.tolist()))
        same_name = names.fold(part.id_name) == names.fold(first.id_name)
        numbering = [
            p.left_out[str(p.id_name)] == "it numbers the rows" and not names.is_id(str(p.id_name))
            for p in (first, part)
        ]
        if odd and not asked and (all(numbering) or not same_name):
            continue
        if odd:
            raise InputError(
                f"{first.name} and {part.name} do not hold the same rows: in column '{part.id_name}', "
                f"{listing(odd, 5)} appear in only one of them. Add or remove those rows; data.id=false pairs "
                "rows by position."
            )
        if not asked and any(numbering):
            raise InputError(
                f"{first.name} and {part.name} number their rows in different orders. To pair rows by that "
                f"number, set data.id={part.content.columns.index(part.id_name)}; to pair them by position, "
                "leave the column out with data.drop."
            )
        by_id = np.argsort(ids)
        part.content.order = by_id[np.searchsorted(ids, wanted, sorter=by_id)]
        part.notes.append(f"rows matched to {first.name} by '{part.id_name}'")


def _distinct_ids(part: Part) -> np.ndarray:
    ids = identifiers(part)
    values, counts = np.unique(ids, return_counts=True)
    if values[0] == "" or counts.max() > 1:
        fault = "has an empty cell" if values[0] == "" else f"repeats '{values[counts.argmax()]}'"
        raise InputError(f"In {part.name}, the id column '{part.id_name}' {fault}. Give each row its own id.")
    return ids


def usable(part: Part) -> list[str]:
    return [name for name in part.content.columns if name not in part.left_out and name != part.label_name]


def set_label(part: Part, name: str | None, *, as_words: bool = False) -> None:
    if name is not None:
        part.label_name, part.labels = name, roles.label_values(part.content, name, as_words=as_words)


def choose_labels(parts: list[Part], asked: Any, known: np.ndarray | None) -> None:
    """Find each table's label column. ``known`` are labels that another kind of file has given."""
    for part in parts:
        if asked is None or (known is not None and part.content.find(asked) is None):
            set_label(part, roles.named_label(part.content, usable(part)))
        else:
            set_label(part, part.content.find(asked))
    known = next((part.labels for part in parts if part.labels is not None), known)
    if known is None and asked is not None:
        parts[0].content.require(asked, "data.label")
    if known is None:
        part, name = _by_position(parts)
        set_label(part, name)
        place = "last" if name == usable_with_label(part)[-1] else "first"
        part.notes.append(f"took the {place} column as the label (data.label overrides)")
        known = part.labels
    # A copy of the labels among the features would give the answer away.
    for part in parts:
        columns = usable(part)
        copies = [name for name in columns if name.rpartition(".")[0] == part.label_name]
        for name in copies if part.label_name else columns[-1:] + columns[:1]:
            if known is not None and _repeats(part.content, name, known):
                if part.label_name:
                    part.left_out[name] = "it repeats the label"
                else:
                    set_label(part, name)


def usable_with_label(part: Part) -> list[str]:
    return [name for name in part.content.columns if name not in part.left_out]


def _by_position(parts: list[Part]) -> tuple[Part, str]:
    if len(parts) == 1:
        return parts[0], roles.placed_label(parts[0].content, usable(parts[0]))
    if len({part.content.n_rows for part in parts}) > 1:
        sizes = listing(f"{part.name} has {part.content.n_rows}" for part in parts)
        raise InputError(
            f"Each file is one view of the same rows, but {sizes}. A test file goes in data.test."
        )
    ends: list[Any] = []
    for end in (-1, 0):
        ends = [
            (part, name)
            for part in parts
            for name in usable(part)[end:][:1]
            if roles.classes_in(part.content, name)
        ]
        if ends:
            values = ends[0][0].content.column(ends[0][1]).values
            if all(_repeats(part.content, name, values) for part, name in ends[1:]) and (end or ends[1:]):
                return ends[0]
            if end:
                break
    found = listing(f"'{name}' of {part.name}" for part, name in ends)
    raise InputError(
        (
            f"The columns that could be the label differ: {found}. "
            if ends[1:]
            else "No column is clearly the label. "
        )
        + "Name it with data.label, give a file of labels with data.labels, or line the rows up with data.id."
    )


def _repeats(table: Table, name: str, labels: np.ndarray) -> bool:
    values = table.column(name).values
    if len(values) != len(labels):
        return False
    if values.dtype != object and labels.dtype.kind in "biuf":
        return bool(np.array_equal(values, labels))
    return all(as_text(value) == as_text(label) for value, label in zip(values, labels, strict=True))


def make_views(part: Part, views: Any) -> None:
    table: Table = part.content
    features = usable(part)
    if not features:
        raise InputError(f"{part.name} has no feature columns besides its label and identifiers.")
    groups = (
        {part.stem: features} if views is None else select_columns(part.name, table.columns, features, views)
    )
    used = set(itertools.chain(*groups.values()))
    if part.label_name in used:
        raise InputError(
            f"data.views includes the label '{part.label_name}', which would give the answer away."
        )
    part.left_out = {name: reason for name, reason in part.left_out.items() if name not in used}
    part.left_out |= dict.fromkeys((name for name in features if name not in used), "not in data.views")
    part.views = [View(title, table.view(columns), columns) for title, columns in groups.items()]
    for view in part.views:
        for name, dtype in getattr(view.data, "dtypes", {}).items():
            if dtype.kind == "O" and (count := view.data[name].nunique()) > MAX_CATEGORIES:
                raise InputError(
                    f"Column '{name}' of {part.name} has {count} categories; the limit is {MAX_CATEGORIES}. "
                    "Leave it out with data.drop, or group its values."
                )
    if doubtful := [name for name in features if name in used and roles.may_be_identifier(table, name)]:
        part.notes.append(
            f"used as features, though all different whole numbers: {listing(doubtful)} (data.id or data.drop leaves them out)"
        )


def match_training(
    part: Part, schema: dict[str, Any], own: dict[str, Any], wanted: list[int], label: Any
) -> None:
    """Give a new table the views numbered ``wanted``, as in training. ``own`` describes the training file."""
    table: Table = part.content
    groups = [schema["columns"][v] for v in wanted]
    widths = [schema["widths"][v] for v in wanted]
    if not all(groups):  # trained on arrays, so only the widths are known
        name = (
            table.require(label, "data.label")
            if label is not None
            else roles.named_label(table, usable(part))
        )
        if name is None and len(usable(part)) == sum(widths) + 1:
            name = roles.placed_label(table, usable(part))
        part.label_name = name
        if len(table.columns) - (name is not None) == sum(widths):
            part.left_out, part.id_name = {}, None
        if len(usable(part)) != sum(widths):
            raise InputError(
                f"{part.name} has {len(usable(part))} feature columns, but the model was trained on {sum(widths)}."
            )
        groups = list(select_columns(part.name, table.columns, usable(part), widths).values())
    else:
        name = table.find(own["label"]) if own.get("label") else None
        if label is not None or (name is None and not own):
            name = table.find(label) if label is not None else roles.named_label(table, usable(part))
        if absent := [column for group in groups for column in group if table.find(column) is None]:
            raise InputError(
                f"{part.name} lacks columns that the model was trained on: {listing(absent)}. It has "
                f"{listing(table.columns, 20)}."
            )
        table.text = {table.require(column, "") for v in wanted for column in schema["text"][v]}
    if name is not None and len(table.column(name).present):  # an empty label column is as good as none
        set_label(part, name, as_words=schema["text_labels"])
    for v, group in zip(wanted, groups, strict=True):
        data = table.view([table.require(column, "") for column in group], numbers_only=True)
        if hasattr(data, "columns"):
            data.columns = group
        part.views.append(View(part.stem if len(wanted) == 1 else f"{group[0]} to {group[-1]}", data))
    used = {table.find(column) for group in groups for column in group} | {name}
    part.left_out = {column: "not used in training" for column in table.columns if column not in used}


def name_as_in_training(part: Part, own: dict[str, Any], features: list[str]) -> None:
    """Where either file has no header, columns go by position: with the label, or without it."""
    table: Table = part.content
    columns = own.get("columns")
    if not columns or (table.named and own["named"]):
        return
    for layout in (columns, [name for name in columns if name != own["label"]], features):
        if len(layout) == len(table.columns):
            table.rename(layout)
            if own["named"]:
                part.notes.append("columns matched by position, since there are no names")
            return
    raise InputError(
        f"{part.name} has {len(table.columns)} columns, but the training file had {len(columns)}"
        f"{' with its label' * bool(own['label'])}. Without names, columns are matched by position."
    )
