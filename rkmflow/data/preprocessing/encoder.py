"""From a table's cells to a model's columns, by a fitted encoding.

A row holds, in order: numbers, the parts of dates, the lengths of texts, and indicators of blanks. Then come
codes and hashed words, or, for a model that needs numbers, components of text and indicators of levels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from rkmflow.data.coded import CodedTable, level_places
from rkmflow.data.preprocessing.categories import BLANK_NAME, LevelCoder
from rkmflow.data.preprocessing.dates import date_parts
from rkmflow.data.preprocessing.encoding import PLAIN_NUMBERS, Encoding
from rkmflow.data.preprocessing.text import weighted_words
from rkmflow.errors import InputError
from rkmflow.rows.blocks import Matrix
from rkmflow.rows.schema import RARE, Column, Kind, Schema


class Encoder:
    """An encoding, with what can be worked out from it once for all tables."""

    def __init__(self, encoding: Encoding, title: str) -> None:
        self.encoding = encoding
        self.title = title
        self.table = Schema.from_plain(encoding["table"])
        place = {name: j for j, name in enumerate(self.table.names)}
        self.numbers = self.table.positions(*PLAIN_NUMBERS)
        self.flagged = np.array([place[name] for name in encoding["flagged"]], np.intp)
        self.dates = {place[name]: parts for name, parts in encoding["dates"].items()}
        self.coders = {place[name]: LevelCoder(levels) for name, levels in encoding["categories"].items()}
        self.texts = {place[name]: vocabulary for name, vocabulary in encoding["texts"].items()}
        self.n_scaled = len(encoding["fill"]) + len(self.texts)
        """The leading columns, which are measurements. Scaling spares the others."""

    @cached_property
    def schema(self) -> Schema:
        """The model's columns."""
        rest = self._codes_and_words() if self.encoding["as_codes"] else self._components_and_indicators()
        return Schema((*self._numeric_columns(), *rest))

    @property
    def adds_kinds(self) -> bool:
        """Whether the model's columns are anything but the table's own numbers."""
        return self.table.kinds != {Kind.NUMBER} or len(self.flagged) > 0

    @property
    def has_words(self) -> bool:
        """Whether the model's columns include hashed words, which are many and nearly all zero."""
        return Kind.TEXT in self.schema.kinds

    @cached_property
    def table_with_levels(self) -> Schema:
        """The table's columns, with the levels that training knew of each category."""
        columns = list(self.table)
        for j, coder in self.coders.items():
            if columns[j].kind is Kind.CATEGORY:
                columns[j] = columns[j]._replace(levels=tuple(coder.levels["known"]))
        return Schema(tuple(columns))

    @cached_property
    def entries(self) -> int:
        """About how many values a row stores in sparse form."""
        of_texts = (
            own["entries"] if own["basis"] is None else own["basis"].shape[1] for own in self.texts.values()
        )
        return self.n_scaled + len(self.flagged) + len(self.coders) + round(sum(of_texts))

    def _numeric_columns(self) -> Iterator[Column]:
        names = self.table.names
        two_valued = set(self.encoding["two_valued"])
        named = [(j, names[j]) for j in self.numbers.tolist()]
        named += [(j, f"{names[j]}: {part}") for j, parts in self.dates.items() for part in parts]
        named += [(j, f"{names[j]}: length") for j in self.texts]
        for place, (j, name) in enumerate(named):
            yield Column(name, Kind.INDICATOR if place in two_valued else Kind.NUMBER, source=j)
        for j in self.flagged.tolist():
            yield Column(f"{names[j]}={BLANK_NAME}", Kind.INDICATOR, source=j)

    def _codes_and_words(self) -> Iterator[Column]:
        names = self.table.names
        for j, coder in self.coders.items():
            yield Column(names[j], Kind.CATEGORY, coder.code_names, source=j)
        for j, vocabulary in self.texts.items():
            yield Column(f"{names[j]}: word", Kind.TEXT, source=j, width=len(vocabulary["buckets"]))

    def _components_and_indicators(self) -> Iterator[Column]:
        names = self.table.names
        for j, vocabulary in self.texts.items():
            assert vocabulary["basis"] is not None
            yield Column(f"{names[j]}: component", source=j, width=vocabulary["basis"].shape[1])
        for j, coder in self.coders.items():
            for code in coder.indicated:
                yield Column(f"{names[j]}={coder.code_names[code]}", Kind.INDICATOR, source=j)

    def output_names(self) -> list[str]:
        """A name for each of the model's columns. Those of a text are numbered."""
        names: list[str] = []
        for column in self.schema:
            numbered = [f"{column.name} {j}" for j in range(column.width)]
            names += numbered if column.width > 1 else [column.name]
        return names

    def unseen(self, table: CodedTable) -> list[str]:
        """The table's levels that training did not have, as ``column=level``."""
        categories = {j: coder for j, coder in self.coders.items() if j not in self.texts}
        levels = table.levels
        names = self.table.names
        return [f"{names[j]}={text}" for j, coder in categories.items() for text in coder.unseen(levels[j])]


