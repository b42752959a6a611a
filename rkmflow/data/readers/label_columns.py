"""Which column of a table holds the labels: as told or declared, by name, or by a plain position."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rkmflow.data.labels import (
    class_counts,
    same_classes,
    same_labels,
    why_not_classes,
    why_not_names,
)
from rkmflow.data.readers import names
from rkmflow.data.readers.cells import TypedColumn
from rkmflow.data.readers.identifiers import EMPTY
from rkmflow.data.readers.kinds import kind_of
from rkmflow.data.readers.opening import DataFile, with_tables
from rkmflow.data.readers.options import Options, as_list, one_or_list
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.targets import NUMERIC_TARGETS
from rkmflow.data.wording import as_text, listing, option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

_COMPARED = 50  # columns looked at to learn what the features are like


def asked_label(table: RawTable, options: Options, *, required: bool = False) -> str | list[str] | None:
    """The columns that the option ``label`` names, if this table has them."""
    keys = as_list(options.label)
    if not keys or not (required or any(map(table.find, keys))):
        return None
    return one_or_list([table.require(key, "label") for key in keys])


def named_label(
    table: RawTable, columns: list[str], target: str, *, likely: bool = True
) -> str | list[str] | None:
    """The column that the format declares, or that has a label's usual name."""
    if table.label is not None and set(as_list(table.label)) <= set(columns):
        return table.label
    found = [name for name in columns if names.is_label(name)]
    if len(found) > 1:  # beside a target, a "Class Name" is a copy of it or a feature
        found = [name for name in found if not names.mentions_name(name)] or found
    usual = [name for name in columns if likely and names.is_likely_label(name)]
    coordinate = table.find("y") if table.find("x") and len(columns) > 2 else None
    if target in NUMERIC_TARGETS:
        found = [name for name in found + usual if name != coordinate and not table.holds_text(name)]
    else:
        found += [name for name in usual if classes_of(table, name) and not (found and name == coordinate)]
    if not found and target == "auto":  # a measurement can be the label too, if it stands where labels do
        found = [name for name in usual if name in (columns[0], columns[-1]) and name != coordinate]
        found = [name for name in found if not table.holds_text(name)]
    if not all(repeats(table, name, table.column(found[0]).as_array()) for name in found[1:]):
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
        name = _end_of_one(file, table, target)
        found = (file, name) if name else None
    if found:
        file, name = found
        place = "first" if name == file.features[0] else "last"
        file.layout.label = name
        file.notes.append(f"took the {place} column as the label ({option('label')} overrides)")


def _end_of_one(file: DataFile, table: RawTable, target: str) -> str | None:
    """The label of a lone table. An empty last column is taken too, so that it is reported as empty."""
    columns = _could_be_labels(file, table)
    if target == "none":
        return placed_label(table, columns, target)
    last = table.columns[-1]
    if file.left_out.get(last) == EMPTY and not last.startswith("unnamed"):
        return last
    if len(columns) == 1 and len(file.features) > 1:  # the others are dates, text or lists
        suits = target in NUMERIC_TARGETS or classes_of(table, columns[0])
        return columns[0] if suits else placed_label(table, file.features, target)
    return placed_label(table, columns, target)


def _could_be_labels(file: DataFile, table: RawTable) -> list[str]:
    """A table's features, less the dates, prose and lists that would stand between a label and its end."""

    def is_other(name: str) -> bool:
        return table.is_nested(name) or kind_of(table, name) in (Kind.DATE, Kind.TIME, Kind.TEXT)

    return [name for name in file.features if not is_other(name)]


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
    raise _which_label(table, columns)


def _which_label(table: RawTable, columns: list[str]) -> InputError:
    """The question to ask where the label is in doubt, with the likeliest column as its example."""
    first, *inner, last = columns
    question = (
        f"Which column of {table.name} is the label? The last, '{last}', {_holds(table, last)}; the first, "
        f"'{first}', {_holds(table, first)}."
    )
    if _is_one_series(table, columns) and table.columns[0] != first and table.holds_text(table.columns[0]):
        return InputError(
            f"{question} Its columns are named alike, as samples are. If they are the samples, give a file "
            f"of their labels with {option('labels')}; if not, name the label with {option('label')}."
        )
    named = [name for name in inner if names.mentions_result(name)]
    few = [name for name in inner[:_COMPARED] if name not in named and classes_of(table, name)]
    if others := named + few:
        question += f" Others that could be: {listing(others)}."
    start = _End.of(table, first, [])
    first_is_likely = start.words or len(start.classes) == 2 or (start.classes and not table.named)
    likeliest = [name for name in (last, first, *named) if names.mentions_label(name)]
    likeliest.append(first if first_is_likely and not names.is_background(first) else last)
    example = likeliest[0] if table.named else table.places[likeliest[0]]
    return InputError(
        f"{question} Say which, as in {option('label', example)}, or give a file of labels with "
        f"{option('labels')}."
    )


def _is_one_series(table: RawTable, columns: list[str]) -> bool:
    """Whether the columns are named like F1, F2 and F3."""
    families = {names.family(name) for name in columns}
    return table.named and len(columns) > 2 and len(families) == 1 and None not in families


