"""Label noise."""

import numpy as np

_STREAM = 1
"""Keeps the choice of rows independent of the split, which draws from the bare seed."""


def flip_labels(labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A copy in which that fraction of the rows has another class, drawn uniformly.

    With one seed, the rows flipped at a lower fraction are flipped at every higher one too.
    """
    classes, codes = np.unique(labels, return_inverse=True)
    random = np.random.default_rng([seed, _STREAM])
    order = random.permutation(len(codes))
    shifts = random.integers(1, len(classes), len(codes))
    rows = order[: round(fraction * len(codes))]
    codes[rows] = (codes[rows] + shifts[rows]) % len(classes)
    return classes[codes]
