"""What every loader returns: views of the same rows, and their labels."""

from __future__ import annotations

import copy
import hashlib
from dataclasses import InitVar, dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from rkmflow.data.coded import CodedTable, stays_on_disk
from rkmflow.data.labels import check_labels, class_counts
from rkmflow.errors import InputError
from rkmflow.rows import lazy

_CLASSES_SHOWN = 20


class MissingDataset(InputError):
    """A named dataset is not installed. The message says where to get it and where to put it."""


@dataclass(eq=False, repr=False)
class Dataset:
    """Views of the same rows, with one class label for each row.

    Parameters
    ----------
    views : list of (n, d_v) arrays
        NumPy arrays, SciPy sparse matrices, Dask arrays or pandas tables (which may hold text and gaps).
    labels : (n,) array or None
        None when the rows are only to be predicted.
    scaling : str or list of str
        The scaling that suits these views, used unless the user asks for another.
    test : Dataset or None
        Held-out rows that take the place of a random split.
    notes : list of str
        Anything the user should know about how the data was read.
    ids : (n,) array or None
        The rows' own identifiers, from the column ``id_name``.
    rows : (n,) array or None
        Zero-based positions in the dataset these rows were taken from; see `row_numbers`.
    schema : dict or None
        Plain data from which the loader can read a new file in the same way.
    groups : (n,) array or None
        Rows with the same value stay on one side of every split and fold. From the column ``group_name``.
    target : "classes" or "numbers"
        What the labels are. Numbers have shape (n,) or (n, targets).
    training : bool
        False for rows to test on, which may be too few to tell classes from measurements.

    Examples
    --------
    >>> Dataset([np.eye(4), np.ones((4, 2))], ["a", "b", "a", "b"]).widths
    [4, 2]
    """

    views: list[Any]
    labels: np.ndarray | None
    name: str = "data"
    view_names: list[str] | None = None
    label_name: str | None = None
    scaling: str | list[str] = "standard"
    test: Dataset | None = None
    notes: list[str] = field(default_factory=list)
    ids: np.ndarray | None = None
    id_name: str | None = None
    rows: np.ndarray | None = None
    schema: dict[str, Any] | None = None
    training: InitVar[bool] = True
    groups: np.ndarray | None = None
    group_name: str | None = None
    target: str = "classes"

    def __post_init__(self, training: bool) -> None:
        given = [self.views] if hasattr(self.views, "shape") else list(self.views)
        if not given:
            raise InputError(f"{self.name} has no views. Give at least one array of rows.")
        if self.view_names is not None and len(self.view_names) != len(given):
            raise InputError(f"{self.name} has {len(given)} views but {len(self.view_names)} view names.")
        self.views = [check_view(view, self.title(v)) for v, view in enumerate(given)]
        if not self.n_rows:
            raise InputError(f"{self.name} has no rows.")
        for v, view in enumerate(self.views):
            if view.shape[0] != self.n_rows:
                raise InputError(
                    f"In {self.name}, {self.title(v)} has {view.shape[0]} rows but {self.title(0)} has "
                    f"{self.n_rows}. Every view needs one row for each sample."
                )
        if self.labels is not None:
            where = f"in '{self.label_name}' of {self.name}" if self.label_name else f"of {self.name}"
            self.labels = check_labels(self.labels, where, training=training)
        if self.ids is not None:
            self.ids = np.asarray(self.ids)
        for what, values in (("labels", self.labels), ("ids", self.ids)):
            if values is not None and len(values) != self.n_rows:
                raise InputError(
                    f"{self.name} has {self.n_rows} rows but {len(values)} {what}. Give one for each row."
                )

    @property
    def n_rows(self) -> int:
        return int(self.views[0].shape[0])

    @property
    def widths(self) -> list[int]:
        """Columns in each view as read, before any encoding."""
        return [int(view.shape[1]) for view in self.views]

    @property
    def row_numbers(self) -> np.ndarray:
        """Each row's zero-based position in the data as loaded."""
        return np.arange(self.n_rows) if self.rows is None else self.rows

    def title(self, v: int) -> str:
        """How messages name view ``v`` (zero-based)."""
        return f"view {v + 1} ({self.view_names[v]})" if self.view_names else f"view {v + 1}"

    def take(self, rows: Any) -> Dataset:
        """The rows at these ascending positions. Lazy views stay lazy."""
        rows = np.asarray(rows)
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        if len(rows) and (rows[0] < 0 or rows[-1] >= self.n_rows or (rows[1:] < rows[:-1]).any()):
            raise InputError(f"Rows must be given in ascending order, from 0 to {self.n_rows - 1}.")
        part = copy.copy(self)
        part.views = [_take(view, rows) for view in self.views]
        part.labels = None if self.labels is None else self.labels[rows]
        part.ids = None if self.ids is None else self.ids[rows]
        part.groups = None if self.groups is None else np.asarray(self.groups)[rows]
        part.rows = rows if self.rows is None else self.rows[rows]
        part.test = None
        return part

    def describe(self) -> str:
        """What was understood, for the user to check before anything is trained."""
        count = len(self.views)
        lines = [f"{self.name}: {self.n_rows} rows, {count} view{'s' * (count > 1)}"]
        for v, view in enumerate(self.views):
            kind = ", sparse" if lazy.is_sparse(view) else ", read in blocks" if stays_on_disk(view) else ""
            lines.append(f"{self.title(v)}: {view.shape[1]} column{'s' * (view.shape[1] > 1)}{kind}")
        if self.labels is None:
            lines.append("labels: none")
        else:
            classes, counts = class_counts(self.labels)
            shown = [f"{name}: {size}" for name, size in zip(classes[:_CLASSES_SHOWN], counts, strict=False)]
            shown += ["..."] * (len(classes) > _CLASSES_SHOWN)
            source = f" ({self.label_name})" if self.label_name else ""
            lines.append(
                f"labels{source}: {len(classes)} class{'es' * (len(classes) > 1)}; {', '.join(shown)}"
            )
        if self.test is not None:
            lines.append(f"test rows: {self.test.n_rows}, from {self.test.name}")
        return "\n  ".join([*lines, *self.notes])

    def checksum(self) -> str:
        """SHA-256 of the content. It does not depend on block sizes, paths or the process."""
        digest = hashlib.sha256()
        for view in self.views:
            digest.update(repr(tuple(map(int, view.shape))).encode())
            for piece in _content(view):
                digest.update(np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data)
        if self.labels is not None:
            classes, _ = class_counts(self.labels)
            digest.update(repr(classes.tolist()).encode())
            for piece in lazy.blocks(self.labels[:, None]):
                digest.update(np.searchsorted(classes, piece).astype("<i4").tobytes())
        if self.test is not None:
            digest.update(self.test.checksum().encode())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {self.n_rows} rows, widths {self.widths}>"


def check_view(view: Any, title: str) -> Any:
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


def _take(view: Any, rows: np.ndarray) -> Any:
    if isinstance(view, CodedTable):
        return view.take(rows)
    if lazy.is_lazy(view):
        return lazy.take_rows(view, rows)
    return view.iloc[rows] if lazy.is_table(view) else view[rows]


def _content(view: Any) -> Any:
    if isinstance(view, CodedTable):
        return chain(map(np.array, (view.columns, *view.texts.values())), lazy.blocks(view.cells))
    if lazy.is_table(view):
        from pandas.util import hash_pandas_object

        names = np.array([str(name) for name in view.columns])
        return [names, hash_pandas_object(view, index=False).to_numpy()]
    if lazy.is_sparse(view):
        view = view if view.has_sorted_indices else view.sorted_indices()
        return [view.indptr.astype(np.int64), view.indices.astype(np.int64), view.data]
    return lazy.blocks(view)
