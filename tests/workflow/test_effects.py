"""Effect curves show what a column does, and cross-validation says how steadily it led."""

import numpy as np
import pandas as pd
import pytest

from rkmflow import train


def shop(rows=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"price": rng.uniform(10, 30, rows), "noise": rng.normal(size=rows)})
    table["shelf"] = rng.choice(["top", "<low>", "eye"], rows)
    by_shelf = table.shelf.map({"top": 0, "<low>": -5, "eye": 5})
    return table.assign(sales=50 - 2 * table.price + by_shelf + rng.normal(size=rows))


def test_curves_are_in_the_columns_own_units():
    run = train(shop(), label="sales", model="linear")
    price, shelf = run.results["effects"][:2]
    assert (price["column"], shelf["column"]) == ("price", "shelf") and 10 < price["x"][0] < 11
    assert np.polyfit(price["x"], price["y"][""], 1)[0] == pytest.approx(-2, abs=0.05)
    by_level = dict(zip(shelf["x"], shelf["y"][""], strict=True))
    assert by_level["eye"] - by_level["<low>"] == pytest.approx(10, abs=0.5)
    page = run._page()
    assert "What each column does" in page and "&lt;low&gt;" in page and "<low>" not in page


@pytest.mark.parametrize("names", [["poor", "good"], ["poor", "fair", "good"]])
def test_curves_of_classes_are_probabilities(names):
    table = shop()
    table["sales"] = pd.qcut(table.sales, len(names), labels=names).astype(str)
    options = {"positive": "good"} if len(names) == 2 else {}
    lines = train(table, label="sales", search="none", **options).results["effects"][0]["y"]
    good = lines["good" if len(names) > 2 else ""]
    assert 1 >= good[0] > 0.8 and 0.2 > good[-1] >= 0


def test_cross_validation_counts_the_folds_that_each_column_led():
    run = train(shop(), label="sales", model="linear", evaluate="cv", cv_repeats=1)
    led = run.results["folds_led"]
    assert led["price"] == led["shelf"] == 5 and led["noise"] <= 1
    assert "5 of 5" in run._page() and "of 5: price 5, shelf 5" in str(run)


def test_columns_that_were_left_out_are_listed_before_the_scores():
    run = train(
        shop().assign(order_id=[f"n{i}" for i in range(400)]), label="sales", model="linear", drop="noise"
    )
    page = run._page()
    assert set(run.results["left_out"]) == {"order_id", "noise"}
    assert page.index("Left out:") < page.index("order_id") < page.index("All scores")
