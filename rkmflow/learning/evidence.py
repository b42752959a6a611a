"""The marginal likelihood of numeric targets, with batches of rows taken as independent, and its gradient.

A batch has the covariance C = K + rho (W^-1 + kappa S), where W holds the rows' weights and S marks the pairs
of rows in one group. With Y the centred targets, m = trace(W), and the overall scale profiled out,
-2 log(likelihood) is, up to a constant,

    log det(W C / rho) + m log(rho v),    v = trace(Y' C^-1 Y) / m.

Each batch's v is averaged with that of all batches. A scale of its own keeps a noisy region from narrowing
the kernel everywhere, and the shared half keeps a batch of one class from claiming a perfect fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rkmflow.learning.descent import Gradients, Parameter
from rkmflow.learning.inverse import Inverse
from rkmflow.learning.term_sum import TermSum
from rkmflow.learning.trainable import BatchValues
from rkmflow.runtime.engine import Call, Engine

FIRST_RHO = 0.15
LEAST_RHO = 3e-4
"""Below this, float32 cannot factorise a batch reliably."""
NOISE_PRIOR = 3.0
OUTLYING = 4.5
"""Standard deviations from its leave-one-out prediction, beyond which a target is an outlier."""
ROWS_PER_OUTLIER = 8


class Objective:
    """What the learning minimises on batches of the sample: a function of the kernel, and of rho.

    Parameters
    ----------
    weights : ndarray of shape (rows,)
        At most 1, so that no row counts as several that happen to agree.
    groups : ndarray of shape (rows,) or None
        What the rows of a group have in common is noise, which the kernel gains nothing by explaining.
    """

    def __init__(self, kernel: TermSum, weights: np.ndarray, groups: np.ndarray | None) -> None:
        self.kernel, self.weights, self.groups = kernel, weights, groups
        self.log_rho = Parameter(np.log(FIRST_RHO), NOISE_PRIOR, lowest=np.log(LEAST_RHO))
        self.log_kappa = Parameter(0.0, NOISE_PRIOR)

    @property
    def rho(self) -> float:
        return float(np.exp(self.log_rho.value))

    @property
    def kappa(self) -> float:
        return 0.0 if self.groups is None else float(np.exp(self.log_kappa.value))

    def same_group(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[rows, None] == self.groups[rows]

    def evaluate(self, batches: Sequence[np.ndarray], engine: Engine) -> tuple[float, Gradients]:
        """The loss for each unit of the rows' weight, and its gradient."""
        raise NotImplementedError

    def descend(
        self,
        batches: Sequence[np.ndarray],
        rate: float,
        evidence: float,
        engine: Engine,
        only_rho: bool = False,
    ) -> None:
        """Move the parameters towards the mode of their posterior, given ``evidence`` rows in all."""
        try:
            _, gradients = self.evaluate(batches, engine)
        except np.linalg.LinAlgError:  # a given kernel may be indefinite, which more regularisation mends
            raised = np.log(4 * self.rho)
            self.log_rho = Parameter(raised, NOISE_PRIOR, lowest=raised)
            return
        for parameter, gradient in gradients.items():
            if not only_rho or parameter in (self.log_rho, self.log_kappa):
                parameter.descend(gradient + parameter.prior_gradient() / evidence, rate)

    @property
    def noise(self) -> float:
        """The variance of a row's noise, with what its group shares, as a multiple of the kernel's."""
        return self.rho * (1 + self.kappa)


def mean_gradients(each: Sequence[Gradients], mass: float) -> Gradients:
    """The sum of the batches' gradients, for each unit of their rows' weight."""
    return {key: np.sum([own[key] for own in each], axis=0) / mass for key in each[0]}


@dataclass(eq=False)
class _SolvedBatch:
    rows: np.ndarray
    values: BatchValues
    inverse: np.ndarray
    solved: np.ndarray
    """C^-1 Y"""
    log_determinant: float
    misfit: float
    """trace(Y' C^-1 Y)"""
    excess: float
    """The weighted sum of squares by which outliers were pulled in."""


