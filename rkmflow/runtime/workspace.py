"""Where work runs and how much memory it has."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import dask.config
from dask.system import CPU_COUNT

from rkmflow.runtime.budget import SMALLEST, Budget, memory_bytes, size_text
from rkmflow.runtime.device import refusal, why_no_card
from rkmflow.runtime.engine import Engine
from rkmflow.runtime.host import SERIAL_SCHEDULERS, active_client, current_worker
from rkmflow.runtime.progress import inside_task, log

if TYPE_CHECKING:
    from rkmflow.runtime.cluster import ClusterEngine

THREAD_BYTES = 32_000_000
"""The least budget worth giving a thread. More threads than that allows would only shrink the blocks."""


@dataclass
class Workspace:
    engine: Engine
    """Runs the heavy work, on a cluster if there is one."""
    local: Engine
    """Runs work on data that is in this process."""
    budget: Budget
    device: str = "cpu"
    """With "cuda", kernel products run on this process's card, or on those that a cluster's workers have."""

    @property
    def on_own_card(self) -> bool:
        return self.device == "cuda" and not self.engine.remote

    def why_no_card(self) -> str | None:
        """What keeps this workspace's tasks from using a card, or None if some of them can."""
        if not self.cluster:
            return why_no_card()
        reasons = list(self.cluster.client.run(why_no_card).values())
        return f"on every worker, {reasons[0]}" if all(reasons) else None

    def on(self, device: str) -> "Workspace":
        """The same threads and budget, with this device. Refused if it is not there.

        A fit within a cluster's task, such as a fold of a search, does without where its worker has no card.
        """
        if device == self.device:
            return self
        if device == "cuda" and (reason := self.why_no_card()):
            if current_worker():
                return self
            raise refusal(reason)
        return replace(self, device=device)

    @property
    def cluster(self) -> "ClusterEngine | None":
        return cast("ClusterEngine", self.engine) if self.engine.remote else None

    @classmethod
    def open(cls, memory: str | float = "auto", *, use_cluster: bool = True) -> "Workspace":
        """Use the active Dask client, or else threads. Work started inside a task runs serially."""
        total, on_worker = memory_bytes(memory), current_worker() is not None
        if memory == "auto" and inside_task.get() and not on_worker:
            total = max(SMALLEST, total // CPU_COUNT)  # other threads run tasks like this one
        serial = inside_task.get() or on_worker or dask.config.get("scheduler", None) in SERIAL_SCHEDULERS
        threads = 1 if serial else dask.config.get("num_workers", None) or CPU_COUNT
        cluster = None
        if use_cluster and (client := active_client()):
            from rkmflow.runtime.cluster import ClusterEngine

            cluster = ClusterEngine(client)
            total = _within_limit(total, cluster.memory_limit, chosen=memory != "auto")
        local = Engine(max(1, min(threads, total // THREAD_BYTES)))
        engine = cluster or local
        return cls(engine, local, Budget(total, engine.threads, engine.workers))


def _within_limit(total: int, limit: float, *, chosen: bool) -> int:
    """A budget that the smallest worker, which has ``limit`` bytes, can keep to."""
    if chosen and total <= limit:
        return total
    if chosen:
        log.warning(
            "memory=%s is more than the smallest worker's limit of %s; using half of that limit.",
            size_text(total),
            size_text(limit),
        )
    return int(min(total, limit / 2))
