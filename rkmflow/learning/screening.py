"""A head start for the few columns of a wide view that predict the target on their own.

Among thousands of idle columns a useful one hardly moves any distance, so its gradient is lost in theirs.
"""

import numpy as np
from scipy import sparse

from rkmflow.learning.columns import column_variances
from rkmflow.rows.blocks import Matrix
from rkmflow.rows.schema import WIDE

MEDIAN_OF_CHI2 = 0.455
LEAD = 4.0
"""Columns that explain all of the target start with this many times the distance of all the others."""


def head_starts(columns: Matrix, targets: np.ndarray, evidence: float) -> np.ndarray:
    """The scale that each column starts with: 1, unless its correlation stands far out.

    ``targets`` are centred and weighted, and are worth ``evidence`` independent rows.
    """
    width = columns.shape[1]
    if width <= WIDE:  # the gradient steps alone do better, since they also see interactions
        return np.ones(width)
    excess = _beyond_chance(columns, targets, evidence)
    if not sparse.issparse(columns):  # an effect may also be alike at both ends of a column
        excess = np.maximum(excess, _beyond_chance(np.abs(columns - columns.mean(axis=0)), targets, evidence))
    variances = column_variances(columns)
    useful = excess > 0
    factors = np.ones(width)
    factors[useful] += LEAD * excess[useful] / max(excess.sum(), 1) * variances.sum() / variances[useful]
    return np.sqrt(factors)


def _beyond_chance(columns: Matrix, targets: np.ndarray, evidence: float) -> np.ndarray:
    """By how much each column's squared correlation with the targets exceeds the best of idle columns."""
    count, width = columns.shape
    total = column_variances(columns) * count * float(np.square(targets).sum())
    varying = total > 1e-12 * total.max()
    excess = np.zeros(width)
    if varying.any():
        explained = np.square(columns.T @ targets).sum(axis=1)[varying] / total[varying]
        # Where most columns carry some signal, the typical one sets the level of chance.
        chance = max(1 / evidence, float(np.median(explained)) / MEDIAN_OF_CHI2)
        excess[varying] = np.maximum(explained - (2 * np.log(width) + 4) * chance, 0)
    return excess
