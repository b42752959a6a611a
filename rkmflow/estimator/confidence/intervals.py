"""Prediction intervals for each row, from a regressor's held-out values.

Every pattern of views gets a band of errors of its own. Where few held-out rows have that pattern, rows with
more views stand for them: each one's value is moved by as much as taking those views away moves the fit's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse

from rkmflow.estimator.confidence.error_band import ErrorBand, Errors
from rkmflow.estimator.confidence.held_out import HeldOut, as_columns
from rkmflow.estimator.confidence.ranges import ColumnRanges
from rkmflow.estimator.inputs.data import Queries, TrainingData
from rkmflow.estimator.inputs.layout import TrainingLayout
from rkmflow.rows.blocks import Block, Matrix
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows

MOST_ROWS = 4000
ENOUGH_ALIKE = 100
"""So many held-out rows with just a pattern's views calibrate it alone."""
ENOUGH_WITH_MORE = 30
"""With fewer held-out rows that have all of a pattern's views, rows that lack some count too."""
GAP_REMOVED = 0.5
MOST_CACHED_BANDS = 256

Predictor = Callable[[Queries], np.ndarray]


@dataclass(eq=False)
class Intervals:
    """The held-out rows that bounds are calibrated on. Of each it holds the outcome, but no column."""

    predicted: np.ndarray
    errors: np.ndarray
    """Both have shape (rows, targets)."""
    weights: np.ndarray
    distances: np.ndarray
    """Any number that grows with a row's distance from the training rows."""
    present: np.ndarray
    """Shape (rows, views)."""
    changes: np.ndarray | None
    """Shape (rows, views, targets): how a row's prediction moves when a view is taken away."""
    floor: np.ndarray
    """For each target, 0 if it is never negative, and otherwise minus infinity."""
    ranges: ColumnRanges

    @classmethod
    def fit(
        cls,
        data: TrainingData,
        held_out: HeldOut,
        layout: TrainingLayout,
        predict: Predictor,
        distances: Predictor,
        precomputed: bool,
    ) -> Self:
        places = sample_rows(len(held_out.rows), MOST_ROWS, data.seed)
        rows = held_out.rows[places]
        queries = data.queries(rows)
        present = queries.present
        if present is None:
            present = np.ones((len(rows), len(layout.widths)), bool)
        predicted = as_columns(held_out.values)[places]
        return cls(
            predicted=predicted,
            errors=as_columns(np.asarray(data.target.take(rows).y)) - predicted,
            weights=data.weights[rows],
            distances=distances(queries),
            present=present,
            changes=None
            if layout.imputed is None
            else _changes(predict, predicted, queries, present, layout),
            floor=floor_of(np.asarray(data.target.y)),
            ranges=ColumnRanges.fit(data, precomputed),
        )

    def bounds(
        self, predicted: np.ndarray, queries: Queries, distances: Predictor, level: float
    ) -> np.ndarray:
        """Shape (rows, targets, 2), for predictions of shape (rows, targets)."""
        remoteness = distances(queries)
        offsets = np.empty((*predicted.shape, 2))
        for pattern, rows in _by_pattern(queries.present, self.present.shape[1]):
            for target, band in enumerate(self._bands(pattern, level)):
                offsets[rows, target] = band(predicted[rows, target], remoteness[rows])
        offsets += self.ranges.widening(queries.rows)[..., None] * [-1, 1]
        return np.maximum(predicted[..., None] + offsets, self.floor[:, None])

    @cached_property
    def _cached_bands(self) -> dict[tuple[bytes, float], list[ErrorBand]]:
        return {}

    def _bands(self, pattern: np.ndarray, level: float) -> list[ErrorBand]:
        """Each target's band for the rows that have the views in ``pattern``."""
        key = pattern.tobytes(), level
        bands = self._cached_bands.get(key)
        if bands is None:
            bands = [ErrorBand.fit(errors, level) for errors in self._errors(pattern)]
            if len(self._cached_bands) < MOST_CACHED_BANDS:
                self._cached_bands[key] = bands
        return bands

    def _errors(self, pattern: np.ndarray) -> list[Errors]:
        """Each target's held-out errors, as they would be with the views in ``pattern``."""
        alike = (self.present == pattern).all(axis=1)
        with_more = (self.present >= pattern).all(axis=1)
        if alike.sum() >= ENOUGH_ALIKE:
            rows = alike
        else:
            rows = with_more if with_more.sum() >= ENOUGH_WITH_MORE else np.ones(len(alike), bool)
        predicted, errors = self.predicted[rows], self.errors[rows]
        if self.changes is not None:
            change = self.changes[rows][:, ~pattern].sum(axis=1)
            predicted, errors = predicted + change, errors - change
        # An imputed view changes a row's distance, so that only rows of one pattern can be compared by it.
        distances = self.distances[rows] * alike[rows].all()
        pairs = zip(predicted.T, errors.T, strict=True)
        return [Errors(*pair, distances, self.weights[rows]) for pair in pairs]


