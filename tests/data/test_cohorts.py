"""Several files of one cohort: samples in columns, ids that overlap in part, absent views and kernels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rkmflow import InputError, read_dataset
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.data.splitting import split
from rkmflow.rows import lazy

pytestmark = pytest.mark.usefixtures("command_line_advice", "in_tmp_path")

N = 24
RNG = np.random.default_rng(5)
IDS = pd.Index([f"S{i:02}" for i in range(1, N + 1)], name="Sample")
GENES = pd.DataFrame(RNG.normal(size=(N, 40)).round(3), IDS).add_prefix("gene")
MIRNA = pd.DataFrame(RNG.normal(size=(N, 15)).round(3), IDS).add_prefix("mir")
COUNTS = pd.DataFrame(RNG.poisson(0.8, (N, 60)), IDS).add_prefix("otu")
META = pd.DataFrame({"group": RNG.permutation(["case", "control"] * 12)}, IDS)


def shuffled(frame, seed=0):
    return frame.sample(frac=1, random_state=seed)


def saved(frame, name, **options):
    frame.to_csv(name, **options)
    return name


def check(data, *views, rows=IDS):
    for view, expected in zip(data.views, views, strict=True):
        assert_array_equal(np.asarray(view), expected.reindex(rows))
    assert data.labels.tolist() == META.group[rows].tolist()


def test_a_turned_table_takes_no_sample_for_its_label():
    saved(COUNTS.T, "counts.tsv", sep="\t", index_label="#OTU ID")
    data = read_dataset("counts.tsv", transpose=True)
    assert (data.widths, data.labels, data.ids.tolist()) == ([60], None, IDS.tolist())
    with pytest.raises(InputError, match=r"no labels.*data.labels"):
        split(data)
    with pytest.raises(InputError, match="Which column"):
        read_dataset("counts.tsv")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_samples_in_columns_are_found_by_the_labels_ids(suffix):
    for name, table in (("genes", GENES.T), ("mirna", shuffled(MIRNA).T)):
        getattr(table.rename_axis("name"), f"to_{suffix.replace('xlsx', 'excel')}")(f"{name}.{suffix}")
    data = read_dataset([f"genes.{suffix}", f"mirna.{suffix}"], labels=saved(shuffled(META, 1), "meta.csv"))
    check(data, GENES, MIRNA)
    assert list(data.views[1].columns) == list(MIRNA.columns)


def test_samples_in_columns_are_found_by_the_labels_count_or_as_told():
    labels = saved(META, "labels.csv", index=False)
    check(read_dataset(saved(GENES.T, "bare.csv", index=False, header=False), labels=labels), GENES)
    square = saved(GENES.iloc[:, :N].T, "square.csv", index=False, header=False)
    check(read_dataset(square, labels=labels, transpose=True), GENES.iloc[:, :N])
    check(read_dataset(square, labels=labels), GENES.iloc[:, :N].T.set_axis(IDS))


def test_columns_that_describe_the_features_are_not_samples():
    table = COUNTS.T.assign(taxonomy="k__Bacteria; p__Firmicutes")
    table.insert(0, "Entrez_Gene_Id", np.arange(60) * 7)
    data = read_dataset(saved(table, "otus.tsv", sep="\t"), labels=saved(META, "meta.csv"))
    check(data, COUNTS)
    assert "not samples: Entrez_Gene_Id, taxonomy" in data.describe()


def test_features_may_be_named_by_numbers():
    table = GENES.T.set_axis(RNG.permutation(9000)[:40]).rename_axis("entrez")
    data = read_dataset(saved(table, "genes.csv"), transpose=True)
    assert data.ids.tolist() == IDS.tolist() and list(data.views[0].columns) == list(map(str, table.index))


def test_a_turned_table_may_hold_its_labels_and_numbers_for_ids():
    check(read_dataset(saved(GENES.join(META).T, "all.csv"), transpose=True, label="group"), GENES)
    numbers = RNG.permutation(900)[:N] + 100
    labels = saved(shuffled(META.set_axis(numbers)), "meta.csv", index_label="barcode")
    check(read_dataset(saved(GENES.set_axis(numbers).T, "genes.csv"), labels=labels), GENES)


def test_a_clinical_table_gives_the_ids_for_its_turned_companions():
    clinic = MIRNA.join(META)
    check(
        read_dataset([saved(clinic, "a.csv"), saved(shuffled(GENES).T, "b.csv")], label="group"), MIRNA, GENES
    )


def test_new_files_may_lie_either_way():
    schema = read_dataset(saved(GENES.T, "genes.csv"), labels=saved(META, "meta.csv")).schema
    for table in (GENES[:1].T, shuffled(GENES[:3].T), GENES[:3]):
        new = read_dataset(saved(table, "new.csv"), schema=schema)
        assert_array_equal(new.views[0], GENES.loc[new.ids])


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("x.npy", {"header": True}),
        ("x.npy", {"missing": [-1]}),
        ("x.parquet", {"delimiter": "tab"}),
        ("x.csv", {"sheet": 1}),
        ("x.svm", {"transpose": True}),
    ],
)
def test_an_option_that_a_format_cannot_honour_is_refused(name, option):
    np.save("x.npy", GENES)
    GENES.join(META).to_parquet("x.parquet")
    GENES.join(META).to_csv("x.csv")
    Path("x.svm").write_text("1 1:2\n-1 2:1\n")
    with pytest.raises(InputError, match=f"data.{min(option)}.*{name}"):
        read_dataset(name, **option)


@pytest.mark.parametrize("name", ["Sample", "tube", ""])
@pytest.mark.parametrize("spell", [str, str.lower], ids=["alike", "respelled"])
def test_files_are_matched_on_the_column_whose_values_they_share(name, spell):
    meta = shuffled(META).rename(index=spell).assign(TubeID=[f"T{i}" for i in range(N)])
    data = read_dataset(
        saved(GENES, "genes.csv"), labels=saved(meta, "meta.csv", index_label=name), label="group"
    )
    check(data, GENES)
    assert data.ids.tolist() == IDS.tolist()


def test_whole_numbers_under_an_unusual_name_match_files_too():
    codes = pd.Index(RNG.permutation(5000)[:N], name="accession")
    labels = saved(shuffled(META.set_axis(codes)), "meta.csv")
    check(read_dataset(saved(GENES.set_axis(codes), "genes.csv"), labels=labels), GENES)


def test_dates_and_the_names_of_a_few_rows_match_files_too():
    for names in (pd.date_range("2020-01-01", periods=N), IDS[:6]):
        labels = saved(shuffled(META[: len(names)].set_axis(names)), "meta.csv", index_label="when")
        features = saved(GENES[: len(names)].set_axis(names), "genes.csv", index_label="key2")
        data = read_dataset(features, labels=labels)
        if names.dtype.kind == "M":  # a date is a feature too
            assert_array_equal(data.views[0].pop("key2"), names)
        check(data, GENES, rows=IDS[: len(names)])


def test_rows_with_no_label_are_left_out_and_counted():
    data = read_dataset(saved(GENES, "genes.csv"), labels=saved(shuffled(META[4:]), "meta.csv"))
    check(data, GENES, rows=IDS[4:])
    assert "4 of 24 rows have no label" in data.describe()
    table = GENES.assign(label=META.group.mask(IDS.isin(["S02", "S09"])))
    data = read_dataset(saved(table, "table.csv"), test=saved(table[:4], "test.csv"))
    check(data, GENES, rows=IDS.drop(["S02", "S09"]))
    assert data.row_numbers[:3].tolist() == [0, 2, 3] and data.test.n_rows == 3
    assert read_dataset("table.csv", schema=data.schema).n_rows == N


def test_files_that_cannot_be_views_of_one_cohort():
    first = saved(GENES.join(META), "a.csv")
    with pytest.raises(InputError, match="no samples in common"):
        read_dataset([first, saved(MIRNA.rename(index="x{}".format), "b.csv")], label="group")
    with pytest.raises(InputError, match="repeats 'S01'"):
        read_dataset([first, saved(MIRNA.iloc[[0, *range(N)]], "b.csv")], label="group")
    numbered = GENES.assign(label=META.group).reset_index(drop=True).rename_axis("id")
    with pytest.raises(InputError, match=r"data\.test"):
        read_dataset([saved(numbered, "train.csv"), saved(numbered[:12], "test.csv")])


def test_each_visit_gets_its_patients_label_and_group():
    visits = GENES.loc[IDS.repeat(3)].rename_axis("patient_id").assign(visit_id=np.arange(3 * N))
    data = read_dataset(saved(visits, "visits.csv"), labels=saved(shuffled(META), "meta.csv"))
    check(data, GENES, rows=IDS.repeat(3))
    assert data.groups.tolist() == IDS.repeat(3).tolist()


@pytest.mark.parametrize("seed", range(6))
def test_files_that_overlap_in_part_give_absent_views(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(lazy, "BLOCK_BYTES", 200)
    tables = [shuffled(table, 3 * seed + v)[:17] for v, table in enumerate((GENES, MIRNA, COUNTS))]
    names = [saved(table.join(META), f"view{v}.csv") for v, table in enumerate(tables)]
    data = read_dataset(names, label="group")
    assert set(data.ids) == set().union(*(table.index for table in tables))
    check(data, *tables, rows=data.ids)
    assert_array_equal(data.presence().T, [np.isin(data.ids, table.index) for table in tables])


def test_blank_rows_are_absent_views_if_the_files_then_agree_in_length():
    genes, mirna = GENES.drop(["S01", "S07"]), MIRNA.drop(["S03", "S24"])
    files = [saved(table.reindex(IDS), f"{v}.csv", index=False) for v, table in enumerate((genes, mirna))]
    data = read_dataset(files, labels=saved(META, "labels.csv", index=False))
    check(data, genes, mirna)
    assert "samples with every view: 20 of 24" in data.describe()
    assert read_dataset(files, schema=data.schema).n_rows == N
    Path("short.csv").write_text(GENES[1:].to_csv(index=False) + "\n")
    with pytest.raises(InputError, match="23 rows but"):
        read_dataset("short.csv", labels="labels.csv")


def test_a_view_may_be_left_out_of_new_rows_but_only_as_a_whole():
    data = read_dataset([saved(GENES.join(META), "genes.csv"), saved(MIRNA, "mirna.csv")], label="group")
    fitted = Preprocessor().fit(data)
    for given in (saved(MIRNA, "other.csv"), [None, MIRNA], {"mirna": MIRNA}):
        new = read_dataset(given, schema=fitted.schema)
        assert new.presence().tolist() == [[False, True]] * N
        assert_allclose(fitted.transform(new)[1], fitted.transform(data)[1])
    with pytest.raises(InputError, match=r"lacks columns.*: gene0\."):
        read_dataset(GENES.join(MIRNA).drop(columns="gene0"), schema=fitted.schema)
    with pytest.raises(InputError, match=r"lacks columns.*train it again"):
        read_dataset(MIRNA, schema=replace(fitted.schema, needs_every_view=True))


def test_a_matrix_may_be_left_out_of_new_rows():
    np.savez("set.npz", X1=GENES, X2=MIRNA, y=META.group.to_numpy(str))
    np.savez("new.npz", X2=MIRNA[:3])
    new = read_dataset("new.npz", schema=read_dataset("set.npz").schema)
    assert new.presence().tolist() == [[False, True]] * 3
    assert_array_equal(new.views[1], MIRNA[:3])


KERNEL = (GENES @ GENES.T).round(6)


@pytest.mark.parametrize("form", ["ids on both sides", "ids in the header"])
def test_a_kernels_columns_follow_the_rows(form):
    order = shuffled(KERNEL).index
    if form == "ids on both sides":
        saved(KERNEL.loc[order, order[::-1]], "kernel.csv")
    else:
        saved(KERNEL.loc[order, order], "kernel.csv", index=False)
    data = read_dataset([saved(MIRNA, "mirna.csv"), "kernel.csv"], labels=saved(META, "meta.csv"))
    check(data, MIRNA, KERNEL)


def test_a_kernel_may_lack_samples_and_labels():
    kernel = KERNEL.drop(index="S02", columns="S02")
    files = [saved(MIRNA, "mirna.csv"), saved(kernel, "kernel.csv")]
    data = read_dataset(files, labels=saved(META[:-2], "meta.csv"))
    own_columns = data.views[1].to_numpy()[np.arange(N - 2), data.row_numbers]
    assert_array_equal(own_columns, np.where(IDS == "S02", np.nan, np.diag(KERNEL))[:-2])
    new = read_dataset([MIRNA[2:4], kernel[1:3].iloc[:, ::-1]], schema=data.schema)
    assert_array_equal(new.views[1], data.views[1][2:4])


def test_libsvms_precomputed_form():
    def lines(rows, serials):
        values = (" ".join(f"{j}:{value}" for j, value in enumerate(KERNEL.iloc[row], 1)) for row in rows)
        return "".join(
            f"{row % 2} 0:{serial} {text}\n" for row, serial, text in zip(rows, serials, values, strict=True)
        )

    order = RNG.permutation(N)
    Path("train").write_text(lines(order, order + 1))
    Path("test").write_text(lines([3, 4], "??"))
    data = read_dataset("train", test="test")
    assert data.precomputed == [0]
    assert_array_equal(data.views[0], KERNEL.iloc[order, order])
    assert_array_equal(data.test.views[0], KERNEL.iloc[[3, 4], order])


def test_a_rank_is_not_taken_for_an_id_without_asking():
    first = saved(GENES.join(META).set_axis(range(1, N + 1)), "a.csv", index_label="id")
    second = saved(MIRNA.assign(rank=np.arange(N, 0, -1)), "b.csv", index=False)
    with pytest.raises(InputError, match=r"data\.id=rank.*data\.drop=rank"):
        read_dataset([first, second], label="group")
    check(read_dataset([first, second], label="group", drop="rank"), GENES, MIRNA)
    check(read_dataset([first, second], label="group", id="rank"), GENES, MIRNA[::-1].set_axis(IDS))
