import copy
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import dense_reference as ref
import rkmflow
from rkmflow import InputError, ModelFileError, RKMSearchCV, from_sklearn, hookimpl, plugins
from rkmflow.testing import verify

VIEWS, Y = ref.blobs(classes=3)
X = np.hstack(VIEWS)
FOREST = RandomForestClassifier(n_estimators=3, random_state=4)
BOOSTING = HistGradientBoostingClassifier(max_iter=3, random_state=0)


@pytest.fixture
def register():
    models = {}
    plugins().register(plugin := SimpleNamespace(rkmflow_models=hookimpl(lambda: models)), "test")
    yield lambda estimator: models.setdefault("adapted", from_sklearn(estimator))
    plugins().unregister(plugin)


@pytest.mark.parametrize(
    "estimator",
    [
        FOREST,
        BOOSTING,
        GradientBoostingClassifier(n_estimators=2, random_state=0),
        GaussianNB(),
        GaussianProcessClassifier(),
        KNeighborsClassifier(3),
        SVC(decision_function_shape="ovo"),
        make_pipeline(PolynomialFeatures(), DecisionTreeClassifier(random_state=0)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_predictions_are_the_estimators_own_after_saving(estimator, register, tmp_path):
    register(estimator)().fit(VIEWS, Y).save(tmp_path / "m.rkm")
    moved = [view + 0.3 for view in VIEWS]
    assert_array_equal(
        rkmflow.load(tmp_path / "m.rkm").predict(moved), clone(estimator).fit(X, Y).predict(X + 0.3)
    )


@pytest.mark.parametrize(
    ("estimator", "field", "value"),
    [
        (FOREST, "children_right", 10**6),
        (FOREST, "children_left", 0),
        (FOREST, "feature", 7),
        (BOOSTING, "left", 999),
    ],
)
def test_a_damaged_tree_is_refused(estimator, field, value, register, tmp_path):
    model = register(estimator)().fit(VIEWS, Y)
    if estimator is FOREST:
        getattr(model.estimator_.estimators_[1].tree_, field)[0] = value
    else:
        model.estimator_._predictors[1][0].nodes[field][0] = value
    model.save(tmp_path / "m.rkm")
    with pytest.raises(ModelFileError, match="points outside"):
        rkmflow.load(tmp_path / "m.rkm")


def test_adapted_models_conform():
    verify(from_sklearn(LogisticRegression, {"C": [1e-3, 1]}), from_sklearn(KNeighborsClassifier))


@parametrize_with_checks([from_sklearn(DecisionTreeClassifier(max_depth=4))()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_parameters_grids_and_weights_reach_a_pipeline():
    pipeline = make_pipeline(PolynomialFeatures(1), SVC(C=5))
    model = from_sklearn(pipeline, {"svc__C": np.array([1e-4, 1])})
    assert model().svc_C == 5
    assert RKMSearchCV(model()).fit(VIEWS, Y).best_params_ == {"svc_C": 1}
    fitted = model(svc_C=2, weighting="class_informed").fit(VIEWS, Y)
    weights = rkmflow.CIRKM().fit(VIEWS, Y).weights_
    assert_allclose(fitted.weights_, weights)
    expected = pipeline.set_params(svc__C=2).fit(X, Y, svc__sample_weight=weights).decision_function(X)
    assert_allclose(fitted.decision_function(VIEWS), expected)


def test_mistakes_are_named():
    neighbours = from_sklearn(KNeighborsClassifier)
    for attempt, message in [
        (lambda: from_sklearn(PolynomialFeatures), "needs a scikit-learn classifier"),
        (lambda: from_sklearn(SVC, {"gama": [1]}), "Did you mean 'gamma'"),
        (lambda: neighbours(n_neighbors=0).fit(X, Y), "n_neighbors"),
        (lambda: neighbours(weighting="robust").fit(X, Y), "takes no row weights"),
        (lambda: neighbours().fit(X, Y, Y + 1), "takes no row weights"),
        (lambda: from_sklearn(MultinomialNB)().fit(X, Y), "[Nn]egative"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


def test_the_class_is_the_same_each_time_and_pickles_into_another_process():
    model = from_sklearn(FOREST)().fit(X, Y)
    assert type(model) is from_sklearn(clone(FOREST)) is type(copy.deepcopy(model))
    assert type(model) is not from_sklearn(RandomForestClassifier(n_estimators=4))
    code = "import pickle, sys; model, X = pickle.load(sys.stdin.buffer); print(model.predict(X).tolist())"
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((model, X)))
    assert output.decode().strip() == str(model.predict(X).tolist())


def test_an_estimator_that_takes_no_weights_can_be_calibrated():
    model = rkmflow.from_sklearn(KNeighborsClassifier)(probability=True).fit(X, Y)
    assert (model.predict_proba(X).argmax(axis=1) == Y).mean() > 0.7
