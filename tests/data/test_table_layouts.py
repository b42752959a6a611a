"""Which column is the label, which are identifiers, and which make each view."""

import numpy as np
import pandas as pd
import pytest

from rkmflow.data.readers import read_dataset
from rkmflow.errors import InputError

pytestmark = pytest.mark.usefixtures("command_line_advice")

N = 60
RNG = np.random.default_rng(1)
X = pd.DataFrame(RNG.normal(size=(N, 5)).round(4), columns=["a_1", "a_2", "b_1", "b_2", "b_3"])
Y = RNG.choice(["cat", "big dog"], N)
CODES = RNG.integers(0, 3, N)
IDS = [f"s{i:03}" for i in range(N)]


@pytest.fixture
def save(tmp_path):
    def save(table, name="table.csv", **options):
        pd.DataFrame(table).to_csv(tmp_path / name, **{"index": False} | options)
        return tmp_path / name

    return save


def columns(*values):
    return pd.concat([pd.DataFrame(value) for value in values], axis=1, ignore_index=True)


VOTES = RNG.choice(["y", "n", "?"], (N, 6), p=[0.45, 0.45, 0.1])
BOARD = RNG.choice(list("xob"), (N, 6))


@pytest.mark.parametrize(
    ("table", "labels", "width"),
    [
        (columns(X, Y), Y, 5),
        (columns(X, CODES), CODES, 5),
        (columns(CODES, X), CODES, 5),
        (columns(RNG.permutation(N) * 977 + 5000, Y, X), Y, 5),
        (columns(Y, VOTES), Y, 6),
        (columns(BOARD, Y), Y, 6),
        (columns(RNG.integers(0, 9, (N, 4)), CODES), CODES, 4),
    ],
    ids=["last", "last-numbers", "first", "after-an-id", "first-among-words", "last-among-words", "integers"],
)
@pytest.mark.parametrize("header", [False, True], ids=["bare", "numbered"])
def test_labels_without_names(save, table, labels, width, header):
    data = read_dataset(save(table, "set.data", header=header))
    assert data.labels.tolist() == labels.tolist()
    assert data.widths == [width]


def test_a_label_that_could_be_at_either_end_is_asked_for(save):
    path = save(columns(Y, X, CODES), header=False)
    with pytest.raises(
        InputError, match=r"last, '6', has 3 classes.*first, '0', has 2 classes.*data.label=0"
    ):
        read_dataset(path)
    assert read_dataset(path, label=0).labels.tolist() == Y.tolist()
    assert read_dataset(path, label="last").labels.tolist() == CODES.tolist()
    pixels = columns(CODES, X, np.arange(N) == 5).astype(float)
    with pytest.raises(InputError, match="Which column"):
        read_dataset(save(pixels, header=False))


@pytest.mark.parametrize(
    "names", [["p", "q", "r", "s"], ["2019", "2020", "2021", "kind"], ["400.5", "410.1", "390.2", "class"]]
)
def test_headers_of_words_or_numbers(save, names):
    values = BOARD[:, :3] if names[0] == "p" else X.iloc[:, :3]
    data = read_dataset(save(columns(values, Y), header=names))
    assert (data.n_rows, data.label_name) == (N, names[-1])


def test_a_label_is_found_by_name_anywhere(save):
    table = X.assign(y=X.a_1 * 2, Class=Y, group=CODES)
    assert read_dataset(save(table)).label_name == "Class"
    assert read_dataset(save(table), label="GROUP").label_name == "group"
    assert read_dataset(save(table.drop(columns="Class"))).label_name == "group"
    with pytest.raises(InputError, match=r"'kind'.*columns are a_1"):
        read_dataset(save(table), label="kind")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(N) + 1),
        ("shuffled", RNG.permutation(N)),
        ("PatientId", RNG.integers(0, 20, N)),
        ("sample code number", RNG.permutation(N) * 31),
        ("person", IDS),
        ("Surname", RNG.choice([f"Mac{letter}" for letter in "ABCDEFGHIJKL"], N)),
    ],
)
def test_identifiers_are_left_out_and_named(save, name, values):
    data = read_dataset(save(X.assign(**{name: values}, label=Y)))
    assert data.widths == [5]
    assert f"not a feature: {name}" in data.describe()


def test_whole_numbers_that_may_be_identifiers_are_mentioned(save):
    path = save(X.assign(income=RNG.permutation(N) * 31, count=np.arange(N), label=Y))
    assert "all different whole numbers: income" in read_dataset(path).describe()
    assert read_dataset(path, id=False).widths == [7]
    assert read_dataset(path, views=["a_*", ["income", "count"]]).widths == [2, 2]


