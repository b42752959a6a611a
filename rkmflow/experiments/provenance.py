"""What a result was computed with."""

import platform
from importlib.metadata import version

PACKAGES = ("rkmflow", "numpy", "scipy", "scikit-learn", "dask", "hydra-core")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
