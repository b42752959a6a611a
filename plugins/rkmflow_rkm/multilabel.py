"""Several labels: one restricted kernel machine, with a function for the log odds of each."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from rkmflow import LabelsTarget, Likelihood, MultiLabelClassifier, ReweightedModel


@dataclass(eq=False)
class Bernoulli(Likelihood):
    """log p = y f - log(1 + exp(f)), for y from 0 to 1."""

    y: np.ndarray

    def log_density(self, f: np.ndarray) -> np.ndarray:
        return self.y * f - np.logaddexp(0, f)

    def derivatives(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = expit(f)
        return self.y - chance, chance * expit(-f)


class MultiLabelRKM(ReweightedModel, MultiLabelClassifier):
    """Multiview restricted kernel machine for several yes-or-no labels, which share one kernel.

        log odds of label j = k(x)'alpha_j + beta_j

    It maximises the labels' summed log-likelihoods, less rho / 2 times the functions' squared norms.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> MultiLabelRKM().fit(X, X > 0).predict([[1.0, -1.0], [1.0, 1.0]]).tolist()
    [[1, 0], [1, 1]]
    """

    def likelihood(self, target: LabelsTarget) -> Bernoulli:  # type: ignore[override]
        # A label that no row has, or all have, would get infinite log odds. It gets Laplace's estimate.
        smoothed_share = (target.flags.sum(axis=0) + 1) / (len(target) + 2)
        is_constant = (target.flags == target.flags[0]).all(axis=0)
        return Bernoulli(np.where(is_constant, smoothed_share, target.flags))
