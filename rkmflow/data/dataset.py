"""What every loader returns: views of the same rows, and their labels."""

from __future__ import annotations

import copy
import hashlib
from dataclasses import InitVar, dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.advice import counted
from rkmflow.data import summary
from rkmflow.data.coded import CodedTable, DataView, has_columns, stays_on_disk
from rkmflow.data.fingerprints import all_hashes
from rkmflow.data.forms import check_view, present_rows, take_rows
from rkmflow.data.labels import (
    class_counts,
    match_labels,
    simple_array,
    unlabelled,
)
from rkmflow.data.layout import Layout
from rkmflow.data.targets import TARGETS, check_labels, check_new_labels, describe_labels
from rkmflow.data.wording import as_text
from rkmflow.errors import InputError
from rkmflow.estimator.target import ClassTarget
from rkmflow.rows import lazy

_PER_ROW = ("labels", "ids", "groups", "group_keys", "times", "weights")


class MissingDataset(InputError):
    """A named dataset is not installed. The message says where to get it and where to put it."""


@dataclass(eq=False, repr=False)
class Dataset:
    """Views of the same rows, with a label for each row.

    Parameters
    ----------
    views : list of (n, d_v) arrays
        NumPy arrays, SciPy sparse matrices, Dask arrays or pandas tables (which may hold text and gaps).
        A row that is blank throughout a view lacks that view.
    labels : (n,) or (n, targets) array, or None
        Classes or numbers. None when the rows are only to be predicted.
    name, label_name, id_name, group_name : str
        What summaries and messages call the data, and the columns that its labels, ids and groups came from.
    view_names : list of str or None
        The same for the views.
    scaling : str or list of str
        The scaling that suits these views, used unless the user asks for another.
    test : Dataset or None
        Held-out rows that take the place of a random split.
    notes : list of str
        Anything the user should know about how the data was read.
    ids : (n,) array or None
        The rows' own identifiers.
    rows : (n,) array or None
        Zero-based positions in the dataset these rows were taken from; see `row_numbers`.
    schema : Layout or None
        How the files were read, so that a new one can be read in the same way.
    groups : (n,) array or None
        Rows with the same value stay on one side of every split and fold.
    label_names : list of str or None
        The name of each column of the labels.
    target : "auto", "classes", "numbers", "counts", "labels" or "survival"
        What the labels are. "auto" becomes what they plainly are, and else "classes".
        With no labels it becomes "none".
    precomputed : list of int
        The views, counted from 0, that their file declares to be kernel matrices.
    times : (n,) array or None
        When each row was observed, as dates or as numbers that rise with time.
    time_stated : bool
        Whether the caller asked for splits by time. If not, they are made only if the rows are in time order.
    weights : (n,) array or None
        How much each row counts, in fits and scores.
    time_name, weight_name : str or None
        The columns that those came from.
    left_out : dict
        The columns of the data that are no features, apart from the label, each with the reason.
    groups_settled : bool
        Whether `rkmflow.data.splitting.grouped` has already joined groups, ids and copied rows.
    training : bool
        False for rows to test on, which may be too few to tell classes from measurements.

    Examples
    --------
    >>> Dataset([np.eye(4), np.ones((4, 2))], ["a", "b", "a", "b"]).widths
    [4, 2]
    """

    views: list[DataView]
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
    schema: Layout | None = None
    training: InitVar[bool] = True
    groups: np.ndarray | None = None
    group_name: str | None = None
    target: str = "auto"
    groups_settled: bool = False
    precomputed: list[int] = field(default_factory=list)
    times: np.ndarray | None = None
    time_name: str | None = None
    time_stated: bool = True
    weights: np.ndarray | None = None
    weight_name: str | None = None
    label_names: list[str] | None = None
    left_out: dict[str, str] = field(default_factory=dict)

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
        self._hashed: tuple[list[DataView], np.ndarray] | None = None
        self.group_keys: np.ndarray | None = None
        """The user's own name for each row's group, once ``groups`` are codes."""
        self._set_target(self.target, training)
        self.ids = None if self.ids is None else np.asarray(self.ids)
        self.groups = None if self.groups is None else _check_groups(self.groups, self.name)
        self.times = None if self.times is None else _check_times(self.times, self.name)
        self.weights = (
            None if self.weights is None else _check_weights(self.weights, self.weight_name, self.name)
        )
        for what in _PER_ROW:
            values = getattr(self, what)
            if values is not None and len(values) != self.n_rows:
                raise InputError(
                    f"{self.name} has {self.n_rows} rows but {len(values)} {what}. Give one for each row."
                )

    def _set_target(self, target: str, training: bool) -> None:
        if target not in TARGETS:
            raise InputError(f"The target must be one of {', '.join(TARGETS)}, not {target!r}.")
        where = f"in '{self.label_name}' of {self.name}" if self.label_name else f"of {self.name}"
        if self.labels is None:
            self.target = "none"
            return
        if np.ndim(self.labels) == 2 and np.shape(self.labels)[0] == 1 < self.n_rows:
            self.labels = np.ravel(self.labels)
        if training or target in ("auto", "none"):
            self.labels, self.target = check_labels(self.labels, where, target, self.label_names or ())
        else:
            self.labels = check_new_labels(self.labels, where, target)
            self.target = target
        if self.test is not None and self.test.labels is not None:
            self.test = test = copy.copy(self.test)
            test._set_target(self.target, training=False)
            if self.has_classes:
                test.labels = match_labels(np.asarray(test.labels), self.classes(), test.name)

    def with_target(self, target: str) -> Dataset:
        """The same data with its labels taken as another kind of target, if they can be.

        >>> Dataset([np.eye(3)], [1, 2, 2]).with_target("numbers").labels
        array([1., 2., 2.])
        """
        if target in (self.target, "auto", "none"):
            return self
        other = copy.copy(self)
        other._set_target(target, training=True)
        return other

    @property
    def has_classes(self) -> bool:
        return self.target == ClassTarget.kind

    def classes(self) -> np.ndarray:
        """The distinct labels, sorted."""
        return class_counts(np.asarray(self.labels))[0]

    @property
    def row_hashes(self) -> np.ndarray:
        """64 bits for each row's exact features."""
        return self._hashes()[:, 0]

    @property
    def view_hashes(self) -> np.ndarray:
        """64 bits for each row's rounded features in each view, with shape (n, views)."""
        return self._hashes()[:, 1:]

    def _hashes(self) -> np.ndarray:
        """Both kinds of hash, which take one pass and are then remembered."""
        if (hashes := self._known_hashes()) is None:
            hashes = all_hashes(self.views)
            self._hashed = (list(self.views), hashes)
        return hashes

    def _known_hashes(self) -> np.ndarray | None:
        if self._hashed is None or list(map(id, self._hashed[0])) != list(map(id, self.views)):
            return None
        return self._hashed[1]

    @property
    def split_times(self) -> np.ndarray | None:
        """The times, if splits and folds are to train on the past."""
        return self.times if self.time_stated else None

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

    def take(self, rows: ArrayLike) -> Dataset:
        """The rows at these ascending positions. Lazy views stay lazy."""
        rows = np.asarray(rows)
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        if len(rows) and (rows[0] < 0 or rows[-1] >= self.n_rows or (rows[1:] < rows[:-1]).any()):
            raise InputError(f"Rows must be given in ascending order, from 0 to {self.n_rows - 1}.")
        part = copy.copy(self)
        part.views = [take_rows(view, rows) for view in self.views]
        for name in _PER_ROW:
            if (values := getattr(self, name)) is not None:
                setattr(part, name, np.asarray(values)[rows])
        part.rows = rows if self.rows is None else self.rows[rows]
        part.test = None
        hashes = self._known_hashes()
        part._hashed = None if hashes is None else (list(part.views), hashes[rows])
        return part

    def persisted(self, memory: str | float = "auto") -> Dataset:
        """The same data with each view that is in a file read once onto scratch disk, for later passes."""
        from rkmflow.rows.persist import persist

        other = copy.copy(self)
        other.views = [
            replace(view, cells=persist(view.cells, memory))
            if isinstance(view, CodedTable)
            else persist(view, memory)
            for view in self.views
        ]
        other.test = self.test and self.test.persisted(memory)
        return other

    def presence(self) -> np.ndarray:
        """Which rows have which views, with shape (n, views). A row lacks a view that is blank throughout.

        >>> Dataset([np.ones((2, 1)), [[1.0], [np.nan]]], None).presence().tolist()
        [[True, True], [True, False]]
        """
        return np.column_stack([present_rows(view) for view in self.views])

    def describe(self) -> str:
        """What was understood, for the user to check before anything is trained."""
        lines = [f"{self.name}: {self.n_rows} rows, {counted(len(self.views), 'view')}"]
        lines += [f"{self.title(v)}: {summary.of_view(view)}" for v, view in enumerate(self.views)]
        if len(self.views) > 1 and not any(map(stays_on_disk, self.views)):
            names = self.view_names or [self.title(v) for v in range(len(self.views))]
            lines += summary.of_presence(self.presence(), names, self.row_numbers, self.ids)
        source = f" ({self.label_name})" if self.label_name and self.labels is not None else ""
        lines.append(f"labels{source}: {describe_labels(self.labels, self.target)}")
        if self.test is not None:
            lines.append(f"test rows: {self.test.n_rows}, from {self.test.name}")
        return "\n  ".join([*lines, *self.notes])

    def checksum(self) -> str:
        """SHA-256 of the content. It does not depend on block sizes, paths or the process."""
        digest = hashlib.sha256()
        for view in self.views:
            digest.update(repr((*map(int, view.shape), lazy.is_sparse(view))).encode())
            if has_columns(view):
                digest.update(repr([str(name) for name in view.columns]).encode())
        digest.update(self.row_hashes.astype("<u8").tobytes())
        if self.labels is not None and self.has_classes:
            classes = self.classes()
            digest.update(repr(classes.tolist()).encode())
            digest.update(np.searchsorted(classes, self.labels).astype("<i4").tobytes())
        elif self.labels is not None:
            digest.update(self.labels.astype("<f8").tobytes())
        if self.groups is not None:
            digest.update(np.unique(self.groups, return_inverse=True)[1].astype("<i8").tobytes())
        for values in (self.split_times, self.weights):
            if values is not None:
                digest.update(values.astype("<f8").tobytes())
        if self.test is not None:
            digest.update(self.test.checksum().encode())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {self.n_rows} rows, widths {self.widths}>"


