"""Every class counts the same."""

import numpy as np

from rkmflow import Problem, Weighting


class ClassBalanced(Weighting):
    """Gives every class the same total weight, and keeps the total over all rows."""

    def weights(self, problem: Problem) -> np.ndarray:
        totals = np.bincount(problem.labels, problem.weights)
        return totals.mean() / totals[problem.labels]
