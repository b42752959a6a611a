"""Clusters, all on loopback: what passes through the client, the gain from a second worker, and a projection.

python benchmarks/clusters.py [traffic] [speedup] [projection] [--scale 0.1]
"""

import logging
import os
import pickle
import tempfile
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from tornado.iostream import IOStream

import workloads
from harness import command_line, measure, ratio, show, timed

WIDTHS = (512, 512)


@contextmanager
def workers(count):
    from distributed import default_client

    from rkmflow.cli.clusters import open_cluster

    with open_cluster(
        {"cluster": {"name": "local", "workers": count, "threads": 1}, "scratch": None, "memory": "auto"}
    ):
        yield default_client()


@contextmanager
def socket_bytes(scheduler_port):
    """The bytes read and written on this process's sockets. The scheduler is in this process too, so in
    "process" a message to a worker counts three times. "client" leaves out the scheduler's own port."""
    sizes = Counter()

    def counting(name):
        original = getattr(IOStream, name)

        def counted(stream, buffer):
            size = original(stream, buffer)
            sizes["process"] += size or 0
            sizes["client"] += 0 if stream.socket.getsockname()[1] == scheduler_port else size or 0
            return size

        return mock.patch.object(IOStream, name, counted)

    with counting("read_from_fd"), counting("write_to_fd"):
        yield sizes


def each_step(action):
    """Call ``action`` after every iteration of a solver."""
    return mock.patch("rkmflow.solvers.checkpoint.Checkpoint.step", lambda *_, **__: action())


def write_zarr(folder, n):
    import zarr

    step, labels = 2048, np.empty(n, np.int8)
    arrays = [
        zarr.create_array(
            Path(folder, f"{v}.zarr"), shape=(n, d), chunks=(step, d), dtype=float, compressors=None
        )
        for v, d in enumerate(WIDTHS)
    ]
    for start in range(0, n, step):
        views, labels[start : start + step] = workloads.synthetic(
            min(step, n - start), WIDTHS, seed=start + 1
        )
        for array, view in zip(arrays, views, strict=True):
            array[start : start + step] = view
    np.save(Path(folder, "y.npy"), labels)
    return {}


def zarr_run(folder, kill):
    """A whole run: read, split, scale, fit and predict the held-out rows."""
    import rkmflow

    steps = []

    def step():
        steps.append(1)
        sizes["process_until_fitted"] = sizes["process"]
        if kill and len(steps) == 2:
            psutil.Process(max(client.run(os.getpid).values())).kill()

    paths = [str(Path(folder, f"{v}.zarr")) for v in range(len(WIDTHS))]
    model = rkmflow.MvRKM(solver="nystrom", n_centres=200, memory="1GB")
    with workers(2) as client, socket_bytes(client.cluster.scheduler.port) as sizes, each_step(step):
        run, seconds = timed(
            lambda: rkmflow.train(paths, labels=str(Path(folder, "y.npy")), model=model, search="none")
        )
    if len(steps) < 2:
        raise RuntimeError("The solver stopped before a worker could be killed.")
    np.save(Path(folder, f"decisions_{kill}.npy"), np.asarray(run.predictions["decision"]))
    return {"seconds": seconds, "accuracy": run.results["accuracy"]} | {
        f"{name}_MB": size / 1e6 for name, size in sizes.items()
    }


def traffic(scale):
    """A Nystrom run on 2 GB of Zarr views, over two workers"""
    n = int(2e9 * scale / (8 * sum(WIDTHS)))
    with tempfile.TemporaryDirectory() as folder:
        measure(None, "clusters.write_zarr", folder=folder, n=n)
        whole = measure(f"{n:,} rows", "clusters.zarr_run", folder=folder, kill=False)
        measure("with a worker killed", "clusters.zarr_run", folder=folder, kill=True)
        before, after = (np.load(Path(folder, f"decisions_{kill}.npy")) for kill in (False, True))
    ratio("per cent of the bytes that pass the client", 100 * whole["client_MB"] / (2000 * scale), "under 5")
    show("after the kill", {"largest_change_in_a_decision": abs(before - after).max()})


