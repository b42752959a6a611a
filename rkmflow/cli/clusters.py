"""Starting or joining the cluster that ``cluster=`` asks for."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import dask.config
from dask.system import CPU_COUNT

from rkmflow.errors import ClusterError, InputError, StorageError
from rkmflow.parameters import POSITIVE, integer, one_of
from rkmflow.runtime.workspace import Workspace


def _local(cluster: dict[str, Any], stack: ExitStack) -> None:
    from distributed import Client, LocalCluster, Security

    threads = cluster["threads"] or 1
    # These sample in the background for a dashboard that is not shown, on the cores that do the work.
    samplers = ("distributed.worker.profile.enabled", "distributed.admin.system-monitor.gil.enabled")
    stack.enter_context(dask.config.set(dict.fromkeys(samplers, False)))
    security = Security()  # from Dask's own settings
    # By default the dashboards listen on every interface, and whoever reaches a scheduler can run code.
    start = partial(
        LocalCluster,
        n_workers=cluster["workers"] or max(1, CPU_COUNT // threads),
        threads_per_worker=threads,
        host="127.0.0.1",
        protocol="tls://" if security.require_encryption else "tcp://",
        security=security,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    try:
        stack.enter_context(Client(stack.enter_context(start()), direct_to_workers=True))
    except (OSError, RuntimeError) as error:
        while error.__cause__:
            error = error.__cause__  # type: ignore[assignment]
        raise ClusterError(
            f"Cannot start cluster=local: {error}. Check Dask's settings, or use cluster=threads."
        ) from None


def _remote(cluster: dict[str, Any], stack: ExitStack) -> None:
    from distributed import Client

    if not (address := cluster["address"]):
        raise InputError("cluster=remote needs the scheduler's address: cluster.address=tcp://HOST:8786.")
    for name in ("timeout", "worker_timeout"):
        POSITIVE.check(f"cluster.{name}", cluster[name])
    stack.enter_context(dask.config.set({"rkmflow.worker-timeout": cluster["worker_timeout"]}))
    # Dask would log a traceback for a lost connection, which reaches the user as a ClusterError anyway.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        stack.enter_context(Client(str(address), timeout=cluster["timeout"]))
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check that `dask scheduler` runs there "
            "and, for tls://, Dask's distributed.comm.tls settings."
        ) from None


@contextmanager
def open_cluster(config: dict[str, Any]) -> Iterator[None]:
    cluster = config["cluster"]
    for name in ("threads", "workers"):
        (one_of(None) | integer(1)).check(f"cluster.{name}", cluster.get(name))
    with ExitStack() as stack:
        if config["scratch"]:
            scratch = os.path.abspath(os.path.expanduser(str(config["scratch"])))
            try:
                os.makedirs(scratch, exist_ok=True)
            except OSError as error:
                raise StorageError(f"Cannot use scratch={scratch}: {error.strerror}.") from None
            stack.enter_context(dask.config.set({"temporary-directory": scratch}))
        if cluster["name"] == "threads":
            stack.enter_context(dask.config.set(num_workers=cluster["threads"] or CPU_COUNT))
        else:
            (_local if cluster["name"] == "local" else _remote)(cluster, stack)
            Workspace.open(config["memory"])  # fails now if workers, or rkmflow on them, are missing
        yield
