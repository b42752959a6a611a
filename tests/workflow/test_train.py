"""``rkmflow.train``, from data to a run."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import rkmflow
from command import succeed
from rkmflow import BudgetError, Dataset, InputError, MvRKM, train
from rkmflow.experiments import cross_validation
from rkmflow.experiments.recipe import Recipe
from rkmflow.workflow.options import StudyOptions
from rkmflow.workflow.study import conduct
from study_data import clinic, named, three_views

QUICK = {"search": "none", "importance": False}


def test_a_frame_gives_the_command_lines_run(tmp_path):
    clinic().to_csv(tmp_path / "clinic.csv", index=False)
    results = succeed(tmp_path, "data=file", "data.path=clinic.csv", "data.label=outcome", "reasons=1")
    run = train(clinic(), label="outcome", reasons=1)
    assert results["model"] == "logistic_rkm" and results["params"]["kernel"] == "learned"
    assert results["view_names"] == ["clinic"] and results["label"] == "outcome"
    for key in ("accuracy", "auc", "log_loss", "importance", "baseline", "validation_score"):
        assert run.results[key] == pytest.approx(results[key]), key
    pd.testing.assert_frame_equal(
        run.predictions, pd.read_csv(tmp_path / "run/predictions.csv"), check_dtype=False
    )
    assert run.results["accuracy"] > 0.8 and "label 'outcome'" in str(run)


def test_a_run_is_saved_shown_and_not_replaced(tmp_path):
    run = train(clinic(), label="outcome", weighting="class_informed", search="none")
    folder = run.save(tmp_path / "run")
    assert json.loads((folder / "results.json").read_text()) == run.results
    assert (rkmflow.load(folder / "model.rkm").predict(clinic()) == run.model.predict(clinic())).all()
    assert len(pd.read_csv(folder / "weights.csv")) == run.results["n_train"]
    assert "marker" in run._repr_html_() and "marker" in (folder / "report.html").read_text()
    with pytest.raises(InputError, match="overwrite=True"):
        run.save(folder)
    train(clinic(), label="outcome", folder=folder, overwrite=True, **QUICK)
    assert not (folder / "weights.csv").exists()


def test_an_interrupted_run_does_not_search_again(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    options = {"label": "outcome", "search": {"lam": [0.1, 10]}, "importance": False, "folder": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rkmflow.PreparedModel, "save", interrupt)
        train(clinic(), **options)
    with pytest.raises(InputError, match="data has changed"):
        train(clinic(seed=1), resume=True, **options)
    monkeypatch.setattr(rkmflow.RKMSearchCV, "search", interrupt)
    assert len(train(clinic(), resume=True, **options).results["search"]["candidates"]) == 2


def visits():
    """Six near copies of each of 60 patients, whose labels are random."""
    random, patient = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    table = named("x", random.normal(size=(60, 8))[patient] + 0.05 * random.normal(size=(360, 8)))
    return table.assign(family=patient, label=random.integers(2, size=60)[patient])


def test_groups_reach_the_split_the_search_and_the_probabilities():
    options = {"label": "label", "groups": "family", "search": {"lam": [0.01]}, "importance": False}
    run = train(visits(), **options)
    assert run.results["accuracy"] < 0.75 and run.results["validation_score"] < 0.75
    assert run.predictions.filter(like="probability").max(axis=1).mean() < 0.7
    assert run.results["n_groups"] == 60 and "60 groups in 'family'" in str(run)
    by_row = train(visits(), keep_together=False, **options).results
    assert by_row["accuracy"] > 0.95 and by_row["validation_score"] > 0.9 and by_row["n_groups"] is None


def test_cross_validation_is_nested_and_predicts_every_row_unseen(monkeypatch):
    fits, fit_recipe = [], cross_validation.fit_recipe

    def watched(recipe, rows):
        trained = fit_recipe(recipe, rows)
        fits.append((set(rows.groups), trained.search["rows"], rows.n_rows))
        return trained

    monkeypatch.setattr(cross_validation, "fit_recipe", watched)
    options = {"evaluate": "cv", "cv_folds": 3, "cv_repeats": 2, "search": {"lam": [0.01, 1]}, "reasons": 1}
    run = train(table := visits(), label="label", groups="family", model="mvrkm", **options)
    assert run.results["n_train"] == run.results["n_test"] == 360 and run.results["cv"]["repeats"] == 2
    assert run.predictions.row.tolist() == list(range(360)) and (run.predictions.label == table.label).all()
    assert (run.predictions.groupby(table.family).fold.nunique() == 1).all()
    assert len({frozenset(groups) for groups, _, _ in fits}) == 6
    assert all(searched == rows < 250 for _, searched, rows in fits)
    low, high = run.results["intervals"]["auc"]
    assert low < 0.5 < high and run.model.score(table, table.label) > 0.7
    assert "reason_1" in run.predictions and len(run.results["importance"]) == 8


def test_with_no_evaluation_there_is_a_model_of_all_rows_and_no_score(tmp_path):
    run = train(clinic(), label="outcome", evaluate="none", search="none", folder=tmp_path)
    assert run.results["n_train"] == 240 and run.predictions is None
    assert not {"accuracy", "intervals", "importance"} & run.results.keys() and "not scored" in str(run)
    assert (tmp_path / "model.rkm").exists() and not (tmp_path / "predictions.csv").exists()


def test_uneven_classes_get_a_useful_threshold():
    random = np.random.default_rng(0)
    table = named("x", random.normal(size=(1200, 4)))
    table["churn"] = np.where(table.x0 + 1.1 * random.normal(size=1200) > 2.45, "left", "stayed")
    run = train(table, label="churn", importance=False)
    results = run.results
    assert results["positive"] == "left" and results["metric"] == "balanced_accuracy"
    assert results["recall"] > 0.5 and results["balanced_accuracy"] > 0.68 and results["threshold"] < 0.2
    assert "threshold" in str(run) and "recall for 'left'" in str(run)
    flagged = run.predictions.probability_left > results["threshold"]
    assert (flagged == (run.predictions.prediction == "left")).all()
    assert train(table, label="churn", threshold=None, **QUICK).results["threshold"] is None


def test_a_run_on_300_classes_finishes_or_is_refused_before_it_trains(monkeypatch):
    random, labels = np.random.default_rng(0), np.arange(1200) % 300
    data = Dataset([5 * random.normal(size=(300, 6))[labels] + random.normal(size=(1200, 6))], labels)
    results = train(data, memory="300MB").results
    assert results["accuracy"] > 0.7 and len(results["importance"]) == 6
    monkeypatch.delattr(rkmflow.PreparedModel, "preprocess")
    with pytest.raises(BudgetError, match="predictions of 300 classes"):
        train(data, memory="20MB", evaluate="cv")


def test_a_continuous_label_selects_the_regressor():
    views, value = three_views()
    table = views["strong"].assign(level=value)
    run = train(table, label="level", lam=0.3, search="none")
    assert run.results["model"] == "regressor" and "so the model is RKMRegressor" in str(run)
    rows = run.predictions
    assert run.results["rmse"] == pytest.approx(np.sqrt(np.mean((rows.prediction - rows.label) ** 2)))
    assert run.results["r2"] > 0.5 > 0 >= run.results["baseline"]["r2"]
    assert 0.8 < rows.label.between(rows.lower, rows.upper).mean() == run.results["coverage"]
    assert set(list(run.results["importance"])[:3]) == {"a0", "a1", "a2"}
    with pytest.raises(InputError, match="continuous"):
        train(table, label="level", model="mvrkm")


@pytest.mark.parametrize(
    ("label", "scoring", "metric"),
    [
        ("outcome", "neg_log_loss", "log_loss"),
        ("outcome", "f1", "f1_positive"),
        ("outcome", "average_precision", "average_precision"),
        ("marker", "neg_mean_absolute_error", "mae"),
    ],
)
def test_the_metric_that_the_search_aims_at_leads(label, scoring, metric):
    results = train(clinic(100), label=label, scoring=scoring, importance=False).results
    assert results["metric"] == metric and results["search"]["scoring"] == scoring
    assert abs(results["validation_score"]) == pytest.approx(results[metric], rel=0.5)


def test_several_targets():
    views, value = three_views(150)
    z = 1000 * views["strong"].a3 + np.random.default_rng(0).normal(0, 10, 150)  # an exact copy is left out
    run = train(views["strong"].assign(y=value, z=z), label=["y", "z"], search="none")
    assert {"prediction_2", "label_2", "upper_2"} <= set(run.predictions)
    assert next(iter(run.results["importance"])) == "a3" and run.results["importance"]["a0"] > 0.03


def test_components_and_clusters_need_no_labels(tmp_path):
    random, kind = np.random.default_rng(0), np.arange(90) % 3
    table = named("x", random.normal(size=(90, 3)) + 8 * np.eye(3)[kind])
    run = train(table, model="kpca", n_components=2, folder=tmp_path)
    scores = run.predictions[["score_1", "score_2"]]
    assert rkmflow.load(tmp_path / "model.rkm").transform(table) == pytest.approx(scores.to_numpy(), abs=1e-4)
    blind = train(table, model="ksc", n_clusters=3)
    scored = train(table.assign(kind=kind), label="kind", model="ksc", n_clusters=3)
    assert scored.results["nmi"] == pytest.approx(1) and "nmi" not in blind.results
    assert (blind.predictions.cluster == scored.predictions.cluster).all() and "3 clusters" in str(blind)


def test_absent_views_are_counted_trained_on_and_measured():
    views, value = three_views(300)
    views["weak"].iloc[:60], views["noise"].iloc[40:100] = np.nan, np.nan
    run = train(views, value > 0, search="none", reasons=1)
    counts = {tuple(entry["views"]): entry["rows"] for entry in run.results["view_presence"]}
    assert counts[("strong",)] == 20 and counts[("strong", "weak", "noise")] == 200
    assert (
        run.results["auc"] > 0.75
        and max(run.results["view_importance"].items(), key=lambda x: x[1])[0] == "strong"
    )
    assert len(run.model.predict({"strong": views["strong"]})) == 300


@pytest.mark.parametrize("evaluate", ["holdout", "cv"])
def test_a_precomputed_kernel_gives_its_features_run(evaluate):
    views, value = three_views(120)
    X, options = views["strong"].to_numpy(), {"evaluate": evaluate, "cv_repeats": 1, "search": "none"}
    given = train(Dataset([X @ X.T], value > 0), kernel="precomputed", **options)
    made = train(Dataset([X], value > 0), model="rkm", kernel="linear", sigma=1, scaling="none", **options)
    assert given.predictions.decision.to_numpy() == pytest.approx(made.predictions.decision, abs=1e-5)
    assert given.results["importance"] == {}


def test_a_sweepers_objective_comes_from_training_rows_alone():
    table = clinic()
    options = StudyOptions("holdout", 0.3, 5, 3, True, False, 0, 10, validate=True)

    def objective(test):
        data = rkmflow.read_dataset(table, label="outcome", test=test)
        results = conduct(Recipe(MvRKM(), "none", scoring="roc_auc"), lambda _: data, options, {}).results
        return results["validation_score"], results["auc"]

    test = clinic(60, seed=1).drop(columns="id")
    (first, good), (second, bad) = objective(test), objective(test.replace({"ill": "well", "well": "ill"}))
    assert first == second > 0.85 and good > 0.8 > 0.2 > bad


def test_a_given_model_keeps_its_settings_and_is_not_changed():
    model = MvRKM(sigma=3, random_state=4)
    run = train(clinic(), label="outcome", model=model, importance=False)
    assert run.results["sigma"] == [3, 3] and run.results["view_names"][-1] == "PCA"
    assert not hasattr(model, "classes_") and model.probability is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lable": "outcome"}, "Did you mean 'label'"),
        ({"evaluate": "folds"}, "evaluate='folds' is not valid"),
        ({"evaluate": "cv", "test": clinic(30, seed=1)}, "Choose evaluate='holdout'"),
        ({"test": clinic(30, seed=1).replace("ill", "dead")}, "training lacks: 'dead'"),
        ({"evaluate": "none", "reasons": 2}, "no reasons to give"),
        ({"model": "kpca", "evaluate": "cv"}, "learns from all rows"),
        ({"model": object()}, "from_sklearn"),
        ({"resume": True}, "folder="),
    ],
)
def test_mistakes_are_named_in_pythons_terms(options, message):
    with pytest.raises(InputError, match=message):
        train(clinic(), **{"label": "outcome"} | options)


def test_a_runs_model_names_the_columns_that_it_uses():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(1, 61), "dose": random.normal(size=60), "ward": list("abc") * 20})
    quick = {"labels": table.dose > 0, "evaluate": "none", **QUICK}
    model = rkmflow.train(table, **quick).model
    assert model.feature_names_in_.tolist() == ["dose", "ward"]
    assert not hasattr(clone(model), "feature_names_in_")
    for nameless in (table[["dose"]].to_numpy(), [table[["dose"]], table[["dose"]] + 1]):
        assert not hasattr(rkmflow.train(nameless, **quick).model, "feature_names_in_")
