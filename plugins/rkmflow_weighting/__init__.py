"""Weighting schemes, for any model that takes weights."""

from rkmflow import Weighting, hookimpl
from rkmflow_weighting.class_informed import ClassInformed

__all__ = ["ClassInformed"]


@hookimpl
def rkmflow_weightings() -> dict[str, type[Weighting]]:
    return {"class_informed": ClassInformed}
