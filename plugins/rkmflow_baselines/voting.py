"""More than two classes by one-against-one votes, in bounded memory."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import sparse

VALUES_AT_ONCE = 200_000
"""The size of the widest array in a prediction. 300 classes make 44,850 margins for every row."""


def count_pairs(n_classes: int) -> int:
    return n_classes * (n_classes - 1) // 2


def in_pieces(decide: Callable[[slice], np.ndarray], n_rows: int, width: int) -> np.ndarray:
    """``decide`` on so few rows at a time that arrays of ``width`` columns stay small."""
    step = max(1, VALUES_AT_ONCE // width)
    return np.concatenate([decide(slice(start, start + step)) for start in range(0, n_rows, step)])


@lru_cache(maxsize=1)
def _sides(n_classes: int) -> list[sparse.csr_array]:
    """For the lower and the higher class of each pair, a (pairs, classes) matrix that marks it."""
    identity = sparse.eye_array(n_classes, format="csr")
    return [identity[side] for side in np.triu_indices(n_classes, 1)]


def tally(margins: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each class's votes and summed margins. A positive margin favours the higher class of its pair."""
    lower, higher = _sides(n_classes)
    votes = (margins > 0) @ higher + (margins <= 0) @ lower
    return votes, margins @ higher - margins @ lower
