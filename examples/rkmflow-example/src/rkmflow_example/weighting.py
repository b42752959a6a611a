from typing import ClassVar

import numpy as np

from rkmflow import POSITIVE, Problem, Rule, Weighting


class Agreement(Weighting):
    """The share of a row's similarity to the other rows that goes to its own class."""

    floor: float = 0.01

    rules: ClassVar[dict[str, Rule]] = {"floor": POSITIVE}

    def weights(self, problem: Problem) -> np.ndarray:
        members = problem.members() * problem.sample_weight[:, None]
        # One product with K, which need not fit in memory, less each row's similarity to itself.
        similarity = np.abs(problem.kernel @ members - problem.kernel.diagonal()[:, None] * members)
        own = similarity[np.arange(len(problem)), problem.labels]
        return np.maximum(own / (similarity.sum(axis=1) + 1e-12), self.floor)
