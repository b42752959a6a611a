"""Kernel PCA and spectral clustering against dense twins."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import dense_reference as ref
import rkmflow
from rkmflow import Eigenproblem, InputError, MvKPCA, MvKSC, Operator
from rkmflow.operator.base import DenseOperator
from rkmflow.solvers.eigen import Eigensolver


def two_views(n, centres=3, seed=0):
    X, y = make_blobs(n, 5, centers=centres, cluster_std=2.0, random_state=seed)
    return [X[:, :2], X[:, 2:]], y


def assert_equal_up_to_sign(found, expected, atol):
    assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=atol)


@pytest.fixture(params=["whole", "in small blocks"])
def chunking(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(rkmflow.rows.store.RowStore, "block_limit", lambda *_, **__: 47)


@pytest.mark.parametrize("solver", ["auto", "direct", "cg", "nystrom"])
def test_kpca_matches_scikit_learn(solver, chunking):
    (views, _), (new, _) = two_views(150), two_views(40, seed=1)
    model = MvKPCA(n_components=4, sigma=6, view_weights=[1, 0.5], solver=solver, tol=1e-9).fit(views)
    K = ref.summed(views, views, 6, weights=[1, 0.5])
    twin = KernelPCA(4, kernel="precomputed", eigen_solver="dense").fit(K)
    assert model.converged_
    assert_allclose(model.eigenvalues_, twin.eigenvalues_, rtol=1e-7)
    assert_equal_up_to_sign(model.scores_, twin.transform(K), 1e-6)
    assert_allclose(model.transform(views), model.scores_, atol=1e-7)
    assert_equal_up_to_sign(
        model.transform(new), twin.transform(ref.summed(new, views, 6, weights=[1, 0.5])), 1e-4
    )
    assert_allclose(
        model.explained_variance_ratio_, twin.eigenvalues_ / (K.trace() - K.sum() / 150), rtol=1e-6
    )


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_components_beyond_the_rank_are_zero(solver, as_matrix):
    X = np.random.default_rng(0).normal(size=(90, 2)) * [3, 1] + 5
    model = MvKPCA(n_components=4, kernel="linear", solver=solver).fit(as_matrix(X))
    assert model.converged_
    assert_allclose(model.eigenvalues_, [*linalg.svdvals(X - X.mean(axis=0)) ** 2, 0, 0], rtol=1e-9)
    assert not model.transform(as_matrix(X))[:, 2:].any()
    assert not MvKPCA(solver=solver).fit_transform(np.ones((30, 2))).any()


class OnlyProducts(Operator):
    def __init__(self, matrix):
        self.matrix, self.n = matrix, len(matrix)

    def multiply(self, vectors):
        return self.matrix @ vectors

    def dense(self):
        raise AssertionError("The eigensolver may use products only.")


@pytest.mark.parametrize("seed", range(6))
def test_the_eigensolver_needs_only_products_and_reports_its_true_residual(seed):
    random = np.random.default_rng(seed)
    n, count = random.integers([30, 1], [200, 9])
    spectrum = np.sort(random.random(n) ** random.choice([1, 30]))[::-1]
    spectrum[1:3] = spectrum[1]
    basis = np.linalg.qr(random.normal(size=(n, n)))[0]
    K, degrees = basis * spectrum @ basis.T, random.uniform(0.5, 2, n) if seed % 2 else np.ones(n)
    pairs = Eigensolver("cg", tol=1e-8, seed=seed).solve(OnlyProducts(K), Eigenproblem(count, degrees))
    M = np.eye(n) - np.outer(np.ones(n), 1 / degrees) / (1 / degrees).sum()
    assert_allclose(pairs.values, linalg.eigvalsh(M @ K @ M.T, np.diag(degrees))[::-1][:count], rtol=1e-9)
    assert_allclose(pairs.scores, K @ pairs.coefficients + pairs.bias, atol=1e-10)
    errors = pairs.scores / (degrees[:, None] * pairs.values) - pairs.coefficients
    true = np.sqrt(degrees @ errors**2 * pairs.values).max()
    assert true < 3e-8 and pairs.report.converged


def test_an_eigenvector_that_the_sample_misses_is_found():
    X = np.random.default_rng(0).normal(size=(2600, 4)) * [3, 2, 1, 0]
    unseen = np.setdiff1d(np.arange(2600), rkmflow.rows.view.sample_rows(2600, 512, 0))[0]
    X[unseen] = [0, 0, 0, 200]
    pairs = Eigensolver().solve(DenseOperator(X @ X.T), Eigenproblem(1))
    assert_allclose(pairs.values, linalg.svdvals(X - X.mean(axis=0))[0] ** 2)


# float32 leaves a residual of about tol, so rounding decides how many float64 products follow.
@pytest.mark.parametrize("float32_work, most", [(0, 8), (np.inf, 6)])
def test_many_rows_take_few_products_and_a_stopped_solve_says_so(float32_work, most, monkeypatch):
    monkeypatch.setattr(rkmflow.solvers.eigen, "FLOAT32_WORK", float32_work)
    views, _ = two_views(2600)
    model = MvKPCA(n_components=6).fit(views)
    assert model.converged_ and model.n_iter_ <= most
    assert_allclose(model.transform([view[:9] for view in views]), model.scores_[:9], atol=1e-9)
    with pytest.warns(ConvergenceWarning, match="eigensolver stopped after 1"):
        assert not MvKPCA(solver="cg", max_iter=1).fit([view[:200] for view in views]).converged_


def ksc_twin(K, new, count):
    d = K.sum(axis=1)
    M = np.eye(len(K)) - np.outer(np.ones(len(K)), 1 / d) / (1 / d).sum()
    values, h = (x[..., ::-1][..., :count] for x in linalg.eigh(M @ K @ M.T, np.diag(d)))
    return values, (new - K @ (1 / d) / (1 / d).sum()) @ M.T @ h / np.sqrt(values)


@pytest.mark.parametrize("solver", ["direct", "cg", "nystrom"])
def test_ksc_matches_its_twin(solver, chunking):
    every, y = two_views(190)
    views, new = [view[:150] for view in every], [view[150:] for view in every]
    model = MvKSC(n_clusters=3, sigma=4, solver=solver, tol=1e-9).fit(views)
    values, scores = ksc_twin(ref.summed(views, views, 4), ref.summed(new, views, 4), 2)
    assert (model.n_neighbors_, model.sigma_) == (None, [4, 4])
    assert_allclose(model.eigenvalues_, values, rtol=1e-7)
    assert_equal_up_to_sign(model.transform(new), scores, 1e-5)
    assert_array_equal(model.predict(views), model.labels_)
    assert adjusted_rand_score(y, np.append(model.labels_, model.predict(new))) > 0.9


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_shared_neighbours_match_their_twin_even_among_equal_distances(solver, chunking):
    every = np.random.default_rng(0).integers(0, 9, (190, 3)) * [1.0, 2.0, 0.5]
    X, new = every[:150], every[150:]
    Z = np.zeros((190, 150))
    np.put_along_axis(
        Z, cdist(every, X, "sqeuclidean").argsort(kind="stable")[:, :12], np.arange(12, 0, -1) / 78, 1
    )
    K = Z / Z[:150].sum(axis=0) @ Z[:150].T
    values, scores = ksc_twin(K[:150], K[150:], 3)
    model = MvKSC(n_clusters=4, n_neighbors=12, solver=solver, tol=1e-10).fit(X)
    assert_allclose(model.eigenvalues_, values, rtol=1e-9)
    assert_equal_up_to_sign(model.transform(new), scores, 1e-7)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(
    "X, y",
    [
        make_moons(400, noise=0.05, random_state=3),
        make_circles((400, 60), noise=0.04, factor=0.3, random_state=3),
        make_blobs([200, 60, 30, 100], 6, random_state=3),
    ],
    ids=["moons", "uneven rings", "uneven blobs"],
)
def test_the_width_and_the_number_of_clusters_need_no_labels(X, y):
    model = MvKSC().fit(X)
    assert model.n_clusters_ == y.max() + 1
    assert adjusted_rand_score(y, model.labels_) > 0.98
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    assert_array_equal(MvKSC().fit(X, np.arange(len(y)) % 2).labels_, model.labels_)
    assert adjusted_rand_score(y, MvKSC(n_clusters=y.max() + 1, n_neighbors=None).fit_predict(X)) > 0.98


@pytest.mark.parametrize(
    "model",
    [MvKPCA(), MvKPCA(solver="nystrom", n_centres=30), MvKSC(n_neighbors=6, n_centres=60), MvKSC(sigma=3)],
    ids=repr,
)
def test_saved_models_answer_alike(model, tmp_path):
    (views, _), (new, _) = two_views(120), two_views(30, seed=1)
    model.fit(views).save(tmp_path / "model.rkm")
    loaded = rkmflow.load(tmp_path / "model.rkm")
    assert_array_equal(loaded.transform(new), model.transform(new))
    if isinstance(model, MvKSC):
        assert_array_equal(loaded.predict(new), model.predict(new))


@pytest.mark.parametrize(
    "model, message",
    [
        (MvKPCA(n_components=21), "n_components=21 is more than the 20"),
        (MvKSC(n_clusters=21), "at least 21 rows"),
        (MvKPCA(kernel="learned"), "learns from labels"),
        (MvKPCA(view_weights="auto"), "learns from labels"),
        (MvKSC(weighting="robust"), "learns from labels"),
        (MvKSC(n_clusters=2, kernel="linear", n_neighbors=None), "positive sum"),
    ],
)
def test_bad_input(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(np.random.default_rng(0).normal(size=(20, 3)))


@pytest.mark.parametrize("settings", [{"sigma": 4}, {"n_neighbors": 15}], ids=str)
def test_rows_that_lack_a_view_join_their_own_cluster(settings):
    X, y = make_blobs(200, 8, centers=3, random_state=0)
    views = [X[:, :4].copy(), X[:, 4:].copy()]
    views[0][:50], views[1][50:90] = np.nan, np.nan
    model = MvKSC(n_clusters=3, **settings).fit(views)
    assert adjusted_rand_score(y, model.labels_) > 0.95
    assert_array_equal(model.predict(views), model.labels_)
    assert_allclose(model.transform(views), model.scores_, atol=1e-9)


def test_a_dask_cluster_gives_the_same_models():
    views, _ = two_views(300)
    models = [MvKPCA(solver="cg", tol=1e-9), MvKSC(n_clusters=3, n_centres=100)]
    expected = [clone(model).fit_transform(views) for model in models]
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **loopback):
        held = [da.from_array(view, chunks=(70, -1)).persist() for view in views]
        for model in models:
            model.fit(held)
    for model, scores in zip(models, expected, strict=True):
        assert_allclose(model.transform(views), scores, atol=1e-7)


@pytest.mark.parametrize("model", [MvKPCA(), MvKSC(n_clusters=2)], ids=repr)
def test_scikit_learns_checks(model):
    check_estimator(model, on_skip=None)
