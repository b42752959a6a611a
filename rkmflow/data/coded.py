"""A table with text and gaps as one array of numbers, so that it can be read in blocks like any view."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from rkmflow.data.wording import as_text, option
from rkmflow.errors import InputError
from rkmflow.rows import lazy

if TYPE_CHECKING:
    import pandas as pd

MAX_CATEGORIES = 1000
DataView: TypeAlias = Any
"""A view as it was read: a NumPy, CSR or Dask array, a pandas table or a `CodedTable`."""


@dataclass(eq=False)
class CodedTable:
    cells: Any
    """A NumPy or Dask array with NaN for a gap. A text column holds places in its list of texts."""
    columns: list[str]
    texts: dict[int, list[str]]
    """The sorted texts of each text column, by the column's position."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def pick(self, places: list[int]) -> CodedTable:
        """The columns at these positions."""
        texts = {new: self.texts[old] for new, old in enumerate(places) if old in self.texts}
        return CodedTable(self.cells[:, places], [self.columns[j] for j in places], texts)

    def take(self, rows: np.ndarray) -> CodedTable:
        return replace(self, cells=lazy.take_rows(self.cells, rows))

    def census(self) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The gaps in each column, and for each text column how often each text occurs."""
        from rkmflow.rows.passes import reduce_blocks

        sizes = {j: len(texts) for j, texts in self.texts.items()}
        if lazy.is_lazy(self.cells):
            gaps, *counts = reduce_blocks(self.cells, _census, _added, sizes)
        else:
            gaps, *counts = _census(self.cells, 0, sizes)
        return gaps, dict(zip(sizes, counts, strict=True))

    def to_dask_array(self) -> lazy.AnyView:
        """What a model reads when it is given the table with no preprocessing."""
        if self.texts:
            name = self.columns[min(self.texts)]
            raise InputError(f"Column '{name}' holds text. Encode it with a Preprocessor first.")
        return self.cells

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.to_dask_array(), dtype)


def _census(block: np.ndarray, first_row: int, sizes: dict[int, int]) -> list[np.ndarray]:
    missing = np.isnan(block)
    counts = [np.bincount(block[~missing[:, j], j].astype(int), minlength=size) for j, size in sizes.items()]
    return [missing.sum(axis=0), *counts]


def _added(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    return [ours + theirs for ours, theirs in zip(first, second, strict=True)]


def check_categories(name: str, count: int, title: str) -> None:
    if count > MAX_CATEGORIES:
        raise InputError(
            f"Column '{name}' of {title} has {count} categories; the limit is {MAX_CATEGORIES}. "
            f"Leave it out with {option('drop', name)}, or group its values."
        )


def has_columns(view: DataView) -> bool:
    return isinstance(view, CodedTable) or lazy.is_table(view)


def stays_on_disk(view: DataView) -> bool:
    return lazy.is_lazy(view.cells if isinstance(view, CodedTable) else view)


def text_columns(view: DataView) -> dict[str, list[str]]:
    """The sorted texts of each column that holds text."""
    if isinstance(view, CodedTable):
        return {view.columns[j]: texts for j, texts in view.texts.items()}
    columns = view.items() if lazy.is_table(view) else ()
    return {str(name): code(column)[1] for name, column in columns if column.dtype.kind not in "biuf"}


def code(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among a pandas column's sorted texts, or NaN where it is missing; and those texts."""
    codes, values = column.factorize()
    texts = [as_text(value) for value in values]
    distinct = sorted(set(texts) - {""})
    place = {text: i for i, text in enumerate(distinct)}
    return np.array([*(place.get(text, np.nan) for text in texts), np.nan])[codes], distinct


def coded(table: pd.DataFrame | CodedTable, title: str, text: Collection[str] | None = None) -> CodedTable:
    """Any table in this form. ``text`` names the columns that held text in training."""
    names = [str(name) for name in table.columns]
    if isinstance(table, CodedTable):
        if text is not None and (changed := set(text_columns(table)) ^ set(text)):
            name = min(changed)
            held = "text" if name in text else "numbers"
            raise InputError(
                f"Column '{name}' of {title} held {held} in training, and does not now. Correct the column, "
                f"or read both files with it in {option('categorical')}."
            )
        return table
    kinds = zip(names, table.dtypes, strict=True)
    is_text = [dtype.kind not in "biuf" if text is None else name in text for name, dtype in kinds]
    if not any(is_text):
        return CodedTable(_numbers(table, title), names, {})
    cells, texts, numeric = np.empty(table.shape), {}, np.flatnonzero(np.logical_not(is_text))
    cells[:, numeric] = _numbers(table.iloc[:, numeric], title)
    for j in np.flatnonzero(is_text).tolist():
        cells[:, j], texts[j] = code(table.iloc[:, j])
    return CodedTable(cells, names, texts)


def _numbers(table: pd.DataFrame, title: str) -> np.ndarray:
    try:
        return table.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        return np.column_stack([_column_numbers(column, title) for _, column in table.items()])


def _column_numbers(column: pd.Series, title: str) -> np.ndarray:
    try:
        return np.where(column.isna(), np.nan, column.to_numpy(object)).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column '{column.name}' of {title} held numbers in training: {error}.") from error
