"""TMvRKM: one plane per class, close to its own rows and pushed away from the other class's."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import ClassVar

import numpy as np

from rkmflow import (
    BOOLEAN,
    POSITIVE,
    BorderedClassifier,
    BorderedSystem,
    InputError,
    KernelSum,
    Problem,
    Rule,
    Space,
    one_of,
)


@cache
def _pairs(n_classes: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(n_classes, 1)


class TMvRKM(BorderedClassifier):
    """Twin multiview restricted kernel machine. More than two classes vote, one against one.

    For the plane of class A against class B, with rho = eta lam:

        (K_AA + rho W_A^-1) h + beta 1 = K_AB w_B,   1'h = sum(w_B)
        g_A(x) = 1 + (k_A(x)'h - k_B(x)'w_B + beta) / (eta V),   decision(x) = g_+(x) - g_-(x)

    ``balanced`` scales w_B to sum to 1, which helps on uneven classes. ``eta2`` and ``lam2`` set the
    plane of ``classes_[0]`` in a binary problem.
    """

    balanced: bool = False
    eta2: float | None = None
    lam2: float | None = None

    rules: ClassVar[dict[str, Rule]] = {
        "balanced": BOOLEAN,
        "eta2": POSITIVE | one_of(None),
        "lam2": POSITIVE | one_of(None),
    }

    def _plane(self, c: int) -> tuple[float, float]:
        return (self.eta, self.lam) if c else (self.eta2 or self.eta, self.lam2 or self.lam)

    def systems(self, problem: Problem) -> Iterator[BorderedSystem | KernelSum]:
        classes = range(problem.n_classes)
        if len(classes) > 2 and (self.eta2 or self.lam2):
            raise InputError(
                f"eta2 and lam2 are for two classes, and y has {len(classes)}. Leave them unset."
            )
        push = problem.members() * problem.weights[:, None]  # column B holds w_B
        if self.balanced:
            push /= push.sum(axis=0)
        pushed, totals = problem.kernel @ push, push.sum(axis=0)
        for c in classes:
            # K_AA is the same whoever the opponent is, so all of a class's planes are one system.
            rows, others = np.flatnonzero(problem.labels == c), [d for d in classes if d != c]
            eta, lam = self._plane(c)
            yield BorderedSystem(pushed[rows][:, others], eta * lam, totals[others], rows)
            yield KernelSum(push[rows, c], rows)

    def system_sizes(self, problem: Problem) -> list[int]:
        return np.bincount(problem.labels).tolist()

    def margins(self, values: list[np.ndarray], n_views: int) -> np.ndarray:
        """g_B - g_A for each pair of classes A < B, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
        planes, pushes = np.stack(values[::2], axis=1), np.hstack(values[1::2])
        low, high = _pairs(pushes.shape[1])
        g_high = (planes[:, high, low] - pushes[:, low]) / self._plane(1)[0]
        g_low = (planes[:, low, high - 1] - pushes[:, high]) / self._plane(0)[0]
        return (g_high - g_low) / n_views

    def vote(self, margins: np.ndarray, n_classes: int) -> np.ndarray:
        if n_classes == 2:
            return margins
        low, high = (np.eye(n_classes)[side] for side in _pairs(n_classes))
        votes, sums = (margins > 0) @ high + (margins <= 0) @ low, margins @ (high - low)
        # Scaled to within a third of a vote, the summed margins break ties and nothing else.
        return votes + sums / np.maximum(3 * np.abs(sums).max(axis=1, keepdims=True), 1e-300)

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return super().search_space(mode, fixed) | ({"balanced": [True, False]} if mode == "auto" else {})

    def rho_decides(self) -> bool:
        return not (self.eta2 or self.lam2)
