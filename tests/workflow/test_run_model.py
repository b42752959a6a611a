"""A run's model as a scikit-learn estimator on raw rows."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from rkmflow import InputError, load, read_dataset, train
from rkmflow.experiments import seen_rows
from rkmflow.workflow.predicting import predict_rows
from study_data import clinic


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    clinic().to_csv(folder / "clinic.csv", index=False)
    views = {"lab": ["marker"], "admission": ["ward", "height"]}
    train(folder / "clinic.csv", label="outcome", views=views, search="none", importance=False, folder=folder)
    return folder


@pytest.fixture
def model(folder):
    return load(folder / "model.rkm")


def test_every_form_of_rows_gives_the_runs_own_decisions(folder, model):
    held_out = pd.read_csv(folder / "predictions.csv")
    rows = pd.read_csv(folder / "clinic.csv").iloc[held_out.row]
    assert rows.isna().any().sum() == 2
    features = rows[["height", "ward", "marker"]]
    forms = [rows, features, features.to_dict("records"), features.to_dict("list")]
    for form in [*forms, features.assign(ward=features.ward.str.upper())]:
        assert model.decision_function(form) == pytest.approx(held_out.decision)
    assert (
        model.predict(features.iloc[0].to_dict())
        == model.predict(features.iloc[0])
        == [held_out.prediction[0]]
    )
    assert model.predict_proba(folder / "clinic.csv")[held_out.row, 0] == pytest.approx(
        held_out.probability_ill
    )
    assert (pickle.loads(pickle.dumps(model)).predict(rows) == held_out.prediction).all()


def test_a_new_category_is_reported_and_a_missing_column_refused(model):
    with pytest.warns(UserWarning, match="west"):
        model.predict({"marker": 1.0, "ward": "west", "height": 170})
    with pytest.raises(InputError, match="height"):
        model.predict({"marker": 1.0, "ward": "north"})


def test_it_scores_and_works_with_scorers(model):
    new = clinic(seed=1).rename(index=lambda row: row + 100)
    assert is_classifier(model) and model.score(new, new.outcome) == np.mean(
        model.predict(new) == new.outcome
    )
    area = roc_auc_score(new.outcome, model.decision_function(new))
    assert get_scorer("roc_auc")(model, new, new.outcome) == area > 0.9
    assert model.score(new, new.outcome.sample(frac=1, random_state=0)) == model.score(new, new.outcome)


def test_a_clone_refits_with_the_same_views_and_never_learns_the_label_column(folder, model):
    table, held_out = clinic(), pd.read_csv(folder / "predictions.csv")
    training = table.drop(held_out.row)
    with pytest.raises(NotFittedError):
        clone(model).predict(table)
    for again in (
        clone(model).fit(training),
        clone(model).fit(training.drop(columns="outcome"), training.outcome),
    ):
        assert again.decision_function(table)[held_out.row] == pytest.approx(held_out.decision)
    shuffled = np.random.default_rng(0).permutation(table.outcome == "ill").astype(int)
    assert (
        cross_val_score(model, table.assign(outcome=shuffled), shuffled, cv=3, scoring="roc_auc").mean()
        < 0.65
    )
    search = GridSearchCV(model, {"model__lam": [1, 1e6]}, cv=2).fit(table, table.outcome)
    assert search.best_params_ == {"model__lam": 1}


def test_a_released_runs_model_is_an_estimator_too():
    runs = Path(__file__).parents[1] / "core/released/runs"
    model, table = load(runs / "v1_table.rkm"), pd.read_csv(runs / "table.csv")
    expected = json.loads((runs / "v1_table.json").read_text())["decisions"]
    assert model.decision_function(pd.read_csv(runs / "table_new.csv").to_dict("records")) == pytest.approx(
        expected
    )
    labels = table.pop(table.columns[-1])
    assert get_scorer("roc_auc")(model, table, labels) > 0.8
    assert (clone(model).fit(table, labels).predict(table) == model.predict(table)).mean() > 0.8
    with pytest.raises(InputError, match="no typical training row"):
        model.explain(table)


def test_a_regressor_from_arrays():
    X = np.random.default_rng(0).normal(size=(80, 3))
    model = train([X[:, :1], X[:, 1:]], X[:, 0] + X[:, 1], search="none", importance=False).model
    assert is_regressor(model) and not hasattr(model, "predict_proba") and not hasattr(model, "classes_")
    assert model.predict_interval(X[:4]).shape == (4, 2)
    assert clone(model).fit(X, X[:, 2]).score(X, X[:, 2]) > 0.8


def test_reasons_name_what_makes_each_row_unusual(model):
    rows = [
        {"marker": 12.0, "ward": "north", "height": 170},
        {"marker": 1.0, "ward": "south", "height": 170},
        {"marker": 0.1, "ward": "north", "height": 170},
    ]
    reasons = model.explain(rows, top=2)
    assert model.predict(rows).tolist() == ["ill", "ill", "well"]
    assert reasons.reason_1.tolist()[:2] == ["marker", "ward"] and (reasons.effect_1[:2] > 0).all()
    assert list(reasons) == ["reason_1", "effect_1", "reason_2", "effect_2"]


def reader(table):
    return lambda target, schema: read_dataset(table, schema=schema)


def test_training_rows_are_predicted_but_never_scored(folder, model, monkeypatch):
    results, columns = predict_rows(model, reader(clinic().sample(frac=1, random_state=0)))
    assert results["accuracy"] == json.loads((folder / "results.json").read_text())["accuracy"]
    assert (results["n_test"], results["n_scored"], columns["trained_on"].sum()) == (240, 72, 168)
    assert predict_rows(model, reader(clinic().drop(columns="marker")))[0]["n_scored"] <= 72
    assert "accuracy" not in predict_rows(clone(model).fit(clinic()), reader(clinic()))[0]

    monkeypatch.setattr(seen_rows, "MOST_KEPT", 50)
    sampled = clone(model).fit(clinic()[:200])
    assert "many of these rows" in predict_rows(sampled, reader(clinic()))[0]["score_note"]
    assert predict_rows(sampled, reader(clinic(seed=3)))[0]["n_scored"] == 240


def test_rows_that_repeat_by_chance_are_scored_unless_they_are_the_training_file():
    def survey(seed):
        answers = np.random.default_rng(seed).choice(["a", "b", "c"], (300, 3))
        return pd.DataFrame(answers, columns=["first", "second", "label"])

    model = train(survey(0), label="label", search="none", importance=False).model
    assert [predict_rows(model, reader(survey(seed)))[0]["n_scored"] for seed in (0, 1)] == [90, 300]


def test_new_rows_are_scored_only_against_known_classes(model):
    new = clinic(seed=2)
    results, columns = predict_rows(model, reader(new.assign(outcome=new.outcome + ".")), reasons=1)
    assert results["accuracy"] == model.score(new, new.outcome) and "reason_1" in columns
    with pytest.raises(InputError, match="training lacks: 'dead'"):
        predict_rows(model, reader(new.replace("ill", "dead")))
