from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import dense_reference as ref
from rkmflow import BorderedSystem, InputError, Kernel, MvRKM, Operator, TMvRKM, checkpoints
from rkmflow.kernels.builtin import RBF
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator import features, panels
from rkmflow.runtime.lapack import mirror_upper
from rkmflow.solvers import nystrom, solve, strategy
from rkmflow.solvers.checkpoint import Checkpoint


def true_residual(model, views, y, rho):
    K, r = ref.summed(views, views, model.sigma), 2.0 * y - 1
    alpha = model.supports_[0].coefficients[:, 0]
    assert abs(alpha.sum()) < 1e-9 * abs(alpha).sum()
    return np.linalg.norm(r - K @ alpha - rho * alpha - model.intercept_) / np.linalg.norm(r - r.mean())


@pytest.mark.parametrize("rho", [1e-4, 1e-2, 1, 1e4])
@pytest.mark.parametrize("sigma", [0.1, 2, 30])
def test_the_reported_residual_is_the_true_one(sigma, rho):
    views, y = ref.blobs(700, spread=0.5)
    model = MvRKM(sigma=sigma, lam=rho, solver="cg").fit(views, y)
    residual = true_residual(model, views, y, rho)
    assert model.converged_ and residual <= 1e-6
    assert model.reports_[0].residual == pytest.approx(residual, abs=1e-8)


@pytest.mark.parametrize("solver", ["cg", "direct"])
@pytest.mark.parametrize("model", [MvRKM, TMvRKM])
@pytest.mark.parametrize("sigma", [0.03, 2, 32])
def test_the_corner_of_the_papers_grid_converges(model, sigma, solver):
    views, y = ref.blobs(300, spread=0.5)
    views, y = [np.vstack([view, view[:20]]) for view in views], np.append(y, 1 - y[:20])
    assert model(sigma=sigma, eta=1e-5, lam=1e-5, solver=solver).fit(views, y).converged_


def test_a_badly_scaled_linear_kernel():
    views, y = ref.blobs(600, widths=[6])
    X = views[0] * [1, 10, 100, 1e3, 1e4, 1e4]
    model = MvRKM(kernel="linear", solver="cg").fit(X, y)
    centred, r = X - X.mean(axis=0), 2.0 * y - 1
    expected = centred @ np.linalg.solve(centred.T @ centred + np.eye(6), centred.T @ r) + r.mean()
    assert model.converged_
    assert_allclose(model.decision_function(X), expected, atol=1e-3)


def test_a_stall_strengthens_the_preconditioner(monkeypatch):
    monkeypatch.setattr(strategy, "first_rank", lambda *_: 10)
    monkeypatch.setattr(strategy.Forecast, "best", lambda self: next(self.strategies()))  # the weakest
    views, y = ref.blobs(1000, spread=0.5)
    [report] = MvRKM(sigma=1, lam=1e-4, solver="cg").fit(views, y).reports_
    assert report.converged and report.rank >= 160 and report.iterations < 300


def test_failure_is_told_and_recorded(monkeypatch):
    monkeypatch.setattr(strategy, "largest_rank", lambda *_: 100)
    views, y = ref.blobs(800, spread=0.5)
    with pytest.warns(ConvergenceWarning, match=r"residual of \d.*Raise eta \* lam"):
        model = MvRKM(sigma=1, lam=1e-4, solver="cg", max_iter=3).fit(views, y)
    assert not model.converged_
    assert model.reports_[0].residual == pytest.approx(true_residual(model, views, y, 1e-4), rel=1e-4)


def test_auto_falls_back_on_cholesky(monkeypatch):
    monkeypatch.setattr(solve, "DIRECT_ROWS", 100)
    monkeypatch.setattr(strategy, "largest_rank", lambda *_: 100)
    views, y = ref.blobs(400, spread=0.5)
    assert MvRKM().fit(views, y).reports_[0].solver == "cg"
    model = MvRKM(lam=1e-4, max_iter=1).fit(views, y)
    assert model.converged_ and model.reports_[0].solver == "direct"


class Indefinite(Kernel):
    def tile(self, left, right):
        return np.cos(left @ right.T)


