"""The error on each group when it is left out, as the objective for a few large groups.

If the rows of a group share their target, the marginal likelihood rewards a kernel that recognises the group.
With many groups, a batch takes one row of each. With few, that would leave nothing to learn from.

For C = K + rho W^-1, Q = C^-1 and alpha = Q Y, the residuals of the rows S when they are left out are
r = (Q_SS)^-1 alpha_S. With u = (Q_SS)^-1 W r, the gradient of r' W r by C is -2 Q_:S u (alpha - Q_:S r)'.
"""

from collections.abc import Sequence

import numpy as np

from rkmflow.learning.descent import Gradients
from rkmflow.learning.evidence import Objective, mean_gradients
from rkmflow.learning.inverse import Inverse
from rkmflow.learning.term_sum import TermSum
from rkmflow.runtime.engine import Call, Engine


class LeftOutError(Objective):
    """m log(mean squared residual), for batches of weight m. The ``targets`` are centred."""

    def __init__(self, kernel: TermSum, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> None:
        super().__init__(kernel, weights, groups=None)
        self.targets, self.left_out_groups = targets, groups

    def _batch(self, rows: np.ndarray) -> tuple[float, Gradients]:
        values, weights, groups = self.kernel.values(rows), self.weights[rows], self.left_out_groups[rows]
        inverse = Inverse(values.matrix, self.rho / weights).whole().astype(np.float64)
        alpha = inverse @ self.targets[rows]

        misfit, pulls, remainders = 1e-30, [], []
        for group in np.unique(groups):
            own = groups == group
            columns = inverse[:, own]
            residuals = np.linalg.solve(columns[own], alpha[own])
            weighted = weights[own, None] * residuals
            misfit += float(np.vdot(weighted, residuals))
            pulls.append(columns @ np.linalg.solve(columns[own], weighted))
            remainders.append(alpha - columns @ residuals)
        mass = weights.sum()
        half = np.hstack(pulls) @ np.hstack(remainders).T * (-mass / misfit)
        by_covariance = (half + half.T).astype(values.matrix.dtype)
        by_log_rho = self.rho * (by_covariance.diagonal() / weights).sum()
        return mass * np.log(misfit / mass), values.gradients(by_covariance) | {self.log_rho: by_log_rho}

    def evaluate(self, batches: Sequence[np.ndarray], engine: Engine) -> tuple[float, Gradients]:
        losses, gradients = zip(*engine.run(Call(self._batch, [], rows) for rows in batches), strict=True)
        mass = sum(self.weights[rows].sum() for rows in batches)
        return sum(losses) / mass, mean_gradients(gradients, mass)
