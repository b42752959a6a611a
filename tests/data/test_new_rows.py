"""A raw new file is read the way the training file was."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.data.readers import read_dataset
from rkmflow.errors import InputError

pytestmark = pytest.mark.usefixtures("in_tmp_path")

RNG = np.random.default_rng(3)
X = RNG.normal(size=(40, 5)).round(4)
Y = np.arange(40) % 2
TABLE = pd.DataFrame(X[:, :3], columns=["a", "b", "c"]).assign(
    doors=["2", "4", "more", "more"] * 10, id=np.arange(40) + 100, kind=["1", "x"] * 20
)


def trained(data):
    """A function that reads new files and checks that they give these rows of the training data."""
    fitted = Preprocessor().fit(data)
    schema = fitted.schema

    def joined(views):
        return np.hstack([view.toarray() if hasattr(view, "toarray") else view for view in views])

    def check(path, rows=None, **options):
        new = read_dataset(path, schema=schema, **options)
        np.testing.assert_allclose(joined(fitted.transform(new)), joined(fitted.transform(data))[rows])
        return new

    return check


@pytest.mark.parametrize("rows", [[0], [0, 4], list(range(40))], ids=["one", "two", "all"])
def test_tables(rows):
    TABLE.to_csv("train.csv", index=False)
    check, new = trained(read_dataset("train.csv", views=["a:b", ["c", "doors"]])), TABLE.iloc[rows]
    new.to_csv("same.csv", index=False)
    new.to_csv("bare.csv", index=False, header=False)
    new.drop(columns="kind").to_csv("bare-unlabelled.csv", index=False, header=False)
    new.assign(kind="").to_csv("blank.csv", index=False)
    mixed = new[["doors", "c", "a", "b"]].assign(note="hello").rename(columns=str.upper)
    mixed.to_csv("mixed.csv", index=False, sep=";", decimal=",")
    mixed.to_parquet("mixed.parquet")
    mixed.to_excel("mixed.xlsx", index=False)
    for name in ("same.csv", "bare.csv"):
        read = check(name, rows)
        assert read.labels.tolist() == new.kind.tolist()
        assert read.ids.tolist() == new.id.astype(str).tolist()
    for name in ("bare-unlabelled.csv", "blank.csv", "mixed.csv", "mixed.parquet", "mixed.xlsx"):
        assert check(name, rows).labels is None


def test_tables_that_do_not_fit():
    TABLE.to_csv("train.csv", index=False)
    check = trained(read_dataset("train.csv"))
    for table, header, message in [
        (TABLE.drop(columns="b"), True, "lacks columns.*: b"),
        (TABLE.assign(a="high"), True, "'a'.*line 2 has 'high'"),
        (TABLE[["a", "b"]], False, "has 2 columns"),
    ]:
        table.to_csv("new.csv", index=False, header=header)
        with pytest.raises(InputError, match=message):
            check("new.csv")


def test_a_bare_table_with_its_label_first():
    np.savetxt("train.data", np.column_stack([Y, X]), delimiter=",")
    check = trained(read_dataset("train.data"))
    np.savetxt("new.data", X[:2])
    np.save("new.npy", X[:2])
    assert check("new.data", [0, 1]).labels is check("new.npy", [0, 1]).labels is None
    assert check("train.data", slice(None)).labels.tolist() == Y.tolist()


def test_one_file_for_each_view():
    for name, columns in (("a", ["id", "a", "kind"]), ("b", ["id", "b", "c"])):
        TABLE[columns].to_csv(f"{name}.csv", index=False)
    check = trained(read_dataset(["a.csv", "b.csv"]))
    TABLE[["id", "a"]][:3].to_csv("a.csv", index=False)
    TABLE[["c", "b", "id"]][2::-1].to_csv("b.csv", index=False)
    TABLE[:3].to_csv("joined.csv", index=False)
    assert check(["a.csv", "b.csv"], [0, 1, 2]).labels is None
    assert check("joined.csv", [0, 1, 2]).labels.tolist() == ["1", "x", "1"]
    with pytest.raises(InputError, match="lacks columns"):
        check(["b.csv", "a.csv"])


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_matlab_files_with_as_many_rows_as_a_view_has_columns(count):
    savemat("train.mat", {"X1": X[:, :2].T, "X2": X[:, 2:].T, "X3": X.T, "gt": Y})
    check = trained(read_dataset("train.mat", views=["X2", "X1"]))
    savemat("new.mat", {"X1": X[:count, :2].T, "X2": X[:count, 2:].T, "X3": X[:count].T})
    np.savez("new.npz", X1=X[:count, :2], X2=X[:count, 2:], gt=Y[:count])
    assert check("new.mat", slice(count)).labels is None
    assert check("new.npz", slice(count)).labels.tolist() == Y[:count].tolist()


def test_a_matrix_cut_into_views():
    np.save("train.npy", np.column_stack([Y, X]))
    check = trained(read_dataset("train.npy", label=0, views=["3:5", "0:2"]))
    np.save("new.npy", X[:4])
    assert check("new.npy", slice(4)).labels is None
    assert check("train.npy", slice(None)).labels.tolist() == Y.tolist()


def test_libsvm_keeps_its_width_and_numbering(tmp_path):
    (tmp_path / "train").write_text("1 0:1 1:2\n-1 1:3\n1 2:5\n")
    check = trained(read_dataset("train"))
    for text, labels in [("-1 1:3\n", [-1]), ("1:3 9:1\n", None)]:
        (tmp_path / "new").write_text(text)
        new = check("new", [1])
        assert labels == (new.labels if new.labels is None else new.labels.tolist())


def test_files_for_a_model_trained_on_arrays():
    check = trained(Dataset([X[:, :2], X[:, 2:]], Y))
    pd.DataFrame(X).add_prefix("f").assign(result=Y).to_csv("new.csv")
    np.savetxt("bare.txt", X[:1])
    np.save("whole.npy", X)
    np.save("a.npy", X[:, :2])
    np.savetxt("b.csv", X[:, 2:], delimiter=",")
    assert check("new.csv", slice(None)).labels.tolist() == Y.tolist()
    check("bare.txt", [0])
    check("whole.npy", slice(None))
    check(["a.npy", "b.csv"], slice(None))
    with pytest.raises(InputError, match="trained on 5"):
        check("a.npy")


def test_two_batches_of_rows_are_not_taken_for_two_views():
    TABLE.to_csv("train.csv", index=False)
    check = trained(read_dataset("train.csv", views=[["a", "b"], "c"]))
    TABLE[["a", "b"]].to_csv("first.csv", index=False)
    TABLE[["c"]].to_csv("second.csv", index=False)
    check(["first.csv", "second.csv"], slice(None))
    TABLE[["a", "b", "c"]][:20].to_csv("may.csv", index=False)
    TABLE[["a", "b", "c"]][20:].to_csv("june.csv", index=False)
    with pytest.raises(InputError, match="each hold all the model's columns"):
        check(["may.csv", "june.csv"])
