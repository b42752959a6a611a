"""Work on a small table never starts Numba, and its NumPy forms agree with the compiled ones."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

from command import rkmflow
from rkmflow import MvRKM
from rkmflow.kernels import small
from rkmflow.kernels.distance import SquaredDistance
from rkmflow.learning import pairs, terms


def test_the_default_run_does_not_import_numba(tmp_path):
    done = rkmflow(tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and "rkmflow.learning.pairs" in done.stderr
    assert "numba.core" not in done.stderr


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
