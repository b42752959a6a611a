"""Copies never straddle a split, and rows that are equal by chance stay ordinary rows."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import rkmflow
from rkmflow import Dataset, read_dataset
from rkmflow.data.splitting import grouped, split
from rkmflow.workflow.predicting import predict_rows

QUICK = {"search": "none", "importance": False}


def straddling(views, labels, source):
    """The share of test rows that have a copy among the training rows."""
    train, test = split(Dataset(views, labels))
    return np.isin(source[test.rows], source[train.rows]).mean()


def equal_rows_apart(X, y, rows):
    """Whether some of these rows lie on both sides with the same values and label."""
    train, test = split(Dataset([X], y))
    sides = [{(*X[i], y[i]) for i in np.intersect1d(side.rows, rows)} for side in (train, test)]
    return bool(sides[0] & sides[1])


@pytest.mark.parametrize("width", [3, 5, 20])
@pytest.mark.parametrize("times", [2, 3])
def test_a_pasted_table_is_split_as_the_table_itself(width, times):
    rng = np.random.default_rng(width)
    X, y = rng.integers(1, 6, (300, width)), rng.integers(0, 2, 300)
    for source in (np.tile(np.arange(300), times), rng.permutation(np.tile(np.arange(300), times))):
        data = grouped(Dataset([X[source]], y[source]))
        assert set(np.bincount(data.groups)) == {times}
        assert len(np.unique(np.column_stack([data.groups, X[source], y[source]]), axis=0)) == 300


@pytest.mark.parametrize("width", [3, 4, 5])
def test_a_pasted_block_stays_with_its_original(width):
    rng = np.random.default_rng(width)
    X, y, source = rng.integers(1, 6, (400, width)), rng.integers(0, 2, 400), np.r_[0:400, 100:250]
    assert straddling([X[source]], y[source], source) == 0


@pytest.mark.parametrize("width", [3, 5, 20])
@pytest.mark.parametrize("at_random", [False, True])
def test_an_oversampled_class_stays_with_its_originals(width, at_random):
    rng = np.random.default_rng(width)
    X, y = rng.integers(1, 6, (600, width)), np.arange(600) < 20
    extra = rng.integers(0, 20, 560) if at_random else np.repeat(np.arange(20), 20)
    source = rng.permutation(np.r_[0:600, extra])
    if at_random:
        assert not equal_rows_apart(X[source], y[source], np.flatnonzero(y[source]))
    else:
        assert len(np.unique(grouped(Dataset([X[source]], y[source])).groups)) == 600


def test_a_bootstrap_sample_of_a_discrete_table_stays_together():
    rng = np.random.default_rng(0)
    X, y, source = rng.integers(1, 6, (600, 5)), rng.integers(0, 2, 600), rng.integers(0, 600, 600)
    assert straddling([X[source]], y[source], source) == 0


def test_a_measured_label_tells_copies_among_few_values():
    rng = np.random.default_rng(0)
    X, y, source = rng.integers(0, 3, (400, 3)), rng.normal(size=400), rng.integers(0, 400, 600)
    assert straddling([X[source]], y[source], source) == 0


def coincidences(seed):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(800, 1))
    survey = np.clip(np.round(shared + 0.8 * rng.normal(size=(800, 4))), -2, 2)
    yield survey, shared[:, 0] + rng.normal(size=800) > 0
    answers = rng.integers(0, 3, (600, 3))
    yield np.eye(3)[answers].reshape(600, 9), answers[:, 0] + rng.normal(size=600) > 1
    in_order = answers[np.lexsort(answers.T)]
    yield in_order, in_order[:, 0] == 1
    design = np.array(list(itertools.product(range(3), repeat=5)))
    yield design, design[:, 0] == design[:, 1]
    yield np.tile(design[:27], (8, 1)), rng.random(216) < 0.5


@pytest.mark.parametrize("seed", range(4))
def test_surveys_indicators_and_designs_have_no_copies(seed):
    for X, y in coincidences(seed):
        assert not grouped(Dataset([X], y)).notes


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_copies_are_found_in_a_kernel_matrix(dtype):
    rng = np.random.default_rng(0)
    source = rng.permutation(np.r_[0:200, 0:150])
    kernel = rbf_kernel(rng.normal(size=(200, 50))[source], gamma=0.04)
    kernel *= 1 + np.finfo(dtype).eps * rng.normal(size=kernel.shape)
    assert straddling([kernel.astype(dtype)], rng.integers(0, 2, 200)[source], source) == 0
    assert not grouped(Dataset([rbf_kernel(rng.random((300, 1)))], np.arange(300) % 2)).notes


def test_copies_may_lack_different_views_but_a_shared_view_makes_no_copy():
    rng = np.random.default_rng(0)
    source, draw = np.tile(np.arange(200), 3), rng.random(600)
    first, second, y = rng.normal(size=(200, 8))[source], rng.normal(size=(200, 8))[source], source % 2
    first[(draw < 0.25) & (np.arange(600) >= 200)], second[(draw > 0.75) & (np.arange(600) >= 200)] = (
        np.nan,
        np.nan,
    )
    assert straddling([first, second], y, source) == 0
    shops, customers = rng.normal(size=(200, 8))[source], rng.normal(size=(600, 8))
    customers[::7] = np.nan
    assert not grouped(Dataset([shops, customers], y)).notes


@pytest.mark.parametrize("width, discrete", [(4, False), (60, False), (5, True), (20, True)])
def test_copies_may_differ_in_their_source(width, discrete):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 6, (300, width)) if discrete else rng.normal(size=(300, width))
    table, source = pd.DataFrame(X).add_prefix("c"), np.tile(np.arange(300), 2)
    both = pd.concat([table.assign(source="north"), table.assign(source="south")], ignore_index=True)
    data = grouped(Dataset([both], rng.integers(0, 2, 300)[source]))
    assert (data.groups[:300] == data.groups[300:]).all()
    assert "300 copied row(s)" in data.notes[-1] and "'source'" in data.notes[-1]


def noisy_table(rows=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 4))).add_prefix("c")
    return table.assign(target=table.c0 + rng.normal(size=rows))


def test_training_rows_are_known_after_a_trip_through_a_workbook(tmp_path):
    table = noisy_table()
    table.to_excel(tmp_path / "rows.xlsx", index=False)
    model = rkmflow.train(table, label="target", **QUICK).model
    results, _ = predict_rows(model, lambda _, schema: read_dataset(tmp_path / "rows.xlsx", schema=schema))
    assert results["n_scored"] == 90
    assert split(read_dataset(table[:200], label="target", test=tmp_path / "rows.xlsx"))[1].n_rows == 100


def test_a_test_table_is_scored_with_new_and_returning_groups_apart():
    table = noisy_table(600)
    table["customer_id"] = np.random.default_rng(1).integers(0, 200, 600)
    test = pd.concat([table[450:], table[:10]])
    run = rkmflow.train(table[:450], label="target", test=test, **QUICK)
    returning = table.customer_id[450:].isin(table.customer_id[:450]).sum()
    parts = run.results["by_group"]
    assert (
        run.results["n_test"]
        == 150
        > returning
        == parts["returning"]["n_test"]
        == 150 - parts["new"]["n_test"]
    )
    assert f"returning groups: {returning} rows, R2" in str(run) and "new groups" in run._repr_html_()
    later, _ = predict_rows(run.model, lambda _, schema: read_dataset(test, schema=schema))
    assert later["by_group"]["new"]["r2"] == pytest.approx(parts["new"]["r2"])


def test_a_test_table_whose_groups_all_return_is_scored():
    table = noisy_table().assign(store=np.arange(300) % 5)
    results = rkmflow.train(table[:200], label="target", groups="store", test=table[200:], **QUICK).results
    assert results["n_test"] == results["by_group"]["returning"]["n_test"] == 100


def test_a_model_by_itself_keeps_copies_together():
    rng = np.random.default_rng(0)
    X, y = rng.integers(1, 6, (300, 4)), rng.integers(0, 2, 300)
    groups = rkmflow.MvRKM().read_training(np.tile(X, (2, 1)), np.tile(y, 2)).groups
    assert set(np.bincount(groups)) == {2} and set(groups[:300]) == set(groups[300:])


def test_a_model_of_format_2_still_knows_its_training_rows():
    runs = Path(__file__).parents[1] / "core/released/format2/runs"
    model = rkmflow.load(runs / "classes.rkm")
    _, columns = predict_rows(model, lambda _, schema: read_dataset(runs / "table.csv", schema=schema))
    assert np.flatnonzero(columns["trained_on"]).tolist() == model.fingerprints_["rows"].tolist()


def test_a_small_share_of_shuffled_copies_is_found_among_few_values():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (2000, 8)), rng.integers(0, 2, 2000)
    source = rng.permutation(np.r_[0:2000, 0:300])
    assert straddling([X[source]], y[source], source) == 0
    assert "some may be equal only by chance" in grouped(Dataset([X[source]], y[source])).notes[0]
