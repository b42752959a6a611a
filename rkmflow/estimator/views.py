"""The forms in which a model accepts several views."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from rkmflow.errors import InputError
from rkmflow.rows.intake import check_row_counts


def _rows_of(view: Any, rows: Any) -> Any:
    return view.iloc[rows] if hasattr(view, "iloc") else view[rows]


def _as_view(view: Any, name: str) -> Any:
    """Something with a two-dimensional shape that can be sliced by row. No data is read."""
    if hasattr(view, "to_dask_array"):
        view = view.to_dask_array()
    elif sparse.issparse(view):
        view = sparse.csr_array(view)
    elif isinstance(view, np.ma.MaskedArray) and np.ma.is_masked(view):
        raise InputError(f"{name} has masked values. Fill them in or drop those rows.")
    elif isinstance(view, np.matrix) or not (hasattr(view, "shape") and hasattr(view, "__getitem__")):
        try:
            view = np.asarray(view)
        except ValueError as error:
            raise InputError(f"The rows of {name} differ in length. Give a rectangular array.") from error
    if len(view.shape) != 2:
        raise InputError(
            f"{name} has shape {tuple(view.shape)}, but must be two-dimensional, rows by columns. "
            "Reshape your data with reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    return view


class Views:
    """Several views that are indexed together by row, so that scikit-learn can split them.

    >>> Views([np.zeros((6, 2)), np.zeros((6, 3))])[:4]
    Views(4 rows, widths [2, 3])
    """

    def __init__(self, views: Iterable[Any]) -> None:
        self.views = [_as_view(view, f"view {v + 1}") for v, view in enumerate(views)]
        if not self.views:
            raise InputError("No views were given. Pass at least one array of rows.")
        check_row_counts([view.shape[0] for view in self.views])

    @property
    def widths(self) -> list[int]:
        return [int(view.shape[1]) for view in self.views]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), sum(self.widths)

    def __len__(self) -> int:
        for view in self.views:
            if np.isnan(view.shape[0]):
                view.compute_chunk_sizes()
        return int(self.views[0].shape[0])

    def __getitem__(self, rows: Any) -> "Views":
        rows = rows[0] if isinstance(rows, tuple) else rows
        if isinstance(rows, int | np.integer):
            rows = [range(len(self))[rows]]
        return Views(_rows_of(view, rows) for view in self.views)

    def __repr__(self) -> str:
        return f"Views({self.views[0].shape[0]} rows, widths {self.widths})"


def _is_list_of_views(X: Any) -> bool:
    if not isinstance(X, list | tuple):
        return False
    # A list of rows, as scikit-learn allows, has only one-dimensional items.
    return not X or any(
        len(item.shape) > 1 if hasattr(item, "shape") else isinstance(item, list) and np.ndim(item[:1]) > 1
        for item in X[:64]
    )


def split_views(X: Any, widths: Any = None, model: str = "the model") -> list[Any]:
    """The views in X: a list of them, a :class:`Views`, or one matrix, cut by ``widths`` if given."""
    if isinstance(X, Views) or _is_list_of_views(X):
        views = X if isinstance(X, Views) else Views(X)
        if widths is None or views.widths == list(widths):
            return views.views
        if len(views.views) > 1:
            raise InputError(f"views={list(widths)} does not match the widths given, {views.widths}.")
        X = views.views[0]
    matrix = _as_view(X, "X")
    if widths is None:
        return [matrix]
    if matrix.shape[1] != sum(widths):
        raise InputError(
            f"X has {matrix.shape[1]} features, but {model} is expecting {sum(widths)} features as input, "
            f"from views={list(widths)}."
        )
    columns = matrix.iloc if hasattr(matrix, "iloc") else matrix
    return [columns[:, start:stop] for start, stop in pairwise(np.cumsum([0, *widths]))]


def column_names(view: Any) -> list[str] | None:
    names = list(getattr(view, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
