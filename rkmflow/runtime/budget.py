"""The memory budget, and how it is shared out."""

import threading
import weakref
from numbers import Real
from pathlib import Path
from typing import Any

import psutil
from dask.utils import parse_bytes

from rkmflow.errors import BudgetError, InputError

SMALLEST = 16_000_000
TASKS, MATRICES, KEPT = 0.25, 0.3, 0.45
"""Shares for running tasks' buffers, for dense factorisations, and for vectors, rows and tiles."""
BLOCKS = TASKS + MATRICES / 2
"""The share for blocks of rows in tasks. Nothing is being factorised while they run."""


def size_text(nbytes: float) -> str:
    """A size rounded up, in the form that ``memory=`` takes."""
    megabytes = -int(-nbytes // 1e6)
    return f"{megabytes}MB" if megabytes < 1000 else f"{-(-megabytes // 100) / 10:g}GB"


def _container_limit(root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> float:
    """The tightest limit on this process's control group or any above it."""
    limits = [float("inf")]
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, path = line.split(":", 2)
        base, name = (root / "memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
        if controllers and "memory" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for file in (base / level / name for level in (group, *group.parents)):
            if file.is_file() and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)


def memory_bytes(memory: Any = "auto") -> int:
    """The bytes that a ``memory`` setting gives this process."""
    if isinstance(memory, str) and memory == "auto":
        machine = psutil.virtual_memory()
        return int(min(machine.total / 2, _container_limit() / 2, machine.available * 0.8))
    try:
        size = parse_bytes(memory) if isinstance(memory, str | Real) else 0  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        size = 0
    if size <= 0:
        raise InputError(f"memory={memory!r} is not valid: give 'auto' or a size such as '500MB'.")
    return size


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
