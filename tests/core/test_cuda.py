import importlib.util

import pytest
from numpy.testing import assert_allclose

import dense_reference as ref
import rkmflow
from rkmflow import InputError, MvRKM
from rkmflow.kernels import cuda

HAS_CUPY = importlib.util.find_spec("cupy") is not None


@pytest.mark.skipif(not HAS_CUPY, reason="needs CuPy and a GPU")
@pytest.mark.parametrize("solver", ["cg", "direct", "nystrom"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["CIRKM", "MvRKM", "TMvRKM"])
def test_gpu_matches_cpu(name, classes, solver, monkeypatch, tmp_path):
    monkeypatch.setattr(cuda, "TILE", 200)
    views, y = ref.blobs(900, classes=classes)
    options = {"solver": solver, "n_centres": 60, "tol": 1e-10, "lam": 0.1}
    cpu, gpu = (getattr(rkmflow, name)(**options, device=d).fit(views, y) for d in ("cpu", "cuda"))
    assert_allclose(gpu.decision_function(views), cpu.decision_function(views), atol=1e-6)
    gpu.save(tmp_path / "m.rkm")
    loaded = rkmflow.load(tmp_path / "m.rkm")
    assert loaded.device == "cpu"
    assert_allclose(loaded.decision_function(views), cpu.decision_function(views), atol=1e-6)


@pytest.mark.skipif(HAS_CUPY, reason="CuPy is installed")
def test_missing_cupy_is_named():
    with pytest.raises(InputError, match="CuPy"):
        MvRKM(device="cuda").fit(*ref.blobs())


def test_other_kernels_are_refused():
    with pytest.raises(InputError, match="view 2 is not one"):
        MvRKM(device="cuda", kernel=["rbf", "linear"]).fit(*ref.blobs())
