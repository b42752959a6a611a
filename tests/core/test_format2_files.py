"""Files that release 0.2.0 wrote. They are never regenerated: a change that breaks them needs a migration."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse

import rkmflow
from command import rkmflow as command
from command import succeed

RELEASED = Path(__file__).parent / "released/format2"
EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def files(folder):
    return pytest.mark.parametrize("file", sorted((RELEASED / folder).glob("*.rkm")), ids=lambda f: f.stem)


def opened(file, tmp_path):
    """The model as it was released and after it is saved again, and what both must answer."""
    model = rkmflow.load(file)
    model.save(tmp_path / "again.rkm")
    return (model, rkmflow.load(tmp_path / "again.rkm")), json.loads(file.with_suffix(".json").read_text())


def view_of(stored):
    if stored is None:
        return None
    if isinstance(stored, list):
        return np.array(stored, float)
    if "frame" in stored:
        return pd.DataFrame(stored["frame"])
    places = np.array([stored["rows"], stored["columns"]], np.int32)
    return sparse.csr_array((stored["values"], places), stored["shape"])


def assert_alike(found, expected, name):
    if np.asarray(expected).dtype.kind == "f":
        assert_allclose(found, expected, atol=1e-8, err_msg=name)
    else:
        assert np.asarray(found).tolist() == expected, name


def check_answers(model, rows, answers):
    for method, expected in answers.items():
        assert_alike(getattr(model, method)(rows), expected, method)


def check_model(file, tmp_path):
    models, expected = opened(file, tmp_path)
    for model in models:
        for name, value in expected["attributes"].items():
            assert_alike(getattr(model, name), value, name)
        for case in expected["cases"]:
            if isinstance(case["views"], dict):
                views = {name: view_of(view) for name, view in case["views"].items()}
            else:
                views = [view_of(view) for view in case["views"]]
            check_answers(model, views, case["answers"])
            if "view_shares" in case:
                assert_alike(model.view_shares(views)[0], case["view_shares"], "view_shares")


@files("models")
def test_models_answer_as_they_did(file, tmp_path):
    check_model(file, tmp_path)


@pytest.mark.parametrize("name", ["forest_3", "boosting_regressor_targets", "svc_3"])
def test_built_in_models_open_without_the_scikit_learn_that_saved_them(name, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    check_model(RELEASED / f"models/{name}.rkm", tmp_path)


def test_the_example_package_answers_as_it_did(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "rkmflow-example/src")
    import rkmflow_example

    rkmflow.plugins().register(rkmflow_example)
    try:
        check_model(RELEASED / "plugins/pairwise.rkm", tmp_path)
    finally:
        rkmflow.plugins().unregister(rkmflow_example)


@pytest.mark.skipif(
    not sklearn.__version__.startswith("1.9."), reason="it holds a forest of scikit-learn 1.9"
)
def test_an_adapted_estimator_answers_as_it_did(tmp_path):
    plugin = rkmflow.plugins().load_file(EXAMPLES / "forest_plugin.py")
    try:
        check_model(RELEASED / "plugins/adapted.rkm", tmp_path)
    finally:
        rkmflow.plugins().unregister(plugin)


@files("runs")
def test_runs_read_new_files_and_answer_as_they_did(file, tmp_path, monkeypatch):
    monkeypatch.chdir(file.parent)
    models, expected = opened(file, tmp_path)
    for model in models:
        check_answers(model, expected["new"], expected["answers"])
        if "feature_names_in_" in expected:
            assert model.feature_names_in_.tolist() == expected["feature_names_in_"]
        if "explain" in expected:
            reasons = model.explain(expected["new"], top=2)
            pd.testing.assert_frame_equal(reasons, pd.DataFrame(expected["explain"]), check_dtype=False)


@pytest.mark.parametrize("name", ["classes", "numbers", "second_view"])
def test_runs_answer_one_row_as_they_did(name):
    model = rkmflow.load(RELEASED / f"runs/{name}.rkm")
    answers = json.loads((RELEASED / f"runs/{name}.json").read_text())["answers"]
    for place, row in enumerate(pd.read_csv(RELEASED / "runs/table_new.csv").to_dict("records")):
        check_answers(model, row, {method: [values[place]] for method, values in answers.items()})


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".rkmflow" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    shutil.copytree(RELEASED / "folders", tmp_path, dirs_exist_ok=True)
    shutil.copy(RELEASED / "runs/table.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["train", "cv", "predict"])
def test_a_finished_folder_stays_whole(folders, name):
    with pytest.raises(rkmflow.InputError, match="unchanged"):
        rkmflow.train("table.csv", label="ill", folder=name)
    assert contents(folders / name) == contents(RELEASED / "folders" / name)


def test_resuming_a_finished_folder_changes_nothing(folders):
    done = command(folders, "resume=cv")
    assert done.returncode == 0 and "has finished" in done.stdout, done.stderr
    assert contents(folders / "cv") == contents(RELEASED / "folders/cv")


def test_a_folders_model_predicts_as_it_did_and_knows_its_training_rows(folders):
    results = succeed(
        folders, "task=predict", "model_path=train/model.rkm", "data=file", "data.path=table.csv"
    )
    before = json.loads((folders / "predict/results.json").read_text())
    assert (results["n_scored"], results["accuracy"]) == (before["n_scored"], before["accuracy"])
    expected, found = (pd.read_csv(folders / name / "predictions.csv") for name in ("predict", "run"))
    pd.testing.assert_frame_equal(found[expected.columns], expected)


def test_a_comparison_is_extended_and_its_results_are_kept(folders):
    options = {"label": "ill", "drop": ["stage", "cost"], "splits": 1, "search": "none"}
    found = rkmflow.compare(["logistic"], "table.csv", folder="compare", **options)
    assert list(found.table["model"]) == ["logistic"]
    for name in ("results.json", "table.csv", "cells.csv"):
        kept = folders / "compare/earlier/1" / name
        assert kept.read_bytes() == (RELEASED / "folders/compare" / name).read_bytes()
