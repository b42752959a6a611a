"""The references are scikit-learn's models, within rkmflow's budget, threads and model files."""

import zipfile

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble, linear_model, svm
from sklearn.datasets import make_classification, make_regression
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

import rkmflow
from rkmflow import BudgetError, plugins
from rkmflow_baselines import SVC
from rkmflow_references import (
    Boosting,
    BoostingRegressor,
    Forest,
    ForestRegressor,
    LinearRegressor,
    Logistic,
    boosting,
    rkmflow_models,
    trees,
)

X, CLASSES = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
NUMBERS = make_regression(120, 6, n_targets=2, random_state=0)[1] + 100 * X[:, :2]
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))
# The penalty's name differs between versions of scikit-learn.
PENALTY = {"alpha": 0.5} if "alpha" in linear_model.LogisticRegression().get_params() else {"C": 2}
TREES, ROUNDS = {"n_estimators": 8}, {"max_iter": 5, "min_samples_leaf": 6}
TWINS = [
    (Logistic(C=2), linear_model.LogisticRegression(**PENALTY), CLASSES),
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("ours", "theirs", "y"), TWINS, ids=[type(twin[0]).__name__ for twin in TWINS])
def test_a_reference_predicts_as_scikit_learn_does_also_from_its_file(ours, theirs, y, tmp_path):
    expected = theirs.fit(X, y, WEIGHTS).predict(X + 0.1)
    ours.fit(np.hsplit(X, 2), y, WEIGHTS).save(tmp_path / "model.rkm")
    assert_allclose(ours.predict(np.hsplit(X + 0.1, 2)), expected)
    assert_allclose(rkmflow.load(tmp_path / "model.rkm").predict(np.hsplit(X + 0.1, 2)), expected)
    assert not [name for name in zipfile.ZipFile(tmp_path / "model.rkm").namelist() if "skops" in name]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_trees_give_scikit_learns_values_on_ties_and_in_pieces(seed, form, monkeypatch):
    monkeypatch.setattr(trees, "CELLS_AT_ONCE", 500)
    random = np.random.default_rng(seed)
    rows = random.integers(0, 4, X.shape) * 0.1
    queries = random.integers(0, 8, (200, 6)) * 0.05  # half of the values lie on thresholds
    forest = ensemble.RandomForestRegressor(**TREES, max_features="sqrt", random_state=0).fit(rows, NUMBERS)
    ours = ForestRegressor(**TREES, intervals=False).fit(rows, NUMBERS)
    assert_allclose(ours.predict(form(queries)), forest.predict(queries))
    boosted = ensemble.HistGradientBoostingClassifier(**ROUNDS).fit(rows, CLASSES == 1)
    ours = Boosting(max_iter=5).fit(rows, CLASSES == 1)
    assert_allclose(ours.decision_function(form(queries)), boosted.decision_function(queries))


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_saved_svc_decides_as_scikit_learn_does(classes, form, tmp_path):
    rows, y = form(X * (X > 0)), np.arange(len(X)) % classes
    SVC(sigma=2).fit(rows, y).save(tmp_path / "m.rkm")
    expected = svm.SVC(gamma=1 / 8).fit(rows, y).decision_function(2 * rows)
    assert_allclose(rkmflow.load(tmp_path / "m.rkm").decision_function(2 * rows), expected, atol=1e-10)


@pytest.mark.parametrize(
    "model", [LinearRegressor(), BoostingRegressor(max_iter=5), ForestRegressor(**TREES)]
)
def test_several_targets_and_sparse_rows(model):
    expected = model.fit(X, NUMBERS).predict(X)
    assert expected.shape == NUMBERS.shape
    # A sparse tree may break a tie the other way.
    assert model.fit(sparse.csr_array(X), NUMBERS).score(sparse.csr_array(X), expected) > 0.999


def test_counterparts_take_the_same_parameters_and_the_other_kind_of_label():
    models = rkmflow_models()
    assert models.pop("ridge_cox").counterpart is None
    for name, model in models.items():
        other = plugins().get("model", model.counterpart)
        assert other.counterpart == name and other.target_kind != model.target_kind
        assert model().search_space("auto", ()) == other().search_space("auto", ())


def test_boosting_stops_on_whole_groups_and_keeps_to_its_threads(monkeypatch):
    seen, fit = {}, ensemble.HistGradientBoostingClassifier.fit

    def watched(self, X, y, **held_out):
        seen["threads"] = _openmp_effective_n_threads()
        seen["stops"] = self.early_stopping
        seen["groups"] = set(X[:, 0]), set(held_out["X_val"][:, 0])
        return fit(self, X, y, **held_out)

    monkeypatch.setattr(ensemble.HistGradientBoostingClassifier, "fit", watched)
    monkeypatch.setattr(boosting, "STOPPING_ROWS", 100)
    groups = np.arange(len(X)) // 4
    with dask.config.set(num_workers=1):
        Boosting().fit(np.column_stack([groups, X[:, 0]]), groups % 2, groups=groups)
    assert seen["threads"] == 1 and seen["groups"][1] and not set.intersection(*seen["groups"])
    assert seen["stops"]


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
