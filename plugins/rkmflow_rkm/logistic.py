"""The RKM with a likelihood for classes."""

from typing import ClassVar

from rkmflow import Bernoulli, ReweightedClassifier, Target


class LogisticRKM(ReweightedClassifier):
    """A weighted multiview RKM, solved again until its weights fit the logistic likelihood.

        (K + rho W^-1) alpha + beta 1 = f + (y - p) / (p (1 - p)),   1'alpha = 0,   W = diag(w p (1 - p))

    Here f = K alpha + beta is the log odds, p = 1 / (1 + exp(-f)), y is 0 or 1, and w is the rows' weight.
    Unlike squared loss, the likelihood does not take the rows of a rare class for outliers. More than two
    classes go one against the rest, each with solves of its own.

    Parameters
    ----------
    probability : bool or "auto", default="auto"
        Whether to calibrate ``predict_proba`` on held-out values. True also moves a two-class boundary
        that is clearly off even odds. False saves that time, and gives no probabilities.

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [6.0], [3.0], [7.0], [8.0], [9.0]]
    >>> model = LogisticRKM(kernel="linear", lam=1e-6).fit(X, [0, 0, 0, 0, 1, 1, 1, 1])
    >>> model.coef_.round(2), model.predict([[2.0], [7.0]])
    (array([[0.61]]), array([0, 1]))
    """

    probability: bool | str = "auto"

    counterpart: ClassVar[str | None] = "regressor"

    def likelihood(self, target: Target) -> Bernoulli:
        return Bernoulli(target.matrix())
