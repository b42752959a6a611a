"""Kernels that are a profile of a distance."""

from typing import ClassVar

import numpy as np

from rkmflow.kernels.base import Kernel
from rkmflow.kernels.metrics import METRICS, Metric, category_distances, split_categories
from rkmflow.rows.blocks import Matrix, ViewSummary

FARTHEST = 1e30
"""A profile sees no larger number, so that it never meets an infinity."""


class DistanceKernel(Kernel):
    """``profile(rate * distance)``, where only the rate depends on sigma.

    A subclass that names a ``metric`` runs in the compiled tile loop, with its own :meth:`profile`,
    ``rate``, ``adapt`` and ``prepare``. One that writes :meth:`distances` or :meth:`tile` runs those.

    Attributes
    ----------
    metric : {"sqeuclidean", "manhattan", "chi2"} or None
        The distance between prepared rows.
    categories : int
        How many categories end each prepared row, as pairs of columns: a level's code, and its cost.
        Where two rows' codes differ, both costs add to their distance.

    Examples
    --------
    >>> import numpy as np
    >>> class Cauchy(DistanceKernel):
    ...     metric = "sqeuclidean"
    ...
    ...     def profile(self, t):
    ...         return 1 / (1 + t)
    >>> Cauchy().tile(np.array([[0.0]]), np.array([[0.0], [1.0], [2.0]]))
    array([[1. , 0.5, 0.2]])
    """

    metric: ClassVar[Metric | None] = None
    categories: int = 0

    @property
    def rate(self) -> float:
        """1 / sigma, or its square where the distance is a square."""
        return 1 / self.sigma**2 if self.metric == "sqeuclidean" else 1 / self.sigma

    def profile(self, t: np.ndarray) -> np.ndarray:
        """The kernel value at ``t = rate * distance``.

        A profile is compiled if it keeps to ``+ - * /``, whole and half powers, and NumPy's ``exp``,
        ``sqrt``, ``minimum`` and ``maximum``. Any other runs in NumPy.
        """
        return np.exp(-t)

    def distances(self, left: Matrix, right: Matrix) -> np.ndarray:
        """A new array of the distances between two sets of prepared rows."""
        if self.metric is None:
            raise NotImplementedError(f"{type(self).__name__} needs a metric, or a distances method.")
        if not self.categories:
            return METRICS[self.metric](left, right)
        left, left_pairs = split_categories(left, self.categories)
        right, right_pairs = split_categories(right, self.categories)
        distances = category_distances(left_pairs, right_pairs)
        if left.shape[1]:
            distances += METRICS[self.metric](left, right)
        return distances

    def from_distances(self, distances: np.ndarray) -> np.ndarray:
        """A new array of the kernel values at these distances."""
        with np.errstate(over="ignore"):
            scaled = self.rate * distances
        return self.profile(np.minimum(scaled, FARTHEST, out=scaled))

    def scale(self, view: ViewSummary) -> float:
        """The mean distance over a sample of rows; its root where the distance is a square."""
        rows = self.prepare(view.sample())
        count = rows.shape[0]
        mean = float(self.distances(rows, rows).sum() / max(count * (count - 1), 1))
        return mean**0.5 if self.metric == "sqeuclidean" else mean

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        return self.from_distances(self.distances(left, right))

    def diagonal(self, rows: Matrix) -> np.ndarray:
        return self.from_distances(np.zeros(rows.shape[0]))


class SquaredDistance(DistanceKernel):
    """No kernel, but the squared distances themselves, for work that needs several functions of them."""

    metric = "sqeuclidean"

    def __init__(self, categories: int) -> None:
        self.categories = categories

    def profile(self, t: np.ndarray) -> np.ndarray:
        return t
