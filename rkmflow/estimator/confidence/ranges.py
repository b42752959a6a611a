"""How much to widen the interval of a row that lies outside the range of the training rows.

No held-out error says what happens there, so this is a rule of thumb and not a calibration: over one more
range of a column that explains the target, the target may move by twice its own range.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.rows.blocks import Block, dense, spans
from rkmflow.rows.schema import Kind
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows

SAMPLE_ROWS = 4000
SAMPLE_BYTES = 2**23
FEWEST_ROWS = 64
MOST_SPARSE_COLUMNS = 512
"""A sparse view with more numbers than this has no ranges to speak of."""
TARGET_RANGES = 2.0
ORDINARY_SHARE = 0.995
"""This share of rows like the training rows is not widened at all."""


@dataclass(eq=False)
class ColumnRanges:
    """The range of each numeric column in training, with the views' columns side by side."""

    columns: list[np.ndarray]
    """The positions of the numbers in each view."""
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray
    """A column's squared correlation with the target, plus an equal share of 1, over its squared range."""
    tolerance: float
    """The distance outside the ranges that ordinary rows reach by chance."""
    target_range: np.ndarray

    @classmethod
    def fit(cls, data: TrainingData, precomputed: bool) -> Self:
        columns = [schema.positions(Kind.NUMBER) for schema in data.schema]
        for v, view in enumerate(data.rows.views):
            if precomputed or (view.sparse and len(columns[v]) > MOST_SPARSE_COLUMNS):
                columns[v] = columns[v][:0]
        row_bytes = max(data.rows.row_bytes, 8 * sum(map(len, columns)))
        count = np.clip(min(SAMPLE_BYTES, data.memory / 32) // row_bytes, FEWEST_ROWS, SAMPLE_ROWS)
        rows = sample_rows(len(data), int(count), data.seed)
        numbers = _numbers(data.rows.take(rows), columns)
        outcomes = np.asarray(data.target.take(rows).y).reshape(len(rows), -1)

        low, high = numbers.min(axis=0), numbers.max(axis=0)
        correlations = _standardised(numbers).T @ _standardised(outcomes) / len(rows)
        relevance = np.square(correlations).mean(axis=1) + 1 / max(len(low), 1)
        relevance /= max(1, relevance.sum() / 2)  # columns that repeat one another count once
        weights = np.divide(relevance, np.square(high - low), out=np.zeros(len(low)), where=high > low)

        # Each half of the rows is measured against the other half's ranges.
        halves = numbers[::2], numbers[1::2]
        by_chance = [
            _outside(one, other.min(0), other.max(0), weights) for one, other in (halves, halves[::-1])
        ]
        tolerance = float(np.quantile(np.concatenate(by_chance), ORDINARY_SHARE))
        target_range = np.ptp(np.quantile(outcomes, [0.01, 0.99], axis=0), axis=0)
        return cls(columns, low, high, weights, tolerance, target_range)

    def widening(self, rows: RowStore) -> np.ndarray:
        """Shape (rows, targets): how far to move both bounds outwards."""
        excess = np.maximum(np.concatenate(list(self._distances(rows))) - self.tolerance, 0)
        return TARGET_RANGES * np.outer(excess, self.target_range)

    def _distances(self, rows: RowStore) -> Iterator[np.ndarray]:
        row_bytes = max(rows.row_bytes, 8 * len(self.low))
        for span in spans(len(rows), max(1, int(SAMPLE_BYTES / 8 // row_bytes))):
            yield _outside(_numbers(rows.read(span), self.columns), self.low, self.high, self.weights)


def _numbers(block: Block, columns: list[np.ndarray]) -> np.ndarray:
    return np.hstack([dense(view[:, own]) for view, own in zip(block, columns, strict=True)], dtype=float)


def _standardised(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _outside(numbers: np.ndarray, low: np.ndarray, high: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's weighted distance from the box between ``low`` and ``high``."""
    return np.sqrt(np.square(numbers - np.clip(numbers, low, high)) @ weights)
