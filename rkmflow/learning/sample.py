"""The sample of training rows that a kernel is learned on, and what its groups mean for the learning."""

from enum import Enum, auto

import numpy as np

from rkmflow.learning.batches import ROWS_PER_STEP, batches_per_step
from rkmflow.learning.columns import column_variances
from rkmflow.rows.blocks import Block, dense
from rkmflow.rows.folds import stratified_sample
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import MATRICES, TASKS, Budget

MOST_ROWS = 20_000
MOST_BYTES = 40e6
"""Wide rows make the sample smaller, though not smaller than one step takes."""
BATCH_ROWS, LARGE_BATCH_ROWS = 512, 1024
ROWS_FOR_LARGE_BATCHES = 2560
"""Larger batches show finer detail, at more cost. They pay from here on, for a target of one column."""
LEAST_ROWS, LEAST_BATCH_ROWS = 192, 64
"""A budget that holds fewer is refused, as the kernel would be little better than chance."""
PRECISION = np.float32
SMALL_GROUP = 20
INNER_SHARE_OF_SMALL, INNER_SHARE_OF_LARGE = 0.75, 0.25
"""A group shares its target if less than this share of the targets' variance lies within groups."""
FEW_GROUPS, LARGE_GROUP = 128, 4
LEAST_INNER_SPREAD = 0.3
"""With less of the columns' variance within groups, one row of a group tells nearly as much as all."""


def step_bytes(n_views: int, sample_rows: int, batch_rows: int = LARGE_BATCH_ROWS) -> float:
    """The memory for one step's matrices: four for each view and three more, for each batch."""
    largest = min(1.5 * batch_rows, sample_rows)  # the rows are cut into a whole number of batches
    return 4 * (4 * n_views + 3) * largest * min(sample_rows, batches_per_step(batch_rows) * batch_rows)


def _sizes(rows: RowStore, n_targets: int, budget: Budget) -> tuple[int, int]:
    """The rows of the sample and of a batch. They fall only where the budget cannot hold them."""
    wanted = int(np.clip(MOST_BYTES / max(rows.row_bytes, 1), ROWS_PER_STEP, MOST_ROWS))
    # Each half of the room holds one of the two, hence the doubling.
    row_bytes = 2 * (5 * rows.row_bytes + 16 * n_targets)
    needed = min(LEAST_ROWS, len(rows)) * row_bytes / (TASKS + MATRICES)
    budget.require(needed + 1, "Learning the kernel", "choose a kernel, such as 'rbf'")
    sample = budget.largest(min(wanted, len(rows)), lambda count: count * row_bytes)
    is_large = sample >= ROWS_FOR_LARGE_BATCHES and n_targets == 1
    wanted = LARGE_BATCH_ROWS if is_large else BATCH_ROWS
    batch = budget.largest(wanted, lambda size: 2 * step_bytes(len(rows.views), sample, size))
    return sample, max(batch, LEAST_BATCH_ROWS)


def variances_within(columns: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's variance within the groups, and over all the rows. Some group must have two rows."""
    columns = np.asarray(columns, np.float64)
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), columns.shape[1]))
    np.add.at(sums, codes, columns)
    deviations = columns - (sums / sizes[:, None])[codes]
    return np.square(deviations).sum(axis=0) / (len(columns) - len(sizes)), column_variances(columns)


class Grouping(Enum):
    """How the learning treats the groups, so that recognising one earns the kernel nothing."""

    NONE = auto()
    SHARED_NOISE = auto()
    """The target varies within a group. What its rows have in common is modelled as noise."""
    ONE_ROW_EACH = auto()
    """The rows of a group share their target, so a batch takes one of them."""
    LEFT_OUT = auto()
    """They share their target, but the groups are few. The loss is that of leaving each one out."""


class Sample:
    """A seeded sample of the training rows.

    Attributes
    ----------
    places : ndarray
        The rows' numbers in the training data.
    weights : ndarray
        Their weights, as shares of ``typical_weight`` and at most 1. Larger ones would count as repeats of
        a row, and repeats teach memorising.
    targets : ndarray of shape (rows, k)
        Centred.
    groups : ndarray
        Each row's group, numbered from 0.
    evidence : float
        The number of independent rows that the sample is worth, against the priors.
    """

    def __init__(
        self,
        rows: RowStore,
        targets: np.ndarray,
        strata: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
        budget: Budget,
        seed: int,
    ) -> None:
        size, self.batch_rows = _sizes(rows, targets.shape[1], budget)
        self.places = stratified_sample(strata, size, seed)
        self.views: Block = [view.astype(np.float64) for view in rows.take(self.places)]
        weights, targets = weights[self.places], targets[self.places]
        self.typical_weight = float(np.average(weights, weights=weights))
        self.weights = np.clip(weights / self.typical_weight, 1e-6, 1)
        self.targets = (targets - np.average(targets, axis=0, weights=self.weights)).astype(PRECISION)

        groups = self.places if groups is None else groups[self.places]
        self.groups = np.unique(groups, return_inverse=True)[1]
        self.group_size = len(self.groups) / (self.groups.max() + 1)
        self.grouping = self._grouping()
        self.evidence = float(self.weights.sum())
        if self.grouping is Grouping.ONE_ROW_EACH:
            self.evidence /= self.group_size
        elif self.grouping is Grouping.LEFT_OUT:
            self.evidence *= max(self._inner_spread() ** 2, 1 / self.group_size)

    @property
    def weighted_targets(self) -> np.ndarray:
        return (self.targets * self.weights[:, None]).astype(PRECISION)

    def _grouping(self) -> Grouping:
        if self.group_size == 1:
            return Grouping.NONE
        # Keeping large groups apart costs more rows, so it takes more of a likeness.
        limit = INNER_SHARE_OF_SMALL if self.group_size <= SMALL_GROUP else INNER_SHARE_OF_LARGE
        inner, whole = variances_within(self.targets, self.groups)
        if inner.sum() > limit * whole.sum():
            return Grouping.SHARED_NOISE
        are_few = 0 < self.groups.max() < FEW_GROUPS and self.group_size >= LARGE_GROUP
        if are_few and self._inner_spread() >= LEAST_INNER_SPREAD:
            return Grouping.LEFT_OUT
        return Grouping.ONE_ROW_EACH

    def _inner_spread(self) -> float:
        """The share of a column's variance that lies within the groups, averaged over some columns."""
        some = [dense(view[:, :: max(view.shape[1] // 64, 1)]) for view in self.views]
        inner, whole = variances_within(np.hstack(some), self.groups)
        varying = whole > 0
        return float(np.mean(inner[varying] / whole[varying]).clip(max=1)) if varying.any() else 0.0
