"""Ids that are categories, copies of the label, labels in doubt, and formats that keep their names."""

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
import zarr
from numpy.testing import assert_array_equal

from rkmflow import InputError, read_dataset, train
from rkmflow.data.preprocessing import Preprocessor

pytestmark = pytest.mark.usefixtures("command_line_advice", "in_tmp_path")

N = 240
RNG = np.random.default_rng(21)
X, BITS, STORE = RNG.normal(size=N).round(3), RNG.integers(0, 2, N), RNG.integers(0, 8, N)


def read(columns, **options):
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    return read_dataset("table.csv", **options)


def features(data):
    return list(data.views[0].columns)


def test_the_effect_of_a_store_id_is_learned():
    sales = 50 * RNG.normal(size=8)[STORE] + X
    table = {"Store_Identifier": [f"ST{s}" for s in STORE], "Product_ID": np.arange(N) // 3, "x": X}
    data = read(table | {"sales": sales}, label="sales")
    assert (features(data), data.group_name) == (["Store_Identifier", "x"], "Product_ID")
    assert train(data, importance=False).results["r2"] > 0.99


@pytest.mark.parametrize("name", ["store_id", "Branch", "shop number", "admission_type_id"])
def test_an_id_of_few_values_is_a_category(name):
    data = read({name: STORE + 100, "x": X, "label": BITS})
    assert data.groups is None and data.views[0][name].tolist() == [str(s + 100) for s in STORE]


@pytest.mark.parametrize(
    ("name", "labels"),
    [("patient_id", BITS), ("delivery_driver_ID", BITS), ("ID", BITS), ("scan_id", STORE % 2)],
)
def test_it_groups_the_rows_if_it_names_a_person_or_settles_the_label(name, labels):
    data = read({name: STORE, "x": X, "label": labels})
    assert (features(data), data.group_name) == (["x"], name)


def test_an_id_of_many_values_is_a_category_if_new_rows_will_share_it():
    table = {"MGR_ID": np.arange(N) % 70, "product_id": np.arange(N) % 60, "x": X, "label": BITS}
    data = read(table | {"customer_id": np.arange(N) // 6}, label="label")
    assert (features(data), data.group_name) == (["MGR_ID", "product_id", "x"], "customer_id")
    assert read(table, label="label", drop="product_id").groups is None


def test_a_rare_class_does_not_make_the_label_constant_within_stores():
    assert read({"store_id": STORE, "x": X, "label": np.arange(N) < 4}).groups is None


PRICE = np.exp(RNG.normal(size=N))


@pytest.mark.parametrize(
    ("label", "copy"),
    [
        (BITS, np.where(BITS, "yes", "no")),
        (BITS, 0.5 - BITS),
        (np.array(list("abcdefgh"))[STORE], np.where(X > 1, np.nan, 10 * STORE)),
        (PRICE, 100 * PRICE),
        (PRICE, np.log(PRICE)),
        (PRICE, -np.log(PRICE).round(1)),
    ],
)
def test_a_recoded_label_is_no_feature(label, copy):
    table = {"x": X, "price_again": copy, "z": X**2, "price": label}
    data = read(table, label="price")
    assert features(data) == ["x", "z"] and "price_again (it repeats the label)" in data.describe()
    assert data.left_out == {"price_again": "it repeats the label"}
    assert features(read(table, label="price", views=[["x", "price_again"]])) == ["x", "price_again"]


def test_a_date_that_only_one_class_has_is_no_feature():
    data = read({"x": X, "left": np.where(BITS, "2024-01-31", None), "label": BITS})
    assert data.left_out == {"left": "it is the date of the outcome"}


def test_a_copy_of_one_of_several_label_columns_is_no_feature():
    table = {"x": X, "os_days": (30 * PRICE).round(), "alive": np.where(BITS, "n", "y")}
    data = read(table | {"os_months": PRICE, "os_status": BITS}, label=["os_months", "os_status"])
    assert features(data) == ["x"]


def test_a_copy_is_found_in_a_file_of_another_order():
    first = pd.DataFrame({"id": np.arange(N) + 500, "x": X, "label": BITS})
    second = first.assign(alive=np.where(BITS, "y", "n"), z=X**2)[["id", "alive", "z"]][:9:-1]
    assert read_dataset([first, second]).widths == [1, 1]


def test_columns_that_only_predict_the_label_well_are_features():
    table = {"x": X, "nearly": BITS ^ (np.arange(N) == 200), "ticked": np.where(BITS, "yes", None)}
    assert features(read(table | {"label": BITS})) == list(table)
    assert features(read({"x": X, "z": BITS, "target": np.exp(X)})) == ["x", "z"]


def letters(choices):
    return RNG.choice(list(choices), N)


@pytest.mark.parametrize(
    ("columns", "likeliest"),
    [
        ({"type": letters("epx"), "cap": letters("bcd"), "habitat": letters("dgpw")}, "type"),
        ({"edible": letters("ep"), "cap": letters("bcd"), "habitat": letters("dgpw")}, "edible"),
        (
            {"Id": np.arange(N), "Style": 10 * STORE, "Area": X, "SalePrice": (1e5 * PRICE).round()},
            "SalePrice",
        ),
    ],
)
def test_a_label_in_doubt_is_asked_about(columns, likeliest):
    with pytest.raises(InputError, match=rf"Which column.*as in data\.label={likeliest},"):
        read(columns)


def test_a_sample_is_not_taken_for_the_label():
    table = {"#OTU ID": [f"g__G{i}" for i in range(N)]} | {f"S{j}.T": RNG.integers(0, 2, N) for j in range(9)}
    with pytest.raises(InputError, match=r"named alike, as samples are.*data\.labels"):
        read(table)


def test_a_marker_among_the_labels_is_noted():
    table = {"x": X, "co": np.where(STORE == 0, -200, PRICE)}
    assert "data.missing=[-200]" in read(table, label="co").describe()
    assert read(table, label="co", missing=[-200]).labels.min() > 0
    assert "missing" not in read({"x": X, "co": np.where(STORE == 0, 0, PRICE + 99)}, label="co").describe()


@pytest.mark.parametrize(("trained", "given"), [(bool, int), (bool, float), (int, bool)])
def test_truth_values_may_be_words_or_digits(trained, given):
    table = pd.DataFrame({"flag": BITS.astype(trained), "x": X, "target": PRICE})
    fitted = Preprocessor().fit(data := read_dataset(table))
    new = read_dataset(table.astype({"flag": given}), schema=fitted.schema)
    assert_array_equal(fitted.transform(new)[0], fitted.transform(data)[0])


@pytest.mark.parametrize(
    ("spellings", "n_levels"),
    [
        (["Bath", "BATH", "bath", "St Ives", "st ives", "Oz", "OZ"], 3),
        (["AA", "Aa", "aa"], 3),
        (["AABB", "AaBb", "aabb"], 3),
    ],
)
def test_levels_that_differ_in_case_are_one_unless_case_has_a_meaning(spellings, n_levels):
    [view] = Preprocessor().fit_transform(pd.DataFrame({"town": spellings * 3}))
    assert view.shape[1] == len(np.unique(view, axis=0)) == n_levels


def test_a_code_is_known_without_its_leading_zeros():
    fitted = Preprocessor().fit(pd.DataFrame({"zip": ["02134", "10001"] * 2}))
    assert fitted.transform(pd.DataFrame({"zip": [2134]}))[0].tolist() == [[1, 0]]


@pytest.mark.parametrize("row", range(3))
def test_one_dict_is_one_row_with_lists_of_words_and_intervals(row):
    tags = [["red", "big"][: i % 3] for i in range(N)]
    table = pd.DataFrame({"x": X, "tags": tags, "band": pd.cut(PRICE, 3), "label": BITS})
    fitted = Preprocessor().fit(data := read_dataset(table))
    new = read_dataset(table.drop(columns="label").to_dict("records")[row], schema=fitted.schema)
    assert_array_equal(fitted.transform(new)[0], fitted.transform(data)[0][[row]])


def test_amounts_are_scored_as_they_were_written():
    table = pd.DataFrame({"x": X, "price": [f"${value:,.2f}" for value in 1000 + 100 * X + BITS]})[:60]
    model = train(table, label="price", search="none", evaluate="none", importance=False).model
    assert model.score(table[:9], table.price[:9]) > 0.5


def test_calls_between_the_samples_are_no_samples():
    values = RNG.integers(-200, 900, (40, 12))
    columns = [pd.Series([f"gene {i // 2}" for i in range(40)], name="Description")]
    columns.append(pd.Series([f"G{i}_at" for i in range(40)], name="Accession"))
    for j in range(12):
        columns += [pd.Series(values[:, j], name=str(j + 1)), pd.Series(letters("AP")[:40], name="call")]
    pd.concat(columns, axis=1).to_csv("genes.csv", index=False)
    pd.DataFrame({"patient": np.arange(12) + 1, "cancer": list("AB") * 6}).to_csv("y.csv", index=False)
    assert_array_equal(read_dataset("genes.csv", labels="y.csv").views[0], values.T)


PARTED = pd.DataFrame(
    {"site": ["007", "7", "010", "10"] * 60, "year": np.arange(N) // 120, "x": X, "y": PRICE}
)


@pytest.mark.parametrize("by_pandas", [True, False])
@pytest.mark.parametrize("rows", [slice(None), slice(120, None, 4)], ids=["all", "one partition"])
def test_partition_keys_are_read_as_in_the_flat_file(rows, by_pandas):
    table = pa.table(PARTED[rows].reset_index(drop=True))
    table = table if by_pandas else table.replace_schema_metadata()
    ds.write_dataset(
        table, "parts", format="parquet", partitioning=["site", "year"], partitioning_flavor="hive"
    )
    found = read_dataset("parts", label="y").views[0].sort_values(["x", "site"]).to_numpy().tolist()
    assert found == PARTED[rows].sort_values(["x", "site"]).iloc[:, :3].to_numpy().tolist()


COUNTS, GENES = RNG.poisson(3, (N, 6)).astype(float), np.array(["a", "b", "b", "d", "e", "f"])


def anndata(path, order):
    """The layout that anndata writes, in HDF5 or Zarr, with the raw genes in this order."""
    texts = {
        "obs/_index": [f"c{i}" for i in range(N)],
        "var/_index": GENES[:2],
        "raw/var/_index": GENES[order],
    }
    texts["obs/kind/categories"] = ["B", "T"]
    arrays = {"X": COUNTS[:, :2], "raw/X": COUNTS[:, order], "obs/kind/codes": BITS, "obs/CD4/CD8": PRICE}
    arrays |= {"obsm/adt/p": X, "obsm/adt/q": STORE, "uns/scores": np.zeros(2, [("a", "f4"), ("b", "f4")])}
    root = zarr.open_group(path, mode="w", zarr_format=2) if path.endswith("zarr") else h5py.File(path, "w")
    for name, values in arrays.items():
        root[name] = values
    for name, values in texts.items():
        root[name] = np.array(values, "U8" if path.endswith("zarr") else "S8")
    root.attrs["encoding-type"] = "anndata"
    root["obs"].attrs["column-order"] = ["kind", "CD4/CD8"]
    root["obsm/adt"].attrs["column-order"] = ["p", "q"] if order[0] == 0 else ["q", "p"]
    return path


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_anndata_keeps_its_names(suffix):
    path = anndata(f"cells.{suffix}", np.arange(6))
    data = read_dataset(path, label="kind", views=["raw/X", "obsm/adt"])
    assert data.labels.tolist() == np.array(["B", "T"])[BITS].tolist() and data.ids[1] == "c1"
    new = read_dataset(anndata(f"new.{suffix}", np.array([5, 1, 4, 2, 3, 0])), schema=data.schema)
    assert_array_equal(new.views[0], COUNTS)
    assert_array_equal(new.views[1], np.c_[X, STORE])
    assert_array_equal(read_dataset(path, label="CD4/CD8").labels, PRICE)
