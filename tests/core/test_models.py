import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize

import dense_reference as ref
import rkmflow
from rkmflow import CIRKM, RKM, MvRKM, TMvRKM
from rkmflow.operator import blocked
from rkmflow.rows.view import sample_rows

NAMES = ["RKM", "CIRKM", "MvRKM", "TMvRKM"]
SETTINGS = {"eta": 0.5, "lam": 0.2, "sigma": 2.0}


@pytest.mark.parametrize("solver", ["auto", "cg", "direct", "nystrom"])
@pytest.mark.parametrize(
    ("name", "views", "expected"),
    [("RKM", 1, -0.244318), ("CIRKM", 1, 0.213941), ("MvRKM", 2, 0.781049), ("TMvRKM", 2, 3.654422)],
)
def test_worked_example(name, views, expected, solver):
    model = getattr(rkmflow, name)(**SETTINGS, solver=solver, tol=1e-9).fit([ref.A, ref.B][:views], ref.Y)
    assert model.decision_function(ref.QUERY[:views]) == pytest.approx([expected], abs=1e-6)
    assert model.converged_


def test_worked_example_weights():
    weights = CIRKM(**SETTINGS).fit(ref.A, ref.Y).weights_
    assert_allclose(weights[:4], [0.427028, 0.587713, 0.485600, 0.000101], atol=1e-6)
    assert_allclose(weights[4:], weights[3::-1], atol=1e-9)


