"""Survival: the estimates against plain loops, the fits against dense ones, and whole runs."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel

import rkmflow
from rkmflow import CoxRKM, InputError, RidgeCox, SurvivalTarget
from rkmflow.experiments.scores.intervals import assess
from rkmflow.experiments.scores.survival import BRIER_SPAN, BRIER_TIMES, SurvivalPredictions


def cohort(n=150, seed=0):
    """Three columns, of which the first two set the risk. Times are whole, so many are tied."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 3))
    risk = X[:, 0] - 0.7 * X[:, 1]
    due, leaves = np.ceil(random.exponential(10 * np.exp(-risk))), np.ceil(random.exponential(25, n))
    return X, np.column_stack([np.minimum(due, leaves), due <= leaves]), risk


def as_records(y):
    return np.rec.fromarrays([y[:, 1] == 1, y[:, 0]], names="event,time")


def plain_concordance(y, risk, weights):
    time, event = y.T
    is_later = (time[None] > time[:, None]) | ((time[None] == time[:, None]) & (event[None] == 0))
    pairs = np.outer(weights * event, weights) * is_later
    return (pairs * (1 + np.sign(risk[:, None] - risk[None])) / 2).sum() / pairs.sum()


def predictions_of(risk, y):
    hazard = SurvivalTarget.read(y).baseline_hazard(risk, np.ones(len(y)))
    return SurvivalPredictions(risk, [hazard], np.zeros(len(y), int))


@pytest.mark.parametrize("seed", range(4))
def test_concordance_and_its_influences_are_those_of_all_pairs(seed):
    _, y, risk = cohort(40 + 30 * seed, seed)
    random = np.random.default_rng(seed)
    risk, weights, direction = risk.round(1), random.uniform(0.5, 2, len(y)), random.normal(size=len(y))
    found = predictions_of(risk, y).weighted(weights).concordance(y)
    assert found.value == pytest.approx(plain_concordance(y, risk, weights))
    assert SurvivalTarget.read(y).score(risk, weights) == pytest.approx(found.value)
    moved = plain_concordance(y, risk, weights * np.exp(1e-6 * direction))
    assert found.influence @ direction == pytest.approx((moved - found.value) / 1e-6, rel=1e-3)


def test_the_brier_score_is_that_of_the_uncensored_times():
    random = np.random.default_rng(0)
    risk = random.normal(size=20_000)
    due, leaves = random.exponential(np.exp(-risk)), random.exponential(2, len(risk))
    y = np.column_stack([np.minimum(due, leaves), due <= leaves])
    times = np.linspace(*np.quantile(y[:, 0], BRIER_SPAN), BRIER_TIMES)
    true = np.mean(((due[:, None] > times) - np.exp(-np.outer(np.exp(risk), times))) ** 2)
    assert predictions_of(risk, y).integrated_brier(y).value == pytest.approx(true, rel=0.02)


def test_the_intervals_hold_the_true_scores():
    _, y, risk = cohort(20_000, seed=999)
    model = predictions_of(risk, y)
    true, held = assess([model], y), []
    for rows in np.arange(len(y)).reshape(100, -1):
        intervals = assess([model.take(rows)], y[rows])["intervals"]
        held.append([low <= true[name] <= high for name, (low, high) in intervals.items()])
    assert np.shape(held) == (100, 2) and (np.mean(held, axis=0) >= 0.88).all()


@pytest.mark.parametrize("solver", ["direct", "cg", "nystrom"])
def test_the_fit_maximises_the_penalised_partial_likelihood(solver):
    X, y, _ = cohort(70)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=1 / 8))
    features, at_risk = vectors * np.sqrt(values.clip(0)), (y[None, :, 0] >= y[:, None, 0]) * weights

    def objective(coef):
        f, events = features @ coef, weights * y[:, 1]
        totals = at_risk @ np.exp(f)
        slopes = events - np.exp(f) * ((events / totals) @ at_risk)
        return 0.25 * coef @ coef - events @ (f - np.log(totals)), 0.5 * coef - features.T @ slopes

    risk = features @ minimize(objective, np.zeros(len(y)), jac=True, tol=1e-9).x
    model = CoxRKM(sigma=2, lam=0.5, solver=solver).fit(X, y, weights)
    assert model.converged_
    np.testing.assert_allclose(model.predict(X), risk - np.average(risk, weights=weights), atol=1e-3)


@pytest.mark.parametrize("model", [CoxRKM(kernel="linear", lam=1e-4), RidgeCox(C=1e4)], ids=repr)
def test_a_linear_model_is_scikit_survivals(model):
    linear_model = pytest.importorskip("sksurv.linear_model")
    X, y, _ = cohort()
    peer = linear_model.CoxPHSurvivalAnalysis(alpha=1e-4).fit(X, as_records(y))
    model.fit(X, as_records(y))
    np.testing.assert_allclose(model.coef_[0], peer.coef_, atol=1e-3)
    curves = [curve([2, 8, 20]) for curve in peer.predict_survival_function(X[:5])]
    np.testing.assert_allclose(model.predict_survival(X[:5], [2, 8, 20]), curves, atol=1e-3)
    assert model.score(X, y) == pytest.approx(peer.score(X, as_records(y)), abs=1e-3)


