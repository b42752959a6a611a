import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import rkmflow
from rkmflow import InputError, RKMRegressor, from_sklearn
from rkmflow.estimator.confidence import held_out
from rkmflow.estimator.target import NumberTarget
from rkmflow.experiments.scores.numbers import NumberPredictions


def wave(n, seed=0):
    """Two views, and two targets in very different units."""
    random = np.random.default_rng(seed)
    A, B = random.normal(size=(n, 3)), random.normal(size=(n, 2))
    noise = random.normal(0, 0.2, (n, 2))
    return [A, B], (np.column_stack([np.sin(A[:, 0]) + B[:, 0], A[:, 1] * A[:, 2]]) + noise) * [1, 1e3] + [
        0,
        1e6,
    ]


def dense_twin(views, y, weights, queries, sigma, rho):
    def kernel(left):
        return sum(rbf_kernel(x, z, gamma=0.5 / sigma**2) for x, z in zip(left, views, strict=True))

    ones = np.ones((len(y), 1))
    bordered = np.block([[kernel(views) + np.diag(rho / weights), ones], [ones.T, np.zeros((1, 1))]])
    solution = np.linalg.solve(bordered, np.vstack([y, np.zeros(y.shape[1])]))
    return kernel(queries) @ solution[:-1] + solution[-1]


@parametrize_with_checks([RKMRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("options", [{}, {"solver": "cg", "memory": "16MB"}, {"solver": "nystrom"}], ids=str)
@pytest.mark.parametrize("chunks", [37, 500])
def test_it_matches_its_dense_twin(options, chunks):
    (views, y), (queries, _), weights = wave(300), wave(20, seed=1), 0.5 + np.arange(300) % 3
    model = RKMRegressor(sigma=1.5, eta=0.5, lam=0.4, intervals=False, **options)
    model.fit([da.from_array(view, chunks=(chunks, 2)) for view in views], y, weights)
    errors = model.predict(queries) - dense_twin(views, y, weights, queries, 1.5, 0.2)
    assert_allclose(errors / y.std(axis=0), 0, atol=1e-2 if options.get("solver") == "nystrom" else 1e-4)


def test_intervals_come_from_leaving_each_row_out():
    (views, y), ones = wave(39), np.ones(38)
    errors = []
    for i in range(39):
        others = [np.delete(view, i, axis=0) for view in views]
        errors.append(
            y[i] - dense_twin(others, np.delete(y, i, axis=0), ones, [x[[i]] for x in views], 2, 1)[0]
        )
    model = RKMRegressor(sigma=2).fit(views, y)
    assert_allclose(model.intervals_.errors, errors, rtol=1e-3)
    bounds = model.predict_interval(views, level=0.8)
    assert bounds.shape == (39, 2, 2)
    low, high = (bounds[0] - model.predict(views)[0, :, None]).T
    slack = 1e-3 * (high - low)
    assert ((low - slack <= errors) & (errors <= high + slack)).sum(axis=0).tolist() == [32, 32]


@pytest.mark.parametrize("way", ["formula", "folds", "one split"])
def test_intervals_cover_new_rows(way, monkeypatch):
    (views, y), (queries, truth) = wave(900), wave(3000, seed=1)
    if way == "one split":
        monkeypatch.setattr(held_out, "FOLDED_ROWS", 100)
    model = RKMRegressor(lam=0.03) if way == "formula" else from_sklearn(Ridge)(intervals=True)
    low, high = np.moveaxis(model.fit(views, y).predict_interval(queries), -1, 0)
    assert ((low < truth) & (truth < high)).mean() == pytest.approx(0.9, abs=0.035)


def test_intervals_respect_groups(tmp_path):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(100), 4)
    X = random.normal(size=(100, 8))[groups] + 0.01 * random.normal(size=(400, 8))
    model = RKMRegressor(lam=0.01).fit(X, random.normal(size=100)[groups], groups=groups)
    model.save(tmp_path / "model.rkm")
    low, high = rkmflow.load(tmp_path / "model.rkm").predict_interval(random.normal(size=(1000, 8))).T
    truth = random.normal(size=1000)
    assert np.mean((low < truth) & (truth < high)) > 0.8


def test_the_learned_kernel_takes_raw_columns():
    (views, y), (queries, truth) = wave(300), wave(300, seed=1)
    raw, new = ([A * [1e4, 1, 1e-3], np.exp(B)] for A, B in (views, queries))
    assert RKMRegressor(kernel="learned").fit(raw, y[:, 0]).score(new, truth[:, 0]) > 0.9


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, np.full(30, 2.5), "target is constant"),
        ({}, [np.nan, *range(29)], "NaN or infinity, first at row 1"),
        ({}, [None, *range(29)], "first at row 1"),
        ({}, ["a", "b"] * 15, "use a classifier"),
        ({}, None, "y is None"),
        ({"weighting": "robust"}, range(30), "needs classes"),
    ],
)
def test_bad_targets_are_refused(options, y, message):
    with pytest.raises(InputError, match=message):
        RKMRegressor(**options).fit(wave(30)[0], y)


def test_intervals_are_optional():
    model = RKMRegressor(intervals=False).fit(*wave(30))
    assert not hasattr(model, "predict_interval")
    with pytest.raises(InputError, match="level=90"):
        RKMRegressor().fit(*wave(30)).predict_interval(wave(30)[0], 90)


@pytest.mark.parametrize("seed", range(4))
def test_the_targets_r2_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth, said = random.normal(size=(2, 30, 3))
    truth[:, 0] = 0
    said[:, 0] *= seed % 2
    weights = random.uniform(0.1, 2, 30)
    expected = r2_score(truth, said, sample_weight=weights)
    assert NumberTarget.read(truth).score(said, weights) == pytest.approx(expected)


def test_a_run_takes_the_predictions_of_a_model_that_writes_its_own():
    class Rounding(RKMRegressor):
        def predict(self, X):
            return super().predict(X).round()

    X = np.random.default_rng(0).normal(size=(60, 2))
    for kind in (RKMRegressor, Rounding):
        model = kind(intervals=True).fit(X, 5 * X[:, 0])
        found = NumberPredictions.of(model, [X])
        assert np.array_equal(found.predicted, model.predict(X))
        assert np.array_equal(found.upper, model.predict_interval(X)[:, 1])
