"""SVM-2K and MVLDM: one pair of functions that separates the classes."""

from collections.abc import Collection, Iterator
from typing import ClassVar

import numpy as np

from rkmflow import NON_NEGATIVE, POSITIVE, InputError, KernelClassifier, Ladder, Rule, Space
from rkmflow_baselines.damped import Damped
from rkmflow_baselines.dual import Dual
from rkmflow_baselines.two_view import Plane, TwoViewClassifier


class SVM2K(TwoViewClassifier):
    """SVM-2K (Farquhar et al. 2005): an SVM on each of two views, made to agree.

    Reg = sum_v (|w_v|^2 + b_v^2) / 2,   G_v = K_v + 1,   decision = (f_A + f_B) / 2

    Examples
    --------
    >>> views = [np.array([[0.0], [1.0], [4.0], [5.0]]), np.array([[1.0], [0.0], [5.0], [4.0]])]
    >>> SVM2K(sigma=2).fit(views, ["a", "a", "b", "b"]).predict(views).tolist()
    ['a', 'a', 'b', 'b']
    """

    def matrices(self, K: list[np.ndarray], y: np.ndarray, w: np.ndarray) -> list[np.ndarray]:
        return [np.add(own, 1, out=own) for own in K]

    def planes(self, matrices: list[np.ndarray], y: np.ndarray, w: np.ndarray, seed: int) -> Iterator[Plane]:
        g = self.solve(Dual(matrices, y, *self.bounds(w, w), self.eps), seed).g
        yield Plane(g, g.sum(axis=1))


class MVLDM(TwoViewClassifier):
    """Multiview large margin distribution machine (Hu et al.).

    With m and V the weighted mean and variance of the margins y_i f_v(x_i) over both views,

        Reg = (|w_A|^2 + theta |w_B|^2) / 2 + lam1 V - lam2 m^2,   decision = (f_A + theta f_B) / 2

    Parameters
    ----------
    C : float, default=10.0
        The penalty on the hinge losses.
    eps : float, default=0.01
        The disagreement between the views that goes unpunished.
    lam1 : float, default=1.0
        The penalty on the margins' variance.
    lam2 : float, default=1.0
        The reward for their squared mean. If it is too large there is no minimum, and the fit is refused.
    theta : float, default=1.0
        The weight of the second view.

    Examples
    --------
    >>> views = [np.array([[0.0], [1.0], [4.0], [5.0]]), np.array([[1.0], [0.0], [5.0], [4.0]])]
    >>> MVLDM(sigma=2).fit(views, ["a", "a", "b", "b"]).predict(views).tolist()
    ['a', 'a', 'b', 'b']
    """

    C: float = 10.0
    eps: float = 0.01
    lam1: float = 1.0
    lam2: float = 1.0
    theta: float = 1.0

    rules: ClassVar[dict[str, Rule]] = {"lam1": NON_NEGATIVE, "lam2": NON_NEGATIVE, "theta": POSITIVE}
    penalties = (*TwoViewClassifier.penalties, "lam2")
    held = (6, 4)

    def matrices(self, K: list[np.ndarray], y: np.ndarray, w: np.ndarray) -> list[Damped]:
        K[1] /= self.theta
        return [Damped(own, self.lam1 * w / w.sum()) for own in K]

    def planes(self, matrices: list[Damped], y: np.ndarray, w: np.ndarray, seed: int) -> Iterator[Plane]:
        # The squared mean is a term of rank one, which Sherman-Morrison turns into the dual's link.
        mean, kappa = w * y / w.sum(), (self.lam1 + self.lam2) / 2
        p = np.array([view.G @ mean for view in matrices])
        slack = 1 - kappa * np.sum(p @ mean)
        if slack <= 1e-12:
            raise InputError(
                f"MVLDM's objective has no minimum with lam2={self.lam2:g} on this data: the reward for "
                "the mean margin outweighs the penalties. Lower lam2, or raise lam1."
            )
        link = np.sqrt(kappa / slack) * p
        g = self.solve(
            Dual([view.G for view in matrices], y, *self.bounds(w, w), self.eps, link=link), seed
        ).g
        g = g + kappa / slack * np.vdot(p, g) * mean
        yield Plane([matrices[0].coefficients(g[0]), matrices[1].coefficients(g[1]) / self.theta])

    def margins(self, f_A: np.ndarray, f_B: np.ndarray) -> np.ndarray:
        return (f_A + self.theta * f_B) / 2

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        space = KernelClassifier.search_space(self, mode, fixed)
        if mode == "paper":
            return space | {"lam1": [0.1, 1.0, 10.0], "lam2": [0.1, 1.0], "C": Ladder(10, -2, 2)}
        return space | {"C": Ladder(10, -2, 1)}
