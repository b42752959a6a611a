"""Columns that are the label over again, perhaps recoded. As features they would give the answer away."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from rkmflow.data.labels import FEW_CLASSES, same_classes, same_labels, unlabelled
from rkmflow.data.readers import names
from rkmflow.data.readers.label_columns import classes_of, repeats
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.table import RawTable
from rkmflow.rows.schema import Kind

_ENOUGH_ROWS = 30  # in fewer, a true feature can agree with the label throughout
_FIRST_ROWS = 100  # these rule out nearly every column, at little cost
_FEWEST_IN_CLASS = 5  # fewer can be the blank rows by chance
_REPEATS = "it repeats the label"
_LINEAR = 1 - 1e-9  # the correlation of a column with itself in other units


def set_aside_copies(
    file: DataFile, table: RawTable, labels: np.ndarray | None, label_names: Sequence[str]
) -> None:
    """Leave out the copies of each label column. A table with no label yet takes the first as its own."""
    labels = file.in_own_order(labels)
    if labels is None:
        return
    if labels.ndim == 1:
        _set_aside_expected(file, table, labels)
    if table.n_rows < _ENOUGH_ROWS:
        return
    label_columns = list(zip(labels.reshape(len(labels), -1).T, cycle(label_names)))
    for name in _plain_features(file, table):
        sample = table.sample(name)
        first_values = sample.values[:_FIRST_ROWS]
        for own, label_name in label_columns:
            first_rows = _known(first_values, own[: len(first_values)])
            is_related = not sample.is_text and names.share_a_word(name, label_name)
            is_recoded = _may_be_copy(*first_rows) and _is_recoded(table, name, own)
            may_follow = is_related and _is_monotonic(*first_rows)
            if is_recoded or (may_follow and _follows_in_order(table, name, own)):
                file.left_out[name] = _REPEATS
            elif sample.kind is Kind.DATE and _dates_one_class(table, name, own):
                file.left_out[name] = "it is the date of the outcome"


def _plain_features(file: DataFile, table: RawTable) -> list[str]:
    return [name for name in file.features if not table.is_nested(name)]


def _set_aside_expected(file: DataFile, table: RawTable, labels: np.ndarray) -> None:
    """The copies that are named like a label, or stand where one would. They need no minimum of rows."""
    features = _plain_features(file, table)
    expected = {name for name in features if names.suggests_label(name) or name == f"{file.layout.label}.1"}
    ends = set() if file.layout.label else {*features[:1], *features[-1:]}
    for name in features:
        if name in expected:
            is_its_label = repeats(table, name, labels)
        else:
            is_its_label = name in ends and same_labels(table.column(name).as_array(), labels)
        if is_its_label and not file.layout.label:
            file.layout.label = name
        elif is_its_label:
            file.left_out[name] = _REPEATS


def _is_recoded(table: RawTable, name: str, labels: np.ndarray) -> bool:
    """Whether a column has the label's classes under other names, or its numbers on another scale."""
    column = table.column(name)
    values, labels = _known(column.values, labels)
    if len(values) < _ENOUGH_ROWS or len(np.unique(values)) < 2 or not same_classes(values, labels):
        return False
    if classes_of(table, name):
        return True
    if column.is_text or labels.dtype.kind not in "iuf":
        return False
    return bool(abs(np.corrcoef(values, labels)[0, 1]) > _LINEAR)


def _may_be_copy(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether these few rows leave it possible that the values are the labels recoded."""
    n_values = len(set(values.tolist()))
    if n_values != len(set(labels.tolist())):
        return False
    if n_values <= max(len(values) / 2, 2):
        return True
    return labels.dtype.kind == "U" or _is_monotonic(values, labels)  # as measurements must be


def _follows_in_order(table: RawTable, name: str, labels: np.ndarray) -> bool:
    """Whether a column only rises or only falls with a numeric label, as log_price does with price.

    Ties are allowed, since either may have been rounded.
    """
    if labels.dtype.kind not in "iuf":
        return False
    values, labels = _known(table.column(name).values, labels)
    if len(values) < _ENOUGH_ROWS or np.ptp(values) == 0:
        return False
    # An honest measurement may well put a few classes in order.
    return len(np.unique(labels)) > FEW_CLASSES and _is_monotonic(values, labels)


def _is_monotonic(values: np.ndarray, labels: np.ndarray) -> bool:
    return any((np.diff(each[np.lexsort((each, labels))]) >= 0).all() for each in (values, -values))


def _dates_one_class(table: RawTable, name: str, labels: np.ndarray) -> bool:
    """Whether a column has a date for just one of two classes, as a date of death does."""
    blanks = np.isnan(table.column(name).values)
    sizes = np.bincount(blanks[~unlabelled(labels)], minlength=2)
    return sizes.min() >= _FEWEST_IN_CLASS and same_classes(blanks, labels)


def _known(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have both."""
    known = ~np.isnan(values) & ~unlabelled(labels)
    return values[known], labels[known]
