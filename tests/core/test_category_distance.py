"""Categories as codes in the tile loop, against the same kernel on indicator columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from rkmflow.kernels import summed
from rkmflow.kernels.builtin import Laplacian, Linear, Matern
from rkmflow.kernels.compiled import Compiled
from rkmflow.kernels.distance import SquaredDistance
from rkmflow.kernels.summed import SummedKernel
from rkmflow.learning.pairs import level_gradients


def rows_both_ways(count, ordinary, density, power, random):
    """Rows that end in pairs (code, cost), and the same rows with scaled indicators."""
    numbers = random.normal(size=(count, ordinary)) * (random.random((count, ordinary)) < density)
    numbers /= max(ordinary * density, 1) ** (1 / power)
    coded, spelled_out = [numbers], [numbers]
    for levels in (2, 5, 300):
        codes, scales = random.integers(levels, size=count), random.random(levels)
        coded += [codes[:, None], scales[codes, None] ** power]
        spelled_out.append(np.diag(scales)[codes])
    return np.hstack(coded), np.hstack(spelled_out)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("kind", "power"), [(Matern, 2), (Laplacian, 1)])
@pytest.mark.parametrize(
    ("ordinary", "density"), [(0, 1), (3, 1), (12, 1), (60, 0.02), (530, 1), (530, 0.02)]
)
def test_codes_give_the_kernel_of_scaled_indicators(compiled, kind, power, ordinary, density, monkeypatch):
    monkeypatch.setattr(summed, "WORTH_COMPILING", 0 if compiled else np.inf)
    random = np.random.default_rng(ordinary)
    rows, indicators = rows_both_ways(750 if ordinary == 60 else 90, ordinary, density, power, random)
    is_sparse = ordinary > 500 and density < 1
    rows = sparse.csr_array(rows) if is_sparse else rows
    kernel = kind()
    kernel.categories = 3
    twice = SummedKernel([kernel, kernel], [0.25, 0.75], [rows.shape[1]] * 2, [is_sparse] * 2)
    expected = kind().tile(indicators[:21], indicators)
    left, right, vectors = [rows[:21]] * 2, [rows] * 2, random.normal(size=(len(indicators), 2))
    assert not Compiled(twice.terms, left, right, np.dtype(float)).terms  # none is left to NumPy
    for in_float32, atol in ((False, 1e-12), (True, 1e-5)):
        assert_allclose(twice.matrix(left, right, in_float32), expected, atol=atol, rtol=0)
        product, _ = twice.multiply(left, right, vectors, in_float32=in_float32)
        assert_allclose(product, expected @ vectors, atol=30 * atol, rtol=0)


def test_the_distances_and_gradients_of_a_batch_match_their_formulas():
    random = np.random.default_rng(0)
    codes, costs, pulls = (
        random.integers(4, size=(37, 3)),
        random.random((37, 3)),
        random.normal(size=(37, 37)),
    )
    pulls += pulls.T
    unequal = codes[:, None] != codes
    pairs = np.stack([codes, costs], axis=2).reshape(37, -1)
    distances = SummedKernel([SquaredDistance(3)], [1.0], [6], [False]).matrix([pairs], in_float32=True)
    assert_allclose(distances, (unequal * (costs[:, None] + costs)).sum(axis=2), rtol=1e-6)
    assert_allclose(level_gradients(pulls, codes, small=False), (unequal * pulls[:, :, None]).sum(axis=1))


def test_sparse_rows_with_long_indices_have_a_manhattan_distance():
    rows = sparse.csr_array((np.array([1.0, 2.0]), np.array([0, 2]), np.array([0, 1, 2])), (2, 3))
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    assert Laplacian().distances(rows, rows).tolist() == [[0, 3], [3, 0]]


@pytest.mark.parametrize("rows", [1, 30, 500])
def test_products_of_sparse_rows_match_dense_ones(rows):
    random = np.random.default_rng(0)
    words = random.random((1000, 300)) * (random.random((1000, 300)) < np.geomspace(0.9, 0.001, 300))
    left, right = words[:rows], words[500:]
    assert_allclose(
        Linear().tile(sparse.csr_array(left), sparse.csr_array(right)), left @ right.T, atol=1e-12
    )
