"""Frames, and the formats that pandas reads into one: JSON and Stata."""

import json
import re
import sys
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rkmflow.data.readers.cells import KEPT_BY_PANDAS, Cells, Notation, has_codes
from rkmflow.data.readers.failures import check_size
from rkmflow.data.readers.formats.columnar import simplified, streamed_table, typed_notation, typed_table
from rkmflow.data.readers.locations import Location
from rkmflow.data.readers.options import Options
from rkmflow.data.readers.table import RawTable
from rkmflow.data.wording import as_text
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

MAX_JSON_BYTES = 10**9


def read_json(location: Location, options: Options) -> RawTable:
    """Records, one on each line or all in one array. Nested fields become columns named RECORD.FIELD."""
    with location.text(options.encoding) as file:
        text = file.read(MAX_JSON_BYTES + 1)
    check_size(location.name, len(text), MAX_JSON_BYTES)
    if location.name.lower().endswith(".json") and not re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        records = json.loads(text)
    else:
        records = json.loads("[" + ",\n".join(filter(str.strip, text.split("\n"))) + "]")
    if not isinstance(records, list):
        raise InputError(
            f"{location.name} is not a list of records. Convert it in Python, as in "
            "pandas.read_json(FILE).to_parquet('data.parquet')."
        )
    are_records = all(isinstance(record, dict) for record in records)
    frame = pd.json_normalize(records) if are_records else pd.DataFrame(records)
    return _table(location.name, frame, typed_notation(options))


def read_stata(location: Location, options: Options) -> RawTable:
    with location.open(decompress=True) as file:
        return _table(location.name, pd.read_stata(file), typed_notation(options))


def frame_table(name: str, frame: Any, options: Options) -> RawTable:
    """A pandas, Dask, Arrow or polars table. Its text is read like that of the CSV file it may be from."""
    notation = typed_notation(options, KEPT_BY_PANDAS, typed=False)
    if "dask.dataframe" in sys.modules and isinstance(frame, sys.modules["dask.dataframe"].DataFrame):
        parts = (_columns(part.compute()) for part in frame.partitions)
        return streamed_table(name, [str(column) for column in frame.columns], parts, notation)
    if not isinstance(frame, pd.DataFrame):
        frame = pa.table(frame).to_pandas()
    named_index = any(level is not None for level in frame.index.names)
    index = frame.index.to_flat_index()
    if named_index and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()  # first among the columns, as in the frame's CSV or Parquet file
    table = _table(name, frame, notation)
    if index.name is not None and index.is_unique:
        table.id = table.find(str(index.name))
    elif not named_index:
        table.row_names = _cells(index.map(str) if index.dtype == object else index)
    for column, cells in zip(table.columns, table.cells, strict=True):  # type: ignore[arg-type]
        if has_codes(cells) and table.column(column).kind is Kind.NUMBER:
            table.kinds[column] = Kind.CATEGORY
    return table


def _table(name: str, frame: pd.DataFrame, notation: Notation) -> RawTable:
    return typed_table(name, [str(column) for column in frame.columns], _columns(frame), notation)


def _columns(frame: pd.DataFrame) -> list[pa.Array]:
    if set(frame.dtypes) == {np.dtype(np.float64)}:  # far quicker for thousands of columns
        return [pa.array(values) for values in np.ascontiguousarray(frame.to_numpy().T)]
    return [_cells(values) for _, values in frame.items()]


def _cells(values: pd.Series | pd.Index) -> Cells:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if isinstance(values.dtype, pd.IntervalDtype):
        values = values.astype("category")
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # numbers and words in one column, for example
        cells = pa.array([None if value is None or value != value else as_text(value) for value in values])
    if pa.types.is_dictionary(cells.type) and isinstance(cells.type.value_type, pa.ExtensionType):
        cells = pa.array(
            values.astype(str).where(values.notna()), from_pandas=True
        ).dictionary_encode()  # pandas.cut
    return simplified(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
