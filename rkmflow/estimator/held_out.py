"""A model's values for training rows that it did not see."""

from typing import NamedTuple

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.training import TrainingData
from rkmflow.rows.folds import Fold, stratified_sample

FOLDED_ROWS = 2500
"""Up to this many rows, five folds test them all. Beyond it, one split gives enough of them."""
MOST_TESTED, MOST_VALUES = 10_000, 2**19


class HeldOut(NamedTuple):
    """Values for some training rows, each from a model that saw neither the row nor its group.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The rows' numbers in the training data.
    values : ndarray of shape (m,) or (m, k)
        What ``decide`` would give for them.

    Examples
    --------
    >>> from rkmflow import MvRKM
    >>> model = MvRKM()
    >>> data = model.read_training([[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]], [0, 0, 0, 1, 1, 1])
    >>> held = model.fit_data(data).held_out_decisions(data)
    >>> (held.values[np.argsort(held.rows)] > 0).tolist()
    [False, False, False, True, True, True]
    """

    rows: np.ndarray
    values: np.ndarray


def as_columns(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def trial_splits(data: TrainingData, most_trained: int) -> list[Fold]:
    """Splits that cost little beside the fit on all rows, whatever their number."""
    try:
        if len(data) <= FOLDED_ROWS:
            return data.folds(5)
        strata, tested = data.target.strata, data.hold_out(max(1 - most_trained / len(data), 0.15))
    except InputError:
        if data.groups is None:
            raise
        raise InputError(
            "Probabilities, thresholds and intervals are measured on held-out groups, which needs each class "
            "in more than one group. Give finer groups."
        ) from None
    most_tested = min(MOST_TESTED, MOST_VALUES // data.target.n_columns)
    train, test = (
        side[stratified_sample(strata[side], size, data.seed)]
        for side, size in ((np.flatnonzero(~tested), most_trained), (np.flatnonzero(tested), most_tested))
    )
    return [(train, test)]
