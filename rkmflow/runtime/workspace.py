"""Where work runs and how much memory it has."""

import sys
from dataclasses import dataclass
from typing import Any

import dask.config
from dask.system import CPU_COUNT

from rkmflow.runtime.budget import Budget, memory_bytes
from rkmflow.runtime.engine import Engine
from rkmflow.runtime.progress import inside_task


def _active_client() -> Any:
    # Nobody has a client who has not imported distributed, and importing it is slow.
    distributed = sys.modules.get("distributed")
    try:
        return distributed.default_client() if distributed else None
    except ValueError:
        return None


def _on_worker() -> bool:
    distributed = sys.modules.get("distributed")
    return bool(distributed and hasattr(distributed.worker.thread_state, "key"))


@dataclass
class Workspace:
    engine: Engine
    """Runs the heavy work, on a cluster if there is one."""
    local: Engine
    """Runs work on data that is in this process."""
    budget: Budget

    @classmethod
    def open(cls, memory: Any = "auto") -> "Workspace":
        """Use the active Dask client, or else threads. Work started inside a task runs serially."""
        total = memory_bytes(memory)
        nested = inside_task.get() or _on_worker()
        scheduler = dask.config.get("scheduler", None)
        serial = nested or scheduler in ("sync", "synchronous", "single-threaded")
        engine = local = Engine(1 if serial else dask.config.get("num_workers", None) or CPU_COUNT)
        if not serial and scheduler not in ("threads", "threading") and (client := _active_client()):
            from rkmflow.runtime.cluster import ClusterEngine

            engine = cluster = ClusterEngine(client)
            if memory == "auto":
                total = int(min(total, cluster.memory_limit / 2))
        elif memory == "auto" and nested:
            total //= CPU_COUNT
        else:
            # More threads than the budget can feed would only shrink the blocks.
            local.threads = max(1, min(local.threads, total // 32_000_000))
        return cls(engine, local, Budget(total, engine.threads, engine.workers))
