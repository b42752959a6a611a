"""Plugin files come and go with the registry, and what they saved outlives their names."""

from pathlib import Path

import pytest
from distributed import Client
from numpy.testing import assert_allclose

import rkmflow

RELEASED = Path(__file__).parent / "released"
QUERIES, DECISIONS = [[0.0], [9.0]], [-7.125, 6.375]
"""As releases 0.1.0 and 0.2.0 gave them."""


@pytest.fixture
def stump():
    plugin = rkmflow.plugins().load_file(RELEASED / "stump_plugin.py")
    yield plugin.Stump
    rkmflow.plugins().unregister(plugin)


@pytest.mark.parametrize("name", ["v1_stump.rkm", "v2_stump.rkm"])
def test_files_decide_as_they_did_after_a_plugin_renames_its_members(stump, name, tmp_path):
    released = rkmflow.load(RELEASED / name)
    released.save(tmp_path / "again.rkm")
    for model in (released, rkmflow.load(tmp_path / "again.rkm")):
        assert_allclose(model.decision_function(QUERIES), DECISIONS)
        assert model.cut_ == 4.75 and model.fitted_.machine.cut == 2.5
        assert model.threshold is None and model.threshold_ is None


def test_a_cluster_does_not_bring_back_a_file_that_was_unregistered():
    registry, forest = rkmflow.plugins(), rkmflow.plugins().get("model", "forest")
    registry.unregister(registry.load_file(Path(__file__).parents[2] / "examples/forest_plugin.py"))
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **loopback):
        rkmflow.MvRKM(solver="cg").fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
    assert registry.get("model", "forest") is forest
