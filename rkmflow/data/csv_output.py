"""CSV files that are safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rkmflow.errors import InputError
from rkmflow.files import atomic_write

_CELLS_AT_ONCE = 100_000
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell after one.
_FORMULA_START = re.compile(r"(^|[;\t])(?=[\s\"]*[=+\-@])|^(?=[\t\r])")


def write_csv(path: str | os.PathLike[str], columns: Mapping[str, Any]) -> None:
    """Write equally long columns as UTF-8, atomically. None and NaN become empty cells.

    Text that a spreadsheet would run as a formula gets a leading apostrophe; numbers are left alone.
    """
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns for {path} differ in length: {lengths}.")
    step = max(1, _CELLS_AT_ONCE // max(len(columns), 1))
    with atomic_write(path) as file:
        file.write(_lines([[_cell(name) for name in columns]]))
        for start in range(0, max(lengths.values(), default=0), step):
            pieces = [_cells(values[start : start + step]) for values in columns.values()]
            file.write(_lines(zip(*pieces, strict=True)))


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _cells(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "biu" or (values.dtype.kind == "f" and not np.isnan(values).any()):
            return values.tolist()
        if values.dtype.kind == "U":
            distinct, codes = np.unique(values, return_inverse=True)
            return np.array([_cell(value) for value in distinct.tolist()], object)[codes].tolist()
    return [_cell(value) for value in values]


def _cell(value: Any) -> Any:
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    if isinstance(value, int | float | np.number):
        return value
    # A lone carriage return would not be quoted, and would start a new row.
    text = re.sub("\r\n?", "\n", str(value))
    return text if _NUMBER.fullmatch(text) else _FORMULA_START.sub(r"\1'", text)
