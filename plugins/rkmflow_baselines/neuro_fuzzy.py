"""NF-RVFL: a layer of fuzzy rules in front of a randomised network."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from rkmflow import Matrix, Rule, Space, TrainingData, dense, integer, one_of
from rkmflow_baselines.networks import ACTIVATIONS, RVFL, Layers
from rkmflow_baselines.reuse import reused
from rkmflow_references.handover import openmp_threads

SAMPLE_ROWS = 10_000
"""The most rows that the rules' centres are found from."""


def fuzzy_c_means(X: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    memberships = random.dirichlet(np.ones(count), len(X))
    for _ in range(100):
        pull = memberships**2 * weights[:, None]
        centres = pull.T @ X / pull.sum(axis=0)[:, None]
        nearness = 1 / np.maximum(cdist(X, centres, "sqeuclidean"), 1e-12)
        previous, memberships = memberships, nearness / nearness.sum(axis=1, keepdims=True)
        if np.abs(memberships - previous).max() < 1e-6:
            break
    return centres


class NFRVFL(RVFL):
    """Neuro-fuzzy RVFL (Sajid et al. 2024).

        T = softmax_k(-|x - c_k|^2) * (X A),   Z = [T, activation([T, 0.1] W), X]

    Parameters
    ----------
    activation : str, default="tanh"
        The hidden nodes' function, as for RVFL.
    n_rules : int, default=15
        The number of centres c_k. There are no more than distinct rows.
    centres : "kmeans", "fuzzy" or "random", default="kmeans"
        Whether they come from k-means, from fuzzy c-means, or are random rows.

    Examples
    --------
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], ["a", "a", "b", "b"]
    >>> NFRVFL(n_rules=2).fit(X, y).predict([[1.5]]).tolist()
    ['b']
    """

    activation: str = "tanh"
    n_rules: int = 15
    centres: str = "kmeans"

    rules: ClassVar[dict[str, Rule]] = {"n_rules": integer(1), "centres": one_of("kmeans", "fuzzy", "random")}

    def _centres(self, data: TrainingData) -> np.ndarray:
        random = np.random.default_rng([data.seed, 1])
        size = min(len(data), SAMPLE_ROWS, max(self.n_rules, data.memory // (64 * data.widths[0])))
        rows = np.sort(random.choice(len(data), size, replace=False))
        X, places = np.unique(dense(data.take(rows)[0]), axis=0, return_inverse=True)
        weights, count = np.bincount(places.ravel(), data.sample_weight[rows]), min(self.n_rules, len(X))
        if count == len(X):
            return X
        if self.centres == "random":
            return X[random.choice(len(X), count, replace=False, p=weights / weights.sum())]
        if self.centres == "fuzzy":
            return fuzzy_c_means(X, weights, count, random)
        from sklearn.cluster import KMeans

        with openmp_threads(1):
            clusters = KMeans(count, random_state=random.integers(2**31)).fit(X, sample_weight=weights)
        return clusters.cluster_centers_

    def draw(self, data: TrainingData, random: np.random.Generator) -> Layers:
        centres = reused("centres", self, data, ("C", "n_hidden", "activation"), lambda: self._centres(data))
        A, W = random.random(centres.T.shape), random.random((len(centres) + 1, self.n_hidden))
        return {"centres": centres, "A": A, "W": W, "activation": self.activation}

    @staticmethod
    def features(layers: Layers, X: Matrix) -> np.ndarray:
        X, centres, W = dense(X), layers["centres"], layers["W"]
        # |x|^2 is the same for every rule, so the softmax does without it.
        T = softmax(2 * X @ centres.T - np.sum(centres**2, axis=1), axis=1) * (X @ layers["A"])
        return np.hstack([T, ACTIVATIONS[layers["activation"]](T @ W[:-1] + 0.1 * W[-1]), X])

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        counts = list(range(5, 51, 5)) if mode == "paper" else [5, 15, 45]
        return {"n_rules": counts} | super().search_space(mode, fixed)

    def smoothness(self) -> tuple[float, ...]:
        return (*super().smoothness(), -self.n_rules)
