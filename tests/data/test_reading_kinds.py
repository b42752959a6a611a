"""Dates, text, amounts, lists and records: in files and frames, small and large, in training and after."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rkmflow
from rkmflow import InputError, read_dataset
from rkmflow.data.coded import coded
from rkmflow.rows import lazy

pytestmark = pytest.mark.usefixtures("command_line_advice", "in_tmp_path")

N = 120
RNG = np.random.default_rng(24)
X, Y = RNG.normal(size=N).round(3), RNG.choice(["no", "yes"], N)
DAYS = pd.Timestamp("2020-11-01") + pd.to_timedelta(RNG.integers(0, 700, N), "D")
MINUTES = RNG.integers(0, 1440, N)
CLOCK = pd.to_timedelta(MINUTES, "min")
STAMPS = DAYS + CLOCK
MONEY = RNG.uniform(-900, 5000, N).round(2)
WORDS = [
    "the",
    "a",
    "was",
    "very",
    "not",
    "good",
    "bad",
    "late",
    "quick",
    "food",
    "room",
    "staff",
    "price",
    "again",
]
PROSE = [" ".join(RNG.choice(WORDS, 7)) for _ in range(N)]
PEOPLE = [f"{a}ana {b}orn" for a in "BDHJKLMNRSTZ" for b in "BCDHKLMTVW"]


def saved(columns, name="table.csv"):
    table = pd.DataFrame(columns)
    suffix = Path(name).suffix[1:]
    getattr(table, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(name, index=False)
    return name


def read(values, name="c", **options):
    return read_dataset(saved({"x": X, name: values, "label": Y}), **options)


def kinds(data):
    return {column.name: column.kind.value for column in data.schema.views[0].schema}


def cells(data):
    return np.asarray(coded(data.views[0], "the table").cells)


@pytest.mark.parametrize(
    ("dates", "spelling"),
    [
        *(
            (DAYS, f)
            for f in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%Y/%m/%d", "%Y%m%d")
        ),
        *((DAYS, f) for f in ("%d-%b-%y", "%A, %B %d, %Y", "%d%b%Y")),
        *((STAMPS, f) for f in ("%Y%m%dT%H%M%S", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S.%f+02:00")),
        *((STAMPS, f) for f in ("%a %b %d %H:%M:%S +0000 %Y", "%Y-%m-%d %H:%M:%S UTC")),
        *((DAYS.to_period("M").to_timestamp(), f) for f in ("%b-%Y", "%b-%y", "%Y-%m")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_dates_as_they_are_written(dates, spelling):
    data = read(["", *dates[1:].strftime(spelling)], "date", date_order="ymd" if spelling[1] == "y" else None)
    assert_array_equal(data.views[0].date[1:], dates[1:])
    assert pd.isna(data.views[0].date[0])


def test_numbers_are_dates_by_name_or_as_told():
    serials = (STAMPS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    assert_array_equal(read(serials, "order date").views[0]["order date"], STAMPS)
    unix = (STAMPS - pd.Timestamp("1970-01-01")) // pd.Timedelta(seconds=1)
    assert kinds(read(unix))["c"] == "number"
    assert_array_equal(read(unix, dates="c").views[0].c, STAMPS)


def test_a_day_and_a_month_that_could_be_swapped_are_asked_about():
    early = DAYS[DAYS.day <= 12][np.arange(N) % 20]
    with pytest.raises(InputError, match=r"column 'c' could be swapped: line \d+ has.*data.date_order=dmy"):
        read(early.strftime("%d/%m/%Y"))
    assert_array_equal(read(early.strftime("%m/%d/%Y"), date_order="mdy").views[0].c, early)
    row = {"x": 0.5, "c": "01/02/2021"}
    for spelling, day in (("%d/%m/%Y", "2021-02-01"), ("%m/%d/%Y", "2021-01-02")):
        assert read_dataset(row, schema=read(DAYS.strftime(spelling)).schema).views[0].c[0] == pd.Timestamp(
            day
        )
    with pytest.raises(InputError, match="could be swapped"):
        read_dataset(row, schema=read(DAYS).schema)
    with pytest.raises(InputError, match="'c' should hold dates"):
        read([*DAYS[:60].strftime("%d/%m/%Y"), *DAYS[60:].strftime("%m/%d/%Y")])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (STAMPS.strftime("%H:%M"), "time of day"),
        (STAMPS.strftime("%I:%M:%S %p"), "time of day"),
        ([f"{m // 60}h {m % 60}m" if m % 3 else f"{m} mins" for m in MINUTES], "duration"),
        ([f"PT{m // 60}H{m % 60}M" for m in MINUTES], "duration"),
        (CLOCK.astype(str), "duration"),
    ],
)
def test_times_of_day_and_durations(values, kind):
    data = read(values)
    assert kinds(data)["c"] == kind
    assert_array_equal(data.views[0].c, CLOCK)


TYPED = {"day": DAYS.date, "at": STAMPS, "clock": STAMPS.time, "span": 3 * CLOCK, "x": X, "label": Y}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx", "frame", "zoned"])
def test_typed_dates_equal_written_ones(name):
    table = pd.DataFrame(TYPED)
    if name == "t.xlsx":  # pandas would write the spans as numbers
        table["span"] = [str(span) for span in table.span.to_numpy("m8[s]").tolist()]
    given = saved(table, name) if "." in name else table
    data = read_dataset(table.assign(at=STAMPS.tz_localize("Asia/Tokyo")) if name == "zoned" else given)
    assert list(kinds(data).values()) == ["date", "date", "time of day", "duration", "number"]
    since = [dates - pd.Timestamp("1970-01-01") for dates in (DAYS, STAMPS)]
    assert_array_equal(cells(data)[:, :4].T, [each.total_seconds() for each in (*since, CLOCK, 3 * CLOCK)])


@pytest.mark.parametrize(
    "write",
    [
        "${:,.2f} ".format,
        "{} CC".format,
        "{}%".format,
        "EUR {}".format,
        "{} km/h".format,
        lambda value: f"(£{-value:,})" if value < 0 else f"£{value:,}",
        lambda value: f"${value / 1000}k",
    ],
)
def test_amounts_are_numbers_also_as_the_label(write):
    texts = [write(value) for value in MONEY]
    assert_allclose(read(texts).views[0].c, MONEY)
    assert_allclose(read(texts, label="c").labels, MONEY)
    assert_allclose(read_dataset(saved({"c": texts, "label": Y}, "t.parquet")).views[0].c, MONEY)


def test_amounts_show_a_decimal_comma():
    texts = [f"{value:_.2f} €".replace(".", ",").replace("_", ".") for value in MONEY]
    pd.DataFrame({"c": texts, "label": Y}).to_csv("t.csv", sep=";", index=False)
    assert_allclose(read_dataset("t.csv").views[0].c, MONEY)


UNITS = RNG.choice(["kmpl", "km/kg"], N)
MIXED = [f"{abs(value)} {unit}" for value, unit in zip(MONEY, UNITS, strict=True)]


def test_a_unit_that_varies_is_a_category():
    data = read(MIXED)
    assert_array_equal(data.views[0].iloc[:, 1:], np.array([abs(MONEY), UNITS], object).T)
    assert read_dataset({"x": 1, "c": "7 KMPL"}, schema=data.schema).views[0].iloc[0].tolist() == [
        1,
        7,
        "kmpl",
    ]
    with pytest.raises(InputError, match="several units: km/kg, kmpl"):
        read(MIXED, label="c")


@pytest.mark.parametrize(
    ("unit", "given", "expected"),
    [(" kg", 5, 5), (" kg", "5 g", None), ("%", 12, 12), ("%", 0.12, None), ("", "$5", 5), ("", "5%", None)],
)
def test_a_new_row_in_another_unit_is_not_misread(unit, given, expected):
    schema = read([f"{value}{unit}" for value in MONEY]).schema
    if expected is None:
        with pytest.raises(InputError, match="column 'c' should hold"):
            read_dataset({"x": 1, "c": given}, schema=schema)
    else:
        assert read_dataset({"x": 1, "c": given}, schema=schema).views[0].c[0] == expected


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("review", PROSE, "text"),
        ("review", ["".join(RNG.choice(list("很好不太快慢房间价格"), 9)) for _ in range(N)], "text"),
        ("title", [PROSE[i % 30] for i in range(N)], "text"),
        ("answer", [PROSE[i % 4] for i in range(N)], "category"),
        ("author", PEOPLE, None),
        ("Name", [f"{person}, Mr. John" for person in PEOPLE], None),
        ("link", [f"https://example.org/{i}/a-b-c" for i in range(N)], None),
        ("zip", 10000 + RNG.permutation(N), "category"),
        ("area", ["26542-1234", *(20000 + MINUTES[1:] % 50)], "category"),
        ("seat", [f"{m % 30}{'ABC'[m % 3 - m % 2]}" for m in MINUTES], "category"),
        ("term", np.where(X > 0, "36 months", "60 months"), "category"),
        ("version", [f"1.{m % 5}.{10 + m % 3}" for m in MINUTES], "category"),
        ("due", [f"{m % 28 + 1}-Mar" for m in MINUTES], "category"),
        ("quarter", DAYS.to_period("Q").astype(str), "date"),
        ("letter", [text.replace(" ", " \n", 3).replace("\n", "\nso ") for text in PROSE], "text"),
        ("experience", np.where(X > 1, ">4", MINUTES % 4), "category"),
        ("colour", np.where(X > 0, "#ff0000", "#00ff00"), "category"),
        ("age", ["[Not Available]", *MINUTES[1:] % 90], "number"),
    ],
)
def test_text_is_told_from_names_and_categories(name, values, kind):
    data = read_dataset(saved({name: values, "x": X, "label": Y}))
    assert kinds(data).get(name) == kind and data.n_rows == N


def test_prose_and_dates_do_not_hide_the_last_column():
    assert (
        read_dataset(saved({"x": X, "z": MONEY, "sold": Y, "on": DAYS, "note": PROSE})).label_name == "sold"
    )


def test_options_override_every_kind():
    table = {
        "a": PEOPLE,
        "b": DAYS,
        "c": PROSE,
        "d": STAMPS.strftime("%H:%M"),
        "e": ["1", "x"] * 60,
        "label": Y,
    }
    told = {"d": "duration", "e": "number"}
    data = read_dataset(saved(table), text="a", categorical=["b", "c"], kinds=told, unreadable="missing")
    assert list(kinds(data).values()) == ["text", "category", "category", "duration", "number"]
    with pytest.raises(InputError, match=r"data\.kinds must be a dict from columns to number"):
        read_dataset("table.csv", kinds={"a": "words"})


def test_one_message_names_every_unreadable_column():
    table = pd.DataFrame({"sqft": MINUTES, "sold": DAYS.strftime("%Y-%m-%d"), "target": MONEY}, dtype=object)
    table.loc[[3, 9], "sqft"], table.loc[5, "sold"], table.loc[7, "target"] = "1100 - 1400", "soon", "tbc"
    with pytest.raises(InputError) as caught:
        read_dataset(saved(table))
    for part in ("line 5 has '1100 - 1400' (and 1 more)", "line 7 has 'soon'", "'tbc'", "unreadable=missing"):
        assert part in str(caught.value)
    data = read_dataset("table.csv", unreadable="missing")
    assert data.n_rows == N - 1 and data.views[0].isna().sum().tolist() == [2, 1]
    assert np.isnan(read_dataset({"sqft": "big", "sold": None}, schema=data.schema).views[0].sqft[0])


def test_minutes_are_not_taken_for_hours():
    with pytest.raises(InputError, match="'c' should hold durations, but line 2 has '59:30'"):
        read(["59:30", *(f"1:{m % 60:02}:10" for m in MINUTES[1:])])


def test_a_series_matrix_is_read_between_its_comments():
    values, samples = RNG.normal(size=(30, 12)).round(3), [f"GSM{900 + j}" for j in range(12)]
    body = pd.DataFrame(values, [f"p{i}_at" for i in range(30)], samples).to_csv(
        sep="\t", index_label="ID_REF"
    )
    top = '!Series_title\t"A study"\n\n' + ("!Sample_title\t" + "\t".join(samples) + "\n") * 250
    Path("matrix.txt").write_text(f"{top}!table_begin\n{body}!table_end\n")
    data = read_dataset("matrix.txt", labels=saved({"sample": samples[::-1], "group": Y[:12]}))
    assert_array_equal(data.views[0], values.T)
    assert_array_equal(data.labels, Y[:12][::-1])


def test_a_file_with_no_header_keeps_its_first_row():
    pd.DataFrame({"on": DAYS, "paid": [f"${abs(v)}" for v in MONEY], "y": Y}).to_csv(
        "t.csv", header=False, index=False
    )
    assert_array_equal(read_dataset("t.csv").views[0]["0"], DAYS)


VECTORS = RNG.normal(size=(N, 4)).round(3)
RECORDS = [
    {"size": {"length": x, "more": {"unit": unit}}, "embedding": vector, "label": y}
    for x, unit, vector, y in zip(X, UNITS, VECTORS.tolist(), Y, strict=True)
]


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t.parquet", "t.csv", "records"])
def test_records_are_flattened_and_lists_are_views(name):
    Path("t.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    Path("t.json").write_text(json.dumps(RECORDS, indent=1))
    pd.DataFrame(RECORDS).to_parquet("t.parquet")
    pd.json_normalize(RECORDS).to_csv("t.csv", index=False)
    data = read_dataset(RECORDS if name == "records" else name)
    assert kinds(data) == {"size.length": "number", "size.more.unit": "category"}
    assert data.view_names[1] == "embedding"
    assert_array_equal(data.views[1], VECTORS)
    assert_array_equal(read_dataset(RECORDS[3], schema=data.schema).views[1], VECTORS[3:4])
    assert read_dataset(RECORDS[3] | {"embedding": None}, schema=data.schema).presence().tolist() == [[1, 0]]
    with pytest.raises(InputError, match="one has 2 numbers where others have 4"):
        read_dataset(RECORDS[3] | {"embedding": [1.0, 2.0]}, schema=data.schema)


EVERY_KIND = TYPED | {"written": DAYS.strftime("%d/%m/%Y"), "fuel": MIXED, "review": PROSE}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "lists.csv", "lists.parquet"])
def test_a_large_file_is_read_like_a_small_one(name, monkeypatch):
    table = pd.DataFrame(EVERY_KIND | ({"vector": VECTORS.tolist()} if "lists" in name else {}))
    small = read_dataset(saved(table, name))
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 256)
    large = read_dataset(name)
    assert large.describe().count("read in blocks") == len(small.views)
    assert large.schema == small.schema and large.checksum() == small.checksum()
    assert_array_equal(cells(read_dataset(name, schema=small.schema)), cells(small))


def test_the_time_and_the_weights_are_carried():
    table = pd.DataFrame({"born": DAYS, "seen": DAYS.sort_values(), "year": MINUTES, "w": abs(X), "label": Y})
    found = read_dataset(table, weights="w", test=table[:5])
    assert (found.time_name, found.time_stated, found.widths) == ("seen", False, [3])
    assert_array_equal(found.test.weights, abs(X[:5]))
    assert_array_equal(found.test.times, found.times[:5])
    assert read_dataset(table.drop(columns="w"), schema=found.schema).weights is None
    told = read_dataset(table, time="year", weights=table.w)
    assert (
        told.time_stated and told.times.tolist() == MINUTES.tolist() and told.weights.tolist() == list(abs(X))
    )
    assert_array_equal(read_dataset(table, time=table.seen.to_numpy()).times, found.times)
    assert_array_equal(read_dataset(table.iloc[:, 2:].set_index(table.seen.to_numpy())).times, found.times)
    assert read_dataset(table, time=False).times is None
    with pytest.raises(InputError, match="neither numbers nor dates"):
        read_dataset(table.assign(town=UNITS), time="town")


def test_a_saved_model_reads_new_rows_as_training_did():
    elapsed = (DAYS - DAYS.min()).days.to_numpy()
    table = pd.DataFrame(EVERY_KIND).assign(label=[f"${value:,}" for value in 10 * elapsed + 3 * MINUTES])
    run = rkmflow.train(saved(table), importance=False, time=False)
    assert run.results["r2"] > 0.95
    run.model.save("model.rkm")
    model = rkmflow.load("model.rkm")
    expected = run.model.predict("table.csv")
    assert_allclose(model.predict(saved(table, "t.parquet")), expected)
    row = int(np.argmax((DAYS.day <= 12) & (DAYS.day != DAYS.month)))
    assert isinstance(table.day[row], datetime.date)
    assert_allclose(model.predict(table.iloc[row].to_dict()), expected[[row]], rtol=1e-6)
