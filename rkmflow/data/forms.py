"""What a Dataset does to a view, in each of the forms that one can have."""

import numpy as np

from rkmflow.data.coded import CodedTable, DataView
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.checks import absent_rows


def check_view(view: DataView, title: str) -> DataView:
    """A view as a 2-D NumPy array, CSR matrix, Dask array of whole rows or table."""
    if isinstance(view, CodedTable):
        return view
    if not (lazy.is_lazy(view) or lazy.is_sparse(view) or lazy.is_table(view) or isinstance(view, np.memmap)):
        try:
            view = np.asarray(view)
            view = view.astype(np.float64) if view.dtype == object else view
        except (TypeError, ValueError) as error:
            raise InputError(f"{title} is not an array of numbers: {error}") from error
    if view.ndim != 2 or view.shape[1] == 0:
        raise InputError(f"{title} has shape {view.shape}. A view needs rows and at least one column.")
    if lazy.is_table(view):
        return view
    if view.dtype.kind not in "biuf":
        raise InputError(f"{title} holds {view.dtype} values. Give real numbers, or text in a pandas table.")
    if lazy.is_sparse(view):
        return view.tocsr()
    if lazy.is_lazy(view):
        return lazy.whole_rows(view)
    return lazy.unmapped(view) if isinstance(view, np.memmap) else view


def take_rows(view: DataView, rows: np.ndarray) -> DataView:
    if isinstance(view, CodedTable):
        return view.take(rows)
    if lazy.is_lazy(view):
        return lazy.take_rows(view, rows)
    return view.iloc[rows] if lazy.is_table(view) else view[rows]


def present_rows(view: DataView, first_row: int = 0) -> np.ndarray:
    if lazy.is_table(view):
        return view.notna().any(axis=1).to_numpy()
    if isinstance(view, CodedTable):
        return present_rows(view.cells)
    if lazy.is_lazy(view):
        from rkmflow.rows.passes import each_block

        return np.concatenate(each_block(view, present_rows))
    return ~absent_rows(view)
