"""One table, saved in the ways people save it, gives the same dataset or a message naming the cause."""

import gzip
import re
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest

from rkmflow.data.readers import read_dataset
from rkmflow.errors import InputError

pytestmark = pytest.mark.usefixtures("command_line_advice")

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RNG.integers(20, 60, 40).astype(float),
        "weight": RNG.uniform(500, 3000, 40).round(2),
        "colour": RNG.choice(["red", "dark blue", "café"], 40),
        "score": RNG.normal(size=40).round(3),
        "result": RNG.choice(["yes", "no"], 40),
    }
)
CSV = TABLE.to_csv(index=False, lineterminator="\n")
EUROPEAN = TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(tmp_path / name, **options)

    return read


def check(data):
    assert list(data.views[0].columns) == list(TABLE.columns[:-1])
    assert data.views[0].to_numpy().tolist() == TABLE.iloc[:, :-1].to_numpy().tolist()
    assert data.labels.tolist() == TABLE["result"].tolist()


def with_cell(column, value):
    table = TABLE.astype(object)
    table.loc[3, column] = value
    return table.to_csv(index=False)


SAME = {
    "clean": CSV,
    "bom-crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac": CSV.replace("\n", "\r"),
    "decimal-commas": EUROPEAN,
    "quoted-decimal-commas": TABLE.to_csv(index=False, decimal=","),
    "thousands-points": re.sub(r";(\d)(\d{3},)", r";\1.\2", EUROPEAN),
    "thousands-spaces": re.sub(r";(\d)(\d{3},)", ";\\1\u202f\\2", EUROPEAN),
    "thousands-commas": re.sub(r",(\d)(\d{3}\.\d+)", r',"\1,\2"', CSV),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "spaces": TABLE.to_csv(index=False, sep=" "),
    "stray-spaces": CSV.replace(",", " , ").replace("dark blue", "dark\xa0blue"),
    "blank-rows": "\n" + CSV.replace("\n", "\n\n,,,,\n  \n", 5) + ",,,,\n",
    "title": "Survey, 2024\n\n" + CSV,
    "padded-title": "Survey;;;;\nRows;40;;;\n;;;;\n" + EUROPEAN,
    "comments": "# made on Monday\n# by a script\n" + CSV,
    "group-names": "body,body,look,test,test\n" + CSV,
    "sep-line": "sep=;\n" + EUROPEAN,
    "trailing-separators": CSV.replace("\n", ",\n"),
    "trailing-separators-in-rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty-first-column": "," + CSV.replace("\n", "\n,"),
    "separate-accents": unicodedata.normalize("NFD", CSV),
    "minus-signs": CSV.replace("-", "\N{MINUS SIGN}"),
    "percent-signs": TABLE.assign(score=TABLE.score.astype(str) + "%").to_csv(index=False),
    "bracketed-negatives": re.sub(r"-([\d.]+)", r"(\1)", CSV),
    "comments-throughout": "#a,b,c,d,e\n!x\n#1,1,1,1,1\n"
    + CSV.replace("yes\n", "yes\n# seen\n", 2)
    + "!end\n",
    "header-in-a-comment": "# made by NumPy\n# " + CSV,
    "pandas-index": TABLE.to_csv(),
    "r-row-names": TABLE.to_csv(index_label=False),
}


@pytest.mark.parametrize("form", SAME)
def test_resaved_files_give_the_same_table(read, form):
    check(read(SAME[form]))


