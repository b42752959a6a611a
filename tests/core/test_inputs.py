import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import dense_reference as ref
from rkmflow import CIRKM, RKM, InputError, MvRKM, PluginError, TMvRKM, Views
from rkmflow.solvers.solve import Solver

VIEWS, Y = ref.blobs(90, classes=3)
A, B = VIEWS


@parametrize_with_checks([RKM(), CIRKM(), MvRKM(), TMvRKM()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def unknown_chunks(view):
    padded = da.from_array(np.vstack([view, np.full((25, view.shape[1]), 1e9)]), chunks=(13, 2))
    return padded[padded[:, 0] < 1e8]


def memory_mapped(view, folder):
    np.save(folder / "view.npy", view)
    return np.load(folder / "view.npy", mmap_mode="r")


@pytest.mark.parametrize("model", [RKM, TMvRKM])
@pytest.mark.parametrize(
    "form",
    [
        lambda view, _: pd.DataFrame(view).add_prefix("x"),
        lambda view, _: pd.DataFrame(view).astype("Float64"),
        lambda view, _: sparse.coo_matrix(view),
        lambda view, _: view.tolist(),
        lambda view, _: np.asfortranarray(view),
        lambda view, _: da.from_array(view, chunks=(7, 3)),
        lambda view, _: da.from_array(view, chunks=(20, -1)).map_blocks(sparse.csr_matrix),
        lambda view, _: unknown_chunks(view),
        memory_mapped,
    ],
)
def test_forms_of_a_view_mix_freely(form, model, tmp_path):
    expected = model().fit(VIEWS, Y).decision_function(VIEWS)
    given = [form(A, tmp_path), da.from_array(B, chunks=31)]
    fitted = model().fit(given, da.from_array(Y, chunks=40))
    assert_allclose(fitted.decision_function(given), expected, atol=1e-8)
    assert_allclose(fitted.decision_function(VIEWS), expected, atol=1e-8)


def test_a_costly_upstream_step_runs_once():
    calls = []
    source = da.from_array(np.hstack(VIEWS), chunks=(30, -1))
    costly = source.map_blocks(lambda block: calls.append(1) or block, meta=np.empty((0, 0)))
    MvRKM(solver="cg").fit([costly[:, :4] - costly[:, :4].mean(axis=0), costly[:, 4:]], Y)
    assert len(calls) == 3


def test_scikit_learn_tools():
    X, expected = np.hstack(VIEWS), TMvRKM().fit(VIEWS, Y).decision_function(VIEWS)
    assert_allclose(TMvRKM(views=[4, 3]).fit(X, Y).decision_function(X), expected)
    assert cross_val_score(make_pipeline(StandardScaler(), TMvRKM(views=[4, 3])), X, Y).mean() > 0.8
    search = GridSearchCV(TMvRKM(), {"lam": [1, 1]}).fit(Views([pd.DataFrame(A), sparse.csc_matrix(B)]), Y)
    assert_allclose(pickle.loads(pickle.dumps(search)).decision_function(VIEWS), expected, atol=1e-8)
    assert clone(TMvRKM(sigma=[1, 2], eta2=3)).get_params()["sigma"] == [1, 2]


def test_the_model_does_not_depend_on_the_callers_arrays():
    copies = [view.copy() for view in VIEWS]
    model = MvRKM().fit(copies, Y)
    before = model.decision_function(VIEWS)
    copies[0][:] = 0
    assert_array_equal(model.decision_function(VIEWS), before)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "a", "é"])[Y],
        np.array(["b", "a", "c"], dtype=object)[Y],
        pd.Series(np.array(["b", "a", "c"])[Y], dtype="category"),
        (Y * 10.0 - 5).tolist(),
        Y > 0,
        np.datetime64("2020-01-01") + Y,
    ],
)
def test_any_label_type(labels):
    assert np.mean(TMvRKM().fit(VIEWS, labels).predict(VIEWS) == np.asarray(labels)) > 0.9


