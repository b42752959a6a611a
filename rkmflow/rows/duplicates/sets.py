"""Rows as the tests for copies see them: sets of equal rows, their labels, and cells on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rkmflow.rows.hashes import joined_hashes

SAMPLE_ROWS = 2000
SAMPLE_CELLS = 2**20
MOST_CLASSES = 20
"""Labels with more values than this are not examined one class at a time."""


@dataclass(frozen=True)
class EqualRows:
    hashes: np.ndarray
    labels: np.ndarray
    """Codes from 0."""
    cells: Callable[[np.ndarray], np.ndarray]
    """Gives the values of ascending rows."""

    def __len__(self) -> int:
        return len(self.hashes)

    @cached_property
    def _unique(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return np.unique(self.hashes, return_index=True, return_inverse=True, return_counts=True)

    @property
    def firsts(self) -> np.ndarray:
        """The first row of each set."""
        return self._unique[1]

    @property
    def sets(self) -> np.ndarray:
        """Each row's set."""
        return self._unique[2]

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each set."""
        return self._unique[3]

    @property
    def sample_size(self) -> int:
        """How many rows' cells a test may ask for."""
        width = self.cells(np.arange(1)).shape[1]
        return int(np.clip(SAMPLE_CELLS // width, 100, SAMPLE_ROWS))

    def take(self, rows: np.ndarray) -> "EqualRows":
        return EqualRows(self.hashes[rows], self.labels[rows], lambda some: self.cells(rows[some]))

    def with_labels(self) -> "EqualRows":
        """The same rows with the label as one more column."""
        return EqualRows(
            joined_hashes([self.hashes, self.labels.astype(np.uint64)]),
            self.labels,
            lambda rows: np.column_stack([self.cells(rows), self.labels[rows]]),
        )

    def classes(self) -> list[np.ndarray]:
        """The rows of each class. None if the label has too many values to be a class."""
        present = np.unique(self.labels)
        if len(present) > MOST_CLASSES:
            return []
        return [np.flatnonzero(self.labels == label) for label in present]


def disagreement(labels: np.ndarray) -> float:
    """The chance that two rows drawn at random have different labels."""
    shares = np.bincount(labels) / len(labels)
    return float(1 - shares @ shares)
