"""View weights from centred kernel alignment with the target."""

from collections.abc import Iterable

import numpy as np

ROWS = 1000
CHANCE = 3.0
"""Standard deviations by which a view must beat shuffled labels."""


def _centre_off_diagonal(matrix: np.ndarray) -> np.ndarray:
    """U-centring (Szekely and Rizzo). It ignores the diagonal, through which even noise would align."""
    n = len(matrix)
    np.fill_diagonal(matrix, 0)
    sums = matrix.sum(axis=0)
    matrix -= sums / (n - 2)
    matrix -= sums[:, None] / (n - 2) - sums.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(matrix, 0)
    return matrix


def aligned_weights(matrices: Iterable[np.ndarray], targets: np.ndarray, n_views: int) -> list[float]:
    """Weights that average 1 over the views that are kept. The matrices are overwritten."""
    n = len(targets)
    if n < 5 or n_views == 1:
        return [1.0] * n_views
    same = _centre_off_diagonal(targets @ targets.T)
    scores = np.zeros(n_views)
    for v, matrix in enumerate(matrices):
        level = np.linalg.norm(matrix)
        norm = np.linalg.norm(_centre_off_diagonal(matrix))
        if norm > 1e-12 * level and same.any():
            scores[v] = np.vdot(matrix, same) / (norm * np.linalg.norm(same))
    # With shuffled labels an alignment has mean 0 and this standard deviation.
    noise = np.sqrt(2 / (n * (n - 3)))
    evidence = np.maximum(scores - CHANCE * noise, 0)
    if not evidence.any():
        return [1.0] * n_views
    # Weak views still add to strong ones, so the weight rises quickly and then levels off.
    weights = evidence / (evidence + 0.1 * evidence.max())
    return (weights * (np.count_nonzero(weights) / weights.sum())).tolist()
