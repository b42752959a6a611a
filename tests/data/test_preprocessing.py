import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler, normalize

from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing import Preprocessor, pca
from rkmflow.errors import BudgetError, InputError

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
    train = pd.DataFrame({"colour": ["red", "blue", "red", None], "size": [1.0, np.nan, 3.0, 8.0]})
    fitted = Preprocessor("none").fit(dataset(train))
    new = pd.DataFrame({"extra": 0, "size": [None, 5, 6], "colour": ["green", " blue", None]})
    np.testing.assert_array_equal(fitted.transform(new)[0], [[3, 0, 0], [5, 0, 1], [6, 1, 0]])
    said = "\n".join(fitted.describe())
    assert "one-hot encoded: colour (2)" in said
    assert "colour (1), size (1)" in said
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


def test_limits_and_unknown_scalings_are_refused():
    with pytest.raises(InputError, match="'word' of view 1 has 1001 categories"):
        Preprocessor().fit(dataset(pd.DataFrame({"word": [f"w{i}" for i in range(1001)]})))
    with pytest.raises(InputError, match="scaling must be"):
        Preprocessor("zscore").fit(dataset(np.eye(4)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_fitted_state_is_plain_data(kind):
    def plain(value):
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
