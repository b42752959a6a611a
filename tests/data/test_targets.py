"""Counts, several labels and survival, as tables hold them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from rkmflow import InputError, read_dataset

pytestmark = pytest.mark.usefixtures("command_line_advice")

N = 400
RNG = np.random.default_rng(28)
X = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])
TIME, EVENT, OTHER = RNG.exponential(20, N).round(1), RNG.integers(0, 2, N), RNG.integers(0, 2, N)
STATUS = np.where(EVENT, "1:DECEASED", "0:LIVING")


@pytest.mark.parametrize("events", [EVENT, EVENT == 1, STATUS, np.where(EVENT, "Dead", "Alive")])
@pytest.mark.parametrize("label", [["t", "e"], ["e", "t"]])
def test_events_are_taken_as_they_are_written(events, label):
    table = X.assign(t=[np.nan, *TIME[1:]], e=events)
    data = read_dataset(table, label=label, target="survival", test=table[:9])
    assert_array_equal(data.labels, np.c_[TIME, EVENT][1:])
    assert_array_equal(data.test.labels, data.labels[:8])
    assert f"{EVENT[1:].sum()} events" in data.describe() and data.widths == [2]
    assert read_dataset(table.drop(columns="e"), schema=data.schema).labels is None


def test_a_record_array_is_survival():
    records = np.array(list(zip(EVENT, TIME, strict=True)), [("cens", bool), ("time", float)])
    assert_array_equal(read_dataset(X, labels=records).labels, np.c_[TIME, EVENT])


def test_several_labels_and_counts_as_told():
    table = X.assign(p=np.where(EVENT, "yes", "no"), q=OTHER)
    data = read_dataset(table, label=["p", "q"], target="labels")
    assert_array_equal(data.labels, np.c_[EVENT, OTHER])
    assert data.label_names == ["p", "q"]
    assert read_dataset(X.assign(q=OTHER), target="counts").labels.dtype == np.float64


@pytest.mark.parametrize(
    ("label", "target", "message"),
    [
        ("a", "counts", r"are counts, but data row \d+ has -"),
        (["a", "e"], "survival", "not negative"),
        (["a", "e"], "labels", "columns of 0 and 1"),
        ("e", "survival", "needs two columns"),
    ],
)
def test_labels_that_do_not_suit_their_target(label, target, message):
    with pytest.raises(InputError, match=message):
        read_dataset(X.assign(e=EVENT), label=label, target=target)


@pytest.mark.parametrize(
    ("time", "event"), [("time", "status"), ("OS_MONTHS", "OS_STATUS"), ("futime", "death")]
)
def test_a_follow_up_time_is_no_feature_without_asking(time, event):
    table = X.assign(**{time: TIME, event: STATUS})
    with pytest.raises(
        InputError, match=rf"'{time}' looks like the follow-up time.*data.label=\[{time},{event}\]"
    ):
        read_dataset(table, label=event)
    assert read_dataset(table, label=event, drop=time).widths == [2]
    assert "follow-up time" in read_dataset(table, label=event, target="classes").describe()
    assert read_dataset(table.rename(columns={event: "bought"}), label="bought").widths == [3]


def test_the_status_of_a_loan_is_no_event():
    table = X.assign(duration=TIME, status=np.where(EVENT, "good", "bad"))
    assert read_dataset(table, label="status").widths == [3]


def test_new_rows_without_labels_keep_the_labels_names():
    data = read_dataset(X.assign(p=EVENT, q=OTHER), label=["p", "q"])
    assert read_dataset(X, schema=data.schema).label_names == ["p", "q"]


POISSON = RNG.poisson(1.1, N)


@pytest.mark.parametrize(
    ("columns", "target"),
    [
        ({"p": EVENT, "q": np.where(OTHER, "yes", "no")}, "labels"),
        ({"OS_STATUS": STATUS, "t": TIME}, "survival"),
        ({"weeks": TIME, "arrest": EVENT}, "survival"),
        ({"p": TIME, "q": POISSON}, "numbers"),
        ({"hospital": POISSON}, "counts"),
        ({"N_stage": POISSON}, "classes"),
        ({"severity": POISSON}, "classes"),
        ({"no_show": POISSON % 3}, "classes"),
        ({"y": RNG.poisson(4, N)}, "counts"),
        ({"n_rooms": RNG.integers(1, 6, N)}, "counts"),
        ({"class": POISSON}, "classes"),
        ({"y": pd.Categorical(POISSON)}, "classes"),
        ({"y": RNG.integers(0, 10, N)}, "classes"),
        ({"y": RNG.binomial(6, 0.5, N)}, "classes"),
    ],
)
def test_the_target_is_told_from_the_labels(columns, target):
    assert read_dataset(X.assign(**columns), label=list(columns)).target == target


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"p": TIME, "q": EVENT}, "data.target=survival or data.target=numbers"),
        ({"time": TIME, "censored": EVENT}, "Does 1 in 'censored' mark the event"),
        ({"time": TIME, "status": EVENT + 1}, "events .* are 1.0, 2.0"),
    ],
)
def test_a_target_in_doubt_is_asked_about(columns, message):
    with pytest.raises(InputError, match=message):
        read_dataset(X.assign(**columns), label=list(columns))
