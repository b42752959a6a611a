"""A head start for the few columns of a wide view that predict the target on their own.

Among thousands of idle columns a useful one hardly moves any distance, so its gradient is lost in theirs.
"""

import numpy as np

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
    count, width = columns.shape
    if width <= WIDE:  # the gradient steps alone do better, since they also see interactions
        return np.ones(width)
    variances = column_variances(columns)
    total = variances * count * float(np.square(targets).sum())
    if not total.any():
        return np.ones(width)
    varying = total > 0
    explained = np.square(columns.T @ targets).sum(axis=1)[varying] / total[varying]
    # Where most columns carry some signal, the typical one sets the level of chance.
    chance = max(1 / evidence, float(np.median(explained)) / MEDIAN_OF_CHI2)
    excess = np.maximum(explained - (2 * np.log(width) + 4) * chance, 0)
    factors = np.ones(width)
    factors[varying] += LEAD * excess / max(excess.sum(), 1) * variances.sum() / variances[varying]
    return np.sqrt(factors)
