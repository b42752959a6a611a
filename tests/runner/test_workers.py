"""Rows that stay on the workers, and clusters as sites run them. Every cluster is on loopback."""

import logging
import os
import pickle
from contextlib import contextmanager

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from tornado.iostream import IOStream

import dense_reference as ref
from rkmflow import ClusterError, MvRKM, load
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.rows.blocks import dense, spans
from rkmflow.rows.intake import join_views, store_views
from rkmflow.rows.persist import persist
from rkmflow.runtime import installed, scratch
from rkmflow.runtime.engine import Call, Held
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers import strategy
from rkmflow.solvers.checkpoint import Checkpoint

VIEWS, Y = ref.blobs(600, classes=3, spread=0.6)
QUIET = {
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "silence_logs": logging.CRITICAL,
}


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("workers"))
    options = {"threads_per_worker": 1, "memory_limit": "1200MB", "local_directory": folder}
    with LocalCluster(n_workers=2, **options, **QUIET) as cluster:
        yield cluster


@pytest.fixture
def client(processes):
    with Client(processes, direct_to_workers=True) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@contextmanager
def in_process(workers=2, **options):
    """Workers in threads of this process, which start at once."""
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, **QUIET) as cluster,
        Client(cluster, **options) as client,
    ):
        yield client


@pytest.fixture
def traffic(monkeypatch):
    """The sizes of all that this process, which also holds the scheduler, sends and receives."""
    sizes = []

    def counting(original):
        def counted(*arguments):
            size = original(*arguments)
            sizes.append(size or 0)
            return size

        return counted

    for name in ("read_from_fd", "write_to_fd"):
        monkeypatch.setattr(IOStream, name, counting(getattr(IOStream, name)))
    return sizes


def test_a_fit_in_a_task_keeps_to_its_workers_limit_and_folder(client, processes):
    def inside():
        return Workspace.open().budget.total, scratch.folder(), MvRKM().fit(VIEWS, Y).score(VIEWS, Y)

    budget, folder, score = client.submit(inside).result()
    assert budget == 600e6 and score == MvRKM().fit(VIEWS, Y).score(VIEWS, Y)
    assert folder in client.run(lambda dask_worker: dask_worker.local_directory).values()
    assert Workspace.open().budget.total == Workspace.open("5GB").budget.total == 600e6


def test_free_space_is_that_of_the_workers(client, monkeypatch):
    monkeypatch.setattr(scratch, "free_bytes", lambda: 7)
    assert Workspace.open().engine.free_bytes() > 10**6 > Workspace.open().local.free_bytes()


@pytest.mark.parametrize("package", ["rkmflow", "Python", "dask"])
def test_a_version_mismatch_is_named_before_any_work(client, processes, package):
    def claim(version):
        from rkmflow.runtime.installed import VERSIONS

        VERSIONS[package] = version

    odd, before = min(client.nthreads()), processes.scheduler.n_tasks
    client.run(claim, "0.0.7", workers=[odd])
    try:
        with pytest.raises(
            ClusterError, match=f"mismatch: {package} is .* here, but 0.0.7 on the worker {odd}"
        ):
            MvRKM().fit(VIEWS, Y)
    finally:
        client.run(claim, installed.VERSIONS[package])
    assert processes.scheduler.n_tasks == before


def test_rows_never_come_to_the_client_and_lost_ones_are_read_again(client, traffic, tmp_path):
    [X], y = ref.blobs(30_000, widths=[800], spread=0.1)
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(2000, 800), compressors=None)
    model = MvRKM(solver="nystrom", n_centres=20, tol=1e-8, memory="300MB")
    [view] = Preprocessor().fit_transform(persist(da.from_zarr(tmp_path / "x.zarr")))
    data = model.read_training(view, y)
    expected = model.fit_data(data).decision_function(view)
    assert 0 < sum(traffic) < 0.05 * X.nbytes and np.mean((expected > 0) == y) > 0.6

    psutil.Process(max(client.run(os.getpid).values())).kill()
    assert_allclose(model.fit_data(data).decision_function(view), expected, atol=1e-6)


