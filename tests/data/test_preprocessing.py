import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler, normalize

from rkmflow import MvRKM
from rkmflow.data.dataset import Dataset
from rkmflow.data.layout import FileLayout, Layout, ViewLayout
from rkmflow.data.preprocessing import Preprocessor, encoding, pca
from rkmflow.errors import BudgetError, InputError
from rkmflow.rows import lazy
from rkmflow.rows.schema import Schema

KINDS = {
    "numpy": np.asarray,
    "sparse": sparse.csr_array,
    "dask": lambda x: da.from_array(x, chunks=(17, -1)),
    "table": pd.DataFrame,
}


def dataset(*views):
    return Dataset(list(views), np.arange(views[0].shape[0]) % 2)


def dense(view):
    return view.toarray() if sparse.issparse(view) else np.asarray(view)


def low_rank(n, d, rank=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, rank)) * np.geomspace(3, 1, rank) @ rng.normal(size=(rank, d))
    return x + 0.05 * rng.normal(size=(n, d)) + 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "name", ["none", "standard", "minmax", "maxabs", "l1", "l2", "sqrt_l1", "l1_standard"]
)
def test_scalings_match_scikit_learn(kind, name):
    x = np.random.default_rng(0).poisson(1.0, (80, 6)).astype(float)
    x[3] = 0
    rows = {"l1": "l1", "l2": "l2", "sqrt_l1": "l1", "l1_standard": "l1"}
    expected = normalize(x, rows[name]) if name in rows else x
    expected = np.sqrt(expected) if name == "sqrt_l1" else expected
    standard = StandardScaler(with_mean=kind != "sparse")
    scalers = {
        "standard": standard,
        "l1_standard": standard,
        "minmax": MinMaxScaler(),
        "maxabs": MaxAbsScaler(),
    }
    expected = scalers[name].fit(expected[:50]).transform(expected) if name in scalers else expected
    given = KINDS[kind](x.copy())
    [view] = Preprocessor(name).fit(dataset(KINDS[kind](x[:50]))).transform([given])
    assert type(view) is (np.ndarray if kind == "table" else type(given))
    np.testing.assert_allclose(dense(view), expected, atol=1e-12)
    np.testing.assert_array_equal(dense(given), x)


@pytest.mark.parametrize("kind", ["numpy", "sparse", "dask"])
@pytest.mark.parametrize(
    ("shape", "memory"),
    [((90, 30), None), ((40, 120), None), ((90, 60), 40_000), ((60, 150), 40_000), ((220, 200), 150_000)],
    ids=["scatter", "gram", "scatter-single", "gram-panels", "iterated"],
)
def test_second_view_matches_scikit_learn(kind, shape, memory):
    x = low_rank(shape[0] + 10, shape[1])
    fitted = Preprocessor("none", second_view=True, memory=memory).fit(dataset(KINDS[kind](x[:-10])))
    scores = np.asarray(fitted.transform([KINDS[kind](x)])[1])
    expected = PCA(0.95, svd_solver="full").fit(x[:-10]).transform(x)
    assert scores.shape == expected.shape
    np.testing.assert_allclose(
        scores * np.sign((scores * expected).sum(0)), expected, atol=2e-3 if memory else 1e-8
    )


def test_wide_sparse_pca_stays_as_small_as_the_data():
    x = sparse.random_array((60, 200_000), density=2e-4, rng=0, format="csr")
    fitted = Preprocessor("none", second_view=True, memory=10**7).fit(dataset(x))
    first, second = fitted.transform([x])
    assert sparse.issparse(first)
    assert fitted.pca["basis"].shape[0] == 60
    used = x[:, np.unique(x.indices)].toarray()
    assert 0.95 < second.var(0).sum() / used.var(0).sum() < 0.97


def test_very_large_views_get_a_limited_number_of_components_and_say_so(monkeypatch):
    monkeypatch.setattr(pca, "MAX_EXACT", 20)
    monkeypatch.setattr(pca, "MAX_ITERATED", 10)
    x = sparse.random_array((50, 300), density=0.1, rng=0, format="csr")
    fitted = Preprocessor("none", second_view=True).fit(dataset(x))
    scores = fitted.transform([x])[1]
    best = PCA(10).fit_transform(x.toarray())
    assert scores.shape == (50, 10)
    assert scores.var(0).sum() > 0.9 * best.var(0).sum()
    assert "at most" in fitted.describe()[-1]


