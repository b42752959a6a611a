import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.metrics import auc, average_precision_score, roc_auc_score

from rkmflow.report.charts import Axis
from rkmflow.report.page import notebook_html
from rkmflow.report.prediction_charts import prediction_charts
from rkmflow.report.run_page import training_page

NASTY = '<script>alert("x")</script>'


def results(**changes):
    grid = [
        {"params": {"sigma": s, "eta": e, "lam": lam}, "score": 0.5 + s / 100 + e / 10 + lam / 1000}
        for s in (16.0, 2.0, 4.0)
        for e in (0.1, 1.0, 0.01)
        for lam in (1.0, 2.0)
    ]
    solve = {"solver": "cg", "iterations": 4, "residual": 1e-7, "converged": True, "rank": 50}
    return {
        "model": "tmvrkm",
        "task": "classification",
        "dataset": "mine",
        "accuracy": 0.85,
        "balanced_accuracy": 0.84,
        "f1": 0.83,
        "auc": None,
        "confusion_matrix": [[9, 1], [2, 8]],
        "classes": ["cat", "dog"],
        "n_train": 50,
        "n_test": 20,
        "views": [4],
        "view_names": ["features", "PCA"],
        "params": {"eta": 1.0},
        "converged": True,
        "solves": [solve | {"history": [1.0, 1e-2, 1e-5, 0.0]}],
        "search": {
            "name": "paper",
            "scoring": None,
            "best_params": {"sigma": 16.0},
            "best_score": 0.762,
            "candidates": [*grid, {"params": grid[0]["params"], "score": None}],
        },
        "view_weights": [1.0, 1.0],
        "view_shares": [0.75, 0.25],
        "seconds": {"load": 0.1, "search": 1.0, "fit": 0.2, "predict": 0.0},
        "versions": {"numpy": "2.9.9"},
        "seed": 17,
        "config": {"task": "train"},
        "checksum": "abc123",
    } | changes


def page(predictions=None, **changes):
    return training_page(results(**changes), predictions)


def two_classes(names=("cat", "dog"), n=400):
    random, names = np.random.default_rng(0), np.array(names)
    decision = random.normal(0, 2, n).round(1)  # with ties
    chance = 1 / (1 + np.exp(-decision))
    return {
        "prediction": names[(decision > 0) * 1],
        "label": names[(random.random(n) < chance) * 1],
        "decision": decision,
        f"probability_{names[0]}": 1 - chance,
        f"probability_{names[1]}": chance,
    }


def test_the_page_has_every_part():
    text = page()
    for expected in ("85.00%", "90.00%", '<path class="line"', "75.00%", "numpy 2.9.9", "Seed 17", "abc123"):
        assert expected in text
    assert "AUC" not in text and "did not converge" not in text


def test_the_heat_map_is_in_numeric_order_and_takes_the_best_over_other_parameters():
    text = page()
    assert "<th>2</th><th>4</th><th>16</th>" in text
    assert text.count('class="top"') == 1 and 'class="top">0.762<' in text
    assert ">0.761<" not in text


def test_a_bare_run_and_a_failed_solve():
    text = page(search=None, solves=[], view_weights=None, view_shares=None, converged=False)
    assert "did not converge" in text
    assert "<svg" not in text and ">Search<" not in text and "weights in the kernel" not in text


def test_many_classes_give_a_list_of_mistakes():
    matrix = [[5 * (i == j) for j in range(300)] for i in range(300)]
    matrix[7][9] = 4
    text = page(confusion_matrix=matrix, classes=[f"c{i}" for i in range(300)])
    assert '<th>c7</th><td class="text">c9</td><td>4</td>' in text and len(text) < 20_000


def test_names_stay_text_and_passwords_are_hidden():
    text = page(
        model=NASTY,
        dataset=NASTY,
        classes=[NASTY, "b"],
        view_names=[NASTY, "b"],
        params={NASTY: NASTY},
        label=NASTY,
        positive=NASTY,
        threshold_note=NASTY,
        notes=[NASTY],
        importance={NASTY: 0.1},
        view_importance={NASTY: 0.1, "b": 0.0},
        view_presence=[{"views": [NASTY], "rows": 3}],
        predictions=two_classes([NASTY, "b"]),
        config={NASTY: "sftp://me:secret@host.invalid/a.csv"},
    )
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(text)
    assert "script" not in tags and "&lt;script&gt;" in text and "&amp;lt;" not in text
    assert "secret" not in text


