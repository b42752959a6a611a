"""MvTSVM and MvTPMSVM: a plane per class in each view, and the nearer class wins."""

from collections.abc import Collection, Iterator
from typing import ClassVar

import numpy as np

from rkmflow import POSITIVE, KernelClassifier, Ladder, Rule, Space
from rkmflow_baselines.damped import Damped
from rkmflow_baselines.dual import Dual
from rkmflow_baselines.two_view import Plane, TwoViewClassifier

SIDES = (1, -1)
_Factors = tuple[list[np.ndarray], list[tuple[Damped, ...]]]
"""Each view's kernel matrix, and for each side each view's damped matrix."""


def _unit(coefficients: np.ndarray, bias: np.ndarray, squared_norms: np.ndarray) -> Plane:
    """The plane divided by |w_v|, so that its values are signed distances."""
    norms = np.sqrt(np.maximum(squared_norms, 1e-24))
    return Plane(coefficients / norms[:, None], bias / norms)


class _Twins(TwoViewClassifier):
    planes_per_pair = len(SIDES)

    def margins(self, f_A: np.ndarray, f_B: np.ndarray) -> np.ndarray:
        distances = np.abs(f_A) + np.abs(f_B)
        return distances[:, 1::2] - distances[:, ::2]


class MvTSVM(_Twins):
    """Multiview twin SVM (Xie and Sun 2015): each plane passes near its own class and avoids the other.

        f_v(x) = [k_v(x)', 1] u_v,   Reg = sum_v (sum_own f_v(x_i)^2 + rho |u_v|^2) / 2

    With the linear kernel, f_v(x) = [x', 1] u_v.

    Parameters
    ----------
    rho : float, default=0.1
        The ridge, without which the matrices are singular.

    Examples
    --------
    >>> views = [np.array([[0.0], [1.0], [4.0], [5.0]]), np.array([[1.0], [0.0], [5.0], [4.0]])]
    >>> MvTSVM(sigma=2).fit(views, ["a", "a", "b", "b"]).predict(views).tolist()
    ['a', 'a', 'b', 'b']
    """

    rho: float = 0.1

    rules: ClassVar[dict[str, Rule]] = {"rho": POSITIVE}
    held = (10, 4)

    def matrices(self, K: list[np.ndarray], y: np.ndarray, w: np.ndarray) -> _Factors:
        # With Z the rows' features, P = ZZ'/rho and u = Z'c/rho.
        P = ((own if self.is_linear(v) else own @ own.T) + 1 for v, own in enumerate(K))
        damped = [[Damped(own, w * (y == side)) for side in SIDES] for own in (p / self.rho for p in P)]
        return K, list(zip(*damped, strict=True))

    def planes(self, matrices: _Factors, y: np.ndarray, w: np.ndarray, seed: int) -> Iterator[Plane]:
        K, damped = matrices
        for side, views in zip(SIDES, damped, strict=True):
            bounds = self.bounds(w * (y != side), w * (y == side))
            g = self.solve(Dual([view.G for view in views], y, *bounds, self.eps), seed).g
            c = np.array([view.coefficients(own) for view, own in zip(views, g, strict=True)]) / self.rho
            Kc = np.array([K[v] @ c[v] for v in range(2)])
            coefficients = np.array([c[v] if self.is_linear(v) else Kc[v] for v in range(2)])
            yield _unit(coefficients, c.sum(axis=1), np.sum(coefficients * Kc, axis=1))


class MvTPMSVM(_Twins):
    """Multiview twin parametric-margin SVM (Quadir and Tanveer 2024).

    The plane of class s keeps that class on one side and pushes the other away:

        Reg = sum_v (|w_v|^2 / 2 + s C1 sum_other f_v(x_i)),   with a margin of 0 for its own rows

    It has no bias, except with the linear kernel, where K + 1 stands for K.

    Parameters
    ----------
    C1 : float, default=0.25
        How hard the other class is pushed away. What matters is its ratio to C.

    Examples
    --------
    >>> views = [np.array([[0.0], [1.0], [4.0], [5.0]]), np.array([[1.0], [0.0], [5.0], [4.0]])]
    >>> MvTPMSVM(sigma=2).fit(views, ["a", "a", "b", "b"]).predict(views).tolist()
    ['a', 'a', 'b', 'b']
    """

    C1: float = 0.25

    rules: ClassVar[dict[str, Rule]] = {"C1": POSITIVE}
    penalties = (*TwoViewClassifier.penalties, "C1")

    def matrices(self, K: list[np.ndarray], y: np.ndarray, w: np.ndarray) -> list[np.ndarray]:
        return [np.add(own, 1, out=own) if self.is_linear(v) else own for v, own in enumerate(K)]

    def planes(self, matrices: list[np.ndarray], y: np.ndarray, w: np.ndarray, seed: int) -> Iterator[Plane]:
        for side in SIDES:
            own, g0 = w * (y == side), -side * self.C1 * w * (y != side)
            g, F, *_ = self.solve(Dual(matrices, y, *self.bounds(own, own), self.eps, r=0, g0=g0), seed)
            yield _unit(g, g.sum(axis=1) * [self.is_linear(0), self.is_linear(1)], np.sum(g * F, axis=1))

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        # Scaling C1, C, D and eps together changes no prediction, so only the ratio C1 / C is searched.
        space = KernelClassifier.search_space(self, mode, fixed)
        if "C1" in fixed:
            return space | {"C": [self.C1 * ratio for ratio in Ladder(2, 0, 5).values()]}
        return space | {"C1": [self.C * ratio for ratio in Ladder(2, -5, 0).values()]}

    def smoothness(self) -> tuple[float, ...]:
        return (*KernelClassifier.smoothness(self), self.C1 / self.C)
