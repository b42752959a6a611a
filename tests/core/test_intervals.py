"""Prediction intervals follow each row's prediction, distance and views, and hold their level."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rkmflow
from rkmflow import LinearRegressor, RKMRegressor
from rkmflow.estimator.confidence.error_band import ErrorBand, Errors

TRAINED = 1500


def covered(bounds, truth):
    return (bounds[:, 0] <= truth) & (truth <= bounds[:, 1])


def by_fifth(inside, predicted):
    return np.array([part.mean() for part in np.array_split(inside[np.argsort(predicted)], 5)])


def uneven(kind, n=TRAINED + 5000):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (n, 3))
    size = np.exp(0.8 * X[:, 0] + 0.3 * X[:, 1])
    if kind == "growing noise":
        return X, 3 * X[:, 0] + 0.3 * np.exp(0.7 * X[:, 0]) * random.normal(size=n)
    costs = size * random.gamma(2, 0.5, n)
    return X, costs if kind == "costs" else random.poisson(3 * costs).astype(float)


@pytest.mark.parametrize("kind", ["growing noise", "costs", "counts"])
def test_each_fifth_of_the_predictions_is_covered_at_no_greater_width(kind):
    X, y = uneven(kind)
    model = RKMRegressor(sigma=2).fit(X[:TRAINED], y[:TRAINED])
    new, truth = X[TRAINED:], y[TRAINED:]
    bounds, predicted = model.predict_interval(new), model.predict(new)
    assert_allclose(by_fifth(covered(bounds, truth), predicted), 0.9, atol=0.05)
    assert np.diff(bounds).mean() < 2 * np.quantile(np.abs(truth - predicted), 0.9)
    assert (bounds.min() < 0) == (kind == "growing noise")


@pytest.mark.parametrize(("count", "level"), [(12, 0.9), (30, 0.8), (60, 0.9), (200, 0.9), (200, 0.5)])
def test_a_band_holds_its_level_on_average_however_few_the_errors(count, level):
    random, shares = np.random.default_rng(0), []
    for _ in range(100):
        predicted, distances = random.random((2, count + 300))
        errors = (random.exponential(size=count + 300) - 1) * (1 + predicted)
        band = ErrorBand.fit(
            Errors(predicted[:count], errors[:count], distances[:count], np.ones(count)), level
        )
        shares.append(covered(band(predicted[count:], distances[count:]), errors[count:]).mean())
    assert level - 0.015 < np.mean(shares) < level + 0.035


def test_skewed_errors_get_uneven_bounds():
    errors = np.random.default_rng(0).exponential(size=2000) - 1
    low, high = ErrorBand.fit(Errors(*[np.zeros(2000), errors, np.zeros(2000)], np.ones(2000)), 0.95)(
        np.zeros(1), np.zeros(1)
    )[0]
    assert high > -1.4 * low


def two_views(n=4000):
    random = np.random.default_rng(0)
    A, B = random.normal(size=(2, n, 3))
    return A, B, A[:, 0] + 3 * B[:, 0] + 0.2 * random.normal(size=n)


@pytest.mark.parametrize("gaps", [0, 60, 240])
@pytest.mark.parametrize("model", [RKMRegressor(kernel="learned"), LinearRegressor(intervals=True)], ids=str)
def test_each_pattern_of_views_is_covered(model, gaps, tmp_path):
    A, B, y = two_views()
    B[:gaps] = np.nan
    model.fit([A[:800], B[:800]], y[:800]).save(tmp_path / "m.rkm")
    model = rkmflow.load(tmp_path / "m.rkm")
    for views in ([A[800:], B[800:]], [A[800:], None], [None, B[800:]]):
        assert covered(model.predict_interval(views), y[800:]).mean() == pytest.approx(0.9, abs=0.05)
    mixed = B[800:804].copy()
    mixed[::2] = np.nan
    bounds = model.predict_interval([A[800:804], mixed])
    assert_allclose(bounds[::2], model.predict_interval([A[800:804:2], None]))
    assert_allclose(bounds[1::2], model.predict_interval([A[801:804:2], mixed[1::2]]))


def test_a_sparse_view_may_be_missing_too():
    A, B, y = two_views()
    A = sparse.csr_array(A)
    model = LinearRegressor(intervals=True).fit([A[:800], B[:800]], y[:800])
    for views in ([A[800:], None], [None, B[800:]]):
        assert covered(model.predict_interval(views), y[800:]).mean() == pytest.approx(0.9, abs=0.05)


def test_rows_with_few_neighbours_get_wider_intervals():
    random = np.random.default_rng(0)
    X = random.normal(size=(3600, 3))
    y = np.sin(2 * X).sum(axis=1) + 0.02 * random.normal(size=len(X))
    bounds = RKMRegressor(sigma=1, lam=1e-3).fit(X[:600], y[:600]).predict_interval(X[600:])
    radii = np.linalg.norm(X[600:], axis=1)
    widths = by_fifth(np.diff(bounds).ravel(), radii)
    assert widths[-1] > 3 * widths[0]
    assert by_fifth(covered(bounds, y[600:]), radii).min() > 0.75


def test_intervals_widen_outside_the_training_range():
    random = np.random.default_rng(0)
    X = np.column_stack([random.uniform(0, 100, 400), random.normal(size=400)])
    model = RKMRegressor(kernel="learned").fit(X, 2 * X[:, 0] + random.normal(size=400))
    bounds = model.predict_interval([[50, 0], [120, 0], [200, 0], [50, -999]])
    widths = np.diff(bounds).ravel()
    assert covered(bounds, np.array([100, 240, 400, 100])).all()
    assert widths[0] < 5 < widths[1] < widths[2] and widths[3] > 100


def test_a_level_that_the_rows_cannot_support_is_not_promised():
    X, y = uneven("growing noise", 12)
    model = RKMRegressor().fit(X, y)
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    assert_array_equal(model.predict_interval(X[:1], 0.99), [[-np.inf, np.inf]])
    assert_array_equal(RKMRegressor().fit(X, y**2).predict_interval(X[:1], 0.99), [[0, np.inf]])


def test_a_run_never_predicts_a_negative_cost():
    X, y = uneven("costs", 300)
    table = pd.DataFrame(X).add_prefix("x").assign(cost=np.maximum(y - 1, 0))
    run = rkmflow.train(table, label="cost", model="linear", search="none", importance=False)
    assert run.predictions[["prediction", "lower"]].min().tolist() == [0, 0]
    assert LinearRegressor().fit(X, table.cost).predict(X).min() < 0


def test_rows_that_lack_the_only_useful_view_are_covered():
    random = np.random.default_rng(0)
    A, B = random.normal(size=(2, 2500, 2))
    costs = np.exp(0.7 * A[:, 0]) * random.gamma(2, 0.5, len(A))
    model = RKMRegressor(kernel="learned").fit([A[:500], B[:500]], costs[:500])
    assert covered(model.predict_interval([None, B[500:]]), costs[500:]).mean() == pytest.approx(
        0.9, abs=0.04
    )
