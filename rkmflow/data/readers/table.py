"""A table of any format, as named columns that are typed only when they are used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rkmflow.data.readers import nested
from rkmflow.data.readers.cells import Cells, Notation, TypedColumn, clean
from rkmflow.data.readers.names import numbered_apart
from rkmflow.data.readers.options import ColumnKey
from rkmflow.data.readers.parsing import parse
from rkmflow.data.readers.stripes import Stripes
from rkmflow.data.wording import fold, listing, option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

_LONGEST_QUOTE = 60


class Unreadable(NamedTuple):
    """The cells of one column that do not hold its kind of value."""

    kind: Kind
    n_cells: int
    example: str
    trained_units: tuple[str, ...] | None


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
    """A table. ``cells`` are its columns as the file has them, in memory or on disk."""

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
    word_lists: set[str] = field(default_factory=set)  # columns whose lists were joined into texts
    unused: dict[str, str] = field(default_factory=dict)  # columns that the format rules out, and why
    notes: list[str] = field(default_factory=list)
    unreadable: dict[str, Unreadable] = field(default_factory=dict)  # among the columns read so far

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
        self._lists: dict[str, bool] = {}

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
        """A whole column as the file has it."""
        return self._flat(name, self.cells[self.places[name]])

    def column(self, name: str, kind: Kind | None = None) -> TypedColumn:
        """A whole column, as ``kind``, as declared, or as what it seems to hold."""
        kind = kind or self.kinds.get(name)
        found = self._typed.get((name, None))
        if found is not None and kind in (None, Kind.CATEGORY if found.is_text else found.kind):
            return found._replace(kind=kind, strays=None) if kind else found
        if (name, kind) not in self._typed:
            if self.disk:  # or the whole table would gather here; only ids are expensive to read again
                self._typed = {key: kept for key, kept in self._typed.items() if self._could_be_ids(kept)}
            self._typed[name, kind] = parse(self.raw(name), self.notation, kind)
        return self._typed[name, kind]

    def _could_be_ids(self, column: TypedColumn) -> bool:
        return column.is_text and column.distinct > self.n_rows / 2

    def levels(self, name: str) -> TypedColumn:
        """A whole column as categories, whatever it seems to hold."""
        return self.column(name, Kind.CATEGORY)

    def sample(self, name: str) -> TypedColumn:
        """Enough of a column to tell its kind: all of it, unless the table stays on disk."""
        if self.disk:
            sample = parse(self._flat(name, self._head(name)), self.notation, self.kinds.get(name))
            if len(sample.present):
                return sample
        return self.column(name)

    def declares_categories(self, name: str) -> bool:
        """Whether a column's type or an option says that it holds categories."""
        return self.kinds.get(name) is Kind.CATEGORY or pa.types.is_dictionary(self._head(name).type)

    def holds_text(self, name: str) -> bool:
        """Whether a column holds words, as against numbers or dates with perhaps a stray word."""
        if self.stored_as_numbers(name) and name not in self.kinds:
            return False
        return self.column(name).is_worded

    def line(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines.of(row)}"

    def read(self, name: str, kind: Kind, notation: Notation | None = None) -> TypedColumn:
        """A column that is to be used as ``kind``. Cells that cannot be are NaN, and go in ``unreadable``."""
        column = self.column(name, kind) if notation is None else parse(self.raw(name), notation, kind)
        if column.swappable is not None:
            raise InputError(
                f"In {self.name}, the day and the month in column '{name}' could be swapped: "
                f"{self._quote(name, column.swappable)}. Say which is first with "
                f"{option('date_order', 'dmy')} or {option('date_order', 'mdy')} (ymd for the year), or "
                "write dates as in 2024-01-31."
            )
        if column.strays is not None:
            example = self._quote(name, column.strays[0])
            self.unreadable[name] = Unreadable(
                kind, len(column.strays), example, (notation or self.notation).units
            )
        return column

    def _quote(self, name: str, row: int) -> str:
        return f"{self.line(row)} has '{clean(str(self.raw(name)[row]))[:_LONGEST_QUOTE]}'"

    def numbers(self, name: str) -> np.ndarray:
        return self.read(name, Kind.NUMBER).values

    def stored_as_numbers(self, name: str) -> bool:
        return self.disk is not None and self.disk.numeric[self.places[name]]

    def is_nested(self, name: str) -> bool:
        """Whether a column has several values in a cell."""
        return not self.stored_as_numbers(name) and (
            nested.is_nested(self._head(name).type) or self.holds_lists(name)
        )

    def holds_lists(self, name: str) -> bool:
        """Whether each cell is a list of numbers, such as an embedding."""
        if name not in self._lists:
            self._lists[name] = not self.stored_as_numbers(name) and nested.holds_lists(self._head(name))
        return self._lists[name] and name not in self.kinds

    def matrices(self, name: str, width: int | None = None) -> Iterator[np.ndarray]:
        """A column of lists as rows of numbers: all at once, or one stripe at a time if it is on disk."""
        for stripe in range(len(self.disk.starts) - 1 if self.disk else 1):
            place = self.places[name]
            cells = self.disk.read(stripe, [place])[0] if self.disk else self.cells[place]
            try:
                yield nested.as_matrix(cells, width)
            except ValueError as error:
                raise InputError(
                    f"The lists in column '{name}' of {self.name} cannot be a view: {error}. Make them "
                    f"equally long, or leave them out with {option('drop', name)}."
                ) from error

    def _head(self, name: str) -> Cells:
        place = self.places[name]
        return self.disk.head(place) if self.disk else self.cells[place]

    def _flat(self, name: str, cells: Cells) -> Cells:
        if nested.is_nested(cells.type):
            raise InputError(
                f"Column '{name}' of {self.name} holds {cells.type}, not single numbers or text. Give each "
                f"value a column of its own, or leave this one out with {option('drop', name)}."
            )
        return cells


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
