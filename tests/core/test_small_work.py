"""Work on a small table never starts Numba, and its NumPy forms agree with the compiled ones."""

import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from command import rkmflow
from rkmflow import MvRKM
from rkmflow.kernels import small
from rkmflow.kernels.distance import SquaredDistance
from rkmflow.learning import pairs, terms
from rkmflow.runtime.deferred import deferred


def test_the_default_run_imports_neither_numba_nor_scipys_statistics(tmp_path):
    done = rkmflow(tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and "rkmflow.learning.pairs" in done.stderr
    assert "numba.core" not in done.stderr and "scipy.stats._" not in done.stderr


@pytest.mark.parametrize("in_numpy", [False, True])
def test_sums_over_pairs_match_their_definitions(in_numpy):
    random = np.random.default_rng(0)
    points, costs = random.integers(0, 5, (2, 40, 3)).astype(np.float32)
    weights = random.normal(size=(40, 40)).astype(np.float32)
    weights += weights.T
    gaps = points[:, None] - points
    pulled = weights[:, :, None]
    signs = pairs.weighted_signs(weights, points, in_numpy)
    assert_allclose(signs, (pulled * np.sign(gaps)).sum(axis=1), atol=1e-4)
    pulls = pairs.level_gradients(weights, points, in_numpy)
    assert_allclose(pulls, (pulled * (gaps != 0)).sum(axis=1), atol=1e-4)
    prepared = np.stack([points, costs], axis=2).reshape(40, -1)
    distances = terms._batch_matrix(SquaredDistance(3), prepared, in_numpy)
    assert_allclose(distances, ((costs[:, None] + costs) * (gaps != 0)).sum(axis=2))


def test_a_small_fit_decides_as_a_compiled_one(monkeypatch):
    X = np.random.default_rng(0).lognormal(size=(2000, 4))
    y = X[:200, 0] * X[:200, 1] > 1
    in_numpy = MvRKM(kernel="learned").fit(X[:200], y).decision_function(X)
    monkeypatch.setattr(small, "SMALL_ROWS", 0)
    assert_allclose(MvRKM(kernel="learned").fit(X[:200], y).decision_function(X), in_numpy, atol=0.02)


def test_a_deferred_module_is_imported_when_it_is_read(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import sys\nsys.slow_module_ran = True\nanswer = 42")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "slow_module_ran", False, raising=False)
    with deferred("slow_module"):
        import slow_module
    assert not sys.slow_module_ran and "slow_module" not in sys.modules
    assert slow_module.answer == 42 and sys.slow_module_ran
    with deferred("slow_module"):
        assert __import__("slow_module").__file__
    assert sys.modules.pop("slow_module").answer == 42
