"""The examples as a user meets them. examples/check.sh does the same with a real install and workers."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rkmflow.testing import verify

EXAMPLES = Path(__file__).parents[2] / "examples"
PACKAGE = EXAMPLES / "rkmflow-example"


@pytest.fixture
def run(tmp_path):
    """The command line, with the example package laid out as pip would, but with no download."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    shutil.copytree(PACKAGE / "src", site := tmp_path / "site")
    (info := site / "rkmflow_example-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    points = "".join(f"{name} = {module}\n" for name, module in project["entry-points"]["rkmflow"].items())
    (info / "entry_points.txt").write_text(f"[rkmflow]\n{points}")

    def command(arguments, *files):
        environment = os.environ | {
            "PYTHONPATH": str(site),
            "RKMFLOW_PLUGINS": os.pathsep.join(map(str, files)),
        }
        line = [sys.executable, "-m", "rkmflow", *arguments.split()]
        return subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return command


def test_the_example_package_conforms(monkeypatch):
    monkeypatch.syspath_prepend(PACKAGE / "src")
    from rkmflow_example import Agreement, Cauchy, PairwiseRKM

    verify(PairwiseRKM, Agreement, Cauchy)


def test_the_tutorial_shows_the_example_code_as_it_is():
    tutorial = (EXAMPLES.parent / "docs/guide/plugins.md").read_text()
    for name in ("model", "weighting", "kernel"):
        source = (PACKAGE / "src" / "rkmflow_example" / f"{name}.py").read_text()
        assert source[source.index("\nclass ") :] in tutorial


def test_the_package_runs_with_no_yaml_beside_a_broken_plugin(run, tmp_path):
    (tmp_path / "broken.py").write_text("import not_installed")
    arguments = (
        "model=pairwise model.kernel=cauchy weighting=agreement weighting.floor=0.2 data=breast_cancer"
    )
    done = run(f"{arguments} search=none hydra.run.dir=run", "broken.py")
    assert done.returncode == 0, done.stderr
    assert "broken.py" in done.stdout + done.stderr
    assert json.loads((tmp_path / "run" / "results.json").read_text())["accuracy"] > 0.9
    rows = (tmp_path / "run" / "weights.csv").read_text().splitlines()[1:]
    assert 0.2 <= min(float(row.split(",")[-1]) for row in rows) < 0.5


def test_the_list_shows_origins_parameters_clashes_and_failures(run, tmp_path):
    (tmp_path / "broken.py").write_text("import not_installed")
    source = (EXAMPLES / "forest_plugin.py").read_text()
    (tmp_path / "rival.py").write_text(source.replace('"forest"', '"pairwise"'))
    text = run("task=list", EXAMPLES / "forest_plugin.py", "broken.py", "rival.py").stdout
    for expected in (
        "svm2k  from rkmflow (rkmflow_baselines)",
        "cauchy  from rkmflow-example (rkmflow_example)",
        "digits  from rkmflow",
        f"forest  from {EXAMPLES / 'forest_plugin.py'}",
        "n_estimators=50",
        "floor=0.01",
        f"'pairwise' is claimed by rkmflow-example (rkmflow_example) and {tmp_path / 'rival.py'}",
        "broken.py: ModuleNotFoundError: No module named 'not_installed'",
    ):
        assert expected in text
