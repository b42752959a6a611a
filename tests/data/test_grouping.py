"""Held out means unseen: groups, repeating ids and copied rows stay on one side."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rkmflow import Dataset, InputError, read_dataset
from rkmflow.data.fingerprints import row_hashes
from rkmflow.data.splitting import grouped, split
from rkmflow.rows.folds import hold_out, make_folds, number_strata, stratified_sample


def n_groups(views, labels):
    return len(np.unique(grouped(Dataset(views, labels)).groups))


@pytest.mark.parametrize("seed", range(12))
def test_folds_keep_groups_whole_and_train_on_every_class(seed):
    rng = np.random.default_rng(seed)
    count = [6, 40, 3000][seed % 3]
    groups = np.repeat(np.arange(count), rng.integers(1, 8, count))
    strata = (np.arange(count) % 2)[groups] if seed % 2 else rng.integers(0, 2, len(groups))
    strata[groups == 5] = 2  # a class with one group
    folds = make_folds(strata, 5, seed, groups)
    held = hold_out(strata, 0.3, seed, groups)
    for train, test in [*folds, (np.flatnonzero(~held), np.flatnonzero(held))]:
        assert len(test) and not set(groups[train]) & set(groups[test])
        assert set(strata[train]) == {0, 1, 2}
    assert sorted(np.concatenate([test for _, test in folds])) == list(np.flatnonzero(groups != 5))
    if count > 6:
        slack = 0.02 if count > 40 else 0.12
        assert all(abs(held[strata == c].mean() - 0.3) < slack for c in (0, 1))
        assert all(abs(len(test) / len(groups) - 0.2) < slack for _, test in folds)
        assert (hold_out(strata, 0.3, seed + 1, groups) != held).any()


def test_two_groups_give_one_to_each_side_and_one_per_class_is_refused():
    groups = np.repeat([0, 1], 10)
    assert hold_out(np.arange(20) % 2, 0.1, 0, groups).sum() == 10
    with pytest.raises(InputError, match="more than one group"):
        make_folds(groups, 5, 0, groups)


def test_a_sample_holds_every_class():
    strata = np.repeat([0, 1, 2, 3], [5000, 3000, 3, 1])
    rows = stratified_sample(strata, 100, 0)
    assert len(rows) == 100 and np.bincount(strata[rows]).tolist() == [60, 37, 2, 1]
    assert np.bincount(number_strata(np.arange(100.0) ** 3)).tolist() == [20] * 5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame, lambda X: da.from_array(X, 70)])
@pytest.mark.parametrize("width", [2, 30])
def test_copies_stay_on_one_side(form, width):
    rng = np.random.default_rng(width)
    source = rng.permutation(np.repeat(np.arange(100), 3))
    data = Dataset([form(rng.normal(size=(100, width))[source])], rng.integers(0, 2, 100)[source])
    train, test = split(data)
    assert not set(source[train.rows]) & set(source[test.rows]) and test.n_rows == 90
    assert "200 copied row(s)" in train.notes[-1]
    train, test = split(data, keep_together=False)
    assert set(source[train.rows]) & set(source[test.rows]) and not train.notes


@pytest.mark.parametrize("values, width, rows", [(2, 3, 500), (3, 6, 500), (4, 8, 3000), (500, 1, 3000)])
def test_repeats_by_chance_are_not_copies(values, width, rows):
    rng = np.random.default_rng(values)
    X = rng.integers(0, values, (rows, width))
    assert len(np.unique(X, axis=0)) < rows == n_groups([X], X[:, 0] % 2)


def test_copies_of_discrete_rows_and_oversampled_rows_are_found_but_a_common_state_is_not():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 5, (200, 10)), np.arange(200) % 2
    assert n_groups([np.tile(X, (2, 1))], np.tile(y, 2)) == 200
    X, source = rng.normal(size=(200, 8)), np.r_[np.arange(200), np.repeat([1, 3], 50)]
    assert n_groups([X[source]], y[source]) == 200
    X[X < 0], X[:60] = 0, 0
    assert n_groups([X], np.r_[np.zeros(60, int), y[60:]]) == 200


def test_the_titanic_has_no_copies(real_data):
    assert not grouped(data := read_dataset(real_data / "uci/titanic.csv")).notes[len(data.notes) :]


def test_hashes_follow_values_and_text_not_storage():
    X = np.array([[0.0, 1, 2], [-0.0, 1, 2], [1, 0, 2], [0, 2, 1], [0, 0, 0], [np.nan, 1, 2]])
    hashes = row_hashes([X])
    assert hashes[0] == hashes[1] and len(set(hashes)) == 5
    assert (row_hashes([sparse.csr_array(X)]) == hashes).all()
    first, second = (pd.DataFrame({"a": list(texts), "b": 1.0}) for texts in ("xy", "yz"))
    assert (row_hashes([first])[:, None] == row_hashes([second])).tolist() == [[False, False], [True, False]]


def test_a_repeating_id_groups_the_split():
    ids = np.repeat([f"p{i}" for i in range(20)], 6)
    X = np.random.default_rng(0).normal(size=(120, 3))
    train, test = split(Dataset([X], np.arange(120) // 6 % 2, ids=ids, id_name="patient"))
    assert not set(train.ids) & set(test.ids) and "20 groups in 'patient'" in train.notes[-1]


def test_given_test_rows_are_scored_only_where_they_are_new():
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    train, test = split(Dataset([X[:40]], y[:40], test=Dataset([X[30:]], y[30:])))
    assert test.rows.tolist() == list(range(10, 30)) and "10 of 30 test rows" in train.notes[-1]
    held = Dataset([X[40:]], y[40:], groups=np.arange(20) // 5 + 7)
    assert split(Dataset([X[:40]], y[:40], groups=np.arange(40) // 5, test=held))[1].n_rows == 20
    for same in (X, X > 0):
        with pytest.raises(InputError, match="Every test row"):
            split(Dataset([same], y, test=Dataset([same[::-1]], y[::-1])))
