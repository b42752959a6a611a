"""What a model is asked to predict: one :class:`Target` for each kind of outcome."""

from rkmflow.estimator.target.base import NoTarget, Target, is_supervised
from rkmflow.estimator.target.classes import ClassTarget, winners
from rkmflow.estimator.target.counts import CountTarget
from rkmflow.estimator.target.labels import LabelsTarget
from rkmflow.estimator.target.numbers import NumberTarget
from rkmflow.estimator.target.survival import SurvivalTarget

__all__ = [
    "ClassTarget",
    "CountTarget",
    "LabelsTarget",
    "NoTarget",
    "NumberTarget",
    "SurvivalTarget",
    "Target",
    "is_supervised",
    "winners",
]
