"""Users' own data. `read_dataset` is the Python reader and the ``data=file`` loader."""

from collections.abc import Mapping
from typing import Any

from rkmflow.advice import either
from rkmflow.data.dataset import Dataset
from rkmflow.data.layout import Layout
from rkmflow.data.readers.options import ColumnKey, Options
from rkmflow.errors import InputError
from rkmflow.rows.events import is_record_array

__all__ = ["read_dataset"]


def read_dataset(
    path: Any = None,
    labels: Any = None,
    label: ColumnKey | list[ColumnKey] | None = None,
    views: Any = None,
    id: ColumnKey | None = None,
    test: Any = None,
    test_labels: Any = None,
    drop: ColumnKey | list[ColumnKey] | None = None,
    categorical: ColumnKey | list[ColumnKey] | None = None,
    missing: Any = None,
    transpose: bool | list[bool | None] | None = None,
    sheet: ColumnKey | list[ColumnKey] | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    scaling: str | list[str] = "auto",
    schema: Layout | None = None,
    groups: Any = None,
    target: str = "auto",
    default_missing: bool = True,
    text: ColumnKey | list[ColumnKey] | None = None,
    dates: ColumnKey | list[ColumnKey] | None = None,
    kinds: Mapping[ColumnKey, str] | None = None,
    date_order: str | None = None,
    unreadable: str = "error",
    time: Any = None,
    weights: Any = None,
) -> Dataset:
    """Your own files: CSV, Excel, Parquet, MATLAB, ARFF, LIBSVM, NumPy, Zarr, HDF5, AnnData and more.

    Whatever is left as None is worked out from the data, and `Dataset.describe` says what was found.

    Parameters
    ----------
    path : path, table or array, or a list or dict of them
        One file, or one for each view; also a folder, a pattern, a zip archive or an fsspec URL. Frames,
        arrays, dicts of columns and lists of dicts are read by the same rules. With ``schema``, None in a
        list stands for a view that is missing.
    labels : path, series, table or array
        The labels, if they are not among the features.
    label : str, int or list
        The label column, by name or zero-based position, or the label variable. A list gives several
        numbers, several yes-or-no labels, or a time and an event.
    views : list or dict
        Variable names; or, to divide one table, widths or each view's names, patterns and ranges.
    id : str, int or False
        The column that names the rows and lines them up across files. False keeps every column as a
        feature, and pairs rows by position.
    test, test_labels : like ``path`` and ``labels``
        Held-out rows. They take the place of a random split.
    drop, categorical : list
        Columns to leave out, and columns to treat as categories although they hold numbers.
    missing : list
        More markers of a missing cell, such as -999.
    transpose : bool or list of bool
        Whether samples are in columns.
    sheet, header, skip_rows, delimiter, decimal, encoding
        How to read a workbook or a text file.
    scaling : str or list of str
        How a run scales the views.
    schema : Layout
        A fitted Preprocessor's ``schema``, to read new rows the way its training rows were read.
    groups : str, int, series or array
        The column whose equal values keep rows on one side of every split, or those values themselves.
        By default, an id that repeats.
    target : "auto", "classes", "numbers", "counts", "labels", "survival" or "none"
        What the labels are. "labels" are several of yes and no; "none" needs no labels.
    default_missing : bool
        False makes ``missing`` replace the usual markers, such as NA, where it would add to them.
    text, dates : list
        Columns to read as free text, and as dates.
    kinds : dict
        Any column's kind: "number", "category", "text", "date", "time" (of day) or "duration".
    date_order : "dmy", "mdy" or "ymd"
        How to read a date such as 01/02/03, where its column does not show it.
    unreadable : "error" or "missing"
        What becomes of a cell that is no number or date, in a column of those.
    time : str, int, series, array or False
        The column that orders the rows in time, so that every split trains on the past; or those values
        themselves. By default, a date column in whose order the rows are. False splits at random.
    weights : str, int, series or array
        The column of sample weights, or the weights themselves.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> columns = {"patient_id": [1, 1, 2, 2], "dose": [0.5, 1.5, 2.5, 1.0], "outcome": ["a", "b", "a", None]}
    >>> data = read_dataset(columns, groups="patient_id")
    >>> data.widths, data.labels.tolist(), data.groups.tolist()
    ([1], ['a', 'b', 'a'], ['1', '1', '2'])
    """
    if path is None or (isinstance(path, str | list | tuple | dict) and not path):
        example = "data=file needs data.path, such as data.path=mine.csv or 'data.path=[a.npy,b.npy]'."
        raise InputError(
            either(example, "There is no data to read. Give a path, a table, or a list of them.")
        )
    import pyarrow as pa

    from rkmflow.data.readers.loading import read_new_rows, read_training_rows

    if target == "auto" and is_record_array(labels):
        target = "survival"
    per_row = {"groups": groups, "time": time, "weights": weights}
    columns = {role: key for role, key in per_row.items() if isinstance(key, ColumnKey)}
    values = {role: given for role, given in per_row.items() if role not in columns and given is not None}
    options = Options(
        label=label,
        views=views,
        id=id,
        groups=columns.get("groups"),
        time=columns.get("time"),
        weights=columns.get("weights"),
        target=target,
        drop=drop,
        categorical=categorical,
        text=text,
        dates=dates,
        kinds=kinds,
        date_order=date_order,
        unreadable=unreadable,
        transpose=transpose,
        missing=missing,
        default_missing=default_missing,
        sheet=sheet,
        header=header,
        skip_rows=skip_rows,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
    )
    if schema is not None:
        dataset = read_new_rows(path, labels, schema, options)
    else:
        dataset = read_training_rows(path, labels, values, test, test_labels, options)
    pa.default_memory_pool().release_unused()  # or Arrow would keep, for the whole run, all that reading took
    if scaling != "auto":
        dataset.scaling = scaling
    return dataset
