"""What this process has installed. Every node of a cluster is asked for it before any work."""

import hashlib
import sys
from importlib.metadata import version
from pathlib import Path

MUST_MATCH = ("Python", "rkmflow", "dask")
"""Tasks are pickled code and objects of these, which another version may misread or fail to run."""


def _build() -> str:
    """A digest of the source, since checkouts that differ may carry one version number."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        digest.update(file.read_text(encoding="utf-8").encode())  # as text, so that line endings do not count
    return digest.hexdigest()[:8]


VERSIONS = {
    "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
    "rkmflow": f"{sys.modules['rkmflow'].__version__} (build {_build()})",
    **{package: version(package) for package in ("dask", "numpy", "scipy", "scikit-learn")},
}
