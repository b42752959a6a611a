"""``rkmflow.compare``: its inputs, its protocol and its folder."""

import json
import shutil
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, matthews_corrcoef, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import rkmflow
from rkmflow import RKM, Dataset, InputError
from rkmflow.data.splitting import split
from rkmflow.experiments.comparison import cells

RELEASED = Path(__file__).parent / "released_folder"
NEAREST = KNeighborsClassifier(1)


def frame(seed=0, n=80, numbers=False):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 3)), columns=["a", "b", "c"])
    signal = 2 * table["a"] + random.normal(size=n)
    table["kind"] = random.choice(["x", "y"], n)
    return table.assign(outcome=signal if numbers else np.where(signal > 0.5, "yes", "no"))


def compare(models, datasets, **options):
    return rkmflow.compare(models, datasets, **{"search": "none"} | options)


def means(result):
    return result.table.set_index(["dataset", "model"])["mean"].to_dict()


def test_every_form_of_one_table_scores_alike(tmp_path):
    table = frame()
    table.to_csv(tmp_path / "file.csv", index=False)
    forms = {
        "file": tmp_path / "file.csv",
        "frame": table,
        "columns": table.to_dict("list"),
        "dataset": rkmflow.read_dataset(table, label="outcome"),
        "described": {"data": table.rename(columns={"outcome": "y"}), "label": "y"},
        "views": {"left": table[["a", "b"]], "right": table[["c", "kind", "outcome"]]},
        "listed": [table[["a", "b"]], table[["c", "kind", "outcome"]]],
    }
    found = compare(["logistic"], forms, label="outcome", splits=1)
    assert list(found.table["dataset"]) == list(forms) and found.table["mean"].nunique() == 1
    listed = compare("logistic", [forms["file"], table], label="outcome", splits=1)
    assert list(listed.table["dataset"]) == ["file", "data 2"]
    alone = compare({"mine": "logistic"}, table, label="outcome", splits=1)
    assert means(alone) == {("data 1", "mine"): found.table["mean"][0]}


def test_a_cell_is_the_training_run_of_its_seed():
    run = rkmflow.train(frame(), label="outcome", model="mvrkm", seed=4, importance=False)
    [row] = rkmflow.compare("mvrkm", frame(), label="outcome", seed=4, splits=1).table.itertuples()
    assert (row.mean, row.baseline) == (run.results["accuracy"], run.results["baseline"]["accuracy"])
    assert [row.low, row.high] == pytest.approx(run.results["intervals"]["accuracy"])


def test_models_may_be_objects_and_the_result_prints_shows_and_saves(tmp_path):
    found = compare(["rkm", RKM(), NEAREST], frame(), label="outcome")
    scores = list(found.table["mean"])
    assert list(found.table["model"])[:2] == ["rkm", "RKM()"] and scores[0] == scores[1] != scores[2]
    text = str(found)
    for part in ("+/-", "95% interval", "baseline", "corrected resampled t-test", "3 stratified splits"):
        assert part in text
    assert found._repr_html_().startswith("<iframe sandbox") and len(found.pairs) == 3
    found.save(tmp_path)
    assert json.loads((tmp_path / "results.json").read_text()) == found.results
    again = compare(["rkm", RKM(), NEAREST], frame(), label="outcome", folder=tmp_path)
    assert again.results["cells"] == found.results["cells"]  # seconds too, so nothing ran again


@pytest.mark.parametrize("evaluate", ["holdout", "cv"])
@pytest.mark.parametrize("tie", ["groups", "repeating id", "copies"])
def test_related_rows_stay_on_one_side(tie, evaluate):
    """The labels are random, so a nearest neighbour does well only by finding a row's relatives."""
    random, member = np.random.default_rng(0), np.arange(240) // 3
    X = random.normal(size=(80, 4))[member] + (tie != "copies") * random.normal(0, 0.01, (240, 4))
    table = pd.DataFrame(X, columns=list("abcd")).assign(label=random.integers(0, 2, 80)[member])
    options = {"evaluate": evaluate, "cv_repeats": 1, "cv_folds": 3}
    if tie == "groups":
        table, options["groups"] = table.assign(ward=member), "ward"
    elif tie == "repeating id":
        table.insert(0, "patient_id", member)
    kept = compare([NEAREST], table, **options)
    assert kept.table["mean"][0] < 0.65 and "by group" in kept.results["protocol"]["splits"]
    assert "Kept on one side" in str(kept)
    plain = compare([NEAREST], table, keep_together=False, **options)
    assert plain.table["mean"][0] > 0.85 and "by group" not in str(plain)


