"""Default runs on tables with blanks, many levels, dates and text."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import rkmflow
from rkmflow.data.coded import stays_on_disk
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.rows import lazy

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in training")


def trained(table, **options):
    return rkmflow.train(table, label="y", **{"importance": False} | options)


def model_of(table, **options):
    return trained(table, evaluate="none", **options).model


@pytest.mark.parametrize("model", [None, "logistic"])
@pytest.mark.parametrize("values", [["yes"], ["u", "u", "u", "v"], [1.0], [0.0, 0.0, 0.0, 1.0, 2.0]])
def test_being_blank_tells_the_class(values, model):
    random = np.random.default_rng(0)
    y = random.integers(2, size=200)
    cells = pd.Series(random.choice(values, 200)).mask(y == 0)
    table = pd.DataFrame({"x": random.normal(size=200), "box": cells, "y": y})
    options = {"model": model, "search": "none"} if model else {}
    assert model_of(table[:140], **options).score(table[140:], y[140:]) > 0.97


@pytest.mark.parametrize("blank", ["NA", ""])
def test_a_blank_in_a_file_is_a_level(blank, tmp_path):
    random = np.random.default_rng(0)
    pool, area = random.choice([blank, "fair", "good"], 200, p=[0.7, 0.2, 0.1]), random.normal(size=200)
    price = 10 * area + pd.Series(pool).map({blank: 200, "fair": 260, "good": 300})
    pd.DataFrame({"area": area, "pool": pool, "y": price}).to_csv(tmp_path / "houses.csv", index=False)
    assert trained(tmp_path / "houses.csv").results["r2"] > 0.99


def shops(rows, levels, seed):
    random = np.random.default_rng(seed)
    shop, effects, x = (
        random.integers(levels, size=rows),
        random.normal(size=levels),
        random.normal(size=rows),
    )
    y = (effects - effects.mean())[shop] + 0.5 * x + 0.1 * random.normal(size=rows)
    return pd.DataFrame({"x": x, "shop": [f"shop {i}" for i in shop], "y": y})


@pytest.mark.parametrize(("levels", "seed"), [(10, 0), (30, 1), (100, 0), (300, 0), (300, 1)])
def test_a_new_level_is_predicted_at_about_the_mean(levels, seed):
    table = shops(700, levels, seed)
    model, new = model_of(table[:400]), table[400:]
    assert abs(model.predict({"x": 0.0, "shop": "a new shop"})[0]) < 0.4 * table.y.std()
    assert r2_score(new.y, model.predict(new)) > r2_score(new.y, 0.5 * new.x)


def test_over_a_thousand_levels_train_as_one_column_and_survive_a_file(tmp_path):
    table = shops(3400, 1100, 0)
    model, new = model_of(table[:3000]), table[3000:]
    assert model.model.view_widths_ == [2] and model.score(new, new.y) > 0.65
    model.save(tmp_path / "shops.rkm")
    assert_allclose(rkmflow.load(tmp_path / "shops.rkm").predict(new), model.predict(new))


def reviews(rows, seed=0):
    """Of 400 words with Zipf's frequencies, a quarter lean to one class."""
    random = np.random.default_rng(seed)
    words = np.array(["".join(random.choice(list("abcdefghiklmnoprstu"), 5)) for _ in range(400)])
    leanings = random.normal(size=400) * (random.random(400) < 0.25)
    y = random.integers(2, size=rows)
    odds = np.exp(np.outer([-0.7, 0.7], leanings)) / np.arange(10, 410)
    texts = [" ".join(random.choice(words, 14, p=odds[label] / odds[label].sum())) for label in y]
    noise = pd.DataFrame(random.normal(size=(rows, 4))).add_prefix("x")
    return noise.assign(review=texts, y=y)


@pytest.mark.parametrize(("columns", "seed"), [(["review"], 0), (["x0", "x1", "x2", "x3", "review"], 1)])
def test_text_is_never_clearly_worse_than_logistic_regression_on_its_words(columns, seed):
    table = reviews(1300, seed)
    train, test = table[:500], table[500:]
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(train.review)
    peer = GridSearchCV(LogisticRegression(), {"C": [0.3, 3, 30]}, scoring="roc_auc", cv=3)
    peer.fit(words.transform(train.review), train.y)
    to_match = roc_auc_score(test.y, peer.decision_function(words.transform(test.review)))
    found = roc_auc_score(test.y, model_of(train[[*columns, "y"]]).predict_proba(test[columns])[:, 1])
    assert found > to_match - 0.02 > 0.7


