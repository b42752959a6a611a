"""Where this process stands with dask.distributed: as a client, as a worker, or not at all.

Nobody is either who has not imported distributed, and importing it is slow, so it is only looked up.
"""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import dask.config

from rkmflow.runtime.progress import inside_task

if TYPE_CHECKING:
    from distributed import Client, Worker

LOCAL_SCHEDULERS = ("threads", "threading")
SERIAL_SCHEDULERS = ("sync", "synchronous", "single-threaded")

_staying: ContextVar[bool] = ContextVar("staying", default=False)
_hosted: weakref.WeakSet[Worker] = weakref.WeakSet()
_inherited: weakref.WeakSet[Client] = weakref.WeakSet()


def current_worker() -> Worker | None:
    """The worker whose task is running in this thread."""
    distributed = sys.modules.get("distributed")
    if distributed and hasattr(distributed.worker.thread_state, "key"):
        return distributed.get_worker()
    return None


def adopt(worker: Worker) -> None:
    """Note this process's worker, for the threads that receive its data and so run no task."""
    _hosted.add(worker)


def worker_folder() -> str | None:
    """The local directory of the worker in this process, while there is one."""
    worker = current_worker() or next((own for own in _hosted if own.status.name != "closed"), None)
    return worker.local_directory if worker else None


@contextmanager
def on_this_machine() -> Iterator[None]:
    """Use this process's threads although there is a cluster: for rows cheaper to use than to send."""
    token = _staying.set(True)
    try:
        yield
    finally:
        _staying.reset(token)


def active_client() -> Client | None:
    """The client that Dask itself would use: the one in its ``scheduler`` setting, or the current one.

    Within a task there is none, since a task does its own work.
    """
    distributed = sys.modules.get("distributed")
    scheduler = dask.config.get("scheduler", None)
    if distributed is None or scheduler in LOCAL_SCHEDULERS + SERIAL_SCHEDULERS:
        return None
    if _staying.get() or inside_task.get() or current_worker():
        return None
    client = getattr(scheduler, "__self__", scheduler)  # the setting may be a client, or its get method
    if not isinstance(client, distributed.Client):
        try:
            client = distributed.Client.current()
        except ValueError:
            return None
    return None if client in _inherited else client


def _leave_parents_clients() -> None:
    """A client's event loop runs in a thread, which a forked child does not have."""
    if client := active_client():
        _inherited.add(client)
    _hosted.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_parents_clients)
