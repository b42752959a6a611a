"""Restricted kernel machines on multiview data: plugin-based, exact and out of core.

Everything public is importable from here. Models, such as ``TMvRKM``, come from plugins and are looked up
by class name when first asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rkmflow.errors import (
    BudgetError,
    ClusterError,
    InputError,
    ModelFileError,
    PluginError,
    RKMFlowError,
    StorageError,
)
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.bordered import BorderedClassifier
from rkmflow.estimator.kernel import KernelClassifier
from rkmflow.estimator.problem import Problem, Weighting
from rkmflow.estimator.space import Ladder, Space
from rkmflow.estimator.training import TrainingData
from rkmflow.estimator.views import Views
from rkmflow.hookspecs import hookimpl
from rkmflow.kernels.base import DistanceKernel, Kernel
from rkmflow.modelfile import load
from rkmflow.operator.base import Operator
from rkmflow.parameters import BOOLEAN, NON_NEGATIVE, POSITIVE, Rule, integer, one_of
from rkmflow.registry import plugins
from rkmflow.rows.blocks import ViewSummary, dense
from rkmflow.solvers.checkpoint import checkpoints
from rkmflow.solvers.system import BorderedSystem, KernelSum, Solution, SolveReport

if TYPE_CHECKING:
    from rkmflow.data.dataset import Dataset
    from rkmflow.data.readers import read_dataset
    from rkmflow.estimator.adapter import from_sklearn
    from rkmflow.search.estimator import RKMSearchCV

__version__ = "0.1.0"

__all__ = [
    "BOOLEAN",
    "NON_NEGATIVE",
    "POSITIVE",
    "BorderedClassifier",
    "BorderedSystem",
    "BudgetError",
    "Classifier",
    "ClusterError",
    "Dataset",
    "DistanceKernel",
    "InputError",
    "Kernel",
    "KernelClassifier",
    "KernelSum",
    "Ladder",
    "ModelFileError",
    "Operator",
    "PluginError",
    "Problem",
    "RKMFlowError",
    "RKMSearchCV",
    "Rule",
    "Solution",
    "SolveReport",
    "Space",
    "StorageError",
    "TrainingData",
    "ViewSummary",
    "Views",
    "Weighting",
    "checkpoints",
    "dense",
    "from_sklearn",
    "hookimpl",
    "integer",
    "load",
    "one_of",
    "plugins",
    "read_dataset",
]

_LAZY = {
    "Dataset": "rkmflow.data.dataset",
    "read_dataset": "rkmflow.data.readers",
    "from_sklearn": "rkmflow.estimator.adapter",
    "RKMSearchCV": "rkmflow.search.estimator",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    if name[0].isupper():
        for kind in ("model", "weighting", "kernel"):
            if entry := plugins().find(kind, lambda target: getattr(target, "__name__", None) == name):
                return plugins().get(kind, entry.name)
    raise AttributeError(f"module 'rkmflow' has no attribute {name!r}, and no plugin provides it")
