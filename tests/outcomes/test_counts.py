"""Counts and amounts: PoissonRKM against plain fits, and default runs on overdispersed data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

import rkmflow
from rkmflow import InputError, PoissonRKM


def visits(n=200, seed=0, shape=None):
    """Counts with a known mean. With ``shape``, a gamma factor makes them overdispersed."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 3))
    mean = np.exp(0.5 + 0.8 * X[:, 0] - 0.5 * X[:, 1])
    return X, random.poisson(mean if shape is None else mean * random.gamma(shape, 1 / shape, n)), mean


def test_a_linear_kernel_is_scikit_learns_poisson_regressor():
    X, y, _ = visits()
    model = PoissonRKM(kernel="linear", lam=1e-3, intervals=False).fit(X, y)
    peer = PoissonRegressor(alpha=1e-3 / len(y), solver="newton-cholesky", tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-4)
    np.testing.assert_allclose(model.predict(X), peer.predict(X), rtol=1e-3)


@pytest.mark.parametrize("solver", ["direct", "cg", "nystrom"])
def test_the_fit_is_a_poisson_regression_on_the_kernels_features(solver):
    X, y, _ = visits(80)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=1 / 8))
    features = vectors * np.sqrt(values.clip(0))
    peer = PoissonRegressor(alpha=0.5 / weights.sum(), solver="newton-cholesky", tol=1e-10)
    model = PoissonRKM(sigma=2, lam=0.5, solver=solver, intervals=False).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), peer.fit(features, y, weights).predict(features), rtol=1e-3)


@pytest.mark.parametrize(("y", "message"), [([1, -2, 0], "-2 in row 2"), ([0, 0, 0], "Every count is 0")])
def test_bad_counts_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        PoissonRKM().fit(np.eye(3), y)


def test_the_unit_of_an_amount_does_not_matter():
    X, y, _ = visits(shape=1)
    euros, cents = (PoissonRKM(kernel="learned", intervals=False).fit(X, y * unit) for unit in (1, 100))
    np.testing.assert_allclose(cents.predict(X), 100 * euros.predict(X), rtol=0.02)


def test_a_default_run_on_overdispersed_counts():
    X, y, mean = visits(5000, shape=0.7)
    table = pd.DataFrame(X, columns=list("abc")).assign(visits=y)
    run = rkmflow.train(table[:1000], label="visits", evaluate="none")
    assert (run.results["task"], run.results["model"]) == ("regression", "poisson_rkm")
    predicted, (lower, upper) = run.model.predict(table[1000:]), run.model.predict_interval(table[1000:]).T
    y, mean = y[1000:], mean[1000:]
    assert mean_poisson_deviance(y, predicted) < 1.06 * mean_poisson_deviance(y, mean)
    inside = (lower <= y) & (y <= upper)
    assert predicted.min() > 0 and lower.min() >= 0
    assert 0.87 < inside.mean() < 0.96 and inside[predicted > np.quantile(predicted, 0.9)].mean() > 0.83


def test_naming_the_logistic_machine_takes_whole_numbers_as_classes():
    X, y, _ = visits()
    table = pd.DataFrame(X, columns=list("abc")).assign(visits=np.minimum(y, 2))
    run = rkmflow.train(table, label="visits", model="logistic_rkm", search="none", evaluate="none")
    assert run.model.classes_.tolist() == [0, 1, 2]


def test_means_stay_positive_when_a_view_is_missing():
    X, y, mean = visits(2000)
    views = [X[:, :1].copy(), X[:, 1:].copy()]
    views[1][::3] = np.nan
    model = PoissonRKM(kernel="linear").fit([view[:500] for view in views], y[:500])
    predicted = model.predict([X[500:, :1], X[500:, 1:]])
    assert mean_poisson_deviance(y[500:], predicted) < 1.1 * mean_poisson_deviance(y[500:], mean[500:])
    assert model.predict([X[500:, :1], None]).mean() == pytest.approx(predicted.mean(), rel=0.1)


def test_counts_are_compared_by_deviance_or_with_any_regressor():
    X, y, _ = visits()
    table = pd.DataFrame(X, columns=list("abc")).assign(visits=y)
    options = {"label": "visits", "splits": 1, "search": "none", "params": {"kernel": "linear"}}
    assert len(rkmflow.compare(["poisson_rkm", "linear"], [table], **options).table) == 2
    found = rkmflow.compare(["poisson_rkm"], [table], metric="poisson_deviance", **options).table
    assert found["mean"][0] < found.baseline[0] / 2


def test_a_skewed_amount_gets_the_machine_that_held_out_rows_favour():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 4))
    results = rkmflow.train(X, 100 * np.exp(X.sum(axis=1) / 2) + random.random(200), evaluate="none").results
    assert results["machines"]["PoissonRKM"] < results["machines"]["RKMRegressor"]
    assert results["model"] == "poisson_rkm"


def test_scikit_learns_estimator_checks():
    check_estimator(
        PoissonRKM(intervals=False),
        on_skip=None,
        expected_failed_checks={
            "check_regressor_multioutput": "it gives negative targets, whatever the tags say"
        },
    )
