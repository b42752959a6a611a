"""RKM and its multiview and class-informed forms: one bordered system over all rows."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from rkmflow import BorderedClassifier, BorderedSystem, Problem, Rule, Weighting, one_of
from rkmflow_weighting.class_informed import ClassInformed


class MvRKM(BorderedClassifier):
    """Multiview restricted kernel machine. More than two classes go one against the rest.

        (K/eta + lam W^-1) a + b 1 = V y,   1'a = 0,   decision(x) = (k(x)'a/eta + b) / V

    Examples
    --------
    >>> A, B = np.array([[0, 1, 2, 6, 3, 7, 8, 9]]).T, np.array([[1, 0, 3, 2, 7, 5, 9, 6]]).T
    >>> model = MvRKM(eta=0.5, lam=0.2, sigma=2).fit([A, B], [1, 1, 1, 1, -1, -1, -1, -1])
    >>> model.decision_function([[[4]], [[3]]]).round(4)
    array([0.781])
    """

    counterpart: ClassVar[str | None] = "regressor"
    values_grow_with_weight: ClassVar[bool] = False
    one_system: ClassVar[bool] = True

    def systems(self, problem: Problem) -> Iterator[BorderedSystem]:
        yield BorderedSystem(problem.signs(), self.rho)

    def hidden_features(self, problem: Problem, alpha: np.ndarray) -> np.ndarray:
        return problem.signs() * alpha * self.eta * problem.n_views  # h = y a, with a = eta V alpha

    def rho_decides(self) -> bool:
        return True


class RKM(MvRKM):
    """Restricted kernel machine: MvRKM with one view. Several views are joined into one.

    Examples
    --------
    >>> RKM().fit([[0.0], [1.0], [8.0], [9.0]], ["low", "low", "high", "high"]).predict([[7.0]]).tolist()
    ['high']
    """

    multiview = False


class CIRKM(RKM):
    """Class-informed RKM: rows far from their class's centre count for less.

    Parameters
    ----------
    radius : "centre" or "diameter", default="centre"
        What distances are measured against: the class's largest to its centre, or its largest between two
        rows, which gives milder weights.

    Examples
    --------
    >>> X = np.array([[0, 1, 2, 6, 3, 7, 8, 9]]).T
    >>> CIRKM(sigma=2).fit(X, [1, 1, 1, 1, -1, -1, -1, -1]).weights_[:4].round(2)
    array([0.43, 0.59, 0.49, 0.  ])
    """

    radius: str = "centre"

    rules: ClassVar[dict[str, Rule]] = {"radius": one_of("centre", "center", "diameter")}

    def schemes(self) -> list[Weighting]:
        # The scheme applies once. Asked for again, it can only bring a radius of its own.
        asked = super().schemes()
        informed = [scheme for scheme in asked if isinstance(scheme, ClassInformed)]
        if informed and self.radius == "centre":
            return asked
        return [ClassInformed(radius=self.radius), *(scheme for scheme in asked if scheme not in informed)]
