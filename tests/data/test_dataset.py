import csv
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rkmflow.data.csv_output import write_csv
from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import split
from rkmflow.errors import InputError
from rkmflow.rows import lazy

X = np.arange(200.0).reshape(50, 4)
Y = np.arange(50) % 2


@pytest.mark.parametrize(
    ("views", "labels", "message"),
    [
        ([], Y, "no views"),
        ([X[:0]], Y[:0], "no rows"),
        ([X, X[1:]], Y, "view 2 has 49 rows"),
        ([X[:, 0]], Y, "view 1 has shape"),
        ([X.astype(complex)], Y, "complex"),
        ([X], Y[1:], "49 labels"),
        ([X], [None, *"ab" * 24, "a"], "missing in 1 of 50 rows, first in data row 1"),
        ([X], np.where(Y, 1, np.nan), "missing in 25"),
        ([X], X[:, 0] / 7, "continuous"),
        ([X], X[:, 0] * 100, "continuous"),
        ([X], [f"p{i}" for i in range(50)], "identifiers"),
    ],
)
def test_bad_datasets_are_refused(views, labels, message):
    with pytest.raises(InputError, match=message):
        Dataset(views, labels, target="classes")


def test_labels_become_plain_arrays():
    assert Dataset([X], Y.astype(float)[:, None]).labels.dtype == np.int64
    assert Dataset([X], pd.Series(["a ", "b"] * 25, dtype="category")).labels[:2].tolist() == ["a", "b"]
    assert Dataset([X], Y + 0.5).labels[:2].tolist() == ["0.5", "1.5"]


def test_take_is_the_same_for_every_kind_of_view():
    lazy_view = da.from_array(X, chunks=(7, 3))
    unknown = lazy_view[lazy_view[:, 0] >= 0]
    data = Dataset([X, sparse.coo_array(X), pd.DataFrame(X), lazy_view, unknown], Y, ids=np.arange(50) + 100)
    part = data.take([0, 1, 20, 21, 30, 49]).take([1, 2, 5])
    assert part.rows.tolist() == [1, 20, 49]
    assert part.ids.tolist() == [101, 120, 149]
    assert lazy.is_lazy(part.views[3])
    for view in part.views:
        np.testing.assert_array_equal(view.toarray() if sparse.issparse(view) else view, X[[1, 20, 49]])
    with pytest.raises(InputError, match="ascending"):
        data.take([3, 1])


@pytest.mark.parametrize("order", "CF")
def test_a_memory_map_becomes_tasks_that_carry_its_path(tmp_path, monkeypatch, order):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 256)
    np.save(tmp_path / "x.npy", np.asarray(X, order=order))
    [view] = Dataset([np.load(tmp_path / "x.npy", mmap_mode="r")], Y).views
    assert view.numblocks == (7, 1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(view)), X)


def test_checksum_follows_content_and_not_blocks():
    same = {Dataset([view], Y).checksum() for view in (X, da.from_array(X, 7), np.asfortranarray(X))}
    assert len(same) == 1
    changed = [Dataset([X + np.eye(50, 4)], Y), Dataset([X], 1 - Y), Dataset([X], Y, test=Dataset([X], Y))]
    changed += [Dataset([kind(X + k)], Y) for kind in (pd.DataFrame, sparse.csr_array) for k in (0, 1)]
    assert len(same | {data.checksum() for data in changed}) == 8


@pytest.mark.parametrize("seed", range(5))
def test_split_is_stratified_seeded_and_complete(seed):
    rng = np.random.default_rng(seed)
    counts = np.array([1, 2, *rng.integers(5, 90, 3)])
    labels = rng.permutation(np.repeat(list("abcde"), counts))
    data = Dataset([np.arange(len(labels))[:, None]], labels)
    train, test = split(data, 0.3, seed)
    assert sorted([*train.rows, *test.rows]) == list(range(len(labels)))
    assert test.n_rows == np.ceil(0.3 * len(labels) - 1e-9)
    assert set(train.labels) == set("abcde")
    assert np.abs([(test.labels == c).sum() for c in "abcde"] - 0.3 * counts).max() <= 1
    np.testing.assert_array_equal(test.views[0][:, 0], test.rows)
    np.testing.assert_array_equal(split(data, 0.3, seed)[1].rows, test.rows)
    assert split(data, 0.3, seed + 1)[1].rows.tolist() != test.rows.tolist()


def test_split_honours_test_rows_and_refuses_what_it_cannot_split():
    train, test = split(Dataset([X], Y, test=Dataset([X[:5] + 0.5], Y[:5])))
    assert (train.n_rows, test.n_rows) == (50, 5)
    for data, size, message in [(Y, 30, "test_size"), (Y * 0, 0.3, "one class"), (None, 0.3, "no labels")]:
        with pytest.raises(InputError, match=message):
            split(Dataset([X], data), size)


def test_written_text_cannot_run_and_numbers_stay_numbers(tmp_path):
    text = ["=1+1", "+x", " @sum", "-2+3", "a;=b", "-1", "-1.5e3", "a,b", "é", None]
    write_csv(tmp_path / "out.csv", {"=head": text, "n": np.arange(10) - 5.5, "u": np.array(["-", "b"] * 5)})
    with open(tmp_path / "out.csv", encoding="utf-8", newline="") as file:
        columns = list(zip(*csv.reader(file), strict=True))
    assert columns[0] == (
        "'=head",
        "'=1+1",
        "'+x",
        "' @sum",
        "'-2+3",
        "a;'=b",
        "-1",
        "-1.5e3",
        "a,b",
        "é",
        "",
    )
    assert columns[1][1] == "-5.5"
    assert columns[2][1:3] == ("'-", "b")


def test_long_columns_are_written_whole(tmp_path):
    write_csv(tmp_path / "out.csv", {"row": range(120_001), "value": -np.arange(120_001)})
    table = pd.read_csv(tmp_path / "out.csv")
    assert len(table) == 120_001
    assert (table["row"] == -table["value"]).all()
