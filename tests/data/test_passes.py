"""How often a run goes back to a file that stays on disk."""

import numpy as np
import pytest
import zarr

import dense_reference as ref
import rkmflow
from rkmflow.rows import lazy

[X], Y = ref.blobs(400, widths=[12])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", Y)
    monkeypatch.setattr(lazy, "BLOCK_BYTES", X.nbytes // 4)


@pytest.mark.parametrize(
    "options", [{}, {"search": "none"}, {"search": "none", "evaluate": "cv", "cv_folds": 2, "cv_repeats": 1}]
)
def test_a_run_reads_a_npy_file_once(options, tmp_path, monkeypatch):
    np.save(path := str(tmp_path / "x.npy"), X)
    rows, read = [], lazy.RawRows.__call__

    def counted(self, start, stop):
        rows.append((stop - start) * (self.path == path))
        return read(self, start, stop)

    monkeypatch.setattr(lazy.RawRows, "__call__", counted)
    # The reader may also look at the first block, to tell features from labels.
    run = rkmflow.train(path, "y.npy", folder=tmp_path / "run", **options)
    assert run.results["accuracy"] > 0.8 and len(X) <= sum(rows) <= len(X) + 100


def test_a_run_decodes_each_chunk_of_a_zarr_array_once(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(100, 12))
    keys, get = [], zarr.storage.LocalStore.get
    monkeypatch.setattr(
        zarr.storage.LocalStore, "get", lambda self, key, *a, **k: keys.append(key) or get(self, key, *a, **k)
    )
    rkmflow.train(str(tmp_path / "x.zarr"), "y.npy", search="none")
    assert 1 <= keys.count("c/0/0") <= 2 and [keys.count(f"c/{i}/0") for i in (1, 2, 3)] == [1, 1, 1]