def orders(rows=300):
    """The label follows a date's weekday, a shop and a word, in that order, and not ``x``."""
    random = np.random.default_rng(0)
    table = reviews(rows)[["x0", "review"]]
    day = pd.Timestamp("2021-01-04") + pd.to_timedelta(random.integers(700, size=rows), "D")
    shop, urgent = random.integers(6, size=rows), random.random(rows) < 0.5
    table["review"] += np.where(urgent, " urgent please hurry", "")
    y = 6.0 * (day.day_of_week >= 5) + 3 * (shop % 2) + 2 * urgent + 0.1 * random.normal(size=rows)
    return table.assign(day=day, shop=[f"shop {i}" for i in shop], y=y)


@pytest.mark.parametrize(("kernel", "lam", "least_r2"), [("learned", 1, 0.95), ("rbf", 0.02, 0.75)])
def test_importance_and_reasons_name_the_original_columns(kernel, lam, least_r2, tmp_path):
    table = orders()
    run = trained(table, importance=True, model=rkmflow.RKMRegressor(kernel=kernel, lam=lam), search="none")
    assert run.results["r2"] > least_r2
    assert list(run.results["importance"]) == ["day", "shop", "review", "x0"]
    assert run.results["column_alone"]["day"] > 0.4 > run.results["column_alone"]["review"]
    run.model.save(tmp_path / "orders.rkm")
    weekend = table[table.day.dt.day_of_week == 6][:5]
    reasons = rkmflow.load(tmp_path / "orders.rkm").explain(weekend, top=1)
    assert (reasons.reason_1 == "day").all() and (reasons.effect_1 > 3).all()


def test_rows_may_lack_a_view_of_text_and_categories():
    table = orders()
    words = table[["review", "shop"]].mask(table.index.to_series() % 5 == 0, axis=0)
    views = {"numbers": table[["x0", "day"]], "words": words}
    model = rkmflow.train(
        {name: view[:240] for name, view in views.items()}, table.y[:240], evaluate="none"
    ).model
    assert model.score({name: view[240:] for name, view in views.items()}, table.y[240:]) > 0.8
    assert r2_score(table.y[240:], model.predict({"numbers": views["numbers"][240:]})) > 0.4


def test_one_wild_cell_does_not_flatten_its_column():
    y = np.arange(450) % 3
    blobs = np.array([[0, 0], [8, 0], [0, 8]])[y] + np.random.default_rng(0).normal(size=(450, 2))
    table = pd.DataFrame(np.vstack([blobs, [9999, 0]]), columns=["a", "b"])
    model = rkmflow.train(table, model=rkmflow.MvKSC(n_clusters=3)).model
    assert adjusted_rand_score(y, model.predict(table[:450])) > 0.98


def test_only_a_kernel_that_reads_codes_is_given_them():
    table = shops(150, 12, 0)
    X, rbf = table[["x", "shop"]], rkmflow.RKMRegressor(kernel="rbf")
    pipeline = make_pipeline(Preprocessor(codes=True), rkmflow.RKMRegressor(kernel="learned"))
    assert pipeline.fit(X, table.y)[1].kernel_.terms[0].kernel.categories == 1
    with pytest.raises(rkmflow.InputError, match="codes=False"):
        make_pipeline(Preprocessor(codes=True), rbf).fit(X, table.y)
    changed = clone(model_of(table, model="regressor")).set_params(model__kernel="rbf").fit(X, table.y)
    searched = model_of(table, model=rkmflow.RKMRegressor(kernel="learned"), search={"kernel": ["rbf"]})
    assert changed.model.view_widths_ == searched.model.view_widths_ == [13]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_table_on_disk_gives_the_model_of_the_table_in_memory(on_cluster, tmp_path, monkeypatch):
    table = orders(200)
    table.loc[::9, ["review", "day"]], table.loc[::7, "shop"] = None, None
    table.to_parquet(path := tmp_path / "orders.parquet", row_group_size=70)
    expected = model_of(path).predict(table)
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr("rkmflow.data.readers.formats.columnar._SMALL_BLOCKS", 0)
    assert stays_on_disk(rkmflow.read_dataset(path, label="y").views[0])
    with ExitStack() as stack:
        if on_cluster:
            local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            stack.enter_context(Client(processes=False, n_workers=2, threads_per_worker=1, **local))
        assert_allclose(model_of(path).predict(path), expected, atol=1e-3)
