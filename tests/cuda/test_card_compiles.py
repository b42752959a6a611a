"""The interpreter accepts code that the compiler does not, so the programs are compiled too."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("capability", [80, 90])
def test_every_program_compiles(capability, tmp_path):
    command = [sys.executable, Path(__file__).with_name("compile_programs.py"), str(capability)]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names, dtypes, sizes = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert names == ("fill", "multiply", "fill", "multiply", "multiply", "multiply")
    assert set(dtypes) == {"torch.float32", "torch.float64"} and min(map(int, sizes)) > 1000
