"""Frames, dicts and lists are read by the same rules as files."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rkmflow import InputError, read_dataset
from rkmflow.data.preprocessing import Preprocessor

N = 40
RNG = np.random.default_rng(8)
TABLE = pd.DataFrame(
    {
        "id": [f"p{i}" for i in range(N)],
        "age": [np.nan, *RNG.integers(20, 30, N - 1)],
        "dose": ["?", *RNG.normal(size=N - 1).round(3).astype(str)],
        "town": RNG.choice(["Ayr", "Bath", "?"], N),
        "member": RNG.random(N) < 0.5,
        "outcome": RNG.choice(["yes", "no"], N),
    }
)
FORMS = {
    "frame": TABLE,
    "objects": TABLE.astype(object),
    "nullable": TABLE.convert_dtypes(),
    "index": TABLE.set_index("id"),
    "arrow": pa.table(TABLE),
    "dask": dd.from_pandas(TABLE, npartitions=3),
    "columns": TABLE.to_dict("list"),
    "rows": TABLE.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_equals_the_file(form, tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    data, expected = read_dataset(FORMS[form]), read_dataset(tmp_path / "table.csv")
    assert (data.checksum(), data.ids.tolist()) == (expected.checksum(), TABLE.id.tolist())


def test_one_row_in_any_spelling():
    fitted = Preprocessor().fit(read_dataset(TABLE))

    def numbers(row):
        return fitted.transform(read_dataset(row, schema=fitted.schema))[0]

    row = {"age": 25, "dose": 0.5, "town": "Bath", "member": True}
    assert_allclose(numbers({"Age": "25", "dose": "0.5", "town": " BATH", "member": "true"}), numbers(row))
    assert_allclose(
        numbers(row | {"age": None, "town": None}), numbers([row, {"dose": 0.5, "member": True}])[1:]
    )
    assert "town=Cork" in read_dataset(row | {"town": "Cork"}, schema=fitted.schema).describe()


def test_types_that_a_frame_states_are_kept():
    frame = pd.DataFrame(
        {"code": ["007", "12"] * 20, "country": ["NA", "ZA"] * 20, "band": pd.cut(TABLE.age, 2)}
    )
    for labels in (
        TABLE.member,
        TABLE.member.astype(int).astype(str),
        TABLE.member.astype(int).astype("category"),
    ):
        data = read_dataset(frame.assign(label=labels))
        assert list(map(repr, data.labels.tolist())) == list(map(repr, labels.tolist()))
    assert data.views[0].iloc[0].tolist() == ["007", "NA", None]


def test_indexes_pair_the_rows_or_are_asked_about():
    table = TABLE.drop(columns="id").sample(frac=1, random_state=0)
    first, second, labels = (
        table[["age"]],
        table[["dose", "town"]][::-1],
        table.outcome.sample(frac=1, random_state=1),
    )
    data = read_dataset({"body": first, "drug": second}, labels=labels, groups=table.town[::-1].fillna("x"))
    assert data.view_names == ["body", "drug"] and data.labels.tolist() == table.outcome.tolist()
    assert data.views[1].town.fillna("?").tolist() == table.town.tolist()
    assert_array_equal(data.groups[table.town != "?"], table.town[table.town != "?"])
    with pytest.raises(InputError, match=r"different orders.*sort_index.*reset_index"):
        read_dataset(first.reset_index(drop=True), labels=labels)


def test_partitions_may_differ_in_type():
    parts = [TABLE[:20].assign(age=None), TABLE[20:]]
    data = read_dataset(dd.from_map(lambda i: parts[i], [0, 1], meta=TABLE[:0], enforce_metadata=False))
    assert_array_equal(data.views[0].age, [np.nan] * 20 + TABLE.age[20:].tolist())


def test_an_index_that_repeats_groups_nothing():
    data = read_dataset(pd.concat([TABLE, TABLE]).drop(columns="id"))
    assert data.ids is None and data.groups is None


def test_arrays_with_their_labels():
    a, b = RNG.normal(size=(N, 3)), RNG.normal(size=(N, 2))
    data = read_dataset([a, b], labels=TABLE.outcome.tolist())
    assert (data.widths, data.labels.tolist()) == ([3, 2], TABLE.outcome.tolist())
    assert read_dataset(a, labels=b).labels.shape == (N, 2)
    assert read_dataset([a[:1], None], schema=data.schema).presence().tolist() == [[True, False]]
    with pytest.raises(InputError, match="not a table"):
        read_dataset({"a": [1, 2], "b": [1]})
