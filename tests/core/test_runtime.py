"""Forked processes, and results that follow neither threads nor budget."""

import gc
import multiprocessing
import os

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import dense_reference as ref
from rkmflow import InputError, MvRKM
from rkmflow.rows import lazy, scratch_copy
from rkmflow.rows.blocks import dense
from rkmflow.rows.intake import store_views
from rkmflow.runtime.budget import Budget, within_budget
from rkmflow.runtime.engine import Call, Engine, Held, Shipped, together
from rkmflow.runtime.workspace import Workspace


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_predicts_and_fits_as_its_parent_does():
    views, y = ref.blobs(4000)
    context = multiprocessing.get_context("fork")
    answers = context.Queue()

    def work():
        answers.put([fitted.decision_function(views) for fitted in (model, MvRKM().fit(views, y))])

    with dask.config.set(num_workers=2):
        model = MvRKM().fit(views, y)
        expected = model.decision_function(views)
        child = context.Process(target=work)
        child.start()
    try:
        assert_allclose(answers.get(timeout=120), [expected, expected], atol=1e-9)
    finally:
        child.kill()
        child.join()


@pytest.mark.parametrize(
    "kind", [np.asarray, sparse.csr_array, lambda x: da.from_array(x, chunks=(700, 250))]
)
def test_moments_follow_neither_threads_nor_budget(kind):
    random = np.random.default_rng(0)
    X, weights = random.normal(1e3, 1, (2000, 500)) * (random.random((2000, 500)) < 0.5), random.random(2000)
    found = []
    for threads, memory in [(1, "16MB"), (7, "2GB")]:
        with dask.config.set(num_workers=threads):
            workspace = Workspace.open(memory)
            summary = store_views([kind(X)], workspace, [False]).views[0].summary(weights, workspace, 0)
        found.append([summary.mean, summary.variance, *dense(summary.sample())])
    assert_array_equal(*found)
    assert_allclose(found[0][1], np.cov(X.T, aweights=weights, ddof=0).diagonal())


def test_samples_follow_only_a_budget_that_cannot_hold_them():
    def square(count):
        return 8 * count**2

    assert {Budget(500_000_000, threads).largest(3000, square) for threads in (1, 16)} == {3000}
    smaller = Budget(50_000_000, 4).largest(3000, square)
    assert square(smaller) <= 0.55 * 50e6 < square(smaller + 1)


def test_a_held_input_is_computed_once_when_first_needed():
    counted = []
    first = Held(Call(lambda: counted.append(1) or 2))
    second = Held(Call(lambda x: x + 1, [first]))
    calls = [Call(lambda *values: sum(values), refs) for refs in ([second, first], [second])]
    assert list(Engine(2).run(calls)) == [5, 3] and counted == [1]


def test_absent_views_are_noted_and_stray_nan_is_refused():
    workspace, whole = Workspace.open(), np.arange(12.0).reshape(6, 2)
    holed = np.where(np.arange(6)[:, None] == 2, np.nan, whole)

    def stored(*views):
        return store_views(views, workspace, [False] * len(views), absent=True, widths=[2] * len(views))

    rows = stored(whole, sparse.csr_array(holed), None)
    assert rows.present.sum(axis=0).tolist() == [6, 5, 0] and stored(whole, whole).present is None
    assert rows.only([0, 1]).subset(np.array([0, 3]), workspace).present is None
    assert_allclose(rows.views[1].summary(np.ones(6), workspace, 0).mean, np.nanmean(holed, axis=0))
    for views, message in [
        ((holed, holed), "Row 3 is NaN in every view"),
        ((holed,), "NaN or infinity at row 3, column 1"),
        ((whole, np.where(whole == 5, np.nan, whole)), "view 2 contains NaN or infinity at row 3, column 2"),
    ]:
        with pytest.raises(InputError, match=message):
            stored(*views)


def test_a_scratch_copy_reads_back_and_goes_with_its_view(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 200)
    X = np.arange(150.0).reshape(50, 3)
    with dask.config.set(temporary_directory=str(tmp_path)):
        view = scratch_copy.from_blocks("x", np.split(X, [4, 4, 41]))
    assert_array_equal(view, X)
    assert max(view.chunks[0]) <= 8 and len(list(tmp_path.rglob("*.view"))) == 1
    del view
    gc.collect()
    assert not list(tmp_path.rglob("*.view"))


def test_calls_put_together_load_their_data_in_turn():
    events = []
    calls = [Call(events.append, [Shipped(lambda: events.append("load") or "use")]) for _ in range(2)]
    list(Engine(1).run([together(calls)]))
    assert events == ["load", "use", "load", "use"]


def test_steps_with_no_budget_of_their_own_take_the_runs():
    with dask.config.set(num_workers=64), within_budget("100MB"), within_budget("auto"):
        workspace = Workspace.open()
    assert workspace.budget.total == 100e6 < Workspace.open().budget.total and workspace.local.threads == 3
