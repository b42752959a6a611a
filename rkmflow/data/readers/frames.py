"""Data that is already in memory: frames, dicts and lists, read by the same rules as files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.parts import Part
from rkmflow.data.readers.table import Table
from rkmflow.data.wording import as_text


def in_memory(given: Any) -> bool:
    items = given if isinstance(given, list | tuple) else [given]
    return given is not None and not all(isinstance(item, str | os.PathLike) for item in items)


def open_objects(given: Any, options: TextOptions) -> list[Part]:
    given = getattr(given, "views", given) if not isinstance(given, pd.DataFrame) else given
    if isinstance(given, Mapping) and all(np.ndim(value) == 2 for value in given.values()):
        return [_part(str(name), value, options) for name, value in given.items()]
    if isinstance(given, list | tuple) and all(len(getattr(value, "shape", ())) == 2 for value in given):
        return [_part(f"view {v}", value, options) for v, value in enumerate(given, 1)]
    if isinstance(given, Mapping) and not any(map(np.ndim, given.values())):
        given = [given]
    return [_part("data", given if hasattr(given, "shape") else pd.DataFrame(given), options)]


def _part(name: str, data: Any, options: TextOptions) -> Part:
    if not hasattr(data, "columns"):
        if data.dtype.kind in "biuf":
            return Part(name, name, {name: data})
        data = pd.DataFrame(data)
    frame = data if isinstance(data, pd.DataFrame) else pa.table(data).to_pandas()
    if any(frame.index.names):
        frame = frame.reset_index()

    def column(j: int) -> pa.Array:
        values = frame.iloc[:, j]
        if values.dtype == object:
            values = values.map(as_text, na_action="ignore")
        array = pa.array(values, from_pandas=True)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    names = [str(name) for name in frame.columns]
    named = names != [str(j) for j in range(len(names))]
    return Part(name, name, Table(name, names, len(frame), column, named, markers=options.missing))