def test_a_budget_too_small_for_pca_names_one_that_works():
    data = dataset(np.random.default_rng(0).normal(size=(500, 400)))
    with pytest.raises(BudgetError, match="needs about 2MB"):
        Preprocessor(second_view=True, memory=300_000).fit(data)
    assert Preprocessor(second_view=True, memory=2_000_000).fit(data).pca["kept"] > 0.95


@pytest.mark.parametrize("kind", ["numpy", "dask"])
def test_constant_columns_and_float32_offsets(kind):
    x = np.random.default_rng(0).normal(size=(300, 3))
    x = np.column_stack([x + 1e5, np.full(300, 0.1)]).astype(np.float32)
    data = dataset(KINDS[kind](x))
    first, second = map(np.asarray, Preprocessor(second_view=True).fit(data).transform(data))
    np.testing.assert_allclose(first.std(0), [1, 1, 1, 0], atol=1e-9)
    np.testing.assert_allclose(first.mean(0), 0, atol=1e-9)
    assert second.shape == (300, 3)


def test_chi2_views_stay_nonnegative():
    x = np.random.default_rng(0).poisson(3.0, (60, 5))
    fitted = Preprocessor(second_view=True, nonnegative=True).fit(dataset(x[:30]))
    assert all(view.min() >= 0 for view in fitted.transform(x))
    first, second = Preprocessor(nonnegative=[True, False]).fit(dataset(x, x)).transform([x, x])
    assert second.min() < 0 <= first.min()


def test_tables_are_encoded_and_imputed_from_training_rows():
    train = pd.DataFrame(
        {"colour": ["red", "blue", "red", None, "blue", None], "size": [1, np.nan, 3, 8, np.nan, 3]}
    )
    fitted = Preprocessor("none").fit(dataset(train))
    new = pd.DataFrame({"extra": 0, "size": [None, 5, 6], "colour": ["green", " blue", None]})
    with pytest.warns(UserWarning, match="not seen in training, taken as rare: colour=green.$"):
        np.testing.assert_array_equal(
            fitted.transform(new)[0], [[3, 1, 0, 0, 0], [5, 0, 1, 0, 0], [6, 0, 0, 0, 1]]
        )
    names = ["size", "size=(blank)", "colour=blue", "colour=red", "colour=(blank)"]
    assert fitted.get_feature_names_out().tolist() == names
    said = "\n".join(fitted.describe())
    assert "one-hot encoded: colour (3)" in said
    assert "blanks marked, and imputed with the training median: size (2)" in said
    with pytest.raises(InputError, match=r"lacks columns.*size"):
        fitted.transform(new[["colour", "extra"]])
    with pytest.raises(InputError, match="'size' of view 1 held numbers"):
        fitted.transform(new.assign(size="large"))


def test_one_table_or_matrix_can_hold_all_views():
    table = pd.DataFrame(low_rank(20, 5), columns=list("abcde"))
    data = dataset(table[["a", "b"]], table[["c", "d", "e"]])
    fitted = Preprocessor().fit(data)
    for whole in (table[list("edcba")], table.to_numpy(), table.to_numpy().tolist()):
        np.testing.assert_allclose(np.hstack(fitted.transform(whole)), np.hstack(fitted.transform(data)))


@pytest.mark.parametrize("kind", ["numpy", "sparse", "dask"])
def test_bad_values_and_widths_name_the_view(kind):
    good = low_rank(40, 4)
    bad = good.copy()
    bad[25, 2] = np.inf
    data = Dataset([good, KINDS[kind](bad)], np.arange(40) % 2, view_names=["a", "b"])
    with pytest.raises(InputError, match=r"view 2 \(b\) holds infinity in row 26, column 3"):
        Preprocessor().fit(data.take(np.arange(10, 40)))
    fitted = Preprocessor().fit(data.take(np.arange(20)))
    with pytest.raises(InputError, match="view 2"):
        fitted.transform(data)
    with pytest.raises(InputError, match=r"view 2 \(b\) has 3 columns.*4"):
        fitted.transform([good, KINDS[kind](good[:, :3])])
    with pytest.raises(InputError, match="2 views"):
        fitted.transform([good])


