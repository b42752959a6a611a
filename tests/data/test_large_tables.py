"""A Parquet table that stays on disk gives what the same table gives in memory."""

import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rkmflow import InputError, MvRKM, read_dataset
from rkmflow.data.preprocessing import Preprocessor, encoding
from rkmflow.data.splitting import split
from rkmflow.rows import lazy


def table(n=300, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n, 6))).add_prefix("f")
    frame = frame.assign(
        count=pd.array(random.integers(-1, 9, n), "Int32"),
        flag=random.random(n) < 0.3,
        town=random.choice([f"town {i}" for i in range(40)] + [" Évry ", "?"], n),
        grade=pd.Categorical(random.choice(["1", "2", "3"], n)),
        written=random.normal(size=n).round(3).astype(str),
    )
    for name in ("f1", "count", "town"):
        frame.loc[random.random(n) < 0.1, name] = None
    return frame.assign(id=[f"r{i}" for i in range(n)], label=random.choice(["a", "b"], n))


@pytest.fixture
def on_disk(monkeypatch, tmp_path):
    """Call it to make every later table count as large."""
    monkeypatch.chdir(tmp_path)
    return lambda: monkeypatch.setattr(lazy, "BLOCK_BYTES", 2000)


def prepared(*paths, **options):
    train, test = split(read_dataset(list(paths), **options))
    fitted = Preprocessor().fit(train)
    return fitted, [*fitted.transform(train), *fitted.transform(test)]


@pytest.mark.parametrize("rows_per_group", [20, 300])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"views": [["f*", "count"], ["town", "flag", "grade"]]},
        {"missing": [-1], "drop": ["town"]},
        {"categorical": ["count"]},
        {"test": "test.parquet"},
    ],
)
def test_on_disk_equals_in_memory(on_disk, options, rows_per_group):
    table().to_parquet("set.parquet", row_group_size=rows_per_group)
    table(seed=1).replace("town 3", "elsewhere").iloc[:, ::-1].to_parquet("test.parquet")
    small, expected = prepared("set.parquet", **options)
    on_disk()
    large, views = prepared("set.parquet", **options)
    assert large.describe() == small.describe() and large.schema == small.schema
    for view, same in zip(views, expected, strict=True):
        assert lazy.is_lazy(view) and not lazy.is_lazy(same)
        assert max(view.chunks[0]) * view.shape[1] * 8 <= 2 * lazy.BLOCK_BYTES
        assert_allclose(view, same, atol=1e-12)


def test_files_on_disk_are_lined_up_by_id(on_disk):
    table().drop(columns="town").to_parquet("a.parquet")
    table()[["id", "town", "f1", "f2"]].sample(frac=1, random_state=0).to_parquet("b.parquet")
    expected = prepared("a.parquet", "b.parquet")[1]
    on_disk()
    for view, same in zip(prepared("a.parquet", "b.parquet")[1], expected, strict=True):
        assert_allclose(view, same, atol=1e-12)


def test_training_and_new_rows_may_differ_in_size(on_disk):
    table().to_parquet("set.parquet")
    small = Preprocessor().fit(read_dataset("set.parquet"))
    [expected] = small.transform(in_memory := read_dataset("set.parquet"))
    on_disk()
    large = Preprocessor().fit(read_dataset("set.parquet"))
    assert_allclose(large.transform(in_memory)[0], expected, atol=1e-12)
    assert_allclose(small.transform(read_dataset("set.parquet"))[0], expected, atol=1e-12)
    with pytest.raises(InputError, match=r"'count'.*held numbers in training"):
        small.transform(read_dataset("set.parquet", categorical=["count"]))


def test_nan_is_a_gap_and_a_rare_column_keeps_its_median(on_disk, monkeypatch):
    on_disk()
    monkeypatch.setattr(encoding, "MEDIAN_CELLS", 1)
    rare = np.full(3000, np.nan)
    rare[[5, 1700, 2900]] = 7.5, 9.5, 1000.5
    common = np.random.default_rng(0).exponential(size=3000)
    pq.write_table(pa.table({"rare": rare, "common": common, "label": ["a", "b"] * 1500}), "set.parquet")
    fitted = Preprocessor("none").fit(data := read_dataset("set.parquet"))
    assert_array_equal(np.unique(np.asarray(fitted.transform(data)[0][:, 0])), [7.5, 9.5, 1000.5])
    rare_fill, common_fill = fitted.steps[0]["encoding"]["fill"]
    assert rare_fill == 9.5 and 0 < abs(common_fill - np.median(common)) < 0.25


def test_bad_cells_are_named(on_disk):
    on_disk()
    for column, value, message in (
        ("f2", np.inf, "'f2'.*infinity"),
        ("written", "oops", "row 251 has 'oops'"),
    ):
        frame = table()
        frame.loc[250, column] = value
        frame.to_parquet("set.parquet")
        with pytest.raises(InputError, match=message):
            prepared("set.parquet")


def test_a_model_takes_plain_numbers_but_never_the_codes_of_text(on_disk):
    on_disk()
    table().to_parquet("set.parquet")
    data = read_dataset("set.parquet", views=[["f2", "f3"], ["f4", "grade"]])
    assert MvRKM().fit(data.views[:1], data.labels).n_features_in_ == 2
    with pytest.raises(InputError, match="'grade' holds text"):
        MvRKM().fit(data.views, data.labels)


def test_the_table_is_never_held_whole(on_disk, monkeypatch):
    monkeypatch.setattr(encoding, "MEDIAN_CELLS", 2**14)
    numbers = np.random.default_rng(0).integers(0, 10**6, (5000, 400))
    frame = pd.concat([table(5000), pd.DataFrame(numbers).add_prefix("n")], axis=1)
    frame.to_parquet("set.parquet")
    table().to_parquet("warm-up.parquet")
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 2000)
    prepared("warm-up.parquet")  # so that imports are not counted
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 2**17)
    tracemalloc.start()
    try:
        Preprocessor().fit(read_dataset("set.parquet"))
        assert tracemalloc.get_traced_memory()[1] < numbers.nbytes / 3
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_copy_left_by_a_killed_run_is_removed_by_the_next(on_disk, tmp_path):
    table().to_parquet("set.parquet")
    code = (
        "import os, dask, rkmflow; from rkmflow.rows import lazy; lazy.BLOCK_BYTES = 2000;"
        "dask.config.set(temporary_directory='.'); data = rkmflow.read_dataset('set.parquet');"
    )
    assert (
        subprocess.run([sys.executable, "-c", f"{code} os.kill(os.getpid(), 9)"]).returncode
        == -signal.SIGKILL
    )
    assert len(list(tmp_path.rglob("*.view"))) == 1
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not list(tmp_path.rglob("*.view"))