class TableEncoder:
    """An encoder for the blocks of one table, which has the fitted columns in their order."""

    def __init__(self, encoder: Encoder, table: CodedTable) -> None:
        self.encoder = encoder
        levels = table.levels
        self._lookups = {j: coder.lookup(levels[j]) for j, coder in encoder.coders.items()}
        self._texts = {j: (*levels[j], "") for j in encoder.texts}

    def check(self, cells: np.ndarray) -> None:
        if (infinite := np.isinf(cells)).any():
            name = self.encoder.table.names[infinite.any(axis=0).argmax()]
            raise InputError(
                f"Column '{name}' of {self.encoder.title} holds infinity. Replace it or leave the cell empty."
            )

    def encode(self, cells: np.ndarray, as_sparse: bool) -> Matrix:
        """The model's columns. The sparse form stores every number, so that those can still be centred."""
        texts = {j: self._distinct_texts(cells, j) for j in self._texts}
        parts = [self._numbers(cells)]
        parts += [np.log1p([len(text) for text in distinct])[rows] for distinct, rows in texts.values()]
        parts.append(np.isnan(cells[:, self.encoder.flagged]))
        codes = [lookup[level_places(cells[:, j])] for j, lookup in self._lookups.items()]

        sparse_parts = []
        if self.encoder.encoding["as_codes"]:
            parts += codes
        for j, (distinct, rows) in texts.items():
            vocabulary = self.encoder.texts[j]
            words = weighted_words(distinct, vocabulary)
            if vocabulary["basis"] is None:
                sparse_parts.append(words[rows])
            else:
                parts.append((words @ vocabulary["basis"])[rows])
        if codes and not self.encoder.encoding["as_codes"]:
            sparse_parts.append(self._indicators(codes))

        numbers = np.column_stack(parts)
        if as_sparse:
            return sparse.hstack([_every_cell_stored(numbers), *sparse_parts], format="csr")
        return np.hstack([numbers, *(part.toarray() for part in sparse_parts)]) if sparse_parts else numbers

    def _numbers(self, cells: np.ndarray) -> np.ndarray:
        """Plain numbers and the parts of dates, with their medians for blanks."""
        of_dates = [date_parts(cells[:, j], parts) for j, parts in self.encoder.dates.items()]
        numbers = np.hstack([cells[:, self.encoder.numbers], *of_dates], dtype=np.float64)
        np.copyto(numbers, self.encoder.encoding["fill"], where=np.isnan(numbers))
        return numbers

    def _distinct_texts(self, cells: np.ndarray, column: int) -> tuple[Sequence[str], np.ndarray]:
        """The texts that occur in a block, and each row's place among them."""
        places, rows = np.unique(level_places(cells[:, column]), return_inverse=True)
        return [self._texts[column][place] for place in places.tolist()], rows

    def _indicators(self, codes: list[np.ndarray]) -> sparse.csr_array:
        """One stored value for each row and category. It is zero for a code that has no indicator."""
        columns = []
        values = []
        first = 0
        for own, coder in zip(codes, self.encoder.coders.values(), strict=True):
            count = len(coder.indicated)
            is_rare = own == RARE
            columns.append(first + np.where(is_rare, count, own) - 1)
            values.append(~is_rare | (coder.indicated[-1] == RARE))
            first += count
        return _rows_of_equal_length(np.column_stack(values), np.column_stack(columns), first)


def _every_cell_stored(rows: np.ndarray) -> sparse.csr_array:
    return _rows_of_equal_length(rows, np.broadcast_to(np.arange(rows.shape[1]), rows.shape), rows.shape[1])


def _rows_of_equal_length(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    count, stored = values.shape
    starts = np.arange(count + 1, dtype=np.int32) * stored
    arrays = values.astype(np.float64).ravel(), columns.astype(np.int32).ravel(), starts
    return sparse.csr_array(arrays, (count, width))
