"""The class of predictions for each kind of target."""

from rkmflow.estimator.model import Model
from rkmflow.experiments.scores.classes import ClassPredictions
from rkmflow.experiments.scores.labels import LabelPredictions
from rkmflow.experiments.scores.numbers import CountPredictions, NumberPredictions
from rkmflow.experiments.scores.predictions import Predictions
from rkmflow.experiments.scores.survival import SurvivalPredictions
from rkmflow.rows.blocks import Block

_CLASSES: list[type[Predictions]] = [
    ClassPredictions,
    NumberPredictions,
    CountPredictions,
    LabelPredictions,
    SurvivalPredictions,
]
KINDS = {predictions.target.kind: predictions for predictions in _CLASSES}


def predictions_class(model: Model) -> type[Predictions]:
    """The class that holds and scores this supervised model's predictions."""
    return KINDS[model.target_kind]


def predict_all(model: Model, views: Block) -> Predictions:
    """Everything that a supervised model can say of these preprocessed rows, from one pass."""
    return predictions_class(model).of(model, views)
