"""Every class counts the same."""

import numpy as np

from rkmflow import Problem, Weighting


class ClassBalanced(Weighting):
    """Gives every class the same total weight, and keeps the total over all rows.

    Examples
    --------
    >>> from rkmflow import RKM
    >>> RKM(weighting=ClassBalanced()).fit([[0.0], [1.0], [2.0], [9.0]], [0, 0, 0, 1]).weights_.round(2)
    array([0.67, 0.67, 0.67, 2.  ])
    """

    balances_classes = True

    def weights(self, problem: Problem) -> np.ndarray:
        totals = np.bincount(problem.labels, problem.weights)
        return totals.mean() / totals[problem.labels]
