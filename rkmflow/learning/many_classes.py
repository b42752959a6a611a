"""The regularisation for many classes of a few rows each.

The marginal likelihood asks how well the kernel predicts each class's column of +1 and -1. A decision only
asks which column is largest, and with few rows in a class a smoother fit often tells that better.
"""

import numpy as np
from scipy.special import log_softmax

FACTORS = np.array([1, 3, 10, 30])
TEMPERATURES = np.geomspace(0.3, 6, 14)
NEARLY_BEST = 1.03
"""A row's own class is one row short when it is left out, which counts against the smoother fits."""


def smoothest_good_rho(matrix: np.ndarray, targets: np.ndarray, rho: float) -> float:
    """The largest of a few multiples of rho whose leave-one-out log loss is nearly the best."""
    eigenvalues, vectors = np.linalg.eigh(matrix.astype(np.float64) + 1)  # the 1 stands for the bias
    own_class = np.arange(len(targets)), targets.argmax(axis=1)
    losses = np.empty(len(FACTORS))
    for place, factor in enumerate(FACTORS):
        inverted = 1 / (eigenvalues.clip(0) + factor * rho)
        alpha = vectors * inverted @ (vectors.T @ targets)
        left_out = targets - alpha / (vectors**2 @ inverted)[:, None]
        left_out /= left_out.std() or 1
        losses[place] = min(-log_softmax(t * left_out, axis=1)[own_class].mean() for t in TEMPERATURES)
    return rho * float(FACTORS[losses <= NEARLY_BEST * losses.min()].max())
