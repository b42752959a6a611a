"""Restricted kernel machines on multiview data: plugin-based, exact and out of core.

Everything public is importable from here, and is loaded when first asked for. Models, such as ``MvRKM``,
come from plugins and are looked up by class name.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "data.dataset": ["Dataset"],
    "data.readers": ["read_dataset"],
    "errors": [
        "BudgetError",
        "ClusterError",
        "DriftWarning",
        "InputError",
        "ModelFileError",
        "PluginError",
        "RKMFlowError",
        "StorageError",
    ],
    "estimator.adapter": ["from_sklearn"],
    "estimator.bordered": ["BorderedClassifier", "BorderedModel", "BorderedRegressor"],
    "estimator.classifier": ["Classifier"],
    "estimator.clusterer": ["KernelClusterer"],
    "estimator.confidence.held_out": ["HeldOut"],
    "estimator.kernel": ["KernelClassifier", "KernelModel", "KernelRegressor"],
    "estimator.model": ["Model"],
    "estimator.multilabel": ["MultiLabelClassifier"],
    "estimator.solving.problem": ["Problem", "Weighting"],
    "estimator.reweighted": ["ReweightedClassifier", "ReweightedModel", "ReweightedRegressor"],
    "estimator.regressor": ["Regressor"],
    "estimator.space": ["Ladder", "Space"],
    "estimator.survival": ["SurvivalModel"],
    "estimator.target": [
        "ClassTarget",
        "CountTarget",
        "LabelsTarget",
        "NoTarget",
        "NumberTarget",
        "SurvivalTarget",
        "Target",
    ],
    "estimator.inputs.data": ["TrainingData"],
    "estimator.transformer": ["KernelTransformer"],
    "estimator.inputs.views": ["Views"],
    "experiments.prepared": ["PreparedModel"],
    "hookspecs": ["hookimpl"],
    "kernels.base": ["CompositeKernel", "Kernel"],
    "kernels.builtin": ["RBF", "Chi2", "Laplacian", "Linear", "Matern", "Polynomial"],
    "kernels.distance": ["DistanceKernel"],
    "kernels.jit": ["jit"],
    "kernels.precomputed": ["Precomputed"],
    "learning.kernel": ["Learned"],
    "learning.likelihood": ["Bernoulli", "Likelihood"],
    "modelfile": ["load"],
    "operator.base": ["Operator"],
    "parameters": ["BOOLEAN", "NON_NEGATIVE", "POSITIVE", "Rule", "integer", "one_of"],
    "registry": ["plugins"],
    "rows.blocks": ["Block", "Matrix", "ViewSummary", "dense"],
    "search.auto": ["Auto"],
    "search.blend": ["Blend", "BlendRegressor"],
    "search.estimator": ["RKMSearchCV"],
    "solvers.checkpoint": ["checkpoints"],
    "solvers.eigen": ["Eigenproblem"],
    "solvers.system": ["BorderedSystem", "KernelSum", "Solution", "SolveReport"],
    "workflow.comparison.compare": ["compare"],
    "workflow.comparison.result": ["ComparisonResult"],
    "workflow.run": ["Run"],
    "workflow.train": ["train"],
}
"""The public names of each module. ``__init__.pyi`` repeats them for editors and type checkers."""
_MODULES = {name: f"rkmflow.{module}" for module, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    if name == "__all__":  # it lists the models too, so it waits for the plugins
        models = (entries[0].target for entries in __getattr__("plugins")().entries("model").values())
        return sorted({*_MODULES, *(model.__name__ for model in models)})
    if name[:1].isupper():
        registry = __getattr__("plugins")()
        for kind in ("model", "weighting", "kernel"):
            if entry := registry.find(kind, lambda target: getattr(target, "__name__", None) == name):
                return entry.target
    raise AttributeError(f"module 'rkmflow' has no attribute {name!r}, and no plugin provides it")


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
