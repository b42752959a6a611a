"""A table of any format, as named columns that are typed only when they are used."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from rkmflow.data.readers.cells import MISSING, Cells, Kind, Notation, TypedColumn, clean, parse
from rkmflow.data.readers.names import numbered_apart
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
    row_names: Cells | None = None  # a frame's index, or the header of a table that was transposed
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
        self.columns = numbered_apart(clean(name) or f"unnamed {j}" for j, name in enumerate(names))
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
        if key is None or key is False:
            return None
        return self.columns[key] if -len(self.columns) <= key < len(self.columns) else None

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
            if self.disk:  # or the whole table would gather here; ids are expensive to type again
                for key in [
                    key for key, kept in self._typed.items() if len(kept.texts or ()) <= self.n_rows / 2
                ]:
                    del self._typed[key]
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
        if self.stored_as_numbers(name) and name not in self.kinds:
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

    def categories(self, name: str, known: Sequence[str]) -> TypedColumn:
        """A marker such as NA is a value if training had it as one, and else a gap, whatever the format."""
        usual = MISSING.difference(known) if known else self.notation.usual
        if usual == self.notation.usual:
            return self.column(name, "text")
        return parse(self.raw(name), dataclasses.replace(self.notation, usual=usual), "text")

    def stored_as_numbers(self, name: str) -> bool:
        return self.disk is not None and self.disk.numeric[self.places[name]]

    def is_nested(self, name: str) -> bool:
        place = self.places[name]
        return _is_nested(self.disk.head(place) if self.disk else self.cells[place])

    def _flat(self, name: str, cells: Cells) -> Cells:
        if _is_nested(cells):
            raise InputError(
                f"Column '{name}' of {self.name} holds {cells.type}, not single numbers or text. Give each "
                f"number a column of its own, or leave this one out with {option('drop', name)}."
            )
        return cells


def _is_nested(cells: Cells) -> bool:
    return pa.types.is_nested(getattr(cells.type, "storage_type", cells.type))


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
