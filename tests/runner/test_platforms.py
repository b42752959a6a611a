"""Other machines: Numba's cache and settings, Windows code pages, and disks without locks."""

import errno
import importlib.util
import os
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
from numba.core import codegen

from command import rkmflow
from rkmflow import InputError, jit
from rkmflow.workflow.folder import RunFolder


@pytest.fixture
def run_anew(tmp_path, monkeypatch):
    """Compile and run a small loop as a new process would, and say whether its code came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loops.py").write_text("def double(x):\n    return 2 * x\n")
    spec = importlib.util.spec_from_file_location("loops", tmp_path / "loops.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "loops", module)
    spec.loader.exec_module(module)

    def run():
        double = jit(module.double)
        assert double(21) == 42
        return bool(double.stats.cache_hits)

    return run


@pytest.mark.parametrize(
    "damage", [lambda code: b"", lambda code: code[:900], lambda code: code[:900] + b"?" * 9 + code[909:]]
)
def test_a_damaged_cache_is_replaced(run_anew, tmp_path, damage):
    assert (run_anew(), run_anew()) == (False, True)
    [file] = tmp_path.glob("cache/*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert (run_anew(), run_anew()) == (False, True)


def test_a_full_disk_only_costs_the_cache(run_anew, monkeypatch):
    def full(_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "fsync", full)
    assert (run_anew(), run_anew()) == (False, False)


def test_each_processor_has_its_own_files_and_never_loads_anothers(run_anew, tmp_path, monkeypatch):
    run_anew()
    [own] = tmp_path.glob("cache/*/*")
    monkeypatch.setattr(codegen.JITCPUCodegen, "magic_tuple", lambda self: ("triple", "other", "+sse2"))
    assert (run_anew(), run_anew()) == (False, True)
    [other] = set(tmp_path.glob("cache/*/*")) - {own}
    other.write_bytes(own.read_bytes())
    assert not run_anew()


WITHOUT_JIT = """
import numpy as np
from rkmflow import RKMRegressor

X = np.random.default_rng(0).normal(size=(900, 6))
y = X[:, 0] + np.sin(X[:, 1])
assert RKMRegressor(intervals=False, solver="cg").fit(X, y).score(X, y) > 0.95
assert RKMRegressor(intervals=False, kernel="learned").fit(X[:600], y[:600]).score(X, y) > 0.95
"""


def test_fits_run_with_numba_switched_off():
    subprocess.run(
        [sys.executable, "-c", WITHOUT_JIT], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )


def test_output_in_a_code_page_that_lacks_the_columns_letters(tmp_path):
    values = np.random.default_rng(0).normal(size=60)
    table = pd.DataFrame({"IL-1\N{GREEK SMALL LETTER BETA}": values, "label": values > 0})
    table.to_csv(tmp_path / "t.csv", index=False)
    options = "data=file", "data.path=t.csv", "search=none", "hydra.run.dir=run"
    done = rkmflow(tmp_path, *options, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (0, "") and r"IL-1\u03b2" in done.stdout


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
@pytest.mark.filterwarnings("ignore:.*flock")
def test_a_disk_without_locks_still_takes_one_run_at_a_time(tmp_path, monkeypatch, code):
    def no_locks(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    for _ in range(2):
        with RunFolder(tmp_path, "train"), pytest.raises(InputError, match="Another run is using"):
            RunFolder(tmp_path, "train").__enter__()


def test_a_star_import_has_the_models():
    names = {}
    exec("from rkmflow import *", names)
    assert {"train", "MvRKM", "RKMRegressor", "Forest"} <= names.keys()
