"""Workbooks. A sheet's cells go the same way as a CSV file's, so both give the same table."""

import re
import zipfile
from typing import IO

import pandas as pd
import pyarrow as pa

from rkmflow.data.readers.cells import clean
from rkmflow.data.readers.failures import check_size
from rkmflow.data.readers.formats.grid import decimal_mark, find_heading, row_batches, text_table
from rkmflow.data.readers.locations import Location
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.table import RawTable
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError

MAX_WORKBOOK_BYTES = 10**9
# A formula that gave empty text is marked t="str"; one that was never calculated is not.
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def read_excel(location: Location, options: Options) -> dict[str, RawTable]:
    """The table of each chosen sheet; by default the one visible sheet that holds the data."""
    with location.open() as file:
        if zipped := zipfile.is_zipfile(file):
            size = sum(item.file_size for item in zipfile.ZipFile(file).infolist())
            check_size(location.name, size, MAX_WORKBOOK_BYTES)
        file.seek(0)
        with pd.ExcelFile(file) as book:
            names = book.sheet_names
            keys = as_list(options.sheet) or [key for key in options.known_sheets if key in names]
            asked = [names[key] if key in range(len(names)) else str(key) for key in keys]
            if unknown := [name for name in asked if name not in names]:
                raise InputError(
                    f"{option('sheet')} names {listing(unknown)}, but {location.name} has {listing(names)}."
                )
            wanted = asked or [name for name in names if not _is_hidden(book, name)] or names
            sheets = pd.read_excel(book, wanted, header=None, dtype=object, na_filter=False)
        chosen = asked or [_largest(location.name, sheets)]
        if zipped:
            _refuse_uncalculated(location.name, file, chosen)

    tables = {}
    for name in chosen:
        title = f"{name} in {location.name}" if len(chosen) > 1 else location.name
        tables[name] = _table(title, sheets[name], options)
    if not asked and len(names) > 1:
        tables[chosen[0]].notes.insert(0, f"read sheet '{chosen[0]}' ({option('sheet')} overrides)")
    return tables


def _is_hidden(book: pd.ExcelFile, name: str) -> bool:
    if book.engine == "openpyxl":
        return book.book[name].sheet_state != "visible"
    return book.engine == "xlrd" and bool(book.book.sheet_by_name(name).visibility)


def _largest(file: str, sheets: dict[str, pd.DataFrame]) -> str:
    first, *others = sorted(sheets, key=lambda name: -len(sheets[name]))
    if others and len(sheets[first]) < 5 * len(sheets[others[0]]):
        found = listing(f"{name} ({len(sheet)} rows)" for name, sheet in sheets.items())
        raise InputError(
            f"{file} has several sheets: {found}. Choose one, as in {option('sheet', first)}, or one for "
            f"each view, as in {option('sheet', [first, others[0]])}."
        )
    return first


def _refuse_uncalculated(name: str, file: IO[bytes], sheets: list[str]) -> None:
    """Refuse formulas with no stored result, as libraries write them. They would read as empty."""
    archive = zipfile.ZipFile(file)
    members = [member for member in archive.namelist() if member.startswith("xl/worksheets/")]
    if places := {
        place.decode() for member in members for place in _UNCALCULATED.findall(archive.read(member))
    }:
        from openpyxl import load_workbook

        book = load_workbook(file, read_only=True)
        for cell in (cell for sheet in sheets for row in book[sheet].iter_rows() for cell in row):
            if cell.data_type == "f" and cell.coordinate in places:
                raise InputError(
                    f"In {name}, cell {cell.coordinate} holds a formula with no stored value. Open the "
                    "workbook in a spreadsheet program and save it, so that its formulas are calculated."
                )


def _table(name: str, sheet: pd.DataFrame, options: Options) -> RawTable:
    margin = int((sheet != "").any().argmax()) if sheet.size else 0  # empty columns left of the table
    rows = sheet.iloc[:, margin:].to_numpy().tolist()
    # Numbers typed as text may have a decimal comma; true numbers are then written to match them.
    typed = pa.array([clean(cell) for row in rows for cell in row if isinstance(cell, str)], pa.string())
    decimal = options.decimal or decimal_mark([typed])[0]

    def text(cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:.17e}".replace(".", ",") if decimal == "," and cell % 1 else repr(cell)

    numbered = ((i, [text(cell) for cell in row]) for i, row in enumerate(rows, 1))
    heading, body = find_heading(name, numbered, options)
    return text_table(name, heading, row_batches(name, body, heading), options)
