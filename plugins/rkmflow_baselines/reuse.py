"""Work that consecutive candidates of a search have in common is done once."""

import pickle
import threading
from collections.abc import Callable, Collection
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from dask.base import tokenize

from rkmflow import Classifier, KernelClassifier, TrainingData

T = TypeVar("T")
KERNEL_PARAMETERS = ("kernel", "sigma", "sigma_factor", "degree", "coef0", "kernel_params", "view_weights")

_thread = threading.local()


def reused(
    step: str, model: Classifier, data: TrainingData, apart_from: Collection[str], make: Callable[[], T]
) -> T:
    """``make()``, or its last result if only the parameters in ``apart_from`` have changed since.

    A thread keeps one result per step, for one set of rows, and only as long as those rows live.
    """
    parameters = {name: value for name, value in vars(model).items() if not name.endswith("_")}
    settings = [(name, _comparable(value)) for name, value in parameters.items() if name not in apart_from]
    key = type(model), pickle.dumps((settings, data.seed, data.labels, data.weights, data.sample_weight))
    kept = vars(_thread).setdefault("kept", WeakKeyDictionary())
    if data.rows not in kept:
        kept.clear()
    steps = kept.setdefault(data.rows, {})
    if step not in steps or steps[step][0] != key:
        steps.pop(step, None)  # the old result goes before the new one is made
        steps[step] = key, make()
    return steps[step][1]


def _comparable(value: object) -> object:
    return value if isinstance(value, str | float | int | None) else tokenize(value)


def kernel_and_weights(
    model: KernelClassifier, data: TrainingData, apart_from: Collection[str]
) -> np.ndarray:
    """Fit the model's kernel and return each row's weight after its schemes."""

    def make() -> tuple[Any, np.ndarray, Any]:
        model.fit_kernel(data)
        return model.kernel_, model.row_weights(model.problem(data)), model.row_weights_

    model.kernel_, weights, model.row_weights_ = reused("weights", model, data, apart_from, make)
    return weights
