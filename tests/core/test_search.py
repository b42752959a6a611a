import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import dense_reference as ref
import rkmflow
from rkmflow import RKM, BorderedClassifier, BorderedSystem, InputError, MvRKM, RKMSearchCV, TMvRKM, Views
from rkmflow.search import fast, refit, strategies
from rkmflow.solvers import path

GRID = {"eta": [0.1, 10], "lam": [0.1, 10], "sigma": [1.0, "scale"]}
CV = StratifiedKFold(3, shuffle=True, random_state=0)
HINGE = make_scorer(hinge_loss, response_method="decision_function", greater_is_better=False)


@pytest.fixture
def no_refits(monkeypatch):
    monkeypatch.setattr(refit.Refits, "scores", lambda *_: pytest.fail("the fast path was not taken"))


def assert_same_as_grid_search(model, grid, views, y, scoring=None, cv=CV, **fit):
    ours = RKMSearchCV(model, grid, cv=cv, scoring=scoring).fit(views, y, **fit)
    theirs = GridSearchCV(model, grid, cv=cv, scoring=scoring).fit(Views(views), y, **fit)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("split0_test_score", "split1_test_score", "split2_test_score", "mean_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], rtol=1e-6)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.fixture(autouse=True)
def reduction_for_small_grids(monkeypatch):
    monkeypatch.setattr(path, "FEW", 1)


@pytest.mark.parametrize("few", [0, 5])
@pytest.mark.parametrize("n", [1, 2, 40])
def test_path_matches_separate_solves(n, few, monkeypatch):
    monkeypatch.setattr(path, "FEW", few)
    random = np.random.default_rng(n)
    X, w = random.normal(size=(n, 3)), random.uniform(0.1, 2, n)
    K, targets = ref.kernel("rbf", X, X, 1), random.normal(size=(n, 2))
    systems = [
        BorderedSystem(targets, 1e-3, [0, 2]),
        BorderedSystem(X[:, 0], 5),
        BorderedSystem(targets, 1, 3),
    ]
    alpha, beta = path.solve_path(K, w, systems)
    columns = [(s.rho, s.targets[:, k], s.total[k]) for s in systems for k in range(s.width)]
    for c, (rho, r, t) in enumerate(columns):
        assert_allclose(
            np.append(alpha[:, c], beta[c]), np.append(*ref.bordered(K + np.diag(rho / w), r, t)), atol=1e-7
        )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["RKM", "CIRKM", "MvRKM", "TMvRKM"])
def test_fold_scores_equal_refits(name, classes, no_refits):
    views, y = ref.blobs(90, classes=classes, spread=0.6)
    weights = np.random.default_rng(0).integers(0, 4, 90)
    model = getattr(rkmflow, name)(weighting="class_informed", class_weight="balanced")
    assert_same_as_grid_search(model, GRID, views, y, sample_weight=weights)


@pytest.mark.parametrize("scoring", ["roc_auc", "f1_macro", HINGE])
def test_other_metrics(scoring, no_refits):
    assert_same_as_grid_search(TMvRKM(), GRID | {"sigma": [2]}, *ref.blobs(80, spread=0.5), scoring=scoring)


def test_shared_distances_and_learned_view_weights_stay_inside_folds(no_refits):
    views, y = ref.blobs(80, widths=(400, 300), spread=0.12)
    model = MvRKM(view_weights="auto", kernel=["rbf", "laplacian"])
    assert_same_as_grid_search(model, {"sigma_factor": [0.5, 2], "lam": [0.1, 1]}, views, y, scoring=HINGE)


class Shrunk(BorderedClassifier):
    """A stranger's model, with a parameter of its own in the targets."""

    shrink: float = 1.0

    def systems(self, problem):
        yield BorderedSystem(
            problem.signs() + self.shrink * (problem.kernel @ problem.signs()) / 50, self.rho
        )


def test_third_party_model_and_groups(no_refits):
    views, y = ref.blobs(90, spread=0.5)
    grid = {"shrink": [0, 1, 5], "lam": [0.1, 1]}
    assert_same_as_grid_search(Shrunk(), grid, views, y, HINGE, GroupKFold(3), groups=np.arange(90) // 6)


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (MvRKM(solver="nystrom", n_centres=10), None),
        (MvRKM(probability=True), "neg_log_loss"),
        (MvRKM(), lambda model, X, y: model.decision_function(X) @ y),
    ],
)
def test_refits_serve_the_rest(model, scoring):
    assert_same_as_grid_search(model, {"lam": [0.1, 1]}, *ref.blobs(80, spread=0.5), scoring=scoring)


def test_refits_when_the_fast_path_would_not_fit(monkeypatch):
    monkeypatch.setattr(fast.FastPath, "scores", lambda *_: pytest.fail("the budget was ignored"))
    assert_same_as_grid_search(MvRKM(memory="16MB"), {"lam": [0.1, 10]}, *ref.blobs(900, spread=0.5))


@parametrize_with_checks([RKMSearchCV(MvRKM(), {"lam": [1, 10]})])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_groups_are_honoured_by_default():
    """Each row has twins in its group and a random label: only a leak can score well."""
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    X, y = random.normal(size=(60, 5))[groups], random.integers(0, 2, 60)[groups]
    search = RKMSearchCV(RKM(), {"sigma": [0.3]})
    assert search.fit(X, y, groups=np.arange(240)).best_score_ > 0.95
    assert search.fit(X, y).best_score_ < 0.75  # the copies are found
    X = X + random.normal(0, 0.01, X.shape)
    assert search.fit(X, y).best_score_ > 0.95
    assert search.fit(X, y, groups=groups).best_score_ < 0.75


