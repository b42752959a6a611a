"""Which column of a table holds the labels: as told, as declared, by name, or by position."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from rkmflow.data.labels import class_counts, same_classes, why_not_classes
from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.readers import names
from rkmflow.data.readers.cells import Column
from rkmflow.data.readers.identifiers import EMPTY
from rkmflow.data.readers.parts import Part
from rkmflow.data.readers.table import Table
from rkmflow.data.wording import as_text
from rkmflow.errors import InputError

_COMPARED = 50  # columns looked at to learn what the features are like


def choose_labels(parts: list[Part], asked: Any, known: np.ndarray | None, target: str) -> None:
    """Find each table's label column. ``known`` are labels that another kind of file has given."""
    if isinstance(asked, list | tuple):
        part = parts[0]
        columns = [part.content.require(key, "data.label") for key in asked]
        part.labels = np.column_stack([part.content.column(name).values for name in columns])
        part.label_name, part.left_out = ", ".join(columns), part.left_out | dict.fromkeys(columns, "label")
        return
    for part in parts:
        name = None if asked is None else part.content.find(asked)
        if asked is None:
            name = named_label(part.content, part.features, likely=known is None)
        set_label(part, name)
    known = next((part.labels for part in parts if part.labels is not None), known)
    if known is None and asked is not None:
        parts[0].content.require(asked, "data.label")
    if known is None and target == "none":
        return
    if known is None:
        part, name = (parts[0], parts[0].features[-1]) if target == "numbers" else _by_position(parts)
        place = "last" if name == part.features[-1] else "first"
        part.notes.append(f"took the {place} column as the label (data.label overrides)")
        set_label(part, name)
        known = part.labels
    for part in parts:
        _set_aside_copies(part, np.asarray(known))


def set_label(part: Part, name: str | None, *, as_words: bool | None = None) -> None:
    """Take a column as the labels, refusing gaps and a last row that was cut short.

    ``as_words`` says whether the training labels were text; it is None for the training labels themselves.
    """
    if name is None:
        return
    table: Table = part.content
    column = table.column(name, as_text=as_words or (as_words is None and table.is_zero_padded(name)))
    if len(gaps := np.flatnonzero(column.gaps)):
        first = int(gaps[0] if table.order is None else table.order[gaps].min())
        raise InputError(
            f"In {table.name}, the label '{name}' is missing in {len(gaps)} of {table.n_rows} rows, first on "
            f"{table.line(first)}. Fill it in, or remove the row if it is not a sample (a row of units or a "
            "note); data.label chooses another column."
        )
    values = _typed(column)
    if column.is_text and table.lines is not None and name == table.columns[-1] and len(values) > 20:
        last, earlier = values[-1], values[:-1]
        longer = earlier[np.char.startswith(earlier, last)]
        if len(longer) and last not in longer and table.order is None:
            raise InputError(
                f"{table.name} seems cut short: its last label is '{last}', where other rows have "
                f"'{longer[0]}'. Copy it again, or correct {table.line(len(values) - 1)}."
            )
    if column.is_text:
        spellings = Counter(map(str.casefold, set(values.tolist())))
        if doubled := sorted(word for word, count in spellings.items() if count > 1):
            part.notes.append(
                f"labels that differ only in case count as separate classes: {listing(doubled)}"
            )
    part.label_name, part.labels = name, values


def named_label(table: Table, columns: list[str], *, likely: bool = True) -> str | None:
    """The column that the format declares, or that has a label's usual name."""
    if table.label in columns:
        return table.label
    found = [name for name in columns if names.is_label(name)]
    if likely and not found:
        found = [name for name in columns if names.is_likely_label(name) and _classes(table, name)]
    if not all(same_classes(table.column(found[0]).values, table.column(name).values) for name in found[1:]):
        raise InputError(
            f"{table.name} has several columns that could be the label: {listing(found)}. Choose one, as in "
            f"data.label={found[-1]}; data.drop leaves out the others."
        )
    return found[0] if found else None