def _check_groups(values: ArrayLike, name: str) -> np.ndarray:
    """One value for each row. A row with none is a group of its own."""
    groups = simple_array(values)
    if groups.ndim != 1:
        raise InputError(f"The groups of {name} have shape {groups.shape}. Give one value for each row.")
    if len(gaps := np.flatnonzero(unlabelled(groups))):
        groups = np.array([as_text(value) for value in groups.tolist()], object)
        groups[gaps] = [f"row {row + 1} of {name}" for row in gaps]
        return groups.astype(str)
    return groups


def _check_times(values: ArrayLike, name: str) -> np.ndarray:
    """One number for each row, with NaN for a blank. Dates become seconds."""
    times = np.asarray(values)
    if times.dtype.kind == "M":
        times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if times.ndim != 1 or times.dtype.kind not in "iuf":
        raise InputError(f"The times of {name} must be one date or number for each row.")
    return times.astype(np.float64)


def _check_weights(values: ArrayLike, column: str | None, name: str) -> np.ndarray:
    where = f"The weights in '{column}' of {name}" if column else f"The weights of {name}"
    weights = np.asarray(values)
    if weights.ndim != 1 or weights.dtype.kind not in "biuf":
        raise InputError(f"{where} must be one number for each row.")
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise InputError(
            f"{where} must be numbers from 0 upwards, but row {bad[0] + 1} has {weights[bad[0]]:g}. "
            "Correct it, or give 0 to leave a row out."
        )
    if not weights.any():
        raise InputError(f"{where} are all zero. Give some rows a weight above 0.")
    return weights.astype(np.float64)
