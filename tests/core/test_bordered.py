"""What every bordered model inherits: leave-one-out values, coefficients, and many or rare classes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import dense_reference as ref
from rkmflow import BorderedClassifier, BorderedSystem, BudgetError, MvRKM, RKMRegressor, TMvRKM
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.nystrom import covering_sample
from rkmflow.solvers.solve import Attempt


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("model", "classes"), [(MvRKM, 2), (MvRKM, 3), (RKMRegressor, 5)])
def test_leave_one_out_equals_refitting(model, classes, grouped):
    views, y = ref.blobs(36, classes=classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, 36)
    groups = np.arange(36) // (3 if grouped else 1)
    fitted = model(sigma=2, lam=0.3)
    data = fitted.read_training(views, y, weights, groups)
    rows, values = fitted.fit_data(data).held_out_decisions(data)
    assert_array_equal(rows, np.arange(36))
    for group in groups[:9]:
        own = groups == group
        refit = model(sigma=2, lam=0.3).fit([view[~own] for view in views], y[~own], weights[~own])
        expected = getattr(refit, "decision_function", refit.predict)([view[own] for view in views])
        assert_allclose(values[own], expected, atol=1e-9)


class Smoothed(BorderedClassifier):
    def systems(self, problem):
        yield BorderedSystem(problem.kernel @ problem.signs(), self.rho)


@pytest.mark.parametrize("model", [TMvRKM(), Smoothed(), MvRKM(weighting="class_informed")])
def test_no_closed_form_where_a_row_shapes_the_others(model):
    data = model.read_training(*ref.blobs(40))
    assert model.fit_data(data).leave_one_out(data) is None


def test_a_lone_row_of_its_class_is_not_left_out():
    views, y = ref.blobs(40)
    model = MvRKM()
    data = model.read_training(views, np.append(y[1:], 2))
    assert model.fit_data(data).leave_one_out(data).rows.tolist() == list(range(39))


@pytest.mark.parametrize("solver", ["direct", "cg", "nystrom"])
@pytest.mark.parametrize(("model", "classes"), [(MvRKM, 2), (MvRKM, 3), (TMvRKM, 2), (RKMRegressor, 4)])
def test_a_linear_kernels_coefficients_give_its_values(model, classes, solver):
    views, y = ref.blobs(200, widths=(4, 3, 2), classes=classes)
    views[1] = views[1] + [0, 1e5, 0]
    fitted = model(kernel="linear", view_weights=[2, 0.5, 0], solver=solver).fit(views, y)
    expected = getattr(fitted, "decision_function", fitted.predict)(views)
    values = np.hstack(views) @ fitted.coef_.T + fitted.intercept_
    assert_allclose(values.reshape(expected.shape), expected, atol=1e-7)
    assert not hasattr(model().fit(views, y), "coef_") and not hasattr(model(kernel="linear"), "coef_")


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("model", [MvRKM, TMvRKM])
def test_a_linear_kernel_on_narrow_views_needs_no_square(model, as_sparse, monkeypatch):
    views, y = ref.blobs(1600, classes=3)
    views[0] = np.column_stack([views[0] + [0, 0, 0, 1e9], np.eye(2)[y % 2], np.zeros(1600)])
    given = [sparse.csr_array(view) for view in views] if as_sparse else views
    direct = model(kernel="linear", solver="direct").fit(given, y)
    monkeypatch.setattr(KernelOperator, "__init__", lambda *_: pytest.fail("an n x n operator was made"))
    fitted = model(kernel="linear").fit(given, y)
    assert_allclose(fitted.decision_function(given), direct.decision_function(given), atol=1e-5)
    assert_allclose(fitted.hidden_features_, direct.hidden_features_, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_centres_cover_every_class(seed):
    random = np.random.default_rng(seed)
    sizes = np.append(random.integers(1, 30, random.integers(1, 40)), 3000)
    strata, count = random.permutation(np.repeat(np.arange(len(sizes)), sizes)), random.integers(5, 900)
    rows = covering_sample(strata, count, seed)
    assert len(set(rows)) == len(rows) == max(count, len(sizes))
    assert (np.bincount(strata[rows]) >= np.minimum(sizes, max(1, count // 4 // len(sizes)))).all()


@pytest.mark.parametrize("model", [MvRKM, TMvRKM])
def test_nystrom_recalls_rare_far_classes(model):
    def draw(seed):
        y = np.append(np.arange(4000) % 2, np.repeat(np.arange(2, 7), 8))
        return np.random.default_rng(seed).normal(size=(len(y), 7)) + (np.eye(7) * [1, 1, *[12] * 5])[y], y

    (X, y), (queries, _) = draw(0), draw(1)
    fitted = model(solver="nystrom", n_centres=150, sigma=3, class_weight="balanced").fit(X, y)
    assert_array_equal(fitted.predict(queries[4000:]), y[4000:])


def many_classes(classes):
    random, y = np.random.default_rng(0), np.arange(3 * classes) % classes
    return random.normal(size=(classes, 8))[y] + 0.05 * random.normal(size=(len(y), 8)), y


def test_twin_planes_of_many_classes_stay_within_the_budget():
    X, y = many_classes(400)
    model = TMvRKM(memory="50MB", sigma=1, balanced=True)
    model.fit(X[:800], y[:800] % 9).predict(X)  # so that the compiler's memory is not counted
    tracemalloc.start()
    try:
        predicted, peak = model.fit(X, y).predict(X[:20]), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(predicted, y[:20])
    assert peak < 50e6


class EveryPairOften(BorderedClassifier):
    def systems(self, problem):
        for _ in range(3000):
            yield BorderedSystem(np.zeros((2, 100)), self.rho, rows=np.arange(2))


def test_a_fit_that_could_not_predict_is_refused_before_solving(monkeypatch):
    monkeypatch.setattr(Attempt, "__init__", lambda *_: pytest.fail("solving began"))
    with pytest.raises(BudgetError, match=r"Predicting with .* 300,000 functions.*memory"):
        EveryPairOften(memory="20MB").fit(*ref.blobs(40))


def test_parameters_set_after_the_fit_change_nothing():
    views, y = ref.blobs()
    model = TMvRKM(kernel="linear").fit(views, y)
    before = model.decision_function(views), model.view_shares(views).shares, model.coef_, model.intercept_
    model.set_params(eta2=50, eta=3, kernel="rbf")
    after = model.decision_function(views), model.view_shares(views).shares, model.coef_, model.intercept_
    for old, new in zip(before, after, strict=True):
        assert_array_equal(old, new)
