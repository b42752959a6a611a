"""Checked training data, as a model receives it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.layout import TrainingLayout
from rkmflow.estimator.target import ClassTarget, Target
from rkmflow.kernels.summed import SummedKernel
from rkmflow.rows.blocks import Block, ViewSummary, spans
from rkmflow.rows.duplicates import Columns, HashedRows, find_copies
from rkmflow.rows.folds import Fold, hold_out, make_folds, stratified_sample
from rkmflow.rows.forward import forward_folds, latest_rows
from rkmflow.rows.hashes import ABSENT, rounded_hashes
from rkmflow.rows.schema import Schema
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.engine import Call
from rkmflow.runtime.workspace import Workspace

RESERVING_ROWS = 8000
"""With more rows than this, a learned kernel loses next to nothing if some are kept from it."""
RESERVED_SHARE = 0.2
MOST_RESERVED = 10_000
SCHEMA_ROWS = 2048
SCHEMA_BYTES = 20e6
"""The kinds of a bare array's columns are told from a sample of up to this size."""


def as_float(block: Block) -> Block:
    return [view.astype(np.float64, copy=False) for view in block]


def _view_hashes(without: Columns, block: Block) -> np.ndarray:
    return np.column_stack([rounded_hashes(view, without.get(v, ())) for v, view in enumerate(block)])


def _on_block(block: Block, function: Callable[..., Any], *per_row: np.ndarray) -> Any:
    return function(as_float(block), *per_row)


class Queries(NamedTuple):
    """Checked rows to predict, stored as the training rows are."""

    rows: RowStore
    workspace: Workspace
    present: np.ndarray | None = None
    """Shape (n, views): which views each row really has, or None if all have all."""


