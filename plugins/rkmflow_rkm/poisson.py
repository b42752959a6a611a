"""Counts and skewed amounts: a restricted kernel machine for the log of their mean."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from rkmflow import CountTarget, Likelihood, ReweightedRegressor

LARGEST_LOG = 300.0


@dataclass(eq=False)
class Poisson(Likelihood):
    """log p = y f - exp(f), up to a constant. y need not be whole, nor its variance equal its mean."""

    y: np.ndarray

    has_dispersion = True

    def log_density(self, f: np.ndarray) -> np.ndarray:
        return self.y * f - np.exp(f)

    def derivatives(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.exp(f)
        return self.y - mean, mean


class PoissonRKM(ReweightedRegressor):
    """Multiview restricted kernel machine for counts, and for amounts that are never negative.

        prediction(x) = exp(f(x)),   f(x) = k(x)'alpha + beta

    It maximises the Poisson log-likelihood, less rho / 2 times the squared norm of f.

    Parameters
    ----------
    intervals : bool or "auto", default="auto"
        Whether to measure held-out errors for ``predict_interval``. "auto" gives up if no row can be
        held out.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X = random.uniform(0, 1, (500, 1))
    >>> visits = random.poisson(np.exp(3 * X[:, 0]))
    >>> PoissonRKM(kernel="linear").fit(X, visits).predict([[0.0], [0.7]]).round()
    array([1., 8.])
    """

    intervals: bool | str = "auto"

    target_kind: ClassVar[str] = "counts"

    def read_target(self, y: ArrayLike | None) -> CountTarget:
        return CountTarget.read(y)

    def likelihood(self, target: CountTarget) -> Poisson:  # type: ignore[override]
        return Poisson(target.values)

    def decisions(self, margins: np.ndarray) -> np.ndarray:
        return np.exp(margins.clip(-LARGEST_LOG, LARGEST_LOG))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
