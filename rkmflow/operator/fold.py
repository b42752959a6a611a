"""The kernel matrix of one fold of a search, which is small enough to be dense."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from rkmflow.kernels.distance import DistanceKernel
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import DenseOperator
from rkmflow.rows.blocks import Block, cut, spans
from rkmflow.rows.folds import Fold

STRIP_ROWS = 64


def view_distances(block: Block, view: int, kernel: DistanceKernel) -> np.ndarray:
    """The distances among one view's rows. They use no label and no width, so every fold can share them."""
    rows = kernel.prepare(block[view].astype(np.float64, copy=False))
    return kernel.distances(rows, rows)


class FoldOperator(DenseOperator):
    """K among the training rows, with the values between the test rows and them.

    It caches its products, since a search's candidates mostly ask for the same ones.
    """

    def __init__(self, matrix: np.ndarray, tested: np.ndarray) -> None:
        super().__init__(matrix)
        self.tested = tested
        self._products: dict[bytes, np.ndarray] = {}

    @classmethod
    def of(cls, kernel: SummedKernel, block: Block, fold: Fold, distances: Sequence[np.ndarray] = ()) -> Self:
        """From all the rows, or from each view's :func:`view_distances` if they are known."""
        train, test = fold
        if not distances:
            prepared = kernel.prepare(cut(block, train))
            return cls(kernel.matrix(prepared), kernel.matrix(kernel.prepare(cut(block, test)), prepared))
        rows = np.concatenate(fold)
        values = np.zeros((len(rows), len(train)))
        for strip in spans(len(rows), STRIP_ROWS):
            for view, weight, own in kernel.terms:
                assert isinstance(own, DistanceKernel)
                values[strip] += weight * own.from_distances(distances[view][rows[strip]].take(train, axis=1))
        return cls(values[: len(train)], values[len(train) :])

    @property
    def overflows(self) -> bool:
        return not (np.isfinite(self.diagonal()).all() and np.isfinite(self.tested).all())

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        key = vectors.tobytes()
        if key not in self._products:
            self._products[key] = self.matrix @ vectors
        return self._products[key].copy()

    def subset(self, rows: np.ndarray) -> "FoldOperator":
        return FoldOperator(self._square(rows), self.tested.take(rows, axis=1))

    def predict(self, coefficients: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """``k(x)' coefficients`` at the test rows, for coefficients of some training rows or of all."""
        return (self.tested if rows is None else self.tested.take(rows, axis=1)) @ coefficients
