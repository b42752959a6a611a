"""Rows and columns keep their identity, and the models work among scikit-learn's tools."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dense_reference as ref
import rkmflow
from rkmflow import InputError, MvRKM, Polynomial, TMvRKM, Views

VIEWS, Y = ref.blobs(90, classes=3)
X = np.hstack(VIEWS)
NAMES = [f"s{i}" for i in range(90)]
SHUFFLE = np.random.default_rng(0).permutation(90)
WEIGHTS = 1.0 + np.arange(90) % 4


def frames(index):
    return (
        *(pd.DataFrame(view, index=index) for view in VIEWS),
        pd.Series(Y, index),
        pd.Series(WEIGHTS, index),
    )


@pytest.mark.parametrize("index", [NAMES, 100 + np.arange(90), pd.RangeIndex(90, name="id")])
def test_rows_are_matched_by_name(index):
    A, B, y, weights = frames(index)
    expected = MvRKM().fit(VIEWS, Y, WEIGHTS)
    model = MvRKM().fit([A, B.iloc[SHUFFLE]], y.iloc[::-1], weights.iloc[SHUFFLE])
    assert_allclose(model.decision_function([A, B.iloc[::-1]]), expected.decision_function(VIEWS))
    assert model.score([A, B], y.iloc[SHUFFLE]) == expected.score(VIEWS, Y)


def test_groups_are_matched_by_name():
    A, B, y, _ = frames(NAMES)
    groups = pd.Series(np.arange(90) // 9, NAMES)
    data = MvRKM().read_training([A, B], y, groups=groups.iloc[SHUFFLE])
    assert_array_equal(data.groups, groups)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (range(90), SHUFFLE, "another order"),
        (SHUFFLE, range(90), "another order"),
        (np.repeat(NAMES[:45], 2), np.tile(NAMES[:45], 2), "another order"),
        (NAMES, [*NAMES[1:], "new"], "overlap in part"),
    ],
)
def test_an_ambiguous_pairing_is_refused_with_both_remedies(first, second, message):
    (A, _, y, _), (_, B, other_y, _) = frames(first), frames(second)
    model = MvRKM().fit(VIEWS, Y)
    for attempt in (
        lambda: model.fit([A, B], y),
        lambda: model.fit(A, other_y),
        lambda: model.predict([A, B]),
    ):
        with pytest.raises(InputError, match=f"{message}.*by name.*by position"):
            attempt()


def test_a_reset_index_beside_another_pairs_by_position():
    A, y = pd.DataFrame(VIEWS[0]), pd.Series(Y, 2 * SHUFFLE)
    assert_array_equal(cross_val_score(MvRKM(), A, y), cross_val_score(MvRKM(), VIEWS[0], Y))


def test_dask_frames_in_another_order_are_refused():
    A, B, _, _ = frames(NAMES)
    lazy = [dd.from_pandas(frame, 2, sort=False) for frame in (A, B.iloc[SHUFFLE])]
    with pytest.raises(InputError, match="another order"):
        MvRKM().fit(lazy, Y)


KINDS = {
    "pandas": lambda frame: frame,
    "numbered": lambda frame: frame.rename(columns="abcd".index),
    "years": lambda frame: frame.rename(columns=lambda name: 2000 + ord(name)),
    "dask": lambda frame: dd.from_pandas(frame, 3),
    "arrow": pa.Table.from_pandas,
    "polars": lambda frame: pytest.importorskip("polars").from_pandas(frame),
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_columns_keep_their_names_in_every_kind_of_frame(kind):
    table, B = pd.DataFrame(VIEWS[0], columns=list("abcd")), VIEWS[1]
    right, wrong = kind(table), kind(table[list("abdc")])
    for model, given, reordered, plain in [
        (MvRKM(), [right, B], [wrong, B], VIEWS),
        (MvRKM(), Views([right, B])[np.arange(90)], Views([wrong, B]), VIEWS),
        (MvRKM(views=[1, 3]), right, wrong, VIEWS[0]),
    ]:
        expected = clone(model).fit(plain, Y).decision_function(plain)
        assert_allclose(model.fit(given, Y).decision_function(given), expected, atol=1e-9)
        assert_allclose(model.decision_function(plain), expected, atol=1e-9)
        with pytest.raises(InputError, match="where training had"):
            model.predict(reordered)


def test_a_dict_of_views_is_matched_by_key():
    model = MvRKM().fit({"rna": VIEWS[0], "protein": VIEWS[1]}, Y)
    expected = MvRKM().fit(VIEWS, Y).decision_function(VIEWS)
    assert_allclose(model.decision_function({"protein": VIEWS[1], "rna": VIEWS[0]}), expected)
    with pytest.raises(InputError, match="no view 'dna'"):
        model.predict({"dna": VIEWS[0]})


def test_parameters_set_after_fit_change_no_prediction(tmp_path):
    model = TMvRKM(views=[4, 3], probability=True).fit(X, Y > 0)
    before = model.decision_function(X), model.predict_proba(X), model.view_shares(X).shares
    model.set_params(eta2=50, views=[3, 4], kernel="chi2", probability=False, threshold=0.9)
    model.eta = 7
    model.save(tmp_path / "model.rkm")
    for same in (model, rkmflow.load(tmp_path / "model.rkm")):
        after = same.decision_function(X), same.predict_proba(X), same.view_shares(X).shares
        for new, old in zip(after, before, strict=True):
            assert_allclose(new, old, atol=1e-12)
    refitted = model.set_params(kernel="rbf").fit(X, Y > 0)
    assert refitted.view_widths_ == [3, 4] and refitted.threshold_ == 0.9


def test_views_are_indexed_by_row_only():
    assert Views(VIEWS)[:5, :].shape == Views(VIEWS)[np.arange(5), ...].shape == (5, 7)
    with pytest.raises(InputError, match="by row only"):
        Views(VIEWS)[:5, :1]


def test_tools_that_need_one_matrix_say_how_to_give_it():
    views, fitted = Views(VIEWS), MvRKM().fit(VIEWS, Y)
    for attempt in (
        lambda: make_pipeline(StandardScaler(), MvRKM()).fit(views, Y),
        lambda: BaggingClassifier(MvRKM()).fit(views, Y),
        lambda: permutation_importance(fitted, views, Y),
    ):
        with pytest.raises(InputError, match=r"views=\[4, 3\]"):
            attempt()


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            MvRKM(probability=True).set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        )
        params = {"groups": np.arange(90) // 9, "sample_weight": WEIGHTS}
        assert cross_val_score(model, X, Y, cv=GroupKFold(3), params=params).mean() > 0.8


@pytest.mark.filterwarnings("ignore:class_weight names")
@pytest.mark.parametrize("class_weight", [{0: 1, 1: 1, 2: 1, 3: 5}, {3: 5}])
def test_class_weights_may_name_a_class_that_a_fold_lacks(class_weight):
    y = np.append(3, Y[1:])
    model = MvRKM(class_weight=class_weight)
    assert cross_val_score(model, X, y, cv=KFold(3), error_score="raise").min() > 0.8
    assert BaggingClassifier(model, 6, random_state=0).fit(X, y).score(X, y) > 0.8


def test_a_slip_in_class_weights_is_refused():
    with pytest.raises(InputError, match="names the class 'Yes'"):
        MvRKM(class_weight={"Yes": 3}).fit(X, np.where(Y, "yes", "no"))


@pytest.mark.parametrize("kernel", ["polynomial", Polynomial()])
def test_kernel_parameters_nest(kernel):
    search = GridSearchCV(MvRKM(kernel=kernel), {"kernel__degree": [2]}, cv=2).fit(X, Y)
    expected = MvRKM(kernel="polynomial", degree=2).fit(X, Y).decision_function(X)
    assert_allclose(search.decision_function(X), expected)
