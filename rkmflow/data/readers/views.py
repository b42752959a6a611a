"""Reading the view that a layout describes, with blank rows for the samples that its file lacks."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from rkmflow.data.coded import CodedTable, has_columns, text_columns
from rkmflow.data.readers.layout import ViewLayout
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.table import with_gaps
from rkmflow.data.readers.variables import matrix_columns, matrix_of
from rkmflow.data.wording import listing, match_categories
from rkmflow.rows import lazy
from rkmflow.rows.checks import absent_rows
from rkmflow.rows.lazy import AnyView


def read_view(file: DataFile, view: ViewLayout, training: bool) -> AnyView | pd.DataFrame | CodedTable:
    if not (table := file.table):
        matrix = matrix_of(file.variables, str(view.variable), view.turned)
        return _with_absent_rows(
            matrix if view.places is None else matrix_columns(matrix, view.places), file.rows
        )
    assert view.columns is not None
    own = {name: str(table.find(name)) for name in view.columns}
    data = table.view(
        list(own.values()), {own[name]: known for name, known in view.categories.items()}, file.rows
    )
    data.columns = view.columns
    if not training:
        file.notes += _novelties(data, view.categories)
    return data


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
    titles = {"missing cells, to be imputed": gaps, "categories not seen in training, taken as none": unseen}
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
