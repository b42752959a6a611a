"""The card's tiles, products and solves against dense matrices from SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from rkmflow import BorderedSystem, DistanceKernel, InputError, Kernel
from rkmflow.errors import BudgetError
from rkmflow.kernels.builtin import RBF, Chi2, Laplacian, Linear, Matern, Polynomial
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.cuda import card, features, inverses, panels, terms
from rkmflow.operator.cuda import kernel as card_kernel
from rkmflow.operator.factory import exact_operator, nystrom_operator
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers import card_strategy, solve
from rkmflow.solvers.solve import Attempt, Solver
from rkmflow.solvers.strategy import Options

N = 600


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that a few hundred rows take several launches, tiles and bands."""
    monkeypatch.setattr(panels, "LAUNCHED_ROWS", 512)
    monkeypatch.setattr(card_kernel, "LARGEST_TILE", 256)
    monkeypatch.setattr(features, "BAND", 100)
    monkeypatch.setattr(terms, "DENSE_VALUES", 100_000)
    monkeypatch.setattr(solve, "DIRECT_ROWS", 0)


class Cauchy(DistanceKernel):
    metric = "sqeuclidean"

    def profile(self, t):
        return 1 / (1 + t)


def sized(kernel, sigma, categories=0):
    kernel.sigma, kernel.categories = sigma, categories
    return kernel


def matern(squares):
    return (1 + np.sqrt(3 * squares)) * np.exp(-np.sqrt(3 * squares))


def case(name):
    """Views, their kernels, and each view's dense matrix."""
    random = np.random.default_rng(0)
    X = random.normal(size=(N, 5))
    squares, gaps = cdist(X, X, "sqeuclidean"), cdist(X, X, "cityblock")
    words = sparse.random_array((N, 900), density=0.02, format="csr", rng=random)
    if name == "smooth and rank":
        return (
            [X + 1e3, X],
            [sized(Matern(), 2), sized(Laplacian(), 3)],
            [matern(squares / 4), np.exp(-gaps / 3)],
        )
    if name == "far clusters":
        X = X + 1e3 * (np.arange(N) % 3)[:, None]
        dense = [np.exp(-cdist(X, X, "sqeuclidean") / 8), np.exp(-cdist(X, X, "cityblock") / 3)]
        return [X, X], [sized(RBF(), 2), sized(Laplacian(), 3)], dense
    if name == "categories":
        codes = random.integers(0, 4, (N, 2))
        costs = random.uniform(0.1, 1, 4)[codes]
        apart = ((codes[:, None] != codes) * (costs[:, None] + costs)).sum(axis=2)
        X = np.column_stack([X, codes[:, 0], costs[:, 0], codes[:, 1], costs[:, 1]])
        kernels = [sized(Matern(), 2, categories=2), sized(Laplacian(), 3, categories=2)]
        dense = [matern((squares + apart) / 4), np.exp(-(gaps + apart) / 3), np.exp(-apart / 2)]
        return [X, X, X[:, 5:]], [*kernels, sized(Laplacian(), 2, categories=2)], dense
    if name == "text":
        return [X, words], [sized(RBF(), 2), Linear()], [np.exp(-squares / 8), (words @ words.T).toarray()]
    if name == "wide":
        wide = random.normal(size=(N, 140)) + 50
        dense = [cdist(rows, rows, "sqeuclidean") for rows in (wide, words.toarray())]
        return (
            [wide, words],
            [sized(RBF(), 10), sized(Matern(), 3)],
            [np.exp(-dense[0] / 200), matern(dense[1] / 9)],
        )
    counts = random.poisson(1.0, (N, 3)).astype(float)
    chi2 = ((counts[:, None] - counts) ** 2 / np.maximum(counts[:, None] + counts, 1)).sum(axis=2)
    kernels = [sized(Cauchy(), 2), sized(Polynomial(), 3), sized(Chi2(), 2), Linear()]
    dense = [1 / (1 + squares / 4), (X @ X.T / 18 + 1) ** 3, np.exp(-chi2 / 2), X @ X.T]
    return [X, X, sparse.csr_array(counts), X], kernels, dense


def summed(views, kernels):
    weights = [0.5 + 0.3 * v for v in range(len(views))]
    return SummedKernel(kernels, weights, [view.shape[1] for view in views], [*map(sparse.issparse, views)])


def on_card(name):
    views, kernels, dense = case(name)
    kernel = summed(views, kernels)
    K = sum(weight * matrix for weight, matrix in zip(kernel.weights, dense, strict=True))
    return exact_operator(RowStore.of(views), kernel, Workspace.open().on("cuda")), K


@pytest.mark.parametrize("name", ["smooth and rank", "far clusters", "categories", "text", "wide", "others"])
def test_products_match_the_dense_matrix(name):
    operator, K = on_card(name)
    vectors = np.random.default_rng(1).normal(size=(N, 4))
    size = np.abs(K @ vectors).max()
    twin = operator.in_float32()
    assert (twin is None) == (name in ("far clusters", "others"))
    for own, tolerance in [(operator, 1e-11), (twin, 2e-6)] if twin else [(operator, 1e-11)]:
        own.cache()
        for columns in (1, 4):  # by one program, and by tiles, which the first product may have cached
            assert_allclose(
                own @ vectors[:, :columns], K @ vectors[:, :columns], rtol=0, atol=tolerance * size
            )
    rows = np.array([5, 300, 599])
    assert_allclose(operator.multiply_rows(rows, vectors[:, :1]), K[rows] @ vectors[:, :1], atol=1e-11 * size)


