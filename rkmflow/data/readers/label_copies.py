"""Columns that are the label over again, perhaps recoded. As features they would give the answer away."""

import numpy as np

from rkmflow.data.labels import same_classes, same_labels, unlabelled
from rkmflow.data.readers import names
from rkmflow.data.readers.label_columns import classes_of, repeats
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.table import RawTable

_ENOUGH_ROWS = 30  # in fewer, a true feature can agree with the label throughout
_FIRST_ROWS = 100  # these rule out nearly every column, at little cost
_LINEAR = 1 - 1e-9  # the correlation of a column with itself in other units


def set_aside_copies(file: DataFile, table: RawTable, labels: np.ndarray | None, label_name: str) -> None:
    """Leave out the copies. In a table with no label yet, the first one is taken as its label."""
    labels = file.in_own_order(labels)
    if labels is None or labels.ndim > 1:
        return
    features = [name for name in file.features if not table.is_nested(name)]
    expected = {name for name in features if names.suggests_label(name) or name == f"{file.layout.label}.1"}
    ends = set() if file.layout.label else {*features[:1], *features[-1:]}
    for name in features:
        if name in expected:
            is_its_label = repeats(table, name, labels)
        else:
            is_its_label = name in ends and same_labels(table.column(name).as_array(), labels)
        if is_its_label and not file.layout.label:
            file.layout.label = name
        elif is_its_label or _is_recoded(table, name, labels, label_name):
            file.left_out[name] = "it repeats the label"


def _is_recoded(table: RawTable, name: str, labels: np.ndarray, label_name: str) -> bool:
    """Whether a column has the label's classes under other names, or its numbers on another scale."""
    first_values = table.sample(name).values[:_FIRST_ROWS]
    if table.n_rows < _ENOUGH_ROWS or not _may_be_copy(first_values, labels[: len(first_values)]):
        return False
    column = table.column(name)
    known = ~np.isnan(column.values) & ~unlabelled(labels)
    values, labels = column.values[known], labels[known]
    if len(values) < _ENOUGH_ROWS or len(np.unique(values)) < 2 or not same_classes(values, labels):
        return False
    if classes_of(table, name):
        return True
    if column.is_text or labels.dtype.kind not in "iuf":
        return False
    if names.share_a_word(name, label_name):  # as log_price and price do: then the same order is enough
        values, labels = (np.unique(each, return_inverse=True)[1] for each in (values, labels))
    return bool(abs(np.corrcoef(values, labels)[0, 1]) > _LINEAR)


def _may_be_copy(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether these few rows leave it possible that the values are the labels recoded."""
    known = ~np.isnan(values) & ~unlabelled(labels)
    values, labels = values[known], labels[known]
    n_values = len(set(values.tolist()))
    if n_values != len(set(labels.tolist())):
        return False
    if n_values <= max(len(values) / 2, 2):
        return True
    steps = np.sign(np.diff(values[np.argsort(labels)]))  # measurements must rise or fall with the label
    return labels.dtype.kind == "U" or not ((steps > 0).any() and (steps < 0).any())
