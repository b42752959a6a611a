import os
from pathlib import Path

import pytest

# Idle threads of BLAS and OpenMP would spin, on the cores that the other test processes need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

REAL_DATA = os.environ.get("RKMFLOW_DATA")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets, for the tests that need one."""
    if not REAL_DATA:
        pytest.skip("set RKMFLOW_DATA to run tests on real data")
    return Path(REAL_DATA).resolve()
