"""What a table's columns are for: the label, identifiers, or features."""

from __future__ import annotations

import numpy as np

from rkmflow.data.encoding import MAX_CATEGORIES, listing
from rkmflow.data.labels import as_text, why_not_classes
from rkmflow.data.readers import names
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError

_ENOUGH_ROWS = 10  # fewer rows can look like a count, or be all different, by chance


def why_not_feature(table: Table, name: str) -> str | None:
    """Why a column says which row this is, not what it is like; None for a feature."""
    sample = table.sample(name)
    values = sample.present
    if not len(values):
        return "it is empty" if not len(table.column(name).present) else None
    if sample.dates:
        return "it holds dates or times"
    if not sample.is_text and (values != np.round(values)).any():
        return None
    if table.named and names.is_id(name):
        return "it is an identifier"
    if sample.stray is not None or name in table.text:
        return None
    likely = names.is_likely_id(name) and (table.named or name.startswith("unnamed"))
    if len(set(values[:100].tolist())) <= min(len(values), 100) / 2:
        return None
    values = table.column(name).present
    n, distinct = len(values), len(set(values.tolist()))
    if sample.is_text:
        unique = (n >= _ENOUGH_ROWS or likely) and distinct > 0.9 * n
        return "nearly every value is different" if unique or distinct > max(MAX_CATEGORIES, n / 2) else None
    first = name == table.columns[0]
    counts = distinct == n and np.ptp(values) == n - 1
    if counts and (likely or n >= _ENOUGH_ROWS or (first and n > 3 and (np.diff(values) == 1).all())):
        return "it numbers the rows"
    rising = first and n >= 2 * _ENOUGH_ROWS and (np.diff(values) > 0).all()
    codes = first and not table.named and n >= 2 * _ENOUGH_ROWS and values.min() >= 1000
    return "it looks like an identifier" if rising or ((likely or codes) and distinct > 0.9 * n) else None


def may_be_identifier(table: Table, name: str) -> bool:
    """Whether a feature is all different whole numbers, which the user should hear about."""
    sample = table.sample(name)
    values = sample.values
    whole = not sample.is_text and len(values) >= _ENOUGH_ROWS and (values == np.round(values)).all()
    return bool(whole and len(np.unique(values)) == len(values))


def label_values(table: Table, name: str, *, as_words: bool = False) -> np.ndarray:
    """A column as labels, refusing gaps and a last row that was cut short."""
    column = table.column(name, as_text=as_words)
    values = column.values
    gaps = np.flatnonzero(np.equal(values, np.array(None)) if column.is_text else np.isnan(values))
    if len(gaps):
        first = int(gaps[0] if table.order is None else table.order[gaps].min())
        raise InputError(
            f"In {table.name}, the label '{name}' is missing in {len(gaps)} of {len(values)} rows, first on "
            f"{table.line(first)}. Fill it in or remove those rows; data.label chooses another column."
        )
    if not column.is_text:
        return values
    values = values.astype(str)
    if table.lines is not None and table.order is None and name == table.columns[-1] and len(values) > 20:
        last, earlier = values[-1], values[:-1]
        if last not in earlier and (whole := earlier[np.char.startswith(earlier, last)]).size:
            raise InputError(
                f"{table.name} seems cut short: its last label is '{last}', where other rows have "
                f"'{whole[0]}'. Copy it again, or correct {table.line(len(values) - 1)}."
            )
    return values


def named_label(table: Table, columns: list[str]) -> str | None:
    """The column that the format declares, or that has a label's usual name."""
    if table.label in columns:
        return table.label
    found = [name for name in columns if names.is_label(name)]
    found = found or [name for name in columns if names.is_likely_label(name) and classes_in(table, name)]
    if len(found) > 1:
        raise InputError(
            f"{table.name} has several columns that could be the label: {listing(found)}. Choose one, as in "
            f"data.label={found[-1]}; data.drop leaves out the others."
        )
    return found[0] if found else None


def placed_label(table: Table, columns: list[str]) -> str:
    """The label by position: the last of ``columns``, unless the first is clearly meant."""
    if len(columns) < 2:
        raise InputError(
            f"{table.name} needs a label and at least one feature, but gives only {listing(columns) or 'identifiers'}. "
            "If its fields were not told apart, set data.delimiter; if the labels are elsewhere, data.labels."
        )
    first, *inner, last = columns
    at_first, at_last = classes_in(table, first), classes_in(table, last)

    def is_odd_one_out(classes: set[str]) -> bool:
        """A label does not share its values with the features."""
        return not any(classes_in(table, name) == classes for name in inner[:50])

    first_is_text, last_is_text = table.sample(first).is_text, table.sample(last).is_text
    if at_first and at_last:
        odd_first, odd_last = is_odd_one_out(at_first), is_odd_one_out(at_last)
        alike = sum(classes_in(table, name) == at_last for name in inner[:50]) > len(inner[:50]) / 2
        if first_is_text and odd_first and alike and not table.named:
            return first
        if table.named and not (first_is_text and odd_first and alike and last_is_text):
            return last
        if first_is_text and odd_last and not odd_first:
            return last
        if not first_is_text and (last_is_text or not odd_first or len(at_first) >= len(at_last)):
            return last
    elif at_last:
        return last
    elif at_first and not table.named and not any(classes_in(table, name) for name in inner):
        return first

    def found(name: str) -> str:
        if classes := classes_in(table, name):
            return f"has {len(classes)} classes ({listing(sorted(classes), 4)})"
        values = table.column(name).present
        reason = why_not_classes(values.astype(str) if values.dtype == object else values)
        return f"has values that {reason or ('look continuous' if len(set(values)) > 1 else 'are all one class')}"

    others = [name for name in inner[:200] if classes_in(table, name)]
    raise InputError(
        f"Which column of {table.name} is the label? The last, '{last}', {found(last)}; the first, '{first}', "
        f"{found(first)}.{f' Others with few values: {listing(others)}.' if others else ''} Say which with "
        f"data.label, as in data.label={first if table.named else table.columns.index(first)}, or give a file "
        "of labels with data.labels."
    )


def classes_in(table: Table, name: str) -> set[str]:
    """A column's classes, or an empty set if it does not hold classes."""
    sample = table.sample(name)
    if not sample.is_text and (sample.present != np.round(sample.present)).any():
        if len(np.unique(sample.present)) > 2:
            return set()
    values = table.column(name).present
    values = values.astype(str) if values.dtype == object else values
    classes = set() if not len(values) or why_not_classes(values) else set(map(as_text, np.unique(values)))
    return classes if len(classes) > 1 else set()
