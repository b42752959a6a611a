"""Checked training data, as a model receives it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.labels import encode
from rkmflow.rows.blocks import Block, ViewSummary, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.engine import Call
from rkmflow.runtime.workspace import Workspace


def as_float(block: Block) -> Block:
    return [view.astype(np.float64, copy=False) for view in block]


def _on_block(block: Block, function: Callable[..., Any], *per_row: np.ndarray) -> Any:
    return function(as_float(block), *per_row)


@dataclass(eq=False)
class TrainingData:
    rows: RowStore
    classes: np.ndarray
    labels: np.ndarray
    """Each row's place in ``classes``."""
    sample_weight: np.ndarray
    """The user's weights, all positive: rows of weight zero are gone."""
    weights: np.ndarray
    """``sample_weight`` times the class weights. These are the ones to train with."""
    workspace: Workspace
    seed: int
    summaries: dict[int, ViewSummary] = field(default_factory=dict)
    groups: np.ndarray | None = None
    """Rows of one group belong on the same side of a split."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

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
        if view not in self.summaries:
            summary = self.rows.views[view].summary(self.sample_weight, self.workspace, self.seed)
            if not np.isfinite(summary.variance.sum()):
                raise InputError(f"view {view + 1} has values too large to square. Scale it down.")
            self.summaries[view] = summary
        return self.summaries[view]

    def subset(self, rows: np.ndarray) -> "TrainingData":
        """Some of the rows. Classes that have none are left out."""
        classes, labels = encode(self.classes[self.labels[rows]])
        return replace(
            self,
            rows=self.rows.subset(rows, self.workspace),
            classes=classes,
            labels=labels,
            sample_weight=self.sample_weight[rows],
            weights=self.weights[rows],
            summaries={},
            groups=None if self.groups is None else self.groups[rows],
        )
