from collections.abc import Collection, Iterator
from itertools import combinations
from typing import ClassVar

import numpy as np

from rkmflow import POSITIVE, BorderedClassifier, BorderedSystem, Problem, Rule, Space


class PairwiseRKM(BorderedClassifier):
    """One machine for each pair of classes, trained on the rows of those two alone.

    A class's score is the sum of its margins, each limited to ``cap`` so that one easy opponent cannot
    decide. A small cap comes close to counting votes.
    """

    cap: float = 0.5

    rules: ClassVar[dict[str, Rule]] = {"cap": POSITIVE}

    def systems(self, problem: Problem) -> Iterator[BorderedSystem]:
        for low, high in combinations(range(problem.n_classes), 2):
            rows = np.isin(problem.labels, (low, high))
            yield BorderedSystem(np.where(problem.labels[rows] == high, 1, -1), self.rho, rows=rows)

    def margins(self, values: list[np.ndarray], n_views: int) -> np.ndarray:
        return np.hstack(values)

    def vote(self, margins: np.ndarray, n_classes: int) -> np.ndarray:
        if n_classes == 2:
            return margins
        low, high = (np.eye(n_classes)[side] for side in np.triu_indices(n_classes, 1))
        return np.clip(margins, -self.cap, self.cap) @ (high - low)

    def rho_decides(self) -> bool:
        return True

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return super().search_space(mode, fixed) | {"cap": [0.1, 0.5]}
