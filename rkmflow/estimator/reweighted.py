"""Models that state a likelihood. The framework solves weighted systems until their weights fit it."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from rkmflow.estimator.bordered import BorderedClassifier, BorderedModel, BorderedRegressor
from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.solving.expansion import Expansion
from rkmflow.estimator.solving.left_out import rows_to_leave_out
from rkmflow.estimator.solving.problem import Problem
from rkmflow.estimator.target import Target
from rkmflow.learning.likelihood import Likelihood
from rkmflow.learning.newton import solve_likelihood, working_values
from rkmflow.operator.expansion import Support
from rkmflow.operator.on_rows import RowOperator
from rkmflow.solvers.approximation import TrialSystem
from rkmflow.solvers.leave_out import left_out_values
from rkmflow.solvers.system import BorderedSystem

SOLVES_OF_NEWTON = 2
"""Newton's rough solves together cost about so many whole ones."""


class ReweightedModel(BorderedModel):
    """A kernel machine with any concave log-likelihood. A subclass writes :meth:`likelihood`.

    Each latent function f = k(x)'alpha + beta maximises

        sum_i w_i log p(y_i | f_i) - rho alpha' K alpha / 2,

    by Newton's method. A learned kernel is learned under the same likelihood. The margins are the latent
    values, and :meth:`decisions` may turn them into predictions.
    """

    one_system: ClassVar[bool] = True
    fast_search: ClassVar[bool] = False
    squared_loss: ClassVar[bool] = False
    values_grow_with_weight: ClassVar[bool] = False

    def likelihood(self, target: Target) -> Likelihood:
        """The likelihood of the training rows' outcomes, with one column for each latent function."""
        raise NotImplementedError

    def system_sizes(self, problem: Problem) -> list[int]:
        return [len(problem)] * SOLVES_OF_NEWTON * self.likelihood(problem.target).shape[1]

    def arrays_held(self) -> int:
        return super().arrays_held() + 6

    def rho_decides(self) -> bool:
        return True

    def _trial(self, data: TrainingData) -> TrialSystem:
        """Newton's first step, with the columns on one scale."""
        likelihood = self.likelihood(data.target)
        f = np.zeros(likelihood.shape) + likelihood.best_constant(data.weights)
        targets, curvatures = working_values(likelihood.given(f, data.weights), f)
        system = BorderedSystem(targets * np.sqrt(curvatures.mean(axis=0)), self.rho)
        return TrialSystem(system, data.weights * curvatures.mean(axis=1), has_link=True)

    def solve_systems(self, problem: Problem, data: TrainingData) -> np.ndarray | None:
        likelihood, operator = self.likelihood(problem.target), problem.kernel
        width = likelihood.shape[1]
        solutions = [
            solve_likelihood(likelihood.column(c), problem.weights, self.rho, operator, problem.solver)
            for c in range(width)
        ]
        alpha = np.hstack([solution.alpha for solution in solutions]) if operator.exact else None
        operator.release()

        rows = operator.support if isinstance(operator, RowOperator) else data.rows
        support = Support(
            rows, np.hstack([solution.coefficients for solution in solutions]), np.arange(width)
        )
        biases = np.concatenate([solution.beta for solution in solutions])
        self.part_widths_ = [width]
        reports = [solution.report for solution in solutions]
        self.keep_solution(Expansion(self.kernel_, [support], biases), reports, data.workspace)
        return alpha

    def leave_one_out(self, data: TrainingData) -> HeldOut | None:
        """One Newton step away from the fit, without each row: in closed form, for a few thousand rows."""
        rows = rows_to_leave_out(data)
        if self.schemes() or not len(rows):
            return None
        latent = replace(self._expansion(), margins=np.asarray)
        f = np.concatenate(list(latent.margin_blocks(data.rows, data.workspace)))
        targets, curvatures = working_values(self.likelihood(data.target).given(f, data.weights), f)
        operator, columns = self._operator(data), []
        for own_targets, own_curvatures in zip(targets.T, curvatures.T, strict=True):
            system = BorderedSystem(own_targets, self.rho)
            values = left_out_values(operator.new_array(), data.weights * own_curvatures, system, data.groups)
            if values is None:
                return None
            columns.append(values[rows])
        return HeldOut(rows, self.decisions(self._margins(np.hstack(columns))))


class ReweightedClassifier(ReweightedModel, BorderedClassifier):
    """A classifier that states a likelihood. Its decision values are the latent values.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from scipy.special import log_ndtr
    >>> @dataclass
    ... class Probit(Likelihood):
    ...     signs: np.ndarray
    ...
    ...     def log_density(self, f):
    ...         return log_ndtr(self.signs * f)
    >>> class ProbitRKM(ReweightedClassifier):
    ...     def likelihood(self, target):
    ...         return Probit(target.matrix())
    >>> ProbitRKM().fit([[0.0], [1.0], [8.0], [9.0]], [0, 0, 1, 1]).predict([[2.0], [7.0]])
    array([0, 1])
    """


class ReweightedRegressor(ReweightedModel, BorderedRegressor):
    """A regressor that states a likelihood. :meth:`decisions` turns latent values into predictions.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass
    ... class Gamma(Likelihood):
    ...     y: np.ndarray
    ...
    ...     def log_density(self, f):
    ...         return -f - self.y * np.exp(-f)
    >>> class GammaRKM(ReweightedRegressor):
    ...     def likelihood(self, target):
    ...         return Gamma(target.values)
    ...
    ...     def decisions(self, margins):
    ...         return np.exp(margins)
    >>> GammaRKM(kernel="linear", lam=1e-6).fit([[0.0], [1.0], [2.0]], [1, 2, 4]).predict([[3.0]]).round(2)
    array([8.])
    """
