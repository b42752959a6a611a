"""Kernels and the tile loop, against kernel matrices made from plain differences."""

import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import dense_reference as ref
from rkmflow import DistanceKernel, InputError, MvRKM
from rkmflow.kernels import summed
from rkmflow.kernels.base import CompositeKernel
from rkmflow.kernels.builtin import RBF, Chi2, Laplacian, Linear, Matern, Polynomial
from rkmflow.kernels.compiled import Compiled, compiled_formula
from rkmflow.kernels.naming import make_kernels
from rkmflow.kernels.packing import pack
from rkmflow.kernels.summed import SummedKernel
from rkmflow.rows.blocks import dense


@dataclass
class Rational(DistanceKernel):
    power: float = 1.5
    metric = "sqeuclidean"

    def profile(self, t):
        return (1 + t) ** -self.power + 1 / (1 + np.exp(2 * np.minimum(t, 350)))


def twin(kernel, left, right):
    left, right, sigma = dense(left), dense(right), kernel.sigma
    if isinstance(kernel, Linear):
        return left @ right.T
    squares, absolute, chi2 = np.zeros((3, len(left), len(right)))
    for x, z in zip(left.T, right.T, strict=True):
        gap = np.subtract.outer(x, z)
        if isinstance(kernel, Chi2):
            chi2 += gap**2 / np.maximum(np.add.outer(x, z), 1e-300)
        else:
            squares += gap**2
            absolute += abs(gap)
    if isinstance(kernel, Rational):
        t = squares / sigma**2
        return (1 + t) ** -kernel.power + 1 / (1 + np.exp(np.minimum(2 * t, 700)))
    r = np.sqrt(3 * squares) / sigma
    return {
        RBF: np.exp(-squares / 2 / sigma**2),
        Matern: (1 + r) * np.exp(-r),
        Laplacian: np.exp(-absolute / sigma),
        Chi2: np.exp(-chi2 / sigma),
    }[type(kernel)]


def with_width(kernel, sigma):
    kernel.sigma = sigma
    return kernel


def summed_of(kernels, views, weights=None):
    return SummedKernel(
        kernels,
        weights or [1.0] * len(kernels),
        [view.size / view.shape[0] for view in views],
        [sparse.issparse(view) for view in views],
    )


@pytest.fixture(params=["compiled", "numpy"])
def backend(request, monkeypatch):
    monkeypatch.setattr(summed, "WORTH_COMPILING", 0 if request.param == "compiled" else np.inf)


def random_case(seed):
    """Narrow, wide and sparse views under any mixture of kernels, with sizes that fit no panel."""
    random = np.random.default_rng(seed)
    narrow = seed % 2
    m, n, k = random.integers(3, [400, 700, 6] if narrow else [60, 90, 6])
    kernels, left, right = [], [], []
    for _ in range(random.integers(1, 4)):
        width, density = (random.integers(1, 17), 1) if narrow else (521, random.choice([0.03, 0.3, 1]))
        kind = random.choice([RBF, Matern, Laplacian, Chi2, RBF if narrow else Linear])
        rows = random.random((m + n, width)) * (random.random((m + n, width)) < min(density, 0.8))
        rows = rows if kind is Chi2 else rows * random.choice([-1, 1], rows.shape)
        rows = rows if density == 1 else sparse.csr_array(rows)
        kernels.append(with_width(kind(), (width * density) ** (1 if kind in (Laplacian, Chi2) else 0.5) / 2))
        left.append(rows[:m])
        right.append(rows[m:])
    kernel = summed_of(kernels, left, random.uniform(0.1, 3, len(kernels)).tolist())
    return kernel, left, right, random.normal(size=(m, k)), random.normal(size=(n, k))


def summed_twin(kernel, left, right):
    return sum(c * twin(*each) for c, *each in zip(kernel.weights, kernel.kernels, left, right, strict=True))


@pytest.mark.parametrize("seed", range(16))
def test_tiles_and_products_match_the_twin(seed, backend, monkeypatch):
    monkeypatch.setattr(SummedKernel, "tile_size", 50 if seed % 4 == 0 else 768)
    kernel, left, right, by_left, by_right = random_case(seed)
    K, square = summed_twin(kernel, left, right), summed_twin(kernel, right, right)
    left, right = kernel.prepare(left), kernel.prepare(right)
    for in_float32, atol in ((False, 1e-12), (True, 1e-4)):
        matrix = kernel.matrix(left, right, in_float32)
        assert matrix.dtype == (np.float32 if in_float32 else np.float64)
        assert_allclose(matrix, K, atol=atol, rtol=0)
        assert_allclose(kernel.matrix(right, None, in_float32), square, atol=atol, rtol=0)
        for rows, strip in kernel.strips(left, right, 37, in_float32):
            assert_allclose(strip, K[rows], atol=atol, rtol=0)
        onto_left, onto_right = kernel.multiply(left, right, by_right, by_left, False, in_float32)
        assert_allclose(onto_left, K @ by_right, atol=10 * atol, rtol=0)
        assert_allclose(onto_right, K.T @ by_left, atol=10 * atol, rtol=0)
        halves = kernel.multiply(right, right, by_right, by_right, True, in_float32)
        assert_allclose(sum(halves), square @ by_right, atol=10 * atol, rtol=0)
        weights = np.abs(by_left[:, 0]) / K.size
        normal = kernel.normal(left, right, by_right, by_left, weights, 37, in_float32)
        assert_allclose(normal, K.T @ (weights[:, None] * (K @ by_right + by_left)), atol=atol / 10, rtol=0)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [RBF, Matern, Laplacian])