@pytest.mark.parametrize("solver", ["direct", "cg", "nystrom"])
@pytest.mark.parametrize("model", [RKM, CIRKM, MvRKM, TMvRKM])
def test_awkward_but_valid_data(model, solver):
    """Constant columns, a constant view, duplicate rows and a class of one row."""
    views = [np.column_stack([A, np.ones(90)]), B, np.zeros((90, 2))]
    views, y = [np.vstack([view, view[:30]]) for view in views], np.append(Y, Y[:30])
    y[50] = 9
    fitted = model(solver=solver).fit(views, y)
    assert fitted.converged_ and fitted.score(views, y) > 0.85
    assert_array_equal(fitted.classes_, [0, 1, 2, 9])


def spoilt(view, value):
    view = view.astype(type(value) if isinstance(value, float) else object)
    view[4, 1] = value
    return view


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, [A, spoilt(B, np.nan)], Y, "view 2 contains NaN or infinity at row 5, column 2"),
        (
            {},
            [sparse.csr_array(spoilt(A, np.inf)), B],
            Y,
            "view 1 contains NaN or infinity at row 5, column 2",
        ),
        ({}, [A, da.from_array(spoilt(B, np.nan), chunks=3)], Y, "view 2 contains NaN"),
        ({}, [A, spoilt(B, "x")], Y, "view 2 is not all numbers"),
        ({}, [A, B * 1e200], Y, "view 2 has values too large"),
        ({}, [A, B[:-1]], Y, "view 1 has 90, view 2 has 89"),
        ({}, [A, unknown_chunks(B[:-1])], Y, "view 1 has 90, view 2 has 89"),
        ({}, [A, B[:, 0]], Y, "view 2 has shape"),
        ({}, [A, B[:, :0]], Y, "view 2 is empty"),
        ({}, [A[:0], B[:0]], Y[:0], "view 1 is empty"),
        ({}, [], Y, "No views"),
        ({}, VIEWS, Y[:-1], "89 labels"),
        ({}, VIEWS, Y * 0, "one class"),
        ({}, VIEWS, A[:, 0], "continuous"),
        ({}, VIEWS, [None, *Y[1:]], "missing labels"),
        ({}, VIEWS, ["a", *Y[1:]], "mixes text"),
        ({"eta": 0}, VIEWS, Y, "eta=0"),
        ({"lam": np.nan}, VIEWS, Y, "lam=nan"),
        ({"sigma": [1, 2, 3]}, VIEWS, Y, "sigma has 3 values"),
        ({"sigma": "auto"}, VIEWS, Y, "sigma='auto'"),
        ({"solver": "lu"}, VIEWS, Y, "solver='lu'"),
        ({"memory": "lots"}, VIEWS, Y, "memory='lots'"),
        ({"kernel": "chi2"}, VIEWS, Y, "Negative values in data: view 1"),
        ({"view_weights": [0, 0]}, VIEWS, Y, "view_weights"),
        ({"class_weight": {7: 2}}, VIEWS, Y, "names the class 7"),
        ({"views": [4, 4]}, np.hstack(VIEWS), Y, r"views=\[4, 4\]"),
        ({"eta2": 2}, VIEWS, Y, "eta2 and lam2 are for two classes"),
    ],
)
def test_bad_input_is_refused_before_solving(options, X, y, message, monkeypatch):
    monkeypatch.setattr(Solver, "solve", lambda *_: pytest.fail("solving began"))
    with pytest.raises(InputError, match=message):
        TMvRKM(**options).fit(X, y)


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = MvRKM().fit(VIEWS, Y)
    before = model.decision_function(VIEWS)
    with pytest.raises(InputError):
        model.fit([B, A * 1e200], Y > 0)
    assert_array_equal(model.decision_function(VIEWS), before)


@pytest.mark.parametrize("options", [{"kernel": "rbff"}, {"weighting": "class_informd"}])
def test_a_mistyped_plugin_name_suggests_the_nearest(options):
    with pytest.raises(PluginError, match="Did you mean"):
        MvRKM(**options).fit(VIEWS, Y)


def test_bad_queries():
    table = pd.DataFrame(A, columns=list("abcd"))
    model = MvRKM().fit([table, B], Y)
    for X, message in [
        ([A, A], "view 2 has 4 features"),
        ([A], "fitted on 2 view"),
        ([A, spoilt(B, np.nan)], "view 2 contains NaN"),
        ([table[list("bacd")], B], "column 'b' where training had 'a'"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(X)
