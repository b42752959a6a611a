"""The references are scikit-learn's models, within rkmflow's budget, threads and model files."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.datasets import make_classification, make_regression
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

import rkmflow
from rkmflow import BudgetError, plugins
from rkmflow_references import (
    Boosting,
    BoostingRegressor,
    Forest,
    ForestRegressor,
    LinearRegressor,
    Logistic,
    boosting,
    rkmflow_models,
)

X, CLASSES = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
NUMBERS = make_regression(120, 6, n_targets=2, random_state=0)[1] + 100 * X[:, :2]
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))
TREES, ROUNDS = {"n_estimators": 8}, {"max_iter": 5, "min_samples_leaf": 6}
TWINS = [
    (Logistic(C=2), linear_model.LogisticRegression(C=2), CLASSES),
    (Forest(**TREES), ensemble.RandomForestClassifier(**TREES, random_state=0), CLASSES),
    (Boosting(max_iter=5), ensemble.HistGradientBoostingClassifier(**ROUNDS), CLASSES),
    (LinearRegressor(C=2), linear_model.Ridge(0.5), NUMBERS),
    (
        ForestRegressor(**TREES, max_features="wide"),
        ensemble.RandomForestRegressor(**TREES, random_state=0),
        NUMBERS,
    ),
    (BoostingRegressor(max_iter=5), ensemble.HistGradientBoostingRegressor(**ROUNDS), NUMBERS[:, 0]),
]


@pytest.mark.parametrize(("ours", "theirs", "y"), TWINS, ids=[type(twin[0]).__name__ for twin in TWINS])
def test_a_reference_predicts_as_scikit_learn_does_also_from_its_file(ours, theirs, y, tmp_path):
    expected = theirs.fit(X, y, WEIGHTS).predict(X + 0.1)
    ours.fit(np.hsplit(X, 2), y, WEIGHTS).save(tmp_path / "model.rkm")
    assert_allclose(ours.predict(np.hsplit(X + 0.1, 2)), expected)
    assert_allclose(rkmflow.load(tmp_path / "model.rkm").predict(np.hsplit(X + 0.1, 2)), expected)


@pytest.mark.parametrize(
    "model", [LinearRegressor(), BoostingRegressor(max_iter=5), ForestRegressor(**TREES)]
)
def test_several_targets_and_sparse_rows(model):
    expected = model.fit(X, NUMBERS).predict(X)
    assert expected.shape == NUMBERS.shape
    # A sparse tree may break a tie the other way.
    assert model.fit(sparse.csr_array(X), NUMBERS).score(sparse.csr_array(X), expected) > 0.999


def test_counterparts_take_the_same_parameters_and_the_other_kind_of_label():
    for name, model in rkmflow_models().items():
        other = plugins().get("model", model.counterpart)
        assert other.counterpart == name and other.target_kind != model.target_kind
        assert model().search_space("auto", ()) == other().search_space("auto", ())


def test_boosting_stops_on_whole_groups_and_keeps_to_its_threads(monkeypatch):
    seen, fit = {}, ensemble.HistGradientBoostingClassifier.fit

    def watched(self, X, y, **held_out):
        seen["threads"] = _openmp_effective_n_threads()
        seen["groups"] = set(X[:, 0]), set(held_out["X_val"][:, 0])
        return fit(self, X, y, **held_out)

    monkeypatch.setattr(ensemble.HistGradientBoostingClassifier, "fit", watched)
    monkeypatch.setattr(boosting, "STOPPING_ROWS", 100)
    groups = np.arange(len(X)) // 4
    with dask.config.set(num_workers=1):
        model = Boosting().fit(np.column_stack([groups, X[:, 0]]), groups % 2, groups=groups)
    assert seen["threads"] == 1 and seen["groups"][1] and not set.intersection(*seen["groups"])
    assert model.estimators_[0].do_early_stopping_


def test_a_forest_does_not_depend_on_the_threads():
    found = []
    for threads in (1, 3):
        with dask.config.set(num_workers=threads):
            found.append(Forest(**TREES).fit(X, CLASSES).decision_function(X))
    assert np.array_equal(*found)


@pytest.mark.parametrize("model", [Logistic, Forest, Boosting])
def test_many_classes_are_refused_beyond_the_budget(model):
    many = np.random.default_rng(0).normal(size=(1500, 200))
    with pytest.raises(BudgetError, match=f"{model.__name__} on 1,500 rows"):
        model(memory="30MB").fit(many, np.arange(1500) % 300)


@pytest.mark.parametrize(("ours", "theirs", "y"), [TWINS[0], TWINS[2]], ids=["logistic", "boosting"])
def test_decisions_rank_the_rows_as_the_probabilities_do(ours, theirs, y):
    assert_allclose(np.exp(ours.fit(X, y).decision_function(X)), theirs.fit(X, y).predict_proba(X))
