"""The engine for dask.distributed: data stays on the workers and is put back if a worker dies."""

import pickle
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from operator import getitem
from typing import Any, TypeVar

import cloudpickle
import dask.config
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.typing import Key
from dask.utils import funcname
from distributed import Client, Future, KilledWorker, wait

from rkmflow.errors import ClusterError, RKMFlowError
from rkmflow.runtime.engine import Call, Engine, Held, Ref, Shipped, execute, inputs_of, worker_setup
from rkmflow.runtime.nodes import LOOK_EVERY, Nodes, missing
from rkmflow.runtime.scratch import fetch, spill_if

ATTEMPTS = 5
T = TypeVar("T")


class _Parcel:
    """Keeps Dask from taking a list of views apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


sizeof.register(_Parcel)(lambda parcel: sizeof(parcel.value))


def _unpack(parcel: _Parcel) -> Any:
    return fetch(parcel.value)


def _first_as_parcel(pair: tuple[Any, Any]) -> _Parcel:
    return _Parcel(pair[0])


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


def _itself(value: T) -> T:
    return value


class Resident(Ref):
    """Data that only the cluster has. The scheduler keeps its recipe, and makes it again if it is lost."""

    future: Future

    def __init__(self, future: Future, engine: "ClusterEngine", source: object) -> None:
        self.future, self.engine = future, engine
        self._source = source  # which keeps alive any scratch file that the recipe reads

    def get(self) -> Any:
        return next(self.engine.run([Call(_itself, [self])]))

    def task(self) -> tuple[Callable[[_Parcel], Any], Future]:
        """A task for a Dask graph that gives the value."""
        return _unpack, self.future


def _stays_with_data(call: Call) -> bool:
    return len(call.refs) == 1 and isinstance(call.refs[0], Resident)


class ClusterEngine(Engine):
    remote = True
    latency = 8e7

    def __init__(self, client: Client) -> None:
        self.client, self.nodes = client, Nodes(client)

    @property
    def workers(self) -> int:  # type: ignore[override]
        return len(self.nodes.threads)

    @property
    def threads(self) -> int:  # type: ignore[override]
        return max(self.nodes.threads.values())

    @property
    def slots(self) -> int:
        return sum(self.nodes.threads.values())

    @property
    def memory_limit(self) -> float:
        """The smallest worker's."""
        return self.nodes.memory_limit

    def __str__(self) -> str:
        return f"{self.workers} worker(s) x {self.threads} thread(s)"

    def free_bytes(self) -> int:
        return self.nodes.free_bytes

    def hold(self, refs: Sequence[Held]) -> None:
        def attempt() -> None:
            self._wait(futures := self._place(refs))
            holders = self.client.who_has(futures)  # an idle worker may have taken over a task
            for ref, future in zip(refs, futures, strict=True):
                ref.home = next(iter(holders.get(future.key, ())), None)

        self._persevere(attempt)

    def collect(self, graph: HighLevelGraph, keys: Sequence[Key], at_once: int) -> list[Any]:
        """Each worker runs a task on each of its threads, whatever ``at_once`` is."""
        return self._results(self._start(graph, keys))

    def settle(self, graph: HighLevelGraph, keys: Sequence[Key]) -> list[tuple[Resident, Any]]:
        """As ``collect``, for values that are pairs. The first of each stays on its worker."""
        token = uuid.uuid4().hex
        kept = {(f"rows-{token}", i): (_first_as_parcel, key) for i, key in enumerate(keys)}
        reports = {(f"report-{token}", i): (getitem, key, 1) for i, key in enumerate(keys)}
        layers: dict[str, Any] = {**graph.layers, token: kept | reports}
        whole = HighLevelGraph(layers, {**graph.dependencies, token: set(graph.layers)})
        futures = self._start(whole, [*kept, *reports])
        residents = [Resident(future, self, graph) for future in futures[: len(keys)]]
        return list(zip(residents, self._results(futures[len(keys) :]), strict=True))

    def derive(self, calls: Sequence[Call], spill: bool) -> list[Resident]:
        """Start calls on resident data, whose results stay on the workers too."""
        futures = self._submit(calls, [spill] * len(calls))
        # Its inputs' futures are not kept, so that the cluster may drop them.
        sources = [[ref._source for ref in call.refs if isinstance(ref, Resident)] for call in calls]
        return [Resident(future, self, source) for future, source in zip(futures, sources, strict=True)]

    def _start(self, graph: HighLevelGraph, keys: Sequence[Key]) -> list[Future]:
        return self.client.get(graph.cull(set(keys)), list(keys), sync=False)

    def _results(self, futures: list[Future]) -> list[Any]:
        def attempt() -> list[Any]:
            try:
                self._wait(futures)
                return self.client.gather(futures)
            except FileNotFoundError as error:
                raise ClusterError(
                    f"The workers cannot open {error.filename or error}. Put the data where every node "
                    "sees it under the same path."
                ) from None

        return self._persevere(attempt)

    def _run(self, calls: list[Call]) -> list[Any]:
        def attempt() -> list[Any]:
            futures = self._submit(calls, [False] * len(calls))
            # Dask spaces its messages out, so releasing the last wave any sooner would delay this one.
            self._last_wave = futures
            self.nodes.look_if_due()  # while the workers are busy
            self._wait(futures)
            return [parcel.value for parcel in self.client.gather(futures)]

        return self._persevere(attempt)

    def _submit(
        self, calls: Sequence[Call], spills: Sequence[bool], held: Sequence[Held] = ()
    ) -> list[Future]:
        """Other workers may still take a call over from the one that it is dealt to."""
        self._place(inputs_of(calls))
        workers = (
            [None] * len(calls) if all(map(_stays_with_data, calls)) and not held else self.nodes.deal(calls)
        )
        for ref, worker in zip(held, workers, strict=False):
            ref.home = worker
        shares: dict[str | None, list[int]] = {}
        for c, worker in enumerate(workers):
            shares.setdefault(worker, []).append(c)
        futures: dict[int, Future] = {}
        for worker, share in shares.items():
            messages = [_Message(calls[c], spills[c]) for c in share]
            # The vectors of a wave may be large, but Dask's advice on large graphs is of no use for them.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                submitted = self.client.map(
                    _on_worker,
                    messages,
                    [[ref.future for ref in calls[c].refs] for c in share],
                    key=[message.key for message in messages],
                    workers=worker,
                    allow_other_workers=worker is not None,
                )
            futures.update(zip(share, submitted, strict=True))
        return [futures[c] for c in range(len(calls))]

    def _place(self, refs: Sequence[Ref]) -> list[Future]:
        """The refs' futures, after sending or starting those that the cluster does not have."""

        def absent(ref: Ref) -> bool:
            return ref.future is None or ref.future.status not in ("pending", "finished")

        for ref in refs:
            if isinstance(ref, Shipped) and absent(ref):
                self.nodes.look_if_due()  # an adaptive cluster may have let its last worker go
                parcel = _Parcel(spill_if(ref.load(), ref.spill))
                [ref.future] = self.client.scatter([parcel], hash=False, timeout=self.nodes.patience)
        if held := [ref for ref in refs if isinstance(ref, Held) and absent(ref)]:
            self._place(inputs_of(ref.call for ref in held))  # some of these may be among the refs
            held = list(filter(absent, held))
            futures = self._submit([ref.call for ref in held], [ref.spill for ref in held], held)
            for ref, future in zip(held, futures, strict=True):
                ref.future = future
        return [ref.future for ref in refs if ref.future is not None]

    def _persevere(self, attempt: Callable[[], T]) -> T:
        """Dask recomputes what it derived, but data we sent it dies with the worker: send it again."""
        for _ in range(ATTEMPTS):
            try:
                return attempt()
            except RKMFlowError:
                raise
            except ImportError as error:
                raise missing(error.name or str(error), "a worker") from None
            except (CancelledError, KilledWorker, OSError) as error:
                failure = error
                time.sleep(0.3)  # for news of the loss to reach our futures
                self.nodes.look()
        raise ClusterError(
            f"The cluster failed {ATTEMPTS} times in a row ({failure}). If workers run out of memory, "
            "set memory= lower."
        )

    def _wait(self, futures: list[Future]) -> None:
        while True:
            try:
                wait(futures, timeout=LOOK_EVERY)
                return
            except TimeoutError:
                self.nodes.look()