def test_the_two_linear_models_agree():
    X, y, _ = cohort()
    kernel, ridge = CoxRKM(kernel="linear", lam=5).fit(X, y), RidgeCox(C=0.2).fit(X, y)
    np.testing.assert_allclose(kernel.predict_survival(X), ridge.predict_survival(X), atol=1e-3)


def test_events_are_taken_as_they_are_written():
    X, y, _ = cohort(40)
    time, event = y[:, 0], y[:, 1] == 1
    status = np.where(event, "1:DECEASED", "0:LIVING")
    expected = RidgeCox().fit(X, y).predict(X)
    for form in (
        as_records(y),
        pd.DataFrame({"t": time, "e": event}),
        pd.DataFrame({"e": status, "t": time}),
    ):
        np.testing.assert_array_equal(RidgeCox().fit(X, form).predict(X), expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[3, 1], [-2, 0], [4, 1]], "time in row 2 of y is -2"),
        ([[3, 1], [np.nan, 0], [4, 1]], "time in row 2 of y is nan"),
        ([[3, 0], [2, 0], [4, 0]], "None of the 3 rows has an event"),
        ([[3, 1], [2, 2], [4, 2]], "events in y are 1, 2"),
        ([3, 2, 4], "two columns"),
    ],
)
def test_bad_outcomes_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        CoxRKM().fit(np.eye(3), y)


def test_curves_stay_true_when_a_view_is_missing():
    X, y, _ = cohort(1800)
    views = [X[:, :1].copy(), X[:, 1:].copy()]
    views[1][::3] = np.nan
    model = CoxRKM(kernel="linear").fit([view[:600] for view in views], y[:600])
    assert model.score([view[600:] for view in views], y[600:]) > 0.73
    truth = np.exp(-0.5 * np.exp(X[600:, 0] - 0.7 * X[600:, 1]))
    for second in (X[600:, 1:], None):
        curve = model.predict_survival([X[600:, :1], second], times=5)[:, 0]
        assert abs(np.mean(curve - truth)) < 0.04


def test_a_run_scores_explains_and_saves(tmp_path):
    X, y, _ = cohort(300)
    table = pd.DataFrame(X, columns=["stage", "dose", "noise"]).assign(
        OS_MONTHS=y[:, 0], OS_STATUS=np.where(y[:, 1], "1:DECEASED", "0:LIVING")
    )
    run = rkmflow.train(table, label=["OS_MONTHS", "OS_STATUS"], reasons=1, folder=tmp_path)
    results = run.results
    assert (results["task"], results["model"], results["metric"]) == ("survival", "cox_rkm", "concordance")
    assert results["intervals"]["concordance"][0] > results["baseline"]["concordance"] == 0.5
    assert results["integrated_brier"] < results["baseline"]["integrated_brier"]
    assert list(results["importance"])[:2] == ["stage", "dose"]
    assert {"risk", "median_time", "time", "event", "reason_1"} <= set(run.predictions)
    assert "high risk: " in (tmp_path / "report.html").read_text("utf-8")
    model, new = rkmflow.load(tmp_path / "model.rkm"), table.iloc[run.predictions.row, :3]
    np.testing.assert_allclose(model.predict(new), run.predictions.risk, atol=1e-9)
    first = run.predictions.median_time.dropna().index[0]
    median = run.predictions.median_time[first]
    before, after = model.predict_survival(new.iloc[[first]], [median - 0.5, median])[0]
    assert before > 0.5 >= after


def test_a_comparison_takes_the_models_of_survival():
    X, y, _ = cohort()
    table = pd.DataFrame(X, columns=list("abc")).assign(time=y[:, 0], event=y[:, 1])
    found = rkmflow.compare("auto", [table], label=["time", "event"], splits=1)
    assert found.table.model.tolist() == ["cox_rkm", "ridge_cox"] and (found.table["mean"] > 0.7).all()


def test_the_kernel_is_learned_on_several_batches_of_strong_effects():
    random = np.random.default_rng(0)
    X = random.normal(size=(3600, 3))
    time = random.exponential(np.exp(-1.5 * X[:, 0]))
    end = random.uniform(0, 0.6, len(X))
    y = np.column_stack([np.minimum(time, end), time < end])
    model = CoxRKM(kernel="learned", tol=1e-3).fit(X[:3000], y[:3000])
    assert np.sqrt(np.var(model.predict(X[3000:]) - 1.5 * X[3000:, 0])) < 0.25
