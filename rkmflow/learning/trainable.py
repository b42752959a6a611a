"""A term while it is learned: its parameters with their priors, and their gradients on a batch of rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from rkmflow.kernels.base import Kernel
from rkmflow.kernels.small import is_small
from rkmflow.kernels.summed import SummedKernel
from rkmflow.learning.columns import column_variances
from rkmflow.learning.descent import Gradients, HeavyTailedParameter, Parameter
from rkmflow.learning.mixing import Mixing
from rkmflow.learning.pairs import level_gradients
from rkmflow.learning.terms import DistanceTerm, RankTerm, SmoothTerm, mix
from rkmflow.rows.blocks import Block, Matrix, cut

WIDTH_PRIOR = 2.0
SCALE_PACE = 1.5
LEVEL_FREEDOM = 0.5
"""A table has many levels, each seen in few rows, so their prior is firmer than that of the columns."""
SLOPE_FREEDOM = 1.6
REFERENCE_ROWS = 200
COLUMNS_PER_CATEGORY = 4
"""In NumPy a category takes as long as so many numbers."""


class BatchValues(NamedTuple):
    """A kernel matrix on a batch of rows, and the way back to the parameters that made it."""

    matrix: np.ndarray
    gradients: Callable[[np.ndarray], Gradients]
    """Takes the loss's gradient with respect to ``matrix``. It can be called once."""


class Trainable:
    """A kernel on the rows of the sample. Divided by ``variance``, its values are about 1 on the diagonal."""

    variance = 1.0

    def values(self, batch: np.ndarray) -> BatchValues:
        """The values on these rows of the sample, divided by ``variance``."""
        raise NotImplementedError

    def kernel(self) -> Kernel:
        """The kernel as it has been learned so far."""
        raise NotImplementedError


class TrainableScales(Trainable):
    """A distance term whose column j has the scale exp(g + s_j) / unit, and whose levels each have a factor.

    ``unit`` is the typical distance at the start, and g is the log of the inverse width. The categories come
    after the numbers in s.

    Parameters
    ----------
    term : DistanceTerm
        Its scales and costs give the proportions to start from.
    numbers, levels
        The sample, as the term reads it.
    scale_prior : float
        The unit of the priors' widths.
    """

    freedom: ClassVar[float]
    """The width of the prior on each s_j, in units of ``scale_prior``."""

    def __init__(self, term: DistanceTerm, numbers: Matrix, levels: np.ndarray, scale_prior: float) -> None:
        self.start, self.numbers, self.levels = term, numbers, levels
        self.width = numbers.shape[1]
        self.small = is_small(len(levels), self.width + COLUMNS_PER_CATEGORY * term.categories)

        level_counts = np.diff([*term.inputs.first_levels, len(term.level_costs)])
        self.category_of_level = np.repeat(np.arange(term.categories), level_counts)
        shares = np.bincount(self.levels.ravel(), minlength=len(term.level_costs)) / len(self.levels)
        self.mismatch_chances = 2 * shares * (1 - shares)
        typical = term.mean_distance(term.scaled(numbers)) + self.mismatch_chances @ term.level_costs
        self.unit = typical ** (1 / term.power) or 1.0

        self.log_inverse_width = Parameter(0.0, WIDTH_PRIOR)
        self.log_scales = HeavyTailedParameter(
            np.zeros(self.width + term.categories), self.freedom * scale_prior, SCALE_PACE
        )
        self.log_level_factors = Parameter(
            np.zeros(len(term.level_costs)), LEVEL_FREEDOM * scale_prior, SCALE_PACE
        )

    def kernel(self) -> DistanceTerm:
        start = self.start
        factors = np.exp(self.log_inverse_width.value + self.log_scales.value) / self.unit
        level_factors = factors[self.width + self.category_of_level] * np.exp(self.log_level_factors.value)
        return replace(
            start,
            scales=start.scales * factors[: self.width],
            level_costs=start.level_costs * level_factors**start.power,
        )

    def coordinates(self) -> Block:
        """The sample's scaled numbers, and beside them an indicator for each level, scaled by its cost."""
        term = self.kernel()
        if not term.categories:
            return [term.scaled(self.numbers)]
        levels = self.levels.ravel()
        starts = np.arange(0, len(levels) + 1, term.categories)
        shape = (len(self.levels), len(term.level_costs))
        indicators = sparse.csr_array((np.sqrt(term.level_costs)[levels], levels, starts), shape)
        return [term.scaled(self.numbers), indicators]

    def column_reach(self) -> np.ndarray:
        """How far one standard deviation of each number moves a row, and then the like for each category."""
        term = self.kernel()
        of_numbers = term.scales * np.sqrt(column_variances(self.numbers))
        of_numbers[term.mixed_columns] *= np.linalg.norm(term.mixing, axis=1)
        mean_costs = np.bincount(self.category_of_level, self.mismatch_chances * term.level_costs / 2)
        return np.concatenate([of_numbers, mean_costs ** (1 / term.power)])

    def values(self, batch: np.ndarray) -> BatchValues:
        term = self.kernel()
        numbers, levels = self.numbers[batch], self.levels[batch]
        points = term.points(numbers, levels)
        matrix, slopes = term.values_and_slopes(points, self.small)

        def gradients(by_matrix: np.ndarray) -> Gradients:
            by_distance = np.multiply(slopes, by_matrix, out=slopes)
            own = points[:, : self.width] if term.categories else points
            by_point = term.point_gradients(own, by_distance, self.small)
            by_log_scale, found = self._number_gradients(term, numbers, by_point)
            if term.categories:
                by_level = _by_log_level(term, levels, level_gradients(by_distance, levels, self.small))
                found[self.log_level_factors] = by_level
                by_log_scale = np.concatenate([by_log_scale, np.bincount(self.category_of_level, by_level)])
            return found | {self.log_scales: by_log_scale, self.log_inverse_width: by_log_scale.sum()}

        return BatchValues(matrix, gradients)

    def _number_gradients(self, term: Any, numbers: Matrix, by_point: Matrix) -> tuple[np.ndarray, Gradients]:
        """From the gradient by the points: those by the numbers' log scales, and by any other parameters."""
        raise NotImplementedError


