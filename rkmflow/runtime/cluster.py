"""The engine for dask.distributed: data stays on the workers and is put back if a worker dies."""

import importlib.util
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import cycle
from typing import Any, TypeVar

import cloudpickle
import dask.config
from dask.sizeof import sizeof
from dask.utils import funcname, parse_timedelta
from distributed import Client, KilledWorker, wait

from rkmflow.errors import ClusterError, RKMFlowError
from rkmflow.runtime.engine import Call, Engine, Held, Ref, Shipped, execute, worker_setup
from rkmflow.runtime.scratch import spill_if

ATTEMPTS = 5
T = TypeVar("T")


class _Parcel:
    """Keeps Dask from taking a list of views apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


sizeof.register(_Parcel)(lambda parcel: sizeof(parcel.value))


class _Message:
    """A call as bytes, so that the scheduler needs no plugin and a worker can say which one it lacks."""

    def __init__(self, call: Call, spill: bool) -> None:
        self.key = f"{funcname(call.function).strip('_')}-{uuid.uuid4().hex}"
        self.setup = cloudpickle.dumps(list(worker_setup.values()))
        self.body = cloudpickle.dumps((call.function, call.args, spill))

    def __dask_tokenize__(self) -> str:
        return self.key  # Dask would otherwise hash the text of the bytes, which is slower than sending them


def _on_worker(message: _Message, parcels: list[_Parcel]) -> _Parcel:
    for step in pickle.loads(message.setup):
        step()
    function, args, spill = pickle.loads(message.body)
    return _Parcel(execute(function, (parcel.value for parcel in parcels), args, spill))


def _missing(package: str, where: str) -> ClusterError:
    return ClusterError(
        f"The package {package} is missing on {where}. Install it on every node of the cluster."
    )


class ClusterEngine(Engine):
    remote = True
    latency = 8e7
    _seats: list[str]
    """One worker's address for each thread of the cluster."""
    _last_look: float

    def __init__(self, client: Client) -> None:
        self.client = client
        self.patience = parse_timedelta(dask.config.get("rkmflow.worker-timeout", "60s"))
        workers = self._await_workers()
        self.workers = len(workers)
        self.threads = max(worker["nthreads"] for worker in workers.values())
        self.memory_limit = min(worker["memory_limit"] or float("inf") for worker in workers.values())
        # The probe comes from the standard library, so it also runs where rkmflow is absent.
        found = client.run(importlib.util.find_spec, "rkmflow", on_error="ignore")
        found["the scheduler"] = client.run_on_scheduler(importlib.util.find_spec, "rkmflow")
        if lacking := [name for name, spec in found.items() if spec is None]:
            raise _missing("rkmflow", ", ".join(lacking))

    def __str__(self) -> str:
        return f"{self.workers} worker(s) x {self.threads} thread(s)"

    def hold(self, refs: Sequence[Held]) -> None:
        self._persevere(lambda: self._wait(self._place(refs)))

    def collect(self, delayed: Sequence[Any]) -> Iterator[Any]:
        futures = self.client.compute(list(delayed))[::-1]
        try:
            while futures:
                self._wait(futures[-1:])
                yield futures.pop().result()
        except FileNotFoundError as error:
            raise ClusterError(
                f"The workers cannot open {error.filename or error}. Put the data where every node sees it "
                "under the same path."
            ) from None
        except ImportError as error:
            raise _missing(error.name or str(error), "a worker") from None

    def _run(self, calls: list[Call]) -> list[Any]:
        def attempt() -> list[Any]:
            futures = self._submit(calls, [False] * len(calls))
            # Dask spaces its messages out, so releasing the last wave any sooner would delay this one.
            self._last_wave = futures
            self._wait(futures)
            return [parcel.value for parcel in self.client.gather(futures)]

        return self._persevere(attempt)

    def _submit(self, calls: Sequence[Call], spills: Sequence[bool]) -> list[Any]:
        """A call on held data goes where Dask finds that data. The rest are dealt out evenly, since Dask
        would often queue two equal tasks on one worker. Others may still take them over."""
        if time.monotonic() > self._last_look + 5:
            self._await_workers()
        shares: dict[str | None, list[int]] = {}
        seats = cycle(self._seats)
        for c, call in enumerate(calls):
            free = len(calls) > 1 and not any(isinstance(ref, Held) for ref in call.refs)
            shares.setdefault(next(seats) if free else None, []).append(c)
        inputs = [self._place(call.refs) for call in calls]
        futures: dict[int, Any] = {}
        for worker, share in shares.items():
            messages = [_Message(calls[c], spills[c]) for c in share]
            submitted = self.client.map(
                _on_worker,
                messages,
                [inputs[c] for c in share],
                key=[message.key for message in messages],
                workers=worker,
                allow_other_workers=worker is not None,
            )
            futures.update(zip(share, submitted, strict=True))
        return [futures[c] for c in range(len(calls))]

    def _place(self, refs: Sequence[Ref]) -> list[Any]:
        """Futures for the refs, sending or computing those that the cluster does not have."""
        absent = [
            ref for ref in refs if ref.future is None or ref.future.status not in ("pending", "finished")
        ]
        for ref in absent:
            if isinstance(ref, Shipped):
                parcel = _Parcel(spill_if(ref.load(), ref.spill))
                [ref.future] = self.client.scatter([parcel], hash=False, timeout=self.patience)
        if held := [ref for ref in absent if isinstance(ref, Held)]:
            futures = self._submit([ref.call for ref in held], [ref.spill for ref in held])
            for ref, future in zip(held, futures, strict=True):
                ref.future = future
        return [ref.future for ref in refs]

    def _persevere(self, attempt: Callable[[], T]) -> T:
        """Dask recomputes what it derived, but data we sent it dies with the worker: send it again."""
        for _ in range(ATTEMPTS):
            try:
                return attempt()
            except RKMFlowError:
                raise
            except ImportError as error:
                raise _missing(error.name or str(error), "a worker") from None
            except (CancelledError, KilledWorker, OSError) as error:
                failure = error
                time.sleep(0.3)  # for news of the loss to reach our futures
                self._await_workers()
        raise ClusterError(
            f"The cluster failed {ATTEMPTS} times in a row ({failure}). If workers run out of memory, "
            "set memory= lower."
        )

    def _wait(self, futures: list[Any]) -> None:
        while True:
            try:
                wait(futures, timeout=2)
                return
            except TimeoutError:
                self._await_workers()

    def _await_workers(self) -> dict[str, Any]:
        deadline = time.monotonic() + self.patience
        while True:
            try:
                if self.client.status != "running":
                    raise OSError(f"the client is {self.client.status}")
                identity = self.client.sync(
                    self.client.scheduler.identity, n_workers=-1, callback_timeout=self.patience
                )
            except OSError as error:
                raise ClusterError(
                    f"Lost the Dask scheduler: {error}. Restart it and resume the run."
                ) from None
            if workers := identity["workers"]:
                threads = ((t, address) for address, own in workers.items() for t in range(own["nthreads"]))
                self._seats, self._last_look = [address for _, address in sorted(threads)], time.monotonic()
                return workers
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"The Dask scheduler at {identity['address']} has had no workers for "
                    f"{self.patience:g} s. Start one with `dask worker`, or raise cluster.worker_timeout "
                    "(from Python, the Dask setting rkmflow.worker-timeout)."
                )
            time.sleep(0.2)
