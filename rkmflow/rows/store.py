"""Rows of all views, in memory as far as the budget allows and on scratch disk beyond that."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Block, Matrix, stack
from rkmflow.rows.checks import absent_rows
from rkmflow.rows.lazy import BLOCK_BYTES
from rkmflow.rows.remote import RemoteChunk, RemoteView, spills_on_workers
from rkmflow.rows.view import StoredView, store
from rkmflow.runtime.budget import BLOCKS, Budget
from rkmflow.runtime.engine import Call, Held, Ref, Shipped
from rkmflow.runtime.workspace import Workspace

FEWEST_BLOCK_ROWS = 32
USUAL_BLOCK_ROWS = (4096, 2**17)
"""The range of a block's rows where memory is no limit. Taller blocks would only fill the budget."""
TILE_ROWS = 768


def _assembled(*arguments: Matrix) -> Block:
    """A block from chunks. The last argument lists, for each view, the part of each of its chunks."""
    chunks = iter(arguments[:-1])
    return [
        stack([chunk[rows] for rows, chunk in zip(parts, chunks, strict=False)]) for parts in arguments[-1]
    ]


def _applied(*arguments: Matrix) -> Matrix:
    *assembly, function, per_row = arguments
    return function(_assembled(*assembly), *per_row)


def _filled(block: Block, values: np.ndarray) -> Matrix:
    [rows] = block
    absent = absent_rows(rows)
    if not sparse.issparse(rows):
        return np.where(absent[:, None], values, rows)
    order = np.where(absent, rows.shape[0], np.arange(rows.shape[0]))
    return sparse.vstack([rows, sparse.csr_array(values[None])], format="csr")[order]


class RowStore:
    """Several views of the same rows."""

    def __init__(self, views: Sequence[StoredView]) -> None:
        self.views = list(views)

    @classmethod
    def of(cls, block: Block) -> "RowStore":
        return cls([StoredView(sparse.issparse(view), [view]) for view in block])

    def __len__(self) -> int:
        return self.views[0].shape[0]

    @property
    def widths(self) -> list[int]:
        return [view.shape[1] for view in self.views]

    @property
    def row_bytes(self) -> float:
        """The size of one row once it is in float64."""
        return sum((12 if view.sparse else 8) * view.entries for view in self.views)

    @property
    def spilled(self) -> bool:
        return any(view.spilled for view in self.views)

    @property
    def remote(self) -> bool:
        """Whether some view is on the workers only."""
        return any(view.remote for view in self.views)

    @property
    def present(self) -> np.ndarray | None:
        """Which rows have which views, of shape (rows, views); None if all have all."""
        if all(view.present is None for view in self.views):
            return None
        everywhere = np.ones(len(self), bool)
        return np.column_stack([everywhere if view.present is None else view.present for view in self.views])

    def read(self, rows: slice) -> Block:
        return [view.read(rows) for view in self.views]

    def take(self, rows: np.ndarray) -> Block:
        return [view.take(rows) for view in self.views]

    def only(self, views: Sequence[int]) -> "RowStore":
        """Some of the views, with no copy."""
        return RowStore([self.views[v] for v in views])

    def subset(self, rows: np.ndarray, workspace: Workspace) -> "RowStore":
        """A store of its own for some of the rows. Those that are on workers stay there."""
        return RowStore([view.subset(rows, workspace) for view in self.views])

    def collected(self) -> "RowStore":
        """The same rows, held by this process, so that they outlive a cluster."""
        return RowStore([view.collected() for view in self.views]) if self.remote else self

    def computed(
        self, function: Callable[..., Matrix], row_bytes: float, workspace: Workspace, *per_row: np.ndarray
    ) -> StoredView:
        """A new view, from ``function(block, *slices of per_row)`` on each block, made where the rows are."""

        def here(rows: slice) -> Matrix:
            return function(self.read(rows), *(array[rows] for array in per_row))

        # Rows from this process could not be sent again to make up for a lost chunk.
        remote = [view for view in self.views if isinstance(view, RemoteView)]
        if len(remote) < len(self.views):
            return store(here, len(self), row_bytes, workspace)
        widest = max(remote, key=lambda view: len(view.chunks))
        spans = [slice(*span) for span in pairwise(widest.bounds.tolist())]
        calls = [
            Call(_applied, *self._assembly(rows), function, [x[rows] for x in per_row]) for rows in spans
        ]
        spill = spills_on_workers(row_bytes * len(self), workspace.budget)
        head = here(slice(0, 1))
        sizes = np.diff(widest.bounds).tolist()
        chunks = [
            RemoteChunk(ref, (size, head.shape[1]), int(size * row_bytes))
            for ref, size in zip(widest.engine.derive(calls, spill), sizes, strict=True)
        ]
        return RemoteView(sparse.issparse(head), chunks, spill, workspace.budget)

    def filled(self, values: Sequence[np.ndarray], workspace: Workspace) -> "RowStore":
        """With ``values[v]`` in each row that lacks view v."""

        def whole(v: int) -> StoredView:
            alone = self.only([v])
            return alone.computed(partial(_filled, values=values[v]), alone.row_bytes, workspace)

        return RowStore([view if view.present is None else whole(v) for v, view in enumerate(self.views)])

    def block_limit(self, budget: Budget, columns: int = 1) -> int:
        """The most rows per block.

        A task holds two blocks, their prepared copies, vectors of ``columns`` columns and a few tiles.
        """
        per_row = 4 * self.row_bytes + 48 * columns

        def needs(rows: int) -> float:
            return per_row * rows + 24 * min(rows, TILE_ROWS) ** 2

        fewest = min(len(self), FEWEST_BLOCK_ROWS)
        budget.require(needs(fewest) * budget.threads / BLOCKS, "A block of rows this wide")
        size = int(np.clip(BLOCK_BYTES // max(self.row_bytes, 1), *USUAL_BLOCK_ROWS))
        while size > fewest and needs(size) > budget.total * BLOCKS / budget.threads:
            size = max(fewest, size * 7 // 8)
        return size

    def _assembly(self, rows: slice) -> tuple[list[Ref], list[list[slice | np.ndarray]]]:
        """The arguments from which :func:`_assembled` makes the block of these rows."""
        inputs = [view.inputs(rows) for view in self.views]
        return [ref for own in inputs for ref, _ in own], [[part for _, part in own] for own in inputs]

    def blocks(self, pieces: Sequence[slice]) -> Iterator[Ref]:
        """Refs to these slices of the rows. Workers put together those whose chunks they hold."""
        spilled = self.spilled
        if self.remote:
            return (Held(Call(_assembled, *self._assembly(rows)), spilled) for rows in pieces)
        return (Shipped(partial(self.read, rows), spilled) for rows in pieces)
