"""Checking views, chunk by chunk, on their way into a row store."""

import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import dask
import numpy as np
from scipy import sparse

from rkmflow.errors import InputError
from rkmflow.rows.blocks import Matrix, dense, spans
from rkmflow.rows.store import RowStore, StoredView, chunk_rows, matrix_bytes, must_spill, store
from rkmflow.runtime.scratch import Spilled
from rkmflow.runtime.workspace import Workspace


class NotNumericError(InputError, TypeError):
    """scikit-learn expects a TypeError for a cell that is no number."""


@dataclass
class _Intake:
    """How one view's chunks are taken in. ``as_sparse`` is None to leave them as they come."""

    name: str
    as_sparse: bool | None
    nonnegative: bool

    def checked(self, chunk: Any, start: float) -> Matrix:
        rows = self._numeric(chunk)
        values = rows.data if sparse.issparse(rows) else rows
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            where = _position(rows, ~np.isfinite(values), start)
            raise InputError(f"{self.name} contains NaN or infinity{where}. Impute or drop those values.")
        if self.nonnegative and values.min(initial=0) < 0:
            raise InputError(
                f"Negative values in data: {self.name} has one{_position(rows, values < 0, start)}, and its "
                "kernel takes none. Do not centre this view, or choose another kernel."
            )
        if self.as_sparse is not None:
            rows = sparse.csr_array(rows, dtype=np.float64) if self.as_sparse else dense(rows)
        return rows

    def parked(self, chunk: Any, start: float, spill: bool) -> tuple[Any, bool]:
        rows = self.checked(chunk, start)
        spill = spill and rows.shape[0] > 0
        return Spilled(rows) if spill else rows.copy(), sparse.issparse(rows)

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
            if hasattr(chunk, "to_numpy") and hasattr(chunk, "iloc"):
                return np.ascontiguousarray(chunk.to_numpy(np.float64, na_value=np.nan))
            return rows.astype(np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise NotNumericError(f"{self.name} is not all numbers ({error}). Encode it first.") from None

    def read(self, view: Any, rows: slice) -> Matrix:
        chunk = view.iloc[rows] if hasattr(view, "iloc") else view[rows]
        if isinstance(view, np.memmap):
            chunk = np.array(chunk)
            _release_pages(view)
        return self.checked(chunk, rows.start)


def _position(rows: Matrix, bad: np.ndarray, start: float) -> str:
    first = int(bad.argmax())
    if sparse.issparse(rows):
        row, column = int(np.searchsorted(rows.indptr, first, "right")) - 1, rows.indices[first]
    else:
        row, column = divmod(first, rows.shape[1])
    return (
        f" in column {column + 1}"
        if np.isnan(start)
        else f" at row {int(start) + row + 1}, column {column + 1}"
    )


def _release_pages(view: Any) -> None:
    """Pages of a mapped file stay resident once read, unless told otherwise."""
    if view.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        while isinstance(view, np.ndarray):
            view = view.base
        if isinstance(view, mmap.mmap):
            view.madvise(mmap.MADV_DONTNEED)


def _delayed_chunks(view: Any, intake: _Intake, size: int, spill: bool) -> list[Any]:
    if view.numblocks[1] > 1:
        view = view.rechunk({1: -1} if np.isnan(view.shape[0]) else {0: size, 1: -1})
    # Optimising each view's graph apart would hide the steps that the views share.
    chunks = view.to_delayed(optimize_graph=False).ravel()
    starts = np.cumsum([0, *view.chunks[0]])
    take_in = dask.delayed(intake.parked, pure=False, traverse=False)
    return [take_in(chunk, start, spill) for chunk, start in zip(chunks, starts, strict=False)]


def _fill(stored: StoredView, results: Iterator[tuple[Any, bool]]) -> None:
    for chunk, stored.sparse in results:
        if chunk.shape[0]:
            stored.chunks.append(chunk)
    if not stored.chunks:
        raise InputError("Found 0 samples: the data has no rows.")


def check_row_counts(counts: list[Any]) -> None:
    known = {v: count for v, count in enumerate(counts) if count == count}  # Dask's unknown is NaN
    if len(set(known.values())) > 1:
        listed = ", ".join(f"view {v + 1} has {count}" for v, count in known.items())
        raise InputError(f"The views must have the same number of rows, but {listed}.")


def store_views(
    views: Sequence[Any],
    workspace: Workspace,
    nonnegative: Sequence[bool],
    as_sparse: Sequence[bool] | None = None,
    copy: bool = True,
) -> RowStore:
    """Without ``copy``, arrays that are in memory already are checked and used where they are."""
    stored, lazy = [], []
    for v, view in enumerate(views):
        count, width = view.shape
        if count == 0 or width == 0:
            kind = "sample" if count == 0 else "feature"
            raise InputError(
                f"view {v + 1} is empty: 0 {kind}(s) (shape={view.shape}) while a minimum of 1 is required."
            )
        intake = _Intake(f"view {v + 1}", as_sparse[v] if as_sparse else None, nonnegative[v])
        stays_sparse = sparse.issparse(view) and intake.as_sparse is not False
        row_bytes = 2 * matrix_bytes(view) / count if stays_sparse else 8 * width
        size = chunk_rows(row_bytes, workspace.budget)
        if dask.is_dask_collection(view):
            stored.append(StoredView(False))
            spill = bool(np.isnan(count)) or must_spill(stored[v], row_bytes * count, workspace.budget)
            lazy.append((stored[v], _delayed_chunks(view, intake, size, spill)))
        elif not copy and type(view) is np.ndarray and view.dtype.char in "fd" and not intake.as_sparse:
            for rows in spans(count, size):
                intake.read(view, rows)
            stored.append(StoredView(False, [view]))
        else:
            stored.append(store(partial(intake.read, view), count, row_bytes, workspace))
    if lazy:
        results = workspace.engine.collect([chunk for _, chunks in lazy for chunk in chunks])
        for view, chunks in lazy:
            _fill(view, islice(results, len(chunks)))
    check_row_counts([view.shape[0] for view in stored])
    return RowStore(stored)


def _joined(rows: RowStore, span: slice) -> Matrix:
    block = rows.read(span)
    if any(view.sparse for view in rows.views):
        return sparse.hstack([sparse.csr_array(view, dtype=np.float64) for view in block], "csr")
    return np.hstack(block)


def join_views(rows: RowStore, workspace: Workspace) -> RowStore:
    """All columns as one view, for a model that knows no views."""
    if len(rows.views) == 1:
        return rows
    return RowStore([store(partial(_joined, rows), len(rows), rows.row_bytes, workspace)])
