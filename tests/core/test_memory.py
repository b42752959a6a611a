import gc
import logging
import pickle
import re
import tracemalloc

import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import dense_reference as ref
from rkmflow import BudgetError, MvRKM, StorageError, TMvRKM, load
from rkmflow.operator.blocked import KernelOperator
from rkmflow.rows.view import StoredView
from rkmflow.runtime import scratch
from rkmflow.runtime.budget import _container_limit
from rkmflow.solvers import plan


def traced_peak(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("model", [MvRKM, TMvRKM])
def test_wide_views_beyond_the_budget(model, tmp_path):
    """Rows and tiles both go to disk, in the fit, the model file and the prediction."""
    views, y = ref.blobs(2600, widths=(1500, 900), spread=0.05)
    expected = model().fit(views, y).decision_function(views)

    def work():
        model(memory="20MB").fit(views, y).save(tmp_path / "m.rkm")
        return load(tmp_path / "m.rkm").decision_function(views)

    decisions, peak = traced_peak(work)
    assert peak < 20e6 < sum(view.nbytes for view in views) / 2
    assert_allclose(decisions, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("options", [{}, {"lam": 1e-3}, {"kernel": "laplacian"}, {"solver": "nystrom"}])
def test_no_square_array_beyond_the_budget(options):
    views, y = ref.blobs(4000)
    model = MvRKM(memory="24MB", n_centres=300, **options)
    _, peak = traced_peak(lambda: model.fit(views, y).predict(views))
    assert model.converged_ and peak < 24e6 < 8 * 4000**2 / 5


def test_sparse_views_stay_sparse():
    X = sparse.random_array((1600, 200_000), density=1e-4, rng=0, format="csr")
    model = MvRKM(memory="100MB")
    _, peak = traced_peak(lambda: model.fit(X, np.arange(1600) % 2).predict(X))
    assert peak < 100e6 < 8 * 1600 * 200_000 / 20


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, (50, 200_000)),
        ({"solver": "direct"}, (3000, 2)),
        ({"solver": "nystrom", "n_centres": 900}, (900, 2)),
    ],
)
def test_a_budget_that_cannot_work_names_one_that_does(options, shape):
    X, y = np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 2
    with dask.config.set(num_workers=1):
        with pytest.raises(BudgetError, match="Set memory=") as refusal:
            MvRKM(memory="16MB", **options).fit(X, y)
        assert (
            MvRKM(memory=re.search(r"memory=(\S+B)", str(refusal.value))[1], **options).fit(X, y).converged_
        )


@pytest.mark.parametrize("as_sparse", [False, True])
def test_stored_rows_read_back_from_memory_and_disk(as_sparse):
    random = np.random.default_rng(0)
    X = random.normal(size=(50, 3))
    pieces = [sparse.csr_array(piece) if as_sparse else piece for piece in np.split(X, [7, 8, 30])]
    view = StoredView(as_sparse, [scratch.spill_if(piece, i % 2 == 0) for i, piece in enumerate(pieces)])
    view = pickle.loads(pickle.dumps(view))
    for _ in range(30):
        start, stop = sorted(random.choice(51, 2, replace=False))
        rows = random.choice(50, 9)
        for got, expected in [(view.read(slice(start, stop)), X[start:stop]), (view.take(rows), X[rows])]:
            assert_array_equal(got.toarray() if as_sparse else got, expected)


def test_scratch_is_released_and_a_full_disk_is_named(tmp_path, monkeypatch):
    views, y = ref.blobs(900, widths=[1000])
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        model = MvRKM(memory="16MB").fit(views, y)
        assert model.supports_[0].rows.spilled and str(tmp_path) in scratch._open
        del model
        gc.collect()
        assert str(tmp_path) not in scratch._open and not list(tmp_path.iterdir())

        def full(*_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(scratch._File, "append", full)
        with pytest.raises(StorageError, match=f"{re.escape(str(tmp_path))}: No space left"):
            MvRKM(memory="16MB").fit(views, y)


def test_container_limits(tmp_path):
    for path, text in [
        ("a/memory.max", "3000"),
        ("a/b/memory.max", "max"),
        ("a/c/memory.high", "2000"),
        ("memory/memory.limit_in_bytes", "70"),
    ]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text + "\n")
    for own, limit in [
        ("0::/a/b\n", 3000),
        ("0::/a/c\n", 2000),
        ("3:cpu:/x\n2:memory:/docker/1\n", 70),
        ("0::/\n", float("inf")),
    ]:
        (tmp_path / "own").write_text(own)
        assert _container_limit(tmp_path, tmp_path / "own") == limit


def test_products_are_dask_graphs_that_do_not_grow(monkeypatch):
    sizes, per_product, multiply = [], [], KernelOperator.multiply

    def counted(*arguments):
        sizes.clear()
        product = multiply(*arguments)
        per_product.append(sum(sizes))
        return product

    monkeypatch.setattr(KernelOperator, "multiply", counted)
    with dask.config.set(num_workers=2), Callback(start=lambda graph: sizes.append(len(graph))):
        MvRKM().fit(*ref.blobs(3500))
    assert len(per_product) > 5 and len(set(per_product)) == 1 and per_product[0] > 3


@pytest.mark.parametrize(("solver", "how"), [("auto", "Cholesky"), ("cg", "conjugate gradients")])
def test_the_plan_describes_the_systems_that_are_solved(caplog, solver, how):
    views, y = ref.blobs(1800, classes=3)
    with caplog.at_level(logging.INFO, "rkmflow"):
        model = TMvRKM(solver=solver).fit(views, y)
    assert f"3 systems of up to {np.bincount(y).max()} rows, by {how}." in caplog.text
    assert {report.solver for report in model.reports_} == {"cg" if solver == "cg" else "direct"}


def test_a_very_long_plan_suggests_nystrom_but_stays_exact(caplog, monkeypatch):
    monkeypatch.setattr(plan, "VERY_LONG", 0)
    with caplog.at_level(logging.WARNING, "rkmflow"):
        model = MvRKM(solver="cg").fit(*ref.blobs())
    assert re.search("Plan: 120 rows .*Estimated time.*solver=nystrom", caplog.text)
    assert model.reports_[0].solver == "cg"
