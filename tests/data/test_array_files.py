"""MATLAB, NumPy, HDF5 and Zarr files, and large views that stay on disk."""

import pickle

import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse
from scipy.io import savemat

from rkmflow.data.readers import read_dataset
from rkmflow.errors import InputError
from rkmflow.rows import lazy

pytestmark = pytest.mark.usefixtures("command_line_advice")

N = 30
RNG = np.random.default_rng(2)
A, B = RNG.normal(size=(N, 4)), RNG.integers(0, 3, (N, 50)).astype(np.uint8)
SQUARE = RNG.normal(size=(N, N))
Y = np.arange(N) % 3 + 1


def cell(*items):
    array = np.empty((1, len(items)), object)
    for i, item in enumerate(items):
        array[0, i] = item
    return array


def save_v73(path, variables):
    """The layout MATLAB writes: a 512-byte header, transposed arrays, and references for cells."""

    def put(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                put(item, field, inner)
        elif sparse.issparse(value):
            item, kind, value = group.create_group(name), "double", sparse.csc_array(value)
            item.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
            item.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2")), "char"
        elif value.dtype == object:
            refs = group.file.require_group("#refs#")
            links = [[put(refs, str(len(refs)), inner).ref] for inner in value.ravel()]
            item, kind = group.create_dataset(name, data=links, dtype=h5py.ref_dtype), "cell"
        else:
            item, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[savemat, save_v73], ids=["v5", "v7.3"])
def read_mat(request, tmp_path):
    def read(variables, **options):
        request.param(tmp_path / "set.mat", variables)
        return read_dataset(tmp_path / "set.mat", **options)

    return read


def check(data, views=(A, B), labels=Y):
    assert len(data.views) == len(views)
    for view, expected in zip(data.views, views, strict=True):
        np.testing.assert_array_equal(view.toarray() if sparse.issparse(view) else view, expected)
    assert data.labels.tolist() == list(labels)


