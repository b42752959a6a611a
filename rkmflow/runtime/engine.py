"""Running calls as Dask tasks, on data that stays where the tasks run."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from typing import Any

import dask.threaded
from threadpoolctl import ThreadpoolController

from rkmflow.runtime.progress import inside_task
from rkmflow.runtime.scratch import fetch, spill_if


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


class Ref:
    """Data that tasks use again and again. A cluster receives it once, and again only if it is lost."""

    future: Any = None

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


def _in_turn(*arguments: Any) -> list[Any]:
    data = iter(arguments[:-1])
    return [function(*islice(data, count), *args) for function, count, args in arguments[-1]]


def together(calls: Sequence[Call]) -> Call:
    """One call that gives the list of several calls' results."""
    steps = [(call.function, len(call.refs), call.args) for call in calls]
    return Call(_in_turn, [ref for call in calls for ref in call.refs], steps)


class Held(Ref):
    """The result of a call, kept where it was computed."""

    value: Any = None

    def __init__(self, call: Call, spill: bool = False) -> None:
        self.call, self.spill = call, spill

    def get(self) -> Any:
        return self.value


def execute(function: Callable[..., Any], data: Iterable[Any], args: Sequence[Any], spill: bool) -> Any:
    token = inside_task.set(True)
    try:
        with one_blas_thread():
            return spill_if(function(*map(fetch, data), *args), spill)
    finally:
        inside_task.reset(token)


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

    def __str__(self) -> str:
        return f"{self.threads} thread(s)"

    def run(self, calls: Iterable[Call], wave: int = 64) -> Iterator[Any]:
        """The calls' results in order, so that sums do not depend on scheduling.

        At most ``wave`` results per task slot are in memory at once.
        """
        pending = iter(calls)
        size = wave * self.slots if self.remote or self.slots > 1 else 1
        while batch := list(islice(pending, size)):
            results = self._run(batch)[::-1]
            while results:
                yield results.pop()

    def hold(self, refs: Sequence[Held]) -> None:
        """Compute the refs now."""
        values = self._compute([partial(_execute_here, ref.call, ref.spill) for ref in refs])
        for ref, value in zip(refs, values, strict=True):
            ref.value = value

    def collect(self, delayed: Sequence[Any]) -> Iterator[Any]:
        """The values of Dask's delayed objects, computed as one graph so that shared steps run once."""
        scheduler = "threads" if self.threads > 1 else "synchronous"
        with one_blas_thread():
            return iter(dask.compute(*delayed, scheduler=scheduler, num_workers=self.threads))

    def _run(self, calls: list[Call]) -> list[Any]:
        return self._compute([partial(_execute_here, call) for call in calls])

    def _compute(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        if len(tasks) <= 1 or self.threads == 1:
            return [task() for task in tasks]
        graph = {("rkmflow", i): (task,) for i, task in enumerate(tasks)}
        with one_blas_thread():
            return list(dask.threaded.get(graph, list(graph), num_workers=self.threads, chunksize=1))


worker_setup: dict[str, Callable[[], None]] = {}
"""Picklable steps, safe to repeat, that a cluster's worker takes before each task."""
