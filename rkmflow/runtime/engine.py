"""Running calls as Dask tasks, on data that stays where the tasks run."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import dask.local
import dask.threaded
from dask.typing import Key
from threadpoolctl import ThreadpoolController

from rkmflow.runtime import scratch
from rkmflow.runtime.allocator import trimmed_if_long
from rkmflow.runtime.progress import as_task
from rkmflow.runtime.scratch import fetch, spill_if

if TYPE_CHECKING:
    from dask.highlevelgraph import HighLevelGraph
    from distributed import Future


UNCROWDED_THREADS = 5
"""About so many threads use up a machine's memory bandwidth. Up to here, no choice follows the threads."""


class _BlasLimit:
    """One BLAS thread while any of our tasks runs. The setting is process-wide, so users are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController()


one_blas_thread = _BlasLimit()


def _forget_threads() -> None:
    """A forked child has its parent's pools and locks, but none of their threads, and would wait for ever."""
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()
    dask.threaded.pools_lock = threading.Lock()
    one_blas_thread._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


class Ref:
    """Data that tasks use again and again. A cluster receives it once, and again only if it is lost."""

    future: "Future | None" = None

    def get(self) -> Any:
        raise NotImplementedError


class Shipped(Ref):
    """Data whose home is this process. With ``spill``, workers keep their copy on disk."""

    def __init__(self, load: Callable[[], Any], spill: bool = False) -> None:
        self.load, self.spill = load, spill

    def get(self) -> Any:
        return self.load()


def ship(value: Any) -> Shipped:
    return Shipped(lambda: value)


class Call:
    """``function(*data of refs, *args)``."""

    def __init__(self, function: Callable[..., Any], refs: Sequence[Ref] = (), *args: Any) -> None:
        self.function, self.refs, self.args = function, refs, args


def _in_turn(data: Iterator[Any], steps: list[tuple[Callable[..., Any], int, tuple[Any, ...]]]) -> list[Any]:
    return [function(*islice(data, count), *args) for function, count, args in steps]


def together(calls: Sequence[Call]) -> Call:
    """One call that gives the list of several calls' results. Each one's data is loaded in its turn."""
    steps = [(call.function, len(call.refs), call.args) for call in calls]
    return Call(_in_turn, [ref for call in calls for ref in call.refs], steps)


class Held(Ref):
    """The result of a call, kept where it was computed: by ``Engine.hold``, or when a call first needs it."""

    value: Any = None
    home: str | None = None
    """On a cluster, the worker to which calls on it are sent."""

    def __init__(self, call: Call, spill: bool = False) -> None:
        self.call, self.spill = call, spill

    def get(self) -> Any:
        return self.value


def inputs_of(calls: Iterable[Call]) -> list[Ref]:
    """The calls' refs, each once."""
    return list(dict.fromkeys(ref for call in calls for ref in call.refs))


def execute(function: Callable[..., Any], data: Iterable[Any], args: Sequence[Any], spill: bool) -> Any:
    with as_task(), one_blas_thread():
        loaded = map(fetch, data)
        return spill_if(function(loaded, *args) if function is _in_turn else function(*loaded, *args), spill)


def _execute_here(call: Call, spill: bool = False) -> Any:
    return execute(call.function, (ref.get() for ref in call.refs), call.args, spill)


class Engine:
    """Dask's threaded scheduler. Every graph is built afresh and holds one wave of calls."""

    remote = False
    latency = 1e6
    """Rough nanoseconds for which every slot waits in one step of a solver."""

    def __init__(self, threads: int) -> None:
        self.threads, self.workers = threads, 1

    @property
    def slots(self) -> int:
        return self.threads * self.workers

    @property
    def crowding(self) -> float:
        """How many times more each thread pays for work that is bound by memory, or that others wait for."""
        return max(1.0, self.threads / UNCROWDED_THREADS)

    def __str__(self) -> str:
        return f"{self.threads} thread(s)"

    def free_bytes(self) -> int:
        """The scratch space that tasks have, in all."""
        return scratch.free_bytes()

    def run(self, calls: Iterable[Call], wave: int = 64, at_once: int | None = None) -> Iterator[Any]:
        """The calls' results in order, so that sums do not depend on scheduling.

        At most ``wave`` results per task slot are in memory at once, and at most ``at_once`` calls run
        side by side in each process.
        """
        pending = iter(calls)
        while batch := list(islice(pending, self._wave_size(wave, at_once))):
            results = self._run(batch)[::-1]
            while results:
                yield results.pop()

    def _wave_size(self, wave: int, at_once: int | None) -> int:
        if at_once is not None and at_once < self.threads:
            return at_once * self.workers
        return wave * self.slots if self.remote or self.slots > 1 else 1

    def hold(self, refs: Sequence[Held]) -> None:
        """Compute the refs now."""
        self._hold_inputs([ref.call for ref in refs])
        values = self._compute([partial(_execute_here, ref.call, ref.spill) for ref in refs])
        for ref, value in zip(refs, values, strict=True):
            ref.value = value

    def collect(self, graph: "HighLevelGraph", keys: Sequence[Key], at_once: int) -> list[Any]:
        """The values of some keys of a Dask graph, computed together so that shared steps run once."""
        threads = min(self.threads, at_once)
        get = dask.local.get_sync if threads == 1 else partial(dask.threaded.get, num_workers=threads)
        with one_blas_thread(), trimmed_if_long():
            return list(get(dict(graph.cull(set(keys))), list(keys)))

    def _hold_inputs(self, calls: Sequence[Call]) -> None:
        if waiting := [ref for ref in inputs_of(calls) if isinstance(ref, Held) and ref.value is None]:
            self._hold_inputs([ref.call for ref in waiting])
            self.hold([ref for ref in waiting if ref.value is None])

    def _run(self, calls: list[Call]) -> list[Any]:
        self._hold_inputs(calls)
        return self._compute([partial(_execute_here, call) for call in calls])

    def _compute(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        if len(tasks) <= 1 or self.threads == 1:
            return [task() for task in tasks]
        graph = {("rkmflow", i): (task,) for i, task in enumerate(tasks)}
        with one_blas_thread(), trimmed_if_long():
            return list(dask.threaded.get(graph, list(graph), num_workers=self.threads, chunksize=1))


worker_setup: dict[str, Callable[[], None]] = {}
"""Picklable steps, safe to repeat, that a cluster's worker takes before each task."""
