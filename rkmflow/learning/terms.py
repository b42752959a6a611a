"""The terms of a learned kernel. Each is a column map, a distance and a profile.

The same objects serve the learning, which changes their scales at every step, and the fitted model.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from rkmflow.kernels.builtin import Laplacian, Linear, Matern
from rkmflow.kernels.distance import DistanceKernel, SquaredDistance
from rkmflow.kernels.summed import SummedKernel
from rkmflow.learning.columns import ColumnMap, RankColumns, column_variances, scale_columns, with_values
from rkmflow.learning.pairs import weighted_signs
from rkmflow.rows.blocks import Matrix, dense, spans


def mix(rows: Matrix, columns: np.ndarray, mixing: np.ndarray) -> Matrix:
    """The rows with some columns replaced by ``rows[:, columns] @ mixing``. Dense rows change in place."""
    if not len(columns):
        return rows
    if not sparse.issparse(rows):
        rows[:, columns] = rows[:, columns] @ mixing
        return rows
    places = np.repeat(columns, len(columns)), np.tile(columns, len(columns))
    change = mixing - np.eye(len(columns))
    added = rows @ sparse.csr_array((change.ravel(), places), shape=(rows.shape[1],) * 2)
    return rows + added.sorted_indices()


@dataclass(eq=False)
class Inputs:
    """The columns of a view that a term reads.

    Attributes
    ----------
    numbers : ndarray or None
        The positions of the numbers and indicators. None if the view holds nothing else.
    categories : ndarray
        The positions of the category codes.
    first_levels : ndarray
        The levels of all the categories are numbered in one run. Each category's start here.
    densify : bool
        Whether the numbers are taken out of sparse rows as a dense array.
    """

    numbers: np.ndarray | None
    categories: np.ndarray
    first_levels: np.ndarray
    densify: bool
    record: ClassVar[tuple[str, ...]] = ()

    def read_numbers(self, rows: Matrix) -> Matrix:
        numbers = rows if self.numbers is None else rows[:, self.numbers]
        return dense(numbers) if self.densify else numbers

    def read_levels(self, rows: Matrix) -> np.ndarray:
        """Shape (rows, categories): the number of each cell's level."""
        if not len(self.categories):
            return np.empty((rows.shape[0], 0), np.intp)
        return dense(rows[:, self.categories]).astype(np.intp) + self.first_levels


@dataclass(eq=False)
class DistanceTerm(DistanceKernel):
    """A profile of the distance between points z = (scales * column_map(x)) M, with their categories.

    M is ``mixing`` on the ``mixed_columns``, and the identity on the others. Where two rows have different
    levels of a category, both ``level_costs`` add to their distance.
    """

    inputs: Inputs
    column_map: ColumnMap
    scales: np.ndarray
    mixed_columns: np.ndarray
    mixing: np.ndarray
    level_costs: np.ndarray
    record = ()
    power: ClassVar[int]
    """The distance grows as this power of the scales."""

    @property
    def categories(self) -> int:  # type: ignore[override]
        return len(self.inputs.categories)

    def read(self, rows: Matrix) -> tuple[Matrix, np.ndarray]:
        """The rows' mapped numbers, and their levels. Nothing in them is learned."""
        return self.column_map.apply(self.inputs.read_numbers(rows)), self.inputs.read_levels(rows)

    def scaled(self, numbers: Matrix) -> Matrix:
        return scale_columns(numbers, self.scales.astype(numbers.dtype))

    def points(self, numbers: Matrix, levels: np.ndarray) -> Matrix:
        """The prepared rows, from what :meth:`read` gave."""
        points = mix(self.scaled(numbers), self.mixed_columns, self.mixing.astype(numbers.dtype))
        if not self.categories:
            return points
        pairs = np.stack([levels, self.level_costs[levels]], axis=2).reshape(len(levels), -1)
        return np.hstack([points, pairs], dtype=points.dtype)

    def prepare(self, rows: Matrix) -> Matrix:
        return self.points(*self.read(rows))

    def prepared_size(self, entries: float, is_sparse: bool) -> tuple[float, bool]:
        if is_sparse and not self.inputs.densify:
            return entries, True
        return len(self.scales) + 2 * self.categories, False

    def mean_distance(self, numbers: Matrix) -> float:
        """The mean distance between two rows of these numbers."""
        raise NotImplementedError

    def values_and_slopes(self, points: Matrix, small: bool) -> tuple[np.ndarray, np.ndarray]:
        """The kernel matrix of the points at sigma = 1, and its derivative by each distance.

        Those of a ``small`` table are found without Numba.
        """
        raise NotImplementedError

    def point_gradients(self, points: Matrix, by_distance: np.ndarray, small: bool) -> Matrix:
        """A loss's gradient by the points' numbers, from its gradient by their distances."""
        raise NotImplementedError


def _batch_matrix(kernel: DistanceKernel, points: Matrix, small: bool) -> np.ndarray:
    """The kernel's values among prepared rows, in their precision."""
    if small or sparse.issparse(points):
        return kernel.from_distances(kernel.distances(points, points).astype(points.dtype, copy=False))
    compiled = SummedKernel([kernel], [1.0], [points.shape[1]], [False])
    return compiled.matrix([points], in_float32=points.dtype == np.float32)


