"""A model's values for training rows that it did not see."""

from typing import NamedTuple

import numpy as np


class HeldOut(NamedTuple):
    """Values for some training rows, each from a model that saw neither the row nor its group.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The rows' numbers in the training data.
    values : ndarray of shape (m,) or (m, k)
        What ``decide`` would give for them.
    """

    rows: np.ndarray
    values: np.ndarray
