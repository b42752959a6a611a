"""One view as chunks of whole rows: in memory, on scratch disk, or on the workers of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import islice, pairwise
from typing import TypeAlias

import numpy as np
from scipy import sparse

from rkmflow.rows import lazy
from rkmflow.rows.blocks import Matrix, ViewSummary, matrix_bytes, stack
from rkmflow.rows.moments import Moments, block_moments
from rkmflow.runtime.budget import Budget
from rkmflow.runtime.engine import Call, Ref, Shipped
from rkmflow.runtime.scratch import Spilled, fetch, spill_if
from rkmflow.runtime.workspace import Workspace

CHUNK_BYTES = 2**21
"""Small enough for any budget. It is fixed, so that sums over chunks follow neither budget nor threads."""
SAMPLE_ROWS = 500
ROOM_SHARE = 2 / 3
"""Of what the budget has left, for rows. The rest is for tiles and the preconditioner."""

Piece: TypeAlias = tuple[int, slice | np.ndarray]
"""A chunk's number, and some of its rows."""


def chunk_spans(count: int, row_bytes: float) -> list[slice]:
    step = max(1, int(CHUNK_BYTES // max(row_bytes, 1)))
    return [slice(*span) for span in pairwise(lazy.even_bounds(count, step))]


def must_spill(owner: object, nbytes: float, budget: Budget) -> bool:
    """Whether rows of this size go to scratch disk. If not, their memory is claimed for the ``owner``."""
    return nbytes > ROOM_SHARE * budget.room or not budget.claim(owner, nbytes)


def sample_rows(count: int, size: int, seed: int) -> np.ndarray:
    """A seeded sample of ``range(count)``, ascending."""
    if size >= count:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, size, replace=False))


def rows_of(chunk: Matrix | Spilled, rows: slice | np.ndarray) -> Matrix:
    """A slice or ascending rows. Of a spilled chunk, only the range that holds them is read."""
    return chunk[rows] if isinstance(rows, slice) else chunk[rows[0] : rows[-1] + 1][rows - rows[0]]


class StoredView:
    """A view whose chunks are in this process, each in memory or on scratch disk."""

    remote = False
    present: np.ndarray | None = None
    """Which rows have this view, if some do not. Those hold NaN."""

    def __init__(self, is_sparse: bool, chunks: Sequence[Matrix | Spilled] = ()) -> None:
        self.sparse = is_sparse
        self.chunks = list(chunks)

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

    def locate(self, rows: slice | np.ndarray) -> list[Piece]:
        """Where a slice of rows, or ascending rows, lie."""
        bounds = self.bounds
        if isinstance(rows, slice):
            first = int(np.searchsorted(bounds, rows.start, side="right")) - 1
            last = min(int(np.searchsorted(bounds, rows.stop, side="left")), len(self.chunks))
            return [
                (c, slice(max(rows.start - bounds[c], 0), rows.stop - bounds[c])) for c in range(first, last)
            ]
        cuts = np.searchsorted(rows, bounds)
        return [(c, rows[cuts[c] : cuts[c + 1]] - bounds[c]) for c in np.flatnonzero(np.diff(cuts)).tolist()]

    def _fetch(self, pieces: list[Piece]) -> list[Matrix]:
        return [rows_of(self.chunks[c], rows) for c, rows in pieces]

    def read(self, rows: slice) -> Matrix:
        return stack(self._fetch(self.locate(rows)))

    def take(self, rows: np.ndarray) -> Matrix:
        """The given rows, in the given order."""
        if len(self.chunks) == 1 and not self.remote:
            return fetch(self.chunks[0])[rows]
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        taken = stack(self._fetch(self.locate(ascending) or [(0, slice(0, 0))]))
        return taken if np.array_equal(rows, ascending) else taken[np.argsort(order)]

    def inputs(self, rows: slice) -> list[tuple[Ref, slice | np.ndarray]]:
        """For a task that needs these rows: refs, and the part of each that it should take."""
        return [(Shipped(partial(self.read, rows), self.spilled), slice(None))]

    def subset(self, rows: np.ndarray, workspace: Workspace) -> "StoredView":
        """A view of its own for some of the rows."""
        part = self._copy_of(rows, workspace)
        if self.present is not None and not (present := self.present[rows]).all():
            part.present = present
        return part

    def _copy_of(self, rows: np.ndarray, workspace: Workspace) -> "StoredView":
        return store(lambda span: self.take(rows[span]), len(rows), self.nbytes / self.shape[0], workspace)

    def collected(self) -> "StoredView":
        """The same rows, held by this process."""
        return self

    def summary(self, weights: np.ndarray, workspace: Workspace, seed: int) -> ViewSummary:
        """Weighted means and variances of the rows that have the view."""
        moments = reduce(Moments.merge, self._chunk_moments(weights, workspace))

        def sample() -> Matrix:
            if self.present is None:
                rows = sample_rows(self.shape[0], SAMPLE_ROWS, seed)
            else:
                rows = np.flatnonzero(self.present)[sample_rows(self.present.sum(), SAMPLE_ROWS, seed)]
            return self.take(rows).astype(np.float64)

        return ViewSummary(moments.mean, moments.variance, self.sparse, sample)

    def _moment_spans(self, chunk: int) -> list[slice]:
        # A sparse chunk is small already, and its size in bytes depends on where it is kept.
        return chunk_spans(self.chunks[chunk].shape[0], 1 if self.sparse else 8 * self.shape[1])

    def _chunk_moments(self, weights: np.ndarray, workspace: Workspace) -> Iterator[Moments]:
        spans = [self._moment_spans(c) for c in range(len(self.chunks))]
        calls = (
            Call(block_moments, [Shipped(partial(rows_of, chunk, rows))], weights[start:][rows])
            for chunk, start, own in zip(self.chunks, self.bounds, spans, strict=False)
            for rows in own
        )
        results = workspace.local.run(calls, wave=4)
        return (reduce(Moments.merge, islice(results, len(own))) for own in spans)


def store(read: Callable[[slice], Matrix], count: int, row_bytes: float, workspace: Workspace) -> StoredView:
    """A copy of ``count`` rows, which are read in chunks.

    Dense rows that stay in memory become one array, so that reading a block of them copies nothing.
    """
    view = StoredView(False)
    spill = must_spill(view, row_bytes * count, workspace.budget)
    first, *rest = chunk_spans(count, row_bytes)
    head = read(first)
    view.sparse = sparse.issparse(head)
    if spill or view.sparse:
        calls = (Call(lambda rows: spill_if(read(rows), spill), [], rows) for rows in rest)
        view.chunks = [spill_if(head, spill), *workspace.local.run(calls)]
        return view
    whole = np.empty((count, head.shape[1]), head.dtype)
    whole[first] = head
    list(
        workspace.local.run(Call(lambda rows: np.copyto(whole[rows], read(rows)), [], rows) for rows in rest)
    )
    view.chunks = [whole]
    return view
