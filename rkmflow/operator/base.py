"""What solvers, models and weighting schemes see of the kernel matrix."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

TileFunction = Callable[[np.ndarray, list[np.ndarray], list[np.ndarray]], np.ndarray]
Reduction = Literal["sum", "max"]
REDUCERS = {"sum": np.add, "max": np.maximum}


class Operator:
    """The summed n x n kernel matrix K of some rows. It need not exist as an array."""

    n: int

    def __matmul__(self, vectors: Any) -> np.ndarray:
        """``K @ vectors``, for shape (n,) or (n, k). Many columns cost little more than one."""
        array = np.asarray(vectors, dtype=np.float64)
        if array.ndim not in (1, 2) or len(array) != self.n:
            raise ValueError(f"Cannot multiply a kernel matrix of {self.n} rows by shape {array.shape}.")
        return self.multiply(array.reshape(self.n, -1)).reshape(array.shape)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def diagonal(self) -> np.ndarray:
        """K_ii, of shape (n,)."""
        raise NotImplementedError

    def subset(self, rows: np.ndarray) -> "Operator":
        """The operator of ``K[rows][:, rows]``, for an array of row numbers."""
        raise NotImplementedError

    def dense(self) -> np.ndarray:
        """K as an array, not to be changed. Refused if it is beyond the memory budget."""
        raise NotImplementedError

    def reduce(self, function: TileFunction, *per_row: np.ndarray, how: Reduction = "sum") -> np.ndarray:
        """One pass over K for anything that is not a product.

        ``function(tile, left, right)`` gets a tile of K, which it must not change, and the slices of the
        ``per_row`` arrays for the tile's rows and for its columns. It returns one result per tile row.
        The results for each row are combined by ``how``.
        """
        raise NotImplementedError


def slices(arrays: Sequence[np.ndarray], rows: slice) -> list[np.ndarray]:
    return [array[rows] for array in arrays]


class DenseOperator(Operator):
    """A kernel matrix that is already in memory."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.n = matrix, len(matrix)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self.matrix @ vectors

    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal()

    def subset(self, rows: np.ndarray) -> "DenseOperator":
        return DenseOperator(self.matrix[rows].take(rows, axis=1))

    def dense(self) -> np.ndarray:
        return self.matrix

    def reduce(self, function: TileFunction, *per_row: np.ndarray, how: Reduction = "sum") -> np.ndarray:
        strips = (slice(start, start + 256) for start in range(0, self.n, 256))
        return np.concatenate([function(self.matrix[i], slices(per_row, i), list(per_row)) for i in strips])