REFUSED = {
    "empty": ("", "is empty"),
    "header-only": (HEADER, "no rows"),
    "short-row": (CSV.replace(",yes\n", "\n", 1), r"line \d+ has 4 fields"),
    "long-row": (CSV + "1,2,red,3,yes,4\n", "line 42 has 6 fields"),
    "cut-in-a-row": (CSV[: CSV.rindex(",") - 8], "line 41.*cut short"),
    "cut-in-a-label": (CSV + "30,600.5,red,0.1,ye", "cut short.*'ye'"),
    "open-quote": (CSV.replace(",red,", ',"red,', 1), "quote opened on line"),
    "units": (f"{HEADER}\nyears,kg,,points,\n{BODY}", "line 2"),
    "totals": (CSV + "Total,1,,2,no\n", "line 42 is a row of totals"),
    "sums": (CSV + f"{TABLE.age.sum()},{TABLE.weight.sum()},,{TABLE.score.sum()},no\n", "totals"),
    "word-among-numbers": (with_cell("weight", "about 700"), "'weight'.*line 5 has 'about 700'"),
    "no-label-at-all": (TABLE.assign(result="?").to_csv(index=False), "40 of 40 rows have no label"),
    "continuous-label": (TABLE.iloc[:, :-1].to_csv(index=False), "'score'.*continuous.*data.label"),
    "two-labels": (CSV.replace("colour", "class").replace("result", "label"), "class, label.*data.label"),
    "comma-or-thousands": ("a;b;class\n" + "1,250;3;x\n2,500;4;y\n" * 5, "'1,250' on line 2.*data.decimal"),
    "point-or-thousands": ("a;b;class\n" + "1.250;3;x\n980;4;y\n" * 5, "'1.250' on line 2.*data.decimal"),
    "short-first-row": ("a,1\n" + "a,1,2,3,x\nb,2,3,4,y\n" * 5, "line 1 has 2 fields"),
    "unquoted-decimal-commas": (EUROPEAN.replace(";", ","), "header on line 1 has 5 fields"),
    "windows-1252": (CSV.encode("cp1252"), "data.encoding=cp1252"),
    "utf-16": (CSV.encode("utf-16"), "data.encoding"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_doubtful_files_get_a_message(read, form):
    content, message = REFUSED[form]
    with pytest.raises(InputError, match=message):
        read(content)


def test_options_settle_what_the_messages_ask(read):
    check(read(CSV.encode("cp1252"), encoding="cp1252"))
    check(read("1,2,3,4,x\n" + CSV, skip_rows=1))
    check(read(CSV.replace(",", ":"), delimiter=":"))
    assert read(REFUSED["comma-or-thousands"][0], decimal="comma").views[0]["a"][0] == 1.25
    assert read(REFUSED["comma-or-thousands"][0], decimal="point").views[0]["a"][0] == 1250
    assert np.isnan(read(with_cell("weight", "unknown"), missing="unknown").views[0]["weight"][3])
    assert np.isnan(read(with_cell("weight", "-999.0"), missing=[-999]).views[0]["weight"][3])
    assert read(with_cell("weight", "about 700"), drop="weight").widths == [3]
    assert read(CSV, categorical=["age"]).views[0]["age"].dtype == object


@pytest.mark.parametrize("marker", ["", "?", "NA", "n/a", "#DIV/0!", "-", "None"])
def test_missing_cells(read, marker):
    weight = read(with_cell("weight", marker)).views[0]["weight"]
    assert np.flatnonzero(np.isnan(weight)).tolist() == [3]


def test_labels_keep_their_spelling(read):
    assert read("a,label\n0.5,01\n0.7,1\n").labels.tolist() == ["01", "1"]
    data = read(with_cell("result", "Yes"))
    assert "differ only in case" in data.describe() and data.labels[3] == "yes"
    assert read("x,label\n0.5,Aa\n0.7,aa\n").labels.tolist() == ["Aa", "aa"]


def test_compressed_files_and_archives_are_read_in_place(read, tmp_path):
    check(read(gzip.compress(CSV.encode()), "table.csv.gz"))
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("set/table.csv", CSV)
        archive.writestr("set/README.txt", "About this table")
    before = sorted(tmp_path.rglob("*"))
    check(read_dataset(tmp_path / "all.zip"))
    assert sorted(tmp_path.rglob("*")) == before
    with pytest.raises(InputError, match="cut short"):
        read(gzip.compress(CSV.encode())[:200], "cut.csv.gz")


def test_excel_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, sheet_name="notes", index=False)
        TABLE.to_excel(book, sheet_name="rows", index=False, startrow=2, startcol=1)
        book.sheets["rows"]["A1"] = "Survey"
    check(read_dataset(tmp_path / "book.xlsx"))
    TABLE.set_index(np.arange(40)[::-1] ** 2).to_parquet(tmp_path / "table.parquet")
    check(read_dataset(tmp_path / "table.parquet"))
    for name in ("book.xlsx", "table.parquet"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-200])
        with pytest.raises(InputError, match=f"{name}.*cut short"):
            read_dataset(tmp_path / name)


def test_sheets_can_be_views(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        TABLE[["age", "weight"]].to_excel(book, sheet_name="body", index=False)
        TABLE[["score", "result"]].to_excel(book, sheet_name="test", index=False)
    with pytest.raises(InputError, match=r"body \(41 rows\), test.*data.sheet"):
        read_dataset(tmp_path / "book.xlsx")
    data = read_dataset(tmp_path / "book.xlsx", sheet=["body", "test"], label="result")
    assert (data.view_names, data.widths) == (["body", "test"], [2, 1])


def test_arff(read):
    data = read(
        "% about\n@RELATION r\n@attribute 'leaf width' REAL\n@attribute\tgrade{1,2}\n"
        "@attribute note string\n@attribute kind {'a, b',c}\n\n@DATA\n"
        "1.5, 2, 'it\\'s', 'a, b'\n?,1,\"x\",c\n{1 2, 2 'x', 3 c}\n{0 4}\n% end\n",
        "set.arff",
    )
    assert data.labels.tolist() == ["a, b", "c", "c", "a, b"]
    np.testing.assert_array_equal(data.views[0]["leaf width"], [1.5, np.nan, 0, 4])
    assert data.views[0]["grade"].tolist() == ["2", "1", "2", "1"]
    assert data.views[0]["note"].tolist() == ["it's", "x", "x", "0"]


def test_keel_names_its_own_label(read):
    header = "@relation r\n@attribute out {1, 2}\n@attribute a integer [0, 9]\n@attribute b {x, y}\n"
    data = read(
        header + "@inputs a, b\n@outputs out\n@data\n1, 3, x\r\n2, <null>, y\r\n1, 3, ?\r\n", "set.dat"
    )
    assert (data.label_name, data.labels.tolist(), data.widths) == ("out", [1, 2, 1], [2])
    with pytest.raises(InputError, match="no @data"):
        read(header, "set.dat")


def test_libsvm(read):
    data = read("\ufeff# rows\n+1 1:0.5 3:-2 \r\n-1 2:1e-3\r\n\r\n1\r\n", "set")
    np.testing.assert_array_equal(data.views[0].toarray(), [[0.5, 0, -2], [0, 1e-3, 0], [0, 0, 0]])
    assert data.labels.tolist() == [1, -1, 1]
    assert read("1 0:1 2:1\n2 1:1\n", "zero.txt").widths == [3]
    for content, message in [("1 1:1\n2 1:2 3:", "cut short"), ("1 1:1\n1:2 3:1\n", "line 2 has no label")]:
        with pytest.raises(InputError, match=message):
            read(content, "bad.svm")
