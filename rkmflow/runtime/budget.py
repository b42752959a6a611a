"""The memory budget, and how it is shared out."""

import math
import threading
import time
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from numbers import Real
from pathlib import Path

import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from rkmflow.errors import BudgetError, InputError
from rkmflow.runtime.host import current_worker

SMALLEST = 16_000_000
TASKS, MATRICES, KEPT = 0.25, 0.3, 0.45
"""Shares for running tasks' buffers, for dense factorisations, and for vectors, rows and tiles."""
BLOCKS = TASKS + MATRICES / 2
"""The share for blocks of rows in tasks. Nothing is being factorised while they run."""

_ambient: ContextVar[int | None] = ContextVar("ambient", default=None)


def size_text(nbytes: float) -> str:
    """A size rounded up, in the form that ``memory=`` takes."""
    megabytes = math.ceil(nbytes / 1e6)
    return f"{megabytes}MB" if megabytes < 1000 else f"{math.ceil(megabytes / 100) / 10:g}GB"


def _container_limit(root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> float:
    """The tightest limit on this process's control group or any above it."""
    limits = [float("inf")]
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2, where a group is throttled at memory.high and killed at memory.max
            base, names = root, ["memory.high", "memory.max"]
        elif "memory" in controllers.split(","):
            base, names = root / "memory", ["memory.limit_in_bytes"]
        else:
            continue
        group = Path(path.lstrip("/"))
        for file in (base / level / name for level in (group, *group.parents) for name in names):
            if file.is_file() and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)


@cache
def _fixed_limit() -> float:
    return min(psutil.virtual_memory().total, _container_limit())


@lru_cache(maxsize=1)
def _available(second: int) -> int:
    """The free memory, asked once a second: asking takes a tenth as long as predicting a row."""
    return psutil.virtual_memory().available


def _automatic() -> int:
    """Half of what this process may have. Within a worker's task, that thread's part of it."""
    size = min(_fixed_limit() / 2, _available(int(time.monotonic())) * 0.8)
    if worker := current_worker():
        limit = worker.memory_manager.memory_limit
        # A worker with no limit is taken to share its machine with a task on every core.
        size = min(size, limit / 2) / worker.state.nthreads if limit else size / CPU_COUNT
    return int(size)


def memory_bytes(memory: str | float = "auto") -> int:
    """The bytes that a ``memory`` setting gives this process."""
    if isinstance(memory, str) and memory == "auto":
        return _ambient.get() or _automatic()
    try:
        size = parse_bytes(memory) if isinstance(memory, str | Real) else 0  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        size = 0
    if size <= 0:
        raise InputError(f"memory={memory!r} is not valid: give 'auto' or a size such as '500MB'.")
    return size


@contextmanager
def within_budget(memory: str | float) -> Iterator[None]:
    """Make "auto" mean this budget, for steps that take none of their own, such as reading a file."""
    token = _ambient.set(_ambient.get() if memory == "auto" else memory_bytes(memory))
    try:
        yield
    finally:
        _ambient.reset(token)


class Budget:
    """The bytes one process may use, and a ledger of what is being kept in them."""

    def __init__(self, total: int, threads: int = 1, workers: int = 1) -> None:
        self.total, self.threads, self.workers = total, threads, workers
        self.claimed = 0.0
        self._lock = threading.RLock()
        self.require(SMALLEST, "Any work")

    @property
    def per_task(self) -> int:
        return int(self.total * TASKS / self.threads)

    @property
    def matrices(self) -> int:
        return int(self.total * MATRICES)

    @property
    def room(self) -> float:
        return self.total * KEPT - self.claimed

    def largest(self, wanted: int, nbytes: Callable[[int], float]) -> int:
        """``wanted``, or the largest count below it whose ``nbytes`` fit when nothing else is running.

        Samples are sized by this, so that they follow neither the threads nor a budget that holds them.
        """
        return bisect_right(range(1, wanted + 1), self.total * (TASKS + MATRICES), key=nbytes)

    def at_once(self, task_bytes: float) -> int:
        """How many tasks of this size can run side by side in one process; at least one."""
        return max(1, int(self.total * (TASKS + MATRICES) // max(task_bytes, 1)))

    def require(self, nbytes: float, what: str, remedy: str = "") -> None:
        """Refuse if the whole budget is under ``nbytes``."""
        if nbytes > self.total:
            needed = size_text(nbytes)
            raise BudgetError(
                f"{what} needs a memory budget of {needed}, and this one is {size_text(self.total)}. "
                f"Set memory={needed} or more{f', or {remedy}' if remedy else ''}."
            )

    def claim(self, owner: object, nbytes: float, *, spread: bool = False, force: bool = False) -> bool:
        """Book memory for as long as ``owner`` lives, if there is room.

        What is ``spread`` is divided among the workers; anything else may end up on each of them.
        """
        share = nbytes / self.workers if spread else nbytes
        with self._lock:
            if share > self.room and not force:
                return False
            self.claimed += share
        weakref.finalize(owner, self._release, share)
        return True

    def _release(self, share: float) -> None:
        with self._lock:
            self.claimed -= share
