"""What ``auto`` learns and tunes, and that a search's score is honest and is the fitted model's."""

from dataclasses import replace

import dask
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate

import dense_reference as ref
from rkmflow import RKM, SVC, BorderedSystem, MvRKM, RKMRegressor, RKMSearchCV, TMvRKM, Views
from rkmflow.kernels.builtin import RBF
from rkmflow.search import refit

CV = KFold(3, shuffle=True, random_state=0)


def assert_scores_as_refits(search, views, y, rtol=1e-6):
    """Every candidate's scores are those that GridSearchCV gets from real fits."""
    results = search.set_params(cv=CV).fit(views, y).cv_results_
    grid = [{name: [value] for name, value in params.items()} for params in results["params"]]
    theirs = GridSearchCV(search.estimator, grid, cv=CV, scoring=search.scoring, refit=False).fit(
        Views(views), y
    )
    assert_allclose(results["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=rtol)


@pytest.mark.parametrize(
    ("model", "fixed", "varied"),
    [
        (MvRKM(), [], {"kernel"}),
        (MvRKM(kernel="learned"), [], set()),
        (TMvRKM(), [], {"kernel", "lam", "balanced"}),
        (TMvRKM(balanced=True, lam=2), [], {"kernel", "eta"}),
        (MvRKM(sigma=2), [], {"lam"}),
        (MvRKM(kernel="linear"), [], {"lam"}),
        (MvRKM(lam=2), ["kernel", "eta"], {"sigma_factor"}),
        (SVC(sigma=2), [], {"C"}),
    ],
)
def test_auto_learns_unless_a_kernel_is_chosen_and_tunes_the_rest(model, fixed, varied):
    search = RKMSearchCV(model, fixed=fixed, cv=2).fit(*ref.blobs(40))
    assert set(search.best_params_) == varied
    assert search.starting_model().kernel == search.best_estimator_.kernel


def test_the_score_of_a_learned_kernel_is_from_rows_that_it_did_not_see():
    views, y = ref.blobs(90, spread=0.5)
    assert_scores_as_refits(RKMSearchCV(MvRKM(), scoring="roc_auc"), views, y)
    random = np.random.default_rng(0)
    assert RKMSearchCV(MvRKM()).fit(random.normal(size=(150, 100)), np.arange(150) % 2).best_score_ < 0.62


def test_a_kernel_is_learned_even_where_nothing_can_be_held_out():
    search = RKMSearchCV(TMvRKM()).fit(np.eye(3), ["a", "b", "c"])
    assert np.isnan(search.best_score_) and search.best_params_ == {"kernel": "learned"}
    assert "no score" in search.description_
    one_positive = RKMSearchCV(MvRKM(), scoring="balanced_accuracy").fit(ref.blobs(30)[0], np.arange(30) == 0)
    assert np.isnan(one_positive.best_score_)


def test_regressors(monkeypatch):
    monkeypatch.setattr(refit.Refits, "scores", lambda *_: pytest.fail("the fast path was not taken"))
    views, _ = ref.blobs(90)
    y = np.column_stack([np.sin(views[0][:, 0]), 100 * views[1][:, 0]])
    grid = {"lam": [0.01, 1], "sigma": [1, 3]}
    assert_scores_as_refits(RKMSearchCV(RKMRegressor(), grid, scoring="neg_mean_absolute_error"), views, y)
    search = RKMSearchCV(RKMRegressor()).fit(views, y[:, 0])
    assert search.best_score_ > 0.9 and search.predict_interval(views).shape == (90, 2)
    assert is_regressor(search) and not hasattr(search, "decision_function")
    assert is_classifier(RKMSearchCV(RKM()))


def test_precomputed_kernels_get_learned_weights():
    (X, _), y = ref.blobs(90)
    noise = np.random.default_rng(0).normal(size=(90, 4))
    search = RKMSearchCV(MvRKM(kernel="precomputed")).fit([X @ X.T, noise @ noise.T], y)
    assert search.best_params_ == {"view_weights": "learned"}
    assert search.best_estimator_.view_weights_[0] > 0.8


class NarrowKernel(MvRKM):
    def fit_kernel(self, data):
        super().fit_kernel(data)
        self.kernel_.kernels[0].sigma /= 10


class Unweighted:
    def class_weighted(self, data):
        return replace(data, weights=np.where(data.labels, 20.0, 1.0))


class MixedIn(Unweighted, MvRKM):
    pass


class UsesEta(MvRKM):
    """It inherits the promise that only rho matters, and breaks it."""

    def systems(self, problem):
        yield BorderedSystem(problem.signs() + self.eta / 20 + 0 * self.kernel_.weights[0], self.rho)


class Standardising(RBF):
    def adapt(self, view):
        self.spread = np.sqrt(view.variance)

    def prepare(self, rows):
        return rows / self.spread


@pytest.mark.parametrize(
    "model",
    [NarrowKernel(), MixedIn(), UsesEta(), MvRKM(threshold=0.8), MvRKM(kernel=Standardising())],
    ids=repr,
)
def test_the_model_that_is_scored_is_the_one_that_is_fitted(model):
    views, y = ref.blobs(60, widths=(400, 300), spread=0.12)
    scoring = "roc_auc" if isinstance(model.kernel, RBF) else None
    grid = [{"eta": [0.1], "lam": [10]}, {"eta": [10], "lam": [0.1]}]
    assert_scores_as_refits(RKMSearchCV(model, grid, scoring=scoring), views, y)


def test_with_missing_views_the_best_candidate_is_scored_as_it_is_fitted():
    views, y = ref.blobs(90, spread=0.6)
    views[0][:20], views[1][70:] = np.nan, np.nan
    search = RKMSearchCV(MvRKM(sigma=2), scoring="roc_auc")
    assert_scores_as_refits(search, views, y, rtol=0.005)  # the search's stand-ins are the means of all rows
    assert len(search.cv_results_["params"]) == 1


@pytest.mark.parametrize("cv", [None, 5])
def test_folds_that_lack_a_class_are_not_averaged_in(cv):
    X, y = np.random.default_rng(0).normal(size=(200, 5)), np.arange(200) < 2
    search = RKMSearchCV(
        MvRKM(), {"lam": [1, 10]}, scoring=["balanced_accuracy", "accuracy"], refit=False, cv=cv
    )
    with pytest.warns(UserWarning, match="least populated") if cv else np.errstate():
        results = search.fit(X, y).cv_results_
    assert_allclose(results["mean_test_balanced_accuracy"], 0.5)
    assert_allclose(results["mean_test_accuracy"], 0.99)


def test_threads_do_not_change_the_sample_or_the_choice():
    views, y = ref.blobs(700, spread=0.4)
    results = []
    for threads in (1, 16):
        with dask.config.set(num_workers=threads):
            search = RKMSearchCV(MvRKM(memory="100MB", sigma=2), cv=2, refit=False).fit(views, y)
        assert search.n_rows_ == 700
        results.append(search.cv_results_["mean_test_score"])
    assert_array_equal(*results)


def test_routed_groups():
    (X, _), y = ref.blobs(90)
    with sklearn.config_context(enable_metadata_routing=True):
        search = RKMSearchCV(RKM(), {"lam": [1, 10]}, cv=GroupKFold(2))
        scores = cross_validate(search, X, y, cv=GroupKFold(2), params={"groups": np.arange(90) % 9})
    assert scores["test_score"].min() > 0.7


def test_a_class_weight_for_a_class_that_a_fold_lacks():
    views, y = ref.blobs(60)
    y[0] = 7
    search = RKMSearchCV(MvRKM(class_weight={7: 5}), {"lam": [1, 10]}, cv=CV).fit(views, y)
    assert not np.isnan([search.cv_results_[f"split{f}_test_score"] for f in range(3)]).any()


def test_a_kernel_that_refuses_the_rows_scores_nan():
    search = RKMSearchCV(MvRKM(), {"kernel": ["chi2", "rbf"]}).fit(*ref.blobs(40))
    assert np.isnan(search.cv_results_["mean_test_score"][0]) and search.best_params_ == {"kernel": "rbf"}


def test_nested_parameters():
    views, y = ref.blobs(60, spread=0.5)
    search = RKMSearchCV(MvRKM(kernel="polynomial"), {"kernel__degree": [1, 5]}, scoring="roc_auc")
    assert_scores_as_refits(search, views, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_feature_names_can_be_set_as_shap_does_and_labels_are_matched_by_index():
    (X, _), y = ref.blobs(60)
    frame, labels = (
        pd.DataFrame(X, columns=list("abcd"), index=np.arange(60) + 100),
        pd.Series(y, np.arange(60) + 100),
    )
    search = RKMSearchCV(RKM(), {"lam": [1]}, cv=3).fit(frame, labels)
    assert search.score(frame, labels.sample(frac=1, random_state=0)) == search.score(frame, labels)
    search.feature_names_in_ = None
    assert_array_equal(search.predict(X), search.predict(frame))


def test_a_search_with_one_candidate_can_name_it_without_fitting():
    for kind, expected in [(MvRKM, {"kernel": "learned"}), (TMvRKM, None)]:
        assert RKMSearchCV(kind()).only_choice() == expected