class TrainableSmooth(TrainableScales):
    """A smooth term, whose mixing is learned too."""

    freedom = 0.8

    def __init__(self, term: SmoothTerm, numbers: Matrix, levels: np.ndarray, scale_prior: float) -> None:
        if not sparse.issparse(numbers):
            numbers = numbers - numbers.mean(axis=0)  # distances come from products
        super().__init__(term, numbers, levels, scale_prior)
        self.mixing = Mixing(numbers[:, term.mixed_columns]) if len(term.mixed_columns) else None

    def kernel(self) -> DistanceTerm:
        term = super().kernel()
        return replace(term, mixing=self.mixing.matrix()) if self.mixing else term

    def _number_gradients(
        self, term: SmoothTerm, numbers: Matrix, by_point: Matrix
    ) -> tuple[np.ndarray, Gradients]:
        scaled, mixed = term.scaled(numbers), term.mixed_columns
        by_mixing = self.mixing.gradients(scaled[:, mixed].T @ by_point[:, mixed]) if self.mixing else {}
        by_scaled = mix(by_point, mixed, term.mixing.T.astype(by_point.dtype))
        return (scaled * by_scaled).sum(axis=0), by_mixing


class TrainableRanks(TrainableScales):
    """A rank term, whose ramps' slopes are learned too."""

    freedom = 1.2

    def __init__(self, term: RankTerm, numbers: Matrix, levels: np.ndarray, scale_prior: float) -> None:
        super().__init__(term, numbers, levels, scale_prior)
        self.log_slopes = Parameter(np.zeros(term.slopes.shape), SLOPE_FREEDOM * scale_prior, SCALE_PACE)

    def kernel(self) -> DistanceTerm:
        return replace(super().kernel(), slopes=np.exp(self.log_slopes.value))  # type: ignore[call-arg]

    def _number_gradients(
        self, term: RankTerm, numbers: Matrix, by_point: Matrix
    ) -> tuple[np.ndarray, Gradients]:
        if not self.width:
            return np.zeros(0), {}
        # A ramp's rise lifts the points beyond it in full, and those on it in part.
        places, along = term.ramp_places(numbers, np.arange(self.width))
        on_ramp, in_part = (
            np.bincount(places.ravel(), pulls.ravel(), term.slopes.size).reshape(term.slopes.shape)
            for pulls in (by_point, by_point * along)
        )
        beyond = on_ramp.sum(axis=1, keepdims=True) - np.cumsum(on_ramp, axis=1)
        by_log_slope = term.rises() * (beyond + in_part)
        return by_log_slope.sum(axis=1), {self.log_slopes: by_log_slope}


def _by_log_level(term: DistanceTerm, levels: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """The gradient by the log of each level's scale. Its cost is in the distance to all other levels."""
    by_cost = 2 * np.bincount(levels.ravel(), pulls.ravel(), len(term.level_costs))
    return term.power * term.level_costs * by_cost


class FixedKernel(Trainable):
    """Any other kernel, which has only a weight to learn.

    Its values come at any scale and offset, so they are centred in feature space, which a model's bias makes
    up for. ``variance`` is then their mean on the diagonal.
    """

    def __init__(self, kernel: Kernel, sample: Matrix, dtype: type) -> None:
        count = sample.shape[0]
        self.given, self.dtype = kernel, dtype
        self.summed = SummedKernel([kernel], [1.0], [sample.size / count], [sparse.issparse(sample)])
        self.rows = self.summed.prepare([sample])
        reference = np.arange(0, count, max(count // REFERENCE_ROWS, 1))
        averaging = np.full((len(reference), 1), 1 / len(reference))
        means = self.summed.multiply(self.rows, cut(self.rows, reference), averaging)[0].ravel()
        self.offsets = means - means[reference].mean() / 2
        variance = float(np.mean(self.summed.diagonal(self.rows) - 2 * self.offsets))
        self.variance = variance if variance > 1e-12 * abs(means).max() else 1.0

    def kernel(self) -> Kernel:
        return self.given

    def values(self, batch: np.ndarray) -> BatchValues:
        matrix = self.summed.matrix(cut(self.rows, batch))
        matrix -= self.offsets[batch]
        matrix -= self.offsets[batch, None]
        return BatchValues((matrix / self.variance).astype(self.dtype), lambda by_matrix: {})
