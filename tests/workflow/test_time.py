"""With times, every split and fold trains on the past."""

import numpy as np
import pandas as pd
import pytest

from rkmflow import Dataset, InputError, compare, read_dataset, train
from rkmflow.data.splitting import folds_of, grouped, split
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.rows.forward import forward_folds, latest_rows

QUICK = {"search": "none", "importance": False}


def hotel(rows=400, wander=6):
    """Prices whose level wanders from day to day, in the order of their dates."""
    rng = np.random.default_rng(0)
    days, nights = np.sort(rng.integers(0, 200, rows)), rng.integers(1, 8, rows) + rng.random(rows)
    level = wander * np.cumsum(rng.normal(size=200))
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame(
        {"date": dates, "nights": nights, "price": level[days] - 3 * nights + rng.normal(size=rows)}
    )


@pytest.mark.parametrize("seed", range(6))
def test_folds_train_on_all_the_past_and_never_part_a_day(seed):
    rng = np.random.default_rng(seed)
    times = rng.integers(0, [3, 40][seed % 2], 200).astype(float)
    times[:5] = np.nan
    held = latest_rows(times, 0.3)
    for past, future in [*forward_folds(times, 4), (np.flatnonzero(~held), np.flatnonzero(held))]:
        assert past.tolist() == np.flatnonzero(~(times >= times[future].min())).tolist()
    assert abs(held.mean() - 0.3) < 0.1


def test_a_class_that_appears_late_trains_on_its_first_row_and_says_so():
    labels = np.r_[np.arange(90) % 2, [2] * 10]
    past, future = split(Dataset([np.arange(100.0)[:, None]], labels, times=np.arange(100)))
    assert past.rows.tolist() == [*range(70), 90] and future.n_rows == 29 and "appears late" in past.notes[0]


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_table_in_date_order_is_split_by_time_unless_told_not_to(order):
    table = hotel()[order].reset_index(drop=True)
    past, future = split(read_dataset(table, label="price"))
    assert (
        table.date[past.rows].max() < table.date[future.rows].min() and "trains on the past" in past.notes[-1]
    )
    past, future = split(read_dataset(table, label="price", time=False))
    assert table.date[past.rows].max() > table.date[future.rows].median() and past.times is None


def test_groups_that_run_through_time_stay_whole_unless_time_is_asked_for():
    table = hotel().assign(guest=np.arange(400) % 40)
    past, future = split(read_dataset(table, label="price", groups="guest"))
    assert not set(table.guest[past.rows]) & set(table.guest[future.rows])
    run = train(table, label="price", groups="guest", time="date", **QUICK)
    assert run.results["by_group"]["returning"]["n_test"] == run.results["n_test"]
    assert not any("kept on one side" in note for note in run.results["notes"])


@pytest.mark.parametrize(
    "options",
    [{}, {"search": {"lam": [0.1, 1]}}, {"search": "none"}, {"evaluate": "cv", "cv_folds": 2, **QUICK}],
)
@pytest.mark.parametrize("classes", [False, True])
def test_the_search_calibration_and_intervals_train_on_the_past(monkeypatch, options, classes):
    table = hotel(200).sample(frac=1, random_state=0)
    if classes:
        table["price"] = table.nights + np.random.default_rng(0).normal(size=200) > 4.5
    folds, seen = TrainingData.folds, []

    def watched(data, *arguments):
        found = folds(data, *arguments)
        seen.extend(data.times[past].max() < data.times[future].min() for past, future in found)
        return found

    monkeypatch.setattr(TrainingData, "folds", watched)
    run = train(table, label="price", time="date", **options)
    assert seen and all(seen) and run.results["by_time"]
    dates = table.date.to_numpy()
    assert dates[run.predictions.row].min() > np.delete(dates, run.predictions.row).max()


def test_intervals_allow_for_the_wandering_of_the_future():
    table = hotel()
    widths = [
        np.diff(
            train(table, label="price", time=time, importance=False).predictions[["lower", "upper"]]
        ).mean()
        for time in ("date", False)
    ]
    assert widths[0] > 2 * widths[1]


def test_the_latest_rows_are_shown_only_when_they_are_clearly_worse():
    run = train(hotel().sample(frac=1, random_state=0), label="price", importance=False)
    latest = run.results["latest"]
    assert latest["clearly_worse"] and latest["r2"] < 0.5 and run.results["r2"] > 0.8
    assert "the latest" in str(run) and "on the latest rows" in run._page()
    steady = train(hotel(wander=0).sample(frac=1, random_state=0), label="price", importance=False)
    assert steady.results["latest"]["r2"] > 0.9 and "the latest" not in str(steady)


@pytest.mark.parametrize("evaluate, cells", [("holdout", 1), ("cv", 5)])
def test_a_comparison_goes_by_time_and_is_not_repeated(evaluate, cells):
    found = compare(["linear"], [hotel()], label="price", evaluate=evaluate, search="none")
    assert len(found.cells) == cells and found.table["mean"][0] < 0.5
    assert "stratified" not in str(found)


def test_copies_with_another_date_stay_together_and_one_time_is_refused():
    X = np.tile(np.random.default_rng(0).normal(size=(50, 3)), (2, 1))
    for past, future in folds_of(grouped(Dataset([X], X[:, 0], times=np.arange(100))), 3, 0):
        assert not set(past % 50) & set(future % 50)
    with pytest.raises(InputError, match="one value at most"):
        split(Dataset([X], X[:, 0], times=np.ones(100)))
