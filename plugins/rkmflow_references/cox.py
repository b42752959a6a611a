"""Cox's linear model of proportional hazards, with a ridge penalty."""

import numpy as np

from rkmflow import SurvivalModel, SurvivalTarget, TrainingData
from rkmflow_references.handover import require_memory
from rkmflow_references.linear import MOST_ITERATIONS, PenalisedLinear


class RidgeCox(PenalisedLinear, SurvivalModel):
    """Cox's model, with the penalty |coef|^2 / 2C, on the joined views, which should be standardised.

    Examples
    --------
    >>> model = RidgeCox().fit([[2.0], [1.0], [0.0], [-1.0]], [[1, True], [3, True], [4, False], [8, True]])
    >>> bool(model.coef_[0, 0] > 0)
    True
    """

    record = ("converged_",)

    def learn(self, data: TrainingData) -> None:
        from scipy.optimize import minimize

        require_memory(self, data, 8 * (10 * len(data) + 40 * data.widths[0]))
        [X], target, weights = data.take(), data.target, data.weights
        assert isinstance(target, SurvivalTarget)

        def objective(coef: np.ndarray) -> tuple[float, np.ndarray]:
            risk = X @ coef
            risk -= risk.max()
            residuals = target.event - target.baseline_hazard(risk, weights).at(target.time) * np.exp(risk)
            loss = weights.sum() * target.loss(risk, weights) + coef @ coef / (2 * self.C)
            return loss, coef / self.C - X.T @ (weights * residuals)

        options = {"maxiter": MOST_ITERATIONS, "ftol": 1e-14}
        found = minimize(objective, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", options=options)
        self.coef_ = found.x[None]
        self.intercept_ = -np.average(X @ found.x, weights=weights, keepdims=True)
        self.converged_ = bool(found.nit < MOST_ITERATIONS)
