"""Formats that declare their types keep them; formats that are not read are named."""

from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from rkmflow import InputError, read_dataset
from rkmflow.data.preprocessing import Preprocessor

pytestmark = pytest.mark.usefixtures("command_line_advice", "in_tmp_path")

N = 24
RNG = np.random.default_rng(7)
X, Y = RNG.normal(size=(N, 5)), np.arange(N) % 2
TABLE = pd.DataFrame(
    {
        "size": [np.nan, *X[1:, 0].round(6)],
        "country": ["NA", "null", "ZA"] * 8,
        "postcode": ["01234", "99501"] * 12,
        "label": ["a", "b"] * 12,
    }
)
WRITERS = {
    "t.parquet": TABLE.to_parquet,
    "t.feather": TABLE.to_feather,
    "t.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "t.jsonl.gz": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "t.dta": lambda path: TABLE.to_stata(path, write_index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_types_and_nulls_are_the_files_own(name):
    WRITERS[name](name)
    data = read_dataset(name)
    pd.testing.assert_frame_equal(data.views[0], TABLE.iloc[:, :3], check_dtype=False)
    assert data.labels.tolist() == TABLE.label.tolist()
    TABLE.to_csv("new.csv", index=False)
    fitted = Preprocessor().fit(data)
    new = read_dataset("new.csv", schema=fitted.schema)
    assert_array_equal(fitted.transform(new)[0], fitted.transform(data)[0])


def arff(header, *rows):
    Path("set.arff").write_text("\n".join(["@relation r", *header, "@data", *rows]))
    return read_dataset("set.arff")


def test_arff_follows_its_specification():
    header = [
        "@attribute day date 'yyyyMMdd'",
        "@attribute country {NA, null, '5%'} % where",
        "@attribute a numeric",
        "@attribute class {p,q}",
    ]
    data = arff(
        header, "20200101,NA,1.5,p % first", "20200101,null,?,q, {5}", "{1 '5%', 3 q} {2}", "20200102,?,2,p"
    )
    assert data.views[0].country.tolist() == ["NA", "null", "5%", None]
    assert (data.labels.tolist(), data.widths) == (list("pqqp"), [3])
    assert "weights in braces are not used" in data.describe()
    with pytest.raises(InputError, match=r"line 8 has 'r' for 'class', whose declared values are p, q"):
        arff(header, "1,NA,1,p", "1,NA,1,r")
    with pytest.raises(InputError, match=r"'a' should hold plain numbers, but line 7 has 'big'"):
        arff(header, "1,NA,big,p", "1,NA,1,q")


def test_a_nominal_attribute_may_be_an_identifier_and_the_label_first():
    names = [f"n{i}" for i in range(N)]
    header = [
        f"@attribute who {{{','.join(names)}}}",
        *(f"@attribute {a} {{0,1}}" for a in ("SICK", "F1", "F2")),
    ]
    data = arff(header, *(f"{name},{i % 2},{i // 2 % 2},{i // 4 % 2}" for i, name in enumerate(names)))
    assert (data.label_name, data.widths, data.ids.tolist()) == ("SICK", [2], names)


def test_keel_uses_only_its_inputs():
    header = [f"@attribute {name} real" for name in "abcd"]
    data = arff([*header, "@inputs a, d", "@outputs b"], "1.5,0,7,2", "2.5,1,8,2")
    assert (data.label_name, list(data.views[0].columns)) == ("b", ["a", "d"])
    with pytest.raises(InputError, match="names e, which no @attribute does"):
        arff([*header, "@inputs a, e"], "1,0,7,2")


def test_hidden_sheets_and_formulas_that_were_never_calculated():
    book = openpyxl.Workbook()
    hidden, shown = book.active, book.create_sheet("rows")
    hidden.sheet_state, book.active = "hidden", 1
    for sheet, count in ((hidden, 200), (shown, 10)):
        for row in [["a", "b", "label"], *([i / 7, i / 3, "pq"[i % 2]] for i in range(count))]:
            sheet.append(row)
    hidden["B2"] = "=A2*2"
    book.save("book.xlsx")
    assert read_dataset("book.xlsx").n_rows == 10
    shown["B3"] = "=A3*2"
    book.save("book.xlsx")
    with pytest.raises(InputError, match="cell B3 holds a formula with no stored value"):
        read_dataset("book.xlsx")


def h5ad(path, matrix, genes, cells):
    """The layout that anndata writes."""
    text = h5py.string_dtype()
    with h5py.File(path, "w") as file:
        if sparse.issparse(matrix):
            group = file.create_group("X")
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
            group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
        else:
            file["X"] = matrix
        for group, names in (("obs", cells), ("var", genes)):
            file.create_dataset(f"{group}/name", data=list(names), dtype=text)
            file[group].attrs["_index"] = "name"
        file.create_dataset("obs/cell_type/categories", data=["B", "T"], dtype=text)
        file["obs/cell_type/codes"] = np.array([-1, *Y[1:]], np.int8)
        file["obs/donor"], file["obsm/X_pca"] = np.arange(N) // 4, X[:, :2]
    return path


CELLS = [f"c{i}" for i in range(N)]


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array, sparse.csc_array])
def test_anndata(kind):
    def dense(view):
        return view.toarray() if sparse.issparse(view) else view

    data = read_dataset(h5ad("cells.h5ad", kind(X), "abcde", CELLS), label="obs/cell_type", groups="donor")
    assert_array_equal(dense(data.views[0]), X[1:])
    assert (data.labels[:2].tolist(), data.ids[0], len(set(data.groups))) == (["T", "B"], "c1", 6)
    assert read_dataset("cells.h5ad", label="cell_type", views=["X", "X_pca"]).widths == [5, 2]
    new = read_dataset(h5ad("new.h5ad", kind(np.c_[X[:, ::-1], Y]), "edcbaf", CELLS), schema=data.schema)
    assert_array_equal(dense(new.views[0]), X)
    with pytest.raises(InputError, match="could be the labels"):
        read_dataset("cells.h5ad")

    other = pd.DataFrame({"protein": X[:, 0], "label": Y}, pd.Index([*CELLS[2:], "d1", "d2"], name="cell"))
    both = read_dataset([other, "cells.h5ad"])
    assert_array_equal(dense(both.views[1])[:-2], X[2:])
    assert both.presence()[:, 1].tolist() == [True] * 22 + [False] * 2


