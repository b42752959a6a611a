"""A blend is a weighted average of its members, with weights from held-out rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_regressor
from sklearn.neighbors import KNeighborsClassifier

import dense_reference as ref
import rkmflow
from rkmflow import Blend, InputError, LinearRegressor, MvRKM, NumberTarget, RKMRegressor
from rkmflow.search import blend
from rkmflow.testing import checks
from rkmflow_references import Logistic

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2))


def test_it_is_the_weighted_average_of_members_fitted_alone():
    y = np.sin(2 * X[:, 0]) + X[:, 1] + RANDOM.normal(0, 0.3, len(X))
    members = [RKMRegressor(sigma=0.5), LinearRegressor()]
    model = clone(Blend(members)).fit(X, y)
    alone = [clone(member).fit(X, y).predict(X) for member in members]
    assert is_regressor(model) and len(model.members_) == 2
    assert_allclose(model.predict(X), model.member_weights_ @ alone)
    assert not hasattr(members[0], "fitted_")


def test_the_weights_are_those_of_a_grid_search(monkeypatch):
    monkeypatch.setattr(blend, "PULL", 0)
    y = X[:, 0]
    values = np.array([y + RANDOM.normal(0, spread, len(y)) for spread in (0.3, 0.6)])
    grid = np.linspace(0, 1, 1001)
    errors = [np.mean((share * values[0] + (1 - share) * values[1] - y) ** 2) for share in grid]
    found = blend._best_weights(values, NumberTarget.read(y), np.ones(len(y)))
    assert_allclose(found, [grid[np.argmin(errors)], 1 - grid[np.argmin(errors)]], atol=0.005)


def test_a_member_that_only_memorises_gets_little_weight():
    y = X[:, 0] + RANDOM.logistic(0, 0.4, len(X)) > 0
    model = Blend([Logistic(), MvRKM(sigma=0.01, lam=1e-6)], probability="auto").fit(X, y)
    assert isinstance(model.members_[0], Logistic) and model.member_weights_[0] > 0.8
    assert_allclose(model.predict_proba([[0.4, 0.0]])[0, 1], 0.73, atol=0.1)


@pytest.mark.parametrize(
    "check", checks(Blend(["logistic", MvRKM()]), Blend([RKMRegressor(), "logistic"])), ids=str
)
def test_conformance(check):
    check()


@pytest.mark.parametrize("label", ["ill", "stay"])
def test_a_run_is_scored_explained_and_saved_with_categories_and_text(label, tmp_path):
    random = np.random.default_rng(0)
    ward, note = random.integers(0, 40, 240), random.integers(0, 2, 240)
    words = random.choice(["seen", "today", "at", "home", "by", "nurse", "again", "late"], (240, 6))
    stay = X[:240, 0] + 2 * (ward % 2) + 2 * note + random.normal(0, 0.3, 240)
    table = pd.DataFrame(
        {
            "dose": 1000 * X[:240, 0],
            "ward": [f"w{w}" for w in ward],
            "note": [
                " ".join(own) + (" with fever" if n else " feels fine")
                for own, n in zip(words, note, strict=True)
            ],
            label: stay if label == "stay" else np.where(stay > 2, "yes", "no"),
        }
    )
    run = rkmflow.train(
        table,
        label=label,
        text=["note"],
        model="blend",
        models=["mvrkm", "logistic"] if label == "stay" else None,
        importance=False,
        reasons=1,
        folder=tmp_path,
    )
    assert run.results["model"].startswith("blend") and run.results[run.results["metric"]] > 0.7
    assert set(run.predictions["reason_1"].dropna()) == {"dose", "ward", "note"}
    assert sum(weight for _, weight in run.results["members"]) == pytest.approx(1) and "blend of" in str(run)
    loaded = rkmflow.load(tmp_path / "model.rkm")
    method = "predict_interval" if label == "stay" else "predict_proba"
    assert_allclose(getattr(loaded, method)(table), getattr(run.model, method)(table))


@pytest.mark.parametrize(
    ("models", "message"),
    [([], "list of models"), (["kpca"], "members of one kind"), ([MvRKM(lam=-1)], "lam=-1")],
)
def test_bad_members_are_refused(models, message):
    with pytest.raises(InputError, match=message):
        Blend(models).fit(*ref.blobs(30))


def test_with_no_row_to_hold_out_the_members_count_alike():
    model = Blend([MvRKM(), KNeighborsClassifier(1)]).fit(np.eye(3), list("abc"))
    assert model.member_weights_.tolist() == [0.5, 0.5] and model.predict(np.eye(3)).tolist() == list("abc")


def test_in_time_order_it_is_not_fitted_again_for_its_intervals(monkeypatch):
    fits, learn = [], blend.BlendModel.learn
    monkeypatch.setattr(blend.BlendModel, "learn", lambda *given: fits.append(learn(*given)))
    table = pd.DataFrame({"day": np.arange(90.0) / 2, "x": X[:90, 0], "y": X[:90].sum(axis=1)})
    options = {"time": "day", "search": "none", "evaluate": "none", "importance": False}
    model = rkmflow.train(table, label="y", model=Blend([LinearRegressor()]), **options).model
    assert len(fits) == 1 and np.isfinite(model.predict_interval(table[:2])).all()
