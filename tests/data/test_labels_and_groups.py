"""The label is taken only where it is plain; labels may be numbers or absent; repeating ids group rows."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from rkmflow import Dataset, InputError, read_dataset
from rkmflow.data.labels import match_labels
from rkmflow.data.splitting import split

pytestmark = pytest.mark.usefixtures("command_line_advice", "in_tmp_path")

N = 60
RNG = np.random.default_rng(6)
X = pd.DataFrame(RNG.normal(size=(N, 3)).round(3), columns=["height", "width", "depth"])
WORDS, BITS, PRICE = RNG.choice(["high", "low"], N), RNG.integers(0, 2, N), RNG.normal(50, 9, N).round(2)
SMALL = {name: RNG.integers(0, 9, N) for name in ("xbox", "ybox", "edge")}
FLAGS = {f"F{j}": RNG.integers(0, 2, N) for j in (1, 2, 3)}


def read(columns, **options):
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    return read_dataset("table.csv", **options)


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({**X, "size": WORDS}, "size"),
        ({"gender": WORDS, **X, "bought": BITS}, "bought"),
        ({"plan": WORDS, **X, "Loan_Status": BITS}, "Loan_Status"),
        ({"OVERALL_DIAGNOSIS": BITS, **FLAGS}, "OVERALL_DIAGNOSIS"),
        ({"x": SMALL["xbox"], "y": SMALL["ybox"], "class": WORDS}, "class"),
        ({"outcome": PRICE, **X, "smoker": BITS}, "outcome"),
    ],
)
def test_plain_labels_are_taken_and_named(columns, label):
    assert f"labels ({label})" in read(columns).describe()


@pytest.mark.parametrize(
    "columns",
    [
        {"letter": RNG.choice(list("ABC"), N), **SMALL},
        {"party": WORDS, **X, "smoker": BITS},
        {"survived": BITS, **X, "class": WORDS},
        {"final diagnosis": BITS, **X, "ward": WORDS},
        {"sick": BITS, **X, **FLAGS},
        {**X, "price": PRICE},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_doubtful_labels_are_asked_about(columns):
    with pytest.raises(InputError, match=r"as in \"?data\.label="):
        read(columns)


def test_the_hint_can_be_pasted():
    with pytest.raises(InputError) as caught:
        read({"Muscle loss": WORDS, **X})
    hint = str(caught.value).partition("as in ")[2].partition(", or")[0]
    assert shlex.split(hint) == ["data.label='Muscle loss'"]


def test_advice_in_python_has_pythons_terms(monkeypatch):
    monkeypatch.setattr("rkmflow.advice._command_line", False)
    with pytest.raises(InputError, match="as in label='Muscle loss', or give a file of labels with labels="):
        read({"Muscle loss": WORDS, **X})


def test_full_stops_and_quotes_are_no_part_of_a_class():
    stopped = np.where(np.arange(N) % 7 == 1, np.char.add(WORDS, "."), WORDS)
    assert read({**X, "label": stopped}).labels.tolist() == WORDS.tolist()
    assert (
        read({**X, "label": [f"'{2 * bit - 1}'" for bit in BITS]}).labels.tolist() == (2 * BITS - 1).tolist()
    )


def test_test_labels_are_matched_or_named():
    X.assign(label=np.char.add(np.char.upper(WORDS), "."))[:5].to_csv("test.csv", index=False)
    assert read({**X, "label": WORDS}, test="test.csv").test.labels.tolist() == WORDS[:5].tolist()
    X[:2].assign(label=["high", "medium"]).to_csv("test.csv", index=False)
    with pytest.raises(InputError, match=r"test.csv has labels that training lacks: 'medium'.*'high', 'low'"):
        read({**X, "label": WORDS}, test="test.csv")
    with pytest.raises(InputError, match="training lacks: 2"):
        Dataset([X], BITS, test=Dataset([X[:2]], [1, 2]))
    assert match_labels(np.array(["1", "False"]), np.array([False, True]), "new").tolist() == [True, False]


def test_the_training_file_is_no_test_file():
    with pytest.raises(InputError, match="also in the training data"):
        split(read({**X, "label": WORDS}, test="table.csv"))


def test_numbers_as_labels():
    data = read({**X, "target": PRICE})
    assert (data.target, data.labels.tolist()) == ("numbers", PRICE.tolist())
    assert read({**X, "price": PRICE}, target="numbers").label_name == "price"
    assert read({**X, "target": BITS}, target="numbers").labels.dtype == np.float64
    several = read({**X, "price": PRICE}, label=["price", "depth"], test="table.csv")
    assert several.widths == [2]
    assert_array_equal(several.test.labels, np.column_stack([PRICE, X.depth]))
    np.savez("set.npz", X=X, Y=several.labels)
    assert_array_equal(read_dataset("set.npz", target="numbers").labels, several.labels)
    with pytest.raises(InputError, match=r"'target'.*continuous"):
        read({**X, "target": PRICE}, target="classes")
    with pytest.raises(InputError, match=r"'size'.*are text"):
        read({**X, "size": WORDS}, label="size", target="numbers")


def test_where_no_label_is_needed_none_is_asked_for():
    assert read({**X, "count": BITS}, target="none").widths == [4]
    assert read({**X, "size": WORDS}, target="none").label_name == "size"
    partly = read({**X, "label": [None, *WORDS[1:]]}, target="none")
    assert (partly.n_rows, partly.widths, partly.target) == (N, [3], "none")


def test_a_column_is_not_dropped_for_being_sorted():
    assert read({"income": np.sort(RNG.permutation(90_000)[:N]), **X, "label": WORDS}).widths == [4]


def test_row_numbers_that_start_again_are_neither_features_nor_groups():
    data = read({"row.names": np.arange(N) % 35 + 1, **X, "label": WORDS})
    assert (data.widths, data.groups, data.ids) == ([3], None, None)


PATIENTS = np.arange(N) // 6


@pytest.mark.parametrize(
    ("name", "values"),
    [("patient_id", PATIENTS), ("SubjectID", PATIENTS), ("patient", [f"P{p}" for p in PATIENTS])],
)
def test_a_repeating_id_groups_the_rows_beside_other_ids(name, values):
    data = read({"id": np.arange(N), "scan_id": np.arange(N) % 30, name: values, **X, "label": WORDS})
    assert (data.group_name, data.id_name, data.widths) == (name, "id", [3])
    train, test = split(data)
    assert not set(PATIENTS[train.rows]) & set(PATIENTS[test.rows])


def test_groups_as_told():
    assert read({"subject": WORDS, **X, "label": BITS}).groups is None
    data = read({"farm": [None, None, *PATIENTS[2:]], **X, "label": WORDS}, groups="farm")
    assert data.widths == [3] and len(set(data.groups)) == 12
    assert_array_equal(read({**X, "label": [None, *WORDS[1:]]}, groups=PATIENTS).groups, PATIENTS[1:])
    np.savez("set.npz", X=X, kind=BITS, farm=PATIENTS)
    data = read_dataset("set.npz", groups="farm")
    assert (data.label_name, data.groups.tolist()) == ("kind", PATIENTS.tolist())
    with pytest.raises(InputError, match=r"data\.groups names 'herd'"):
        read({**X, "label": WORDS}, groups="herd")
    with pytest.raises(InputError, match="60 rows but groups has 59"):
        read({**X, "label": WORDS}, groups=PATIENTS[1:])


def test_the_usual_markers_can_be_replaced():
    Path("table.csv").write_text("country,size,label\nNA,1.5,a\nZA,-9,b\nx,2.5,a\n")
    view = read_dataset("table.csv", missing=["x", -9], default_missing=False).views[0]
    assert view.country.tolist() == ["NA", "ZA", None] and view["size"].isna().tolist() == [
        False,
        True,
        False,
    ]
