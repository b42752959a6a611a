"""The checks of a weighting scheme and of a kernel, each inside the simplest model."""

import copy
import dataclasses
from typing import Any

import numpy as np
from sklearn.base import clone

from rkmflow.kernels.base import Kernel
from rkmflow.operator.base import DenseOperator
from rkmflow.testing.samples import require, require_close, sample


def weights_are_valid(model: Any) -> None:
    for classes in (2, 3):
        views, y = sample(model, classes=classes)
        y[::9] = (y[::9] + 1) % classes
        probe = clone(model)
        probe.fit_kernel(data := probe.read_training(views, y, 1 + np.arange(len(y)) % 3))
        blocked = probe.problem(data)
        whole = dataclasses.replace(blocked, kernel=DenseOperator(blocked.kernel.dense().copy()))
        arrays = [whole.kernel.dense(), whole.labels, whole.weights, whole.sample_weight]
        before = copy.deepcopy(arrays)
        weights = whole.weighted([model.weighting])  # refuses a wrong shape and negative or missing values
        require(all(map(np.array_equal, arrays, before)), "the scheme changed the problem's arrays")
        require_close(
            blocked.weighted([model.weighting]),
            weights,
            "tiles and the whole matrix give other weights",
            1e-3,
        )


def _adapted(model: Any) -> tuple[Kernel, np.ndarray]:
    views, y = sample(model)
    return model.summed_kernel(clone(model).read_training(views[0], y)).kernels[0], views[0]


def is_positive_semidefinite(model: Any) -> None:
    kernel, X = _adapted(model)
    K = kernel.tile(kernel.prepare(X), kernel.prepare(X.copy()))
    require_close(K.T, K, "the kernel is not symmetric")
    values = np.linalg.eigvalsh(K)
    require(values[0] >= -1e-7 * values[-1], f"the kernel matrix has the eigenvalue {values[0]:.3g}")


def tiles_fit_together(model: Any) -> None:
    kernel, X = _adapted(model)
    K = kernel.tile(rows := kernel.prepare(X), rows).copy()
    piece = kernel.tile(kernel.prepare(X[:7]), kernel.prepare(X[20:50]))
    require_close(piece, K[:7, 20:50], "a value depends on the other rows of its tile")
    require_close(kernel.diagonal(rows), K.diagonal(), "diagonal disagrees with tile")
    kernel.sigma *= 2
    moved = not np.allclose(kernel.tile(kernel.prepare(X), kernel.prepare(X)), K)
    require(moved == kernel.has_width, f"has_width should be {moved}")
