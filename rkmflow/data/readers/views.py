"""Reading the view that a layout describes, with blank rows for the samples that its file lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from rkmflow.data.coded import CodedTable, DataView, has_columns, text_columns
from rkmflow.data.readers.cells import TypedColumn
from rkmflow.data.readers.layout import ViewLayout
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.stripes import Stripes
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.readers.variables import matrix_columns, matrix_of
from rkmflow.data.wording import listing, match_categories
from rkmflow.rows import lazy
from rkmflow.rows.checks import absent_rows
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.schema import Column, Kind, Schema


def read_view(file: DataFile, view: ViewLayout, training: bool) -> DataView:
    if not (table := file.table):
        matrix = matrix_of(file.variables, str(view.variable), view.transposed)
        matrix = matrix if view.places is None else matrix_columns(matrix, view.places)
        return _with_absent_rows(matrix, file.rows)
    own_names = {name: str(table.find(name)) for name in view.columns or ()}

    def column(name: str) -> TypedColumn:
        if name in view.categories:
            return table.categories(own_names[name], view.categories[name])
        return TypedColumn(table.numbers(own_names[name]))

    if table.disk:
        plain = {name: table.places[own] for name, own in own_names.items() if table.stored_as_numbers(own)}
        plain = {name: place for name, place in plain.items() if name not in view.categories}
        data = _on_disk(table, table.disk, list(own_names), column, plain, file.rows)
    else:
        data = _frame({name: column(name) for name in own_names}, file.rows)
    if not training:
        file.notes += _novelties(data, view.categories)
    return data


def _frame(columns: dict[str, TypedColumn], rows: np.ndarray | None) -> pd.DataFrame:
    if not any(column.is_text for column in columns.values()):  # one array, which is quick however wide
        numbers = np.array([column.values for column in columns.values()]).T
        return pd.DataFrame(with_gaps(numbers, rows), columns=list(columns), copy=False)
    arrays = {
        name: with_gaps(
            column.cells().to_numpy(zero_copy_only=False) if column.is_text else column.values, rows
        )
        for name, column in columns.items()
    }
    return pd.DataFrame(
        {name: pd.Series(a, dtype=object) if a.dtype == object else a for name, a in arrays.items()}
    )


def _on_disk(
    table: RawTable,
    disk: Stripes,
    names: list[str],
    column: Callable[[str], TypedColumn],
    plain: dict[str, int],
    rows: np.ndarray | None,
) -> CodedTable:
    """Read in place if it can be, and else typed a few whole columns at a time and copied to scratch.

    ``plain`` has the positions of the columns that are stored as the numbers they are to be.
    """
    from rkmflow.rows.copies import from_tiles  # brings in Dask, which a small file does not need

    as_stored = len(plain) == len(names) and rows is None and not table.notation.markers
    if as_stored and (view := disk.in_place(list(plain.values()))) is not None:
        return CodedTable(view, Schema(tuple(map(Column, names))))
    texts: dict[int, list[str]] = {}

    def numbers(j: int) -> np.ndarray:
        if (typed := column(names[j])).texts is None:
            return typed.values
        found = np.array(typed.texts.to_pylist(), object)
        texts[j] = sorted(found)
        return np.append(found.argsort().argsort(), np.nan)[typed.places]

    def tiles() -> Iterator[tuple[int, int, np.ndarray]]:
        for first in range(0, len(names), disk.step):
            some = names[first : first + disk.step]
            if all(name in plain for name in some):
                tile = table.notation.without_codes(disk.numbers([plain[name] for name in some]))
            else:
                tile = np.array([numbers(j) for j in range(first, first + len(some))])
            yield 0, first, with_gaps(tile.T, rows)

    height = table.n_rows if rows is None else len(rows)
    cells = from_tiles(table.name, [0, height], len(names), np.dtype(np.float64), tiles())
    columns = [
        Column(name, Kind.CATEGORY, tuple(texts[j])) if j in texts else Column(name)
        for j, name in enumerate(names)
    ]
    return CodedTable(cells, Schema(tuple(columns)))


def _with_absent_rows(matrix: AnyView, rows: np.ndarray | None) -> AnyView:
    if rows is None:
        return matrix
    if isinstance(matrix, np.ndarray):
        return with_gaps(matrix, rows)
    absent = rows < 0
    if lazy.is_sparse(matrix):
        return sparse.vstack([matrix, _blank_sparse(1, matrix.shape[1])], format="csr")[rows]
    taken = matrix[np.where(absent, 0, rows)]
    return taken + np.where(absent, np.nan, 0)[:, None] if absent.any() else taken


def _blank_sparse(n_rows: int, width: int) -> sparse.csr_array:
    return sparse.csr_array(
        (np.full(n_rows, np.nan), np.zeros(n_rows, int), np.arange(n_rows + 1)), (n_rows, width)
    )


def absent_view(view: ViewLayout, n_rows: int) -> AnyView | pd.DataFrame:
    """A view that no new file has."""
    blank = np.broadcast_to(np.nan, (n_rows, view.width))
    if view.columns and view.variable is None:
        return pd.DataFrame(blank, columns=view.columns, copy=False)
    return blank if blank.nbytes <= lazy.BLOCK_BYTES else _blank_sparse(n_rows, view.width)


def _novelties(view: pd.DataFrame | CodedTable, categories: dict[str, list[str]]) -> list[str]:
    """Notes on the cells that preprocessing will have to fill in or pass over."""
    gaps = []
    if isinstance(view, pd.DataFrame):
        missing = view.isna().to_numpy()
        counts = missing[~missing.all(axis=1)].sum(axis=0)
        gaps = [f"{view.columns[j]} ({counts[j]})" for j in np.flatnonzero(counts)]
    unseen = [
        f"{name}={text}"
        for name, texts in (text_columns(view) if categories else {}).items()
        for text, match in zip(texts, match_categories(texts, categories[name]), strict=True)
        if match is None and categories[name]
    ]
    titles = {"missing cells, to be imputed": gaps, "categories not seen in training, taken as rare": unseen}
    return [f"{title}: {listing(found)}" for title, found in titles.items() if found]


def holds_counts(view: AnyView) -> bool:
    """Whether a view is like a bag of words: wide, mostly zeros, and with no column on a scale of its own.

    Unit variance would let its rarest columns outweigh all the others.
    """
    if has_columns(view) or lazy.is_lazy(view) or view.shape[1] < 100:
        return False
    view = view[~absent] if (absent := absent_rows(view)).any() else view
    values = np.asarray(view.data if lazy.is_sparse(view) else view)
    if np.count_nonzero(values) > 0.1 * view.shape[0] * view.shape[1] or values.min(initial=0) < 0:
        return False
    from rkmflow.rows.moments import moments

    variance = moments(view).variance
    return bool(variance.max() < variance.sum() / 4)