def test_an_unknown_scaling_is_refused():
    with pytest.raises(InputError, match="scaling must be"):
        Preprocessor("zscore").fit(dataset(np.eye(4)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_fitted_state_is_plain_data(kind):
    def plain(value):
        if isinstance(value, Schema):
            return plain(value.to_plain())
        if isinstance(value, Layout | FileLayout | ViewLayout):  # records that a model file knows by name
            return plain(vars(value))
        if isinstance(value, dict):
            return all(type(key) is str and plain(item) for key, item in value.items())
        if isinstance(value, list | tuple):
            return all(map(plain, value))
        if type(value) is np.ndarray:
            return value.dtype.kind in "biufU"
        return value is None or type(value) in (bool, int, float, str)

    view = KINDS[kind](low_rank(20, 30))
    view = view.assign(word=["a", None] * 10) if kind == "table" else view
    assert plain(vars(Preprocessor(second_view=True).fit(dataset(view))))


def mixed(n=60, seed=0):
    random = np.random.default_rng(seed)
    columns = {
        "age": random.normal(50, 9, n),
        "plan": random.choice(["Basic", "Gold"], n),
        "fee": random.random(n),
    }
    return pd.DataFrame(columns, index=[f"p{i}" for i in range(n)])


def test_it_is_a_scikit_learn_transformer():
    table = mixed()
    assert clone(Preprocessor("l2", unscaled=[True])).get_params()["unscaled"] == [True]
    with pytest.raises(NotFittedError):
        Preprocessor().transform(table)
    grid = {"preprocessor__scaling": ["none", "standard"]}
    search = GridSearchCV(make_pipeline(Preprocessor(), MvRKM()), grid, cv=2).fit(table, table.fee > 0.5)
    assert search.best_params_ == {"preprocessor__scaling": "standard"} and search.n_features_in_ == 3


def test_output_columns_name_their_sources():
    fitted = Preprocessor().fit([mixed(), np.eye(60, 2)])
    assert fitted.sources(0).tolist() == [0, 2, 1, 1] and fitted.sources(1).tolist() == [0, 1]
    assert fitted.input_names(0) == ["age", "plan", "fee"] and fitted.input_names(1) is None
    assert fitted.get_feature_names_out().tolist() == ["age", "fee", "plan=Gold", "plan=Basic", "x3", "x4"]
    assert Preprocessor(second_view=True).fit(mixed()).sources(1) is None


def test_unscaled_views_keep_their_columns_and_get_no_second_view():
    x = low_rank(30, 4)
    raw, scaled = Preprocessor(unscaled=[True, False]).fit_transform([x, x])
    assert raw is x and abs(scaled.mean()) < 1e-12
    assert len(Preprocessor(second_view=True, unscaled=[True, True]).fit_transform(x)) == 1
    by_rows = Dataset([abs(x)], None, scaling="l1_standard")
    assert_allclose(Preprocessor(unscaled=True).fit_transform(by_rows)[0], normalize(abs(x), "l1"))
    assert_allclose(Preprocessor("standard", unscaled=True).fit_transform(x)[0], scaled)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pa.table, lambda table: dd.from_pandas(table, 3, sort=False)]
)
def test_columns_and_categories_match_by_name_in_any_frame_and_case(frame):
    table = mixed()
    fitted = Preprocessor().fit(frame(table.reset_index(drop=True)))
    shouted = table.assign(plan=table.plan.str.upper()).rename(columns=str.title).iloc[:, ::-1]
    [found] = fitted.transform(frame(shouted.reset_index(drop=True)))
    assert_allclose(found, Preprocessor().fit_transform(table)[0], atol=1e-12)


