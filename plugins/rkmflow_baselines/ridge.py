"""Weighted ridge regression on features that are made block by block."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from rkmflow import Block, InputError, Matrix, TrainingData

Features = Callable[[Matrix], np.ndarray]
USE_RKM = "use RKM (model=rkm), which works within any budget"


def _scaled(
    features: Features, classes: int, views: Block, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    root = np.sqrt(weights)[:, None]
    return features(views[0]) * root, (labels[:, None] == np.arange(classes)) * root


def _moments(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    U, targets = _scaled(*arguments)
    return U.T @ U, U.T @ targets


class Ridge:
    """minimise |beta|^2 / 2 + C/2 sum_i w_i |z_i'beta - onehot(y_i)|^2, for any C after one pass.

    With U = W^1/2 Z it keeps U'U, which does not grow with the rows, or UU' if that is smaller.
    """

    def __init__(self, data: TrainingData, weights: np.ndarray, features: Features, columns: int) -> None:
        n, tall = len(data), columns <= len(data)
        needed = 48.0 * columns**2 if tall else 8.0 * n * (2 * columns + 3 * n)
        needed += 32.0 * (columns if tall else n) * data.n_classes
        what = f"A network with {columns:,} features and {data.n_classes} classes"
        data.require_memory(needed, what, USE_RKM)
        step = partial(_moments if tall else _scaled, features, data.n_classes)
        blocks = data.map_blocks(step, data.labels, weights, columns=columns + data.n_classes)
        self.U = None
        if tall:
            self.gram, self.targets = np.zeros((columns, columns)), np.zeros((columns, data.n_classes))
            for gram, targets in blocks:
                self.gram += gram
                self.targets += targets
        else:
            self.U, self.targets = map(np.vstack, zip(*blocks, strict=True))
            self.gram = self.U @ self.U.T
        if not np.isfinite(self.gram).all():
            raise InputError("X has values too large to square. Standardise it.")

    def solve(self, C: float) -> np.ndarray:
        matrix = self.gram.copy()
        matrix.flat[:: len(matrix) + 1] += 1 / C
        _, solution, failed = linalg.lapack.dposv(matrix.T, self.targets, lower=True, overwrite_a=True)
        if failed:  # 1 / C is lost in rounding, so leave out the directions that the data does not fix
            values, vectors = linalg.eigh(self.gram)
            vectors = vectors[:, (clear := values > 1e-14 * values[-1])]
            solution = vectors / (values[clear] + 1 / C) @ (vectors.T @ self.targets)
        return solution if self.U is None else self.U.T @ solution