def speedup(scale):
    """MvRKM fit, 40,000 rows, one-thread worker processes"""
    data = str(int(40_000 * scale))
    one, two = (measure(f"{count} worker(s)", "ours.fit", data=data, workers=count) for count in (1, 2))
    ratio("two workers, times faster than one", one["seconds"] / two["seconds"], 1.7)


def _echo(*arguments):
    return arguments


def unit_costs():
    """CPU seconds for a task and a byte in the client and scheduler, and for a kernel value in a worker."""
    import ours
    from rkmflow.runtime.engine import Call
    from rkmflow.runtime.workspace import Workspace

    def cost(payload, count):
        start = time.process_time()
        list(engine.run(Call(_echo, [], payload) for _ in range(count)))
        return (time.process_time() - start) / count

    with workers(2):
        engine = Workspace.open().engine
        cost(None, 20)
        task = cost(None, 500)
        byte = (cost(np.ones(125_000), 50) - task) / 2e6
    ours.product(2000, [10, 8], repeats=1)  # compiles
    start = time.process_time()
    ours.product(20_000, [10, 8], repeats=5)
    return {"task": task, "byte": byte, "value": (time.process_time() - start) / 5 / (20_000**2 / 2)}


def iteration(count, n):
    """One CG step on a real scheduler with ``count`` workers, which are threads of this process."""
    import dask
    from distributed import Client, LocalCluster

    import rkmflow
    from rkmflow.runtime import cluster

    marks, sizes, message, gather = [], [], cluster._Message, Client.gather

    def sent(*arguments):
        made = message(*arguments)
        sizes.append(len(made.setup) + len(made.body))
        return made

    def received(*arguments):
        results = gather(*arguments)
        sizes.append(len(pickle.dumps(results)))
        return results

    samplers = ("distributed.worker.profile.enabled", "distributed.admin.system-monitor.gil.enabled")
    dask.config.set(dict.fromkeys(samplers, False))
    warnings.simplefilter("ignore")  # a few steps are enough, so the fit does not converge
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    quiet = {
        "processes": False,
        "silence_logs": logging.CRITICAL,
        "memory_limit": 0,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, **loopback, **quiet) as own,
        Client(own),
        mock.patch.object(cluster, "_Message", sent),
        mock.patch.object(Client, "gather", received),
        each_step(lambda: marks.append((own.scheduler.n_tasks, sum(sizes), time.thread_time()))),
    ):
        rkmflow.MvRKM(solver="cg", memory="2GB", max_iter=6).fit(*workloads.synthetic(n))
    return dict(
        zip(("tasks", "bytes", "client_seconds"), np.median(np.diff(marks, axis=0), axis=0), strict=True)
    )


def projection(scale):
    """Tasks and bytes in one iteration, and a projection of the rows below which the client is the limit"""
    n, costs = int(40_000 * scale), measure(None, "clusters.unit_costs")
    show(
        "CPU microseconds",
        {"task": 1e6 * costs["task"], "MB": 1e12 * costs["byte"], "million_values": 1e12 * costs["value"]},
    )
    for count in (4, 16, 64):
        step = measure(None, "clusters.iteration", count=count, n=n)
        # With m rows the workers take value * m² / (2 * count), and the client fixed + per_row * m.
        fixed = step["tasks"] * costs["task"]
        per_row = (step["bytes"] * costs["byte"] + step["client_seconds"]) / n
        rows = np.roots([costs["value"] / (2 * count), -per_row, -fixed]).max()
        show(
            f"{count} workers, {n:,} rows",
            {"tasks": step["tasks"], "MB": step["bytes"] / 1e6, "projected_rows": rows},
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (traffic, speedup, projection)}
    parser = command_line(__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="a fraction of the full sizes")
    args = parser.parse_args()
    for name in args.parts or parts:
        print(parts[name].__doc__, flush=True)
        parts[name](args.scale)