class SmoothTerm(DistanceTerm, Matern):
    """Matern 3/2: (1 + r) exp(-r), with r = sqrt(3) |z - z'|."""

    power = 2
    record = ()

    def mean_distance(self, numbers: Matrix) -> float:
        return 2 * float(column_variances(numbers).sum())

    def values_and_slopes(self, points: Matrix, small: bool) -> tuple[np.ndarray, np.ndarray]:
        r = _batch_matrix(SquaredDistance(self.categories), points, small)
        r *= 3
        np.sqrt(r, out=r)
        slopes = np.negative(r)
        np.exp(slopes, out=slopes)
        r += 1
        values = np.multiply(r, slopes, out=r)
        slopes *= -1.5
        return values, slopes

    def point_gradients(self, points: Matrix, by_distance: np.ndarray, small: bool) -> Matrix:
        """4 (diag(G 1) - G) Z. For sparse points, only where they have a value."""
        laplacian = -4 * by_distance
        np.fill_diagonal(laplacian, 0)
        np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
        if sparse.issparse(points):
            return _product_at_values(laplacian, points)
        return laplacian @ points


class JointTerm(SmoothTerm):
    """A smooth term on the columns of all the views, for effects that depend on several of them."""

    joins_views = True
    record = ()


def _product_at_values(symmetric: np.ndarray, rows: sparse.csr_array) -> sparse.csr_array:
    """``symmetric @ rows``, at the places where the rows have a value."""
    columns = rows.T.tocsr()
    product = columns.copy()
    product.data *= symmetric.diagonal()[columns.indices]  # all there is to a column of one value
    shared = np.flatnonzero(np.diff(columns.indptr) > 1)
    is_shared = np.repeat(np.diff(columns.indptr) > 1, np.diff(columns.indptr))
    pieces = (columns[shared[some]] for some in spans(len(shared), 1024))
    values = [(piece @ symmetric)[piece.tocoo().coords] for piece in pieces]
    product.data[is_shared] = np.concatenate(values)
    return product.T.tocsr()


@dataclass(eq=False)
class RankTerm(DistanceTerm, Laplacian):
    """exp(-sum_j |z_j - z'_j|), where z_j rises with the rank of column j.

    Each column's ranks are divided evenly into ramps, and ``slopes``, of shape (columns, ramps), multiplies
    its scale along each. A steep ramp lets the function jump there, as a tree's split does.
    """

    column_map: RankColumns
    slopes: np.ndarray
    power = 1
    record = ()

    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's lowest rank, and the length of each of its ramps."""
        lowest, highest = self.column_map.ranks[:, 0], self.column_map.ranks[:, -1]
        return lowest, np.where(highest > lowest, highest - lowest, 1) / self.slopes.shape[1]

    def rises(self) -> np.ndarray:
        """How much z rises across each ramp."""
        return (self.scales * self._ranges()[1])[:, None] * self.slopes

    def ramp_places(self, ranks: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ramp of each rank in these columns, as a place in the flat slopes, and how far up it lies."""
        lowest, lengths = self._ranges()
        count = self.slopes.shape[1]
        positions = (ranks - lowest[columns]) / lengths[columns]
        ramps = positions.astype(np.intp).clip(0, count - 1)
        return count * columns + ramps, positions - ramps

    def _heights(self, ranks: np.ndarray, columns: np.ndarray) -> np.ndarray:
        places, along = self.ramp_places(ranks, columns)
        rises = self.rises()
        starts = np.cumsum(rises, axis=1) - rises
        return starts.ravel()[places] + along * rises.ravel()[places]

    def scaled(self, numbers: Matrix) -> Matrix:
        columns = np.arange(len(self.scales))
        if not sparse.issparse(numbers):
            return self._heights(numbers, columns).astype(numbers.dtype, copy=False)
        origins = self._heights(np.zeros(len(columns)), columns)
        return with_values(numbers, self._heights(numbers.data, numbers.indices) - origins[numbers.indices])

    def mean_distance(self, numbers: Matrix) -> float:
        count = len(numbers)
        pairs_below_less_above = 2 * np.arange(count) - (count - 1)
        return 2 * float((pairs_below_less_above @ np.sort(numbers, axis=0)).sum()) / count**2

    def values_and_slopes(self, points: Matrix, small: bool) -> tuple[np.ndarray, np.ndarray]:
        values = _batch_matrix(self, points, small)
        return values, -values

    def point_gradients(self, points: Matrix, by_distance: np.ndarray, small: bool) -> Matrix:
        return 2 * weighted_signs(by_distance, points, small)


@dataclass(eq=False)
class TextTerm(Linear):
    """x'x' on one text's weighted words, which are the view's columns from ``start`` to ``stop``."""

    start: int
    stop: int
    record = ()

    def prepare(self, rows: Matrix) -> Matrix:
        return sparse.csr_array(rows[:, self.start : self.stop])

    def prepared_size(self, entries: float, is_sparse: bool) -> tuple[float, bool]:
        return entries, True