def test_the_search_keeps_groups_whole_too(spy):
    member, folds = np.arange(60) // 4, []
    spy.before_fit = lambda model, X, y: folds.append(np.bincount(X[:, 0].astype(int)))
    data = Dataset(
        [np.column_stack([member, np.arange(60)]) * 1.0], member % 2, scaling="none", groups=member
    )
    compare("spy", data, search={"tag": ["a", "b"]}, splits=1)
    assert len(folds) > 5 and all(set(counts) == {0, 4} for counts in folds)


def test_cross_validation_tests_every_row_once_in_each_repeat():
    found = compare(["logistic", "rkm"], frame(), label="outcome", evaluate="cv", cv_folds=4, cv_repeats=2)
    assert set(found.cells.groupby(["model", "seed"])["n_test"].sum()) == {80} and len(found.cells) == 16
    assert "cross-validation with 4 folds, repeated 2 times" in str(found) and "over 8 splits" in str(found)


@pytest.mark.parametrize(
    ("metric", "measure"),
    [
        ("roc_auc", lambda model, X, y: roc_auc_score(y, model.decision_function(X))),
        ("log_loss", lambda model, X, y: log_loss(y, model.predict_proba(X))),
        ("matthews_corrcoef", lambda model, X, y: matthews_corrcoef(y, model.predict(X))),
    ],
)
def test_any_metric(blobs, metric, measure):
    data = blobs(n=120)
    found = compare(["rkm", {"model": "rkm", "sigma": 0.02}], data, metric=metric, splits=1, scaling="none")
    train, test = split(data, 0.3, 0)
    model = RKM(probability=metric == "log_loss").fit(train.views, train.labels)
    assert found.table["mean"][0] == pytest.approx(measure(model, test.views, test.labels))
    assert found.results["tables"][0]["ranks"]["rkm"] == 1  # for a loss, that is the lower


def test_the_search_follows_the_metric_and_the_protocol_says_what_ran(blobs):
    models = [{"model": "rkm", "title": "tuned", "search": {"sigma": [1, 2, 4]}}, "logistic"]
    tuning = compare(models, blobs(), metric="auc", splits=1, folds=3).results["protocol"]["tuning"]
    assert tuning == {
        "tuned": "sigma chosen by roc_auc among 3 candidates, in 3 folds of 42 training rows",
        "logistic": "not tuned",
    }


def test_given_test_rows_get_a_paired_test_of_their_own(blobs):
    data = blobs()
    data.test = blobs(1, 400)
    found = compare(["rkm", {"model": "rkm", "sigma": 0.02}], data, evaluate="cv")
    assert len(found.cells) == 2 and found.pairs["p"][0] < 0.01
    assert "the given test rows" in str(found) and "paired t-test over the test rows" in str(found)


def test_the_same_names_compare_regressors():
    small = {"n_estimators": 10, "max_iter": 10}
    found = compare("auto", frame(numbers=True), label="outcome", params=small, splits=2)
    assert list(found.table["model"]) == ["regressor", "linear", "forest", "boosting"]
    assert found.results["metric"] == "r2" and means(found)["data 1", "linear"] > 0.6
    assert (found.table["baseline"] <= 0).all()
    both = [frame(seed, numbers=True) for seed in (0, 1)]
    errors = compare(["logistic", {"model": "linear", "C": 1e-4}], both, label="outcome", metric="rmse")
    assert errors.results["tables"][0]["ranks"]["logistic"] == 1 and errors.pairs["wins"][0] == 2


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ("rkm", {"metric": "aucc"}, "Did you mean 'auc'"),
        ("rkm", {"evaluate": "none"}, "evaluate"),
        ("rkm", {"metric": "r2"}, "numbers"),
        ("kpca", {}, "predicts no label"),
        ("rkm", {"lable": "outcome"}, "none of the datasets"),
        ({"model": "rkm", "kernel": "chi2"}, {"scaling": "standard"}, "Every cell failed"),
    ],
)
def test_mistakes(models, options, message):
    with pytest.raises(InputError, match=message):
        compare(models, frame(), label="outcome", **options)


def test_labels_of_two_kinds_are_refused():
    with pytest.raises(InputError, match="classes in data 1; numbers in data 2"):
        compare("logistic", [frame(), frame(numbers=True)], label="outcome")


