"""One pass over a view, as a Dask task for each block of rows, run where the rows are."""

import math
import uuid
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from dask.typing import Key
from scipy import sparse

from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.blocks import Matrix, stack
from rkmflow.rows.lazy import AnyView, LazyView
from rkmflow.runtime.engine import Call
from rkmflow.runtime.workspace import Workspace

if TYPE_CHECKING:
    from dask.highlevelgraph import HighLevelGraph

T = TypeVar("T")
FAN_IN = 4


def _at_once(workspace: Workspace) -> int:
    """How many tasks may run together. Each holds its block as read, encoded, scaled and centred."""
    return workspace.budget.at_once(4 * lazy.BLOCK_BYTES)


class BlockTasks:
    """Tasks on the blocks of lazy views. They make one graph, so that steps which views share run once."""

    def __init__(self) -> None:
        self._name = f"blocks-{uuid.uuid4().hex}"
        self._tasks: dict[Key, object] = {}
        self._views: list[LazyView] = []

    def add(self, task: object, label: str) -> Key:
        key = (f"{label}-{self._name}", len(self._tasks))
        self._tasks[key] = task
        return key

    def on_blocks(self, view: LazyView, function: Callable[..., object], *args: object) -> list[Key]:
        """The keys of ``function(block, first_row, *args)``. An unknown first row is None."""
        self._views.append(view)
        bound = self.add(lazy.Bound(function, *args), "state")
        keys = []
        for i, start in enumerate(np.cumsum([0, *view.chunks[0][:-1]])):
            if view.chunks[0][i] != 0:
                first_row = None if np.isnan(start) else int(start)
                keys.append(self.add((lazy.Bound.apply, bound, (view.name, i, 0), first_row), "read"))
        return keys

    def collect(self, keys: list[Key], workspace: Workspace) -> list[Any]:
        return workspace.engine.collect(self.graph, keys, _at_once(workspace))

    @property
    def graph(self) -> "HighLevelGraph":
        from dask.highlevelgraph import HighLevelGraph

        return HighLevelGraph.from_collections(self._name, self._tasks, dependencies=self._views)  # type: ignore[arg-type]


def _or_refusal(block: Matrix, first_row: int, function: Callable[..., T], *args: object) -> T | InputError:
    """The function's result or its error. Tasks run in any order, and the first fault is to be reported."""
    try:
        return function(block, first_row, *args)
    except InputError as refusal:
        return refusal.with_traceback(None)  # which would keep the block alive


def _accepted(result: T | InputError) -> T:
    if isinstance(result, InputError):
        raise result
    return result


def _calls(view: AnyView, function: Callable[..., T], args: tuple[Any, ...]) -> list[Call]:
    def on_rows(start: int, stop: int) -> T | InputError:
        return _or_refusal(
            view if stop - start == view.shape[0] else view[start:stop], start, function, *args
        )

    return [Call(on_rows, [], rows.start, rows.stop) for rows in lazy.block_spans(view)]


def each_block(
    view: AnyView, function: Callable[..., T], *args: Any, workspace: Workspace | None = None
) -> list[T]:
    """``function(block, first_row, *args)`` for each block that has rows, in order. All are kept."""
    workspace = workspace or Workspace.open(use_cluster=lazy.is_lazy(view))
    if lazy.is_lazy(view):
        tasks = BlockTasks()
        keys = tasks.on_blocks(view, _or_refusal, function, *args)
        return list(map(_accepted, tasks.collect(keys, workspace)))
    return list(map(_accepted, workspace.local.run(_calls(view, function, args))))


def _merged(merge: Callable[[T, T], T], *parts: T | InputError) -> T | InputError:
    refusals = [part for part in parts if isinstance(part, InputError)]
    return refusals[0] if refusals else reduce(merge, cast("tuple[T, ...]", parts))


def reduce_blocks(
    view: AnyView,
    function: Callable[..., T],
    merge: Callable[[T, T], T],
    *args: Any,
    workspace: Workspace | None = None,
) -> T:
    """As :func:`each_block`, with the results merged as they come, in an order set by the blocks."""
    workspace = workspace or Workspace.open(use_cluster=lazy.is_lazy(view))
    if not lazy.is_lazy(view):
        return reduce(
            merge, map(_accepted, workspace.local.run(_calls(view, function, args), 1, _at_once(workspace)))
        )
    tasks = BlockTasks()
    keys = tasks.on_blocks(view, _or_refusal, function, *args)
    while len(keys) > 1:
        groups = [keys[first : first + FAN_IN] for first in range(0, len(keys), FAN_IN)]
        keys = [tasks.add((_merged, merge, *group), "merge") for group in groups]
    return _accepted(tasks.collect(keys, workspace)[0])


def map_blocks(
    view: AnyView,
    function: Callable[..., Matrix],
    *args: object,
    width: int,
    widest: int,
    workspace: Workspace,
    limit: float = math.inf,
    as_sparse: bool = False,
) -> AnyView:
    """The float64 view whose rows are ``function(block, first_row, *args)``, in ``width`` columns.

    It is lazy if ``view`` is, or if it is dense and would take more than ``limit`` bytes. Blocks are cut so
    that one with ``widest`` values in a row is of the usual size.
    """
    count = view.shape[0]
    step = lazy.block_rows(widest)
    bound = lazy.Bound(function, *args)
    meta = sparse.csr_array((0, 0)) if as_sparse else np.empty((0, 0))
    key = f"state-{uuid.uuid4().hex}"
    if lazy.is_lazy(view):
        # Cutting blocks that are only a little too tall would double the tasks.
        bounds = lazy.block_bounds(np.cumsum([0, *view.chunks[0]]).tolist(), step * 3 // 2)
        sizes = np.diff(bounds).tolist()
        if not count:
            return lazy.from_tasks("map", [meta.reshape(0, width)], [0], width, meta)
        view = view.rechunk({0: tuple(sizes)})
        tasks = [(lazy.Bound.apply, key, (view.name, i, 0), start) for i, start in enumerate(bounds[:-1])]
        return lazy.from_tasks("map", tasks, sizes, width, meta, [view], {key: bound})
    if count <= step:
        return function(view, 0, *args)
    spans = list(pairwise(bounds := lazy.even_bounds(count, step)))
    if as_sparse:
        return stack(list(workspace.local.run(Call(bound.apply, [], view[a:b], a) for a, b in spans)))
    if 8 * count * width > limit:
        slices = [(lazy.Bound.apply, key, view[start:stop], start) for start, stop in spans]
        return lazy.from_tasks("map", slices, np.diff(bounds).tolist(), width, meta, shared={key: bound})
    whole = np.empty((count, width))

    def fill(start: int, stop: int) -> None:
        whole[start:stop] = function(view[start:stop], start, *args)

    list(workspace.local.run((Call(fill, [], *span) for span in spans), at_once=_at_once(workspace)))
    return whole