@dataclass(eq=False)
class TrainingData:
    """The rows, outcomes and weights that :meth:`Model.learn` receives.

    Attributes
    ----------
    target : Target
        The outcomes. For a classifier, ``labels``, ``classes`` and ``n_classes`` are short for the target's.
    sample_weight : ndarray of shape (n,)
        The user's weights, all positive: rows of weight zero are gone.
    weights : ndarray of shape (n,)
        ``sample_weight`` times the class weights. These are the ones to train with.
    seed : int
        The source of all randomness.
    present : ndarray of shape (n, views) or None
        Which views each row really has, if some are missing. Those hold their view's mean.
    times : ndarray of shape (n,) or None
        When each row was observed, if :meth:`folds` and :meth:`hold_out` are to train on the past.

    Examples
    --------
    >>> from rkmflow import MvRKM
    >>> data = MvRKM().read_training([np.eye(3), np.ones((3, 2))], ["b", "a", "b"])
    >>> len(data), data.widths, data.labels.tolist()
    (3, [3, 2], [1, 0, 1])
    """

    rows: RowStore
    target: Target
    sample_weight: np.ndarray
    weights: np.ndarray
    workspace: Workspace
    seed: int
    layout: TrainingLayout | None = None
    """The views as the caller gave them. None in a subset."""
    known_schemas: list[Schema | None] | None = None
    summaries: dict[int, ViewSummary] = field(default_factory=dict)
    settled_kernel: SummedKernel | None = None
    """The kernel to use as it is, in a fit that only serves to get held-out values."""
    known_held_out: tuple[np.ndarray, np.ndarray] | None = None
    """The rows and held-out values of the model about to be fitted, if choosing it has found them."""
    present: np.ndarray | None = None
    given_widths: list[int] = field(default_factory=list)
    """Beside ``present``, the views' widths before any were joined."""
    known_groups: np.ndarray | None = None
    groups_are_known: bool = False
    """False until the caller has given groups, or the rows have been searched for copies."""
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.target)

    @property
    def _class_target(self) -> ClassTarget:
        if not isinstance(self.target, ClassTarget):
            raise InputError("This model or weighting scheme needs classes, and the target has none.")
        return self.target

    @property
    def classes(self) -> np.ndarray:
        """The sorted labels."""
        return self._class_target.classes

    @property
    def labels(self) -> np.ndarray:
        """Each row's place in ``classes``."""
        return self._class_target.labels

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def groups(self) -> np.ndarray | None:
        """Rows of one group belong on one side of a split: the caller's groups, or else copied rows."""
        self.settle_groups()
        return self.known_groups

    @groups.setter
    def groups(self, groups: np.ndarray | None) -> None:
        self.known_groups, self.groups_are_known = groups, True

    def settle_groups(self) -> None:
        """Search for copied rows now, unless the groups are known."""
        if not self.groups_are_known:
            is_measured = self._required_classes is None and self.target.n_columns > 0
            labels = self.target.matrix() if is_measured else self.target.strata
            self.groups = find_copies(
                HashedRows(self._hashes({}), labels, self.rows.take, self._hashes)
            ).groups

    def _hashes(self, without: Columns) -> np.ndarray:
        """Each row's hash in each view, with some columns left out."""
        hashes = np.concatenate(list(self.map_blocks(partial(_view_hashes, without))))
        if self.present is not None and self.present.shape == hashes.shape:  # or the views were joined
            hashes[~self.present] = ABSENT
        return hashes

    @property
    def _required_classes(self) -> np.ndarray | None:
        """The codes that every training set must hold."""
        return self.target.strata if self.target.needs_every_stratum else None

    @property
    def schema(self) -> list[Schema]:
        """What each view's columns hold. A view that came with no schema gets one here, once."""
        known = self.known_schemas or [None] * len(self.widths)
        schemas = [own or self._schema_from_values(view) for view, own in enumerate(known)]
        self.known_schemas = list(schemas)
        return schemas

    def _schema_from_values(self, view: int) -> Schema:
        rows = self.rows.only([view])
        room = min(SCHEMA_BYTES, self.memory / 8)
        count = int(np.clip(room / max(rows.row_bytes, 1), 64, SCHEMA_ROWS))
        [sample] = rows.take(sample_rows(len(self), count, self.seed))
        return Schema.of_array(sample)

    @cached_property
    def reserved(self) -> np.ndarray | None:
        """On large data, a mask of the rows that no kernel is learned on, so that they can test it."""
        if len(self) <= RESERVING_ROWS:
            return None
        try:
            return self.hold_out(min(RESERVED_SHARE, MOST_RESERVED / len(self)))
        except InputError:
            return None

    @property
    def threads(self) -> int:
        """How many threads a model may start for itself."""
        return self.workspace.local.threads

    def folds(self, count: int = 5, seed: int | None = None) -> list[Fold]:
        """Seeded (training rows, test rows) that keep groups whole and train on every class.

        With ``times``, each tests one of the later periods and trains on the rows before it.
        """
        if self.times is not None and (forward := forward_folds(self.times, count, self._required_classes)):
            return forward
        return make_folds(self.target.strata, count, self.seed if seed is None else seed, self.groups)

    def hold_out(self, fraction: float) -> np.ndarray:
        """A seeded mask of about this share of the rows, in whole groups, that leaves every class a row.

        With ``times``, they are the latest rows.
        """
        if (
            self.times is not None
            and (latest := latest_rows(self.times, fraction, self._required_classes)).any()
        ):
            return latest
        return hold_out(self.target.strata, fraction, self.seed, self.groups)

    def sample(self, size: int, least: int = 2) -> np.ndarray:
        """About ``size`` seeded row numbers, ascending, with ``least`` of every class that has so many."""
        return stratified_sample(self.target.strata, size, self.seed, least)

    @property
    def widths(self) -> list[int]:
        """Each view's number of columns."""
        return self.rows.widths

    @property
    def memory(self) -> int:
        """The budget, in bytes."""
        return self.workspace.budget.total

    def require_memory(self, nbytes: float, what: str, remedy: str = "") -> None:
        """Raise :class:`BudgetError` unless ``nbytes`` fit in the budget."""
        self.workspace.budget.require(nbytes, what, remedy)

    def take(self, rows: np.ndarray | None = None) -> Block:
        """Some rows, by default all, in memory: one float64 array or CSR matrix per view."""
        count = len(self) if rows is None else len(rows)
        self.require_memory(count * self.rows.row_bytes, f"Holding {count:,} rows in memory")
        return as_float(self.rows.read(slice(0, count)) if rows is None else self.rows.take(rows))

    def map_blocks(
        self, function: Callable[..., Any], *per_row: np.ndarray, columns: int = 1
    ) -> Iterator[Any]:
        """``function(views, *slices of per_row)`` on each block of rows, as Dask tasks, in order.

        ``columns`` is the width of the widest array that the function makes from a block.
        """
        size = min(self.rows.block_limit(self.workspace.budget, columns), 16384)
        pieces = spans(len(self), size)
        calls = (
            Call(_on_block, [block], function, *(array[rows] for array in per_row))
            for rows, block in zip(pieces, self.rows.blocks(pieces), strict=True)
        )
        return self.workspace.engine.run(calls, wave=2)

    def summary(self, view: int) -> ViewSummary:
        """One view's weighted moments, and a sample of its rows."""
        if view not in self.summaries:
            summary = self.rows.views[view].summary(self.sample_weight, self.workspace, self.seed)
            if not np.isfinite(summary.variance.sum()):
                raise InputError(f"view {view + 1} has values too large to square. Scale it down.")
            self.summaries[view] = summary
        return self.summaries[view]

    def subset(self, rows: np.ndarray) -> "TrainingData":
        """Some of the rows. Classes that have none are left out."""
        target = self.target.take(rows).for_training()
        return replace(
            self,
            rows=self.rows.subset(rows, self.workspace),
            target=target,
            sample_weight=self.sample_weight[rows],
            weights=self.weights[rows],
            layout=None,
            summaries={},
            settled_kernel=None,
            known_held_out=None,
            present=None if self.present is None else self.present[rows],
            times=None if self.times is None else self.times[rows],
            known_groups=None if self.known_groups is None else self.known_groups[rows],
        )

    def queries(self, rows: np.ndarray | None = None) -> Queries:
        """Some of the rows, by default all, to be predicted."""
        if rows is None:
            return Queries(self.rows, self.workspace, self.present)
        present = None if self.present is None else self.present[rows]
        return Queries(self.rows.subset(rows, self.workspace), self.workspace, present)