def test_extending_runs_only_what_is_new_and_loses_nothing(tmp_path, spy, blobs):
    (tmp_path / "notes.csv").write_text("mine")
    compare(["spy"], blobs(), splits=1, folder=tmp_path)
    compare(["spy", {"model": "spy", "tag": "b"}], blobs(), splits=2, folder=tmp_path)
    assert len(spy.fits) == 4 and not (tmp_path / "earlier").exists()
    wider = (tmp_path / "table.csv").read_text()
    compare(["spy"], blobs(), splits=1, folder=tmp_path)
    assert len(spy.fits) == 4 and (tmp_path / "earlier" / "1" / "table.csv").read_text() == wider
    assert not (tmp_path / "pairs.csv").exists() and (tmp_path / "notes.csv").read_text() == "mine"


def test_cells_of_another_edition_or_other_groups_are_not_used(tmp_path, spy, blobs, monkeypatch):
    data = blobs()
    data.ids = np.arange(60) // 2
    for options in ({}, {}, {"keep_together": False}):
        compare(["spy"], data, splits=1, folder=tmp_path, **options)
    monkeypatch.setattr(cells, "EDITION", cells.EDITION + 1)
    compare(["spy"], data, splits=1, folder=tmp_path)
    assert len(spy.fits) == 3


def test_a_folder_of_release_0_1_0_is_extended_and_its_results_are_kept_apart(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "run")
    found = rkmflow.compare(["rkm", "logistic"], "breast_cancer", splits=1, folder=folder)
    assert list(found.table["model"]) == ["rkm", "logistic"]
    old = json.loads((RELEASED / "results.json").read_text())["cells"][0]
    assert found.cells["seconds"][0] != old["seconds"]
    for name in ("results.json", "table.csv", "cells.csv"):
        assert (folder / "earlier" / "1" / name).read_bytes() == (RELEASED / name).read_bytes()
    assert all((folder / "cells" / file.name).exists() for file in (RELEASED / "cells").iterdir())


def test_a_cell_over_its_share_of_the_budget_gets_all_of_it(spy, blobs):
    def hungry(model, X, y):
        if model.memory != "200MB":
            raise rkmflow.BudgetError("too little")

    spy.before_fit = hungry
    with dask.config.set(num_workers=2):
        assert len(compare("spy", blobs(), memory="200MB").table) == 1


def test_many_classes_are_ranked_by_probability_as_in_a_run():
    random = np.random.default_rng(0)
    y = np.arange(300) % 4
    table = pd.DataFrame(random.normal(size=(300, 4)) + np.eye(4)[y]).add_prefix("x").assign(label=y)
    run = rkmflow.train(table, label="label", model="logistic", search="none", importance=False)
    said = run.predictions
    expected = roc_auc_score(said.label, said.filter(like="probability_"), multi_class="ovr")
    found = rkmflow.compare(["logistic"], table, label="label", metric="auc", search="none", splits=1)
    assert [run.results["auc"], found.table["mean"].iloc[0]] == pytest.approx([expected] * 2)


def test_data_in_the_place_of_the_models_is_told_the_order():
    with pytest.raises(InputError, match="models come first"):
        rkmflow.compare(pd.DataFrame({"x": [1, 2], "label": [0, 1]}), ["mvrkm"])


class Stranger:
    """An estimator with scikit-learn's methods, and none of its bases or tags."""

    def __init__(self, **params):
        self.params = params

    def get_params(self, deep=True):
        return dict(self.params)

    def set_params(self, **params):
        self.params |= params
        return self

    def fit(self, X, y):
        self.inner = LogisticRegression(**self.params).fit(X, y)
        return self

    def predict(self, X):
        return self.inner.predict(X)

    def predict_proba(self, X):
        return self.inner.predict_proba(X)


def test_any_estimator_with_scikit_learns_methods_is_compared():
    models = {"stranger": Stranger(C=0.01), "own": LogisticRegression(C=0.01)}
    means = rkmflow.compare(models, frame(), label="outcome", metric="auc", splits=2).table["mean"]
    assert means.iloc[0] == pytest.approx(means.iloc[1]) and means.iloc[0] > 0.6


@pytest.mark.parametrize("asked", [False, True])
def test_a_model_with_nothing_to_tune_is_scored_on_training_rows_only_on_request(asked):
    X = np.random.default_rng(0).normal(size=(80, 3))
    table = rkmflow.Dataset([X], X[:, 0] > 0)
    cells = rkmflow.compare(["rkm", "logistic"], [table], splits=1, best_fold_mean=asked).cells
    assert cells.best_fold_mean.notna().tolist() == [asked, True]
    assert cells.accuracy.min() > 0.8
