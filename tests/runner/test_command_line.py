import json
import os

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import dense_reference as ref
from command import refusal, rkmflow, succeed
from rkmflow import InputError, MvRKM, PluginError, load
from rkmflow.cli.arguments import check_names, quoted


def test_no_arguments_then_predict(tmp_path):
    done = rkmflow(tmp_path)
    assert done.returncode == 0 and not done.stderr
    assert "LogisticRKM on breast_cancer" in done.stdout and len(done.stdout.splitlines()) < 20
    [run] = tmp_path.glob("outputs/*/*")
    results = json.loads((run / "results.json").read_text())
    assert (results["n_train"], results["n_test"], results["views"]) == (398, 171, [30])
    assert results["accuracy"] > 0.93 and results["converged"] and (run / "report.html").exists()
    held_out = pd.read_csv(run / "predictions.csv")
    assert np.mean(held_out.prediction == held_out.label) == pytest.approx(results["accuracy"])

    model, X = load(run / "model.rkm"), load_breast_cancer().data
    assert (model.predict(X[held_out.row]) == held_out.prediction).all()
    assert results["model"] == "logistic_rkm" and results["params"]["kernel"] == "learned"
    [raw] = model.preprocessor.transform(X)
    assert (raw == X).all() and "95% interval" in done.stdout and "probability_benign" in held_out

    succeed(tmp_path, "task=predict", f"model_path={run / 'model.rkm'}", run="again")
    assert (pd.read_csv(tmp_path / "again/predictions.csv").prediction == model.predict(X)).all()


def test_what_the_user_sets_is_kept(tmp_path):
    options = "model.lam=1.0 model.sigma=5 model.probability=true"
    options += " weighting=class_informed solver=cg solver.tol=1e-8"
    results = succeed(
        tmp_path, "model=mvrkm", *options.split(), "weighting.radius=diameter", "search.folds=3"
    )
    assert set(results["search"]["best_params"]) == {"eta"} and results["search"]["folds"] == 3
    assert results["sigma"] == [5, 5] and results["params"]["lam"] == 1
    assert results["solves"][0]["solver"] == "cg" and results["solves"][0]["residual"] <= 1e-8
    assert len(pd.read_csv(tmp_path / "run/weights.csv")) == 398
    assert "probability_benign" in pd.read_csv(tmp_path / "run/predictions.csv")
    training = np.delete(load_breast_cancer().data, pd.read_csv(tmp_path / "run/predictions.csv").row, axis=0)
    views = load(tmp_path / "run/model.rkm").preprocessor.transform(training.mean(axis=0, keepdims=True))
    assert all(abs(view).max() < 1e-9 for view in views)
    succeed(
        tmp_path, "search=none", "overwrite=true", "model.kernel=polynomial", "model.kernel_params.degree=2"
    )
    assert not (tmp_path / "run/weights.csv").exists()
    assert load(tmp_path / "run/model.rkm").model.kernel_.kernels[0].degree == 2


def test_failure_to_converge_is_told_and_recorded(tmp_path):
    arguments = "model=rkm data=digits search=none solver=cg solver.max_iter=1 model.lam=1e-4 memory=16MB"
    done = rkmflow(tmp_path, *arguments.split(), "hydra.run.dir=run")
    assert "residual of" in done.stderr and "NOT CONVERGED" in done.stdout
    assert json.loads((tmp_path / "run/results.json").read_text())["converged"] is False


def test_a_sweep_shows_every_failure_and_runs_the_rest(tmp_path):
    message = refusal(tmp_path, "model=rkm,mvrkm", "-m", "model.eta=-1,1", "search=none")
    assert message.count("eta=-1 is not valid") == 2
    assert len(list(tmp_path.glob("multirun/*/*/*/model.rkm"))) == 2


