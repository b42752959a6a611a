"""How each kind of column becomes a model's columns, against pandas and scikit-learn."""

import datetime as dt

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from rkmflow.data.coded import CodedTable, coded
from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing import Preprocessor, categories
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.blocks import dense
from rkmflow.rows.schema import RARE, Kind, Schema

WORDS = [
    f"{start}{end}"
    for start in ("bri", "co", "dal", "fen", "gu", "ho")
    for end in ("mer", "lin", "tash", "pod")
]


def every_kind(n=120, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": random.normal(size=n),
            "shop": [f"shop {i}" for i in random.integers(n // 2, size=n)],
            "sold": pd.Timestamp("1965-01-01") + pd.to_timedelta(random.integers(10**9, size=n), "s"),
            "opens": pd.to_timedelta(random.integers(86_400, size=n), "s"),
            "wait": pd.to_timedelta(random.integers(10**6, size=n), "ms"),
            "note": [" ".join(random.choice(WORDS, 5)) for _ in range(n)],
        }
    ).mask(random.random((n, 6)) < 0.1)
    table.attrs["kinds"] = {"opens": Kind.TIME, "note": Kind.TEXT}
    return table


def in_memory(view):
    return np.vstack([dense(block) for block in lazy.blocks(view)])


def by_name(fitted, table):
    return pd.DataFrame(in_memory(fitted.transform(table)[0]), columns=fitted.get_feature_names_out())


def test_dates_times_and_durations_become_numbers_and_their_blanks_indicators():
    table = every_kind()
    found, sold = by_name(Preprocessor("none").fit(table), table), table.sold.dt
    expected = {
        "sold: elapsed days": (table.sold - pd.Timestamp(0)) / pd.Timedelta(days=1),
        "sold: day of the year": sold.day_of_year,
        "sold: day of the month": sold.day,
        "sold: weekday": sold.day_of_week,
        "sold: hour": sold.hour + sold.minute / 60 + sold.second / 3600,
        "opens": table.opens.dt.total_seconds(),
        "wait": table.wait.dt.total_seconds(),
    }
    for name, values in expected.items():
        assert_allclose(found[name], values.fillna(values.median()), err_msg=name)
    for name in ("size", "shop", "sold", "opens", "wait"):
        assert_array_equal(found[f"{name}=(blank)"], table[name].isna())


def test_a_date_has_only_the_parts_that_vary_and_keeps_its_own_clock():
    mondays = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=9, freq="7D")})
    fitted = Preprocessor("none").fit(mondays)
    assert [name[5:] for name in fitted.get_feature_names_out()] == [
        "elapsed days",
        "day of the year",
        "day of the month",
    ]
    for same in (mondays.day.dt.tz_localize(dt.timezone(dt.timedelta(hours=9))), mondays.day.dt.date):
        assert_array_equal(fitted.transform(same.to_frame())[0], fitted.transform(mondays)[0])
    with pytest.raises(InputError, match="'day' of view 1 held dates in training, but 'soon' is not one"):
        fitted.transform(mondays.assign(day="soon"))


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("codes", [True, False])
def test_a_new_level_is_encoded_as_a_rare_one(codes):
    fitted = Preprocessor(codes=codes).fit(pd.DataFrame({"shop": ["a", "a", "b", "b", "c", "d", None, None]}))
    [rows] = fitted.transform(pd.DataFrame({"shop": ["a", "b", None, "c", "d", "new"]}))
    assert len(np.unique(rows[:4], axis=0)) == 4 and (rows[3:] == rows[3]).all()
    assert not codes or rows[5, 0] == RARE


def test_truth_values_match_ones_and_zeros():
    fitted = Preprocessor().fit(pd.DataFrame({"flag": ["True", "False"] * 2}))
    as_numbers, as_words = (pd.DataFrame({"flag": values}) for values in ([1, 0], [True, False]))
    assert (
        fitted.transform(as_numbers)[0].tolist() == fitted.transform(as_words)[0].tolist() == [[0, 1], [1, 0]]
    )


def test_neither_width_nor_state_grows_with_the_levels():
    table = pd.DataFrame({"key": [f"k{i}" for i in [*range(5000), *range(1500)]]})
    as_codes, as_numbers = (Preprocessor(codes=codes).fit(table) for codes in (True, False))
    [codes], [indicators] = as_codes.transform(table), as_numbers.transform(table)
    assert codes.shape[1] == 1 and len(np.unique(codes)) == 1501
    assert len(as_codes.table_schemas()[0].columns[0].levels) == 1500
    assert indicators.shape[1] == categories.MOST_INDICATORS + 1 and (indicators.sum(axis=1) == 1).all()


