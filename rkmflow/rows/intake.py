"""Checking views, chunk by chunk, on their way into a row store."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.blocks import Matrix, dense, matrix_bytes, side_by_side
from rkmflow.rows.checks import absent_rows, check_finite, check_nonnegative, check_row_counts
from rkmflow.rows.passes import BlockTasks
from rkmflow.rows.remote import RemoteChunk, RemoteView, spills_on_workers
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import StoredView, chunk_spans, must_spill, store
from rkmflow.runtime.scratch import Spilled
from rkmflow.runtime.workspace import Workspace


class NotNumericError(InputError, TypeError):
    """scikit-learn expects a TypeError for a cell that is no number."""


class _Receipt(NamedTuple):
    """What the caller learns of a chunk that a task has stored."""

    shape: tuple[int, int]
    nbytes: int
    sparse: bool
    absent: np.ndarray
    """The positions of the rows that lack the view."""


@dataclass
class _Intake:
    """How one view's chunks are taken in. ``as_sparse`` is None to leave them as they come."""

    name: str
    as_sparse: bool | None
    nonnegative: bool
    may_be_absent: bool

    def checked(self, chunk: Any, first_row: int | None) -> Matrix:
        rows = self._numeric(chunk)
        check_finite(rows, first_row, self.name, self.may_be_absent)
        if self.nonnegative:
            check_nonnegative(rows, first_row, self.name)
        if self.as_sparse:
            return sparse.csr_array(rows, dtype=np.float64)
        if self.as_sparse is False and sparse.issparse(rows):
            return np.where(absent_rows(rows)[:, None], np.nan, dense(rows))
        return rows

    def stored(self, chunk: Any, first_row: int | None, spill: bool) -> tuple[Matrix | Spilled, _Receipt]:
        rows = self.checked(chunk, first_row)
        receipt = _Receipt(
            rows.shape, matrix_bytes(rows), sparse.issparse(rows), np.flatnonzero(absent_rows(rows))
        )
        return Spilled(rows) if spill and rows.shape[0] else rows.copy(), receipt

    def _numeric(self, chunk: Any) -> Matrix:
        is_sparse = sparse.issparse(chunk)
        rows = chunk if is_sparse else np.asarray(chunk)
        if rows.dtype.kind == "c":
            raise InputError(f"Complex data not supported: {self.name} is complex. Give real numbers.")
        if is_sparse:
            rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
            rows.sum_duplicates()
            return rows
        if rows.dtype.kind in "iu" or rows.dtype in (np.float32, np.float64):
            return rows
        try:
            if lazy.is_table(chunk):
                return np.ascontiguousarray(chunk.to_numpy(np.float64, na_value=np.nan))
            return rows.astype(np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise NotNumericError(f"{self.name} is not all numbers ({error}). Encode it first.") from None


def _release_pages(view: np.memmap) -> None:
    """Give back the pages of a mapped file, which would stay resident once read."""
    if view.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        base: object = view
        while isinstance(base, np.ndarray):
            base = base.base
        if isinstance(base, mmap.mmap):
            base.madvise(mmap.MADV_DONTNEED)


def _store_sliceable(view: Any, intake: _Intake, workspace: Workspace, copy: bool) -> StoredView:
    """An array or frame, checked and stored chunk by chunk in this process."""
    count, width = view.shape
    absent = np.zeros(count, bool)

    def read(rows: slice) -> Matrix:
        chunk = view.iloc[rows] if hasattr(view, "iloc") else view[rows]
        if isinstance(view, np.memmap):
            chunk = np.array(chunk)
            _release_pages(view)
        chunk = intake.checked(chunk, rows.start)
        if intake.may_be_absent:
            absent[rows] = absent_rows(chunk)
        return chunk

    stays_sparse = sparse.issparse(view) and intake.as_sparse is not False
    row_bytes = 2 * matrix_bytes(view) / count if stays_sparse else 8 * width
    if not copy and type(view) is np.ndarray and view.dtype.char in "fd" and not intake.as_sparse:
        for rows in chunk_spans(count, row_bytes):
            read(rows)
        stored = StoredView(False, [view])
    else:
        stored = store(read, count, row_bytes, workspace)
    stored.present = ~absent if absent.any() else None
    return stored


def _in_whole_rows(view: lazy.LazyView) -> lazy.LazyView:
    if view.numblocks[1] == 1:
        return view
    if np.isnan(view.shape[0]):
        return view.rechunk({1: -1})
    return view.rechunk({0: chunk_spans(view.shape[0], 8 * view.shape[1])[0].stop, 1: -1})


def _store_lazy(
    views: dict[int, lazy.LazyView], intakes: list[_Intake], workspace: Workspace
) -> dict[int, StoredView]:
    """Tasks read, check and store the blocks. On a cluster they stay with the workers that read them."""
    cluster = workspace.cluster
    budget = workspace.budget
    tasks = BlockTasks()
    stored = {}
    keys = {}
    spills = {}
    in_memory = 0.0
    for v, view in views.items():
        stored[v] = StoredView(False)
        nbytes = np.nan_to_num(8.0 * view.size, nan=np.inf)
        if cluster:
            spills[v] = spills_on_workers(in_memory + nbytes, budget)
            in_memory += 0 if spills[v] else nbytes
        else:
            spills[v] = must_spill(stored[v], nbytes, budget)
        keys[v] = tasks.on_blocks(_in_whole_rows(view), intakes[v].stored, spills[v])
    every_key = list(chain(*keys.values()))
    results = iter(cluster.settle(tasks.graph, every_key) if cluster else tasks.collect(every_key, workspace))
    for v in views:
        own = [(chunk, receipt) for chunk, receipt in islice(results, len(keys[v])) if receipt.shape[0]]
        if not own:
            raise InputError("Found 0 samples: the data has no rows.")
        chunks, receipts = zip(*own, strict=True)
        if cluster:
            remote = [RemoteChunk(ref, receipt.shape, receipt.nbytes) for ref, receipt in own]
            stored[v] = RemoteView(receipts[0].sparse, remote, spills[v], budget)
        else:
            stored[v].sparse = receipts[0].sparse
            stored[v].chunks = list(chunks)
        absent = np.concatenate(
            [start + own.absent for start, own in zip(stored[v].bounds, receipts, strict=False)]
        )
        if len(absent):
            stored[v].present = np.isin(np.arange(stored[v].shape[0]), absent, invert=True)
    return stored


def _absent_everywhere(count: int, width: int, as_sparse: bool | None) -> StoredView:
    if as_sparse:
        rows = sparse.csr_array(
            (np.full(count, np.nan), np.zeros(count, int), np.arange(count + 1)), (count, width)
        )
    else:
        rows = np.broadcast_to(np.nan, (count, width))
    view = StoredView(bool(as_sparse), [rows])
    view.present = np.zeros(count, bool)
    return view


def store_views(
    views: Sequence[Any],
    workspace: Workspace,
    nonnegative: Sequence[bool],
    as_sparse: Sequence[bool] | None = None,
    copy: bool = True,
    absent: bool = False,
    widths: Sequence[int] = (),
) -> RowStore:
    """The views, checked and stored.

    Without ``copy``, arrays that are in memory already are used where they are.

    With ``absent``, a row may lack some of several views: it is all NaN there, and stays so. A view that is
    None, and whose width is in ``widths``, is absent from every row.
    """
    intakes = [
        _Intake(
            f"view {v + 1}", as_sparse[v] if as_sparse else None, nonnegative[v], absent and len(views) > 1
        )
        for v in range(len(views))
    ]
    given = {v: view for v, view in enumerate(views) if view is not None}
    if not given:
        raise InputError("Every view is None. Give at least one.")
    for v, view in given.items():
        if 0 in view.shape:
            kind = "sample" if view.shape[0] == 0 else "feature"
            raise InputError(
                f"view {v + 1} is empty: 0 {kind}(s) (shape={view.shape}) while a minimum of 1 is required."
            )
    waiting = {v: view for v, view in given.items() if lazy.is_lazy(view)}
    stored = {v: _store_sliceable(given[v], intakes[v], workspace, copy) for v in given if v not in waiting}
    if waiting:
        stored |= _store_lazy(waiting, intakes, workspace)
    check_row_counts([stored[v].shape[0] if v in stored else np.nan for v in range(len(views))])
    count = next(iter(stored.values())).shape[0]
    rows = RowStore(
        [
            stored.get(v) or _absent_everywhere(count, widths[v], intakes[v].as_sparse)
            for v in range(len(views))
        ]
    )
    if (present := rows.present) is not None and not (has_any := present.any(axis=1)).all():
        raise InputError(
            f"Row {has_any.argmin() + 1} is NaN in every view. Drop it, or fill in at least one view."
        )
    return rows


def join_views(rows: RowStore, workspace: Workspace) -> RowStore:
    """All columns as one view, for a model that knows no views."""
    if len(rows.views) == 1:
        return rows
    return RowStore([rows.computed(side_by_side, rows.row_bytes, workspace)])
