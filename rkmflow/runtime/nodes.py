"""The workers of a cluster: waiting for them, checking what they have installed, and dealing out calls."""

import math
import pkgutil
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Worker

from rkmflow.advice import either
from rkmflow.errors import ClusterError
from rkmflow.runtime import host, installed, scratch
from rkmflow.runtime.engine import Call, Held
from rkmflow.runtime.progress import log

LOOK_EVERY = 2.0
"""Seconds after which the scheduler is asked again which workers there are."""

_warned: set[str] = set()


def missing(package: str, where: str) -> ClusterError:
    return ClusterError(
        f"The package {package} is missing on {where}. Install it on every node of the cluster."
    )


def _settle(dask_worker: Worker) -> int:
    """On a worker: send scratch data to its own local directory, and say how much that can take."""
    host.adopt(dask_worker)
    return scratch.free_bytes()


def _compare(theirs: dict[str, str] | Exception, where: str) -> None:
    if isinstance(theirs, ModuleNotFoundError) and not str(theirs.name).startswith("rkmflow."):
        raise missing(theirs.name or str(theirs), where)
    ours = installed.VERSIONS
    if not isinstance(theirs, dict):  # too old to say
        theirs = ours | {"rkmflow": "another version"}
    for package, version in ours.items():
        if theirs.get(package) == version:
            continue
        difference = f"{package} is {version} here, but {theirs.get(package)} on {where}."
        if package in installed.MUST_MATCH:
            raise ClusterError(f"Version mismatch: {difference} Install the same on every node.")
        if package not in _warned:
            _warned.add(package)
            log.warning("Version mismatch: %s Results may differ between nodes.", difference)


class Nodes:
    """The workers as last seen. Each is checked before it is given work."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.patience = parse_timedelta(dask.config.get("rkmflow.worker-timeout", "60s"))
        self.threads: dict[str, int] = {}
        self.memory_limit = math.inf
        self._free: dict[str, int] = {}
        self._last_look = -math.inf
        self._turn = 0
        self._check_scheduler()
        self.look()

    @property
    def free_bytes(self) -> int:
        """Scratch space, if each worker gets as much data as the others. One machine's share a disk."""
        machines = Counter(address.rpartition(":")[0] for address in self.threads)
        each = (self._free[address] // machines[address.rpartition(":")[0]] for address in self.threads)
        return min(each) * len(self.threads)

    def look_if_due(self) -> None:
        if time.monotonic() > self._last_look + LOOK_EVERY:
            self.look()

    def look(self) -> None:
        """Ask the scheduler for its workers, and wait if there is none."""
        workers = self._identity()["workers"] or self._await_first()
        if new := [address for address in workers if address not in self._free]:
            self._admit(new)
        workers = {address: own for address, own in workers.items() if address in self._free}
        if not workers:  # they left as soon as they came
            time.sleep(0.2)
            return self.look()
        self.threads = {address: workers[address]["nthreads"] for address in sorted(workers)}
        self.memory_limit = min(own["memory_limit"] or math.inf for own in workers.values())
        self._last_look = time.monotonic()

    def deal(self, calls: Sequence[Call]) -> list[str | None]:
        """A worker for each call, in proportion to their threads; None leaves the choice to Dask.

        Dask would often queue two equal tasks on one worker, and would never move held data to a new
        one. So a call goes to the home of its held data while that has room, and otherwise takes the data
        along to a new home.
        """
        threads = self.threads
        room = {
            address: math.ceil(len(calls) * own / sum(threads.values())) for address, own in threads.items()
        }
        held = [[ref for ref in call.refs if isinstance(ref, Held)] for call in calls]
        chosen: list[str | None] = []
        for refs in held:
            homes = Counter(ref.home for ref in refs if ref.home in room)
            home = next((home for home, _ in homes.most_common() if home and room[home]), None)
            if home:
                room[home] -= 1
            chosen.append(home)
        if len(calls) == 1:
            return chosen
        seats = [address for _, address in sorted((t, a) for a, own in threads.items() for t in range(own))]
        # Full waves start alike, so that a call meets the data it was sent before. Short ones take turns.
        first = self._turn % len(seats) if len(calls) < len(seats) else 0
        self._turn = first + len(calls)
        free = (address for address in cycle(seats[first:] + seats[:first]) if room[address])
        for c, refs in enumerate(held):
            if chosen[c] is None:
                chosen[c] = address = next(free)
                room[address] -= 1
                if len(refs) == 1:
                    refs[0].home = address
        return chosen

    def _identity(self) -> dict[str, Any]:
        try:
            if self.client.status != "running":
                raise OSError(f"the client is {self.client.status}")
            return self.client.sync(
                self.client.scheduler.identity, n_workers=-1, callback_timeout=max(self.patience, 10)
            )
        except OSError as error:
            raise ClusterError(f"Lost the Dask scheduler: {error}. Restart it and resume the run.") from None

    def _await_first(self) -> dict[str, Any]:
        # An adaptive cluster starts a worker only for a pending task, and keeps one that holds a result.
        self._request = self.client.submit(bytes, 1, key=f"wait-for-worker-{uuid.uuid4().hex}")
        deadline = time.monotonic() + self.patience
        while not (identity := self._identity())["workers"]:
            if time.monotonic() > deadline:
                self._request.release()
                longer = either("cluster.worker_timeout", "the Dask setting rkmflow.worker-timeout")
                raise ClusterError(
                    f"The Dask scheduler at {identity['address']} has had no workers for "
                    f"{self.patience:g} s. Start one with `dask worker`, or raise {longer}."
                )
            time.sleep(0.2)
        return identity["workers"]

    # The probe comes from the standard library, so it also runs where rkmflow is absent or different.
    _PROBE = (pkgutil.resolve_name, f"{installed.__name__}:VERSIONS")

    def _check_scheduler(self) -> None:
        self._identity()
        try:
            found = self.client.run_on_scheduler(*self._PROBE)
        except ImportError as error:
            found = error
        _compare(found, "the scheduler")

    def _admit(self, addresses: list[str]) -> None:
        found = self.client.run(*self._PROBE, workers=addresses, on_error="return")
        for address, versions in found.items():
            if not isinstance(versions, OSError):  # that one has just left
                _compare(versions, f"the worker {address}")
        self._free |= self.client.run(_settle, workers=addresses, on_error="ignore")
