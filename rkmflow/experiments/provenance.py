"""What a result was computed with, and the form in which it is kept."""

import math
import platform
from importlib.metadata import version
from typing import Any

import numpy as np

PACKAGES = ("rkmflow", "numpy", "scipy", "scikit-learn", "dask", "hydra-core")

Json = dict[str, Any]


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def json_ready(value: object) -> Any:
    """The value as strict JSON holds it: NaN and infinity become null, and other objects their text."""
    if isinstance(value, np.ndarray | np.generic):
        return json_ready(value.tolist())
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
