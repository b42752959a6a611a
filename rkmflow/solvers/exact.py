"""The exact bordered system. Its matrix is indefinite, so CG runs on the plane 1'alpha = total."""

from typing import TYPE_CHECKING, cast

import numpy as np

from rkmflow.errors import InputError
from rkmflow.operator.base import DenseOperator, Operator
from rkmflow.operator.features import EPSILON
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.solvers.card_strategy import CardForecast
from rkmflow.solvers.cg import EXPENSIVE_CHECK, FLOAT32_GAIN, WIDER_ALLOWANCE, Iterate, LinearSystem
from rkmflow.solvers.preconditioner import Inverse, are_alike, cholesky
from rkmflow.solvers.strategy import Forecast, Options, Strategy
from rkmflow.solvers.system import BorderedSystem, Solution, SolveReport

if TYPE_CHECKING:
    from rkmflow.operator.cuda.operators import CardOperator

CHECKED_ROWS = 128
"""Rows whose float64 residual stands for all, where a whole product is expensive."""
SOLVES_AHEAD = 3
"""A system that is solved a second time is expected to be solved about so many times more."""


def root_mean_square(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))


@one_blas_thread()
def forecast_for(
    operator: Operator, ridge: np.ndarray, columns: int, tol: float, seed: int, options: Options
) -> Forecast:
    """What chooses and builds this operator's preconditioner."""
    if operator.on_card:
        on_card = CardForecast(cast("CardOperator", operator), ridge, columns, seed, options=options)
        return cast(Forecast, on_card)
    return Forecast(operator, ridge, columns, tol, seed, options=options)


class _Projected(LinearSystem):
    """(K + D) alpha = targets - beta 1, with D = rho / weights, and alpha held on its plane."""

    def __init__(self, operator: Operator, system: BorderedSystem, weights: np.ndarray) -> None:
        self.operator = operator
        self.trace = np.abs(operator.diagonal()).sum()
        self._state(system, weights)

    def _state(self, system: BorderedSystem, weights: np.ndarray) -> None:
        self.rhs = system.targets
        self.total = system.totals
        self.ridge = system.rho / weights
        if not np.isfinite(self.trace) or not np.isfinite(self.rhs).all():
            raise InputError(
                "The kernel values overflow or are not numbers. Scale the views, or change sigma."
            )
        # With constant targets, only the constraint sets the size of things.
        n = self.operator.n
        forced = np.abs(self.total) * (self.trace / n + self.ridge.min()) / n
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

    def _kernel_times(self, iterate: Iterate) -> np.ndarray:
        """K alpha, which the residual gives without a product."""
        assert iterate.residual is not None
        return self.rhs - self.ridge[:, None] * iterate.x - iterate.residual

    def fitted(self, iterate: Iterate) -> np.ndarray:
        assert iterate.residual is not None
        return self._kernel_times(iterate) + iterate.residual.mean(axis=0)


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

    def restate(self, system: BorderedSystem, weights: np.ndarray, last: Iterate, tol: float) -> Iterate:
        self._state(system, weights)
        self.inverse = np.copy  # frees the old factor's memory
        self.use(cholesky(self.operator, self.ridge))
        return Iterate(self.start())


class Preconditioned(_Projected):
    """Products with the operator, and whichever preconditioner the forecast finds cheapest."""

    def __init__(
        self,
        operator: Operator,
        system: BorderedSystem,
        weights: np.ndarray,
        tol: float,
        seed: int,
        options: Options,
    ) -> None:
        super().__init__(operator, system, weights)
        self.forecast = forecast_for(operator, self.ridge, system.width, tol, seed, options)
        self.twin = self.forecast.twin
        self.seed = seed
        self._solves = SOLVES_AHEAD if options.is_solved_again else 1
        self._adopt(self.forecast.best())

    def _adopt(self, strategy: Strategy) -> None:
        self.strategy = strategy
        self.name = "direct" if strategy.factorises else "cg"
        self.in_float32 = strategy.precision != "float64"
        self.own_bytes = 8 * self.operator.n * (strategy.rank + strategy.neighbours or self.operator.n)
        self.float32_gain = np.inf if strategy.precision == "float32 alone" else FLOAT32_GAIN
        self._build()

    def _build(self) -> None:
        self.inverse = np.copy  # frees the old preconditioner's memory
        if self.strategy.factorises:
            self._stepping()  # cached tiles serve the factorisation too
        values = self.twin if self.twin and self.in_float32 else self.operator
        inverse, self.rank = self.forecast.build(self.strategy, values, self.ridge)
        self._built_for = self.ridge
        self.use(inverse)
        self._stepping()

    def restate(self, system: BorderedSystem, weights: np.ndarray, last: Iterate, tol: float) -> Iterate:
        product = self._kernel_times(last)
        on_the_plane = np.array_equal(self.total, system.totals)
        self._state(system, weights)
        self._solves = SOLVES_AHEAD
        self._stepping()
        if not are_alike(self._built_for, self.ridge):
            self._build()
        if not on_the_plane:
            return Iterate(last.x.copy())
        residual = self.rhs - self.ridge[:, None] * last.x - product
        return Iterate(last.x.copy(), residual, self.norm(residual), measured=True)

    def _stepping(self) -> Operator:
        """The operator for the steps, which is the only one to cache tiles."""
        used, other = (
            (self.twin, self.operator) if self.twin and self.in_float32 else (self.operator, self.twin)
        )
        if other:
            other.release()
        used.cache(self._solves * (self.strategy.steps + 1 + self.strategy.factorises), self.rhs.shape[1])
        return used

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        operator = self.twin if self.twin and in_float32 else self.operator
        return operator.multiply(x) + self.ridge[:, None] * x

    def passes_spot_check(self, iterate: Iterate, goal: np.ndarray) -> bool:
        """Rounding errs alike in all rows, so a few of them show how far the recurrence is from the truth."""
        if not self.in_float32 or iterate.residual is None:
            return False
        eased = self.strategy.precision == "float32 alone" and self.allowance < WIDER_ALLOWANCE
        if not (eased or self.is_rough(goal)) and self.operator.products_cost(1) < EXPENSIVE_CHECK:
            return False
        x = iterate.x
        rows = sample_rows(self.operator.n, CHECKED_ROWS, self.seed + 2)
        true = self.rhs[rows] - self.ridge[rows, None] * x[rows] - self.operator.multiply_rows(rows, x)
        drift = true - iterate.residual[rows]
        error = np.hypot(iterate.error, self.norm(drift))
        if passes := bool((error <= (WIDER_ALLOWANCE / 2 if eased else 1) * goal).all()):
            iterate.error = error
            self.allowance = WIDER_ALLOWANCE if eased else self.allowance
            iterate.residual += drift.mean(axis=0)  # which goes into beta
        return passes

    def leave_float32(self) -> None:
        self.in_float32 = False
        self.forecast.twin = None
        self.float32_gain = FLOAT32_GAIN
        self._stepping()

    def strengthen(self, spent: int, remaining: float) -> bool:
        if better := self.forecast.better(self.strategy, spent, remaining):
            self._adopt(better)
        return better is not None
