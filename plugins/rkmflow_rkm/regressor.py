"""RKM regression: the classifier's bordered system, with the targets on the right-hand side."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from rkmflow import BorderedRegressor, BorderedSystem, Problem


class RKMRegressor(BorderedRegressor):
    """Multiview restricted kernel machine for one or several numeric targets.

        (K + rho W^-1) alpha + beta 1 = y,   1'alpha = 0,   prediction(x) = k(x)'alpha + beta

    The system is linear and its bias is free, so the targets need no centring or scaling. Several targets
    share one kernel and are solved together.

    Parameters
    ----------
    intervals : bool or "auto", default="auto"
        Whether to measure held-out errors for ``predict_interval``. "auto" gives up if no row can be
        held out. False saves about half of the time.

    Examples
    --------
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> model = RKMRegressor(sigma=1, lam=0.1).fit(X, y)
    >>> model.predict([[np.pi / 2]]).round(1)
    array([1.])
    >>> model.predict_interval([[np.pi / 2]], level=0.9).round(1)
    array([[0.9, 1.2]])
    """

    intervals: bool | str = "auto"

    counterpart: ClassVar[str | None] = "mvrkm"
    values_grow_with_weight: ClassVar[bool] = False
    one_system: ClassVar[bool] = True

    def systems(self, problem: Problem) -> Iterator[BorderedSystem]:
        yield BorderedSystem(problem.values, self.rho)

    def hidden_features(self, problem: Problem, alpha: np.ndarray) -> np.ndarray:
        return alpha * self.eta * problem.n_views

    def rho_decides(self) -> bool:
        return True
