"""Users' own files. `read_dataset` is the Python reader and the ``data=file`` loader."""

from __future__ import annotations

from typing import Any

from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError

__all__ = ["read_dataset"]


def read_dataset(
    path: Any = None,
    labels: Any = None,
    label: Any = None,
    views: Any = None,
    id: Any = None,
    test: Any = None,
    test_labels: Any = None,
    drop: Any = None,
    categorical: Any = None,
    missing: Any = None,
    transpose: Any = None,
    sheet: Any = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    scaling: Any = "auto",
    schema: dict[str, Any] | None = None,
    groups: Any = None,
    target: str = "auto",
) -> Dataset:
    """Your own files: MATLAB, CSV, Excel, Parquet, ARFF, KEEL, LIBSVM, .npy, .npz, Zarr or HDF5.

    Whatever is left as None is worked out from the files, and `Dataset.describe` says what was found.

    Parameters
    ----------
    path : path or list of paths
        A file, or one file for each view. Also a folder, a pattern, a zip archive or an fsspec URL.
    labels : path
        A separate file of labels.
    label : str or int
        The label column, by name or zero-based position, or the label variable.
    views : list or dict
        Variable names; or, to divide one table, widths or each view's names, patterns and ranges.
    id : str, int or False
        The column that names the rows and lines them up across files. False keeps every column as a feature.
    test, test_labels : paths
        Held-out rows, laid out like ``path`` and ``labels``. They take the place of a random split.
    drop, categorical : list
        Columns to leave out, and columns to treat as categories although they hold numbers.
    missing : list
        More markers of a missing cell, such as -999.
    transpose : bool or list of bool
        Whether a matrix has its samples in columns.
    sheet, header, skip_rows, delimiter, decimal, encoding
        How to read a workbook or a text file.
    scaling : str or list of str
        How the runner scales the views.
    schema : dict
        A fitted Preprocessor's ``schema``, to read new rows the way its training rows were read.

    Examples
    --------
    >>> data = read_dataset("patients.csv", label="outcome", views=["lab_*", "age:weight"])  # doctest: +SKIP
    """
    if path is None or (isinstance(path, str | list) and not path):
        raise InputError(
            "data=file needs data.path, such as data.path=mine.csv or 'data.path=[a.npy,b.npy]'."
        )
    from rkmflow.data.readers.loading import Files, load
    from rkmflow.data.readers.options import Choices, TextOptions

    choices = Choices(label, views, id, drop, categorical, transpose, groups, target)
    options = TextOptions(header, skip_rows, delimiter, decimal, encoding, sheet, missing)
    files = Files(path, labels, "data.path", "data.labels")
    dataset = load(files, Files(test, test_labels, "data.test", "data.test_labels"), choices, options, schema)
    if scaling != "auto":
        dataset.scaling = scaling
    return dataset
