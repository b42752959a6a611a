"""Every cluster here is started by the test itself, on loopback."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import time
import types

import dask
import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, Security
from numpy.testing import assert_allclose

import dense_reference as ref
from command import refusal, succeed
from rkmflow import CIRKM, ClusterError, Kernel, LogisticRKM, MvRKM, RKMSearchCV, TMvRKM, load
from rkmflow.cli.clusters import open_cluster
from rkmflow.operator import blocked
from rkmflow.runtime import cluster
from rkmflow.solvers import strategy
from rkmflow.solvers.checkpoint import Checkpoint

VIEWS, Y = ref.blobs(600, classes=3, spread=0.6)
SETTINGS = {"eta": 0.5, "lam": 0.2, "sigma": 2.0, "tol": 1e-9}
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocked, "block_rows", lambda *_: 200)
    # A weak preconditioner, so that these small systems take many steps.
    monkeypatch.setattr(strategy, "largest_rank", lambda *_: 150)
    monkeypatch.setattr(strategy, "NEIGHBOURS", ())


@pytest.fixture(scope="module")
def processes():
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **LOOPBACK) as local:
        yield local


@pytest.fixture
def client(processes):
    with Client(processes) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.mark.parametrize(("model", "solver"), [(MvRKM, "cg"), (TMvRKM, "cg"), (CIRKM, "direct")])
def test_worker_processes_agree_with_the_dense_solve(client, processes, model, solver):
    before = processes.scheduler.n_tasks
    given = [da.from_array(VIEWS[0], chunks=170).persist(), VIEWS[1]]
    decisions = model(**SETTINGS, solver=solver).fit(given, Y).decision_function(given)
    assert_allclose(decisions, ref.decisions(model.__name__, VIEWS, Y, VIEWS), atol=1e-6)
    assert processes.scheduler.n_tasks > before + 15


@pytest.mark.parametrize(
    "estimator",
    [
        TMvRKM(solver="nystrom", n_centres=50, tol=1e-9),
        MvRKM(kernel="laplacian", solver="cg", tol=1e-9),
        LogisticRKM(solver="cg", tol=1e-9, probability=False),
        LogisticRKM(solver="nystrom", n_centres=50, tol=1e-9, probability=False),
        RKMSearchCV(TMvRKM(), {"lam": [0.1, 10], "sigma": [1, 3]}),
    ],
)
def test_cluster_equals_threads(client, estimator):
    on_cluster = estimator.fit(VIEWS, Y).decision_function(VIEWS)
    with dask.config.set(scheduler="threads"):
        assert_allclose(on_cluster, estimator.fit(VIEWS, Y).decision_function(VIEWS), atol=1e-6)


def test_only_vectors_travel_each_iteration(client, monkeypatch):
    sent, per_step, message = [], [], cluster._Message
    monkeypatch.setattr(cluster, "_Message", lambda *a: sent.append(len((m := message(*a)).body)) or m)
    monkeypatch.setattr(
        client, "scatter", lambda *a, scatter=client.scatter, **k: sent.append(1e9) or scatter(*a, **k)
    )
    monkeypatch.setattr(Checkpoint, "step", lambda *_, **__: per_step.append(sum(sent)) or sent.clear())
    views, y = ref.blobs(600, widths=[300], spread=0.05)
    MvRKM(solver="cg").fit(views, y)
    assert per_step[0] > 1e9 and len(per_step) > 5
    assert max(per_step[1:]) < views[0].nbytes / 10 and per_step[2] == per_step[3]


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_killed_worker_and_its_replacement_change_nothing(client, kernel, monkeypatch):
    model = MvRKM(**SETTINGS, solver="cg", kernel=kernel)
    expected, steps = model.fit(VIEWS, Y).decision_function(VIEWS), []

    def kill_a_worker(*_, **__):
        steps.append(1)
        if len(steps) == 3:
            holdings = client.has_what()
            busiest = max(holdings, key=lambda worker: len(holdings[worker]))
            psutil.Process(client.run(lambda: psutil.Process().pid)[busiest]).kill()
        if len(steps) == 6:
            client.wait_for_workers(2, timeout=60)

    monkeypatch.setattr(Checkpoint, "step", kill_a_worker)
    assert_allclose(model.fit(VIEWS, Y).decision_function(VIEWS), expected, atol=1e-8)
    assert len(steps) > 6


def test_what_workers_lack_is_named(client, monkeypatch, tmp_path):
    module = types.ModuleType("only_here")
    module.Own = type("Own", (Kernel,), {"__module__": "only_here"})
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.raises(ClusterError, match="package only_here is missing"):
        MvRKM(kernel=module.Own()).fit(VIEWS, Y)
    absent = da.from_delayed(dask.delayed(np.load)(str(tmp_path / "absent.npy")), (600, 2), float)
    with pytest.raises(ClusterError, match=r"cannot open .*absent\.npy"):
        MvRKM().fit(absent, Y)


def test_a_cluster_without_workers_does_not_hang():
    patience = dask.config.set({"rkmflow.worker-timeout": "0.5s"})
    empty = LocalCluster(n_workers=0, **LOOPBACK)
    with patience, empty, Client(empty), pytest.raises(ClusterError, match="no workers"):
        MvRKM().fit(VIEWS, Y)


def test_cluster_local_listens_on_loopback_only():
    with open_cluster(
        {"cluster": {"name": "local", "workers": 1, "threads": 1}, "scratch": None, "memory": "auto"}
    ):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = {
            c.laddr.ip for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN
        }
    assert listening == {"127.0.0.1"}


def test_an_unreachable_scheduler_is_named(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        message = refusal(tmp_path, "cluster=remote", f"cluster.address={address}", "cluster.timeout=1")
    assert f"Cannot reach a Dask scheduler at {address}" in message


@pytest.mark.skipif(not shutil.which("openssl"), reason="makes its certificate with openssl")
def test_tls_comes_from_dasks_settings(tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
    required = {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    settings = required | {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": cert}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        prefix = f"DASK_DISTRIBUTED__COMM__TLS__{role}"
        settings |= {f"{prefix}__CERT": cert, f"{prefix}__KEY": key}
    pair = {"cert": cert, "key": key}
    tls = {f"distributed.comm.tls.{role}": pair for role in ("scheduler", "worker", "client")}
    with dask.config.set(tls | {"distributed.comm.tls.ca-file": cert}):
        security = Security(require_encryption=True)
    common, env = ["search=none", "solver=cg"], os.environ | settings
    encrypted = LOOPBACK | {"protocol": "tls://", "security": security}
    with LocalCluster(n_workers=1, threads_per_worker=1, silence_logs=logging.CRITICAL, **encrypted) as own:
        remote = ["cluster=remote", f"cluster.address={own.scheduler_address}"]
        assert succeed(tmp_path, *common, *remote, env=env)["accuracy"] > 0.9
        assert own.scheduler_address.startswith("tls://") and own.scheduler.n_tasks > 0
        assert "distributed.comm.tls" in refusal(tmp_path, *remote)
    local = ["cluster=local", "cluster.workers=1"]
    assert succeed(tmp_path, *common, *local, run="local", env=env)["accuracy"] > 0.9
    assert "Cannot start cluster=local" in refusal(tmp_path, *local, env=os.environ | required)


def test_scheduler_and_workers_from_their_own_command_lines(tmp_path):
    (tmp_path / "data").mkdir()
    for name, array in zip("aby", [*VIEWS, Y], strict=True):
        np.save(tmp_path / "data" / f"{name}.npy", array)
        np.save(tmp_path / f"new_{name}.npy", array)
    card = tmp_path / "scheduler.json"
    common = [
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        card,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    roles = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    nodes = [
        subprocess.Popen([sys.executable, "-m", "dask", *r, *common], stderr=subprocess.DEVNULL)
        for r in roles
    ]
    try:
        while not (card.exists() and card.read_text().endswith("}")):
            assert nodes[0].poll() is None
            time.sleep(0.1)
        succeed(
            tmp_path,
            *["model=mvrkm", "search=none", "solver=cg", "solver.tol=1e-9", "scaling=none", "model.sigma=2"],
            *["data=file", "data.path=[data/a.npy,data/b.npy]", "data.labels=data/y.npy", "cluster=remote"],
            f"cluster.address={json.loads(card.read_text())['address']}",
        )
    finally:
        for node in nodes:
            node.kill()
            node.wait()
    shutil.rmtree(tmp_path / "data")

    train = np.delete(np.arange(600), pd.read_csv(tmp_path / "run/predictions.csv").row)
    expected = ref.decisions("MvRKM", [view[train] for view in VIEWS], Y[train], VIEWS, eta=1, lam=1)
    assert_allclose(load(tmp_path / "run/model.rkm").decision_function(VIEWS), expected, atol=1e-6)
    new = ["data=file", "data.path=[new_a.npy,new_b.npy]"]
    succeed(tmp_path, "task=predict", "model_path=run/model.rkm", *new, run="later")
    assert (pd.read_csv(tmp_path / "later/predictions.csv").prediction == expected.argmax(axis=1)).all()
