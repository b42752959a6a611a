import json
import os
import subprocess
import sys

import numpy as np
import pytest
from omegaconf import OmegaConf

from rkmflow.cli.shipped import shipped_text
from rkmflow.experiments.comparison.contenders import parse_contenders
from rkmflow.experiments.comparison.papers import CREDITS, published
from rkmflow.experiments.comparison.plan import ComparisonPlan
from rkmflow.workflow.comparison.sources import parse_sources

PLUGIN = """
import os
from rkmflow import RKM, hookimpl

class Mine(RKM):
    def learn(self, data):
        open(f"{os.environ['FITTED_IN']}/{os.getpid()}-{os.getppid()}", "w").close()
        super().learn(data)

@hookimpl
def rkmflow_models():
    return {"mine": Mine}
"""


def rkmflow(folder, *arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "rkmflow", *arguments],
        cwd=folder,
        env=os.environ | {"RKMFLOW_DATA": str(folder / "data")} | environment,
        capture_output=True,
        text=True,
    )


def write_table(path, seed):
    y = np.arange(80) % 2
    X = np.random.default_rng(seed).normal(size=(80, 3)) + 3 * y[:, None]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack([X, y]), "%.5g", ",", header="x1,x2,x3,label", comments="")


def results(folder):
    return json.loads((folder / "run" / "results.json").read_text())


def test_own_files_and_plugin_on_worker_processes_then_resume(tmp_path):
    write_table(tmp_path / "a.csv", 0)
    write_table(tmp_path / "b.csv", 1)
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "fits").mkdir()
    environment = {"RKMFLOW_PLUGINS": "mine.py", "FITTED_IN": str(tmp_path / "fits")}
    lists = "compare.models=[mine,tmvrkm]", "compare.datasets=[a.csv,b.csv,absent.csv]"
    options = "model.sigma=2", "compare.splits=1", "cluster=local", "cluster.workers=1", "hydra.run.dir=run"
    done = rkmflow(tmp_path, "task=compare", *lists, *options, **environment)
    assert done.returncode == 0, done.stderr
    assert "absent.csv" in done.stderr and "Wilcoxon" in done.stdout
    first = results(tmp_path)
    assert [cell["accuracy"] > 0.9 and "sigma_factor" not in cell["params"] for cell in first["cells"]] == [
        True
    ] * 4
    [mark] = (tmp_path / "fits").iterdir()
    assert not mark.name.endswith(f"-{os.getpid()}")  # a worker fitted it, not the runner

    done = rkmflow(tmp_path, "resume=run", "cluster=threads", **environment)
    assert "of which 4 are stored" in done.stdout, done.stderr
    assert results(tmp_path)["cells"] == first["cells"] and list((tmp_path / "fits").iterdir()) == [mark]


def test_an_experiment_lists_what_is_missing_and_shows_published_values(tmp_path):
    write_table(tmp_path / "data" / "uci" / "ionosphere.csv", 0)
    only = "compare.only=[RKM,CI-RKM]"
    done = rkmflow(tmp_path, "experiment=cirkm_noise", only, "compare.splits=1", "hydra.run.dir=run")
    assert done.returncode == 0, done.stderr
    found = results(tmp_path)
    assert len(found["missing"]) == 5 and found["config"]["search"]["name"] == "paper"
    assert found["tables"][2]["entries"]["ionosphere"]["CI-RKM"]["published"] == pytest.approx(0.8732)
    page = (tmp_path / "run" / "report.html").read_text()
    assert "paper 87.32" in page and "optimistic" in page and "musk_1.csv" in page
    assert (tmp_path / "run" / "figures" / "noise.pdf").exists()


def test_sensitivity_runs_with_no_data_folder(tmp_path):
    grid = "sensitivity.row_values=[0.1,1]", "sensitivity.column_values=[2,4,8]", "sensitivity.splits=1"
    done = rkmflow(tmp_path, "task=sensitivity", "model=mvrkm", *grid, "hydra.run.dir=run")
    assert done.returncode == 0, done.stderr
    lines = (tmp_path / "run" / "sensitivity.csv").read_text().splitlines()
    assert lines[0] == "dataset,model,eta,sigma,score" and len(lines) == 7
    assert "Heat map of mvrkm on breast_cancer" in (tmp_path / "run" / "report.html").read_text()


def test_a_setting_that_would_be_ignored_is_refused(tmp_path):
    done = rkmflow(tmp_path, "task=compare", "model=svc")
    assert done.returncode == 1 and "compare.models" in done.stderr and "Traceback" not in done.stderr


def experiment(name):
    config = OmegaConf.to_container(OmegaConf.create(shipped_text(f"experiment/{name}")))
    assert config["keep_together"] is False
    own = config["compare"]
    return ComparisonPlan(
        parse_contenders(own["models"]), parse_sources(own["datasets"], own.get("data_options"))
    )


@pytest.mark.parametrize("name", CREDITS)
def test_experiments_cover_their_published_tables(name):
    plan, keys = experiment(name), published(name).accuracies
    distinct = list(dict.fromkeys(key[1] for key in keys if key[1] != "checkerboard_Data"))
    assert [source.title for source in plan.sources] == distinct
    assert [c.title for c in plan.contenders if c.ranked] == list(dict.fromkeys(key[2] for key in keys))
    assert all(source.load.args[1].get("url") is None for source in plan.sources)
    marked = {source.title for source in plan.sources if source.note}
    assert marked == {"congressional_voting"} & {key[1] for key in keys}


def test_an_awa_pair_has_240_images_of_each_class(real_data, monkeypatch):
    monkeypatch.setenv("RKMFLOW_DATA", str(real_data))
    pair = experiment("tmvrkm_awa").sources[1].load("auto")
    assert pair.widths == [2000, 252]
    assert np.unique(pair.labels, return_counts=True)[1].tolist() == [240, 240]
