"""Several labels: MvRKM's bordered system, with one right-hand side for each."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from rkmflow import Bernoulli, BorderedModel, BorderedSystem, MultiLabelClassifier, Problem, Target


class MultiLabelRKM(BorderedModel, MultiLabelClassifier):
    """Multiview restricted kernel machine for several yes-or-no labels, with one kernel and one solve.

        (K + rho W^-1) alpha + beta 1 = Y,   1'alpha = 0,   values(x) = k(x)'alpha + beta

    Y has a column of +1 and -1 for each label. A learned kernel is learned under the labels' logistic
    likelihoods, so that it does not take the rows of a rare label for outliers.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> MultiLabelRKM().fit(X, X > 0).predict([[1.0, -1.0], [1.0, 1.0]]).tolist()
    [[1, 0], [1, 1]]
    """

    one_system: ClassVar[bool] = True

    def systems(self, problem: Problem) -> Iterator[BorderedSystem]:
        yield BorderedSystem(problem.target.matrix(), self.rho)

    def likelihood(self, target: Target) -> Bernoulli:
        signs = target.matrix()
        return Bernoulli(signs[:, np.ptp(signs, axis=0) > 0])  # a constant label says nothing of the kernel

    def rho_decides(self) -> bool:
        return True
