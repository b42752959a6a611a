"""Weighting schemes, for any model that takes weights."""

from rkmflow import Weighting, hookimpl
from rkmflow_weighting.balanced import ClassBalanced
from rkmflow_weighting.class_informed import ClassInformed
from rkmflow_weighting.fuzzy import IntuitionisticFuzzy
from rkmflow_weighting.robust import Robust

__all__ = ["ClassBalanced", "ClassInformed", "IntuitionisticFuzzy", "Robust"]


@hookimpl
def rkmflow_weightings() -> dict[str, type[Weighting]]:
    return {
        "class_informed": ClassInformed,
        "intuitionistic_fuzzy": IntuitionisticFuzzy,
        "class_balanced": ClassBalanced,
        "robust": Robust,
    }