def test_numeric_column_names_are_names_too():
    table = pd.DataFrame(low_rank(20, 4))
    fitted = Preprocessor().fit(table)
    assert_array_equal(fitted.transform(table[[2, 0, 3, 1]])[0], fitted.transform(table)[0])


def test_frames_are_paired_by_index():
    first, second = mixed(), mixed(seed=1)
    shuffled = second.sample(frac=1, random_state=0)
    fitted = Preprocessor().fit({"a": first, "b": shuffled})
    expected = np.hstack(Preprocessor().fit_transform([first, second]))
    assert_array_equal(np.hstack(fitted.transform([first, shuffled])), expected)
    assert_array_equal(np.hstack(fitted.transform({"b": second, "a": first})), expected)
    with pytest.raises(InputError, match="y has the views' index in another order"):
        Preprocessor().fit(first, shuffled.plan)
    with pytest.raises(InputError, match="no view named c"):
        fitted.transform({"a": first, "c": second})


@pytest.mark.parametrize("kind", KINDS)
def test_absent_views_pass_through_and_teach_nothing(kind):
    x, absent = low_rank(50, 3), np.arange(50) % 7 == 0
    holed = np.where(absent[:, None], np.nan, x)
    fitted = Preprocessor().fit({"whole": x, "partial": KINDS[kind](holed)})
    found = dense(fitted.transform([x, KINDS[kind](holed)])[1])
    assert np.isnan(found[absent]).all() and "imputed" not in str(fitted.describe())
    assert_allclose(found[~absent], dense(Preprocessor().fit_transform(KINDS[kind](x[~absent]))[0]))
    assert fitted.transform([x, None])[1] is None and fitted.transform({"whole": x})[1] is None
    if kind != "table":
        with pytest.raises(InputError, match="NaN in row 1, column 1"):
            Preprocessor().fit(KINDS[kind](holed))


def test_a_row_that_is_blank_in_every_table_is_filled_in():
    first, second = mixed(), mixed(seed=1)
    first.iloc[[3, 4]], second.iloc[4] = None, None
    views = Preprocessor().fit_transform([first, second])
    assert [np.flatnonzero(np.isnan(view).any(axis=1)).tolist() for view in views] == [[3], []]


def many_categories(n):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(0, 400, n).astype(str) for name in "ab"})
    return table.assign(x=random.normal(5, 2, n)).mask(random.random((n, 3)) < 0.01)


@pytest.mark.parametrize("scaling", ["standard", "minmax", "l1_standard"])
def test_sparse_indicators_equal_dense_ones(scaling, monkeypatch):
    table = many_categories(1500)
    train, every = dataset(table[:1000]), dataset(table)
    [found] = Preprocessor(scaling).fit(train).transform(every)
    monkeypatch.setattr(encoding, "SPARSE_WIDTH", 10**6)
    [expected] = Preprocessor(scaling).fit(train).transform(every)
    assert sparse.issparse(found) and not sparse.issparse(expected)
    assert_allclose(found.toarray(), expected, atol=1e-12)


@pytest.mark.parametrize(("second_view", "sparse_width"), [(True, 500), (False, 10**6)])
def test_wide_one_hot_tables_keep_to_the_budget(second_view, sparse_width, monkeypatch):
    monkeypatch.setattr(encoding, "SPARSE_WIDTH", sparse_width)
    table = many_categories(20_000)
    tracemalloc.start()
    try:
        views = Preprocessor(memory="50MB", second_view=second_view).fit_transform(table)
        assert np.isfinite(sum(block.sum() for block in lazy.blocks(views[-1])))
        assert tracemalloc.get_traced_memory()[1] < 50e6 < 8 * views[-1].size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["numpy", "dask"])
def test_neither_threads_nor_budget_change_a_bit(kind, monkeypatch):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 2000)
    x, found = KINDS[kind](low_rank(300, 9) + 1e4), []
    for threads, memory in [(1, "20MB"), (5, "2GB")]:
        with dask.config.set(num_workers=threads):
            found.append(
                np.hstack([*map(np.asarray, Preprocessor("auto", True, memory=memory).fit_transform(x))])
            )
    assert_array_equal(*found)
