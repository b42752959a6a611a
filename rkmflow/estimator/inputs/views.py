"""The forms in which a model accepts several views."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NoReturn, Self, TypeAlias

import numpy as np
from scipy import sparse

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.frames import as_pandas, column_names, has_index, matched_rows
from rkmflow.rows.checks import check_row_counts
from rkmflow.rows.schema import DescribedViews, Schema

View: TypeAlias = Any
"""A NumPy, memory-mapped, SciPy sparse or Dask array, or a pandas, Dask, Arrow or polars frame."""
ViewsLike: TypeAlias = Any
"""A list or dict of views, a :class:`Views`, or one view."""


def _as_view(view: View, name: str) -> View:
    """Something with a two-dimensional shape that can be sliced by row. No data is read."""
    view = as_pandas(view)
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


def _sliced(view: View, index: Any) -> View:
    if view is None:
        return None
    return view.iloc[index] if hasattr(view, "iloc") else view[index]


class Views:
    """Several views that are indexed together by row, so that scikit-learn can split them.

    Parameters
    ----------
    views : list or dict of array-like
        The same rows, seen in several ways. Frames are matched by their indexes. None stands for a view
        that every row lacks.
    row_numbers : ndarray of shape (n,), default=None
        Each row's position among the original rows, which a precomputed kernel's columns follow.
        Indexing keeps it up to date.
    schemas : list of Schema or None, default=None
        What each view's columns hold, where that is known.

    Attributes
    ----------
    views : list
        The arrays and frames.
    names : list of str or None
        The keys, if a dict was given.

    Examples
    --------
    >>> Views([np.zeros((6, 2)), np.zeros((6, 3))])[:4]
    Views(4 rows, widths [2, 3])
    """

    def __init__(
        self,
        views: Iterable[View] | Mapping[str, View],
        row_numbers: np.ndarray | None = None,
        schemas: Sequence[Schema | None] | None = None,
    ):
        if schemas is None and isinstance(views, DescribedViews):
            schemas = views.schemas
        self.schemas = None if schemas is None else list(schemas)
        self.names = [str(name) for name in views] if isinstance(views, Mapping) else None
        given = map(as_pandas, views.values() if isinstance(views, Mapping) else views)
        labelled = {self.label(v): view for v, view in enumerate(given)}
        self.columns_by_view = [column_names(view) for view in labelled.values()]
        matched = matched_rows(labelled)
        self.indexed = next((item for item in matched.items() if has_index(item[1])), None)
        self.views = [None if view is None else _as_view(view, label) for label, view in matched.items()]
        self.row_numbers = None if row_numbers is None else np.asarray(row_numbers)
        if not self._given:
            raise InputError("No views were given. Pass at least one array of rows.")
        check_row_counts([np.nan if view is None else view.shape[0] for view in self.views])

    def label(self, view: int) -> str:
        """How messages name a view."""
        return f"view {self.names[view]!r}" if self.names else f"view {view + 1}"

    @property
    def _given(self) -> list[View]:
        return [view for view in self.views if view is not None]

    @property
    def widths(self) -> list[int]:
        """Each view's number of columns, and 0 for None."""
        return [0 if view is None else int(view.shape[1]) for view in self.views]

    @property
    def known_length(self) -> int | None:
        """The number of rows, unless Dask would have to compute it."""
        return next((int(view.shape[0]) for view in self._given if not np.isnan(view.shape[0])), None)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows by all columns; but square matrices, such as precomputed kernels, count as one."""
        count = len(self)
        return count, count if set(self.widths) == {count} else sum(self.widths)

    def __len__(self) -> int:
        for view in self._given:
            if np.isnan(view.shape[0]):
                view.compute_chunk_sizes()
        return int(self._given[0].shape[0])

    def __getitem__(self, index: Any) -> Self:
        rows: Any
        columns: Any
        rows, columns = index if isinstance(index, tuple) and len(index) == 2 else (index, ...)
        numbers = np.arange(len(self)) if self.row_numbers is None else self.row_numbers
        if np.ndim(rows) == 2 and set(self.widths) == {len(self)}:
            # scikit-learn splits a kernel matrix by np.ix_(rows, training rows).
            part = self[np.ravel(rows)]
            part.views = [_sliced(view, np.s_[:, np.ravel(columns)]) for view in part.views]
            part.row_numbers = None
            part.columns_by_view = [None] * len(self.views)
            return part
        if not (columns is ... or (isinstance(columns, slice) and columns == slice(None))):
            raise InputError(
                "Views can be indexed by row only. To choose columns, slice a view itself: X.views[0][:, :1]."
            )
        if isinstance(rows, int | np.integer):
            rows = [range(len(self))[rows]]
        part = copy.copy(self)
        part.views = [_sliced(view, rows) for view in self.views]
        part.row_numbers = numbers[rows]
        labelled = ((self.label(v), view) for v, view in enumerate(part.views))
        part.indexed = next((item for item in labelled if has_index(item[1])), None)
        return part

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise InputError(
            "This tool needs one matrix, and Views holds several. Put the views side by side, as with "
            f"np.hstack, and give the model views={self.widths}."
        )

    def __repr__(self) -> str:
        return f"Views({self._given[0].shape[0]} rows, widths {self.widths})"


def _is_several_views(X: ViewsLike) -> bool:
    if not isinstance(X, list | tuple):
        return isinstance(X, Views | Mapping) and not sparse.issparse(X)

    def is_view(item: Any) -> bool:  # a list of rows, as scikit-learn allows, has only 1-D items
        if isinstance(item, list):
            return np.ndim(item[:1]) > 1
        return type(item).__name__ == "LazyFrame" or len(getattr(item, "shape", ())) > 1

    return not X or any(map(is_view, X[:64]))


def as_views(X: ViewsLike, widths: Sequence[int] | None = None, model: str = "the model") -> Views:
    """The views in X: a list or dict of them, a :class:`Views`, or one matrix, cut by ``widths`` if given."""
    if not _is_several_views(X):
        X = as_pandas(X)
        X = [X if has_index(X) else _as_view(X, "X")]
    views = X if isinstance(X, Views) else Views(X)
    if widths is None or views.widths == list(widths):
        return views
    if len(views.views) > 1 or views.names:
        if set(views.widths) - {0} <= set(widths) and (0 in views.widths or views.names):
            return views  # some are left out, and the model checks the rest
        raise InputError(f"views={list(widths)} does not match the widths given, {views.widths}.")
    if views.widths[0] != sum(widths):
        raise InputError(
            f"X has {views.widths[0]} features, but {model} is expecting {sum(widths)} features as input, "
            f"from views={list(widths)}."
        )
    [matrix], [names] = views.views, views.columns_by_view
    cuts = [slice(start, stop) for start, stop in pairwise(np.cumsum([0, *widths]))]
    parts = copy.copy(views)
    parts.schemas = None
    parts.views = [_sliced(matrix, np.s_[:, cut]) for cut in cuts]
    parts.columns_by_view = [names and names[cut] for cut in cuts]
    return parts


def matched_to(views: Views, **per_row: Any) -> list[Any]:
    """Labels, weights and the like, with those that have an index put in the views' row order."""
    leader = dict([views.indexed] if views.indexed else [])
    matched = matched_rows(leader | per_row)
    return [matched[name] for name in per_row]
