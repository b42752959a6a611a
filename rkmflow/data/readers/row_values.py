"""Groups, times and weights: the values that each row may have besides its features and its label."""

import dataclasses
from typing import Literal, get_args

import numpy as np
import pyarrow as pa

from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import simple_array, unlabelled
from rkmflow.data.layout import Layout
from rkmflow.data.readers.cells import Notation
from rkmflow.data.readers.dates import typed_seconds
from rkmflow.data.readers.identifiers import GROUPS, IDENTIFIER
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import ColumnKey
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.readers.variables import contents, lookup
from rkmflow.data.wording import option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

RowRole = Literal["groups", "time", "weights"]
ROW_ROLES: tuple[RowRole, ...] = get_args(RowRole)
_NO_FEATURE = {"groups": GROUPS, "weights": "it weights the rows"}  # a time stays a feature


def name_column(files: list[DataFile], role: RowRole, key: ColumnKey | None) -> bool:
    """Give this role to the column or variable that ``key`` names, in every file. False if none has it."""
    if key is None or key is False:
        return False
    for file in files:
        name = file.table.find(key) if file.table else lookup(file.variables, str(key))
        setattr(file.layout, role, name)
        if file.table and name and role in _NO_FEATURE:
            file.left_out[name] = _NO_FEATURE[role]
    return any(getattr(file.layout, role) for file in files)


def require_column(files: list[DataFile], role: RowRole, key: ColumnKey | None) -> None:
    """As `name_column`, but some file must have what ``key`` names."""
    if key is None or key is False or name_column(files, role, key):
        return
    if files[0].table:
        files[0].table.require(key, role)
    raise InputError(
        f"{option(role)} names {key!r}, which is not in {files[0].name}. It has "
        f"{contents(files[0].variables)}."
    )


def find_time(files: list[DataFile]) -> None:
    """Take a date column as the time: one in whose order the rows are, or else the fullest."""
    candidates = []
    for file, table in with_tables(with_role(files, "views")):
        dates = [c.name for view in file.layout.views for c in view.schema or () if c.kind is Kind.DATE]
        ids = [name for name, reason in file.left_out.items() if reason == IDENTIFIER]
        for name in dates + [name for name in ids if table.sample(name).kind is Kind.DATE]:
            seconds = table.read(name, Kind.DATE).present
            steps = np.diff(seconds)
            is_complete = len(seconds) == table.n_rows
            in_order = is_complete and bool((steps > 0).any() != (steps < 0).any())
            candidates.append((in_order, len(seconds), file, name))
    if candidates:
        *_, file, name = max(candidates, key=lambda candidate: candidate[:2])
        file.layout.time = name


def add_row_values(dataset: Dataset, files: list[DataFile], layout: Layout) -> None:
    """Give a dataset its groups, times and weights."""
    dataset.groups, dataset.group_name = _joined(files, "groups")
    dataset.weights, dataset.weight_name = _joined(files, "weights")
    dataset.times, dataset.time_name = _joined(files, "time")
    dataset.time_stated = bool(layout.time_stated)
    for file in files:
        index = file.row_names if layout.time_stated is None and dataset.times is None else None
        if index is not None and pa.types.is_timestamp(index.type):
            dataset.times = with_gaps(typed_seconds(index)[0], file.rows)
            dataset.time_name = "index"


def _joined(files: list[DataFile], role: RowRole) -> tuple[np.ndarray | None, str | None]:
    """Each row's value, from the first file that gives it one; and the name of the first column."""
    values = first_name = None
    for file in with_role(files, role) or [file for file in files if getattr(file.layout, role)]:
        name = getattr(file.layout, role) or (file.table.columns[-1] if file.table else file.stem)
        own = with_gaps(_values(file, name, role), file.rows)
        values = own if values is None else np.where(unlabelled(values), own, values)
        first_name = first_name or name
    return values, first_name


def _values(file: DataFile, name: str, role: RowRole) -> np.ndarray:
    table = file.table
    if table is None:
        values = np.squeeze(file.variables[name])
        if role == "groups" or values.ndim != 1:
            return simple_array(values)
        cells = pa.array(values.astype("M8[us]") if values.dtype.kind == "M" else values, from_pandas=True)
        table = RawTable(file.name, [name], [cells], Notation())
    if role == "groups":
        return table.levels(name).as_array()
    orders = [view.date_orders[name] for view in file.layout.views if name in view.date_orders]
    notation = dataclasses.replace(table.notation, date_order=orders[0]) if orders else None
    column = table.read(name, Kind.NUMBER if role == "weights" else _time_kind(table, name), notation)
    if column.strays is not None and not len(column.present):
        raise InputError(
            f"{option(role)} names '{name}' of {file.name}, which holds neither numbers nor dates."
        )
    return column.values


def _time_kind(table: RawTable, name: str) -> Kind:
    """How to read a time column. Levels are read as dates if they can be, and else as numbers."""
    kind = table.column(name).kind
    if kind is not Kind.CATEGORY:
        return kind
    return Kind.DATE if table.column(name, Kind.DATE).strays is None else Kind.NUMBER
