"""The two-view baselines against known values, and against their primal problems solved by SciPy."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import LinearConstraint, minimize
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import dense_reference as ref
from rkmflow import MVLDM, SVM2K, BudgetError, Classifier, InputError, MvTPMSVM, MvTSVM, Views

MODELS = [SVM2K, MvTSVM, MvTPMSVM, MVLDM]


@pytest.mark.parametrize("solver", ["descent", "qp"])
@pytest.mark.parametrize(
    ("model", "objectives", "score"),
    [
        (SVM2K(), [9.010206], 0.184727),
        (MvTSVM(), [1.066472, 1.130583], 0.278791),
        (MvTPMSVM(), [-0.432069, -0.476483], 0.680918),
        (MVLDM(theta=2), [9.839886], 0.404075),
    ],
)
def test_known_values(model, objectives, score, solver):
    model = clone(model).set_params(sigma=2, C=1, eps=0.1, gap_tol=1e-9, dual_solver=solver)
    model.fit([ref.A, ref.B], ref.Y)
    assert model.converged_
    assert_allclose(model.objectives_, objectives, atol=1e-6)
    assert_allclose(model.decision_function(ref.QUERY), [score], atol=1e-6)


def primal(Z, H, c, y, hinge, tied, eps, r):
    """minimise u'Hu/2 + c'u + the two losses, where f_v = Z_v u_v, with a slack for each loss."""
    n, (a, b) = len(y), (z.shape[1] for z in Z)
    f_A, f_B = np.hstack([Z[0], np.zeros((n, b))]), np.hstack([np.zeros((n, a)), Z[1]])
    slack = np.eye(3 * n).reshape(3, n, -1)
    rows = [(y[:, None] * f_A, 0, r), (y[:, None] * f_B, 1, r), (f_A - f_B, 2, -eps), (f_B - f_A, 2, -eps)]
    linear = np.concatenate([c, hinge, hinge, tied])
    result = minimize(
        lambda x: x[: a + b] @ H @ x[: a + b] / 2 + linear @ x,
        np.append(np.zeros(a + b), np.ones(3 * n)),
        jac=lambda x: linear + np.append(H @ x[: a + b], np.zeros(3 * n)),
        bounds=[(None, None)] * (a + b) + [(0, None)] * (3 * n),
        constraints=[LinearConstraint(np.hstack([f, slack[s]]), low) for f, s, low in rows],
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    return result.fun, (result.x[:a], result.x[a : a + b])


def from_the_primal(model, views, y, w, queries):
    """Each plane's optimum, and the decision values, from explicit features."""
    n, linear, features = len(y), model.kernel == "linear", []
    for view, query in zip(views, queries, strict=True):
        everything = np.vstack([view, query])
        k = ref.kernel(model.kernel, everything, view, model.sigma)
        if linear:
            z = everything
        elif isinstance(model, MvTSVM):
            z = k
        else:
            z = np.linalg.solve(np.linalg.cholesky(k[:n]), k.T).T
        bias = isinstance(model, SVM2K | MvTSVM) or (linear and isinstance(model, MvTPMSVM))
        features.append(np.hstack([z, np.ones((len(z), 1))]) if bias else z)
    Z, Q = [z[:n] for z in features], [z[n:] for z in features]
    both, C, D = block_diag(*Z), model.C * w, model.D * w
    eye = np.eye(both.shape[1])
    if isinstance(model, SVM2K | MVLDM):
        H, theta = eye, getattr(model, "theta", 1)
        if isinstance(model, MVLDM):
            share = np.tile(w, 2) / (2 * w.sum())
            mean = (share * np.tile(y, 2)) @ both
            variance = both.T * share @ both - np.outer(mean, mean)
            H = np.diag(np.repeat([1, theta], [z.shape[1] for z in Z]))
            H = H + 2 * model.lam1 * variance - 2 * model.lam2 * np.outer(mean, mean)
        value, u = primal(Z, H, 0 * eye[0], y, C, D, model.eps, 1)
        return [value], (Q[0] @ u[0] + theta * Q[1] @ u[1]) / 2
    values, distances = [], []
    for side in (1, -1):
        own = y == side
        if isinstance(model, MvTSVM):
            H = both.T * np.tile(w * own, 2) @ both + model.rho * eye
            value, u = primal(Z, H, 0 * eye[0], y, C * ~own, D * own, model.eps, 1)
        else:
            c = side * model.C1 * np.tile(w * ~own, 2) @ both
            value, u = primal(Z, eye, c, y, C * own, D * own, model.eps, 0)
        norms = [np.linalg.norm(x[:-1] if isinstance(model, MvTSVM) else x) for x in u]
        values.append(value)
        distances.append(sum(abs(q @ x) / norm for q, x, norm in zip(Q, u, norms, strict=True)))
    return values, distances[1] - distances[0]