def test_an_indefinite_kernel_is_named():
    with pytest.raises(InputError, match="not positive semidefinite"):
        MvRKM(kernel=Indefinite(), lam=0.01).fit(*ref.blobs())


@pytest.mark.parametrize("solver", ["cg", "nystrom"])
def test_an_interrupted_fit_carries_on(solver, tmp_path, monkeypatch):
    views, y = ref.blobs(2500 if solver == "cg" else 5000, widths=[4], spread=0.5)
    model = MvRKM(sigma=0.7, lam=0.01, solver=solver, n_centres=500, tol=1e-9)
    whole = model.fit(views, y).decision_function(views), model.n_iter_
    first_residual = model.reports_[0].history[0]
    save, steps = Checkpoint.step, iter(range(whole[1] * 2 // 3))

    def save_then_stop(self, x, last=False):
        save(self, x, last)
        if next(steps, None) is None:
            raise KeyboardInterrupt

    with checkpoints(tmp_path, every=0):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Checkpoint, "step", save_then_stop)
            model.fit(views, y)
        assert model.fit(views, y).reports_[0].history[0] < first_residual / 20
        assert_allclose(model.decision_function(views), whole[0], atol=1e-6)
        [file] = tmp_path.iterdir()
        file.write_bytes(file.read_bytes()[:100])
        assert_allclose(model.fit(views, y).decision_function(views), whole[0], atol=1e-6)


def force(monkeypatch, wanted):
    monkeypatch.setattr(strategy, "FACTORISE_FROM", 0)
    monkeypatch.setattr(solve, "DIRECT_ROWS", 0)
    monkeypatch.setattr(strategy.Forecast, "best", lambda self: next(filter(wanted, self.strategies())))
    monkeypatch.setattr(strategy.Forecast, "better", lambda *_: None)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("method", ["low rank", "neighbours", "cholesky"])
def test_every_strategy_matches_the_dense_solve(method, precision, monkeypatch):
    def wanted(option):
        own = "cholesky" if option.factorises else "neighbours" if option.neighbours else "low rank"
        return (own, option.precision) == (method, precision)

    force(monkeypatch, wanted)
    views, y = ref.blobs(700, widths=[3], classes=4)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = MvRKM(kernel="laplacian", sigma=2, lam=0.05, tol=1e-9).fit(views, y, weights)
    K = ref.summed(views, views, name="laplacian")
    assert_allclose(model.decision_function(views), ref.mvrkm(K, K, y, weights, 1, 0.05, 1), atol=1e-7)
    assert model.reports_[0].solver == ("direct" if method == "cholesky" else "cg")


def test_neighbours_and_shared_directions_save_steps(monkeypatch):
    def steps(neighbours, classes):
        force(monkeypatch, lambda option: option.neighbours == neighbours)
        views, y = ref.blobs(1100, widths=[4], classes=classes, spread=0.3)
        return MvRKM(kernel="laplacian", sigma=1, lam=1e-3).fit(views, y).n_iter_

    monkeypatch.setattr(strategy, "first_rank", lambda *_: 64)
    alone = steps(0, 2)
    assert steps(128, 2) < alone / 3 and steps(0, 12) < alone / 1.5


@pytest.mark.parametrize(("tol", "whole_products"), [(1e-6, False), (1e-11, True)])
def test_wide_views_are_solved_in_float32_where_that_is_exact_enough(tol, whole_products, monkeypatch):
    from rkmflow.operator.blocked import KernelOperator

    views, y = ref.blobs(1600, widths=[1100], classes=3, spread=0.05)
    expected = MvRKM(solver="direct").fit(views, y).decision_function([views[0][:100] + 0.1])
    rounded, multiply = [], KernelOperator.multiply
    monkeypatch.setattr(KernelOperator, "multiply", lambda K, x: rounded.append(K.rounded) or multiply(K, x))
    decisions = MvRKM(solver="cg", tol=tol).fit(views, y).decision_function([views[0][:100] + 0.1])
    assert all(rounded) != whole_products
    assert_allclose(decisions, expected, atol=200 * tol * expected.std())


class Tridiagonal(Operator):
    """A plugin's operator, too large to be made dense."""

    n = 30_000

    def multiply(self, vectors):
        product = 2 * vectors
        product[1:] += vectors[:-1]
        product[:-1] += vectors[1:]
        return product

    def diagonal(self):
        return np.full(self.n, 2.0)


def test_a_plugins_operator_is_only_multiplied_by():
    kernel, targets = Tridiagonal(), np.random.default_rng(0).normal(size=(Tridiagonal.n, 1))
    solution = solve.Solver("cg").solve(kernel, BorderedSystem(targets, 0.5), np.ones(kernel.n))
    assert_allclose(kernel @ solution.alpha + 0.5 * solution.alpha + solution.beta, targets, atol=1e-4)


class Products(Operator):
    def __init__(self, inner):
        self.n, self.multiply = inner.n, inner.multiply


class OwnOperator(TMvRKM):
    def problem(self, data, operator=None):
        problem = super().problem(data, operator)
        return replace(problem, kernel=Products(problem.kernel))


@pytest.mark.parametrize("solver", ["cg", "direct"])
def test_products_alone_serve_a_whole_fit(solver):
    views, y = ref.blobs(300, classes=3)
    own, usual = (model(solver=solver, weighting="intuitionistic_fuzzy") for model in (OwnOperator, TMvRKM))
    assert_allclose(*(model.fit(views, y).decision_function(views) for model in (own, usual)), atol=1e-4)


@pytest.mark.parametrize("stored", [False, True])
def test_a_gram_matrix_in_strips_matches_the_plain_one(stored):
    random = np.random.default_rng(0)
    rows, centres, weights = random.normal(size=(90, 3)), random.normal(size=(150, 3)), random.random(90)
    kernel = SummedKernel([RBF()], [1.0], [3], [False])
    K = kernel.matrix(kernel.prepare([rows]), kernel.prepare([centres]))
    data, expected = (K,) if stored else ([rows], kernel.prepare([centres])), K.T * weights @ K
    for _ in range(2):  # a stored panel must be left as it was
        gram = panels.PanelTask(kernel, 25, False).gram(weights, *data)
        mirror_upper(gram)
        assert_allclose(gram, expected, atol=1e-12)


@pytest.mark.parametrize(("model", "classes"), [(MvRKM, 2), (MvRKM, 14), (TMvRKM, 3)])
def test_nystrom_steps_in_float32_reach_the_float64_model(model, classes, monkeypatch):
    views, y = ref.blobs(6000, classes=classes, widths=[10, 8])
    weights, settings = (
        np.random.default_rng(0).uniform(0.2, 2, len(y)),
        {"solver": "nystrom", "n_centres": 200},
    )
    expected = model(**settings, tol=1e-9).fit(views, y, weights).decision_function(views)
    precisions, misfit = [], features.BlockedFeatures.misfit

    def noted(self, u, weights, targets, in_float32):
        precisions.append(in_float32)
        return misfit(self, u, weights, targets, in_float32)

    monkeypatch.setattr(features, "SMALL", 0)
    monkeypatch.setattr(features.BlockedFeatures, "misfit", noted)
    monkeypatch.setattr(nystrom, "gram_sample", lambda operator: 1500)
    values = model(**settings).fit(views, y, weights).decision_function(views)
    assert precisions[0] and not precisions[-1]
    assert_allclose(values, expected, atol=2e-4 * expected.std())


def test_a_large_nystrom_system_needs_one_float64_pass(monkeypatch):
    """Float32 sums over many rows, or a right side from other kernel values, would drift beyond the goal."""
    views, y = ref.blobs(60_000, widths=[20])
    passes, residual = [], nystrom.Reduced.residual
    monkeypatch.setattr(features, "SMALL", 0)
    monkeypatch.setattr(nystrom, "EXPENSIVE_CHECK", 0)
    monkeypatch.setattr(
        nystrom.Reduced, "residual", lambda self, x: passes.append(x.any()) or residual(self, x)
    )
    model = MvRKM(solver="nystrom", n_centres=1200).fit(views, y)
    assert model.converged_ and sum(passes) == 1
