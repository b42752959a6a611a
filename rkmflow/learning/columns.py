"""Maps that bring raw columns to a common scale, whatever their units, skew and outliers.

Each is fitted on a sample, and keeps sparse rows sparse. A distance ignores a shift of a column, so for a
sparse view each map is shifted to leave zero at zero.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Matrix, dense
from rkmflow.rows.schema import FILLED

MOST_KNOTS = 256
IQR_OF_NORMAL = 1.35
FARTHEST = 4.0
"""Softened values beyond this are outliers, which count as this much towards a column's spread."""


def with_values(rows: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)


def scale_columns(rows: Matrix, scales: np.ndarray) -> Matrix:
    if sparse.issparse(rows):
        return with_values(rows, rows.data * scales[rows.indices])
    return rows * scales


def filled_columns(sample: Matrix) -> np.ndarray:
    """The columns that have a distribution to speak of: all of a dense sample's, few of a sparse one's."""
    if not sparse.issparse(sample):
        return np.arange(sample.shape[1])
    return np.flatnonzero(sample.count_nonzero(axis=0) >= FILLED * sample.shape[0])


def column_variances(rows: Matrix) -> np.ndarray:
    if sparse.issparse(rows):
        return np.maximum(rows.multiply(rows).mean(axis=0) - rows.mean(axis=0) ** 2, 0)
    return rows.var(axis=0)


def _spreads(values: np.ndarray, medians: np.ndarray, quartile_gaps: np.ndarray) -> np.ndarray:
    """Each column's robust standard deviation, for columns that are not constant."""
    spreads = quartile_gaps / IQR_OF_NORMAL
    for column in np.flatnonzero(spreads == 0):
        gaps = np.abs(values[:, column] - medians[column])
        typical = np.median(gaps[gaps > 0])
        spreads[column] = typical * np.minimum(gaps / typical, 10).std()
    return spreads


@dataclass(frozen=True, eq=False)
class SoftColumns:
    """u = gain asinh((x - centre) / knee): linear in the bulk of a column, logarithmic in its tails.

    Numbers come out with variance 1. An indicator, or a column that is rarely filled, steps by about 1.
    """

    centre: np.ndarray
    knee: np.ndarray
    gain: np.ndarray
    keeps_zero: bool
    record: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def fit(cls, sample: Matrix, is_indicator: np.ndarray, keeps_zero: bool) -> Self:
        width = sample.shape[1]
        centre, spread = np.zeros(width), np.ones(width)
        gain = np.full(width, 1 / np.arcsinh(0.5))
        if sparse.issparse(sample):
            # The geometric mean of a rare column's values, which an outlier hardly moves.
            counts = np.bincount(sample.indices, minlength=width)
            spread = np.exp(np.bincount(sample.indices, np.log(abs(sample.data)), width) / counts.clip(1))
        filled = filled_columns(sample)
        values = dense(sample[:, filled]) if sparse.issparse(sample) else sample
        low, high = values.min(axis=0), values.max(axis=0)
        centre[filled] = low
        spread[filled] = np.where(high > low, high - low, np.maximum(abs(low), 1))

        is_number = ~is_indicator[filled] & (high > low)
        numbers, values = filled[is_number], values[:, is_number]
        lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        centre[numbers] = median
        spread[numbers] = _spreads(values, median, upper - lower)
        softened = np.arcsinh((values - median) / (2 * spread[numbers]))
        gain[numbers] = 1 / softened.clip(-FARTHEST, FARTHEST).std(axis=0)
        return cls(centre, 2 * spread, gain, keeps_zero)

    def _soften(self, values: np.ndarray | float, columns: np.ndarray | slice) -> np.ndarray:
        softened = (values - self.centre[columns]) / self.knee[columns]
        np.arcsinh(softened, out=softened)
        softened *= self.gain[columns]
        return softened

    def apply(self, rows: Matrix) -> Matrix:
        if not self.keeps_zero:
            return self._soften(dense(rows), slice(None))
        origin = self._soften(0.0, slice(None))
        if sparse.issparse(rows):
            return with_values(rows, self._soften(rows.data, rows.indices) - origin[rows.indices])
        return self._soften(rows, slice(None)) - origin


@dataclass(frozen=True, eq=False)
class WordColumns:
    """The square roots of count times inverse document frequency, in rows of length 1, times ``gain``."""

    rarity: np.ndarray
    gain: np.ndarray
    record: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def fit(cls, sample: sparse.csr_array) -> Self:
        documents = sample.count_nonzero(axis=0)
        return cls(np.log((2 + sample.shape[0]) / (1 + documents)), np.ones(sample.shape[1]))

    def apply(self, rows: Matrix) -> Matrix:
        weighted = scale_columns(abs(rows), self.rarity)
        totals = weighted.sum(axis=1)
        totals[totals == 0] = 1
        if sparse.issparse(rows):
            shares = weighted.data / np.repeat(totals, np.diff(weighted.indptr))
            return scale_columns(with_values(weighted, np.sqrt(shares)), self.gain)
        return np.sqrt(weighted / totals[:, None]) * self.gain


@dataclass(frozen=True, eq=False)
class RankColumns:
    """Some columns' mid-ranks in the sample, with variance 1. An indicator steps by 1.

    Between the ``knots``, which have one row for each of the ``columns``, the ``ranks`` are interpolated.
    """

    columns: np.ndarray
    knots: np.ndarray
    ranks: np.ndarray
    record: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def fit(cls, sample: Matrix, columns: np.ndarray, is_indicator: np.ndarray, keeps_zero: bool) -> Self:
        count = sample.shape[0]
        knots, ranks = np.empty((2, len(columns), min(MOST_KNOTS, count)))
        for place, values in enumerate(dense(sample[:, columns]).T):
            distinct, repeats = np.unique(values, return_counts=True)
            below_and_at = np.cumsum(repeats)
            middles = below_and_at - repeats / 2
            if is_indicator[columns[place]] or len(distinct) == 1:
                own_ranks = (middles - middles[0]) / (np.ptp(middles) or 1)
            else:
                own_ranks = (middles - count / 2) / np.repeat(middles, repeats).std()
            if len(distinct) > MOST_KNOTS:
                chosen = np.searchsorted(below_and_at, np.linspace(0, count, MOST_KNOTS))
            else:
                chosen = np.minimum(np.arange(knots.shape[1]), len(distinct) - 1)
            knots[place], ranks[place] = distinct[chosen], own_ranks[chosen]
            if keeps_zero:
                ranks[place] -= np.interp(0, knots[place], ranks[place])
        return cls(columns, knots, ranks)

    def apply(self, rows: Matrix) -> Matrix:
        if not sparse.issparse(rows):
            ranked = np.empty((len(rows), len(self.columns)))
            for place, column in enumerate(self.columns):
                ranked[:, place] = np.interp(rows[:, column], self.knots[place], self.ranks[place])
            return ranked
        by_column = rows[:, self.columns].tocsc()
        for place in np.flatnonzero(np.diff(by_column.indptr)).tolist():
            own = slice(by_column.indptr[place], by_column.indptr[place + 1])
            by_column.data[own] = np.interp(by_column.data[own], self.knots[place], self.ranks[place])
        return by_column.tocsr()


ColumnMap = SoftColumns | WordColumns | RankColumns
