"""``model=auto`` takes the machine that suits the label."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dense_reference as ref
import rkmflow
from rkmflow import InputError
from rkmflow.estimator.solving import kernel_fitting
from rkmflow.search.auto import MACHINES, Auto


def train(X, y, **options):
    return rkmflow.train(X, y, **{"evaluate": "none"} | options)


@pytest.mark.parametrize(
    ("classes", "options", "machine"),
    [
        (2, {}, "logistic_rkm"),
        (2, {"kernel": "learned", "search": "none"}, "logistic_rkm"),
        (2, {"kernel": "rbf"}, "mvrkm"),
        (2, {"search": "none"}, "mvrkm"),
        (9, {}, "mvrkm"),
    ],
)
def test_the_machine_for_classes(classes, options, machine):
    run = train(*ref.blobs(54, classes=classes), **options)
    assert run.results["model"] == machine and run.results["machines"] is None
    assert str(run).startswith(type(run.model.model).__name__)


def test_numbers_get_the_regressor_with_the_parameters_that_were_set():
    (X, _), _ = ref.blobs(50)
    run = train(X, X[:, 0], lam=2.0, intervals=False)
    assert (run.results["model"], run.model.model.lam) == ("regressor", 2.0)
    assert not hasattr(run.model, "predict_interval")
    with pytest.raises(InputError, match="so the model is regressor, which has no option 'class_weight'"):
        train(X, X[:, 0], class_weight="balanced")


def test_several_classes_get_the_lesser_held_out_loss_and_no_second_set_of_held_out_fits(monkeypatch):
    calls, learn = [], kernel_fitting.learn_kernels
    monkeypatch.setattr(kernel_fitting, "learn_kernels", lambda *a, **k: calls.append(1) or learn(*a, **k))
    run = train(*ref.blobs(90, classes=3, spread=0.8))
    losses = run.results["machines"]
    assert set(losses) == {"LogisticRKM", "MvRKM"} and max(losses.values()) < np.log(3)
    assert run.results["model_class"] == min(losses, key=losses.get)
    assert len(calls) == 2 * 3 + 1 and "held-out loss" in str(run)


def test_probabilities_are_not_bent_to_fit_a_boundary():
    """So much regularisation leaves every decision value below zero, however likely the class is."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 1))
    y = random.random(1500) < np.where(X[:, 0] > 1, 0.9, 0.1)
    model = train(X, y, kernel="rbf", sigma=0.5, lam=2000.0, threshold=None).model
    assert_allclose(model.predict_proba([[1.6], [-0.5]])[:, 1], [0.9, 0.1], atol=0.08)
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.5)


def test_it_takes_the_parameters_of_all_its_machines():
    for name in {name for names in MACHINES.values() for name in names}:
        assert rkmflow.plugins().get("model", name)().get_params().keys() <= Auto().get_params().keys()


def test_it_can_be_compared_but_not_fitted_alone():
    views, y = ref.blobs(60, classes=3)
    found = rkmflow.compare(["auto", "logistic"], [rkmflow.Dataset(views, y)], splits=1)
    assert (found.table["mean"] > 0.7).all() and len(found.table) == 2
    with pytest.raises(InputError, match="only names a choice"):
        Auto().fit(views, y)


def test_a_targets_own_scorer_is_known_before_the_label_is():
    (X, _), _ = ref.blobs(60)
    run = train(X, np.c_[np.exp(X[:, 0]), np.arange(60) % 4 > 0], target="survival", scoring="concordance")
    assert run.results["model"] == "cox_rkm" and run.results["validation_score"] > 0.7


@pytest.mark.parametrize(
    ("has_classes", "options", "tol"),
    [
        (True, {}, 1e-2),
        (False, {}, 1e-3),
        (True, {"solver": "cg"}, 1e-6),
        (False, {"tol": 1e-5}, 1e-5),
        (False, {"kernel": "rbf"}, 1e-6),
    ],
)
def test_the_tolerance_is_loose_unless_exactness_is_asked_for(has_classes, options, tol):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = X[:, 0] > 0 if has_classes else X[:, 0]
    assert rkmflow.train(X, y, evaluate="none", importance=False, **options).model.model.tol == tol