def test_tiles_narrower_than_they_are_high_count_each_value_once(monkeypatch):
    monkeypatch.setattr(panels, "INTERPRETING", panels.Shape(128, 64, 1))
    X = np.random.default_rng(0).normal(size=(N, 1))
    operator = exact_operator(RowStore.of([X]), summed([X], [RBF()]), Workspace.open().on("cuda"))
    assert_allclose(operator @ X, 0.5 * np.exp(-((X - X.T) ** 2) / 2) @ X, atol=1e-10)


def residual_of(attempt, K):
    system, solution = attempt.system, attempt.solution
    assert solution.report.converged
    assert_allclose(solution.alpha.sum(axis=0), system.totals, atol=1e-6)
    values = K @ solution.alpha + system.rho / attempt.weights[:, None] * solution.alpha + solution.beta
    return np.linalg.norm(values - system.targets) / np.linalg.norm(system.targets)


@pytest.mark.parametrize("rho", [0.3, 1e-6], ids=["float32", "float64"])
def test_a_cholesky_factor_meets_the_tolerance_and_serves_new_weights(rho, monkeypatch):
    monkeypatch.setattr(inverses, "BAND", 256)
    monkeypatch.setattr(card_strategy.CardForecast, "best", lambda self: next(self.strategies()))
    operator, K = on_card("text")
    random = np.random.default_rng(2)
    system = BorderedSystem(random.normal(size=N), rho, total=1.0)
    attempt = Attempt(Solver(), operator, system, random.uniform(0.2, 3, N))
    assert attempt.solution.report.solver == "direct" and attempt.solution.report.iterations <= 4
    assert residual_of(attempt, K) < 1e-6
    attempt.solve_again(system, random.uniform(0.2, 3, N))
    assert residual_of(attempt, K) < 1e-6


@pytest.mark.parametrize("cached_share", [0.6, 0], ids=["cached", "recomputed"])
def test_a_low_rank_meets_the_tolerance_with_copied_rows(cached_share, monkeypatch):
    monkeypatch.setattr(features, "CACHED_SHARE", cached_share)
    X = np.random.default_rng(3).normal(size=(N // 2, 2)).repeat(2, axis=0)
    operator = exact_operator(RowStore.of([X]), summed([X], [RBF()]), Workspace.open().on("cuda"))
    attempt = Attempt(Solver("cg"), operator, BorderedSystem(np.sin(X[:, 0]), 0.01), np.ones(N))
    assert attempt.solution.report.solver == "cg" and attempt.solution.report.iterations < 12
    assert residual_of(attempt, 0.5 * np.exp(-cdist(X, X, "sqeuclidean") / 2)) < 1e-6


@pytest.mark.parametrize("cached_share", [0.6, 0], ids=["cached", "recomputed"])
def test_nystrom_matches_the_processor(cached_share, monkeypatch):
    monkeypatch.setattr(features, "CACHED_SHARE", cached_share)
    views, kernels, _ = case("text")
    random = np.random.default_rng(4)
    system, weights = BorderedSystem(random.normal(size=(N, 2)), 0.1), random.uniform(0.2, 3, N)
    found = []
    for device in ("cpu", "cuda"):
        operator = nystrom_operator(
            RowStore.of(views), summed(views, kernels), Workspace.open().on(device), 120, 0
        )
        assert operator.on_card == (device == "cuda")
        attempt = Attempt(Solver("nystrom", tol=1e-9), operator, system, weights)
        found.append(np.column_stack([attempt.fitted(), operator.diagonal()]))
    assert_allclose(*found, atol=1e-7)


def test_the_rank_falls_to_fit_the_free_memory_and_rows_that_do_not_fit_are_refused(monkeypatch):
    operator, _ = on_card("smooth and rank")

    def strategy(free):
        monkeypatch.setattr(card, "free_bytes", lambda: free)
        return card_strategy.CardForecast(operator, np.ones(N), 1, 0, options=Options()).best()

    assert strategy(10**9).rank > 300 > 100 > strategy(500_000).rank > 0
    with pytest.raises(BudgetError, match="too little for a Cholesky factor of 600 rows"):
        card_strategy.CardForecast(operator, np.ones(N), 1, 0, options=Options(must_factorise=True)).best()
    monkeypatch.setattr(card, "free_bytes", lambda: 100_000)
    with pytest.raises(BudgetError, match=r"too little for 600 rows of 5 columns.*device='cpu'"):
        on_card("smooth and rank")[0] @ np.ones(N)


def test_an_operator_stops_if_the_card_disagrees_with_the_processor(monkeypatch):
    monkeypatch.setattr(panels, "log", lambda x: 0.693)
    with pytest.raises(InputError, match="differ from the processor's"):
        on_card("smooth and rank")[0] @ np.ones(N)


def test_a_kernel_in_numpy_is_refused_by_name():
    class Cosine(Kernel):
        def tile(self, left, right):
            return np.cos(left @ right.T)

    X = np.ones((5, 2))
    with pytest.raises(InputError, match=r"kernel Cosine of view 2 .* device='cpu'"):
        exact_operator(RowStore.of([X, X]), summed([X, X], [RBF(), Cosine()]), Workspace.open().on("cuda"))
