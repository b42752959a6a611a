"""What solvers, models and weighting schemes see of the kernel matrix."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve

from rkmflow.kernels.summed import FLOP
from rkmflow.rows.blocks import spans
from rkmflow.runtime.budget import MATRICES, Budget, memory_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

TileFunction = Callable[[np.ndarray, list[np.ndarray], list[np.ndarray]], np.ndarray]
Reduction = Literal["sum", "max"]
REDUCERS = {"sum": np.add, "max": np.maximum}

Lookup = Callable[[np.ndarray | slice, np.ndarray | slice], np.ndarray]
"""Gives a new array of kernel values, for some rows and columns."""

READ_COST = 0.06
"""Rough nanoseconds of one core to read a byte from main memory."""
STRIP_VALUES = 2**20
"""Values of a tall matrix that one task multiplies."""
UNIT_VECTORS = 256
"""Columns that one product finds, where products are the only way to K's values."""


class Prices(NamedTuple):
    """What a solver needs to know to choose its method. Times are rough nanoseconds of one core."""

    value: float
    """The time to look up one kernel value."""
    row_bytes: float = 0.0
    """The memory that :meth:`Operator.gathered` takes for each row, or 0 if it forms the whole square."""
    latency: float = 0.0
    """The time lost in each step of a solver, to scheduling."""
    here: float = 1.0
    """How many times more expensive a preconditioner's work is, where it leaves threads or a cluster idle."""


class Operator:
    """The summed n x n kernel matrix K of some rows. It need not exist as an array.

    A subclass sets ``n`` and writes :meth:`multiply`. Every other method has a form that uses products
    alone, and is worth writing only to be quicker.

    Examples
    --------
    >>> class Gram(Operator):
    ...     def __init__(self, rows):
    ...         self.rows, self.n = rows, len(rows)
    ...     def multiply(self, vectors):
    ...         return self.rows @ (self.rows.T @ vectors)
    >>> kernel = Gram(np.array([[1.0], [2.0]]))
    >>> kernel @ [1, 1], kernel.diagonal()
    (array([3., 6.]), array([1., 4.]))
    """

    n: int
    exact = True
    """Whether it is the kernel matrix itself, and not an approximation."""
    on_card = False
    """Whether its rows and its preconditioners are on a GPU."""

    def __matmul__(self, vectors: ArrayLike) -> np.ndarray:
        """``K @ vectors``, for shape (n,) or (n, k). Many columns cost little more than one."""
        array = np.asarray(vectors, dtype=np.float64)
        if array.ndim not in (1, 2) or len(array) != self.n:
            raise ValueError(f"Cannot multiply a kernel matrix of {self.n} rows by shape {array.shape}.")
        return self.multiply(array.reshape(self.n, -1)).reshape(array.shape)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        """A new array ``K @ vectors``, for float64 vectors of shape (n, k)."""
        raise NotImplementedError

    def diagonal(self) -> np.ndarray:
        """K_ii, of shape (n,)."""
        pieces = spans(self.n, UNIT_VECTORS)
        return np.concatenate([self._columns(np.arange(self.n)[i])[i].diagonal().copy() for i in pieces])

    def subset(self, rows: np.ndarray) -> "Operator":
        """The operator of ``K[rows][:, rows]``, for an array of row numbers."""
        return _Subset(self, rows)

    def dense(self) -> np.ndarray:
        """K as an array, not to be changed. Refused if it is beyond the memory budget."""
        self.budget.require(8 * self.n**2 / MATRICES, f"A dense kernel matrix of {self.n:,} rows")
        return self._square(np.arange(self.n))

    def reduce(self, function: TileFunction, *per_row: np.ndarray, how: Reduction = "sum") -> np.ndarray:
        """One pass over K for anything that is not a product.

        ``function(tile, left, right)`` gets a tile of K, which it must not change, and the slices of the
        ``per_row`` arrays for the tile's rows and for its columns. It returns one result per tile row.
        The results for each row are combined by ``how``.
        """
        strips = ((i, self._columns(np.arange(self.n)[i]).T) for i in spans(self.n, UNIT_VECTORS))
        return np.concatenate([function(strip, slices(per_row, i), list(per_row)) for i, strip in strips])

    def _columns(self, columns: np.ndarray) -> np.ndarray:
        units = np.zeros((self.n, len(columns)))
        units[columns, np.arange(len(columns))] = 1
        return self.multiply(units)

    def _square(self, rows: np.ndarray) -> np.ndarray:
        square = np.empty((len(rows), len(rows)))
        for i in spans(len(rows), UNIT_VECTORS):
            square[:, i] = self._columns(rows[i])[rows]
        return square

    # The rest serves the solvers.

    @cached_property
    def budget(self) -> Budget:
        """The memory that work on this matrix may use."""
        return Budget(memory_bytes("auto"))

    @property
    def prices(self) -> Prices:
        """What its work costs."""
        return Prices(value=2 * FLOP * self.n)

    @property
    def fingerprint(self) -> np.ndarray:
        """A few numbers that tell this matrix from others of its size, to name a checkpoint by."""
        return np.zeros(0)

    def products_cost(self, count: float, columns: int = 1) -> float:
        """Rough nanoseconds of one core for so many products, after :meth:`cache`."""
        return count * self.n**2 * (8 * READ_COST + 2 * FLOP * columns)

    def cache(self, count: float = 20, columns: int = 1) -> None:
        """Store what makes about ``count`` products quicker."""

    def release(self) -> None:
        """Free what :meth:`cache` stored."""

    def in_float32(self) -> "Operator | None":
        """A twin that is quicker because its values are rounded to single precision, if there is one."""
        return None

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The function's value for each item, on this process's threads."""
        return list(map(function, items))

    def new_array(self) -> np.ndarray:
        """K as an array that the caller may overwrite."""
        return self.dense().copy()

    def gathered(self, rows: np.ndarray) -> Lookup:
        """The values of ``K[rows][:, rows]``, to be looked up many times."""
        square = self._square(rows)
        return lambda left, right: square[left][:, right].copy()

    def multiply_rows(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """``K[rows] @ vectors``"""
        return self.multiply(vectors)[rows]

    def features(self, centres: np.ndarray, whitener: np.ndarray, weights: np.ndarray | None) -> "Features":
        """Phi = ``K[:, centres] @ whitener``. With weights W, fit for inverting Phi Phi' + W^-1."""
        return StoredFeatures(self._columns(centres) @ whitener, self)


