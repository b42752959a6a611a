"""Opening what the user gave, whether paths or objects in memory, as tables and named variables."""

import dataclasses
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from rkmflow.data.layout import FileLayout
from rkmflow.data.readers import names
from rkmflow.data.readers.failures import reading
from rkmflow.data.readers.formats.anndata import AnnData
from rkmflow.data.readers.label_variables import label_values
from rkmflow.data.readers.locations import Location, find_locations, format_of
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.readers.variables import COLUMN_NAMES, ROW_NAMES, Variables, real_only, train_and_test
from rkmflow.data.wording import option
from rkmflow.errors import InputError
from rkmflow.rows.events import is_record_array

Role = Literal["views", "labels", "groups", "time", "weights"]
# A format's module, and so its library, is imported only when one of its files is met.
_READERS = {
    "parquet": "columnar.read_parquet",
    "feather": "columnar.read_feather",
    "json": "frames.read_json",
    "stata": "frames.read_stata",
    "anndata": "arrays.read_hdf5",
    "matlab": "matlab.read_matlab",
    "npy": "arrays.read_npy",
    "npz": "arrays.read_npz",
    "zarr": "arrays.read_zarr",
    "hdf5": "arrays.read_hdf5",
}


@dataclass(eq=False)
class DataFile:
    """One file, sheet or object, with what has been worked out about it. It has a table or variables."""

    name: str
    stem: str
    format: str
    table: RawTable | None = None
    variables: Variables = field(default_factory=dict)
    column_names: dict[str, list[str]] = field(default_factory=dict)  # of the variables that have any
    role: Role = "views"
    keyed: bool = False  # whether the stem is a dict's key, which names a view
    transposed: bool = False  # whether the table had its samples in columns
    layout: FileLayout = field(default_factory=FileLayout)
    matched: bool = False  # whether ids, and not positions, pair its rows with other files'
    rows: np.ndarray | None = None  # for each of the dataset's rows its own, or -1; None if they are alike
    labels: np.ndarray | None = None  # in its own order, once they are read
    ids: pa.Array | None = None  # those of all the dataset's rows, if matching began with this file
    left_out: dict[str, str] = field(default_factory=dict)  # column: the reason
    notes: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        """A table's columns, less its labels and those left out."""
        taken = {*self.left_out, *as_list(self.layout.label)}
        return [name for name in self.table.columns if name not in taken] if self.table else []

    @property
    def row_names(self) -> pa.Array | None:
        if self.table:
            return self.table.row_names
        return pa.array(self.variables[ROW_NAMES]) if ROW_NAMES in self.variables else None

    def in_own_order(self, values: np.ndarray | None) -> np.ndarray | None:
        """Values for the dataset's rows, for this table's rows instead; None if they cannot be paired."""
        if values is None or not self.table:
            return None
        if self.rows is None:
            return values if len(values) == self.table.n_rows else None
        if len(values) != len(self.rows):
            return None
        found = np.flatnonzero(self.rows >= 0)
        places = np.full(self.table.n_rows, -1)
        places[self.rows[found]] = found
        return with_gaps(values, places)


def with_tables(files: list[DataFile]) -> list[tuple[DataFile, RawTable]]:
    return [(file, file.table) for file in files if file.table]


def with_role(files: list[DataFile], role: Role) -> list[DataFile]:
    return [file for file in files if file.role == role]


def open_files(given: Any, labels: Any, options: Options, settings: tuple[str, str]) -> list[DataFile]:
    """The files of features, then those of labels. ``settings`` name the two options, for messages."""
    files: list[DataFile] = []
    label_locations = find_locations(labels, settings[1]) if _are_paths(labels) else []
    found = [
        (item, find_locations(item, settings[0]) if isinstance(item, str | os.PathLike) else None, key)
        for key, item in _items(given, options.known_lists)
    ]
    several = sum(len(locations or [item]) for item, locations, _ in found) > 1
    spotted = []
    for number, (item, locations, key) in enumerate(found, 1):
        first = len(files)
        if locations is None:
            files.append(open_object(key or (f"view {number}" if several else "data"), item, options))
        for location in locations or ():
            if several and (location in label_locations or _holds_labels(location, options)):
                spotted.append(location)
            else:
                files += _open(location, options)
        if key is not None and len(files) == first + 1:
            files[-1].stem = key
            files[-1].keyed = True
    if not any(file.format != "absent" for file in files):
        raise InputError(f"{option(settings[0])} gives no features.")
    if labels is not None and not _are_paths(labels):
        return [*files, open_object("labels", labels, options, "labels")]
    return files + [
        _open_labels(location, options, files[0].table) for location in label_locations or spotted
    ]


def held_out_variables(files: list[DataFile]) -> list[DataFile]:
    """Where a lone file holds both X_train and X_test, leave it the first and return a file of the second."""
    if len(files) == 1:
        file = files[0]
        file.variables, test = train_and_test(file.variables)
        if test is not None:
            return [DataFile(f"{file.name} (test variables)", file.stem, file.format, variables=test)]
    return []


def open_object(name: str, data: Any, options: Options, role: Role = "views") -> DataFile:
    """A frame or an array; in any role but views also a series or a list. None is an absent view."""
    from rkmflow.data.readers.formats.frames import frame_table

    if data is None:
        return DataFile(name, name, "absent")
    if is_record_array(data):
        data = pd.DataFrame(data)
    if isinstance(data, pd.Series):
        data = data.to_frame(name if data.name is None else str(data.name))
    elif not hasattr(data, "columns") and (role != "views" or not hasattr(data, "dtype")):
        data = np.asarray(data)
    if not hasattr(data, "columns") and (role != "views" or data.dtype.kind in "biufc"):
        return DataFile(name, name, "array", variables=real_only({name: data}), role=role)
    frame = data if hasattr(data, "columns") else pd.DataFrame(data).infer_objects()
    table = frame_table(name, frame, options)
    if role == "labels" and options.label is None and len(frame.columns) == 1:
        table.label = table.columns[-1]
    return DataFile(name, name, "frame", table, role=role)


