"""Rows unlike the training rows are named, and rows like them raise nothing."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import rkmflow
from rkmflow import DriftWarning
from rkmflow.experiments.provenance import json_ready
from rkmflow.report.run_page import prediction_page
from rkmflow.workflow.predicting import predict_rows
from rkmflow.workflow.summary import summary

QUICK = {"model": "linear", "search": "none", "importance": False, "evaluate": "none"}


def customers(seed, rows=600):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "tenure": rng.uniform(0, 100, rows),
            "height": rng.normal(170, 10, rows),
            "income": rng.lognormal(10, 0.6, rows),
            "claims": rng.lognormal(0, 2, rows) * (rng.random(rows) < 0.2),
            "visits": rng.poisson(0.5, rows),
            "score": np.where(rng.random(rows) < 0.03, np.nan, rng.standard_t(3, rows)),
            "plan": rng.choice(["basic", "plus", "pro"], rows),
            "town": [f"town {number}" for number in rng.zipf(1.5, rows)],
        }
    )
    return table.assign(spend=2 * table.tenure + rng.normal(size=rows))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model.rkm"
    rkmflow.train(customers(0), label="spend", **QUICK).model.save(path)
    return rkmflow.load(path)


def test_rows_like_the_training_rows_raise_nothing(model):
    new = customers(1, 5000)
    with warnings.catch_warnings(action="error"):
        model.predict(new)
        for size in (1, 3, 30):
            for start in range(0, 20 * size, size):
                model.predict(new[start : start + size])


@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize(
    "change, message",
    [
        ({"height": -999.0}, "'height' is far outside its range"),
        ({"height": 1.7}, "'height' is far outside its range"),
        ({"tenure": 200.0}, "'tenure' is far outside its range"),
        ({"income": np.nan}, "'income' is blank"),
        ({"plan": "gold"}, "'plan' is a level not seen in training.*gold"),
    ],
)
def test_a_changed_column_is_named(model, rows, change, message):
    with pytest.warns(DriftWarning, match=message) as caught:
        model.predict(customers(2, rows).assign(**change))
    assert len(caught) == 1 and str(caught[0].message).count("' is ") == 1


@pytest.mark.parametrize("name, value", [("income", 22.0), ("score", np.nan), ("town", "elsewhere")])
def test_what_one_row_may_have_is_drift_in_many(model, name, value):
    new = customers(3, 200).assign(**{name: value})
    with warnings.catch_warnings(action="error"):
        model.predict(new[:1])
    with pytest.warns(DriftWarning, match=f"'{name}' is .* in 200 of 200 rows"):
        model.predict(new)


def test_arrays_and_lazy_rows_are_checked_and_an_absent_view_is_no_drift():
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = rkmflow.train([X[:, :2], X[:, 2:]], X[:, 0], **QUICK | {"model": "regressor"}).model
    with warnings.catch_warnings(action="error"):
        model.predict([X[:20, :2], np.full((20, 2), np.nan)])
    with pytest.warns(DriftWarning, match="'view 2: column 1' is far outside its range in 300 of 300"):
        model.predict([X[:, :2], da.from_array(X[:, 2:] + [0, 50], (70, 2))])


def test_the_report_of_a_prediction_run_names_the_column(model):
    new = customers(4).assign(height=-999.0)
    results, columns = predict_rows(model, lambda _, schema: rkmflow.read_dataset(new, schema=schema))
    assert [(drift["column"], drift["kind"], drift["rows"]) for drift in results["drift"]] == [
        ("height", "range", 600)
    ]
    results = json_ready(results | {"versions": {}, "config": {}})
    assert all(
        "is far outside its range" in text for text in (summary(results), prediction_page(results, columns))
    )