def _pull_in_outliers(inverse: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The targets, with each that lies far from its leave-one-out prediction moved to the limit.

    The farthest goes first, since an outlier also spoils the predictions for its neighbours.
    """
    targets, roots = targets.copy(), np.sqrt(inverse.diagonal())
    for column in targets.T:
        solved = inverse @ column
        for _ in range(len(column) // ROWS_PER_OUTLIER):
            scores = solved / roots
            row = np.abs(scores).argmax()
            limit = OUTLYING * np.sqrt(np.mean(np.square(scores)))
            if abs(scores[row]) <= 1.05 * limit:
                break
            move = (scores[row] - np.copysign(limit, scores[row])) / roots[row]
            column[row] -= move
            solved -= move * inverse[row]
    return targets


class GaussianEvidence(Objective):
    """The objective of squared loss. The ``targets`` are centred, and in the precision of the terms.

    With ``heavy_tails``, outliers are pulled in, or the kernel would narrow until it could recall them.
    The final fit meets them as they are, so what was cut off counts as more noise.
    """

    def __init__(
        self,
        kernel: TermSum,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
        heavy_tails: bool = False,
    ) -> None:
        super().__init__(kernel, weights, groups)
        self.targets, self.heavy_tails = targets, heavy_tails
        self._excesses: list[float] = []

    @property
    def noise(self) -> float:
        return super().noise + float(np.mean(self._excesses[-3:] or 0.0))

    def _solve(self, rows: np.ndarray) -> _SolvedBatch:
        values = self.kernel.values(rows)
        covariance = values.matrix
        if (same_group := self.same_group(rows)) is not None:
            covariance[same_group] += self.rho * self.kappa
        factorised = Inverse(covariance, self.rho / self.weights[rows])
        inverse, log_determinant = factorised.whole(), factorised.log_determinant
        given = self.targets[rows]
        targets = _pull_in_outliers(inverse, given) if self.heavy_tails else given
        solved = inverse @ targets
        excess = float(self.weights[rows] @ np.square(given - targets).sum(axis=1))
        return _SolvedBatch(
            rows, values, inverse, solved, log_determinant, float(np.vdot(solved, targets)), excess
        )

    def _gradients(self, batch: _SolvedBatch, by_misfit: float) -> Gradients:
        by_covariance = batch.inverse
        by_covariance -= np.dot(by_misfit * batch.solved, batch.solved.T)
        weights = self.weights[batch.rows]
        gradients = batch.values.gradients(by_covariance)
        by_log_rho = self.rho * (by_covariance.diagonal() / weights).sum() + (weights - 1).sum()
        if (same_group := self.same_group(batch.rows)) is not None:
            gradients[self.log_kappa] = self.rho * self.kappa * by_covariance[same_group].sum()
            by_log_rho += gradients[self.log_kappa]
        return gradients | {self.log_rho: by_log_rho}

    def evaluate(self, batches: Sequence[np.ndarray], engine: Engine) -> tuple[float, Gradients]:
        solved = list(engine.run(Call(self._solve, [], rows) for rows in batches))
        masses = np.array([self.weights[rows].sum() for rows in batches])
        mass = masses.sum()
        misfits = np.array([batch.misfit for batch in solved])
        variances = np.maximum((misfits / masses + misfits.sum() / mass) / 2, 1e-30)
        self._excesses.append(sum(batch.excess for batch in solved) / max(misfits.sum(), 1e-30))
        loss = masses @ np.log(self.rho * variances)
        for batch in solved:
            loss += batch.log_determinant + np.log(self.weights[batch.rows] / self.rho).sum()

        by_misfits = (1 / variances + (masses / variances).sum() / mass) / 2
        calls = (Call(self._gradients, [], *pair) for pair in zip(solved, by_misfits.tolist(), strict=True))
        return loss / mass, mean_gradients(list(engine.run(calls)), mass)