def _plain_end(table: RawTable, columns: list[str], target: str) -> str | None:
    """The first or last of these columns if it is plainly the label, and else None."""
    first, *inner, last = columns
    anonymous = not table.named or _is_one_series(table, columns)
    ends_a_series = (
        bool(inner) and names.family(last) is not None and names.family(last) == names.family(inner[-1])
    )
    if ends_a_series and not anonymous:  # then the last is one more feature
        suits = not table.holds_text(first) if target in NUMERIC_TARGETS else classes_of(table, first)
        rest_are_alike = len({names.family(name) for name in columns[1:]}) == 1
        return first if rest_are_alike and suits and not names.is_background(first) else None
    if target in NUMERIC_TARGETS:
        return None if table.holds_text(last) or names.mentions_label(first) else last

    others = [classes_of(table, name) for name in inner[:_COMPARED]]
    start = _End.of(table, first, others)
    end = _End.of(table, last, others)
    if not end.classes:
        return first if start.classes and not table.named and not any(others) else None
    if not anonymous and names.mentions_result(last):
        return last
    if not anonymous and start.classes and names.mentions_label(first):
        return None
    # A column that shares its values with the features, as y and n in a table of votes, is one of them.
    if start.words and not start.shared and end.shared > len(others) / 2 and not names.is_background(first):
        return first if end.words or anonymous else None
    if anonymous:
        return last if _stands_out(table, start, end, others) else None
    return None if _has_rival(table, columns, start, end) else last


def _has_rival(table: RawTable, columns: list[str], start: _End, end: _End) -> bool:
    """Whether another column is as likely a label as the last one, whose name says nothing."""
    rivals = [name for name in columns[:-1][: _COMPARED + 1] if not names.is_background(name)]
    rivals = [name for name in rivals if _End.of(table, name, []).words]
    if not rivals:
        return False
    if not end.words:  # beside categories in words, numbers are the label only if they say yes or no
        return len(end.classes) > 2 or rivals == [start.name]
    if names.is_background(end.name):
        return True
    first_says_yes_or_no = len(start.classes) == 2 < len(end.classes)
    return start.name in rivals and (names.mentions_result(start.name) or first_says_yes_or_no)


class _End(NamedTuple):
    """What the first or last column holds."""

    name: str
    classes: set[str]
    words: bool  # whether it has classes, and they are text
    shared: int  # how many of the columns between have the very same classes

    @classmethod
    def of(cls, table: RawTable, name: str, others: list[set[str]]) -> _End:
        classes = classes_of(table, name)
        if not classes:
            return cls(name, classes, False, 0)
        return cls(name, classes, table.sample(name).is_text, others.count(classes))


def _stands_out(table: RawTable, start: _End, end: _End, others: list[set[str]]) -> bool:
    """Whether an unnamed last column is unlike the features, and so the label that custom puts there."""
    if end.words:
        return not start.words or (start.shared > 0 and not end.shared)
    if start.shared > 0.8 * len(others) and not end.shared:
        return True
    alike = sum(abs(len(classes) - len(end.classes)) <= 1 for classes in others if classes)
    if start.words or alike > len(others) / 2:
        return False
    commonest = class_counts(table.column(end.name).present)[1].max() / table.n_rows
    fewer = start.shared > 0 or len(end.classes) <= len(start.classes)
    return not start.classes or (fewer and commonest < 0.98)


def _end_of_several(tables: list[tuple[DataFile, RawTable]], target: str) -> tuple[DataFile, str] | None:
    """A column that the tables repeat at their ends, or the only last column that is plainly a label."""

    columns = {file: _could_be_labels(file, table) for file, table in tables}

    def ends(place: int) -> list[tuple[DataFile, RawTable, str]]:
        found = [(file, table, columns[file][place]) for file, table in tables if columns[file]]
        return [end for end in found if target in NUMERIC_TARGETS or classes_of(*end[1:])]

    lasts = ends(-1)
    for found in (lasts, ends(0)):
        values = [with_gaps(table.column(name).as_array(), file.rows) for file, table, name in found]
        if len(found) > 1 and all(same_labels(own, values[0]) for own in values[1:]):
            return found[0][0], found[0][2]
    if target == "none":
        return None
    if len(lasts) == 1:
        [(file, table, name)] = lasts
        if len(columns[file]) == 1 or _plain_end(table, columns[file], target) == name:
            return file, name
    differing = listing(f"'{name}' of {file.name}" for file, _, name in lasts)
    doubt = (
        f"The last columns could be the label, but differ: {differing}" if lasts[1:] else "No label was found"
    )
    raise InputError(
        f"{doubt}. Name it with {option('label')}, or give a file of labels with {option('labels')}. Each "
        f"file is one view of the same rows; a test file goes in {option('test')}."
    )


def repeats(table: RawTable, name: str, labels: np.ndarray) -> bool:
    """Whether a column has these labels, or the same classes under other names."""
    values = table.column(name).as_array()
    return same_labels(values, labels) or (bool(classes_of(table, name)) and same_classes(values, labels))


def classes_of(table: RawTable, name: str) -> set[str]:
    """A column's classes, or an empty set if it does not hold classes."""
    if table.is_nested(name):
        return set()
    sample = table.sample(name)
    if sample.kind in (Kind.DATE, Kind.TIME, Kind.DURATION) or (sample.is_fractional and sample.distinct > 2):
        return set()
    column = table.column(name)
    if column.distinct < 2 or _why_no_classes(column):
        return set()
    return set(map(as_text, np.unique(column.present)) if column.texts is None else column.texts.to_pylist())


def _why_no_classes(column: TypedColumn) -> str | None:
    if column.texts is None:
        return why_not_classes(column.present)
    return why_not_names(column.distinct, len(column.present))


def _holds(table: RawTable, name: str) -> str:
    if classes := classes_of(table, name):
        return f"has {len(classes)} classes ({listing(sorted(classes), 4)})"
    if table.is_nested(name):
        return "holds lists"
    if (column := table.column(name)).distinct < 2:
        return "has only one class"
    return f"has values that {_why_no_classes(column) or 'look continuous'}"
