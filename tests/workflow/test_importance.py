"""Importance on data whose truth is known."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier

from rkmflow import Dataset, Regressor, from_sklearn, train
from rkmflow.experiments.explanations import columns, importance
from study_data import clinic, named, three_views


@pytest.mark.parametrize("label", ["classes", "numbers"])
def test_planted_columns_lead_and_a_noise_view_is_worth_nothing(label):
    views, value = three_views(600)
    results = train(views, value > 0 if label == "classes" else value).results
    assert set(list(results["importance"])[:4]) == {"a0", "a1", "a2", "b0"}
    lost, alone = results["view_importance"], results["view_alone"]
    assert lost["strong"] > lost["weak"] > 0.03 and abs(lost["noise"]) < 0.01
    chance = 0.5 if label == "classes" else 0
    assert alone["strong"] > alone["weak"] > chance + 0.05 and abs(alone["noise"] - chance) < 0.1
    # Each column of the product says nothing by itself.
    assert results["column_alone"]["a0"] > chance + 0.08 > results["column_alone"]["a1"]


def test_a_category_counts_as_one_column():
    results = train(clinic(), label="outcome", search="none").results
    assert list(results["importance"]) == ["marker", "ward", "height"]
    assert results["view_names"][-1] == "PCA" and results["column_alone"]["ward"] > 0.6


class Known(Regressor):
    """A plugin that is told the truth, 2 x_7 + 3 x_p x_q, and shows nothing of it."""

    def learn(self, data):
        self.pair_ = [data.widths[0] // 3, data.widths[0] // 2]

    def decide(self, views):
        return (2 * views[0][:, 7] + 3 * views[0][:, self.pair_].prod(axis=1))[:, None]


def known_data(count, width):
    X = np.random.default_rng(0).normal(size=(count, width))
    return Dataset([X], 2 * X[:, 7] + 3 * X[:, width // 3] * X[:, width // 2])


def test_the_loss_is_the_variance_that_a_column_carries():
    results = train(known_data(4000, 30), model=Known(), scaling="none").results
    for name, share in {"column 7": 4 / 13, "column 10": 9 / 13, "column 15": 9 / 13}.items():
        error = results["importance_errors"][name]
        assert abs(results["importance"][name] - share) < 3 * error < 0.45
    assert list(results["importance"].values())[3:] == [0] * 27


def test_thousands_of_columns_cost_few_predictions_and_an_interaction_is_still_found(monkeypatch):
    asked, answer = [], columns.Probe.answer
    monkeypatch.setattr(
        columns.Probe, "answer", lambda self, rows: asked.append(len(rows[0])) or answer(self, rows)
    )
    monkeypatch.setattr(importance, "affordable_rows", lambda *_: 16_000)
    results = train(known_data(200, 2000), model=Known(), scaling="none").results
    assert set(list(results["importance"])[:3]) == {"column 7", "column 666", "column 1000"}
    assert len(results["importance"]) == 2000 and "in blocks" in results["importance_note"]
    assert sum(asked) < 16_000


def test_a_wrapped_model_that_joins_its_views():
    views, value = three_views()
    model = from_sklearn(ExtraTreesClassifier(n_estimators=25))()
    results = train(views, np.digitize(value, [-1, 1]), model=model, search="none").results
    assert (
        "a0" in list(results["importance"])[:2]
        and abs(results["view_importance"]["noise"]) < 3 * results["view_importance_errors"]["noise"] < 0.06
    )


def test_sparse_rows_give_what_dense_ones_do():
    X = sparse.random_array((200, 12), density=0.3, rng=0).tocsr()
    y = X[:, [3]].toarray().ravel() > 0
    options = {"model": "rkm", "sigma": 1, "search": "none", "scaling": "none", "reasons": 1}
    thin, full = (train(Dataset([view], y), **options) for view in (X, X.toarray()))
    assert next(iter(thin.results["importance"])) == "column 3"
    assert thin.results["importance"] == pytest.approx(full.results["importance"], abs=1e-5)
    assert thin.predictions.effect_1.to_numpy() == pytest.approx(
        full.predictions.effect_1, abs=1e-5, nan_ok=True
    )


def test_a_name_in_two_views_is_told_apart():
    X = np.random.default_rng(0).normal(size=(100, 4))
    results = train(
        {"rna": named("g", X[:, :2]), "protein": named("g", X[:, 2:])}, X[:, 2] > 0, search="none"
    ).results
    assert next(iter(results["importance"])) == "protein: g0" and len(results["importance"]) == 4