@dataclass(eq=False)
class EqualIntervals:
    """Intervals of one width for all rows, which the models of format 2 have."""

    errors: np.ndarray
    """Shape (m, targets): evenly spaced quantiles of the absolute held-out errors."""

    def bounds(
        self, predicted: np.ndarray, queries: Queries, distances: Predictor, level: float
    ) -> np.ndarray:
        """Shape (rows, targets, 2), for predictions of shape (rows, targets)."""
        rank = min(math.ceil((len(self.errors) + 1) * level), len(self.errors))
        return predicted[..., None] + np.outer(self.errors[rank - 1], [-1, 1])


def floor_of(outcomes: np.ndarray) -> np.ndarray:
    """For each target, 0 if none of these outcomes is negative, and otherwise minus infinity."""
    return np.where(as_columns(outcomes).min(axis=0) >= 0, 0.0, -np.inf)


def _by_pattern(present: np.ndarray | None, n_views: int) -> list[tuple[np.ndarray, np.ndarray | slice]]:
    """Each pattern of views, with the rows that have it."""
    if present is None:
        return [(np.ones(n_views, bool), slice(None))]
    patterns, places = np.unique(present, axis=0, return_inverse=True)
    return [(pattern, places.ravel() == place) for place, pattern in enumerate(patterns)]


def _changes(
    predict: Predictor, held_out: np.ndarray, queries: Queries, present: np.ndarray, layout: TrainingLayout
) -> np.ndarray:
    """Shape (rows, views, targets): how each row's ``held_out`` value would move without each view."""
    whole = as_columns(predict(queries))
    changes = np.zeros((len(whole), len(layout.widths), whole.shape[1]))
    for view in range(len(layout.widths)):
        remaining = present & (np.arange(present.shape[1]) != view)
        rows = _with_view_imputed(queries, layout, view)
        without = as_columns(predict(Queries(rows, queries.workspace, remaining)))
        changes[present[:, view], view] = (without - whole)[present[:, view]]
    # A held-out value differs from the fit's own, and some of that gap goes with the view. All of the view's
    # share would be too much, as the remaining views' values are still those of a fit that saw the row.
    spreads = changes.std(axis=0)
    shares = spreads / np.maximum(spreads.sum(axis=0), np.finfo(float).tiny)
    return changes + GAP_REMOVED * shares * (whole - held_out)[:, None] * present[..., None]


def _with_view_imputed(queries: Queries, layout: TrainingLayout, view: int) -> RowStore:
    """The stored rows with one view's columns imputed in every row. The views may have been joined."""
    assert layout.imputed is not None
    views = list(queries.rows.views)
    is_joined = len(views) < len(layout.widths)
    place, start = (0, sum(layout.widths[:view])) if is_joined else (view, 0)
    values = layout.imputed[view]
    if values is None:
        values = np.zeros(layout.widths[view] if is_joined else views[place].shape[1])
    own = queries.rows.only([place])
    views[place] = own.computed(partial(_overwritten, start, values), own.row_bytes, queries.workspace)
    return RowStore(views)


def _overwritten(start: int, values: np.ndarray, block: Block) -> Matrix:
    """The block's one view, with ``values`` in every row from the column ``start`` on."""
    [rows] = block
    before, after = rows[:, :start], rows[:, start + len(values) :]
    if sparse.issparse(rows):
        middle = sparse.csr_array(values[None])[np.zeros(rows.shape[0], np.intp)]
        return sparse.hstack([before, middle, after], format="csr")
    return np.hstack([before, np.broadcast_to(values, (len(rows), len(values))), after])
