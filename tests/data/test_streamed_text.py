"""A text file too large to hold gives what the same file gives in memory, in one pass."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rkmflow import InputError, read_dataset
from rkmflow.data.coded import stays_on_disk
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.data.readers.formats import grid, text
from rkmflow.rows import lazy

pytestmark = pytest.mark.usefixtures("in_tmp_path")
N = 1500


def table(seed=0):
    """Its columns show what they are only far down."""
    random, late = np.random.default_rng(seed), np.arange(N) > 0.9 * N
    return pd.DataFrame(
        {
            "id": [f"{i:04}" for i in reversed(range(N))],
            "size": random.normal(size=N).round(4),
            "gappy": np.where(late & (random.random(N) < 0.2), "n/a", random.integers(0, 50, N).astype(str)),
            "doors": np.where(late, "more", random.choice(["2", "4"], N)),
            "pain": np.where(late, "severe", "none"),
            "added": np.where(late, random.normal(size=N).round(2), np.nan),
            "town": random.choice(["Ayr", " Évry", "St Ives, Cambs", "?"], N),
            "label": random.choice(["01", "1"], N),
        }
    )


@pytest.fixture
def stream(monkeypatch):
    """Call it to make every later file count as large, and come in many batches."""

    def shrink():
        monkeypatch.setattr(lazy, "BLOCK_BYTES", 4000)
        monkeypatch.setattr(text, "BATCH_BYTES", 2000)
        monkeypatch.setattr(grid, "BATCH_CELLS", 800)

    return shrink


def prepared(path, **options):
    data = read_dataset(path, **options)
    return data, np.asarray(Preprocessor().fit_transform(data)[0])


def late(content, old, new):
    return content[:-2000] + content[-2000:].replace(old, new, 1)


CSV = table().to_csv(index=False, lineterminator="\n")
FORMS = {
    "plain.csv": CSV,
    "european.csv": table().to_csv(index=False, sep=";", decimal=","),
    "spaces.txt": table().to_csv(index=False, sep=" ", na_rep="?"),
    "blank-lines.csv": late(CSV.replace("\n", "\n\n,,,,,,,\n", 3), "\n", "\n \n"),
    "line-break.csv": late(CSV, "St Ives, Cambs", "St Ives,\nCambs"),
}


@pytest.mark.parametrize("name", FORMS)
def test_streamed_equals_in_memory(stream, name):
    Path("plain.csv").write_text(CSV)
    Path(name).write_text(FORMS[name])
    small, expected = prepared("plain.csv")
    stream()
    large, numbers = prepared(name)
    assert stays_on_disk(large.views[0]) and not stays_on_disk(small.views[0])
    assert (large.ids.tolist(), large.labels.tolist()) == (table().id.tolist(), table().label.tolist())
    assert_allclose(numbers, expected, atol=1e-12)


def test_parts_and_feather_are_streamed_too(stream):
    Path("parts").mkdir()
    for i in range(3):
        table()[500 * i :][:500].to_csv(f"parts/part-{i:05}.csv", index=False)
    typed = table().drop(columns="gappy").replace("?", None)
    typed.to_feather("set.feather", chunksize=100)
    Path("plain.csv").write_text(CSV)
    expected = prepared("plain.csv")[1], prepared("plain.csv", drop="gappy")[1]
    stream()
    assert_allclose(prepared("parts")[1], expected[0], atol=1e-12)
    assert_allclose(prepared("set.feather")[1], expected[1], atol=1e-12)


@pytest.mark.parametrize(
    ("line", "message"),
    [("9999,0.1,1\n", "line 1402 has 3 fields"), ("9999,oops,1,2,none,,Ayr,1\n", "line 1402 has 'oops'")],
)
def test_a_fault_far_down_is_named_by_its_line(stream, line, message):
    lines = CSV.splitlines(keepends=True)
    Path("set.csv").write_text("".join([*lines[:700], "\n", *lines[700:1400], line, *lines[1400:]]))
    stream()
    with pytest.raises(InputError, match=message):
        read_dataset("set.csv")


def test_a_compressed_file_is_read_once_and_never_held(monkeypatch):
    width, rows = 60, 40_000
    with gzip.open("set.csv.gz", "wt", compresslevel=1) as file:
        file.write(",".join([*(f"c{j}" for j in range(width)), "label"]) + "\n")
        file.writelines("0.5," * width + "ab"[i % 2] + "\n" for i in range(rows))
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 2**19)
    monkeypatch.setattr(text, "BATCH_BYTES", 2**17)
    read_dataset({"a": [0.5, 1], "label": [0, 1]})  # so that imports are not counted
    streams, opened = [], text._stream
    monkeypatch.setattr(text, "_stream", lambda *args: streams.append(args) or opened(*args))
    tracemalloc.start()
    try:
        data = read_dataset("set.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 8 * width * rows / 2
    finally:
        tracemalloc.stop()
    Path("set.csv.gz").unlink()
    assert len(streams) == 1 and (np.asarray(data.views[0]) == 0.5).all() and data.n_rows == rows
