"""Views as blocks of whole rows, so that no step holds an on-disk view at once.

Dask is imported only when a lazy view is met or made.
"""

from __future__ import annotations

import itertools
import operator
import os
import socket
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rkmflow.errors import InputError

BLOCK_BYTES = 8 * 2**20


def is_lazy(view: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(view, sys.modules["dask.array"].Array)


def is_table(view: Any) -> bool:
    return "pandas" in sys.modules and isinstance(view, sys.modules["pandas"].DataFrame)


def is_sparse(view: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(view)


def block_rows(width: int) -> int:
    """Rows in one block, counted as float64 since that is what scaling turns them into."""
    return max(1, BLOCK_BYTES // (8 * max(width, 1)))


def from_rows(read: Callable[[int, int], np.ndarray], bounds: list[int], width: int, dtype: Any) -> Any:
    """A Dask array whose blocks are ``read(start, stop)`` between consecutive ``bounds``."""
    name = f"read-{uuid.uuid4().hex}"
    tasks = {(name, i, 0): (read, *span) for i, span in enumerate(itertools.pairwise(bounds))}
    return _array(name, tasks, np.diff(bounds).tolist(), width, dtype, [])


def even_bounds(n_rows: int, step: int) -> list[int]:
    return [*range(0, n_rows, step), n_rows]


def whole_rows(view: Any) -> Any:
    """The same Dask array with known block sizes and no block split across columns."""
    if np.isnan(view.shape).any():
        view = view.copy().compute_chunk_sizes()
    if view.numblocks[1] > 1:
        view = view.rechunk((block_rows(view.shape[1]), -1))
    return view


def take_rows(view: Any, rows: np.ndarray) -> Any:
    """Ascending ``rows`` of a Dask array. Each new block comes from exactly one old block."""
    if not len(rows):
        return view[:0]
    name = f"take-{uuid.uuid4().hex}"
    starts = np.cumsum([0, *view.chunks[0]])
    cuts = np.searchsorted(rows, starts)
    tasks: dict[Any, Any] = {}
    for source in np.flatnonzero(np.diff(cuts)).tolist():
        local = rows[cuts[source] : cuts[source + 1]] - starts[source]
        local = local.astype(np.min_scalar_type(local[-1]))
        tasks[name, len(tasks), 0] = (operator.getitem, (view.name, source, 0), local)
    sizes = [size for size in np.diff(cuts).tolist() if size]
    return _array(name, tasks, sizes, view.shape[1], view.dtype, [view])


def map_rows(view: Any, function: Callable[[Any, Any], np.ndarray], state: Any, width: int) -> Any:
    """Lazy ``function(block, state)``. The state is in the graph once, however many blocks use it."""
    from dask.core import literal

    name = f"map-{uuid.uuid4().hex}"
    tasks: dict[Any, Any] = {f"state-{name}": (literal(state),)}
    for i in range(view.numblocks[0]):
        tasks[name, i, 0] = (function, (view.name, i, 0), f"state-{name}")
    return _array(name, tasks, list(view.chunks[0]), width, np.float64, [view])


def blocks(view: Any) -> Iterator[Any]:
    """The non-empty row blocks of a NumPy, CSR or Dask array, in order and one at a time."""
    if not is_lazy(view):
        step = block_rows(view.shape[1])
        for start in range(0, view.shape[0], step):
            yield view[start : start + step]
        return
    from dask.base import get_scheduler

    # One block at a time gains nothing from threads, and each thread would keep its own freed memory.
    scheduler = get_scheduler() or "synchronous"
    for size, block in zip(view.chunks[0], view.to_delayed().ravel(), strict=True):
        if size:
            yield np.asarray(block.compute(scheduler=scheduler))


def _array(name: str, tasks: dict, sizes: list[int], width: int, dtype: Any, sources: list) -> Any:
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    graph = HighLevelGraph.from_collections(name, tasks, dependencies=sources)
    return da.Array(graph, name, (tuple(sizes), (width,)), meta=np.empty((0, 0), dtype))


@dataclass(frozen=True)
class RawRows:
    """Reads rows of an array stored as plain bytes. Plain reads, unlike a map, leave nothing resident."""

    path: str
    offset: int
    dtype: np.dtype
    shape: tuple[int, int]
    by_column: bool = False

    def __call__(self, start: int, stop: int) -> np.ndarray:
        n_rows, width = self.shape
        block = np.empty((stop - start, width), self.dtype, order="F" if self.by_column else "C")
        if self.by_column:
            runs = [(j * n_rows + start, block[:, j]) for j in range(width)]
        else:
            runs = [(start * width, block.reshape(-1))]
        try:
            with self._open() as file:
                for position, run in runs:
                    file.seek(self.offset + position * self.dtype.itemsize)
                    if file.readinto(run.view(np.uint8)) != run.nbytes:
                        raise OSError(f"it is cut short, and ends before row {stop}")
        except (OSError, ValueError) as error:
            raise unreadable(self.path, error) from error
        return np.ascontiguousarray(block, self.dtype.newbyteorder("="))

    def _open(self) -> Any:
        if "://" not in self.path:
            return open(self.path, "rb")
        import fsspec

        return fsspec.open(self.path, cache_type="none")

    def view(self) -> Any:
        bounds = even_bounds(self.shape[0], block_rows(self.shape[1]))
        return from_rows(self, bounds, self.shape[1], self.dtype.newbyteorder("="))


def unreadable(name: str, error: Exception) -> InputError:
    """The message for a failure to read a file, here or on a worker."""
    if isinstance(error, FileNotFoundError):
        remedy = f"It is not on {socket.gethostname()}; on a cluster, every worker needs it at the same path."
    elif isinstance(error, PermissionError):
        remedy = "Check its permissions."
    elif "range requests" in str(error):
        remedy = "The server sends only whole files: put simplecache:: before the address."
    else:
        remedy = "It may be cut short, damaged or not in the format that its name suggests; copy it again."
    return InputError(f"Cannot read {name} ({type(error).__name__}: {error}). {remedy}")


def unmapped(view: np.memmap) -> Any:
    """A large read-only map of a whole array as a lazy view; any other map as it is."""
    whole = not isinstance(view.base, np.ndarray)
    if not (whole and view.mode == "r" and view.filename and view.nbytes > BLOCK_BYTES):
        return view
    shape = (view.shape[0], view.shape[1])
    return RawRows(
        os.fspath(view.filename), view.offset, view.dtype, shape, not view.flags.c_contiguous
    ).view()
