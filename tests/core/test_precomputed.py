"""A precomputed kernel must give the model of the kernel that it was computed from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV, cross_val_predict

import dense_reference as ref
import rkmflow
from rkmflow import CIRKM, RKM, InputError, MvKPCA, MvKSC, MvRKM, RKMRegressor, RKMSearchCV, TMvRKM, Views
from rkmflow.estimator.inputs.data import Queries
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace

SIGMA = 2.0
EVERY, LABELS = ref.blobs(160)
TRAIN, NEW, Y = [view[:120] for view in EVERY], [view[120:] for view in EVERY], LABELS[:120]


def kernels(rows, columns=TRAIN):
    return [ref.summed([x], [z], SIGMA) for x, z in zip(rows, columns, strict=True)]


def values(model, X):
    return next(
        getattr(model, name) for name in ("decision_function", "transform", "predict") if hasattr(model, name)
    )(X)


@pytest.mark.parametrize(
    "kind, params",
    [
        (MvRKM, {}),
        (MvRKM, {"solver": "cg", "tol": 1e-10}),
        (MvRKM, {"solver": "nystrom", "n_centres": 25, "tol": 1e-10}),
        (MvRKM, {"view_weights": "auto", "weighting": "class_informed", "probability": True}),
        (TMvRKM, {}),
        (RKMRegressor, {}),
        (MvKPCA, {}),
        (MvKSC, {"n_clusters": 2, "n_neighbors": 20, "n_centres": 80}),
    ],
    ids=str,
)
@pytest.mark.parametrize("kernel", ["precomputed", ["rbf", "precomputed"]], ids=["all", "some"])
def test_every_model_and_solver_through_a_file(kind, params, kernel, tmp_path):
    def given(rows):
        return kernels(rows) if kernel == "precomputed" else [rows[0], kernels(rows)[1]]

    y = TRAIN[0][:, 0] if kind is RKMRegressor else Y
    expected = values(kind(sigma=SIGMA, **params).fit(TRAIN, y), NEW)
    kind(kernel=kernel, sigma=SIGMA, **params).fit(given(TRAIN), y).save(tmp_path / "model.rkm")
    assert_allclose(values(rkmflow.load(tmp_path / "model.rkm"), given(NEW)), expected, atol=1e-6)


@pytest.mark.parametrize("form", ["float32", "sparse", "on disk"])
def test_forms_of_the_matrix_with_dropped_rows(form, tmp_path):
    weights = np.arange(120) % 3
    expected = CIRKM(sigma=SIGMA).fit(TRAIN[0], Y, weights).decision_function(NEW[0])
    K, new = kernels(TRAIN)[0], kernels(NEW)[0]
    np.save(tmp_path / "K.npy", K)
    K = {"float32": np.float32, "sparse": sparse.csr_array}.get(
        form, lambda _: np.load(tmp_path / "K.npy", "r")
    )(K)
    assert_allclose(
        CIRKM(kernel="precomputed").fit(K, Y, weights).decision_function(new), expected, atol=1e-5
    )


def test_scikit_learns_folds():
    def predicted(model, X):
        return cross_val_predict(model, X, Y, cv=3, method="decision_function")

    K, expected = kernels(TRAIN), predicted(MvRKM(sigma=SIGMA), Views(TRAIN))
    assert_allclose(predicted(MvRKM(kernel="precomputed"), sum(K)), expected, atol=1e-8)
    assert_allclose(predicted(MvRKM(kernel="precomputed"), Views(K)), expected, atol=1e-8)
    assert_allclose(predicted(MvRKM(kernel=["precomputed"] * 2), Views(K)), expected, atol=1e-8)
    mixed = MvRKM(kernel=["rbf", "precomputed"], sigma=SIGMA)
    assert_allclose(predicted(mixed, Views([TRAIN[0], K[1]])), expected, atol=1e-8)


def test_searches_score_as_on_the_features():
    grid = {"lam": [0.01, 1.0, 100.0]}
    folds = list(rkmflow.rows.folds.make_folds(np.unique(Y, return_inverse=True)[1], 3, 0))
    expected = GridSearchCV(TMvRKM(sigma=SIGMA), grid, cv=folds).fit(Views(TRAIN), Y)
    for search in (GridSearchCV, RKMSearchCV):
        found = search(TMvRKM(kernel="precomputed"), grid, cv=folds).fit(Views(kernels(TRAIN)), Y)
        assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_the_default_search_learns_view_weights_at_any_scale():
    noise = np.random.default_rng(0).normal(size=(160, 30))
    useful, useless = sum(kernels(EVERY)), 1e6 * noise @ noise[:120].T
    search = RKMSearchCV(MvRKM(kernel="precomputed")).fit([useful[:120], useless[:120]], Y)
    weights = search.best_estimator_.view_weights_
    assert weights[0] * useful.trace() > 5 * weights[1] * useless.trace()
    alone = MvRKM(kernel="precomputed").fit(useful[:120], Y).score(useful[120:], LABELS[120:])
    assert search.score([useful[120:], useless[120:]], LABELS[120:]) >= alone - 0.05


@pytest.mark.parametrize("kind", [MvKPCA, MvRKM, TMvRKM])
def test_a_fitted_model_is_small_and_can_do_without_a_view(kind):
    model = kind(kernel="precomputed").fit(kernels(TRAIN), Y)
    assert all(support.rows.widths == [2, 2] for support in model.supports_)
    expected = values(kind(sigma=SIGMA).fit(TRAIN, Y), [NEW[0], None])
    assert_allclose(values(model, [kernels(NEW)[0], None]), expected, atol=1e-8)


def test_a_run_splits_the_matrix_and_predicts_from_all_its_columns(tmp_path):
    paths = [tmp_path / f"{name}.npy" for name in ("first", "second", "labels")]
    for path, array in zip(paths, [*kernels(TRAIN), Y], strict=True):
        np.save(path, array)
    settings = {"labels": str(paths[2]), "search": "none", "importance": False}
    run = rkmflow.train(list(map(str, paths[:2])), model=MvRKM(kernel="precomputed"), **settings)
    for path, view in zip(paths, TRAIN, strict=False):
        np.save(path, view)
    twin = rkmflow.train(list(map(str, paths[:2])), model=MvRKM(sigma=SIGMA), scaling="none", **settings)
    assert run.results["accuracy"] == twin.results["accuracy"]
    assert_allclose(run.model.decision_function(kernels(NEW)), twin.model.decision_function(NEW), atol=1e-8)


def test_samples_that_lack_one_kernel():
    K, new, lacking = kernels(TRAIN), kernels(NEW), np.arange(120) % 4 == 0
    K[1][:, lacking], new[1][:, lacking] = 0, 0
    K[1][lacking], new[1][::3] = np.nan, np.nan
    model = MvRKM(kernel="precomputed").fit(K, Y)
    alone = MvRKM(sigma=SIGMA, view_weights=[2]).fit(TRAIN[1][~lacking], Y[~lacking])
    found = model.view_models_[1].fitted_.values(
        Queries(RowStore.of(kernels(NEW)[1:]), Workspace.open("auto"))
    )
    assert_allclose(found, alone.decision_function(NEW[1]), atol=1e-8)
    assert np.isfinite(model.decision_function(new)).all()


def test_matrices_that_are_no_kernels_are_refused():
    K, model = kernels(TRAIN)[0], MvRKM(kernel="precomputed")
    for X, message in [
        (TRAIN[0], "must be a square matrix"),
        (K[:, ::-1], "not symmetric"),
        (cdist(TRAIN[0], TRAIN[0]), "may hold distances"),
        (K - 0.5 * np.eye(120), "negative eigenvalues"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(X, Y)
    with pytest.raises(InputError, match="joins the views"):
        RKM(kernel="precomputed").fit([K, K], Y)
    with pytest.raises(InputError, match="expecting 120"):
        model.fit(K, Y).predict(K[:, :100])
    model.fit(K.round(3), Y)