def test_ties_go_to_the_smoother_model():
    views, y = ref.blobs(60, spread=30)
    search = RKMSearchCV(MvRKM(), {"lam": [0.01, 1, 0.1], "sigma_factor": [1, 2, 0.5]}).fit(views, y)
    assert (search.cv_results_["mean_test_score"] == 1).all()
    assert search.best_params_ == {"lam": 1, "sigma_factor": 2}


def test_paper_grid_and_fixed_parameters():
    views, y = ref.blobs(40)
    assert len(RKMSearchCV(TMvRKM(), "paper").fit(views, y).cv_results_["params"]) == 1331
    search = RKMSearchCV(TMvRKM(sigma=3, lam=0.5), fixed=["balanced"]).fit(views, y)
    assert set(search.best_params_) == {"eta"}
    assert (search.best_estimator_.sigma_, search.best_estimator_.lam) == ([3, 3], 0.5)


def test_range_extends_when_the_best_is_on_its_edge():
    X = np.random.default_rng(0).uniform(0, 1, (300, 1))
    y = np.sin(30 * X[:, 0]) > 0
    search = RKMSearchCV(RKM(), "grid", fixed=["eta", "lam"]).fit(X, y)
    assert search.best_params_["sigma_factor"] < 0.2 and search.best_score_ > 0.9


def test_large_data_is_subsampled_but_refitted_whole(monkeypatch):
    monkeypatch.setattr(strategies, "FULL_ROWS", 200)
    views, y = ref.blobs(700)
    y[0] = 7
    search = RKMSearchCV(TMvRKM(), "grid").fit(views, y)
    assert len(search.cv_results_["params"]) > 200 and search.n_rows_ < 250
    assert len(search.best_estimator_.weights_) == 700
    assert_array_equal(search.classes_, [0, 1, 7])


def test_halving_ends_on_all_rows_with_a_good_candidate():
    views, y = ref.blobs(640, spread=0.5)
    grid = {"sigma": [0.01, 0.1, 1, 3, 10], "lam": [1e-4, 0.01, 1, 100, 1e4]}
    full, halved = (RKMSearchCV(MvRKM(), grid, halving=h).fit(views, y) for h in (False, True))
    assert len(halved.cv_results_["params"]) < 7 and halved.n_rows_ == 640
    assert halved.best_score_ > full.best_score_ - 0.02


def test_several_metrics_in_a_pipeline():
    [X], y = ref.blobs(widths=[5])
    search = RKMSearchCV(MvRKM(views=[3, 2]), GRID, scoring=["accuracy", "roc_auc"], refit="roc_auc")
    assert make_pipeline(StandardScaler(), search).fit(X, y).score(X, y) > 0.9
    assert search.best_score_ == pytest.approx(search.cv_results_["mean_test_roc_auc"].max())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"sgima": [1]}}, "Did you mean 'sigma'"),
        ({"param_grid": {"lam": [1, -1]}}, "lam=-1"),
        ({"param_grid": "best"}, "param_grid"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"scoring": "neg_log_loss"}, "needs probabilities"),
        ({"scoring": "f1", "param_grid": {"lam": [1]}}, "does not suit these labels"),
        ({"cv": 500}, "cv=500"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        RKMSearchCV(MvRKM(), **options).fit(*ref.blobs(40, classes=3))


def test_a_numpy_count_of_folds_keeps_groups_apart():
    (X, _), y = ref.blobs(spread=0.3)
    groups = np.arange(len(y)) // 10
    plain, numpy = (RKMSearchCV(RKM(), GRID, cv=cv).fit(X, y, groups=groups) for cv in (3, np.int64(3)))
    assert_array_equal(numpy.cv_results_["split0_test_score"], plain.cv_results_["split0_test_score"])


def test_without_a_refit_no_earlier_model_remains():
    views, y = ref.blobs()
    search = RKMSearchCV(MvRKM(), GRID).fit(views, y)
    assert not hasattr(search.set_params(refit=False).fit(views, 1 - y), "best_estimator_")


def test_a_grid_of_seeds_is_refused_since_candidates_share_one():
    with pytest.raises(InputError, match="cannot vary 'random_state'"):
        RKMSearchCV(RKM(), {"random_state": [0, 1]}).fit(*ref.blobs())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scoring", ["precision_macro", "top_k_accuracy"])
def test_metrics_do_not_warn_for_each_poor_candidate(scoring):
    views, y = ref.blobs(classes=3)
    search = RKMSearchCV(MvRKM(), {"sigma": [1e-3, 3]}, scoring=scoring).fit(views, y)
    assert search.best_params_ == {"sigma": 3}


def test_the_search_knows_its_feature_names():
    (X, _), y = ref.blobs()
    search = RKMSearchCV(RKM(), {"lam": [1]})
    assert list(search.fit(pd.DataFrame(X, columns=list("abcd")), y).feature_names_in_) == list("abcd")
    assert not hasattr(search.fit(X, y), "feature_names_in_")


def test_one_large_fold_rules_out_most_candidates_that_need_fits_of_their_own(monkeypatch):
    monkeypatch.setattr(strategies, "THREE_FOLD_ROWS", 100)
    views, y = ref.blobs(300, spread=0.6)
    screened, whole = (RKMSearchCV(rkmflow.SVC(sigma=3), cv=cv).fit(views, y) for cv in (None, 3))
    assert len(screened.cv_results_["params"]) == 2 and screened.n_splits_ == 2
    assert len(whole.cv_results_["params"]) >= 5 and int(screened.description_.split()[0]) >= 5
    assert screened.score(views, y) > whole.score(views, y) - 0.03
