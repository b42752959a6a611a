"""Parameters are apart from fitted state, and what a user sets is used."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import datasets
from sklearn.base import clone

import dense_reference as ref
import rkmflow
from rkmflow import Classifier, InputError, KernelClassifier, MvRKM, PluginError, RKMSearchCV, TMvRKM
from rkmflow.estimator.configurable import chosen_parameters
from rkmflow.estimator.solving import kernel_fitting
from rkmflow.search import refit


def reloaded(model, path):
    model.fit(*ref.blobs(30)).save(path)
    return rkmflow.load(path)


@pytest.mark.parametrize(
    "journey",
    [
        lambda model, _: model,
        lambda model, _: clone(model),
        lambda model, _: MvRKM().set_params(kernel=model.kernel),
        lambda model, _: pickle.loads(pickle.dumps(model)),
        reloaded,
    ],
)
def test_a_default_that_was_set_is_used(journey, tmp_path):
    model = journey(MvRKM(kernel="rbf"), tmp_path / "m.rkm")
    assert chosen_parameters(model) == {"kernel"}
    assert chosen_parameters(reloaded(MvRKM(), tmp_path / "plain.rkm")) == set()
    run = rkmflow.train(*ref.blobs(40), model=model, evaluate="none")
    assert run.results["params"]["kernel"] == "rbf" and "sigma_factor" in run.results["search"]["best_params"]


def test_a_run_adds_no_probabilities_that_were_declined():
    run = rkmflow.train(*ref.blobs(40), model=MvRKM(probability=False, lam=1.0), evaluate="none")
    assert not hasattr(run.model, "predict_proba") and run.results["validation_score"] > 0.7


def test_a_handwritten_constructor_still_leaves_its_defaults_to_the_search():
    class Old(MvRKM):
        def __init__(self, lam=1.0, sigma="scale"):
            super().__init__(lam=lam, sigma=sigma)

    assert chosen_parameters(Old(sigma=2)) == {"sigma"}


def test_parameters_that_change_after_a_fit_change_no_answer():
    views, y = ref.blobs(40)
    model = TMvRKM(kernel="linear").fit(views, y)
    before = model.decision_function(views), model.coef_, model.view_shares(views).shares
    model.set_params(eta=9, kernel="learned", views=[1, 1])
    after = model.decision_function(views), model.coef_, model.view_shares(views).shares
    for old, new in zip(before, after, strict=True):
        assert_array_equal(old, new)
    assert model.learned_rho_ is None and set(vars(model)) == {"eta", "kernel", "views", "fitted_"}


class Fragile(Classifier):
    mean_ = None

    def learn(self, data):
        self.mean_ = data.take()[0].mean()
        if self.mean_ > 100:
            raise InputError("Too large.")

    def decide(self, views):
        return views[0][:, 0] - self.mean_


def test_a_fit_that_fails_leaves_the_last_one():
    X, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    model = Fragile().fit(X, y)
    with pytest.raises(InputError, match="Too large"):
        model.fit_data(model.read_training(np.hstack([X, X]) + 1000, list("aabb")))
    assert (model.mean_, model.n_features_in_, model.predict(X).tolist()) == (1.5, 1, y)
    assert "classes_" in dir(model)


@pytest.mark.parametrize("name", ["threshold", "positive", "kernel_params", "shape_values", "predict_proba"])
def test_a_parameter_that_takes_a_bases_name_is_refused_when_the_class_is_made(name):
    with pytest.raises(PluginError, match=f"declares the parameter '{name}'.*another name"):
        type("Mine", (KernelClassifier,), {"__annotations__": {name: float}, name: 0.5})


def test_overriding_save_keeps_the_fast_search(monkeypatch):
    class Logged(MvRKM):
        def save(self, path):
            super().save(path)

    monkeypatch.setattr(refit.Refits, "scores", lambda *_: pytest.fail("the fast path was not taken"))
    assert RKMSearchCV(Logged(), {"lam": [0.1, 1]}).fit(*ref.blobs(40)).best_score_ > 0.7


@pytest.mark.parametrize(("dataset", "least"), [("breast_cancer", 0.93), ("diabetes", 0.35)])
def test_a_default_run_learns_its_kernel_at_most_four_times(dataset, least, monkeypatch):
    calls, learn = [], kernel_fitting.learn_kernels
    monkeypatch.setattr(kernel_fitting, "learn_kernels", lambda *a, **k: calls.append(1) or learn(*a, **k))
    table = getattr(datasets, f"load_{dataset}")(as_frame=True).frame
    run = rkmflow.train(table, label="target", importance=False)
    assert len(calls) <= 4 and run.results["validation_score"] > least
    assert hasattr(run.model, "predict_proba" if dataset == "breast_cancer" else "predict_interval")


@pytest.mark.parametrize("reserving", [False, True])
def test_the_validation_score_is_from_rows_that_the_kernel_did_not_see(reserving, monkeypatch):
    if reserving:
        monkeypatch.setattr("rkmflow.estimator.inputs.data.RESERVING_ROWS", 100)
        monkeypatch.setattr("rkmflow.estimator.confidence.held_out.FOLDED_ROWS", 100)
        monkeypatch.setattr("rkmflow.estimator.solving.left_out.MOST_ROWS", 100)
    X = np.random.default_rng(0).normal(size=(400, 100))
    run = rkmflow.train(X, np.arange(400) % 2, model="mvrkm", evaluate="none")
    assert run.results["validation_score"] < 0.62
    assert run.results["search"]["rows"] == (80 if reserving else 400)


NOTEBOOK = """
from rkmflow import *
from rkmflow.testing import verify
class Mine(BorderedClassifier):
    a: float = 1.0
    def systems(self, problem):
        yield BorderedSystem(problem.signs(), self.rho)
systems = Mine.systems
verify(Mine, skip=["works_in_blocks", "takes_every_input", "can_be_searched", "survives_missing_views"])
class After(Mine):
    b: float = 1.0
assert After().get_params() == MvRKM().get_params() | {"a": 1.0, "b": 1.0} and Mine.systems is systems
"""


def test_verify_leaves_a_notebooks_classes_alone_and_says_that_it_passed():
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True, check=False)
    assert done.stdout == "All 8 checks passed.\n", done.stderr