@pytest.mark.parametrize("block", [17, 64, None])
@pytest.mark.parametrize("solver", ["cg", "direct"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", NAMES)
def test_matches_dense_solve(name, classes, solver, block, monkeypatch):
    if block:
        monkeypatch.setattr(blocked, "block_rows", lambda *_: block)
    views, y = ref.blobs(150, classes=classes)
    queries = ref.blobs(30, classes=classes, seed=1)[0]
    w = np.random.default_rng(2).uniform(0.2, 3, len(y))
    weighting = "class_informed" if block == 64 else None
    model = getattr(rkmflow, name)(**SETTINGS, solver=solver, tol=1e-10, weighting=weighting).fit(views, y, w)
    expected = ref.decisions(name, views, y, queries, w=w, informed=bool(weighting))
    assert_allclose(model.decision_function(queries), expected, atol=1e-6)
    assert all(report.solver == solver and report.residual < 1e-9 for report in model.reports_)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_nystrom_matches_its_dense_definition(name, classes):
    views, y = ref.blobs(600, classes=classes)
    queries = ref.blobs(30, seed=1)[0]
    w = np.random.default_rng(2).uniform(0.2, 3, len(y))
    model = getattr(rkmflow, name)(**SETTINGS, solver="nystrom", n_centres=25, tol=1e-10).fit(views, y, w)
    expected = ref.decisions(name, views, y, queries, w=w, approximate=sample_rows(600, 25, 0))
    assert_allclose(model.decision_function(queries), expected, atol=1e-5)
    assert [len(support.rows) for support in model.supports_] == [25]


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("solver", ["cg", "direct"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "polynomial", "laplacian", "chi2"])
def test_every_kernel_dense_and_sparse(kernel, solver, as_sparse):
    views, y = ref.blobs(400, widths=(12, 5))
    views = [np.maximum(view, 0) for view in views]
    K = ref.summed(views, views, name=kernel, weights=[0.5, 2])
    given = [sparse.csr_matrix(view) for view in views] if as_sparse else views
    model = MvRKM(**SETTINGS, kernel=kernel, view_weights=[0.5, 2], solver=solver, tol=1e-10).fit(given, y)
    expected = ref.mvrkm(K, K, y, np.ones(len(y)), 0.5, 0.2, 2)
    assert_allclose(model.decision_function(given), expected, atol=1e-6)
    assert_allclose(model.decision_function(views), expected, atol=1e-6)
    assert all(view.sparse == as_sparse for view in model.supports_[0].rows.views)


def test_kernel_and_sigma_per_view():
    views, y = ref.blobs()
    K = ref.kernel("laplacian", views[0], views[0], 3) + ref.kernel(
        "polynomial", views[1], views[1], 2, 2, 0.5
    )
    model = MvRKM(kernel=["laplacian", "polynomial"], sigma=[3, 2], degree=2, coef0=0.5).fit(views, y)
    assert_allclose(model.decision_function(views), ref.mvrkm(K, K, y, np.ones(len(y)), 1, 1, 2), atol=1e-8)


def test_scale_is_per_view_and_weighted():
    views, y = ref.blobs()
    w = np.arange(len(y)) % 3 + 1.0
    model = MvRKM(kernel=["rbf", "laplacian"]).fit(views, y, w)
    distances = abs(views[1][:, None] - views[1]).sum(-1)
    variance = np.repeat(views[0], w.astype(int), axis=0).var(axis=0).sum()
    assert_allclose(model.sigma_, [np.sqrt(variance / 2), distances.sum() / (120 * 119)])
    assert_allclose(MvRKM().fit(sparse.csr_array(np.maximum(views[0], 0)), y, w).sigma_,
                    MvRKM().fit(np.maximum(views[0], 0), y, w).sigma_)  # fmt: skip
    assert MvRKM().fit([views[0], np.full((120, 2), 0.1)], y).sigma_[1] == 1


def test_tmvrkm_minimises_its_primal():
    views, y = ref.blobs(40)
    w = np.random.default_rng(0).uniform(0.5, 2, 40)
    features = np.hstack([*views, np.ones((40, 1))])

    def plane(c, eta, lam):
        def primal(u):
            f = features @ u
            return (
                eta / 2 * u[:-1] @ u[:-1]
                + w[y != c] @ f[y != c]
                + w[y == c] @ (2 - f[y == c]) ** 2 / (2 * lam)
            )

        return features @ minimize(primal, np.zeros(8), jac="3-point", tol=1e-10).x / 2

    model = TMvRKM(kernel="linear", eta=0.5, lam=0.2, eta2=2, lam2=0.7).fit(views, y, w)
    assert_allclose(model.decision_function(views), plane(1, 0.5, 0.2) - plane(0, 2, 0.7), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_balanced_planes(classes):
    views, y = ref.blobs(classes=classes)
    K = ref.summed(views, views)
    expected = ref.tmvrkm(K, K, y, np.ones(len(y)), 0.5, 0.2, 2, balanced=True)
    assert_allclose(
        TMvRKM(**SETTINGS, balanced=True).fit(views, y).decision_function(views), expected, atol=1e-8
    )


@pytest.mark.parametrize("solver", ["direct", "nystrom"])
def test_diameter_radius_and_single_application(solver, monkeypatch):
    monkeypatch.setattr(blocked, "block_rows", lambda *_: 50)
    [X], y = ref.blobs(widths=[3], classes=3)
    expected = ref.class_informed(ref.summed([X], [X]), y, np.ones(len(y)), "diameter")
    for weighting in (None, "class_informed"):
        model = CIRKM(sigma=2, radius="diameter", weighting=weighting, solver=solver).fit(X, y)
        assert_allclose(model.weights_, expected, atol=1e-6)


def test_hidden_features():
    views, y = ref.blobs()
    K, w, signs = ref.summed(views, views), np.ones(len(y)), 2.0 * y - 1
    a, _ = ref.bordered(K / 0.5 + 0.2 * np.eye(len(y)), 2 * signs, 0)
    assert_allclose(MvRKM(**SETTINGS).fit(views, y).hidden_features_, signs * a, atol=1e-8)
    hidden = TMvRKM(**SETTINGS).fit(views, y).hidden_features_
    for c in (0, 1):
        assert_allclose(hidden[y == c], ref.plane(K, K, y == c, y != c, w, 0.5, 0.2, 2)[1], atol=1e-7)


@pytest.mark.parametrize(("model", "classes"), [(MvRKM, 2), (MvRKM, 3), (TMvRKM, 2), (RKM, 2)])
def test_view_shares_add_up(model, classes):
    views, y = ref.blobs(widths=(4, 3, 2), classes=classes)
    fitted = model(view_weights=None if model is RKM else [1, 0, 2]).fit(views, y)
    shares, bias = fitted.view_shares(views)
    assert_allclose(shares.sum(axis=1) + bias, fitted.decision_function(views), atol=1e-9)
    assert shares[:, 0].any() and (model is RKM or not shares[:, 1].any())


@pytest.mark.parametrize("seed", range(6))
def test_properties(seed):
    """Row order, repeats for weights, zero weights, and eta against lam change nothing."""
    random = np.random.default_rng(seed)
    model = getattr(rkmflow, NAMES[seed % 4])
    views, y = ref.blobs(60, classes=2 + seed % 2, seed=seed)
    counts = random.integers(0, 4, 60)
    rows = random.permutation(np.repeat(np.arange(60), counts))
    weighted = model(eta=0.1, lam=3).fit(views, y, counts)
    repeated = model(eta=0.1, lam=3).fit([view[rows] for view in views], y[rows])
    assert_allclose(weighted.decision_function(views), repeated.decision_function(views), atol=1e-6)
    assert_array_equal(weighted.predict(views), model(eta=3, lam=0.1).fit(views, y, counts).predict(views))
    assert not weighted.hidden_features_[counts == 0].any() and len(weighted.weights_) == 60
