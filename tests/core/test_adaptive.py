"""solver="adaptive" takes Nystrom where that loses nothing, and the exact fit where it does."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import rkmflow
from rkmflow import LogisticRKM, RKMRegressor
from rkmflow.kernels.builtin import RBF
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator import features, similar
from rkmflow.operator.blocked import KernelOperator
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers import approximation, nystrom, strategy

N = 2400


@pytest.fixture(autouse=True)
def few_rows_are_many(monkeypatch):
    monkeypatch.setattr(approximation, "FEWEST_ROWS", 2000)
    monkeypatch.setattr(approximation, "QUICK", 0)
    monkeypatch.setattr(approximation, "TRIAL_CENTRES", (100, 100))
    monkeypatch.setattr(approximation, "NEGLIGIBLE_LOSS", 0.02)  # so few rows measure it no more finely


def wave(frequency, noise, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (N, 2))
    return X, np.sin(frequency * X[:, 0]) * np.cos(frequency * X[:, 1]) + noise * random.normal(size=N)


@pytest.mark.parametrize(("frequency", "noise", "is_exact"), [(2, 1.0, False), (15, 0.01, True)])
def test_exactness_is_bought_where_it_pays(frequency, noise, is_exact, caplog):
    settings = {"kernel": "matern", "sigma": 3 / frequency, "lam": 3 * noise, "intervals": False}
    test, truth = wave(frequency, noise, seed=1)
    with caplog.at_level(logging.INFO, "rkmflow"):
        model = RKMRegressor(solver="adaptive", **settings).fit(*wave(frequency, noise))
    assert (model.reports_[0].solver != "nystrom") == is_exact == (model.hidden_features_ is not None)
    assert ("Solving exactly" if is_exact else "Nystrom with 100 centres adds") in caplog.text
    exact = RKMRegressor(**settings).fit(*wave(frequency, noise))
    errors = [np.mean((own.predict(test) - truth) ** 2) for own in (model, exact)]
    assert errors[0] < 1.005 * errors[1]


def test_rows_too_many_for_the_exact_fit_get_more_centres(monkeypatch):
    monkeypatch.setattr(approximation, "PRICE_OF_LOSS", 0)
    monkeypatch.setattr(approximation, "ROWS_PER_CENTRE", 8)
    model = RKMRegressor(solver="adaptive", kernel="matern", sigma=0.2, intervals=False).fit(*wave(15, 0.01))
    assert (model.reports_[0].solver, model.reports_[0].rank) == ("nystrom", N // 8)


def test_a_sharp_boundary_between_classes_is_no_reason_for_the_exact_fit():
    X, _ = wave(1, 0)
    y = X[:, 0] + 0.1 * np.random.default_rng(1).normal(size=N) > 0
    assert LogisticRKM(solver="adaptive", tol=1e-3).fit(X, y).reports_[0].solver == "nystrom"


@pytest.mark.parametrize(
    ("options", "is_exact"),
    [({}, False), ({"model": "logistic_rkm"}, False), ({"solver": "cg"}, True), ({"model": "mvrkm"}, True)],
    ids=str,
)
def test_a_default_run_adapts_and_the_papers_models_do_not(options, is_exact):
    X, y = wave(2, 1.0)
    run = rkmflow.train(X, y > 0, evaluate="none", importance=False, **options)
    assert (run.results["solves"][0]["solver"] != "nystrom") == is_exact
    assert ("solver nystrom (100 centres)" in str(run)) != is_exact


@pytest.mark.parametrize(("block_rows", "least_found"), [(300, 1.0), (N, 0.9)], ids=["whole", "binned"])
def test_the_most_similar_rows_match_a_dense_search(block_rows, least_found, monkeypatch):
    monkeypatch.setattr(similar, "BLOCK_ROWS", block_rows)
    X, allowed, queries = wave(1, 0)[0], np.arange(N) >= 50, np.arange(50)
    operator = KernelOperator(RowStore.of([X]), SummedKernel([RBF()], [1.0], [2], [False]), Workspace.open())
    found = similar.most_similar(operator, queries, allowed, 8)
    distances = np.where(allowed, cdist(X[queries], X), np.inf)
    nearest = np.sort(distances, axis=1)[:, :8]
    found_distances = np.take_along_axis(distances, found, axis=1)
    assert_allclose(found_distances[:, 0], nearest[:, 0], atol=1e-4)
    assert np.mean(found_distances <= nearest[:, -1:] + 1e-4) >= least_found


def test_newton_settles_on_a_large_nystrom_system_with_a_loose_tolerance(monkeypatch):
    monkeypatch.setattr("rkmflow.solvers.nystrom.EXPENSIVE_CHECK", 0)
    X, y = wave(2, 1.0)
    loose, tight = (
        LogisticRKM(solver="nystrom", n_centres=100, tol=tol).fit(X, y > 1) for tol in (1e-3, 1e-9)
    )
    assert loose.converged_ and loose.n_iter_ < tight.n_iter_
    assert_allclose(loose.decision_function(X), tight.decision_function(X), atol=0.05)


@pytest.mark.parametrize(("frequency", "noise", "is_exact"), [(2, 1.0, False), (15, 0.01, True)])
def test_a_trial_on_some_of_the_rows_makes_the_same_choice(frequency, noise, is_exact, monkeypatch):
    monkeypatch.setattr(approximation, "MOST_TRIED_ROWS", 1500)
    settings = {"kernel": "matern", "sigma": 3 / frequency, "lam": 3 * noise, "intervals": False}
    model = RKMRegressor(solver="adaptive", **settings).fit(*wave(frequency, noise))
    assert (model.reports_[0].solver != "nystrom") == is_exact
    assert is_exact or model.reports_[0].rank == 100


@pytest.mark.parametrize("solver", ["cg", "nystrom"])
def test_a_rough_fit_takes_no_whole_product_in_float64_and_is_close(solver, monkeypatch):
    X, y = wave(4, 0.5)
    model = LogisticRKM(solver=solver, kernel="laplacian", sigma=0.5, lam=0.3, n_centres=100)
    tight = model.set_params(tol=1e-9).fit(X, y > 0).decision_function(X)
    assert model.converged_

    monkeypatch.setattr(features.BlockedFeatures, "cache", lambda *_, **__: None)  # as on very many rows
    monkeypatch.setattr(strategy.Forecast, "_precisions", lambda self: ["float32"])
    precisions = []
    for kind, name, is_rounded in [
        (KernelOperator, "multiply", lambda operator, _: operator.rounded),
        (nystrom.Reduced, "_residual", lambda _, x, in_float32: in_float32),
    ]:
        monkeypatch.setattr(kind, name, noting(getattr(kind, name), is_rounded, precisions))
    rough = model.set_params(tol=1e-2).fit(X, y > 0).decision_function(X)
    assert precisions and all(precisions)
    assert model.converged_ and np.sqrt(np.mean((rough - tight) ** 2)) < 0.05


def noting(method, note, notes):
    def noted(*arguments):
        notes.append(note(*arguments))
        return method(*arguments)

    return noted


def test_the_search_for_similar_rows_takes_only_as_many_queries_as_the_budget_holds(monkeypatch):
    X, allowed, queries = wave(1, 0)[0][:600], np.arange(600) >= 250, np.arange(250)
    operator = KernelOperator(RowStore.of([X]), SummedKernel([RBF()], [1.0], [2], [False]), Workspace.open())
    taken = []
    monkeypatch.setattr(RowStore, "block_limit", lambda *_: 100)
    monkeypatch.setattr(similar, "_nearest", noting(similar._nearest, lambda _, own, *__: len(own), taken))
    found = similar.most_similar(operator, queries, allowed, 8)[:, 0]
    assert max(taken) <= 100 and sum(taken) == 250
    distances = cdist(X[queries], X)
    assert_allclose(distances[queries, found], distances[:, allowed].min(axis=1), atol=1e-3)