@pytest.mark.parametrize(("as_sparse", "memory"), [(False, "1GB"), (False, "16MB"), (True, "16MB")])
def test_remote_rows_equal_local_ones(as_sparse, memory):
    random = np.random.default_rng(0)
    X, other = (
        random.normal(size=(400, 900)) * (random.random((400, 900)) < 0.3),
        random.normal(size=(400, 2)),
    )
    other[[3, 250]] = np.nan
    lazy = da.from_array(X, chunks=((90, 0, 10, 300), -1))
    views = [lazy.map_blocks(sparse.csr_array) if as_sparse else lazy, da.from_array(other, chunks=(150, 1))]
    weights, picks = random.random(400) + 0.5, random.choice(400, 50)

    def outcome():
        workspace = Workspace.open(memory)
        rows = store_views(views, workspace, [False, False], absent=True)
        summaries = [view.summary(weights, workspace, 0) for view in rows.views]
        whole = join_views(rows.filled([s.mean for s in summaries], workspace), workspace)
        blocks = workspace.engine.run(Call(list, [block]) for block in whole.blocks(spans(400, 70)))
        return rows.remote, [
            *(summary.variance for summary in summaries),
            *rows.take(picks),
            *rows.subset(picks, workspace).read(slice(5, 45)),
            *rows.subset(np.sort(picks), workspace).collected().read(slice(0, 50)),
            *pickle.loads(pickle.dumps(rows)).read(slice(80, 200)),
            rows.present,
            np.vstack([dense(block) for [block] in blocks]),
        ]

    was_remote, expected = outcome()
    assert_allclose(expected[-1][:, :900], X)
    assert np.argwhere(~expected[-2]).tolist() == [[3, 1], [250, 1]] and np.isfinite(expected[-1]).all()
    with in_process():
        is_remote, found = outcome()
    assert is_remote and not was_remote
    for one, same in zip(found, expected, strict=True):
        assert_array_equal(dense(one), dense(same))


def test_a_dask_frame_is_prepared_on_the_cluster_and_the_model_outlives_it(tmp_path):
    frame = pd.DataFrame(VIEWS[0]).add_prefix("f").assign(word=np.array(["a", "b", None])[Y])
    [expected] = Preprocessor().fit_transform(frame)
    with in_process():
        [view] = Preprocessor().fit_transform(dd.from_pandas(frame, 4).persist())
        assert_allclose(view, expected, atol=1e-12)
        model = MvRKM().fit(view, Y)
        model.save(tmp_path / "m.rkm")
    decisions = MvRKM().fit(expected, Y).decision_function(expected)
    for kept in (model, load(tmp_path / "m.rkm")):
        assert_allclose(kept.decision_function(expected), decisions, atol=1e-6)


def test_an_adaptive_cluster_starts_from_no_workers():
    with in_process(workers=0) as client:
        client.cluster.adapt(minimum=0, maximum=2, interval="100ms")
        assert MvRKM().fit([da.from_array(view, chunks=(200, -1)) for view in VIEWS], Y).converged_
        assert client.cluster.scheduler.n_tasks > 2


def test_a_worker_that_joins_takes_its_share_of_held_data(monkeypatch):
    def place(values):
        return scratch.folder()

    monkeypatch.setattr("rkmflow.runtime.nodes.LOOK_EVERY", 0)
    with dask.config.set({"distributed.scheduler.work-stealing": False}), in_process(workers=1) as client:
        engine = Workspace.open().engine
        engine.hold(held := [Held(Call(np.ones, [], 10)) for _ in range(6)])
        client.cluster.scale(3)
        client.wait_for_workers(3, timeout=30)
        waves = [list(engine.run(Call(place, [ref]) for ref in held)) for _ in range(3)]
    assert waves[1] == waves[2] and sorted(map(waves[2].count, set(waves[2]))) == [2, 2, 2]


def test_the_client_in_dasks_settings_is_used_although_it_is_not_the_default():
    with in_process(set_as_default=False) as client:
        assert not Workspace.open().engine.remote
        for setting in (client, client.get):
            with dask.config.set(scheduler=setting):
                assert Workspace.open().engine.client is client
        with client.as_current():
            assert MvRKM().fit(VIEWS, Y).converged_ and client.cluster.scheduler.n_tasks > 0


@pytest.mark.parametrize(("memory", "most"), [("1GB", 1), ("40MB", 2)])
def test_an_iteration_waits_for_one_or_two_waves_of_tasks(memory, most, monkeypatch):
    """The second is for a preconditioner that is too large for the client."""
    monkeypatch.setattr(strategy, "largest_rank", lambda *_: 400)
    monkeypatch.setattr(strategy, "first_rank", lambda *_: 400)
    monkeypatch.setattr(strategy, "NEIGHBOURS", ())
    monkeypatch.setattr(strategy, "FACTORISE_FROM", 10**6)
    waves, per_step = [], []
    with in_process() as client:
        monkeypatch.setattr(client, "gather", lambda *a, own=client.gather: waves.append(1) or own(*a))
        monkeypatch.setattr(Checkpoint, "step", lambda *_, **__: per_step.append(len(waves)) or waves.clear())
        MvRKM(solver="cg", tol=1e-3, memory=memory).fit(*ref.blobs(2000, widths=[12], spread=0.2))
    assert len(per_step) > 3 and np.median(per_step) == most
