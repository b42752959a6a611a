import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense_reference as ref
from rkmflow import MvRKM
from rkmflow.kernels import summed
from rkmflow.kernels.builtin import RBF
from rkmflow.kernels.summed import SummedKernel

compiled = pytest.mark.skipif(summed._fused is None, reason="installed without a C compiler")


def random_case(seed):
    random = np.random.default_rng(seed)
    m, n, k = random.integers(1, [700, 700, 6])
    widths = random.integers(1, 12, random.integers(1, 4)).tolist()
    weights = random.uniform(0.1, 3, len(widths)).tolist()
    kernel = SummedKernel([RBF() for _ in widths], weights, widths, [False] * len(widths))
    left, right = ([random.normal(size=(count, d)) for d in widths] for count in (m, n))
    return kernel, left, right, random.normal(size=(m, k)), random.normal(size=(n, k))


@compiled
@pytest.mark.parametrize("widest", [16, 32, 64])
@pytest.mark.parametrize("seed", range(5))
def test_compiled_loop_for_every_instruction_set(seed, widest):
    kernel, left, right, by_left, by_right = random_case(seed)
    K = ref.summed(left, right, 1, weights=kernel.weights)
    arguments = kernel.prepare(left), kernel.prepare(right), np.array([kernel.weights])
    summed._fused.rbf(*arguments, tile=(tile := np.empty(K.shape)), widest=widest)
    assert_allclose(tile, K, rtol=1e-12, atol=1e-60)
    summed._fused.rbf(*arguments, tile=(tile := np.empty(K.shape, np.float32)), single=True, widest=widest)
    assert_allclose(tile, K, atol=1e-4)
    for single, atol in ((False, 1e-11), (True, 1e-3)):
        onto_left, onto_right = np.zeros_like(by_left), np.zeros_like(by_right)
        summed._fused.rbf(*arguments, None, by_right, onto_left, by_left, onto_right, False, single, widest)
        assert_allclose(onto_left, K @ by_right, atol=atol)
        assert_allclose(onto_right, K.T @ by_left, atol=atol)


@compiled
def test_compiled_loop_refuses_mismatched_arrays():
    with pytest.raises(ValueError, match="matching shapes"):
        summed._fused.rbf([np.ones((3, 2))], [np.ones((4, 2))], np.ones((1, 1)), tile=np.ones((3, 3)))


@pytest.mark.parametrize("with_compiler", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_symmetric_product(seed, with_compiler, monkeypatch):
    if not with_compiler:
        monkeypatch.setattr(summed, "_fused", None)
    kernel, rows, _, vectors, _ = random_case(seed)
    K, prepared = ref.summed(rows, rows, 1, weights=kernel.weights), kernel.prepare(rows)
    assert_allclose(sum(kernel.multiply(prepared, prepared, vectors, vectors, True)), K @ vectors, atol=1e-10)
    assert_allclose(kernel.matrix(prepared), K, atol=1e-12)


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