def test_awkward_paths_and_a_model_saved_from_python(tmp_path):
    views, y = ref.blobs()
    MvRKM().fit(views, y).save(tmp_path / "modèle [1]=a.rkm")
    for name, view in zip(["é.npy", "b.npy"], views, strict=True):
        np.save(tmp_path / name, view)
    succeed(tmp_path, "task=predict", "model_path=modèle [1]=a.rkm", "data=file", "data.path=[é.npy,b.npy]")
    assert np.mean(pd.read_csv(tmp_path / "run/predictions.csv").prediction == y) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=tmvrk", "Did you mean 'tmvrkm'"),
        ("memory=1kB", "Set memory=16MB"),
        ("task=predict model_path=none.rkm", "no model file at none.rkm"),
        ("nonsense=1", "nonsense"),
        ("model.sigma=${width}", "'width' not found"),
        (f"hydra.run.dir={os.devnull}/run", os.devnull),
        ("model=svc solver=cg", "solver of its own"),
        ("resume=nowhere", "Cannot resume"),
        ("+search.fold=3", "Did you mean 'folds'"),
        ("model_path=run/model.rkm", "It goes with task=predict"),
        ("search.scoring=[accuracy,f1]", "one metric"),
    ],
)
def test_user_errors_are_one_message(tmp_path, arguments, message):
    assert message in refusal(tmp_path, *arguments.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.sgima=2", "Did you mean 'sigma'"),
        ("model.solver=cg", "Use solver="),
        ("data.path=a.csv", "add data=file"),
        ("search=papers", "Did you mean 'paper'"),
        ("weighting.radius=diameter", "weighting=none has no option"),
        ("modle=rkm", "Did you mean 'model'"),
        ("search=null", "no search called 'null'"),
        ("cluster.workers=2", "It goes with cluster=local"),
        ("solver=cg solver.n_centres=9", "It goes with solver=nystrom"),
        ("compare.split=2", "Did you mean 'splits'"),
    ],
)
def test_mistaken_names(arguments, message):
    with pytest.raises((InputError, PluginError), match=message):
        check_names(arguments.split())


def test_valid_overrides_are_left_alone():
    for argument in ("model.sigma=[1,2]", "seed=0,1", "seed=range(3)", "data.path='é.csv'", "--multirun"):
        assert quoted(argument) == argument


def test_a_tilde_in_the_run_folder_is_home():
    assert quoted("hydra.run.dir=~/runs") == quoted(f"hydra.run.dir={os.path.expanduser('~/runs')}")
    assert "=~" not in quoted("hydra.run.dir=~/runs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("compare: {split: 5}", "Did you mean 'splits'"),
        ("search: paper", "- override /search: paper"),
        ("width: 2\nmodel:\n  sigma: ${width}\nsed: 1", "no option 'sed'"),
    ],
)
def test_mistakes_in_a_users_yaml(tmp_path, text, message):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(f"# @package _global_\n{text}\n")
    assert message in refusal(tmp_path, "--config-dir", ".", "experiment=mine")


def test_a_parameter_set_to_its_default_in_yaml_is_not_tuned(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\nmodel: {lam: 1.0}\n")
    succeed(
        tmp_path,
        "--config-dir",
        ".",
        "experiment=mine",
        "model=tmvrkm",
        "model.balanced=false",
        "search=grid",
    )
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert set(results["search"]["best_params"]) == {"eta", "sigma_factor"}


def test_a_users_own_weights_file_in_the_run_folder_is_kept(tmp_path):
    (tmp_path / "run").mkdir()
    (own := tmp_path / "run/weights.csv").write_text("patient,kg\n1,70\n")
    succeed(tmp_path, "search=none")
    assert own.read_text() == "patient,kg\n1,70\n"


UNSAVEABLE = """
from rkmflow import MvRKM, hookimpl

class Opaque(MvRKM):
    def learn(self, data):
        assert len(data) < 100, "training began"
        super().learn(data)
        self.function_ = lambda x: x

@hookimpl
def rkmflow_models():
    return {"opaque": Opaque}
"""


def test_a_model_that_cannot_be_saved_says_so_before_training(tmp_path):
    (tmp_path / "my.py").write_text(UNSAVEABLE)
    message = refusal(tmp_path, "model=opaque", env=os.environ | {"RKMFLOW_PLUGINS": "my.py"})
    assert "Cannot save model.function_" in message


def test_the_main_job(tmp_path, real_data):
    env = os.environ | {"RKMFLOW_DATA": str(real_data)}
    results = succeed(tmp_path, "model=tmvrkm", "data=awa", "data.url=null", env=env)
    assert (results["n_train"], results["views"], len(results["classes"])) == (4326, [2000, 252], 10)
    assert results["accuracy"] > 0.65
    succeed(tmp_path, "model=tmvrkm", "data=awa", "data.url=null", "solver=cg", run="cg", env=env)
    direct, cg = (pd.read_csv(tmp_path / run / "predictions.csv").prediction for run in ("run", "cg"))
    assert (direct == cg).all()


@pytest.mark.parametrize(("model", "expected"), [("tmvrkm", 0.660), ("mvrkm", 0.766)])
def test_five_views_untuned(tmp_path, real_data, model, expected):
    env = os.environ | {"RKMFLOW_DATA": str(real_data)}
    views = "data.views=[surf,phog,sift,lss,rgsift]"
    options = ["data=awa", "data.url=null", views, "search=none", "importance=false"]
    results = succeed(tmp_path, f"model={model}", *options, env=env)
    assert results["accuracy"] == pytest.approx(expected, abs=0.02)