@pytest.mark.parametrize(
    "views",
    [
        ["a_*", "b_*"],
        [["a_1", "a_2"], ["b_1", "b_2", "b_3"]],
        ["a_1:a_2", "b_1:b_3"],
        [":3", "3:"],
        ["1-2", "3-5"],
        [[1, 2], [3, 4, 5]],
        [2, 3],
        {"first": "a*", "second": "B_?"},
    ],
)
def test_views_within_one_table(save, views):
    data = read_dataset(save(X.assign(label=Y), index=True), views=views)
    assert [list(view.columns) for view in data.views] == [["a_1", "a_2"], ["b_1", "b_2", "b_3"]]


@pytest.mark.parametrize(
    ("views", "message"),
    [(["c_*"], "'c_\\*'"), ([2, 2], "5 feature columns"), (["a_1", "label"], "the label")],
)
def test_views_that_do_not_fit(save, views, message):
    with pytest.raises(InputError, match=message):
        read_dataset(save(X.assign(label=Y)), views=views)


@pytest.mark.parametrize("header", [False, True])
def test_a_label_in_every_file_is_a_feature_of_none(save, tmp_path, header):
    save(columns(X.iloc[:, :2], CODES), "v2.csv", header=header)
    save(columns(X.iloc[:, 2:], CODES), "v10.csv", header=header)
    for path in (tmp_path, tmp_path / "v*.csv"):
        data = read_dataset(path)
        assert (data.widths, data.labels.tolist()) == ([2, 3], CODES.tolist())
    save(columns(X.iloc[:, 2:], CODES[::-1]), "v10.csv", header=header)
    with pytest.raises(InputError, match="differ"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("labels", [Y, CODES], ids=["words", "numbers"])
@pytest.mark.parametrize("header", [False, True, ["kind"]])
def test_labels_in_their_own_file(save, tmp_path, labels, header):
    features = save(columns(X, labels), "x.csv", header=header is True)
    data = read_dataset(features, labels=save(labels, "labels.txt", header=header))
    assert (data.widths, data.labels.tolist()) == ([5], labels.tolist())
    assert read_dataset(tmp_path).labels.tolist() == labels.tolist()
    with pytest.raises(InputError, match="rows but"):
        read_dataset(save(X, "x.csv"), labels=save(labels[:-5], "labels.txt", header=header))


@pytest.mark.parametrize("asked", [None, "key"])
def test_rows_are_lined_up_by_id(save, asked):
    table = X.assign(key=IDS, label=Y)
    first = save(table[["key", "a_1"]], "a.csv")
    second = save(table[["b_1", "key"]].sample(frac=1, random_state=0), "b.csv")
    labels = save(table[["key", "label"]][::-1], "y.csv")
    data = read_dataset([first, second], labels=labels, id=asked)
    assert data.views[1]["b_1"].tolist() == X.b_1.tolist()
    assert (data.labels.tolist(), data.ids.tolist()) == (Y.tolist(), IDS)
    data = read_dataset([first, save(table[["b_1", "key"]][1:], "b.csv")], labels=labels, id=asked)
    np.testing.assert_array_equal(data.views[1]["b_1"], [np.nan, *X.b_1[1:]])
    assert "samples without b: 1 (s000)" in data.describe()


def test_repeated_ids_and_reordered_row_numbers_are_not_guessed_at(save):
    first = save(X.assign(label=Y), "a.csv", index=True)
    second = save(X[::-1], "b.csv", index=True)
    with pytest.raises(InputError, match=r"data\.id=0"):
        read_dataset([first, second])
    assert read_dataset([first, second], id=0).views[1]["a_1"].tolist() == X.a_1.tolist()
    files = [save(X.assign(id=["s001", *IDS[1:]], label=Y), name) for name in ("a.csv", "b.csv")]
    with pytest.raises(InputError, match="repeats 's001'"):
        read_dataset(files, id="id")


def test_a_test_file_is_read_like_the_training_file(save):
    table = X.assign(grade=RNG.choice(["1", "2", "x"], N), label=Y)
    test = table[table.grade != "x"].iloc[:5, ::-1]
    data = read_dataset(save(table), test=save(test, "test.csv", sep=";"))
    assert data.test.views[0].to_numpy().tolist() == test[table.columns[:-1]].to_numpy().tolist()
    with pytest.raises(InputError, match="no labels to test"):
        read_dataset(save(table), test=save(test.drop(columns="label"), "test.csv"))
