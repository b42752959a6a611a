"""The former home of :class:`Classifier`."""

from rkmflow.estimator.classifier import Classifier

__all__ = ["Classifier"]
