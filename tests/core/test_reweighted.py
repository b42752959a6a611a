"""Models that state a likelihood: Newton's method beside a dense twin, and all that they inherit."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, roc_auc_score

import rkmflow
from rkmflow import Bernoulli, Likelihood, LogisticRKM, ReweightedRegressor
from rkmflow.learning.propagation import tilted_moments


def rare_class(n=300, seed=0):
    random = np.random.default_rng(seed)
    views = [random.normal(size=(n, 3)), random.normal(size=(n, 2))]
    log_odds = 2 * views[0][:, 0] + np.abs(views[1][:, 0]) - 3.5
    return views, (random.random(n) < expit(log_odds)).astype(int)


def summed_rbf(left, right, sigma):
    return sum(np.exp(-cdist(x, z, "sqeuclidean") / (2 * sigma**2)) for x, z in zip(left, right, strict=True))


def dense_newton(K, y, weights, rho):
    """alpha and beta, by damped steps on the conditions rho alpha = w (y - p) and 1'alpha = 0."""
    n = len(y)
    unknowns = np.zeros(n + 1)
    for step in range(40):
        p = expit(K @ unknowns[:n] + unknowns[n])
        slopes = (weights * p * (1 - p))[:, None]
        jacobian = np.block([[slopes * K + rho * np.eye(n), slopes], [np.ones((1, n)), np.zeros((1, 1))]])
        residual = np.append(rho * unknowns[:n] - weights * (y - p), unknowns[:n].sum())
        unknowns -= (0.5 if step < 10 else 1) * np.linalg.solve(jacobian, residual)
    return unknowns[:n], unknowns[n]


@pytest.mark.parametrize("solver", ["direct", "cg", "nystrom"])
@pytest.mark.parametrize("rho", [0.01, 1])
def test_the_fit_is_that_of_a_dense_newton_solve(solver, rho):
    (views, y), (queries, _) = rare_class(), rare_class(40, seed=1)
    weights = np.random.default_rng(0).uniform(0.2, 3, 300)
    model = LogisticRKM(sigma=2, lam=rho, solver=solver, probability=False).fit(views, y, weights)
    alpha, beta = dense_newton(summed_rbf(views, views, 2), y, weights, rho)
    assert model.converged_
    assert_allclose(model.decision_function(queries), summed_rbf(queries, views, 2) @ alpha + beta, atol=2e-3)


def test_each_of_several_classes_goes_against_the_rest():
    views, y = rare_class(150)
    y = y + 2 * (views[0][:, 1] > 0.5)
    model = LogisticRKM(sigma=2, lam=0.1).fit(views, y)
    K = summed_rbf(views, views, 2)
    solutions = [dense_newton(K, y == c, np.ones(150), 0.1) for c in range(4)]
    expected = np.column_stack([K @ alpha + beta for alpha, beta in solutions])
    assert_allclose(model.decision_function(views), expected, atol=1e-3)
    assert_allclose(model.predict_proba(views).sum(axis=1), 1)


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_a_linear_kernel_is_logistic_regression(solver):
    (X, _), y = rare_class()
    model = LogisticRKM(kernel="linear", lam=0.5, solver=solver).fit(X, y)
    peer = LogisticRegression(C=2, tol=1e-10).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-4)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_separable_classes_settle_with_hardly_any_regularisation():
    X = np.linspace(-1, 1, 60)[:, None]
    model = LogisticRKM(lam=1e-7).fit(X, X[:, 0] > 0.8)
    assert model.converged_ and model.score(X, X[:, 0] > 0.8) == 1