def test_one_hot_rows_are_listed_and_match_the_twin(kind, seed):
    random = np.random.default_rng(seed)
    m, n, levels = random.integers([5, 1000, 12], [200, 1100, 30])
    groups = [np.eye(levels)[random.integers(0, levels, m + n)] for _ in range(3)]
    rows = np.hstack([*groups[:2], random.normal(size=(m + n, 3)), 1 - groups[2]])
    rows = rows * random.normal(size=rows.shape[1]) + 100 * random.normal(size=rows.shape[1])
    rows[::7, 0] += 1e3 * (seed % 2)  # far rows on both sides, whose sizes would swamp their distance
    plain = random.normal(size=(m + n, 2))
    left, right = [plain[:m], rows[:m], rows[:m]], [plain[m:], rows[m:], rows[m:]]
    kernel = summed_of([RBF(), with_width(kind(), 5), with_width(Laplacian(), 9)], left, [0.5, 1, 2])
    K, vectors = summed_twin(kernel, left, right), random.normal(size=(n, 2))
    for dtype, atol in ((np.dtype("f8"), 1e-12), (np.dtype("f4"), 1e-4)):
        assert pack(kernel.kernels[1], left[1], right[1], dtype).route.name.startswith("LISTED")
        backend, tile = Compiled(kernel.terms, left, right, dtype), np.empty((m, n), dtype)
        backend.fill(slice(0, m), tile)
        assert_allclose(tile, K, atol=atol, rtol=0)
        assert_allclose(backend.multiply(vectors, None, False)[0], K @ vectors, atol=100 * atol, rtol=0)

    left[1] = np.vstack([left[1], random.normal(size=rows.shape[1])])
    assert not pack(kernel.kernels[1], left[1], right[1], dtype).route.name.startswith("LISTED")


def test_small_values_keep_their_relative_accuracy(backend):
    left, right = np.zeros((4, 1)), np.linspace(0, 200, 4001)[:, None]
    values = summed_of([Laplacian()], [left]).tile([left], [right])
    assert_allclose(values[0], np.exp(-right[:, 0]), rtol=1e-13)


@pytest.mark.parametrize("kind", [RBF, Matern, Laplacian, Chi2])
@pytest.mark.parametrize("width, density", [(5, 1), (520, 1), (300, 0.03)])
@pytest.mark.parametrize("sigma", [1e-8, 1e-40, 1e-140])
def test_a_tiny_width_tells_near_rows_from_equal_ones(kind, width, density, sigma, backend):
    random = np.random.default_rng(0)
    rows = random.random((12, width)) * (random.random((12, width)) < density)
    rows = np.vstack([rows, rows, rows * (1 + 1e-9 * random.random(rows.shape))])
    rows = rows if density == 1 else sparse.csr_array(rows)
    kernel = with_width(kind(), sigma)
    assert_allclose(summed_of([kernel], [rows]).matrix([rows]), twin(kernel, rows, rows), atol=1e-12, rtol=0)


@pytest.mark.parametrize("kind", [RBF, Matern, Laplacian])
def test_far_clusters_and_outliers_keep_their_digits(kind, backend):
    rows = np.random.default_rng(0).normal(size=(90, 9))
    rows[:30] += 1e7
    rows[-3:, 0] = 1e12
    assert_allclose(summed_of([kind()], [rows]).matrix([rows]), twin(kind(), rows, rows), atol=1e-10, rtol=0)


@pytest.mark.parametrize("solver", ["cg", "direct"])
def test_a_model_with_a_tiny_width_is_right(solver):
    views, y = ref.blobs(700)
    signs = np.where(y == y.max(), 1.0, -1.0)
    model = MvRKM(sigma=1e-8, solver=solver, tol=1e-10).fit(views[0], y)
    # K = I and rho = 1, so each row takes half of its centred label.
    assert_allclose(model.decision_function(views[0]), (signs + signs.mean()) / 2, atol=1e-8)


