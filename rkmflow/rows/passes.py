"""One pass over a view, as a Dask task for each block of rows, run where the rows are."""

import uuid
from collections.abc import Callable, Hashable
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rkmflow.rows import lazy
from rkmflow.rows.lazy import AnyView, LazyView
from rkmflow.runtime.engine import Call
from rkmflow.runtime.workspace import Workspace

if TYPE_CHECKING:
    from dask.highlevelgraph import HighLevelGraph

T = TypeVar("T")
FAN_IN = 4


class BlockTasks:
    """Tasks on the blocks of lazy views. They make one graph, so that steps which views share run once."""

    def __init__(self) -> None:
        self._name = f"blocks-{uuid.uuid4().hex}"
        self._tasks: dict[Hashable, object] = {}
        self._views: list[LazyView] = []

    def add(self, task: object, label: str) -> Hashable:
        key = (f"{label}-{self._name}", len(self._tasks))
        self._tasks[key] = task
        return key

    def on_blocks(self, view: LazyView, function: Callable[..., object], *args: object) -> list[Hashable]:
        """The keys of ``function(block, first_row, *args)``. An unknown first row is None."""
        self._views.append(view)
        bound, keys = self.add(lazy.Bound(function, *args), "state"), []
        for i, start in enumerate(np.cumsum([0, *view.chunks[0][:-1]])):
            if view.chunks[0][i] != 0:
                first_row = None if np.isnan(start) else int(start)
                keys.append(self.add((lazy.Bound.apply, bound, (view.name, i, 0), first_row), "read"))
        return keys

    @property
    def graph(self) -> "HighLevelGraph":
        from dask.highlevelgraph import HighLevelGraph

        return HighLevelGraph.from_collections(self._name, self._tasks, dependencies=self._views)


def _calls(view: AnyView, function: Callable[..., T], args: tuple[Any, ...]) -> list[Call]:
    def on_rows(start: int, stop: int) -> T:
        return function(view if stop - start == view.shape[0] else view[start:stop], start, *args)

    return [Call(on_rows, [], rows.start, rows.stop) for rows in lazy.block_spans(view)]


def each_block(
    view: AnyView, function: Callable[..., T], *args: Any, workspace: Workspace | None = None
) -> list[T]:
    """``function(block, first_row, *args)`` for each block that has rows, in order. All are kept."""
    workspace = workspace or Workspace.open()
    if lazy.is_lazy(view):
        tasks = BlockTasks()
        keys = tasks.on_blocks(view, function, *args)
        return workspace.engine.collect(tasks.graph, keys)
    return list(workspace.local.run(_calls(view, function, args)))


def _merged(merge: Callable[[T, T], T], *parts: T) -> T:
    return reduce(merge, parts)


def reduce_blocks(
    view: AnyView,
    function: Callable[..., T],
    merge: Callable[[T, T], T],
    *args: Any,
    workspace: Workspace | None = None,
) -> T:
    """As :func:`each_block`, with the results merged as they come, in an order set by the blocks."""
    workspace = workspace or Workspace.open()
    if not lazy.is_lazy(view):
        return reduce(merge, workspace.local.run(_calls(view, function, args), wave=1))
    tasks = BlockTasks()
    keys = tasks.on_blocks(view, function, *args)
    while len(keys) > 1:
        groups = [keys[first : first + FAN_IN] for first in range(0, len(keys), FAN_IN)]
        keys = [tasks.add((_merged, merge, *group), "merge") for group in groups]
    return workspace.engine.collect(tasks.graph, keys)[0]
