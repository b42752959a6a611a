"""Workbooks. A sheet's cells go the same way as a CSV file's, so both give the same table."""

from __future__ import annotations

import zipfile
from typing import Any

from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.readers.cells import clean, decimal_mark
from rkmflow.data.readers.grid import table_from_rows
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.sources import MAX_TEXT_BYTES, Source, as_list, check_size
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError


def read_excel(source: Source, options: TextOptions) -> list[Table]:
    """One table for each chosen sheet; by default the one sheet that holds the data."""
    import pandas as pd

    with source.open() as file:
        if zipfile.is_zipfile(file):
            check_size(
                source, sum(item.file_size for item in zipfile.ZipFile(file).infolist()), MAX_TEXT_BYTES
            )
        file.seek(0)
        with pd.ExcelFile(file) as book:
            names = book.sheet_names
            keys = as_list(options.sheet) or [key for key in options.known_sheets if key in names]
            asked = [names[key] if key in range(len(names)) else str(key) for key in keys]
            if unknown := [name for name in asked if name not in names]:
                raise InputError(
                    f"data.sheet names {listing(unknown)}, but {source.name} has {listing(names)}."
                )
            sheets = pd.read_excel(book, asked or None, header=None, dtype=object, na_filter=False)

    notes = []
    if not asked and len(sheets) > 1:
        first, second = sorted(sheets, key=lambda name: -len(sheets[name]))[:2]
        if len(sheets[first]) < 5 * len(sheets[second]):
            found = listing(f"{name} ({len(sheet)} rows)" for name, sheet in sheets.items())
            raise InputError(
                f"{source.name} has several sheets: {found}. Choose one with data.sheet=NAME, or one for "
                "each view with data.sheet=[A,B]."
            )
        sheets, notes = {first: sheets[first]}, [f"read sheet '{first}' (data.sheet overrides)"]
    tables = []
    for name, sheet in sheets.items():
        table = _table(f"{name} in {source.name}" if len(sheets) > 1 else source.name, sheet, options)
        table.notes = notes + table.notes
        tables.append(table)
    return tables


def _table(name: str, sheet: Any, options: TextOptions) -> Table:
    import pyarrow as pa

    margin = int((sheet != "").any().argmax()) if sheet.size else 0  # empty columns left of the table
    rows = sheet.iloc[:, margin:].to_numpy().tolist()
    # Numbers typed as text may have a decimal comma; true numbers are then written to match them.
    typed = pa.array([clean(cell) for row in rows for cell in row if isinstance(cell, str)], pa.string())
    decimal = options.decimal or decimal_mark(typed)[0]

    def text(cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:.17e}".replace(".", ",") if decimal == "," and cell % 1 else repr(cell)

    return table_from_rows(
        name, ((i, [text(cell) for cell in row]) for i, row in enumerate(rows, 1)), options
    )