@pytest.mark.parametrize("power, compiled", [(1.5, True), (0.3, False)])
def test_a_plugin_joins_the_loop_by_its_profile(power, compiled, backend):
    rows, kernel = np.random.default_rng(0).normal(size=(50, 3)), with_width(Rational(power), 0.2)
    assert bool(compiled_formula(kernel)) == compiled
    total = summed_of([kernel], [rows])
    assert_allclose(total.matrix([rows]), twin(kernel, rows, rows), atol=1e-12, rtol=0)
    assert not total.constant_diagonal
    assert_allclose(total.diagonal([rows]), 1.5)


def test_a_subclass_with_its_own_distances_is_not_compiled(backend):
    class Doubled(Laplacian):
        def distances(self, left, right):
            return 2 * super().distances(left, right)

    rows = np.random.default_rng(0).normal(size=(20, 3))
    assert_allclose(summed_of([Doubled()], [rows]).matrix([rows]), twin(Laplacian(), rows, rows) ** 2)


def test_a_composite_kernel_is_the_sum_of_its_terms(backend):
    class OfSquares(Laplacian):
        def prepare(self, rows):
            return rows**2

    class Both(CompositeKernel):
        def terms(self):
            return [(0.25, Matern()), (0.75, OfSquares())]

    rows = np.random.default_rng(0).normal(size=(20, 3))
    K = 0.25 * twin(Matern(), rows, rows) + 0.75 * twin(Laplacian(), rows**2, rows**2)
    total = summed_of([Both()], [rows], [2.0])
    assert_allclose(total.matrix(total.prepare([rows])), 2 * K, atol=1e-12)
    assert_allclose(Both().tile(rows, rows), K, atol=1e-12)
    assert total.constant_diagonal and total.allows_float32


@pytest.mark.parametrize("kind", [RBF, Laplacian])
def test_a_nan_from_a_plugins_prepare_is_not_hidden(kind, backend):
    left, right = np.ones((2, 9, 2))
    right[4, 1] = np.nan
    assert np.isnan(summed_of([kind()], [left]).matrix([left], [right])[:, 4]).all()


def test_mismatched_arrays_never_reach_the_loop(backend):
    rows = np.ones((40, 2))
    kernel = summed_of([Laplacian()], [rows])
    with pytest.raises(ValueError, match="shapes"):
        kernel.multiply([rows], [rows], np.ones((39, 1)))
    with pytest.raises(ValueError, match="shape"):
        kernel.matrix([rows], out=np.ones((40, 39)))
    with pytest.raises(ValueError, match="columns"):
        kernel.matrix([rows], [np.ones((40, 1))])


def test_kernels_clone_and_nest_their_parameters():
    views, y = ref.blobs(60)
    model = MvRKM(kernel=Polynomial())
    changed = clone(model).set_params(kernel__degree=2)
    assert (model.get_params()["kernel__degree"], changed.get_params()["kernel__degree"]) == (3, 2)
    expected = MvRKM(kernel="polynomial", degree=2).fit(views, y).decision_function(views)
    assert_allclose(changed.fit(views, y).decision_function(views), expected)
    with pytest.raises(InputError, match="degree, coef0"):
        model.set_params(kernel__power=2)
    with pytest.raises(InputError, match=r"'power'.*coef0, degree"):
        make_kernels(["rbf", "polynomial"], 2, {"power": 2})


SMALL_THEN_UNCACHED = """
import sys
import numpy as np
from rkmflow.kernels.builtin import Matern
from rkmflow.kernels.summed import SummedKernel

kernel, rows = SummedKernel([Matern()], [1.0], [3], [False]), np.random.default_rng(0).random((100_000, 3))
kernel.matrix([rows[:300]])
kernel.multiply([rows[:1]], [rows], rows)
assert "numba" not in sys.modules
expected = Matern().tile(rows[:700], rows[:700]) @ rows[:700]
assert np.allclose(kernel.multiply([rows[:700]], [rows[:700]], rows[:700])[0], expected, rtol=1e-12, atol=0)
assert "numba" in sys.modules
"""


def test_small_work_skips_numba_and_the_loop_needs_no_cache_or_wide_vectors(tmp_path):
    (tmp_path / "file").touch()
    settings = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "unwritable"),
        "NUMBA_CPU_NAME": "generic",
    }
    subprocess.run([sys.executable, "-c", SMALL_THEN_UNCACHED], env=os.environ | settings, check=True)


@pytest.mark.parametrize("solver", ["cg", "direct"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
def test_float32_with_a_large_offset(kernel, solver):
    views, y = ref.blobs(200)
    far = [(view + 1e6).astype(np.float32) for view in views]
    near = [view.astype(np.float64) - 1e6 for view in far]
    model = MvRKM(kernel=kernel, solver=solver, tol=1e-9)
    assert_allclose(
        model.fit(far, y).decision_function(far), model.fit(near, y).decision_function(near), atol=1e-6
    )
