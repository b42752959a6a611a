"""Rows of all views, in memory as far as the budget allows and on scratch disk beyond that."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Block, Matrix, ViewSummary, spans
from rkmflow.runtime.budget import BLOCKS, Budget
from rkmflow.runtime.engine import Call, Shipped
from rkmflow.runtime.scratch import Spilled, fetch, spill_if
from rkmflow.runtime.workspace import Workspace

CHUNK_BYTES = 2**22
SAMPLE_ROWS = 500


def matrix_bytes(matrix: Matrix) -> int:
    return matrix.data.nbytes + matrix.indices.nbytes if sparse.issparse(matrix) else matrix.nbytes


def stack(pieces: Sequence[Matrix]) -> Matrix:
    if len(pieces) == 1:
        return pieces[0]
    return sparse.vstack(pieces, format="csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)


def chunk_rows(row_bytes: float, budget: Budget) -> int:
    return max(1, int(min(CHUNK_BYTES, budget.per_task / 4) // max(row_bytes, 1)))


def must_spill(owner: object, nbytes: float, budget: Budget) -> bool:
    """Rows leave a third of what is free for tiles and the preconditioner."""
    return nbytes > budget.room * 2 / 3 or not budget.claim(owner, nbytes)


class StoredView:
    """One view as chunks of whole rows."""

    def __init__(self, is_sparse: bool, chunks: Sequence[Any] = ()) -> None:
        self.sparse, self.chunks = is_sparse, list(chunks)

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.cumsum([0, *(chunk.shape[0] for chunk in self.chunks)])

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.bounds[-1]), self.chunks[0].shape[1]

    @cached_property
    def nbytes(self) -> int:
        return sum(map(matrix_bytes, self.chunks))

    @property
    def entries(self) -> float:
        """Stored values per row."""
        return self.nbytes / 12 / self.shape[0] if self.sparse else self.shape[1]

    @property
    def spilled(self) -> bool:
        return any(isinstance(chunk, Spilled) for chunk in self.chunks)

    def read(self, rows: slice) -> Matrix:
        first = np.searchsorted(self.bounds, rows.start, side="right") - 1
        last = np.searchsorted(self.bounds, rows.stop, side="left")
        starts = self.bounds[first:last]
        pieces = zip(self.chunks[first:last], starts, strict=True)
        return stack([chunk[max(rows.start - start, 0) : rows.stop - start] for chunk, start in pieces])

    def take(self, rows: np.ndarray) -> Matrix:
        """The given rows, in the given order."""
        if len(self.chunks) == 1:
            return fetch(self.chunks[0])[rows]
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        cuts = np.searchsorted(ascending, self.bounds)
        pieces = []
        for c in np.flatnonzero(np.diff(cuts)):
            wanted = ascending[cuts[c] : cuts[c + 1]] - self.bounds[c]
            pieces.append(self.chunks[c][wanted[0] : wanted[-1] + 1][wanted - wanted[0]])
        taken = stack(pieces)
        return taken if np.array_equal(rows, ascending) else taken[np.argsort(order)]

    def summary(self, weights: np.ndarray, workspace: Workspace, seed: int) -> ViewSummary:
        """Weighted means and variances, merged from each chunk's own (Chan et al.)."""
        size = chunk_rows(8 * self.entries, workspace.budget)
        calls = (
            Call(_moments, [Shipped(partial(self.read, rows))], weights[rows])
            for rows in spans(self.shape[0], size)
        )
        total, mean, squares = 0.0, np.zeros(self.shape[1]), np.zeros(self.shape[1])
        for mass, own_mean, own_squares in workspace.local.run(calls, wave=16):
            step = own_mean - mean
            mean += step * (mass / (total + mass))
            squares += own_squares + step * (step * (total * mass / (total + mass)))
            total += mass

        def sample() -> Matrix:
            return self.take(sample_rows(self.shape[0], SAMPLE_ROWS, seed)).astype(np.float64)

        return ViewSummary(mean, squares / total, self.sparse, sample)


def sample_rows(count: int, size: int, seed: int) -> np.ndarray:
    """A seeded sample of ``range(count)``, ascending."""
    if size >= count:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, size, replace=False))


@np.errstate(over="ignore", invalid="ignore")
def _moments(rows: Matrix, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    mass = weights.sum()
    if sparse.issparse(rows):
        mean = weights @ rows / mass
        each = np.repeat(weights, np.diff(rows.indptr))
        stored = np.bincount(rows.indices, each, len(mean))
        squares = np.bincount(rows.indices, each * (rows.data - mean[rows.indices]) ** 2, len(mean))
        full = np.bincount(rows.indices, minlength=len(mean)) == rows.shape[0]
        return mass, mean, squares + np.where(full, 0, np.maximum(mass - stored, 0)) * mean**2
    # Measured from the first row, a constant column has a variance of exactly zero.
    first = rows[0].astype(np.float64)
    offsets = rows - first
    shift = weights @ offsets / mass
    offsets -= shift
    return mass, first + shift, weights @ np.square(offsets, out=offsets)


def store(read: Callable[[slice], Matrix], count: int, row_bytes: float, workspace: Workspace) -> StoredView:
    """A copy of ``count`` rows, which are read in chunks.

    Dense rows that stay in memory become one array, so that reading a block of them copies nothing.
    """
    view = StoredView(False)
    spill = must_spill(view, row_bytes * count, workspace.budget)
    first, *rest = spans(count, chunk_rows(row_bytes, workspace.budget))
    head = read(first)
    view.sparse = sparse.issparse(head)
    if spill or view.sparse:
        calls = (Call(lambda rows: spill_if(read(rows), spill), [], rows) for rows in rest)
        view.chunks = [spill_if(head, spill), *workspace.local.run(calls)]
        return view
    whole = np.empty((count, head.shape[1]), head.dtype)
    whole[first] = head
    for _ in workspace.local.run(
        Call(lambda rows: np.copyto(whole[rows], read(rows)), [], rows) for rows in rest
    ):
        pass
    view.chunks = [whole]
    return view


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

    def read(self, rows: slice) -> Block:
        return [view.read(rows) for view in self.views]

    def take(self, rows: np.ndarray) -> Block:
        return [view.take(rows) for view in self.views]

    def subset(self, rows: np.ndarray, workspace: Workspace) -> "RowStore":
        """A store of its own for some of the rows."""

        def part_of(view: StoredView) -> StoredView:
            return store(lambda i: view.take(rows[i]), len(rows), view.nbytes / len(self), workspace)

        return RowStore([part_of(view) for view in self.views])

    def block_limit(self, budget: Budget, columns: int = 1) -> int:
        """The most rows per block when a task holds two blocks, their prepared copies, vectors of
        ``columns`` columns and a few tiles."""
        per_row = 4 * self.row_bytes + 48 * columns

        def needs(rows: int) -> float:
            return per_row * rows + 24 * min(rows, 768) ** 2

        fewest = min(len(self), 32)
        budget.require(needs(fewest) * budget.threads / BLOCKS, "A block of rows this wide")
        size = 2**17
        while size > fewest and needs(size) > budget.total * BLOCKS / budget.threads:
            size = max(fewest, size * 7 // 8)
        return size

    def blocks(self, pieces: Sequence[slice]) -> Iterator[Shipped]:
        spilled = self.spilled
        return (Shipped(partial(self.read, rows), spilled) for rows in pieces)
