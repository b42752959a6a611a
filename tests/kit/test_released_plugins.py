"""Plugin files come and go with the registry."""

from pathlib import Path

from distributed import Client

import rkmflow


def test_a_cluster_does_not_bring_back_a_file_that_was_unregistered():
    registry, forest = rkmflow.plugins(), rkmflow.plugins().get("model", "forest")
    registry.unregister(registry.load_file(Path(__file__).parents[2] / "examples/forest_plugin.py"))
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **loopback):
        rkmflow.MvRKM(solver="cg").fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
    assert registry.get("model", "forest") is forest
