"""The data that the checks use, and their few tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import clone

from rkmflow.estimator.bordered import BorderedClassifier
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.model import Model
from rkmflow.estimator.solving.problem import Problem, Weighting
from rkmflow.hookspecs import hookimpl
from rkmflow.kernels.base import Kernel
from rkmflow.registry import plugins
from rkmflow.solvers.system import BorderedSystem


def sample(
    model: Model, n: int = 90, classes: int = 2, noisy: bool = False
) -> tuple[list[np.ndarray], np.ndarray]:
    """Two views of clusters that any model can tell apart, and a target that follows the clusters.

    No value is negative. If ``noisy``, every fifth row has the other cluster's target.
    """
    random = np.random.default_rng(0)
    y = random.permutation(np.arange(n) % (classes + 1) % classes)
    views = [np.abs(2 * np.eye(classes, d)[y] + random.normal(0.5, 0.5, (n, d))) for d in (4, 3)]
    if noisy:
        y[::5] = 1 - y[::5]
    noise = random.normal(0, 0.05, n)
    targets = {
        "numbers": y + noise,
        "counts": np.exp(y + noise),
        "labels": np.column_stack([y == 0, y == classes - 1]),
        "survival": np.column_stack([np.exp(y + noise), np.arange(n) % 7 > 0]),
    }
    return views, targets.get(model.target_kind, y)


def fit_copy(model: Model, views: ViewsLike, y: np.ndarray, weights: Any = None, **params: object) -> Any:
    extra = {} if weights is None else {"sample_weight": weights}
    return clone(model).set_params(**params).fit(views, y, **extra)


def values_of(model: Any, views: ViewsLike) -> np.ndarray:
    """The finest output that the model has: decision values, scores or predictions."""
    method = next(name for name in ("decision_function", "transform", "predict") if hasattr(model, name))
    return getattr(model, method)(views)


def require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def require_close(actual: np.ndarray, expected: np.ndarray, message: str, share: float = 1e-7) -> None:
    assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max(), err_msg=message)


class Probe(BorderedClassifier):
    """The simplest model, in which to try a kernel or a scheme."""

    def systems(self, problem: Problem) -> Iterator[BorderedSystem]:
        yield BorderedSystem(problem.signs(), self.rho)


@contextmanager
def registered(*objects: object) -> Iterator[None]:
    """Model files name their plugins, so anything that is not yet installed is registered for a while."""
    hooks: dict[str, Any] = {}
    for kind, base in {"model": Model, "weighting": Weighting, "kernel": Kernel}.items():
        known = [entry.target for entries in plugins().entries(kind).values() for entry in entries]
        new = {
            f"tested_{type(x).__name__}": type(x)
            for x in objects
            if isinstance(x, base) and type(x) not in known
        }
        hooks[f"rkmflow_{kind}s"] = hookimpl(lambda new=new: new)
    plugins().register(plugin := SimpleNamespace(**hooks), __name__)
    try:
        yield
    finally:
        plugins().unregister(plugin)


@contextmanager
def classes_restored(*objects: object) -> Iterator[None]:
    """Put the objects' classes back as they were.

    A class from a notebook is pickled whole, and unpickling it in the same process overwrites its members.
    """
    kinds = {kind for own in objects for kind in type(own).__mro__}
    before = {kind: dict(vars(kind)) for kind in kinds}
    try:
        yield
    finally:
        for kind, members in before.items():
            for name, member in members.items():
                if vars(kind).get(name) is not member:
                    setattr(kind, name, member)
