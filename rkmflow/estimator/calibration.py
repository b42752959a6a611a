"""Moved to ``target``."""

from rkmflow.estimator.target import winners

__all__ = ["winners"]
