import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import dense_reference as ref
import rkmflow
from rkmflow import RKM, InputError, MvRKM, RKMRegressor, TMvRKM, from_sklearn
from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.missing_views import numbers as blend


def with_gaps(views, chance, seed=0):
    random = np.random.default_rng(seed)
    absent = random.random((len(views[0]), len(views))) < chance
    absent[absent.all(axis=1), 0] = False
    return [np.where(absent[:, [v]], np.nan, view) for v, view in enumerate(views)]


def halves(views, at):
    return [view[:at] for view in views], [view[at:] for view in views]


def rings(n, seed=0):
    """In every view the class is the distance from the mean, so a mean passes for the inner class."""
    random = np.random.default_rng(seed)
    y = random.integers(0, 2, n)
    return [random.normal(size=(n, 4)) * (1 + y[:, None]) for _ in range(3)], y


@pytest.mark.parametrize("model", [MvRKM(), RKM(), TMvRKM(balanced=True)], ids=repr)
def test_gaps_cost_less_than_filling_with_means(model):
    views, y = rings(1500)
    train, test = halves(with_gaps(views, 0.4), 300)
    filled = [[np.nan_to_num(view) for view in side] for side in (train, test)]
    by_means = model.fit(filled[0], y[:300]).score(filled[1], y[300:])
    assert model.fit(train, y[:300]).score(test, y[300:]) > by_means + 0.02


def test_any_model_takes_gaps_and_is_calibrated_on_them():
    views, y = ref.blobs(900, classes=3, spread=0.7)
    train, test = halves(with_gaps(views, 0.3), 300)
    model = from_sklearn(LogisticRegression)(probability="auto").fit(train, y[:300])
    p = model.predict_proba(test)
    assert p.max(axis=1).mean() == pytest.approx(model.score(test, y[300:]), abs=0.06)
    assert log_loss(y[300:], p) < 0.9 * np.log(3)


def test_a_model_with_probabilities_of_its_own_is_calibrated_once_blended():
    views, y = ref.blobs(900, spread=0.7)
    train, test = halves(with_gaps(views, 0.3), 300)
    model = rkmflow.plugins().get("model", "logistic")(probability="auto").fit(train, y[:300])
    assert model.predict_proba(test).max(axis=1).mean() == pytest.approx(model.score(test, y[300:]), abs=0.05)


def test_a_few_gaps_in_a_narrow_view_do_not_lose_an_interaction():
    random = np.random.default_rng(0)
    wide, narrow = random.normal(size=(1000, 3)), random.normal(size=(1000, 1))
    y = wide[:, 0] * narrow[:, 0] > 0
    train, test = halves([wide, narrow], 400)
    complete = RKM().fit(train, y[:400]).score(test, y[400:])
    train[1] = np.where(np.arange(400)[:, None] % 50, train[1], np.nan)
    assert RKM().fit(train, y[:400]).score(test, y[400:]) > complete - 0.01 > 0.85


def test_complete_rows_give_the_plain_model_which_still_predicts_without_a_view():
    views, y = rings(1200)
    train, test = halves(views, 300)
    model = MvRKM().fit(dict(zip("abc", train, strict=True)), y[:300])
    assert model.view_models_ is None
    left_out = model.decision_function({"a": test[0], "c": test[2]})
    assert_allclose(model.decision_function([test[0], None, test[2]]), left_out)
    # The twin: the missing view's term is averaged over the training rows.
    shares, bias = model.view_shares(test)
    expected = shares[:, [0, 2]].sum(axis=1) + bias + model.view_shares(train).shares[:, 1].mean()
    assert_allclose(left_out, expected, atol=0.05)
    mixed = [test[0], np.where(np.arange(900)[:, None] % 2, np.nan, test[1]), test[2]]
    both = np.where(np.arange(900) % 2, left_out, model.decision_function(test))
    assert_allclose(model.decision_function(mixed), both, atol=1e-9)


def test_sparse_gaps_a_class_that_lacks_a_view_and_saving(tmp_path):
    views, y = ref.blobs(classes=3)
    views[1][y == 2] = np.nan
    model = MvRKM().fit(views, y)
    assert model.score(views, y) > 0.9
    given = [sparse.csr_array(view) for view in views]
    MvRKM().fit(given, y).save(tmp_path / "model.rkm")
    assert rkmflow.load(tmp_path / "model.rkm").score(given, y) > 0.9


def test_a_regressor_sums_views_that_add_and_averages_views_that_repeat():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 400, 1))
    gappy = with_gaps([a, a + 0.01 * b, b], 0.3)
    model = RKMRegressor(lam=0.1).fit(gappy, 100 + (a + b)[:, 0])
    one = np.ones((1, 1))
    for views, expected in [([one, one, one], 102), ([one, None, one], 102), ([one, one, None], 101)]:
        assert model.predict(views) == pytest.approx(expected, abs=0.15)


def test_the_blend_is_nonnegative_least_squares(monkeypatch):
    monkeypatch.setattr(blend, "RIDGE", 1e-9)
    random = np.random.default_rng(0)
    values = random.normal(size=(3, 50))
    y = 5 + values[0] + 2 * values[1] - values[2]
    data = RKMRegressor().read_training([np.zeros((50, 1))] * 2, y)
    members = [HeldOut(np.arange(50), own) for own in values]
    found, _ = blend.weigh_numbers(data, np.arange(50), members, multiplies=False)
    expected = nnls((values - values.mean(axis=1, keepdims=True)).T, y - y.mean())[0]
    assert_allclose(blend.row_weights(found, np.ones((1, 2), bool))[0], expected, atol=1e-7)


def test_copies_of_a_view_count_once_and_independent_views_add_up():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 900)
    a, b, c = random.normal(size=(3, 900, 1)) + y[:, None] - 0.5  # a value is its own log odds
    ends = np.array([[-0.5], [0.5]])
    for views, together in [([a, b, c], 3), ([a, a, a], 1)]:
        model = MvRKM(kernel="linear").fit(with_gaps(views, 0.4), y)
        assert np.diff(model.decision_function([ends, None, None])) == pytest.approx(1, rel=0.3)
        assert np.diff(model.decision_function([ends, ends, ends])) == pytest.approx(together, rel=0.3)


def test_gaps_that_are_no_missing_view_are_refused():
    (A, B), y = ref.blobs()
    blank = np.where(np.arange(len(y))[:, None] == 3, np.nan, 1)
    for views, message in [
        ([A * blank, B * blank], "Row 4 is NaN in every view"),
        ([A, None], "view 2 is None"),
    ]:
        with pytest.raises(InputError, match=message):
            MvRKM().fit(views, y)
