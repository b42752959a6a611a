"""A run touches only its own files, never replaces a finished run's by accident, and locks its folder."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from command import refusal, rkmflow, succeed
from rkmflow import InputError
from rkmflow.cli.arguments import quoted
from rkmflow.workflow.folder import RunFolder

RELEASED = Path(__file__).parents[1] / "core/released/folders"


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".rkmflow" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def run(path, task="train", files=("results.json",), text="new", fails=False, **options):
    with RunFolder(path, task, {"text": text}, **options) as folder:
        for name in files:
            folder.file(name).write_text(text)
        if fails:
            raise ZeroDivisionError("on purpose")


def test_a_users_files_survive_and_a_finished_run_stays_whole(tmp_path):
    mine = {"checkpoints/epoch1.npz": b"mine", "weights.csv": b"row,label,weight\n", "notes.txt": b"mine"}
    for name, data in mine.items():
        (tmp_path / "run" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "run" / name).write_bytes(data)
    succeed(tmp_path, "search=none", "solver=cg", "checkpoint_every=0")
    before = contents(tmp_path / "run")
    assert mine.items() <= before.items() and ".hydra/overrides.yaml" in before
    predict = "task=predict", "model_path=run/model.rkm", "hydra.run.dir=run"
    assert "holds the files of a train run" in refusal(tmp_path, *predict)
    assert "overwrite=true" in refusal(tmp_path, "seed=1", "hydra.run.dir=run")
    assert contents(tmp_path / "run") == before


def test_overwriting_waits_for_success_and_drops_stale_files(tmp_path):
    run(tmp_path, files=["results.json", "weights.csv"], text="old")
    os.chmod(tmp_path / "results.json", 0o600)
    before = contents(tmp_path)
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, fails=True, overwrite=True)
    assert contents(tmp_path) == before
    run(tmp_path, overwrite=True)
    assert contents(tmp_path).keys() == {"results.json", "run.json"}
    assert (tmp_path / "results.json").read_text() == "new"
    assert os.name == "nt" or (tmp_path / "results.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["results.json", "run.json", "weights.csv"])
def test_a_users_file_of_a_runs_name_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} was not written by rkmflow"):
        run(tmp_path, files=["weights.csv"], overwrite=True)
    assert (tmp_path / name).read_text() == "mine"


def test_a_second_run_at_once_is_refused(tmp_path):
    with RunFolder(tmp_path / "run", "train"):
        assert "Another run is using" in refusal(tmp_path, "hydra.run.dir=run")
        with pytest.raises(InputError, match="Another run is using"):
            run(tmp_path / "run")


def test_a_failure_is_recorded_and_leaves_the_folder_usable(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, fails=True)
    assert json.loads((tmp_path / "run.json").read_text())["error"] == "ZeroDivisionError: on purpose"
    run(tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["finished"] and record["error"] is None


def test_a_comparison_is_extended_and_a_failed_extension_keeps_its_record(tmp_path):
    run(tmp_path, "compare", ["cells/a.json", "results.json"], "old")
    before = contents(tmp_path)
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, "compare", [], fails=True)
    assert contents(tmp_path) == before
    run(tmp_path, "compare", ["cells/b.json", "results.json"])
    assert {"cells/a.json", "cells/b.json"} < contents(tmp_path).keys()


def test_a_finished_folder_of_the_first_release_stays_whole(tmp_path):
    shutil.copytree(RELEASED / "train", tmp_path / "old")
    before = contents(tmp_path / "old")
    done = rkmflow(tmp_path, "resume=old")
    assert done.returncode == 0 and "has finished" in done.stdout
    for task in ("train", "predict", "compare"):
        with pytest.raises(InputError, match="unchanged"):
            run(tmp_path / "old", task)
    assert contents(tmp_path / "old") == before
    run(tmp_path / "old", overwrite=True)
    assert contents(tmp_path / "old").keys() == {"results.json", "run.json"}


@pytest.mark.parametrize(
    "name", [r"\\server\share\a.csv", "2024_01", "1.10", "007", "true", "1e3", "a b.csv"]
)
def test_paths_arrive_as_typed(name):
    def parsed(argument):
        return OverridesParser.create().parse_override(quoted(argument))

    assert parsed(f"data.path={name}").value() == parsed(f"hydra.run.dir={name}").value() == name
    assert parsed(f"data.path=[{name},b.csv]").value() == [name, "b.csv"]
    assert parsed(f"data.path={name},b.csv").is_sweep_override()
    assert parsed("data.label=2024_01").value() == "2024_01" and parsed("data.label=-1").value() == -1


def test_a_parallel_launcher_gives_a_true_status_and_each_folder_its_error(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    sweep = "-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=sweep", "search=none"
    assert "eta=-1 is not valid" in refusal(tmp_path, *sweep, "model.eta=-1,1")
    failed, fine = (json.loads((tmp_path / f"sweep/{job}/run.json").read_text()) for job in (0, 1))
    assert "eta=-1 is not valid" in failed["error"] and fine["finished"]


def test_a_sweeper_optimises_the_validation_score(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    sweep = "-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=1", "search=none"
    done = rkmflow(tmp_path, *sweep, "hydra.sweep.dir=sweep", "model.lam=interval(0.1,100)")
    assert done.returncode == 0, done.stderr
    best = yaml.safe_load((tmp_path / "sweep/optimization_results.yaml").read_text())["best_value"]
    runs = [json.loads(file.read_text()) for file in tmp_path.glob("sweep/*/results.json")]
    assert best == pytest.approx(max(results["validation_score"] for results in runs))
    assert all(best != results["accuracy"] for results in runs)


def test_help_names_the_options_without_loading_the_models(tmp_path):
    done = rkmflow(tmp_path, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(option in done.stdout for option in ("test_size: 0.3", "n_centres=2000", "splits: 3"))
    assert "rkmflow.cli.usage" in done.stderr and "numpy" not in done.stderr
