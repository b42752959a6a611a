"""CI-RKM's weights: a row counts for less the farther it lies from its class's centre in feature space."""

from typing import ClassVar

import numpy as np

from rkmflow import Problem, Rule, Weighting, one_of

XI = 1e-4


def centre_distances(problem: Problem) -> np.ndarray:
    """sqrt(K_ii - 2 mean_j K_ij + mean_jl K_jl), with weighted means over the rows of i's class."""
    shares = problem.members() * problem.sample_weight[:, None]
    shares /= shares.sum(axis=0)
    means = problem.kernel @ shares
    own = means[np.arange(len(problem)), problem.labels]
    centres = np.einsum("ic,ic->c", shares, means)
    return np.sqrt(np.maximum(problem.kernel.diagonal() - 2 * own + centres[problem.labels], 0))


def class_maxima(problem: Problem, values: np.ndarray) -> np.ndarray:
    maxima = np.zeros(problem.n_classes)
    np.maximum.at(maxima, problem.labels, values)
    return maxima


def _farthest_classmate(tile: np.ndarray, left: list[np.ndarray], right: list[np.ndarray]) -> np.ndarray:
    squared = left[1][:, None] + right[1] - 2 * tile
    return squared.max(axis=1, where=left[0][:, None] == right[0], initial=0)


class ClassInformed(Weighting):
    """Rows far from their class's centre count for less: w_i = 1 - dist_i / (radius + xi).

    Parameters
    ----------
    radius : "centre" or "diameter", default="centre"
        The class's largest distance to its centre, or its largest between two rows, which is milder.

    Examples
    --------
    >>> from rkmflow import RKM
    >>> X, y = np.array([[0, 1, 2, 6, 3, 7, 8, 9]]).T, [1, 1, 1, 1, 0, 0, 0, 0]
    >>> RKM(sigma=2, weighting=ClassInformed()).fit(X, y).weights_[:4].round(2)
    array([0.43, 0.59, 0.49, 0.  ])
    """

    radius: str = "centre"

    rules: ClassVar[dict[str, Rule]] = {"radius": one_of("centre", "center", "diameter")}

    def weights(self, problem: Problem) -> np.ndarray:
        reach = distances = centre_distances(problem)
        if self.radius == "diameter":
            kernel = problem.kernel
            reach = np.sqrt(kernel.reduce(_farthest_classmate, problem.labels, kernel.diagonal(), how="max"))
        radii = class_maxima(problem, np.maximum(reach, distances))[problem.labels]
        return (radii - distances + XI) / (radii + XI)