@pytest.mark.parametrize("groups", [None, np.arange(120) // 3])
def test_left_out_values_are_close_to_those_of_refits(groups):
    views, y = rare_class(120)
    model = LogisticRKM(sigma=2, lam=0.5, probability=False)
    data = model.read_training(views, y, groups=groups)
    held_out = model.fit_data(data).fitted_.machine.leave_one_out(data)
    K, own = summed_rbf(views, views, 2), np.arange(120) if groups is None else groups
    for row in np.flatnonzero(y)[:4]:
        kept = own != own[row]
        alpha, beta = dense_newton(K[kept][:, kept], y[kept], np.ones(kept.sum()), 0.5)
        refitted, fitted = K[row, kept] @ alpha + beta, model.decision_function(views)[row]
        assert abs(held_out.values[row] - refitted) < 0.15 * abs(fitted - refitted)


def test_the_budget_changes_nothing():
    views, y = rare_class(1800)
    ample, tight = (
        LogisticRKM(sigma=2, memory=memory, probability=False).fit(views, y) for memory in ("1GB", "16MB")
    )
    assert_allclose(tight.decision_function(views), ample.decision_function(views), atol=1e-3)


def test_it_learns_with_missing_views_and_is_saved(tmp_path):
    (views, y), (queries, truth) = rare_class(400), rare_class(2000, seed=1)
    views[1][:100] = np.nan
    model = LogisticRKM(kernel="learned").fit(views, y)
    model.save(tmp_path / "model.rkm")
    chances = rkmflow.load(tmp_path / "model.rkm").predict_proba(queries)
    assert_allclose(chances, model.predict_proba(queries))
    assert roc_auc_score(truth, chances[:, 1]) > 0.87
    assert log_loss(truth, model.predict_proba([queries[0], None])) < 0.34


@dataclass
class Counts(Likelihood):
    y: np.ndarray

    def log_density(self, f):
        return self.y * f - np.exp(f)


class CountRKM(ReweightedRegressor):
    def likelihood(self, target):
        return Counts(target.values)

    def decisions(self, margins):
        return np.exp(margins)


@pytest.mark.parametrize("level", [0, 7])
def test_a_plugin_needs_only_its_log_likelihood(level):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3))
    means = np.exp(level + X[:, 0])
    y = random.poisson(means)
    peer = PoissonRegressor(alpha=1 / 300, tol=1e-10, solver="newton-cholesky").fit(X, y)
    assert_allclose(CountRKM(kernel="linear").fit(X, y).predict(X), peer.predict(X), rtol=1e-3)
    learned = CountRKM(kernel="learned", intervals=False).fit(X[:200], y[:200])
    assert learned.score(X[200:], means[200:]) > 0.8


@pytest.mark.parametrize(
    ("likelihood", "mean", "variance"),
    [
        (Bernoulli(np.ones((1, 1))), -3.0, 0.5),
        (Bernoulli(np.ones((1, 1))), 1.0, 20.0),
        (Counts(np.full((1, 1), 500.0)), 0.0, 4.0),
    ],
)
def test_the_quadrature_matches_a_fine_grid(likelihood, mean, variance):
    f = np.linspace(-40, 40, 20_001)
    masses = softmax(likelihood.log_density(f).ravel() - (f - mean) ** 2 / (2 * variance))
    found = tilted_moments(likelihood, np.ones((1, 1)), np.full((1, 1), mean), np.full((1, 1), variance))
    assert_allclose(np.ravel(found), [masses @ f, masses @ (f - masses @ f) ** 2], rtol=0.02)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("solver", ["cg", "nystrom"])
def test_rough_first_solves_never_stall_the_line_search(solver, seed, monkeypatch):
    monkeypatch.setattr("rkmflow.learning.newton.MOST_STEPS", 12)
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (1200, 2))
    y = np.sin(4 * X[:, 0]) * np.cos(4 * X[:, 1]) + random.uniform(0.1, 0.7) * random.normal(size=1200) > 0
    settings = {"kernel": "laplacian", "sigma": 0.5, "lam": 10 ** random.uniform(-2, 0), "n_centres": 60}
    assert LogisticRKM(solver=solver, **settings).fit(X, y).converged_
