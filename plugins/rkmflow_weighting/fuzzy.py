"""Intuitionistic-fuzzy scores: nearness to the class's centre, set against the labels of the neighbours."""

from functools import partial
from typing import ClassVar

import numpy as np

from rkmflow import POSITIVE, Problem, Rule, Weighting
from rkmflow_weighting.class_informed import XI, centre_distances, class_maxima


def _neighbours(
    reach: float, tile: np.ndarray, left: list[np.ndarray], right: list[np.ndarray]
) -> np.ndarray:
    """The weight of each row's neighbours: all of them, and those with another label."""
    near = left[1][:, None] + right[1] - 2 * tile < reach**2
    return np.column_stack([near @ right[2], (near & (left[0][:, None] != right[0])) @ right[2]])


class IntuitionisticFuzzy(Weighting):
    """Rows count for less when they lie far from their class's centre, or among another class.

    With mu the class-informed weight and nu = (1 - mu) x the share of neighbours with another label,

        score = mu if nu = 0,   else 0 if mu <= nu,   else (1 - nu) / (2 - mu - nu)

    A class whose scores are all zero keeps its memberships.

    Parameters
    ----------
    power : float, default=1.0
        The weight is ``score ** power``.

    Examples
    --------
    >>> from rkmflow import RKM
    >>> X, y = np.array([[0, 1, 2, 7.5, 6, 7, 8, 9]]).T, [1, 1, 1, 1, 0, 0, 0, 0]
    >>> int(RKM(weighting=IntuitionisticFuzzy()).fit(X, y).weights_[:4].argmin())
    3
    """

    power: float = 1.0

    rules: ClassVar[dict[str, Rule]] = {"power": POSITIVE}

    def weights(self, problem: Problem) -> np.ndarray:
        distances = centre_distances(problem)
        radii = class_maxima(problem, distances)
        mu = 1 - distances / (radii[problem.labels] + XI)
        per_row = problem.labels, problem.kernel.diagonal(), problem.sample_weight
        nearby, strangers = problem.kernel.reduce(partial(_neighbours, radii.max()), *per_row).T
        nu = (1 - mu) * strangers / np.maximum(nearby, problem.sample_weight)
        scores = np.where(nu == 0, mu, (mu > nu) * (1 - nu) / np.maximum(2 - mu - nu, 1e-300))
        return np.where(class_maxima(problem, scores)[problem.labels] > 0, scores, mu) ** self.power
