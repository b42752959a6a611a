"""Logistic and ridge regression."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np

from rkmflow import POSITIVE, Block, Classifier, Ladder, Model, Regressor, Rule, Space, TrainingData
from rkmflow_references.handover import for_sklearn, normalised, outcomes_of, require_memory, weights_of

MOST_ITERATIONS = 2000


class PenalisedLinear(Model):
    """A penalised linear function of the joined views.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty on the squared coefficients.

    Attributes
    ----------
    coef_ : ndarray of shape (outputs, n_features)
    intercept_ : ndarray of shape (outputs,)
    """

    C: float = 1.0

    multiview = False
    rules: ClassVar[dict[str, Rule]] = {"C": POSITIVE}
    record: ClassVar[tuple[str, ...]] = ("coef_", "intercept_")

    def decide(self, views: Block) -> np.ndarray:
        return views[0] @ self.coef_.T + self.intercept_

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return {"C": Ladder(10, -3, 1, step=0.5, reach=3)}

    def smoothness(self) -> tuple[float, ...]:
        return (-self.C,)


class Logistic(PenalisedLinear, Classifier):
    """scikit-learn's LogisticRegression on the joined views, which should be standardised.

    Examples
    --------
    >>> Logistic(C=10).fit([[0.0], [1.0], [4.0], [5.0]], ["a", "a", "b", "b"]).predict([[4.5]]).tolist()
    ['b']
    """

    counterpart = "linear"
    record: ClassVar[tuple[str, ...]] = ("converged_",)

    def learn(self, data: TrainingData) -> None:
        from sklearn.linear_model import LogisticRegression

        # A few values for each row and class, and L-BFGS's history of the coefficients.
        require_memory(self, data, 8 * data.n_classes * (4 * len(data) + 40 * data.widths[0]))
        fitted = LogisticRegression(max_iter=MOST_ITERATIONS)
        # C multiplies the loss, as the weights do. scikit-learn's own name for it differs between versions.
        fitted.fit(for_sklearn(data.take()[0]), data.labels, self.C * data.weights)
        self.coef_, self.intercept_ = fitted.coef_, fitted.intercept_
        self.converged_ = bool(fitted.n_iter_.max() < MOST_ITERATIONS)

    def decide(self, views: Block) -> np.ndarray:
        return normalised(super().decide(views))

    def decision_scale(self) -> str:
        return "log_odds"


class LinearRegressor(PenalisedLinear, Regressor):
    """scikit-learn's Ridge, with alpha = 1 / C, on the joined views, which should be standardised.

    Examples
    --------
    >>> LinearRegressor(C=1e6).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).predict([[4.0]]).round(3).tolist()
    [9.0]
    """

    counterpart = "logistic"

    def learn(self, data: TrainingData) -> None:
        from sklearn.linear_model import Ridge

        require_memory(self, data, 0)
        fitted = Ridge(1 / self.C, tol=1e-10)  # for sparse rows, which are solved by iteration
        fitted.fit(for_sklearn(data.take()[0]), outcomes_of(data), weights_of(data))
        self.coef_, self.intercept_ = np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)