def _items(given: Any, lists: Collection[str]) -> list[tuple[str | None, Any]]:
    """Each path or object, with its key if it has one. Rows and columns in lists and dicts become a frame."""
    if hasattr(given, "views") and not hasattr(type(given), "columns"):  # rkmflow.Views
        keys = getattr(given, "names", None)
        given = dict(zip(keys, given.views, strict=True)) if keys else given.views
    items: list[tuple[str | None, Any]]
    if isinstance(given, Mapping):
        items = [(str(key), item) for key, item in given.items()]
        are_views = all(_is_view(item) or _are_files([item]) for _, item in items)
    elif isinstance(given, list | tuple):
        items = [(None, item) for item in given]
        are_views = all(_is_view(item) or isinstance(item, str | os.PathLike) for item in given)
    else:
        return [(None, given)]
    if not are_views or all(item is None for _, item in items):
        return [(None, _frame(given, lists))]
    return [(key, _frame(item) if _are_rows(item) else item) for key, item in items]


def _is_view(item: Any) -> bool:
    return item is None or len(getattr(item, "shape", ())) == 2 or _are_rows(item)


def _are_rows(item: Any) -> bool:
    return isinstance(item, list) and bool(item) and isinstance(item[0], list | tuple | Mapping)


def _frame(given: Any, lists: Collection[str] = ()) -> pd.DataFrame:
    """Rows or columns as a frame. ``lists`` names the columns that hold a list in each cell."""
    one_row = isinstance(given, Mapping) and all(
        _is_cell(value, key in lists) for key, value in given.items()
    )
    try:
        return pd.DataFrame([given] if one_row else given)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The data is not a table ({error}). Give every column a value for each row."
        ) from error


def _is_cell(value: Any, of_lists: bool) -> bool:
    if isinstance(value, str | Mapping) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        return True
    return of_lists and all(isinstance(item, Real | str) for item in value)


def _are_files(items: list[Any]) -> bool:
    return all(isinstance(item, os.PathLike) or (isinstance(item, str) and format_of(item)) for item in items)


def _are_paths(labels: Any) -> bool:
    """Whether labels are given as paths. A list of texts is so only if they are named like files."""
    return isinstance(labels, str | os.PathLike) or (
        isinstance(labels, list | tuple) and _are_files(list(labels))
    )


def _open(location: Location, options: Options) -> list[DataFile]:
    name = location.name
    stem = location.stem
    kind = location.format
    with reading(name):
        if kind == "excel":
            from rkmflow.data.readers.formats.excel import read_excel

            tables = read_excel(location, options)
            return [
                DataFile(table.name, sheet if len(tables) > 1 else stem, kind, table)
                for sheet, table in tables.items()
            ]
        if kind == "text":
            from rkmflow.data.readers.formats.text import read_text

            kind, content = read_text(location, options)
        else:
            module, function = _READERS[kind].split(".")
            read = getattr(import_module(f"{__package__}.formats.{module}"), function)
            content = read(location, options) if module in ("columnar", "frames") else read(location)
    if isinstance(content, RawTable):
        return [DataFile(name, stem, kind if kind in ("delimited", "arff") else "typed", content)]
    if isinstance(content, AnnData):
        return [DataFile(name, stem, "anndata", None, real_only(content.variables), content.column_names)]
    column_names = {"X": list(map(str, content[COLUMN_NAMES]))} if COLUMN_NAMES in content else {}
    return [DataFile(name, stem, kind, None, real_only(content), column_names)]


def _holds_labels(location: Location, options: Options) -> bool:
    """Whether a file among the views is named like labels.csv or y.npy, and holds little else."""
    if not any(map(names.suggests_label, re.split(r"[\W_]", location.stem))):
        return False
    file = _open_labels(location, options, None)
    if file.table:
        return len(file.table.columns) <= (10 if names.is_label(location.stem) else 2)
    return len(file.variables) == 1 and label_values(*file.variables.values()) is not None


def _open_labels(location: Location, options: Options, features: RawTable | None) -> DataFile:
    """A file of labels. The table of ``features`` helps to tell whether a lone column has a header."""
    header = None if features else options.header
    options = dataclasses.replace(options, header=header, skip_rows=None, sheet=None, labels_only=True)
    [file] = _open(location, options)
    if (table := file.table) and features and len(table.columns) == 1:
        surplus = table.n_rows - features.n_rows
        # pandas heads an unnamed column "0", as it does the columns of the features beside it.
        if surplus == 1 and features.header and not table.header and table.raw("0")[0].as_py() == "0":
            [file] = _open(location, dataclasses.replace(options, header=True))
        elif surplus == -1 and not features.header and not names.suggests_label(table.columns[0]):
            [file] = _open(location, dataclasses.replace(options, header=False))
    elif table and table.n_rows == 1 and not table.header and len(table.columns) > 2:  # all on one line
        cells = pa.array([table.raw(name)[0].as_py() for name in table.columns])
        file.table = RawTable(table.name, ["0"], [cells], table.notation, named=False, header=False)
    file.role = "labels"
    return file