def test_the_ends_of_a_matrix_have_names_too():
    np.savez("set.npz", data=np.c_[X, Y])
    data = read_dataset("set.npz", label="last")
    assert (data.widths, data.labels.tolist()) == ([5], Y.tolist())


def test_a_square_matrix_is_a_view():
    savemat("set.mat", {"cites": RNG.integers(0, 2, (N, N)), "content": X, "y": Y})
    assert read_dataset("set.mat").view_names == ["cites", "content"]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_an_hdf5_file_that_is_open_elsewhere(mode):
    with h5py.File("set.h5", "w") as file:
        file.update(X=X, y=Y)
    with h5py.File("set.h5", mode):
        assert_array_equal(read_dataset("set.h5").views[0], X)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("t.rds", "an R object.*write.csv"),
        ("t.sav", "SPSS.*read_spss"),
        ("t.sas7bdat", "SAS.*read_sas"),
        ("t.zarr.zip", "zipped Zarr.*Unzip"),
        ("t.tar.gz", "archive.*Unpack"),
        ("t.mtx.gz", "Matrix Market.*mmread"),
    ],
)
def test_other_formats_are_named_with_how_to_convert_them(name, advice):
    Path(name).write_bytes(b"\x1f\x8b\x08 and so on")
    with pytest.raises(InputError, match=f"{name} is .*{advice}"):
        read_dataset(name)


def test_complex_numbers_are_named():
    savemat("set.mat", {"X1": X, "X2": X * 1j, "y": Y})
    with pytest.raises(InputError, match=r"'X2' in set\.mat holds complex numbers"):
        read_dataset("set.mat")
