"""What one file contributes to a dataset, and reading a file of any format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rkmflow.data.readers import arrays
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.sources import Source, reading


@dataclass
class View:
    """A view, and what a later file needs to be read the same way."""

    name: str
    data: Any
    columns: list[str] | None = None
    variable: str | None = None
    turned: bool = False


@dataclass(eq=False)
class Part:
    """One file, or one sheet. ``content`` is a Table, an Svmlight or a dict of named variables."""

    name: str
    stem: str
    content: Any
    matlab: bool = False
    holds_only_labels: bool = False
    views: list[View] = field(default_factory=list)
    labels: np.ndarray | None = None
    label_name: str | None = None
    id_name: str | None = None
    group_name: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column: the reason
    notes: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        """A table's columns, less its label and those left out."""
        return [
            name for name in self.content.columns if name not in self.left_out and name != self.label_name
        ]


def holding(parts: list[Part], kind: type) -> list[Part]:
    return [part for part in parts if isinstance(part.content, kind)]


def open_parts(source: Source, options: TextOptions) -> list[Part]:
    with reading(source.name):
        content: Any
        if source.format == "excel":
            from rkmflow.data.readers.excel import read_excel

            tables = read_excel(source, options)
            stems = (
                [table.name.removesuffix(f" in {source.name}") for table in tables]
                if tables[1:]
                else [source.stem]
            )
            return [Part(table.name, stem, table) for table, stem in zip(tables, stems, strict=True)]
        if source.format == "text":
            from rkmflow.data.readers.text import read_text

            content = read_text(source, options)
        elif source.format == "parquet":
            from rkmflow.data.readers.parquet import read_parquet

            content = read_parquet(source, options)
        elif source.format == "matlab":
            from rkmflow.data.readers.matlab import read_matlab

            content = read_matlab(source)
        else:
            readers = {"npy": arrays.read_npy, "npz": arrays.read_npz, "zarr": arrays.read_zarr}
            content = readers.get(source.format, arrays.read_hdf5)(source)
    return [Part(source.name, source.stem, content, matlab=source.format == "matlab")]