LAYOUTS = {
    "cell": {"X": cell(A, B), "Y": Y[:, None].astype(float)},
    "turned": {"data": cell(A.T, B.T), "truelabel": cell(Y, Y)},
    "mixed-sparse": {"fea": cell(A.T, sparse.csr_array(B.astype(float))), "gnd": Y},
    "numbered": {"X10": B.T, "X2": A.T, "gt": Y[:, None], "W": SQUARE},
    "lettered": {"XA": A, "XB": B, "y": Y, "order": np.arange(N)},
    "own-names": {"image": A, "text": B, "who": Y, "graph": SQUARE},
    "clutter": {"X": cell(A, B), "y": Y, "classes": cell("a", "b", "c"), "name": "set", "P": cell(A.T @ A)},
    "struct": {"set": {"views": cell(A, B), "labels": Y}},
    "views-named-x-and-y": {"X": A, "Y": B, "labels": Y},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_matlab_layouts(read_mat, layout):
    check(read_mat(LAYOUTS[layout]))


def test_matlab_labels_as_text_or_one_hot(read_mat):
    words = ["cat", "mouse", "ox"] * 10
    check(read_mat({"X": cell(A, B), "labels": cell(*words)}), labels=words)
    check(read_mat({"X1": A, "X2": B, "Y": np.eye(3)[Y - 1]}), labels=Y - 1)
    check(read_mat({"X": np.column_stack([A, Y])}, label=-1), [A])


def test_a_square_view_follows_the_others_or_is_asked_about(read_mat):
    check(read_mat({"X": cell(SQUARE.T, A.T), "y": Y}), [SQUARE, A])
    with pytest.raises(InputError, match=r"square.*data.transpose"):
        read_mat({"X": SQUARE, "y": Y})
    check(read_mat({"X": SQUARE.T, "y": Y}, transpose=True), [SQUARE])


@pytest.mark.parametrize(
    ("variables", "message", "option"),
    [
        ({"X": cell(A, B), "y": Y, "gt": np.sort(Y)}, "could be the labels.*data.label", {"label": "y"}),
        ({"X": cell(A, B), "data": cell(B, A), "y": Y}, "sets of views.*data.views", {"views": ["X"]}),
        ({"X1": A, "X2": B, "X3": A[1:], "y": Y}, "X3 in set.mat is 29 x 4", {"views": ["X1", "x2"]}),
    ],
)
def test_doubtful_matlab_files(read_mat, variables, message, option):
    with pytest.raises(InputError, match=message):
        read_mat(variables)
    check(read_mat(variables, **option))


def test_damaged_files_are_named(read_mat, tmp_path):
    read_mat(LAYOUTS["cell"])
    np.save(tmp_path / "x.npy", A)
    np.savez(tmp_path / "x.npz", X=A, y=Y)
    for name in ("set.mat", "x.npy", "x.npz"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
        with pytest.raises(InputError, match=f"{name}.*cut short"):
            read_dataset(tmp_path / name)


def test_numpy_hdf5_and_zarr(tmp_path):
    words = ["a", "b", "c"] * 10
    np.savez_compressed(tmp_path / "set.npz", X1=A, X2=B, y=words, classes=list("abc"))
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file.update({"views/colour": A, "views/shape": B.T, "labels": words})
    group = zarr.open_group(tmp_path / "set.zarr", mode="w")
    group["view_1"], group["view_2"], group["y"] = A, B, Y
    check(read_dataset(tmp_path / "set.npz"), labels=words)
    check(read_dataset(tmp_path / "set.h5"), labels=words)
    check(read_dataset(tmp_path / "set.zarr"))

    zarr.save_array(tmp_path / "a.zarr", A)
    sparse.save_npz(tmp_path / "b.npz", sparse.csr_array(B))
    np.save(tmp_path / "y.npy", Y)
    np.save(tmp_path / "ab.npy", np.hstack([A, B]))
    check(read_dataset([tmp_path / "a.zarr", tmp_path / "b.npz"], labels=tmp_path / "y.npy"))
    check(read_dataset([tmp_path / "ab.npy", tmp_path / "y.npy"], views=[4, 50]))
    assert read_dataset(tmp_path / "ab.npy").labels is None


def test_word_counts_are_not_standardised(tmp_path):
    counts = RNG.poisson(0.05, (N, 200))
    priced = np.column_stack([counts, RNG.uniform(0, 500, N)])
    savemat(tmp_path / "set.mat", {"X": cell(counts, sparse.csc_array(counts * 1.0), priced, B), "y": Y})
    assert read_dataset(tmp_path / "set.mat").scaling == ["none", "none", "standard", "standard"]


def test_training_and_test_variables_in_one_file(tmp_path):
    np.savez(tmp_path / "set.npz", x_train=A[:20], y_train=Y[:20], x_test=A[20:], y_test=Y[20:])
    data = read_dataset(tmp_path / "set.npz")
    check(data, [A[:20]], Y[:20])
    check(data.test, [A[20:]], Y[20:])


def test_nothing_is_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.save(tmp_path / "x.npy", np.array([Marker()]))
    np.savez(tmp_path / "x.npz", X=A, y=np.array([Marker()] * N))
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(Marker()))
    for name in ("x.npy", "x.npz", "x.pkl"):
        with pytest.raises(InputError, match="pickle"):
            read_dataset(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


WIDE = RNG.normal(size=(300, 12))


def hdf5(path, values, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=values, **options)


def parquet(path, **options):
    pd.DataFrame(WIDE).add_prefix("f").assign(id=np.arange(300) * 7).to_parquet(path, **options)


def parquet_parts(path):
    path.mkdir()
    for i in range(12):
        pd.DataFrame(WIDE[25 * i :][:25]).add_prefix("f").to_parquet(path / f"part.{i}.parquet")


WRITERS = {
    "c.npy": lambda path: np.save(path, WIDE),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(WIDE.astype(">f8"))),
    "turned.npy": lambda path: np.save(path, WIDE.T.copy()),
    "stored.npz": lambda path: np.savez(path, other=Y, X=WIDE),
    "plain.h5": lambda path: hdf5(path, WIDE),
    "turned.h5": lambda path: hdf5(path, WIDE.T, chunks=(5, 50), compression="gzip"),
    "columns.h5": lambda path: hdf5(path, WIDE, chunks=(300, 1)),
    "rows.zarr": lambda path: zarr.create_array(path, data=WIDE, chunks=(100, 12)),
    "columns.zarr": lambda path: zarr.create_array(path, data=WIDE, chunks=(200, 5)),
    "v73.mat": lambda path: save_v73(path, {"X": cell(WIDE)}),
    "groups.parquet": lambda path: parquet(path, row_group_size=50),
    "one-group.parquet": parquet,
    "parts.parquet": parquet_parts,
}


@pytest.mark.parametrize("name", WRITERS)
def test_large_views_stay_on_disk(tmp_path, monkeypatch, name):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 20 * 12 * 8)
    monkeypatch.chdir(tmp_path)
    WRITERS[name](tmp_path / name)
    np.save("y.npy", np.arange(300) % 2)
    [view] = read_dataset(name, labels="y.npy").take(np.arange(0, 300, 3)).views
    view = view.to_dask_array() if "parquet" in name else view
    assert view.numblocks[0] > 5
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(view)), WIDE[::3])


@pytest.mark.parametrize("name", ["c.npy", "plain.h5", "rows.zarr", "groups.parquet"])
def test_a_file_that_a_task_cannot_find_is_named(tmp_path, monkeypatch, name):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 20 * 12 * 8)
    WRITERS[name](tmp_path / name)
    np.save(tmp_path / "y.npy", np.arange(300) % 2)
    data = read_dataset(tmp_path / name, labels=tmp_path / "y.npy")
    (tmp_path / name).rename(tmp_path / "moved")
    with pytest.raises(InputError, match=f"{name}.*every worker needs it"):
        data.checksum()


def test_remote_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 100 * 12 * 8)
    folder, remote = tmp_path / "set", f"memory://{tmp_path.name}"
    folder.mkdir()
    for name in ("c.npy", "plain.h5", "rows.zarr", "groups.parquet"):
        WRITERS[name](folder / name)
    (folder / "labels.csv").write_text("1\n2\n" * 150)
    fsspec.filesystem("memory").put(str(folder), remote, recursive=True)
    check(read_dataset(remote), [WIDE] * 4, [1, 2] * 150)
    with pytest.raises(InputError, match="does not exist"):
        read_dataset(f"{remote}/other.csv")
