"""A view whose chunks are on the workers of a cluster, and nowhere else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from rkmflow.rows.blocks import Matrix, matrix_bytes, stack
from rkmflow.rows.moments import Moments, block_moments
from rkmflow.rows.view import ROOM_SHARE, Piece, StoredView, chunk_spans, must_spill, rows_of
from rkmflow.runtime.budget import Budget
from rkmflow.runtime.engine import Call, Ref
from rkmflow.runtime.scratch import spill_if
from rkmflow.runtime.workspace import Workspace

if TYPE_CHECKING:
    from rkmflow.runtime.cluster import Resident


@dataclass(frozen=True)
class RemoteChunk:
    ref: "Resident"
    shape: tuple[int, int]
    nbytes: int


def _copied_rows(chunk: Matrix, rows: slice | np.ndarray) -> Matrix:
    return rows_of(chunk, rows).copy()  # a slice would keep its whole chunk alive


def _moments(chunk: Matrix, spans: list[slice], weights: np.ndarray) -> Moments:
    return reduce(Moments.merge, (block_moments(chunk[rows], weights[rows]) for rows in spans))


def _reordered(*arguments: Matrix) -> Matrix:
    *pieces, order = arguments
    return stack(pieces)[order]


class RemoteView(StoredView):
    """Tasks go to the chunks. Only the rows that ``read`` and ``take`` ask for come to this process."""

    remote = True
    chunks: list[RemoteChunk]  # type: ignore[assignment]

    def __init__(self, is_sparse: bool, chunks: Sequence[RemoteChunk], spilled: bool, budget: Budget) -> None:
        super().__init__(is_sparse, chunks)
        self._spilled = spilled
        self._budget = budget
        self.engine = chunks[0].ref.engine
        if not spilled:
            budget.claim(self, self.nbytes, force=True)

    @property
    def spilled(self) -> bool:
        return self._spilled

    def _calls(self, pieces: list[Piece]) -> list[Call]:
        return [Call(_copied_rows, [self.chunks[c].ref], rows) for c, rows in pieces]

    def _fetch(self, pieces: list[Piece]) -> list[Matrix]:
        return list(self.engine.run(self._calls(pieces)))

    def inputs(self, rows: slice) -> list[tuple[Ref, slice | np.ndarray]]:
        return [(self.chunks[c].ref, part) for c, part in self.locate(rows)]

    def _copy_of(self, rows: np.ndarray, workspace: Workspace) -> "RemoteView":
        row_bytes = self.nbytes / self.shape[0]
        spill = spills_on_workers(row_bytes * len(rows), workspace.budget)
        if (rows[1:] >= rows[:-1]).all():
            counts = np.diff(np.searchsorted(rows, self.bounds))
            calls = self._calls(self.locate(rows))
            sizes = counts[counts > 0].tolist()
        else:
            spans = chunk_spans(len(rows), row_bytes / 8)  # few and large, as each draws on every chunk
            calls = [self._gathering(rows[span]) for span in spans]
            sizes = [len(rows[span]) for span in spans]
        refs = self.engine.derive(calls, spill)
        chunks = [
            RemoteChunk(ref, (size, self.shape[1]), int(size * row_bytes))
            for ref, size in zip(refs, sizes, strict=True)
        ]
        return RemoteView(self.sparse, chunks, spill, workspace.budget)

    def _gathering(self, rows: np.ndarray) -> Call:
        order = np.argsort(rows, kind="stable")
        pieces = self.engine.derive(self._calls(self.locate(rows[order])), spill=False)
        return Call(_reordered, pieces, np.argsort(order))

    def collected(self) -> StoredView:
        view = StoredView(self.sparse)
        view.present = self.present
        calls = self._calls([(c, slice(None)) for c in range(len(self.chunks))])
        for chunk in self.engine.run(calls, wave=1):
            view.chunks.append(spill_if(chunk, must_spill(view, matrix_bytes(chunk), self._budget)))
        return view

    def _chunk_moments(self, weights: np.ndarray, workspace: Workspace) -> Iterator[Moments]:
        calls = (
            Call(_moments, [chunk.ref], self._moment_spans(c), weights[self.bounds[c] : self.bounds[c + 1]])
            for c, chunk in enumerate(self.chunks)
        )
        return self.engine.run(calls, wave=16)

    def __reduce__(self) -> tuple[type, tuple[bool], dict[str, object]]:
        """By value, since a future means nothing to another process."""
        return StoredView, (self.sparse,), vars(self.collected())


def spills_on_workers(nbytes: float, budget: Budget) -> bool:
    """Whether workers spill these rows. They hold them twice: as chunks, and as an operator's blocks."""
    return 2 * nbytes > ROOM_SHARE * budget.room
