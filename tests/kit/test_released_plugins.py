"""A plugin keeps its own meaning for names that the base classes use too."""

from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose

import rkmflow

RELEASED = Path(__file__).parent / "released"
X, Y = np.arange(10.0)[:, None], np.arange(10) > 4
QUERIES, DECISIONS = [[0.0], [9.0]], [-7.125, 6.375]
"""As release 0.1.0 gave them."""


@pytest.fixture
def stump():
    plugin = rkmflow.plugins().load_file(RELEASED / "stump_plugin.py")
    yield plugin.Stump
    rkmflow.plugins().unregister(plugin)


def test_its_fits_and_its_files_decide_as_they_did(stump, tmp_path):
    rkmflow.load(RELEASED / "v1_stump.rkm").save(tmp_path / "again.rkm")
    calibrated = stump(probability="auto").fit(X, Y)
    for model in (rkmflow.load(tmp_path / "again.rkm"), stump().fit(X, Y), calibrated):
        assert_allclose(model.decision_function(QUERIES), DECISIONS)
        assert model.threshold_ == 4.75
    assert calibrated.predict_proba(QUERIES).argmax(axis=1).tolist() == [0, 1]


def test_a_run_leaves_its_parameters_alone(stump):
    rows = np.random.default_rng(0).normal(size=(80, 2))
    labels = np.where(rows[:, 0] > 0, "high", "a low")
    run = rkmflow.train(rows, labels, model="stump", search="none", importance=False)
    assert run.model.model.threshold == 2.5 and run.results["threshold"] is None
    assert run.results["accuracy"] > 0.8


def test_a_cluster_does_not_bring_back_a_file_that_was_unregistered():
    registry, forest = rkmflow.plugins(), rkmflow.plugins().get("model", "forest")
    registry.unregister(registry.load_file(Path(__file__).parents[2] / "examples/forest_plugin.py"))
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **loopback):
        rkmflow.MvRKM(solver="cg").fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
    assert registry.get("model", "forest") is forest
