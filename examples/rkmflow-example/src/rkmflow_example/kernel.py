from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from rkmflow import Kernel


class Cauchy(Kernel):
    """1 / (1 + |x - z|^2 / sigma^2), which falls off more slowly than the RBF kernel."""

    def tile(self, left: Any, right: Any) -> np.ndarray:
        return 1 / (1 + euclidean_distances(left, right, squared=True) / self.sigma**2)
