"""The exact bordered system. Its matrix is indefinite, so CG runs on the plane 1'alpha = total."""

import numpy as np

from rkmflow.errors import InputError
from rkmflow.operator.base import DenseOperator, Operator
from rkmflow.operator.features import EPSILON
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.solvers.cg import DEAR_CHECK, FLOAT32_GAIN, WIDER_ALLOWANCE, Iterate, LinearSystem
from rkmflow.solvers.neighbours import NeighbourFactor
from rkmflow.solvers.preconditioner import Inverse, cholesky, low_rank
from rkmflow.solvers.strategy import Forecast, Strategy
from rkmflow.solvers.system import BorderedSystem, Solution, SolveReport

CHECKED_ROWS = 128
"""Rows whose float64 residual stands for all, where a whole product is dear."""


def root_mean_square(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))


class _Projected(LinearSystem):
    def __init__(self, operator: Operator, system: BorderedSystem, weights: np.ndarray) -> None:
        self.operator, self.rhs, self.total = operator, system.targets, system.totals
        self.ridge = system.rho / weights
        self.trace = np.abs(operator.diagonal()).sum()
        if not np.isfinite(self.trace) or not np.isfinite(self.rhs).all():
            raise InputError(
                "The kernel values overflow or are not numbers. Scale the views, or change sigma."
            )
        # With constant targets, only the constraint sets the size of things.
        forced = np.abs(self.total) * (self.trace / operator.n + self.ridge.min()) / operator.n
        scale = np.maximum(self.norm(self.rhs), 1e-4 * forced)
        self.scale = np.where(scale > 0, scale, 1.0)

    def use(self, inverse: Inverse) -> None:
        self.inverse = inverse
        with one_blas_thread():
            ones = inverse(np.ones((self.operator.n, 1)))
        self.normal = ones / ones.sum()  # moving alpha along this changes little but beta

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        return self.operator.multiply(x) + self.ridge[:, None] * x

    def precondition(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual = residual - self.normal.T @ residual
        z = self.inverse(residual)
        return residual, z - self.normal * z.sum(axis=0)

    def norm(self, residual: np.ndarray) -> np.ndarray:
        """The fitted values are wrong by K (K + D)^-1 times the residual, which is no larger than it."""
        return root_mean_square(residual - residual.mean(axis=0))  # a constant only moves beta

    def floor(self, x: np.ndarray) -> np.ndarray:
        others = root_mean_square(self.ridge[:, None] * x) + root_mean_square(self.rhs)
        return EPSILON * (2 * self.trace * root_mean_square(x) + 8 * others)

    def residual(self, x: np.ndarray) -> np.ndarray:
        x += self.normal * (self.total - x.sum(axis=0))
        return super().residual(x)

    def solution(self, iterate: Iterate, report: SolveReport) -> Solution:
        assert iterate.residual is not None
        return Solution(iterate.x, iterate.residual.mean(axis=0), report)


class Factorised(_Projected):
    """The dense matrix and its Cholesky factor. CG only mends what rounding leaves."""

    name = "direct"
    own_bytes = np.inf  # it is exact at once, so never worth keeping

    def __init__(self, operator: Operator, system: BorderedSystem, weights: np.ndarray) -> None:
        super().__init__(DenseOperator(operator.dense()), system, weights)
        self.use(cholesky(self.operator, self.ridge))

    def start(self) -> np.ndarray:
        with one_blas_thread():
            return self.precondition(self.rhs)[1]


class Preconditioned(_Projected):
    """Products with the operator, and whichever preconditioner the forecast finds cheapest."""

    def __init__(
        self,
        operator: Operator,
        system: BorderedSystem,
        weights: np.ndarray,
        tol: float,
        seed: int,
        options: set[str],
    ) -> None:
        super().__init__(operator, system, weights)
        with one_blas_thread():
            self.forecast = Forecast(operator, self.ridge, system.width, tol, seed, options=options)
        self.twin, self.seed = self.forecast.twin, seed
        self._adopt(self.forecast.best())

    def _adopt(self, strategy: Strategy) -> None:
        self.strategy, self.inverse = strategy, np.copy  # frees the old preconditioner's memory
        self.name = "direct" if strategy.factorises else "cg"
        self.in_float32 = strategy.precision != "float64"
        self.own_bytes = 8 * self.operator.n * (strategy.rank + strategy.neighbours or self.operator.n)
        self.float32_gain = np.inf if strategy.precision == "float32 alone" else FLOAT32_GAIN
        if strategy.factorises:
            self.rank = 0
            self.use(cholesky(self._stepping(), self.ridge))
            return
        with one_blas_thread():
            centres = self.forecast.centres(strategy.rank)
            self.rank = len(centres.rows)
            if strategy.neighbours:
                values = self.twin if self.twin and self.in_float32 else self.operator
                features = self.operator.features(*centres, None).array()
                self.use(NeighbourFactor(values, features, self.ridge, strategy.neighbours, self.seed))
            else:
                self.use(low_rank(self.operator, centres, self.forecast.precision))
        self._stepping()

    def _stepping(self) -> Operator:
        """The operator for the steps, which is the only one to keep tiles."""
        used, other = (
            (self.twin, self.operator) if self.twin and self.in_float32 else (self.operator, self.twin)
        )
        if other:
            other.release()
        used.keep(self.strategy.steps + 1 + self.strategy.factorises, self.rhs.shape[1])
        return used

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        operator = self.twin if self.twin and in_float32 else self.operator
        return operator.multiply(x) + self.ridge[:, None] * x

    def passes_spot_check(self, iterate: Iterate, goal: np.ndarray) -> bool:
        """Rounding errs alike in all rows, so a few of them show how far the recurrence is from the truth."""
        if not self.in_float32 or iterate.residual is None:
            return False
        eased = self.strategy.precision == "float32 alone" and self.allowance < WIDER_ALLOWANCE
        if not eased and self.operator.products_cost(1) < DEAR_CHECK:
            return False
        x, rows = iterate.x, sample_rows(self.operator.n, CHECKED_ROWS, self.seed + 2)
        true = self.rhs[rows] - self.ridge[rows, None] * x[rows] - self.operator.multiply_rows(rows, x)
        drift = true - iterate.residual[rows]
        error = np.hypot(iterate.error, self.norm(drift))
        if passes := bool((error <= (WIDER_ALLOWANCE / 2 if eased else 1) * goal).all()):
            iterate.error, self.allowance = error, WIDER_ALLOWANCE if eased else self.allowance
            iterate.residual += drift.mean(axis=0)  # which goes into beta
        return passes

    def leave_float32(self) -> None:
        self.in_float32, self.forecast.twin, self.float32_gain = False, None, FLOAT32_GAIN
        self._stepping()

    def strengthen(self, spent: int, remaining: float) -> bool:
        if better := self.forecast.better(self.strategy, spent, remaining):
            self._adopt(better)
        return better is not None