def test_the_product_of_two_texts_is_the_mean_of_two_cosines():
    table = every_kind()[["note"]].dropna()
    fitted = Preprocessor(codes=True).fit(table)
    [(_, span)] = fitted.model_schemas()[0].spans(Kind.TEXT)
    words = fitted.transform(table)[0][:, span]
    cosines = []
    for analyzer, lengths in (("word", (1, 2)), ("char_wb", (3, 4))):
        rows = TfidfVectorizer(analyzer=analyzer, ngram_range=lengths, sublinear_tf=True).fit_transform(
            table.note
        )
        cosines.append((rows @ rows.T).toarray())
    assert_allclose((words @ words.T).toarray(), np.mean(cosines, axis=0), atol=2e-3)
    [half_new] = fitted.transform(pd.DataFrame({"note": [f"{table.note.iloc[0]} zzz qqq"]}))
    assert 0.3 < half_new[:, span].power(2).sum() < 0.9


@pytest.mark.parametrize("codes", [True, False])
@pytest.mark.parametrize("notes", [["late van", "on time"] * 3, [None] * 6, ["!"] + [None] * 5])
def test_a_text_that_repeats_is_a_category_too_and_an_empty_one_does_no_harm(notes, codes):
    table = pd.DataFrame({"note": notes})
    table.attrs["kinds"] = {"note": Kind.TEXT}
    fitted = Preprocessor(codes=codes).fit(table)
    assert np.isfinite(in_memory(fitted.transform(table)[0])).all() and not fitted.sources(0).any()
    assert ("note" in fitted.steps[0]["encoding"]["categories"]) == (None not in notes)


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("codes", [True, False])
def test_frames_tables_on_disk_and_records_are_encoded_alike(codes):
    train, new = every_kind(), every_kind(30, seed=1)
    fitted = Preprocessor(codes=codes).fit(train)
    [expected] = fitted.transform(new)
    schema = fitted.model_schemas()[0]
    assert sparse.issparse(expected) == codes and schema.width == expected.shape[1]
    assert Schema.from_plain(schema.to_plain()) == schema and set(schema.sources) == set(range(6))
    assert_array_equal(dense(fitted.transform_tables([coded(new, "the table")])[0]), dense(expected))

    def on_disk(frame):
        table = coded(frame, "the table")
        return CodedTable(da.from_array(table.cells, (17, -1)), table.schema)

    streamed = Preprocessor(codes=codes).fit(on_disk(train))
    for rows in (on_disk(new), dd.from_pandas(new, 2)):
        [found] = streamed.transform(rows)
        assert lazy.is_lazy(found)
        assert_allclose(in_memory(found), dense(expected), atol=1e-9)


def test_text_beyond_the_budget_is_encoded_block_by_block(monkeypatch):
    table = every_kind()
    [expected] = Preprocessor(codes=True).fit_transform(table)
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(Preprocessor, "_limit", lambda self: 20_000)
    [found] = Preprocessor(codes=True).fit_transform(table)
    assert found.numblocks[0] > 1
    assert_allclose(in_memory(found), dense(expected), atol=1e-12)


def test_the_summary_lists_each_columns_kind():
    lines = [line.strip() for line in Dataset([every_kind()], None).describe().splitlines()]
    assert lines[2:8] == [
        "number: size",
        "category: shop",
        "date: sold",
        "time of day: opens",
        "duration: wait",
        "text: note",
    ]


def test_a_bare_array_gets_its_kinds_from_its_values_however_it_is_stored():
    random = np.random.default_rng(0)
    counts = random.binomial(2, 0.08, (300, 800)).astype(float)
    for form in (np.asarray, sparse.csr_array):
        assert Schema.of_array(form(counts)).kinds == {Kind.WORD_COUNTS}
        for shift in (0, 27, 300):
            measured = np.column_stack([counts, random.normal(shift, 4, 300)])
            assert Schema.of_array(form(measured)).kinds == {Kind.NUMBER}
        narrow = np.column_stack([counts[:, :2], counts[:, 2] > 0])
        assert Schema.of_array(form(narrow)).positions(Kind.INDICATOR).tolist() == [2]


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda rows: da.from_array(rows, (70, -1))])
@pytest.mark.parametrize("wild", [9999, -1e15])
def test_auto_standardises_a_column_without_its_wild_cells(form, wild):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.normal(5, 2, 300), random.lognormal(size=300), np.arange(300) < 3])
    rows[7, 0] = wild
    found, plain = (
        np.asarray(Preprocessor(name).fit_transform(form(rows))[0]) for name in ("auto", "standard")
    )
    others = np.delete(found[:, 0], 7)
    assert_allclose([others.mean(), others.std(), abs(found[7, 0])], [0, 1, 10], atol=1e-9)
    assert_array_equal(found[:, 1:], plain[:, 1:])
    assert np.delete(plain[:, 0], 7).std() < 0.01
