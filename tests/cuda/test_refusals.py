"""Without a card or without the extra, device="cuda" is refused before any work."""

import subprocess
import sys

import pytest

import rkmflow
from rkmflow import InputError, MvRKM
from rkmflow.runtime import device

ROWS, LABELS = [[0.0], [1.0], [8.0], [9.0]], [0, 0, 1, 1]


def test_a_missing_extra_is_refused_before_the_data_is_read(monkeypatch):
    monkeypatch.setattr(device, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'rkmflow\[cuda\]', or use device='cpu'"):
        MvRKM(device="cuda").fit(ROWS, LABELS)
    with pytest.raises(InputError, match=r"rkmflow\[cuda\]"):
        rkmflow.train("no such file.csv", device="cuda")
    with pytest.raises(InputError, match="device='gpu' is not valid"):
        MvRKM(device="gpu").fit(ROWS, LABELS)


@pytest.mark.parametrize(
    ("models", "params"),
    [
        (["logistic", "mvrkm"], {"device": "cuda"}),
        ([MvRKM(device="cuda")], None),
        (["blend"], {"device": "cuda"}),
    ],
)
def test_a_comparison_is_refused_before_it_reads_or_writes(models, params, tmp_path, monkeypatch):
    monkeypatch.setattr(device, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"^device='cuda' cannot be used"):
        rkmflow.compare(models, ["no such file.csv"], params=params, folder=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("task", ["train", "compare"])
def test_the_command_names_the_remedy(task, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    command = [sys.executable, "-m", "rkmflow", "device=cuda", f"task={task}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "device=cuda cannot be used" in done.stderr and "use device=cpu" in done.stderr


def test_a_fit_on_the_processor_imports_neither_library():
    fit = f"import sys, rkmflow; rkmflow.MvRKM().fit({ROWS}, {LABELS}).predict({ROWS})"
    subprocess.run(
        [sys.executable, "-c", f"{fit}; assert not {{'torch', 'triton'}} & set(sys.modules)"], check=True
    )
