"""A column of weights counts in fits and scores, and is no feature."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from rkmflow import InputError, compare, train

QUICK = {"search": "none", "importance": False}


def two_populations(rows=400):
    """Heavy rows rise with x and light rows fall with it, so the weights decide the sign."""
    rng = np.random.default_rng(0)
    heavy, x = rng.random(rows) < 0.3, rng.normal(size=rows)
    return pd.DataFrame(
        {"x": x, "w": np.where(heavy, 20.0, 1), "y": np.where(heavy, x, -x) + 0.3 * rng.normal(size=rows)}
    )


def test_numbers_are_fitted_and_scored_by_weight():
    table = two_populations()
    run = train(table, label="y", weights="w")
    rows = run.predictions
    weights = table.w[rows.row]
    assert run.model.feature_names_in_.tolist() == ["x"] and run.model.predict({"x": 1.0})[0] > 0.5
    assert run.results["r2"] == pytest.approx(
        metrics.r2_score(rows.label, rows.prediction, sample_weight=weights)
    )
    assert run.results["mae"] == pytest.approx(np.average(abs(rows.label - rows.prediction), weights=weights))
    assert run.results["importance"]["x"] > 0.3
    found = compare(["linear"], [table], label="y", weights="w", splits=1, search="none")
    assert found.table["mean"][0] == pytest.approx(run.results["r2"], abs=0.1)


@pytest.mark.parametrize("evaluate", ["holdout", "cv"])
def test_class_metrics_equal_scikit_learns_with_weights(evaluate):
    table = two_populations().assign(y=lambda rows: rows.y > 0)
    run = train(table, label="y", weights="w", positive=True, evaluate=evaluate, cv_repeats=1, **QUICK)
    rows = run.predictions
    for name, function, column in [
        ("accuracy", metrics.accuracy_score, "prediction"),
        ("balanced_accuracy", metrics.balanced_accuracy_score, "prediction"),
        ("precision", metrics.precision_score, "prediction"),
        ("f1_positive", metrics.f1_score, "prediction"),
        ("auc", metrics.roc_auc_score, "decision"),
        ("average_precision", metrics.average_precision_score, "decision"),
        ("log_loss", metrics.log_loss, "probability_True"),
    ]:
        assert run.results[name] == pytest.approx(
            function(rows.label, rows[column], sample_weight=table.w[rows.row])
        )
    assert run.results["auc"] > 0.7


def test_rows_of_no_weight_are_left_out_and_bad_weights_are_refused():
    table = two_populations(100)
    results = train(table.assign(w=np.arange(100) % 2), label="y", weights="w", **QUICK).results
    assert results["n_train"] + results["n_test"] == 50
    with pytest.raises(InputError, match=r"'w'.*row 1 has -1"):
        train(table.assign(w=np.arange(100) - 1), label="y", weights="w")
