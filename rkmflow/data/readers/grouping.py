"""Ids that repeat: one may group the rows, and those such as a store's are categories."""

import math

import numpy as np
import pandas as pd

from rkmflow.data.labels import unlabelled
from rkmflow.data.readers import names
from rkmflow.data.readers.identifiers import GROUPS, IDENTIFIER
from rkmflow.data.readers.opening import DataFile, with_tables
from rkmflow.data.readers.table import RawTable
from rkmflow.rows.schema import Kind

_FEWEST_GROUPS = 4
_FEW_VALUES = 2  # times the square root of the number of rows: 20 in 100 rows, 200 in 10,000
_FEWEST_ROWS = 4  # for each value, on average
_NEARLY_CONSTANT = 0.05  # how often labels differ within an id, as a share of how often any two do


def settle_repeating_ids(files: list[DataFile], labels: np.ndarray | None, *, find_groups: bool) -> None:
    """Make categories of ids such as a store's. Of the rest, a person's groups the rows, or the finest.

    Once the rows are grouped, further ids are categories too, as the products are that customers buy.
    """
    candidates = []
    for file, table in with_tables(files):
        for name in _repeating_ids(file, table):
            count = table.levels(name).distinct
            is_lasting = table.declares_categories(name) or names.is_place(name) or names.is_partner(name)
            most = table.n_rows / 2 if is_lasting else _FEW_VALUES * math.sqrt(table.n_rows)
            if count <= most and _may_be_category(file, table, name, labels):
                _make_category(file, table, name)
            elif count >= _FEWEST_GROUPS:
                candidates.append((names.identifies_person(name), count, file, table, name))
    candidates.sort(key=lambda candidate: candidate[:2], reverse=True)
    if candidates and find_groups:
        *_, file, _, name = candidates.pop(0)
        file.layout.groups = name
        file.left_out[name] = GROUPS
    for _, count, file, table, name in candidates:
        if count * _FEWEST_ROWS <= table.n_rows and _may_be_category(file, table, name, labels):
            _make_category(file, table, name)


def _make_category(file: DataFile, table: RawTable, name: str) -> None:
    del file.left_out[name]
    table.kinds[name] = Kind.CATEGORY


def _repeating_ids(file: DataFile, table: RawTable) -> list[str]:
    ids = [name for name, why in file.left_out.items() if why == IDENTIFIER and not names.is_row_number(name)]
    # Two people may share a surname, so only a name that is said to be a subject's groups the rows.
    ids = [name for name in ids if names.is_subject(name) or not names.is_personal(name)]
    ids = [name for name in ids if table.sample(name).kind is not Kind.DATE]
    return [name for name in ids if table.levels(name).distinct < len(table.levels(name).present)]


def _may_be_category(file: DataFile, table: RawTable, name: str, labels: np.ndarray | None) -> bool:
    """Whether a model may learn about each id: it is no person's, and does not settle the label."""
    if file.role != "views" or name == file.layout.id or names.identifies_person(name):
        return False
    own_labels = file.in_own_order(labels)
    return own_labels is None or not _constant_within(table.levels(name).values, own_labels)


def _constant_within(ids: np.ndarray, labels: np.ndarray) -> bool:
    """Whether rows of one id have one label, but for a few slips."""
    known = ~np.isnan(ids) & ~unlabelled(labels)
    codes = pd.factorize(labels.reshape(len(labels), -1)[known, 0])[0]
    if len(codes) < 2:
        return False
    pairs = pd.DataFrame({"id": ids[known], "label": codes})
    equal_ids = _count_pairs(pairs.value_counts("id"))
    differ_within = 1 - _count_pairs(pairs.value_counts()) / max(equal_ids, 1)
    differ_overall = 1 - _count_pairs(np.bincount(codes)) / _count_pairs(len(codes))
    return differ_within <= _NEARLY_CONSTANT * differ_overall


def _count_pairs(sizes: np.ndarray | pd.Series | int) -> float:
    """The pairs of rows that lie in one set, given the sets' sizes."""
    return float(np.sum(sizes * (sizes - 1.0) / 2))
