"""Parquet as other programs write it, both loaded and left on disk."""

import shutil
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rkmflow import InputError, read_dataset
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.rows import lazy

pytestmark = pytest.mark.usefixtures("command_line_advice")

N = 400
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 2)), columns=["a", "b"])
ROWS["label"] = ["x", "y"] * (N // 2)
LATE = np.arange(N) < 150


@pytest.fixture(autouse=True, params=[2**23, 2000], ids=["loaded", "on disk"])
def size(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lazy, "BLOCK_BYTES", request.param)


def with_column(values, path="set.parquet"):
    pq.write_table(pa.table(ROWS).add_column(2, "c", pa.array(values)), path)
    return path


def in_parts(folder, *frames):
    Path(folder).mkdir()
    for i, frame in enumerate(frames):
        frame.to_parquet(f"{folder}/part-{i:05}.snappy.parquet", index=False)
    return folder


def numbers(data, fitted=None):
    return np.hstack((fitted or Preprocessor("none").fit(data)).transform(data))


@pytest.mark.parametrize(
    "values",
    [
        pa.array([f"note {i}" for i in range(N)], mask=LATE),
        [f"{i * 7}" if i < 150 else f"lot-{i}-B" for i in range(N)],
        [b"\xff" + uuid.UUID(int=i).bytes for i in range(N)],
    ],
    ids=["late notes", "codes that start as numbers", "hashes"],
)
def test_identifiers_are_left_out_whatever_the_first_rows_hold(values):
    assert_array_equal(numbers(read_dataset(with_column(values))), ROWS[["a", "b"]])


def test_dates_are_read_whatever_the_first_rows_hold():
    days = np.arange(N) % 30
    data = read_dataset(with_column(pa.array(days.astype("datetime64[D]"), mask=LATE)))
    assert "date: c" in data.describe()
    assert_array_equal(data.times, np.where(LATE, np.nan, days * 86400))


def test_whole_numbers_that_repeat_further_down_raise_no_doubt():
    assert not read_dataset(with_column(np.arange(N) % 200 * 3)).notes


def test_uuids_name_the_rows_and_prose_does_not():
    ids = [uuid.UUID(int=2**127 + i) for i in range(N)]
    data = read_dataset(with_column(pa.array([each.bytes for each in ids], pa.uuid())))
    assert data.ids.tolist() == list(map(str, ids))
    data = read_dataset(with_column([f"review {i}" + " word" * i for i in range(N)]))
    assert "text: c" in data.describe() and data.ids is None


def test_string_views_are_text():
    data = read_dataset(with_column(pa.array(["p", "q", "q", "p"] * (N // 4), pa.string_view())))
    assert_array_equal(numbers(data)[:2, 2:], np.eye(2))


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_durations_are_seconds_in_any_unit(unit):
    seconds = np.arange(N) % 9
    data = read_dataset(with_column(seconds.astype("timedelta64[s]").astype(f"timedelta64[{unit}]")))
    assert_array_equal(numbers(data)[:, 2], seconds)


def test_a_dropped_column_of_lists_is_ignored_in_new_rows():
    path = with_column([[1.0, 2.0], [3.0]] * (N // 2))
    with pytest.raises(InputError, match=r"'c'.*data.drop"):
        read_dataset(path)
    assert_array_equal(numbers(read_dataset(path, drop="c", test=path).test), ROWS[["a", "b"]])


@pytest.mark.parametrize(("folder", "path"), [("t.parquet", "t.parquet"), ("t", "t"), ("t", "t/part*")])
def test_parts_are_rows_and_never_views(folder, path):
    ROWS.to_parquet("train.parquet")
    fitted = Preprocessor("none").fit(read_dataset("train.parquet", views=["a", "b"]))
    in_parts(folder, ROWS[["a", "b"]][:200], ROWS[["a", "b"]][200:])
    Path(folder, "_SUCCESS").touch()
    Path(folder, ".part-00000.snappy.parquet.crc").write_bytes(b"crc\0")
    assert_array_equal(numbers(read_dataset(path, schema=fitted.schema), fitted), ROWS[["a", "b"]])


def test_parts_may_differ_in_their_types():
    first = ROWS[:200].assign(count=np.arange(200) % 3, town=None).astype({"a": "float32"})
    second = ROWS[200:].assign(count=[0.5, None] * 100, town=["p", "q"] * 100)
    pd.concat([first, second]).to_parquet("whole.parquet", index=False)
    folder = in_parts("t.parquet", first, second)
    assert_allclose(numbers(read_dataset(folder)), numbers(read_dataset("whole.parquet")))


def test_folders_that_are_not_one_table():
    with pytest.raises(InputError, match=r"only one of part-00000.* and part-00001.* has c"):
        read_dataset(in_parts("more.parquet", ROWS, ROWS.assign(c=1.5)))
    with pytest.raises(InputError, match=r"part-00001.* does not match.* c "):
        read_dataset(in_parts("mixed.parquet", ROWS.assign(c="p"), ROWS.assign(c=1.5)))


@pytest.mark.parametrize("path", ["keyed.parquet", "keyed", "keyed/*/*/*.parquet"])
def test_partitions_give_their_keys_as_columns(path):
    rows = ROWS.assign(year=2020 + np.arange(N) % 3)
    rows.to_parquet(path.split("/")[0], partition_cols=["year", "label"])
    data, rows = read_dataset(path), rows.sort_values(["year", "label"], kind="stable")
    assert_array_equal(numbers(data), rows[["year", "a", "b"]])
    assert data.labels.tolist() == rows.label.tolist()


def test_numbers_in_training_may_come_back_as_categories():
    doors = pd.Series([2, 4, 5, None] * (N // 4), dtype="Int64")
    fitted = Preprocessor("none").fit(data := read_dataset(with_column(doors)))
    path = with_column(pa.array(doors).cast(pa.string()).dictionary_encode(), "new.parquet")
    assert_array_equal(numbers(read_dataset(path, schema=fitted.schema), fitted), numbers(data))


def test_a_named_index_is_not_the_last_column():
    ROWS.rename(columns={"label": "kind"}).assign(site=np.arange(N) % 3).set_index("site").to_parquet(
        "set.parquet"
    )
    data = read_dataset("set.parquet")
    assert data.label_name == "kind"
    assert_array_equal(numbers(data), np.column_stack([np.arange(N) % 3, ROWS.a, ROWS.b]))


def test_ids_stored_as_floats_keep_their_digits():
    ids = 10**12 + np.arange(N)
    assert read_dataset(with_column(ids.astype(float)), id="c").ids.tolist() == list(map(str, ids))


def test_in_a_zip_archive_or_named_for_its_compression():
    ROWS.to_parquet("set.parquet.gz", compression="gzip")
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.write("set.parquet.gz", "set.parquet")
    shutil.make_archive("parts", "zip", in_parts("t", ROWS[:100], ROWS[100:]))
    for path in ("set.zip", "parts.zip", "set.parquet.gz"):
        assert_array_equal(numbers(read_dataset(path)), ROWS[["a", "b"]])


def test_a_repeated_column_name_is_refused():
    pq.write_table(pa.table(ROWS).rename_columns(["a", "a", "label"]), "set.parquet")
    with pytest.raises(InputError, match="more than one column named a"):
        read_dataset("set.parquet")
