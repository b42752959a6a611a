"""Several labels: the fit against a dense solve, thresholds, and whole runs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

import rkmflow
from rkmflow import InputError, MultiLabelRKM


def tagged(n=200, seed=0):
    """Three labels, of which the last is rare."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 4))
    chances = expit(np.column_stack([3 * X[:, 0], 2 * X[:, 1] - X[:, 0], X[:, 2] - 3]))
    return X, (random.random(chances.shape) < chances).astype(int), chances


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_one_solve_gives_each_label_its_own_machine(solver):
    X, Y, _ = tagged()
    model = MultiLabelRKM(sigma=2, lam=2, solver=solver, probability=False).fit(X, Y)
    system = np.block(
        [
            [metrics.pairwise.rbf_kernel(X, gamma=1 / 8) + 2 * np.eye(200), np.ones((200, 1))],
            [np.ones(200), 0],
        ]
    )
    alpha = np.linalg.solve(system, np.vstack([2 * Y - 1, np.zeros(3)]))[:-1]
    expected = 2 * Y - 1 - 2 * alpha
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)
    assert model.score(X, Y) == pytest.approx(metrics.roc_auc_score(Y, expected), abs=1e-3)
    assert len(model.reports_) == 1 and not hasattr(model, "predict_proba")


@pytest.mark.parametrize("threshold", [0.2, "f1", "auto", {"false_positive": 1, "false_negative": 9}])
def test_each_label_is_predicted_above_its_threshold(threshold):
    X, Y, chances = tagged(800)
    model = MultiLabelRKM(kernel="linear", probability=True, threshold=threshold).fit(X, Y)
    probabilities = model.predict_proba(X)
    np.testing.assert_array_equal(model.predict(X), probabilities > model.thresholds_)
    assert np.abs(probabilities - chances).mean() < 0.03
    assert model.thresholds_[2] < 0.3 and model.predict(X)[:, 2].any()


def test_a_label_that_no_row_has_stays_unlikely():
    X, Y, _ = tagged(60)
    Y[:, 2] = 0
    model = MultiLabelRKM(kernel="learned", probability="auto").fit(X, Y)
    assert model.converged_ and model.predict_proba(X)[:, 2].max() < 0.05


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, 1], "several labels"),
        ([[0, 1], [2, 0], [1, 1]], "holds 0, 1, 2"),
        ([[0, 1]] * 3, "same labels"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        MultiLabelRKM().fit(np.eye(3), y)


def test_a_run_scores_each_label_and_their_mean(tmp_path):
    X, Y, _ = tagged(400)
    names = ["fever", "cough", "rash"]
    table = pd.DataFrame(X, columns=list("abcd")).join(pd.DataFrame(np.where(Y, "yes", "no"), columns=names))
    run = rkmflow.train(table, label=names, folder=tmp_path)
    results, columns = run.results, run.predictions
    assert (results["task"], results["metric"], list(results["by_label"])) == ("labels", "auc", names)
    truth, chances, flags = (
        columns.filter(like=f"{kind}_") for kind in ("label", "probability", "prediction")
    )
    assert results["auc"] == pytest.approx(metrics.roc_auc_score(truth, chances)) and results["auc"] > 0.75
    assert results["f1"] == pytest.approx(metrics.f1_score(truth, flags, average="macro"))
    assert results["by_label"]["cough"]["brier"] == pytest.approx(
        metrics.brier_score_loss(columns.label_cough, columns.probability_cough)
    )
    assert set(list(results["importance"])[:2]) == {"a", "b"}
    assert results["effects"][0]["measure"] == "mean probability"
    assert "<th>rash</th>" in (tmp_path / "report.html").read_text("utf-8")
    saved = rkmflow.load(tmp_path / "model.rkm").predict_proba(table.iloc[columns.row, :4])
    np.testing.assert_allclose(saved, chances, atol=1e-9)


@pytest.mark.parametrize(("metric", "least"), [("auto", 0.7), ("f1", 0.45)])
def test_a_comparison_aims_at_its_metric(metric, least):
    X, Y, _ = tagged()
    table = pd.DataFrame(X, columns=list("abcd")).assign(p=Y[:, 0], q=Y[:, 1])
    search = {"lam": [1, 10]}
    found = rkmflow.compare("auto", [table], label=["p", "q"], metric=metric, splits=1, search=search)
    assert found.table.model.tolist() == ["multilabel_rkm"] and found.table["mean"][0] > least