def test_matplotlib_is_not_loaded():
    code = "import sys, rkmflow.report.run_page; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_answer_comes_first_and_the_machinery_last():
    text = page(
        two_classes(),
        metric="balanced_accuracy",
        intervals={"balanced_accuracy": [0.71, 0.93]},
        baseline={"balanced_accuracy": 0.5},
        importance={"age": 0.21, "noise": -0.001},
        notes=["two rows had no label"],
    )
    parts = ["84.00%", "71.00 to 93.00%", "50.00%", "confusion matrix", "ROC curve", "Precision-recall"]
    parts += ["Calibration", "<th>age</th>", "two rows had no label", "<details><summary>Search"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places) and "<details open" not in text and "not shown to be better" not in text


@pytest.mark.parametrize(("metric", "baseline"), [("accuracy", 0.8), ("rmse", 0.9)])
def test_a_score_that_may_be_the_baselines_is_flagged(metric, baseline):
    changes = {metric: 0.85, "intervals": {metric: [0.75, 0.92]}, "baseline": {metric: baseline}}
    assert "not shown to be better" in page(metric=metric, **changes)


@pytest.mark.parametrize("positive", ["cat", "dog"])
def test_the_curves_are_those_of_the_positive_class(positive):
    columns = two_classes(n=4000)
    roc, found, calibration = prediction_charts(results(positive=positive), columns)
    members, values = columns["label"] == positive, columns[f"probability_{positive}"]
    assert auc(roc.series[1].x, roc.series[1].y) == pytest.approx(roc_auc_score(members, values))
    recall, precision = found.series[1].x, found.series[1].y
    assert np.diff(recall) @ precision[1:] == pytest.approx(average_precision_score(members, values))
    assert roc.series[2].y == [np.mean(columns["prediction"][members] == positive)]
    assert calibration.series[1].y == pytest.approx(calibration.series[1].x, abs=0.07)


@pytest.mark.parametrize(("count", "curves"), [(3, 3), (30, 1)])
def test_few_classes_get_a_curve_each_and_many_are_pooled(count, curves):
    random = np.random.default_rng(0)
    chances = random.dirichlet(np.ones(count), 300)
    columns = {"label": random.integers(0, count, 300), "prediction": chances.argmax(axis=1)}
    columns |= {f"probability_{c}": own for c, own in enumerate(chances.T)}
    roc, *_ = prediction_charts(results(classes=list(range(count))), columns)
    assert sum(series.style == "line" for series in roc.series) == curves


def test_regression_shows_residuals_on_a_bounded_sample():
    label = np.random.default_rng(0).normal(2e5, 3e4, 50_000)
    columns = {"label": label, "prediction": label - 1000}
    bare = dict.fromkeys(("accuracy", "balanced_accuracy", "f1", "classes", "confusion_matrix"))
    changes = bare | {"task": "regression", "metric": "r2", "r2": 0.912, "rmse": 1234.5, "mae": 0.5}
    _, residuals = prediction_charts(results(**changes), columns)
    assert residuals.series[1].y == pytest.approx(1000)
    text = page(columns, **changes)
    assert all(part in text for part in ("0.912", "RMSE", "1,234", "MAE", "2,000 of 50,000 rows"))
    assert len(text) < 100_000 and "confusion" not in text


def test_scores_are_coloured_by_cluster_and_by_any_label():
    columns = dict(zip(("score_1", "score_2"), np.random.default_rng(0).normal(size=(2, 100)), strict=True))

    def dots(**more):
        charts = prediction_charts({"task": "components"}, columns | more)
        return [[len(series.x) for series in chart.series] for chart in charts]

    assert dots() == [[100]]
    assert dots(cluster=np.arange(100) % 2, label=np.repeat(list("abcd"), 25)) == [[50] * 2, [25] * 4]
    assert dots(label=np.linspace(0, 1, 100)) == [[20] * 5]
    assert dots(label=np.arange(100) % 20) == [[45, *[5] * 11]]


def test_which_samples_have_which_views():
    presence = [{"views": ["rna"], "rows": 7}, {"views": ["rna", "protein"], "rows": 30}]
    text = page(view_presence=presence, data_view_names=["rna", "protein"])
    assert text.index("30 samples") < text.index("7 samples") and "<td>37</td><td>30</td>" in text


@pytest.mark.parametrize("values", [[0, 0], [5, 5], [-1e-12, 3e-12], [1e15, 1e15 + 2], [-3, 4e9]])
def test_an_axis_holds_any_values(values):
    axis = Axis.around("x", values)
    assert ((axis.share(values) > 0) & (axis.share(values) < 1)).all() and 2 <= len(axis.ticks) <= 7


def test_a_notebook_gets_the_page_in_a_frame_that_runs_nothing():
    found, text = [], page(dataset=NASTY)
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(notebook_html(text))
    [(tag, attributes)] = found
    assert tag == "iframe" and attributes["srcdoc"] == text and attributes["sandbox"] is None
