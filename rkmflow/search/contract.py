"""Which models the fast path may score: those whose fit is known to be stating systems and solving them."""

import inspect
from functools import cache

from rkmflow.estimator.bordered import BorderedClassifier, BorderedModel, BorderedRegressor
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model

CALLED = {"systems", "margins", "vote", "schemes", "rho"}
"""The members that the fast path calls on each candidate, just as a fit does."""
DESCRIPTIVE = {"search_space", "smoothness", "rho_decides", "system_sizes", "hidden_features", "arrays_held"}
"""The members that no prediction depends on."""


def framework_base(model: BorderedModel) -> type[BorderedModel]:
    return BorderedClassifier if isinstance(model, Classifier) else BorderedRegressor


@cache
def _keeps_to_the_contract(kind: type[BorderedModel], base: type[BorderedModel]) -> bool:
    """Every other method or property must be the framework's own, whichever it is and whoever replaces it."""
    for name in set(dir(base)) - CALLED - DESCRIPTIVE:
        member = inspect.getattr_static(base, name)
        is_behaviour = inspect.isfunction(member) or isinstance(member, property | classmethod | staticmethod)
        if is_behaviour and not name.startswith("__") and inspect.getattr_static(kind, name) is not member:
            return False
    return True


def moves_boundary(model: Model, data: TrainingData) -> bool:
    """Whether the model's calibration can change its predictions."""
    return isinstance(model, Classifier) and data.n_classes == 2 and model.moves_boundary()


def is_just_its_systems(model: Model, data: TrainingData) -> bool:
    """Whether the exact solution of the model's systems on this data is the model."""
    return (
        isinstance(model, BorderedClassifier | BorderedRegressor)
        and _keeps_to_the_contract(type(model), framework_base(model))  # type: ignore[arg-type]
        and model.solver != "nystrom"
        # A solve that stops early gives another model.
        and model.tol <= BorderedModel.tol
        and model.max_iter >= BorderedModel.max_iter
        and data.present is None
        and not moves_boundary(model, data)
    )
