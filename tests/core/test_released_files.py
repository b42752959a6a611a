"""Files that release 0.1.0 wrote. They are never regenerated: a change that breaks them needs a migration."""

import json
from pathlib import Path

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose

from rkmflow import ModelFileError, load, plugins, read_dataset

RELEASED = Path(__file__).parent / "released"


def files(folder):
    return pytest.mark.parametrize("file", sorted(folder.glob("*.rkm")), ids=lambda file: file.stem)


def both_formats(file, tmp_path):
    """The model as it was released, and after it is saved again."""
    model = load(file)
    model.save(tmp_path / "again.rkm")
    return model, load(tmp_path / "again.rkm")


def check_model(file, tmp_path):
    expected = json.loads(file.with_suffix(".json").read_text())
    queries = [np.array(view) for view in expected["queries"]]
    for model in both_formats(file, tmp_path):
        assert_allclose(model.decision_function(queries), expected["decisions"], atol=1e-8)
        if "predictions" in expected:
            assert model.predict(queries).tolist() == expected["predictions"]
        if "probabilities" in expected:
            assert_allclose(model.predict_proba(queries), expected["probabilities"], atol=1e-8)


@files(RELEASED)
def test_models_predict_as_they_did(file, tmp_path):
    check_model(file, tmp_path)


@pytest.mark.filterwarnings("ignore:.*saved with scikit-learn")
def test_a_plugins_model_needs_that_plugin_and_not_a_built_in_of_its_name(tmp_path):
    file = RELEASED / "plugins/v1_forest.rkm"
    with pytest.raises(ModelFileError, match="needs the model plugin 'forest'"):
        load(file)
    plugin = plugins().load_file(RELEASED / "plugins/forest_plugin.py")
    try:
        if sklearn.__version__.startswith("1.9."):  # the plugin holds a forest of that version
            check_model(file, tmp_path)
    finally:
        plugins().unregister(plugin)


@files(RELEASED / "runs")
def test_runs_read_new_files_and_predict_as_they_did(file, tmp_path):
    expected = json.loads(file.with_suffix(".json").read_text())
    paths = [str(file.with_name(name)) for name in expected["new"].strip("[]").split(",")]
    for model in both_formats(file, tmp_path):
        new = read_dataset(paths if len(paths) > 1 else paths[0], schema=model.preprocessor.schema)
        assert_allclose(model.decision_function(new), expected["decisions"], atol=1e-8)
        assert model.predict(new).tolist() == expected["predictions_csv"]["prediction"]
