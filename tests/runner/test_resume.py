import os
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dense_reference as ref
from command import COMMAND, refusal, rkmflow, succeed

# Stops for good at the eighth checkpoint when HANG is set, so that the signal lands mid-solve.
HANG = """
import itertools, os, pathlib, time
from rkmflow.solvers.checkpoint import Checkpoint

save, count = Checkpoint.step, itertools.count()

def step(self, x, last=False):
    save(self, x, last)
    if self.path and next(count) == 8:
        pathlib.Path("hanging").touch()
        time.sleep(100)

Checkpoint.step = step
"""
ARGUMENTS = "solver=cg data=file data.path=[a.npy,b.npy] data.labels=y.npy model.lam=0.05 search=none"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resume")
    views, y = ref.blobs(2600, widths=(8, 6), spread=0.6)
    for name, array in zip("aby", [*views, y], strict=True):
        np.save(folder / f"{name}.npy", array)
    (folder / "hang.py").write_text(HANG)
    succeed(folder, *ARGUMENTS.split(), run="whole")
    return folder


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_resumes_to_the_same_predictions(folder, name):
    (folder / "hanging").unlink(missing_ok=True)
    process = subprocess.Popen(
        [*COMMAND, *ARGUMENTS.split(), "checkpoint_every=0", f"hydra.run.dir={name}"],
        cwd=folder,
        env=os.environ | {"RKMFLOW_PLUGINS": "hang.py"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (folder / "hanging").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    process.send_signal(getattr(signal, name))
    message = process.communicate()[1]
    assert name == "SIGKILL" or (
        process.returncode == 130 and "resume=" in message and "Traceback" not in message
    )
    assert not (folder / name / "model.rkm").exists()

    done = rkmflow(folder.parent, f"resume={folder / name}", "memory=200MB")
    assert done.returncode == 0 and "Resuming from the checkpoint" in done.stdout, done.stderr
    whole, resumed = (pd.read_csv(folder / run / "predictions.csv") for run in ("whole", name))
    assert (whole.prediction == resumed.prediction).all()
    assert_allclose(resumed.decision, whole.decision, atol=1e-4)
    assert not (folder / name / ".rkmflow/checkpoints").exists()


def test_changed_parameters_or_data_are_refused(folder):
    before = {file: file.read_bytes() for file in (folder / "whole").rglob("*") if file.is_file()}
    assert "model.lam was 0.05 and is now 2" in refusal(folder, "resume=whole", "model.lam=2")
    view = np.load(folder / "a.npy")
    np.save(folder / "a.npy", view + np.eye(*view.shape))
    message = refusal(folder, "resume=whole")
    np.save(folder / "a.npy", view)
    assert "the data has changed" in message
    assert all(file.read_bytes() == content for file, content in before.items())


def test_a_run_from_the_users_own_yaml_resumes(tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/own.yaml").write_text(
        "# @package _global_\ntask: compare\ncompare: {models: [rkm], splits: 1}\n"
    )
    succeed(tmp_path, "search=none", "--config-dir", "mine", "experiment=own")
    done = rkmflow(tmp_path / "mine", "resume=../run")
    assert done.returncode == 0 and "1 are stored" in done.stdout, done.stderr
