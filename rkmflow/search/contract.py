"""Which candidates the fast path may score."""

from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.classifier import moves_boundary
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model


def is_just_its_systems(model: Model, data: TrainingData) -> bool:
    """Whether the exact solution of the model's systems on this data is the model."""
    return (
        isinstance(model, BorderedModel)
        and model.fast_search
        and model.solver != "nystrom"
        # A solve that stops early gives another model.
        and model.tol <= BorderedModel.tol
        and model.max_iter >= BorderedModel.max_iter
        and data.present is None
        and not moves_boundary(model, data)
    )
