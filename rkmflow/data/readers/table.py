"""A table of any format, as named columns that are typed only when they are used."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from rkmflow.data.coded import CodedTable
from rkmflow.data.readers.cells import Cells, Kind, Notation, TypedColumn, clean, parse
from rkmflow.data.readers.options import ColumnKey
from rkmflow.data.readers.stripes import Stripes
from rkmflow.data.wording import fold, listing, option
from rkmflow.errors import InputError


@dataclass
class LineNumbers:
    """Each row's line in its file, kept only for rows that do not follow straight on from the one before."""

    first: int
    """The line after the header."""
    last: int = 0
    """The file's last line, which may be blank."""
    n_rows: int = 0
    jumps: list[tuple[int, int]] = field(default_factory=list)

    def add(self, lines: np.ndarray) -> None:
        before = self.jumps[-1][1] + self.n_rows - self.jumps[-1][0] - 1 if self.jumps else -1
        rows = np.flatnonzero(np.diff(lines, prepend=before) != 1)
        self.jumps += zip((rows + self.n_rows).tolist(), lines[rows].tolist(), strict=True)
        self.n_rows += len(lines)

    def of(self, rows: np.ndarray | int) -> np.ndarray:
        starts, lines = np.array(self.jumps).T
        return (lines - starts)[np.searchsorted(starts, rows, side="right") - 1] + rows


