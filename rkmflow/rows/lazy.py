"""Views as blocks of whole rows, so that no step holds an on-disk view at once.

Dask is imported only when a lazy view is met or made.
"""

from __future__ import annotations

import io
import itertools
import math
import operator
import os
import socket
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from rkmflow.errors import InputError

if TYPE_CHECKING:
    import dask.array as da
    from dask.typing import Key
    from scipy.sparse import csr_array

LazyView: TypeAlias = "da.Array"
"""A Dask array whose blocks are whole rows, dense or CSR."""
AnyView: TypeAlias = "np.ndarray | csr_array | da.Array"

BLOCK_BYTES = 8 * 2**20
STORED = "stored"
"""How the name of a lazy view begins if its blocks are in scratch space already."""


def is_lazy(view: object) -> TypeGuard[LazyView]:
    return "dask.array" in sys.modules and isinstance(view, sys.modules["dask.array"].Array)


def is_table(view: object) -> bool:
    return "pandas" in sys.modules and isinstance(view, sys.modules["pandas"].DataFrame)


def is_sparse(view: object) -> TypeGuard[csr_array]:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(view)


def block_rows(width: int) -> int:
    """Rows in one block, counted as float64 since that is what scaling turns them into."""
    return max(1, BLOCK_BYTES // (8 * max(width, 1)))


def has_sparse_blocks(view: AnyView) -> bool:
    return is_sparse(view._meta if is_lazy(view) else view)


def stored_per_row(view: AnyView) -> int:
    """The float64 values that would fill as much memory as one of the view's rows."""
    return math.ceil(1.5 * view.nnz / max(view.shape[0], 1)) if is_sparse(view) else view.shape[1]


def block_spans(view: np.ndarray | csr_array) -> list[slice]:
    """The blocks of a view that is in memory."""
    bounds = even_bounds(view.shape[0], block_rows(stored_per_row(view)))
    return [slice(*span) for span in itertools.pairwise(bounds)]


def block_bounds(stripes: list[int], step: int) -> list[int]:
    """Bounds of blocks of at most ``step`` rows, none of which crosses a bound in ``stripes``."""
    bounds = [0]
    for start, stop in itertools.pairwise(stripes):
        count = math.ceil((stop - start) / step)
        bounds += [start + (stop - start) * i // count for i in range(1, count + 1)]
    return bounds


def from_rows(
    read: Callable[[int, int], np.ndarray],
    bounds: list[int],
    width: int,
    dtype: DTypeLike,
    prefix: str = "read",
) -> LazyView:
    """A Dask array whose blocks are ``read(start, stop)`` between consecutive ``bounds``."""
    tasks = [(read, *span) for span in itertools.pairwise(bounds)]
    return from_tasks(prefix, tasks, np.diff(bounds).tolist(), width, np.empty((0, 0), dtype))


def even_bounds(n_rows: int, step: int) -> list[int]:
    return [*range(0, n_rows, step), n_rows]


def whole_rows(view: da.Array) -> LazyView:
    """The same Dask array with known block sizes and no block split across columns."""
    if np.isnan(view.shape).any():
        view = view.copy().compute_chunk_sizes()
    if view.numblocks[1] > 1:
        view = view.rechunk((block_rows(view.shape[1]), -1))
    return view


def take_rows(view: LazyView, rows: np.ndarray) -> LazyView:
    """Ascending ``rows`` of a Dask array. Each new block comes from exactly one old block."""
    if not len(rows):
        return view[:0]
    starts = np.cumsum([0, *view.chunks[0]])
    cuts = np.searchsorted(rows, starts)
    tasks = []
    for source in np.flatnonzero(np.diff(cuts)).tolist():
        local = rows[cuts[source] : cuts[source + 1]] - starts[source]
        local = local.astype(np.min_scalar_type(local[-1]))
        tasks.append((operator.getitem, (view.name, source, 0), local))
    sizes = [size for size in np.diff(cuts).tolist() if size]
    return from_tasks("take", tasks, sizes, view.shape[1], view._meta, [view])


class Bound:
    """A function with its last arguments. As a value in a graph it is there once for all the blocks."""

    def __init__(self, function: Callable[..., Any], *args: object) -> None:
        self.function = function
        self.args = args

    def apply(self, *first: object) -> Any:
        return self.function(*first, *self.args)


def blocks(view: AnyView) -> Iterator[np.ndarray | csr_array]:
    """The non-empty row blocks of a NumPy, CSR or Dask array, in order and one at a time."""
    if not is_lazy(view):
        step = block_rows(view.shape[1])
        for start in range(0, view.shape[0], step):
            yield view[start : start + step]
        return
    from rkmflow.runtime.host import active_client

    # One block at a time gains nothing from threads, and each thread would keep its own freed memory.
    scheduler = active_client() or "synchronous"
    for size, block in zip(view.chunks[0], view.to_delayed().ravel(), strict=True):
        if size:
            rows = block.compute(scheduler=scheduler)
            yield rows if is_sparse(rows) else np.asarray(rows)


def from_tasks(
    prefix: str,
    tasks: Sequence[object],
    sizes: Sequence[int],
    width: int,
    meta: np.ndarray | csr_array,
    sources: Sequence[LazyView] = (),
    shared: dict[Key, object] | None = None,
) -> LazyView:
    """A lazy view with a task for each block, which may name blocks of ``sources`` and keys of ``shared``."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    name = f"{prefix}-{uuid.uuid4().hex}"
    layer: dict[Key, object] = {(name, i, 0): task for i, task in enumerate(tasks)}
    layer |= shared or {}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=sources)  # type: ignore[arg-type]
    return da.Array(graph, name, (tuple(sizes), (width,)), meta=meta)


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
                    if file.readinto(run.view(np.uint8).data) != run.nbytes:
                        raise OSError(f"it is cut short, and ends before row {stop}")
        except (OSError, ValueError) as error:
            raise unreadable(self.path, error) from error
        return np.ascontiguousarray(block, self.dtype.newbyteorder("="))

    def _open(self) -> io.BufferedReader:
        if "://" not in self.path:
            return open(self.path, "rb")
        import fsspec

        return fsspec.open(self.path, cache_type="none")

    def view(self) -> LazyView:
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


def unmapped(view: np.memmap) -> AnyView:
    """A large read-only map of a whole array as a lazy view; any other map as it is."""
    whole = not isinstance(view.base, np.ndarray)
    if not (whole and view.mode == "r" and view.filename and view.nbytes > BLOCK_BYTES):
        return view
    shape = (view.shape[0], view.shape[1])
    return RawRows(
        os.fspath(view.filename), view.offset, view.dtype, shape, not view.flags.c_contiguous
    ).view()
