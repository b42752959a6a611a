"""Which column of a table holds the labels: as told or declared, by name, or by a plain position."""

from __future__ import annotations

import numpy as np

from rkmflow.data.labels import (
    FEW_CLASSES,
    MAX_CLASSES,
    class_counts,
    same_classes,
    same_labels,
    why_not_classes,
)
from rkmflow.data.readers import names
from rkmflow.data.readers.identifiers import EMPTY
from rkmflow.data.readers.opening import DataFile, with_tables
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.wording import as_text, listing, option
from rkmflow.errors import InputError

_COMPARED = 50  # columns looked at to learn what the features are like


def asked_label(table: RawTable, options: Options, *, required: bool = False) -> str | list[str] | None:
    """The columns that the option ``label`` names, if this table has them."""
    keys = as_list(options.label)
    if not keys or not (required or any(map(table.find, keys))):
        return None
    found = [table.require(key, "label") for key in keys]
    return found if len(found) > 1 else found[0]


def named_label(
    table: RawTable, columns: list[str], target: str, *, likely: bool = True
) -> str | list[str] | None:
    """The column that the format declares, or that has a label's usual name."""
    if table.label is not None and set(as_list(table.label)) <= set(columns):
        return table.label
    found = [name for name in columns if names.is_label(name)]
    usual = [name for name in columns if likely and names.is_likely_label(name)]
    coordinate = table.find("y") if table.find("x") and len(columns) > 2 else None
    if target == "numbers":
        found = [name for name in found + usual if name != coordinate and not table.holds_text(name)]
    else:
        found += [name for name in usual if classes_of(table, name) and not (found and name == coordinate)]
    if not found and target == "auto":  # a measurement can be the label too, if it stands where labels do
        found = [name for name in usual if name in (columns[0], columns[-1]) and name != coordinate]
        found = [name for name in found if not table.holds_text(name)]
    if not all(
        same_classes(*(table.column(name).as_array() for name in (found[0], other))) for other in found[1:]
    ):
        if target == "none":
            return None
        raise InputError(
            f"{table.name} has several columns that could be the label: {listing(found)}. Choose one, as in "
            f"{option('label', found[-1])}; {option('drop')} leaves out the others."
        )
    return found[0] if found else None


def take_by_position(files: list[DataFile], target: str) -> None:
    """Give one of the tables a label from its end. If none is plainly meant, the user is asked."""
    tables = with_tables(files)
    if len(tables) > 1:
        found = _end_of_several(tables, target)
    else:
        file, table = tables[0]
        blank = file.left_out.get(last := table.columns[-1]) == EMPTY and not last.startswith("unnamed")
        name = last if blank and target != "none" else placed_label(table, file.features, target)
        found = (file, name) if name else None
    if found:
        file, name = found
        place = "first" if name == file.features[0] else "last"
        file.layout.label = name
        file.notes.append(f"took the {place} column as the label ({option('label')} overrides)")


def placed_label(table: RawTable, columns: list[str], target: str) -> str | None:
    """The last of ``columns`` or the first. Where no label is needed, only words are taken for one."""
    name = _plain_end(table, columns, target) if len(columns) > 1 else None
    if target == "none":
        return name if name and table.holds_text(name) else None
    if name:
        return name
    if len(columns) < 2:
        raise InputError(
            f"{table.name} needs a label and at least one feature, but gives only "
            f"{listing(columns) or 'identifiers'}. If its fields were not told apart, set "
            f"{option('delimiter')}; if the labels are elsewhere, {option('labels')}."
        )
    first, *inner, last = columns
    few = [name for name in inner[:_COMPARED] if classes_of(table, name)]
    example = first if classes_of(table, first) else last
    raise InputError(
        f"Which column of {table.name} is the label? The last, '{last}', {_holds(table, last)}; the first, "
        f"'{first}', {_holds(table, first)}. {f'Others with few values: {listing(few)}. ' if few else ''}Say "
        f"which, as in {option('label', example if table.named else table.places[example])}, or give a file "
        f"of labels with {option('labels')}."
    )


