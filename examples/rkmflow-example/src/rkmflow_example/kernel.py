import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from rkmflow import Kernel, Matrix


class Cauchy(Kernel):
    """1 / (1 + |x - z|^2 / sigma^2), which falls off more slowly than the RBF kernel."""

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        return 1 / (1 + euclidean_distances(left, right, squared=True) / self.sigma**2)