@pytest.mark.parametrize(
    ("kernel", "C", "D", "eps"), [("rbf", 1, 1, 0.1), ("rbf", 8, 0.3, 0), ("linear", 0.5, 2, 0.3)]
)
@pytest.mark.parametrize(
    "model", [SVM2K(), MvTSVM(rho=0.3), MvTPMSVM(C1=0.4), MVLDM(lam1=2, lam2=0.1, theta=1.5)]
)
def test_the_dual_solves_the_weighted_primal(model, kernel, C, D, eps):
    views, y = ref.blobs(26, widths=(3, 2), spread=0.7)
    views, queries, y = [v[:18] for v in views], [v[18:] for v in views], 2.0 * y[:18] - 1
    w = np.random.default_rng(1).uniform(0.3, 2, len(y))
    model = clone(model).set_params(kernel=kernel, sigma=1.5, C=C, D=D, eps=eps, gap_tol=1e-10)
    model.set_params(dual_solver="descent", max_passes=10**6).fit(views, y, w)
    objectives, decisions = from_the_primal(model, views, y, w, queries)
    assert_allclose(model.objectives_, objectives, rtol=1e-6)
    assert_allclose(model.decision_function(queries), decisions, atol=2e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", MODELS)
def test_descent_reaches_the_library_within_its_gap(model, seed):
    random = np.random.default_rng(seed)
    views, y = ref.blobs(70, seed=seed)
    settings = {"C": 2.0 ** random.integers(-5, 6), "sigma": 2.0 ** random.integers(-2, 3)}
    ours, theirs = (model(dual_solver=name, **settings).fit(views, y) for name in ("descent", "qp"))
    assert ours.converged_
    assert_allclose(ours.objectives_, theirs.objectives_, rtol=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_more_classes_vote_in_pairs(model):
    views, y = ref.blobs(80, classes=4)
    votes = np.zeros((len(y), 4))
    for pair in combinations(range(4), 2):
        rows = np.isin(y, pair)
        votes[np.arange(len(y)), model(sigma=2).fit([v[rows] for v in views], y[rows]).predict(views)] += 1
    assert_allclose(model(sigma=2).fit(views, y).decision_function(views).round(), votes)


def test_a_stall_falls_back_on_the_library_or_warns():
    views, y = ref.blobs(60)
    assert SVM2K(max_passes=1).fit(views, y).converged_
    for model, n in ((SVM2K(max_passes=1, dual_solver="descent"), 60), (SVM2K(max_passes=1), 400)):
        with pytest.warns(ConvergenceWarning, match="max_passes"):
            assert not model.fit(*ref.blobs(n)).converged_


@pytest.mark.parametrize("model", MODELS)
def test_refusals_name_a_model_that_can(model):
    for widths in ((3,), (3, 3, 3)):
        with pytest.raises(InputError, match=r"exactly two views.*TMvRKM"):
            model().fit(*ref.blobs(30, widths))
    with pytest.raises(BudgetError, match=r"memory=.*TMvRKM"):
        model(memory="50MB").fit(*ref.blobs(3000))


@pytest.mark.parametrize("model", MODELS)
def test_memory_stays_within_what_is_asked_for(model):
    views, y = ref.blobs(700)
    model().fit(views, y)  # compiles the loops that this size needs
    asked = model()._check_size(model().read_training(views, y))
    tracemalloc.start()
    fitted = model().fit(views, y)
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert fitted.converged_ and asked / 2 < peak < asked
    assert left < 8 * len(y) ** 2 / 10  # no matrix outlives the fit


def test_mvldm_refuses_an_unbounded_objective():
    with pytest.raises(InputError, match="Lower lam2"):
        MVLDM(lam2=1e4).fit(*ref.blobs())


@pytest.mark.parametrize("model", MODELS)
def test_work_is_reused_only_while_it_is_valid(model):
    views, y = ref.blobs(50)
    model = model()
    data = model.read_training(views, y)
    changes = [{}, {"C": 0.5}, {"sigma": 1}, {"class_weight": "balanced"}, {"weighting": "class_informed"}]
    changes += [{name: 0.5} for name in ("rho", "C1", "lam1", "lam2", "theta") if hasattr(model, name)]
    for change in changes:
        reusing = model.set_params(**change).fit_data(data).decision_function(views)
        fresh = clone(model).fit(views, y)
        assert_allclose(reusing, fresh.decision_function(views))
        model.fit_data(data)  # the fresh fit displaced what was kept


class _TwoViews:
    """scikit-learn's checks give one matrix of any width, which stands here for both views."""

    def read_training(self, X, y, sample_weight=None):
        data = Classifier.read_training(self, X, y, sample_weight)
        return replace(data, rows=type(data.rows)(data.rows.views * 2))

    def decide(self, views):
        return super().decide(views * 2)


class OneSVM2K(_TwoViews, SVM2K): ...


class OneMvTSVM(_TwoViews, MvTSVM): ...


class OneMvTPMSVM(_TwoViews, MvTPMSVM): ...


class OneMVLDM(_TwoViews, MVLDM): ...


def _exempt(model):
    reason = "the dual is solved only to gap_tol, and MvTSVM gains a feature for each repeated row"
    exempt = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    if isinstance(model, MvTPMSVM):
        exempt["check_class_weight_classifiers"] = "dividing by |w| cancels the scale of a class's weights"
    return exempt


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([OneSVM2K(), OneMvTSVM(), OneMvTPMSVM(), OneMVLDM()], expected_failed_checks=_exempt)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_views_can_be_widths_or_a_views_object():
    views, y = ref.blobs()
    expected = SVM2K().fit(Views(views), y).decision_function(views)
    assert_allclose(
        SVM2K(views=[4, 3]).fit(np.hstack(views), y).decision_function(np.hstack(views)), expected
    )


def test_heavy_libraries_load_only_when_used():
    heavy = {"numba", "piqp", "skops", "sklearn.svm", "sklearn.cluster"}
    code = f"import sys, rkmflow; rkmflow.SVM2K(); rkmflow.Robust(); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