@dataclass(eq=False)
class RawTable:
    """``cells`` are the columns as the file has them, in memory or on disk."""

    name: str
    columns: list[str]
    cells: Sequence[Cells] | Stripes
    notation: Notation
    named: bool = True  # whether the names mean anything, or only count the columns
    header: bool = True  # whether the file gave any names
    lines: LineNumbers | None = None
    row_names: Cells | None = None  # a frame's index, or the header of a table that was turned
    kinds: dict[str, Kind] = field(default_factory=dict)  # as the format or the user declares them
    label: str | list[str] | None = None  # where the format declares it
    id: str | None = None
    unused: dict[str, str] = field(default_factory=dict)  # columns that the format rules out, and why
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.disk = self.cells if isinstance(self.cells, Stripes) else None
        self.n_rows: int = self.disk.starts[-1] if self.disk else len(self.cells[0])
        self.rename(self.columns)

    def rename(self, names: Sequence[str]) -> None:
        """Name the columns. A blank name becomes "unnamed J" and a repeated one gets a number."""
        seen: Counter[str] = Counter()
        self.columns = []
        for j, name in enumerate(names):
            name = clean(name) or f"unnamed {j}"
            self.columns.append(f"{name}.{seen[name]}" if seen[name] else name)
            seen[name] += 1
        self.places = {name: j for j, name in enumerate(self.columns)}
        self._folded = {fold(name): name for name in self.columns}
        self._typed: dict[tuple[str, Kind | None], TypedColumn] = {}

    def add_zeros(self, names: list[str]) -> None:
        assert not isinstance(self.cells, Stripes)
        self.cells = [*self.cells[: len(self.columns)], *[pa.array(np.zeros(self.n_rows))] * len(names)]
        self.rename(self.columns + names)

    def find(self, key: ColumnKey | None) -> str | None:
        """The column with this name in any case, or at this zero-based position, "first" or "last"."""
        if isinstance(key, str):
            if name := key if key in self.places else self._folded.get(fold(clean(key))):
                return name
            key = {"first": 0, "last": -1}.get(key)
        return (
            self.columns[key]
            if key is not None and key is not False and -len(self.columns) <= key < len(self.columns)
            else None
        )

    def require(self, key: ColumnKey, setting: str) -> str:
        if (name := self.find(key)) is None:
            raise no_such_column(self.name, self.columns, key, setting)
        return name

    def raw(self, name: str) -> Cells:
        return self._flat(name, self.cells[self.places[name]])

    def column(self, name: str, kind: Kind | None = None) -> TypedColumn:
        """A whole column, as ``kind``, as declared, or as what it seems to hold."""
        kind = kind or self.kinds.get(name)
        found = self._typed.get((name, None))
        if found is not None and kind in (None, "text" if found.is_text else "numbers"):
            return found._replace(stray=None) if kind else found
        if (name, kind) not in self._typed:
            if self.disk:  # or the whole table would gather here; ids are dear to type again
                self._typed = {
                    key: kept
                    for key, kept in self._typed.items()
                    if kept.texts and len(kept.texts) > self.n_rows / 2
                }
            self._typed[name, kind] = parse(self.raw(name), self.notation, kind)
        return self._typed[name, kind]

    def sample(self, name: str) -> TypedColumn:
        """Enough of a column to tell its kind: all of it, unless the table stays on disk."""
        if self.disk:
            head = self._flat(name, self.disk.head(self.places[name]))
            if len((sample := parse(head, self.notation, self.kinds.get(name))).present):
                return sample
        return self.column(name)

    def holds_text(self, name: str) -> bool:
        """Whether a column holds categories, as against numbers with perhaps a stray word."""
        if self._stored_as_numbers(name) and name not in self.kinds:
            return False
        column = self.column(name)
        return column.is_text and column.stray is None

    def line(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines.of(row)}"

    def numbers(self, name: str) -> np.ndarray:
        column = self.column(name, "numbers")
        if column.stray is not None:
            raise InputError(
                f"In {self.name}, column '{name}' should hold plain numbers, but {self.line(column.stray)} "
                f"has '{column.cells()[column.stray]}'. Correct the cell, remove a row of units, or add the "
                f"word to {option('missing')} if it marks a gap. If the column is not numeric, train with "
                f"it in {option('categorical')} or {option('drop')}."
            )
        return column.values

    def view(
        self, names: list[str], categories: Mapping[str, Sequence[str]], rows: np.ndarray | None
    ) -> pd.DataFrame | CodedTable:
        """These columns as a pandas table, or as a coded one if the table is too large to hold.

        ``categories`` has the text columns, with the values known for each. ``rows`` has -1 for a blank row.
        """
        if self.disk:
            return self._coded_view(self.disk, names, categories, rows)
        numeric = [name for name in names if name not in categories]
        numbers = np.array(list(map(self.numbers, numeric))).reshape(len(numeric), self.n_rows)
        frame = pd.DataFrame(with_gaps(numbers.T, rows), columns=numeric, copy=False)
        texts = {}
        for name in filter(categories.__contains__, names):
            cells = self._categories(name, categories[name]).cells().to_numpy(zero_copy_only=False)
            texts[name] = pd.Series(with_gaps(cells, rows), dtype=object)
        return pd.concat([frame, pd.DataFrame(texts)], axis=1)[names] if texts else frame

    def _coded_view(
        self,
        disk: Stripes,
        names: list[str],
        categories: Mapping[str, Sequence[str]],
        rows: np.ndarray | None,
    ) -> CodedTable:
        """Read in place if it can be, and else typed a few whole columns at a time and copied to scratch."""
        from rkmflow.rows.copies import from_tiles  # brings in Dask, which a small file does not need

        ready = [name not in categories and self._stored_as_numbers(name) for name in names]
        places = [self.places[name] for name in names]
        as_stored = all(ready) and rows is None and not self.notation.markers
        if as_stored and (view := disk.in_place(places)) is not None:
            return CodedTable(view, names, {})
        texts: dict[int, list[str]] = {}

        def typed(j: int) -> np.ndarray:
            if names[j] not in categories:
                return self.numbers(names[j])
            column = self._categories(names[j], categories[names[j]])
            assert column.texts is not None
            found = np.array(column.texts.to_pylist(), object)
            texts[j] = sorted(found)
            ranks = np.append(found.argsort().argsort(), np.nan)
            return ranks[column.places]

        def tiles() -> Iterator[tuple[int, int, np.ndarray]]:
            for first in range(0, len(names), disk.step):
                some = slice(first, first + disk.step)
                if all(ready[some]):
                    tile = self.notation.without_codes(disk.numbers(places[some]))
                else:
                    tile = np.array([typed(j) for j in range(len(names))[some]])
                yield 0, first, with_gaps(tile.T, rows)

        height = self.n_rows if rows is None else len(rows)
        cells = from_tiles(self.name, [0, height], len(names), np.dtype(np.float64), tiles())
        pa.default_memory_pool().release_unused()
        return CodedTable(cells, names, texts)

    def _categories(self, name: str, known: Sequence[str]) -> TypedColumn:
        """A marker such as NA is a value if training had it as one, and else a gap, whatever the format."""
        usual = Notation().usual.difference(known) if known else self.notation.usual
        if usual == self.notation.usual:
            return self.column(name, "text")
        return parse(self.raw(name), dataclasses.replace(self.notation, usual=usual), "text")

    def _stored_as_numbers(self, name: str) -> bool:
        return self.disk is not None and self.disk.numeric[self.places[name]]

    def is_nested(self, name: str) -> bool:
        place = self.places[name]
        return is_nested((self.disk.head(place) if self.disk else self.cells[place]).type)

    def _flat(self, name: str, cells: Cells) -> Cells:
        if is_nested(cells.type):
            raise InputError(
                f"Column '{name}' of {self.name} holds {cells.type}, not single numbers or text. Give each "
                f"number a column of its own, or leave this one out with {option('drop', name)}."
            )
        return cells


def is_nested(kind: pa.DataType) -> bool:
    return pa.types.is_nested(getattr(kind, "storage_type", kind))


def with_gaps(values: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    """``values[rows]``, with a gap (NaN, "" or None) where a row is -1."""
    if rows is None:
        return values
    taken = values[rows]
    if (rows < 0).any():
        taken = taken.astype(np.float64) if taken.dtype.kind in "biu" else taken
        taken[rows < 0] = {"f": np.nan, "O": None}.get(taken.dtype.kind, "")
    return taken


def no_such_column(file: str, columns: Sequence[str], key: object, setting: str) -> InputError:
    return InputError(
        f"{option(setting)} names {key!r}, which is not in {file}. Its {len(columns)} columns are "
        f"{listing(columns, 20)}; positions count from 0."
    )