class Features:
    """A tall matrix Phi, of shape (n, rank)."""

    n: int
    rank: int

    def forward(self, u: np.ndarray) -> np.ndarray:
        """Phi u"""
        raise NotImplementedError

    def backward(self, vectors: np.ndarray) -> np.ndarray:
        """Phi' vectors"""
        raise NotImplementedError

    def through(self, factor: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Phi (LL')^-1 Phi' vectors, for a lower Cholesky factor L."""
        return self.forward(cho_solve((factor, True), self.backward(vectors), check_finite=False))

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """Phi' diag(weights) Phi"""
        raise NotImplementedError

    def array(self) -> np.ndarray:
        """Phi itself."""
        raise NotImplementedError


class StoredFeatures(Features):
    """Phi in this process's memory, multiplied on the threads of the operator that it belongs to."""

    def __init__(self, values: np.ndarray, operator: Operator) -> None:
        self.values = values
        self._each = operator.each
        self.n, self.rank = values.shape
        self._strips = spans(self.n, max(256, STRIP_VALUES // self.rank))
        # Each group of strips sums a square of its own. Their number follows the budget, and not the threads.
        self._most_squares = int(np.clip(operator.budget.matrices // (64 * self.rank**2), 4, 16))

    def forward(self, u: np.ndarray) -> np.ndarray:
        return np.concatenate(self._each(lambda i: self.values[i] @ u, self._strips))

    def backward(self, vectors: np.ndarray) -> np.ndarray:
        return np.sum(self._each(lambda i: vectors[i].T @ self.values[i], self._strips), axis=0).T

    def gram(self, weights: np.ndarray) -> np.ndarray:
        groups = min(len(self._strips), self._most_squares)

        def own(strips: list[slice]) -> np.ndarray:
            total = np.zeros((self.rank, self.rank))
            for i in strips:
                scaled = self.values[i] * np.sqrt(weights[i])[:, None]
                total += scaled.T @ scaled
            return total

        return np.sum(self._each(own, [self._strips[start::groups] for start in range(groups)]), axis=0)

    def array(self) -> np.ndarray:
        return self.values


def slices(arrays: Sequence[np.ndarray], rows: slice) -> list[np.ndarray]:
    return [array[rows] for array in arrays]


class _Subset(Operator):
    def __init__(self, whole: Operator, rows: np.ndarray) -> None:
        self.whole = whole
        self.rows = rows
        self.n = len(rows)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.whole.n, vectors.shape[1]))
        np.add.at(padded, self.rows, vectors)
        return self.whole.multiply(padded)[self.rows]

    def diagonal(self) -> np.ndarray:
        return self.whole.diagonal()[self.rows]


class DenseOperator(Operator):
    """A kernel matrix that is already in memory."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.n = len(matrix)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self.matrix @ vectors

    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal()

    def subset(self, rows: np.ndarray) -> "DenseOperator":
        return DenseOperator(self._square(rows))

    def dense(self) -> np.ndarray:
        return self.matrix

    def _columns(self, columns: np.ndarray) -> np.ndarray:
        return self.matrix[columns].T

    def _square(self, rows: np.ndarray) -> np.ndarray:
        return self.matrix[rows].take(rows, axis=1)
