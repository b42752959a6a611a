"""A table of any format, as named columns that are typed only when they are used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.coded import CodedTable, code
from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.readers import cells, scratch
from rkmflow.data.readers.names import fold
from rkmflow.errors import InputError
from rkmflow.rows import lazy


@dataclass
class Table:
    """``raw(j)`` gives column j as an Arrow array, in the file's row order."""

    name: str
    columns: list[str]
    n_rows: int
    raw: Callable[[int], Any]
    named: bool = True  # whether the names mean anything, or only count the columns
    header: bool = True  # whether the file gave any names
    lines: Sequence[int] | None = None  # each row's line in the file, for messages
    decimal: str = "."
    markers: Sequence[str] = ()  # of missing cells, besides the usual ones
    text: set[str] = field(default_factory=set)  # columns that are categories, whatever they look like
    label: str | None = None  # the label column, where the format declares one
    opaque: set[int] = field(default_factory=set)  # positions of columns that cannot be read, such as lists
    notes: list[str] = field(default_factory=list)
    order: np.ndarray | None = None  # the rows, rearranged to line up with another file
    # For a table too large to hold: the first rows of column j, and a lazy array of some columns if they
    # are all numeric (or else None).
    head: Callable[[int], Any] | None = None
    stream: Callable[[list[int]], Any] | None = None

    def __post_init__(self) -> None:
        self.missing = cells.MISSING | set(self.markers)
        self.rename(self.columns)

    def rename(self, names: list[str]) -> None:
        """Name the columns. A blank name becomes "unnamed J" and a repeated one gets a number."""
        seen: Counter = Counter()
        self.columns = []
        for j, name in enumerate(names):
            name = cells.clean(name) or f"unnamed {j}"
            self.columns.append(f"{name}.{seen[name]}" if seen[name] else name)
            seen[name] += 1
        self._places = {fold(name): j for j, name in enumerate(self.columns)}
        self._exact = {name: j for j, name in enumerate(self.columns)}
        self._parsed: dict[tuple[str, bool], cells.Column] = {}

    def find(self, key: Any) -> str | None:
        """The column with this name in any case, or at this zero-based position, "first" or "last"."""
        if not isinstance(key, int):
            place = self._exact.get(key, self._places.get(fold(key)))
            key = {"first": 0, "last": -1}.get(key) if place is None else place
        inside = key is not None and -len(self.columns) <= key < len(self.columns)
        return self.columns[key] if inside else None

    def require(self, key: Any, option: str) -> str:
        if (name := self.find(key)) is None:
            raise InputError(
                f"{option} names {key!r}, which is not in {self.name}. Its {len(self.columns)} columns are "
                f"{listing(self.columns, 20)}; positions count from 0."
            )
        return name

    def column(self, name: str, *, as_text: bool = False) -> cells.Column:
        if (name, as_text) not in self._parsed:
            if self.stream:
                self._parsed.clear()  # or the whole table would gather here
            raw = self.raw(self._exact[name])
            self._parsed[name, as_text] = cells.parse(raw, self.decimal, self.missing, as_text=as_text)
        column = self._parsed[name, as_text]
        return column if self.order is None else column._replace(values=column.values[self.order])

    def sample(self, name: str) -> cells.Column:
        """Enough of a column to tell its kind: all of it, unless the table stays on disk."""
        if self.head is not None:
            sample = cells.parse(self.head(self._exact[name]), self.decimal, self.missing)
            if not sample.gaps.all():
                return sample
        return self.column(name)

    def is_zero_padded(self, name: str) -> bool:
        """Whether a column holds codes such as 007, which reading as numbers would change."""
        raw = self.raw(self._exact[name])
        text = raw.type in (pa.string(), pa.large_string())
        return text and bool(pc.any(pc.match_substring_regex(raw, r"^0\d")).as_py())

    def line(self, row: int) -> str:
        """Where a row is, counting rows in the file's own order."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def view(self, names: list[str], *, numbers_only: bool = False) -> Any:
        """These columns as a pandas table, or as a coded one if the table is too large to hold."""
        import pandas as pd

        if self.stream:
            plain = self.order is None and not self.markers and not self.text.intersection(names)
            numbers = self.stream([self._exact[name] for name in names]) if plain else None
            return self._copied(names, numbers_only) if numbers is None else CodedTable(numbers, names, {})
        columns = {name: self._feature(name, numbers_only) for name in names}
        if all(values.dtype != object for values in columns.values()):
            return pd.DataFrame(np.array(list(columns.values())).T, columns=names, copy=False)
        return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})

    def _copied(self, names: list[str], numbers_only: bool) -> CodedTable:
        """Typed a few whole columns at a time, as a small table would be, and written to scratch."""
        import pandas as pd

        texts, step = {}, lazy.block_rows(self.n_rows)

        def column(j: int) -> np.ndarray:
            values = self._feature(names[j], numbers_only)
            if values.dtype == object:
                values, texts[j] = code(pd.Series(values, dtype=object))
            return values

        def tiles() -> Iterator[tuple[int, int, np.ndarray]]:
            for first in range(0, len(names), step):
                yield 0, first, np.array(list(map(column, range(len(names))[first : first + step]))).T

        numbers = scratch.copied(self.name, [0, self.n_rows], len(names), np.dtype(np.float64), tiles())
        pa.default_memory_pool().release_unused()
        return CodedTable(numbers, names, texts)

    def _feature(self, name: str, numbers_only: bool) -> np.ndarray:
        column = self.column(name, as_text=name in self.text)
        stray = column.stray
        if numbers_only and column.is_text and name not in self.text and stray is None:
            texts = self._parsed[name, False].values
            words = (i for i, text in enumerate(texts) if text and cells.number(text, self.decimal) is None)
            if (stray := next(words, None)) is None:
                # Numbers that the file stores as categories, or nothing at all.
                return cells.parse(
                    pa.array(column.values, pa.large_string()), self.decimal, self.missing
                ).values
        if stray is not None:
            other = (
                "" if numbers_only else " If the column is not numeric, use data.categorical or data.drop."
            )
            raise InputError(
                f"In {self.name}, column '{name}' should hold plain numbers, but {self.line(stray)} has "
                f"'{self._parsed[name, False].values[stray]}'. Correct the cell, remove a row of units, or "
                f"add the word to data.missing if it marks a gap.{other}"
            )
        return column.values