def placed_label(table: Table, columns: list[str]) -> str:
    """The last of ``columns``, unless the first is clearly meant. If either could be, the user is asked."""
    if len(columns) < 2:
        raise InputError(
            f"{table.name} needs a label and at least one feature, but gives only "
            f"{listing(columns) or 'identifiers'}. If its fields were not told apart, set data.delimiter; if "
            "the labels are elsewhere, data.labels."
        )
    first, *inner, last = columns
    at_first, at_last = _classes(table, first), _classes(table, last)
    if at_last and not at_first:
        return last
    others = {name: _classes(table, name) for name in inner[:_COMPARED]}
    if at_first and at_last:
        # A column that shares its values with the features, as y and n in a table of votes, is one of them.
        first_shared, last_shared = (list(others.values()).count(end) for end in (at_first, at_last))
        first_words, last_words = table.sample(first).is_text, table.sample(last).is_text
        like_features = not first_shared and last_shared > len(others) / 2
        if like_features and first_words and (last_words or not table.named):
            return first
        if table.named or (first_shared and not last_shared) or (last_words and not first_words):
            return last
        # Between two columns of numbers, the custom of a label last holds unless it looks like a feature.
        commonest = class_counts(_typed(table.column(last)))[1].max() / table.n_rows
        fewer = first_shared or len(at_last) <= len(at_first)
        if not first_words and fewer and not like_features and commonest < 0.98:
            return last
    elif at_first and not table.named and not any(others.values()):
        return first

    few = [name for name, classes in others.items() if classes]
    raise InputError(
        f"Which column of {table.name} is the label? The last, '{last}', {_holds(table, last)}; the first, "
        f"'{first}', {_holds(table, first)}. {f'Others with few values: {listing(few)}. ' if few else ''}Say "
        f"which with data.label, as in data.label={first if table.named else table.columns.index(first)}, or "
        "give a file of labels with data.labels."
    )


def _by_position(parts: list[Part]) -> tuple[Part, str]:
    if len(parts) == 1:
        part, last = parts[0], parts[0].content.columns[-1]
        if part.left_out.get(last) == EMPTY and not last.startswith("unnamed"):
            set_label(part, last)  # reports the missing labels
        return part, placed_label(part.content, part.features)
    if len({part.content.n_rows for part in parts}) > 1:
        sizes = listing(f"{part.name} has {part.content.n_rows}" for part in parts)
        raise InputError(
            f"Each file is one view of the same rows, but {sizes}. A test file goes in data.test."
        )
    lasts, firsts = (
        [(part, name) for part in parts for name in part.features[end:][:1] if _classes(part.content, name)]
        for end in (-1, 0)
    )
    for ends in (lasts, firsts):
        columns = [part.content.column(name).values for part, name in ends]
        if len(ends) > 1 and all(_repeats(values, columns[0]) for values in columns[1:]):
            return ends[0]
    if len(lasts) == 1:
        return lasts[0]
    found = listing(f"'{name}' of {part.name}" for part, name in lasts)
    raise InputError(
        f"{f'The last columns could be the label, but differ: {found}' if lasts else 'No label was found'}. "
        "Name it with data.label, give a file of labels with data.labels, or line the rows up with data.id."
    )


def _set_aside_copies(part: Part, labels: np.ndarray) -> None:
    """A copy of the labels among the features would give the answer away."""
    columns = part.features
    ends = [] if part.label_name else columns[-1:] + columns[:1]
    alike = [name for name in columns if names.suggests_label(name) or name == f"{part.label_name}.1"]
    for name in dict.fromkeys(alike + ends):
        values = part.content.column(name).values
        if not (same_classes(values, labels) if name in alike else _repeats(values, labels)):
            continue
        if part.label_name:
            part.left_out[name] = "it repeats the label"
        else:
            set_label(part, name)


def _typed(column: Column) -> np.ndarray:
    return column.present.astype(str) if column.is_text else column.present


def _repeats(values: np.ndarray, labels: np.ndarray) -> bool:
    if values.dtype != object and labels.dtype.kind in "biuf":
        return np.array_equal(values, labels)
    return len(values) == len(labels) and all(map(str.__eq__, map(as_text, values), map(as_text, labels)))


def _classes(table: Table, name: str) -> set[str]:
    """A column's classes, or an empty set if it does not hold classes."""
    sample = table.sample(name).present
    if sample.dtype.kind == "f" and (sample != np.round(sample)).any() and len(np.unique(sample)) > 2:
        return set()
    values = _typed(table.column(name))
    classes = set() if not len(values) or why_not_classes(values) else set(map(as_text, np.unique(values)))
    return classes if len(classes) > 1 else set()


def _holds(table: Table, name: str) -> str:
    if classes := _classes(table, name):
        return f"has {len(classes)} classes ({listing(sorted(classes), 4)})"
    values = _typed(table.column(name))
    if len(np.unique(values)) < 2:
        return "has only one class"
    return f"has values that {why_not_classes(values) or 'look continuous'}"