def _plain_end(table: RawTable, columns: list[str], target: str) -> str | None:
    first, *inner, last = columns
    series = {names.family(name) for name in (*inner, last)}
    # F1, F2, F3: the last of a series of names is one more feature, unless every column is named so.
    in_series = (
        table.named
        and bool(inner)
        and names.family(last) is not None
        and names.family(last) == names.family(inner[-1])
    )
    anonymous = not table.named or (in_series and series == {names.family(first)})
    if in_series and not anonymous:
        suits = not table.holds_text(first) if target == "numbers" else classes_of(table, first)
        return first if len(series) == 1 and suits and not names.is_background(first) else None
    if target == "numbers":
        return None if table.holds_text(last) or names.mentions_label(first) else last

    at_first, at_last = classes_of(table, first), classes_of(table, last)
    others = {name: classes_of(table, name) for name in inner[:_COMPARED]}
    if not at_last:
        return first if at_first and not table.named and not any(others.values()) else None
    if not anonymous and names.mentions_result(last):
        return last
    if not anonymous and at_first and names.mentions_label(first):
        return None
    # A column that shares its values with the features, as y and n in a table of votes, is one of them.
    first_shared, last_shared = (
        list(others.values()).count(end) if end else 0 for end in (at_first, at_last)
    )
    first_words, last_words = bool(at_first) and _has_words(table, first), _has_words(table, last)
    like_features = bool(at_first) and not first_shared and last_shared > len(others) / 2
    if like_features and first_words and not names.is_background(first):
        return first if last_words or anonymous else None
    if not anonymous:
        if last_words:
            return last
        # Numbers are the label beside categories in words only if they say yes or no.
        rivals = [name for name in (first, *others) if classes_of(table, name) and _has_words(table, name)]
        rivals = [name for name in rivals if not names.is_background(name)]
        return last if not rivals or (len(at_last) == 2 and rivals != [first]) else None
    if last_words:
        return last if not first_words or (first_shared and not last_shared) else None
    if first_shared == len(others) > 0 and not last_shared:
        return last
    # Among numbers, the custom of a label last holds unless it looks like one more feature.
    alike = sum(abs(len(classes) - len(at_last)) <= 1 for classes in others.values() if classes)
    if first_words or alike > len(others) / 2:
        return None
    commonest = class_counts(table.column(last).present)[1].max() / table.n_rows
    fewer = first_shared or len(at_last) <= len(at_first)
    return last if not at_first or (fewer and commonest < 0.98) else None


def _end_of_several(tables: list[tuple[DataFile, RawTable]], target: str) -> tuple[DataFile, str] | None:
    """A column that the tables repeat at their ends, or the only last column that is plainly a label."""
    for end in (-1, 0):
        ends = [(file, table, name) for file, table in tables for name in file.features[end:][:1]]
        ends = [
            (file, table, name)
            for file, table, name in ends
            if target == "numbers" or classes_of(table, name)
        ]
        columns = [_aligned(file, table, name) for file, table, name in ends]
        if len(ends) > 1 and all(same_labels(values, columns[0]) for values in columns[1:]):
            return ends[0][0], ends[0][2]
    if target == "none":
        return None
    lasts = [
        (file, table, name)
        for file, table in tables
        for name in file.features[-1:]
        if classes_of(table, name)
    ]
    if len(lasts) == 1 and target != "numbers":
        file, table, name = lasts[0]
        if len(file.features) == 1 or _plain_end(table, file.features, target) == name:
            return file, name
    if len({table.n_rows for file, table in tables if not file.matched}) > 1:
        sizes = listing(f"{file.name} has {table.n_rows}" for file, table in tables)
        raise InputError(
            f"Each file is one view of the same rows, but {sizes}. A test file goes in {option('test')}."
        )
    found = listing(f"'{name}' of {file.name}" for file, _, name in lasts)
    doubt = f"The last columns could be the label, but differ: {found}" if lasts[1:] else "No label was found"
    raise InputError(
        f"{doubt}. Name it with {option('label')}, or give a file of labels with {option('labels')}."
    )


def set_aside_copies(file: DataFile, table: RawTable, labels: np.ndarray) -> None:
    """A copy of the labels among the features would give the answer away."""
    columns, label = file.features, file.layout.label
    alike = [name for name in columns if names.suggests_label(name) or name == f"{label}.1"]
    for name in dict.fromkeys(alike + ([] if label else columns[-1:] + columns[:1])):
        values = _aligned(file, table, name)
        # Measurements that never repeat group the rows alike, whatever they measure.
        renamed = name in alike and classes_of(table, name) and same_classes(values, labels)
        if renamed or same_labels(values, labels):
            if file.layout.label:
                file.left_out[name] = "it repeats the label"
            else:
                file.layout.label = name


def _aligned(file: DataFile, table: RawTable, name: str) -> np.ndarray:
    return with_gaps(table.column(name).as_array(), file.rows)


def _has_words(table: RawTable, name: str) -> bool:
    return table.sample(name).is_text


def classes_of(table: RawTable, name: str) -> set[str]:
    """A column's classes, or an empty set if it does not hold classes."""
    if (sample := table.sample(name)).is_fractional and sample.distinct > 2:
        return set()
    if (column := table.column(name)).is_text and not 1 < column.distinct <= MAX_CLASSES:
        return set()
    if (
        column.texts is not None
    ):  # with no array of words, which would take the room of the longest in each row
        many = column.distinct > max(FEW_CLASSES, len(column.present) / 2)
        return set() if many else set(column.texts.to_pylist())
    values = column.present
    classes = set() if not len(values) or why_not_classes(values) else set(map(as_text, np.unique(values)))
    return classes if len(classes) > 1 else set()


def _holds(table: RawTable, name: str) -> str:
    if classes := classes_of(table, name):
        return f"has {len(classes)} classes ({listing(sorted(classes), 4)})"
    if (column := table.column(name)).distinct < 2:
        return "has only one class"
    reason = "look like identifiers" if column.is_text else why_not_classes(column.present)
    return f"has values that {reason or 'look continuous'}"
