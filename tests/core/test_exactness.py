"""Iterative solvers give the direct solve's decision values, whatever the model makes of its systems."""

import warnings

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning

import dense_reference as ref
from rkmflow import BorderedClassifier, BorderedSystem, MvRKM, TMvRKM
from rkmflow.operator import features
from rkmflow.solvers import strategy


class Difference(BorderedClassifier):
    """The labels are a millionth of two systems' targets, and only their difference holds them."""

    def systems(self, problem):
        common = 1e6 * np.random.default_rng(0).normal(size=(len(problem), 1))
        yield BorderedSystem(common + problem.signs(), self.rho)
        yield BorderedSystem(common - problem.signs(), self.rho)

    def margins(self, values, n_views):
        return (values[0] - values[1]) / 2


def gaussians(n, share=0.5, scale=1.0, seed=0):
    random = np.random.default_rng(seed)
    y = (np.arange(n) < share * n).astype(int)
    return [scale * (random.normal(size=(n, d)) + 0.6 * y[:, None]) for d in (5, 3)], y


def relative_error(model, twin, queries):
    ours, theirs = (fitted.decision_function(queries) for fitted in (model, twin))
    return np.sqrt(np.mean((ours - theirs) ** 2)) / theirs.std()


def random_case(seed):
    """From the whole range that a search can reach."""
    random = np.random.default_rng(seed)
    kernel = str(random.choice(["rbf", "rbf", "matern", "laplacian", "linear", "polynomial", "chi2"]))
    options = {
        "kernel": kernel,
        "lam": 10 ** random.uniform(-9, 6),
        "sigma_factor": 2 ** random.uniform(-4, 8),
    }
    scale, share = 10 ** random.uniform(-2, 2), random.choice([0.5, 0.2, 0.03])
    (views, y), (queries, _) = (gaussians(n, share, scale, seed + n) for n in (600, 200))
    if kernel == "chi2":
        views, queries = ([np.abs(view) for view in side] for side in (views, queries))
    weights = random.uniform(0.1, 3, len(y)) if seed % 2 else None
    return [TMvRKM, TMvRKM, MvRKM][seed % 3], options, (views, y, weights), queries


@pytest.mark.parametrize("seed", range(36))
def test_cg_gives_the_direct_solves_decisions(seed, monkeypatch):
    """A preconditioner as weak as a large system's may fail, but never in silence."""
    if weak := seed % 4 < 2:
        monkeypatch.setattr(strategy, "largest_rank", lambda *_: 60)
    model, options, training, queries = random_case(seed)
    order = np.random.default_rng(0).permutation(600)
    views, y, weights = training
    shuffled = [view[order] for view in views], y[order], None if weights is None else weights[order]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        direct, again = (model(**options, solver="direct").fit(*given) for given in (training, shuffled))
        iterated = model(**options, solver="cg", max_iter=200).fit(*training)
    # The direct solve is itself only as exact as it is repeatable on the rows in another order.
    rounding = relative_error(again, direct, queries)
    assert iterated.converged_ or rounding > 1e-3 or weak
    assert not iterated.converged_ or relative_error(iterated, direct, queries) < 1e-4 + 30 * rounding


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"kernel": "linear"}, 500),
        ({"kernel": "linear", "lam": 1e-5}, 1),
        ({"lam": 1e-6, "sigma_factor": 4}, 1),
    ],
)
def test_twin_planes_that_cancel(options, scale):
    (views, y), (queries, _) = gaussians(3200, scale=scale), gaussians(500, scale=scale, seed=1)
    model, direct = (TMvRKM(**options, solver=solver).fit(views, y) for solver in ("auto", "direct"))
    assert model.converged_ and relative_error(model, direct, queries) < 1e-3
    values = direct.decision_function(queries)
    clear = abs(values) > 1e-3 * values.std()  # nearer to the boundary, rounding decides
    assert_array_equal(model.predict(queries)[clear], direct.predict(queries)[clear])


@pytest.mark.parametrize("solver", ["cg", "nystrom"])
def test_a_plugins_parts_that_cancel(solver):
    (views, y), (queries, _) = gaussians(1400), gaussians(200, seed=1)
    settings = {"solver": solver, "n_centres": 60, "lam": 0.1}
    model, twin = Difference(**settings).fit(views, y), MvRKM(**settings, tol=1e-11).fit(views, y)
    assert model.converged_ and relative_error(model, twin, queries) < 1e-4


@pytest.mark.parametrize("lam", [1e-6, 1e-3, 1])
def test_nystrom_twin_planes_match_their_dense_definition(lam):
    (views, y), (queries, _) = gaussians(1000), gaussians(100, seed=1)
    model = TMvRKM(solver="nystrom", n_centres=20, eta=1, lam=lam, sigma=3).fit(views, y)
    centres = model.supports_[0].rows.read(slice(0, 20))
    whitener = np.linalg.inv(np.linalg.cholesky(ref.summed(centres, centres, 3))).T
    features, asked = (ref.summed(side, centres, 3) @ whitener for side in (views, queries))
    expected = ref.tmvrkm(features @ features.T, asked @ features.T, y, np.ones(len(y)), 1, lam, 2)
    assert_allclose(model.decision_function(queries), expected, atol=2e-4 * expected.std())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize(("width", "factor", "lam"), [(2, 4, 1e-3), (3, 8, 1e-4), (10, 8, 1e-4), (3, 8, 1)])
def test_nystrom_keeps_its_digits_where_the_centres_are_nearly_dependent(
    width, factor, lam, kept, monkeypatch
):
    monkeypatch.setattr(features, "SMALL", features.SMALL * kept)
    [X], y = ref.blobs(5000, widths=[width], spread=0.5)
    model = TMvRKM(solver="nystrom", n_centres=200, sigma_factor=factor, lam=lam).fit(X, y)
    stored, sigma = model.supports_[0].rows, model.kernel_.kernels[0].sigma
    centres = stored.read(slice(0, len(stored)))
    factor = np.linalg.cholesky(ref.summed(centres, centres, sigma))
    phi = solve_triangular(factor, ref.summed(centres, [X], sigma), lower=True).T

    def plane(own, other):
        """In the features' own space, where nothing large cancels."""
        mean = own.mean(axis=0)
        _, sizes, axes = np.linalg.svd(own - mean, full_matrices=False)
        normal = axes.T @ (axes @ (mean - other).sum(axis=0) * lam / (sizes**2 + lam))
        return (phi - mean) @ normal - lam * len(other) / len(own)

    expected = plane(phi[y == 1], phi[y == 0]) - plane(phi[y == 0], phi[y == 1])
    assert_allclose(model.decision_function(X), expected, atol=5e-3 * expected.std())


@pytest.mark.parametrize("solver", ["cg", "direct"])
def test_decisions_that_rounding_swamps_are_not_called_converged(solver):
    with pytest.warns(ConvergenceWarning, match=r"Raise eta \* lam"):
        model = TMvRKM(kernel="linear", lam=1e-9, solver=solver).fit(*gaussians(400, scale=500))
    assert not model.converged_


@pytest.mark.parametrize("options", [{"lam": 0.05, "sigma": 1}, {"solver": "nystrom", "n_centres": 200}])
def test_the_threads_change_no_digit(options):
    views, y = gaussians(2200)
    decisions = []
    for threads in (1, 5):
        with dask.config.set(num_workers=threads):
            model = MvRKM(**{"solver": "cg"} | options).fit(views, y)
            decisions.append(model.decision_function([view[:300] for view in views]))
    assert_array_equal(*decisions)
