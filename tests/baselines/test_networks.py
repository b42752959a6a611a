"""The randomised networks against scikit-learn's Ridge, and SVC against scikit-learn's."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import dense_reference as ref
from rkmflow import ELM, IFRVFL, NFRVFL, RKM, RVFL, SVC, BudgetError, InputError


def features(model, X):
    layers, one = model.layers_, np.ones((len(X), 1))
    if isinstance(model, NFRVFL):
        omega = np.exp(-((X[:, None] - layers["centres"]) ** 2).sum(axis=2))
        T = omega / omega.sum(axis=1, keepdims=True) * (X @ layers["A"])
        return np.hstack([T, np.tanh(np.hstack([T, 0.1 * one]) @ layers["W"]), X])
    hidden = np.maximum(X @ layers["W"] + layers["b"], 0)
    return np.hstack([hidden, one] if isinstance(model, ELM) else [X, hidden, one])


@pytest.mark.parametrize("n_hidden", [10, 150], ids=["tall", "wide"])
@pytest.mark.parametrize("model", [RVFL, ELM, IFRVFL, NFRVFL])
def test_a_network_is_weighted_ridge_regression(model, n_hidden):
    [X], y = ref.blobs(80, widths=(5,), classes=3)
    w = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = model(C=3, n_hidden=n_hidden).fit(X, y, w)
    if isinstance(model, IFRVFL):
        w = RKM(weighting="intuitionistic_fuzzy").fit(X, y, w).weights_ ** 2 / w
    ridge = Ridge(1 / 3, fit_intercept=False).fit(features(model, X), np.eye(3)[y], w)
    assert_allclose(model.decision_function(X + 0.1), ridge.predict(features(model, X + 0.1)), atol=1e-8)


@pytest.mark.parametrize("model", [RVFL, NFRVFL])
def test_features_larger_than_the_budget_are_streamed(model):
    [X], y = ref.blobs(40_000, widths=(4,))
    model().fit(X[:50], y[:50])
    tracemalloc.start()
    small = model(memory="16MB").fit(da.from_array(X, chunks=(7000, 4)), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6 < 8 * len(X) * small.n_hidden
    assert_allclose(small.decision_function(X[:99]), model().fit(X, y).decision_function(X[:99]), atol=1e-6)


@pytest.mark.parametrize("centres", ["kmeans", "fuzzy", "random"])
def test_rules_find_the_clusters_and_are_capped_at_the_distinct_rows(centres):
    points, y = np.array([[-5.0], [0], [5]]), np.arange(60) % 3
    assert_allclose(np.sort(NFRVFL(centres=centres).fit(points[y], y).layers_["centres"], axis=0), points)
    X = points[y] + np.random.default_rng(0).normal(0, 0.1, (60, 1))
    found = np.sort(NFRVFL(centres=centres, n_rules=3).fit(X, y).layers_["centres"], axis=0)
    assert np.isin(found, X).all() if centres == "random" else np.allclose(found, points, atol=0.1)


def test_a_penalty_lost_in_rounding_still_gives_a_model():
    [X], y = ref.blobs(300, widths=(3,), spread=3)
    assert RVFL(C=1e12, n_hidden=20).fit(np.hstack([X, X]) * 1e4, y).score(np.hstack([X, X]) * 1e4, y) > 0.9


def test_what_would_be_ignored_is_refused():
    views, y = ref.blobs()
    for model, message in [
        (RVFL(sigma=2), "sigma would do nothing"),
        (ELM(kernel="linear"), "kernel would do nothing"),
        (IFRVFL(weighting="intuitionistic_fuzzy"), "already applies"),
        (SVC(kernel="chi2"), "'rbf' or 'linear' or 'polynomial'"),
        (SVC(view_weights=[2]), "view_weights"),
        (SVC(kernel="polynomial", kernel_params={"degree": 2}), "kernel_params"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(views, y)
    assert RVFL(sigma=2, weighting="class_informed").fit(views, y).weights_.std() > 0
    with pytest.raises(BudgetError, match="model=rkm"):
        RVFL(n_hidden=5000, memory="20MB").fit(*ref.blobs(6000))


@pytest.mark.parametrize(("kernel", "theirs"), [("rbf", "rbf"), ("linear", "linear"), ("polynomial", "poly")])
def test_svc_is_scikit_learns(kernel, theirs):
    views, y = ref.blobs(classes=3)
    X = np.hstack(views)
    expected = svm.SVC(C=2, kernel=theirs, gamma=1 / 18, coef0=1).fit(X, y).decision_function(X)
    assert_allclose(SVC(C=2, kernel=kernel, sigma=3).fit(views, y).decision_function(views), expected)


def _exempt(model):
    if isinstance(model, NFRVFL):
        return {"check_class_weight_classifiers": "it has no intercept for a class weight to move"}
    if not isinstance(model, SVC):
        return {}
    reason = "libsvm stops at its own tolerance"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks([RVFL(), ELM(), IFRVFL(), NFRVFL(), SVC()], expected_failed_checks=_exempt)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
