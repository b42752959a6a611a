"""A few rows take a short way through a run's model, which answers as the long way does, in any thread."""

import datetime
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rkmflow
from rkmflow.data.readers.records import RecordReader
from rkmflow.operator import expansion, resident

pytestmark = pytest.mark.filterwarnings("ignore::rkmflow.DriftWarning")
WORDS = [
    "slow",
    "late",
    "kind",
    "quick",
    "broken",
    "fine",
    "staff",
    "parcel",
    "price",
    "again",
    "never",
    "good",
]


def orders(n, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "price": random.lognormal(size=n).round(2),
            "items": random.integers(1, 9, n),
            "city": random.choice(["Oslo", "Lima", "New York", None], n),
            "gift": random.random(n) < 0.3,
            "floor": random.integers(0, 4, n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 400, n), "D"),
            "note": [" ".join(random.choice(WORDS, 8)) for _ in range(n)],
        }
    )
    table.loc[random.random(n) < 0.1, "price"] = np.nan
    cost = table["items"] + table.price.fillna(1) + 2 * (table.city == "Oslo") + random.normal(size=n)
    return table.assign(cost=cost)


@pytest.fixture(scope="module", params=["one view", "two views", "forest"])
def model(request, tmp_path_factory):
    options = {
        "one view": {"model": "regressor"},
        "two views": {"model": "regressor", "views": [["price", "items", "day"], ["city", "gift", "floor"]]},
        "forest": {"model": "forest", "n_estimators": 5, "search": "none"},
    }[request.param]
    reading = {"label": "cost", "categorical": ["floor"], "missing": [-999, "unknown"], "time": False}
    run = rkmflow.train(orders(150, 0), evaluate="none", importance=False, **reading, **options)
    path = tmp_path_factory.mktemp("served") / "model.rkm"
    run.model.save(path)
    return rkmflow.load(path)


def the_long_way(model, rows, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(RecordReader, "read", lambda *_: None)
        patch.setattr(resident, "MOST_QUERIES", 0)
        return model.predict_interval(rows)


def test_plain_rows_need_no_frame_and_no_task(model, monkeypatch):
    new = orders(7, 1)
    rows = new.to_dict("records")
    expected = the_long_way(model, new, monkeypatch)
    assert_allclose(model.predict_interval(new), expected, rtol=1e-9)
    monkeypatch.setattr(pd.DataFrame, "__init__", None)
    monkeypatch.setattr(expansion, "_in_tasks", None)
    assert_allclose(model.predict_interval(rows), expected, rtol=1e-9)
    assert_allclose([model.predict_interval(row)[0] for row in rows], expected, rtol=1e-9)


ODD_VALUES = {
    "price": [None, -999, "12.5", "unknown", 3, np.float32(2.5), True, "", pd.NA, np.inf, "dear", 10**400],
    "city": ["oslo", " New  York ", "'Lima'", "Paris", "", "NA", "?", "unknown", np.nan, 7, 2.5, ["Oslo"]],
    "gift": [1, 0, "true", "False", None, np.True_],
    "floor": [2.0, "2", "2.0", 11, None, np.int64(3), -999],
    "day": [
        "2024-03-05",
        "2024-03-05 10:30",
        "5 March 2024",
        "2024-13-45",
        datetime.date(2024, 3, 5),
        pd.NaT,
        7,
    ],
    "note": ["  late   parcel", None, "", "N/A", "\N{LATIN SMALL LIGATURE FI}ne staff", 5],
}


def outcome(predict):
    try:
        return predict()
    except rkmflow.InputError as error:
        return str(error)


@pytest.mark.parametrize("column", [*ODD_VALUES, "names"])
def test_odd_values_and_names_mean_what_they_do_in_a_file(model, column, monkeypatch):
    [row] = orders(1, 2).to_dict("records")
    rows = [row | {column: value} for value in ODD_VALUES.get(column, ())] or [
        {name.upper(): value for name, value in row.items()},
        {name.replace("city", "City"): value for name, value in row.items()},
        {name: row[name] for name in ("price", "items", "day")},
        {name: row[name] for name in ("price", "city", "gift", "floor")},
        row | {"other": 1},
        [row, {"price": 1.0}],
    ]
    for odd in rows:
        expected = outcome(lambda odd=odd: the_long_way(model, odd, monkeypatch))
        found = outcome(lambda odd=odd: model.predict_interval(odd))
        if isinstance(expected, str):
            assert found == expected
        else:
            assert_allclose(found, expected, rtol=1e-9, err_msg=str(odd))


def test_threads_may_share_a_model_from_its_first_row(model, tmp_path):
    rows = orders(24, 3).to_dict("records")
    expected = [model.predict_interval(row) for row in rows]
    model.save(tmp_path / "model.rkm")
    fresh = rkmflow.load(tmp_path / "model.rkm")
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(fresh.predict_interval, rows)), expected)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "chi2"])
def test_few_rows_decide_as_many_do_also_without_a_view_and_after_a_refit(kernel):
    random = np.random.default_rng(0)
    A, B = random.random((2, 200, 3))
    model = rkmflow.TMvRKM(kernel=kernel)
    for y in (np.arange(200) % 3, A[:, 0] > 0.5):
        model.fit([A, B], y)
        assert_allclose(model.decision_function([A[:1], B[:1]]), model.decision_function([A, B])[:1])
        assert_allclose(model.decision_function([A[:3], None]), model.decision_function([A, None])[:3])


def test_the_guides_server_answers_and_refuses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/guide/serving.md").read_text("utf-8")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)

    def ask(body):
        with closing(HTTPConnection(*server.server_address, timeout=60)) as connection:
            connection.request("POST", "/", json.dumps(body))
            response = connection.getresponse()
            return response.status, json.load(response)

    flats = [{"area": 40, "town": "Ely"}, {"area": 120, "town": "Bath"}]
    faulty = [{"area": "wide", "town": "Ely"}, {"view": "flats.csv"}, "flats.csv"]
    with names["serve"](port=0) as server, ThreadPoolExecutor(4) as pool:
        pool.submit(server.serve_forever)
        try:
            statuses, (small, large, *errors) = zip(*pool.map(ask, flats + faulty), strict=True)
        finally:
            server.shutdown()
    assert statuses == (200, 200, 400, 400, 400)
    assert small["low"] < 480 < small["high"] and large["low"] < 2160 < large["high"]
    assert large["high"] - large["low"] > 2 * (small["high"] - small["low"])
    assert "'area'" in errors[0]["error"] and "lacks columns" in errors[1]["error"]
