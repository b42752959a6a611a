"""The choice of preconditioner and precision for one system, by a forecast of the work that each leaves.

Times are rough nanoseconds of one core. None is measured, so the same input always gives the same choice.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import log, sqrt
from typing import Literal, NamedTuple

import numpy as np

from rkmflow.kernels.summed import FLOP
from rkmflow.operator.base import READ_COST, Features, Operator
from rkmflow.operator.caching import WRITE_COST
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.solvers.cg import BLOCK_COLUMNS, EXPENSIVE_CHECK, WIDER_ALLOWANCE
from rkmflow.solvers.neighbours import NeighbourFactor, factor_bytes, factor_costs
from rkmflow.solvers.preconditioner import (
    POOL,
    Centres,
    Inverse,
    Woodbury,
    cholesky,
    choose_centres,
    precision_of,
)

SURVEYED = 384
"""Rows on which the part of K that the centres leave is looked at."""
NEIGHBOURS = (64, 128, 256, 512)
WIDE = 20.0
"""Nanoseconds per kernel value from which one float64 pass costs more than all of CG's steps."""
SURE_STEPS = 20
"""A low rank that is forecast to need no more steps than this needs no higher one as insurance."""
FACTORISE_FROM = 1500
"""Smaller systems are factorised without a forecast, unless CG is asked for."""
MODERATE, LONG_PRODUCT = 3.0, 5e8
"""Nanoseconds per kernel value, and for a whole product, from which narrower views skip that pass too."""
LARGEST_RANK = 8192
RISK = 0.3
"""The share of their steps' cost that is added for forecasts that may be too low."""
SLOW_STEPS = 100
"""With so many steps behind it and as many ahead, a solve takes a stronger preconditioner at any price."""
FLOAT32_NOISE = 0.3
"""The most :func:`float32_noise` at which steps are taken in float32."""

Precision = Literal["float64", "float32", "float32 alone"]
"""Of the steps' products. After "float32" rounds come float64 residuals; "float32 alone" checks a sample."""


@dataclass(frozen=True)
class Strategy:
    """One way to solve a system. With neither a rank nor neighbours, the whole matrix is factorised."""

    rank: int
    neighbours: int
    precision: Precision
    steps: float
    building: float
    cost: float

    @property
    def factorises(self) -> bool:
        return not self.rank

    def goes_beyond(self, other: "Strategy") -> bool:
        """Whether it is clearly stronger. Nothing goes beyond itself, so a solver changes only so often."""
        return self.factorises or self.rank + 4 * self.neighbours > 1.2 * (other.rank + 4 * other.neighbours)

    def __str__(self) -> str:
        if self.factorises:
            return "Cholesky" if self.precision == "float64" else "Cholesky in float32"
        sparse = f" and {self.neighbours} neighbours" if self.neighbours else ""
        return f"about {self.steps:.0f} steps of conjugate gradients, with rank {self.rank:,}{sparse}"


class Preconditioner(NamedTuple):
    """The steps that a preconditioner would leave, and the time to build it and to apply it once."""

    rank: int
    neighbours: int
    steps: float
    building: float
    applying: float


def float32_noise(operator: Operator, precision: np.ndarray) -> float:
    """By about how much rounding K to float32 moves its eigenvalues, as a share of the smallest ridge."""
    return 1e-7 * np.abs(operator.diagonal()).mean() * sqrt(operator.n) * precision.max()


def largest_rank(operator: Operator) -> int:
    """What the budget allows: a pool of at least three rows per centre, and Gram matrices in tasks."""
    budget = operator.budget
    by_matrices = sqrt(budget.matrices / (8 * max(4, 2 + budget.threads)))
    by_tasks = sqrt(budget.per_task / 20)
    row_bytes = operator.prices.row_bytes
    by_rows = budget.matrices / (6 * row_bytes if row_bytes else 32 * operator.n)
    return max(1, int(min(operator.n, by_matrices, by_tasks, by_rows, LARGEST_RANK)))


def first_rank(operator: Operator) -> int:
    """The rank whose Gram matrix costs about as much as one step of CG."""
    if not operator.prices.row_bytes:  # every centre and candidate takes a column of a product
        return min(largest_rank(operator), 16)
    stepping = operator.in_float32() or operator
    n = operator.n
    whole = stepping.products_cost(20)
    step = (stepping.products_cost(40) - whole) / 20 + operator.prices.latency
    by_gram = sqrt(max(step, 0) / (FLOP * n))
    by_pivots = (3 * max(step, 0) / (FLOP * (POOL + 3))) ** (1 / 3)
    by_values = whole / 50 / (n * operator.prices.value)  # on wide views, the centres' values are the cost
    least = 48 if operator.prices.value > WIDE else 100
    return min(largest_rank(operator), max(least, int(min(by_gram, by_pivots, by_values))))


class Forecast:
    """How hard a system is, from the centres of a first, cheap preconditioner and a sample of other rows."""

    def __init__(
        self, operator: Operator, ridge: np.ndarray, columns: int, tol: float, seed: int, *, options: set[str]
    ) -> None:
        """``options`` may hold "factorise" and "float32 alone"."""
        self.operator = operator
        self.columns = columns
        self.tol = tol
        self.seed = seed
        self.options = options
        self.prices = operator.prices
        self.precision = precision_of(operator, ridge)
        self.twin = operator.in_float32()
        self._features: Features | None = None
        self.first_rank = first_rank(operator)
        self._drawn = self.first_rank
        self._centres = choose_centres(operator, self.precision, self.first_rank, seed)
        self._sparse_error = 1.0
        self._survey()

    def centres(self, rank: int) -> Centres:
        if rank > self._drawn:
            self._centres = choose_centres(self.operator, self.precision, rank, self.seed)
            self._drawn = rank
        return self._centres.first(rank)

    def build(self, strategy: Strategy, values: Operator, ridge: np.ndarray) -> tuple[Inverse, int]:
        """The strategy's approximate inverse of ``values + diag(ridge)``, and its rank.

        Low-rank features do not depend on the ridge, so a later call with the same rank reuses them.
        """
        self.precision = precision_of(self.operator, ridge)
        if strategy.factorises:
            self._features = None
            return cholesky(values, ridge), 0
        with one_blas_thread():
            centres = self.centres(strategy.rank)
            rank = len(centres.rows)
            if strategy.neighbours:
                self._features = None
                low_rank = self.operator.features(*centres, None).array()
                return NeighbourFactor(values, low_rank, ridge, strategy.neighbours, self.seed), rank
            if not rank:
                return partial(np.multiply, self.precision[:, None]), 0
            if self._features is None or self._features.rank != rank:
                self._features = None  # frees the old ones first
                self._features = self.operator.features(*centres, self.precision)
            return Woodbury(self._features, self.precision), rank

    def _survey(self) -> None:
        """CG's steps follow the spectrum of E = D^-1/2 (K - FF') D^-1/2. Its moments can be sampled."""
        n = self.operator.n
        centres, whitener = self._centres
        count = min(SURVEYED, max(32, n // 16), max(16, largest_rank(self.operator)), 4 * self.first_rank)
        rows = sample_rows(n, count, self.seed + 1)
        lookup = self.operator.gathered(np.concatenate([rows, centres]))
        own = slice(0, len(rows))
        roots = np.sqrt(self.precision[rows])[:, None]
        scaled = roots * lookup(own, own) * roots.T
        features = roots * (lookup(own, slice(len(rows), None)) @ whitener) if len(centres) else roots[:, :0]
        typical = []
        for rank in (len(centres) // 2, len(centres)):
            remainder = scaled - features[:, :rank] @ features[:, :rank].T
            diagonal = np.abs(remainder.diagonal())
            np.fill_diagonal(remainder, 0)
            beside = n * np.mean(remainder**2)
            typical.append((np.mean(diagonal**2) + beside) / (diagonal.mean() + 1e-300))  # tr E^2 / tr E
        self.unexplained = float(diagonal.mean())
        self.hardness = typical[1] / (1 + max(0, diagonal.mean() - 2 * sqrt(beside)))
        self.decay = float(np.clip(np.log2((typical[0] + 1e-9) / (typical[1] + 1e-9)), 0.7, 8))

    def _steps(self, rank: int, neighbours: int) -> float:
        share = (rank / self.first_rank) ** -self.decay * (1 - 0.999 * rank / self.operator.n) ** 2
        condition = 1.001 + 2 * self.hardness * share
        steps = log(2 / min(self.tol, 0.1)) / log(1 + 2 / (sqrt(condition) - 1))
        if neighbours:  # measured on real tables: the factor leaves few steps, however many there were
            steps = min(steps, (20 + steps / 16) * (256 / neighbours) ** 0.4) * self._sparse_error
        return 1 + steps / min(self.columns, BLOCK_COLUMNS) ** 0.12

    def _precisions(self) -> Iterator[Precision]:
        yield "float64"
        noise = float32_noise(self.operator, self.precision)
        if self.twin and noise < FLOAT32_NOISE and self.operator.n > FACTORISE_FROM:
            yield "float32"
            passes = 8 * noise / (1 + self.unexplained) < WIDER_ALLOWANCE / 2 * self.tol
            long = self.prices.value > MODERATE and self.operator.products_cost(1) > LONG_PRODUCT
            expensive = long or self.prices.value > WIDE
            if passes and expensive and "float32 alone" in self.options:
                yield "float32 alone"

    def _products(self, steps: float, precision: Precision) -> float:
        waiting = steps * self.prices.latency
        if precision == "float64" or not self.twin:
            return waiting + self.operator.products_cost(steps + 1, self.columns)
        check = self.operator.products_cost(1, self.columns) if precision == "float32" else 0
        checks = check if check > EXPENSIVE_CHECK else 2 * check
        return waiting + checks + self.twin.products_cost(steps + 1, self.columns)

    def _low_rank_costs(self, rank: int) -> tuple[float, float]:
        """To build and to apply."""
        n = self.operator.n
        value = self.prices.value
        pool = min(n, POOL * rank) if rank > self._drawn else 0
        per_row = rank * (FLOP * rank + 3 * value + 2)
        building = (n + 2 * pool * self.prices.here) * per_row + 3 * FLOP * rank**3 * self.prices.here
        if not self.prices.row_bytes:  # each candidate takes a column of a product
            building += pool * n * value
        cached = 8 * n * rank < max(self.operator.budget.room, self.operator.budget.matrices / 2)
        each = 8 * READ_COST * self.prices.here if cached else value
        return building, 2 * n * rank * (each + 2 * FLOP * self.columns)

    def _low_ranks(self) -> Iterator[Preconditioner]:
        largest = largest_rank(self.operator)
        for rank in sorted({min(self.first_rank * 2**doublings, largest) for doublings in range(10)}):
            yield Preconditioner(rank, 0, self._steps(rank, 0), *self._low_rank_costs(rank))

    def _neighbour_factors(self, itemsize: int) -> Iterator[Preconditioner]:
        """Those that fit the budget. Neighbours are found by kernel values, which needs an even diagonal."""
        n = self.operator.n
        prices = self.prices
        budget = self.operator.budget
        diagonal = self.operator.diagonal()
        if not (prices.row_bytes and len(self._centres.rows) and np.ptp(diagonal) <= 1e-9 * diagonal.max()):
            return
        largest = largest_rank(self.operator)
        for count in NEIGHBOURS:
            for rank in sorted({min(count * times // 2, largest) for times in (1, 2, 4)}):
                row_bytes = factor_bytes(count, rank, itemsize, min(self.columns, BLOCK_COLUMNS))
                fits = (
                    n * (row_bytes + prices.row_bytes) < budget.matrices and 100 * count**2 < budget.per_task
                )
                if fits and n > 8 * count:
                    building, applying = factor_costs(n, count, rank, prices.value, self.columns)
                    building = prices.here * building + 4 * self._low_rank_costs(rank)[0]
                    yield Preconditioner(
                        rank, count, self._steps(rank, count), building, prices.here * applying
                    )

    def _whole_factors(self, itemsize: int) -> Iterator[Preconditioner]:
        """A Cholesky factor of the whole matrix, if it is allowed and fits in the budget."""
        n = self.operator.n
        prices = self.prices
        if (
            "factorise" in self.options
            and n > FACTORISE_FROM
            and itemsize * n**2 <= self.operator.budget.matrices
        ):
            # Expensive values are cached for the products in any case, and only read here.
            forming = n**2 * itemsize * (min(prices.value, MODERATE) / 16 + WRITE_COST)
            building = prices.here * (forming + FLOP * itemsize / 8 * n**3 / 3)
            applying = prices.here * n**2 * (2 * itemsize * READ_COST + 2 * FLOP * self.columns)
            yield Preconditioner(0, 0, 1 if itemsize == 8 else 3, building, applying)

    def strategies(self) -> Iterator[Strategy]:
        """Every preconditioner in every precision, with the time of the whole solve."""
        for precision in self._precisions():
            itemsize = 8 if precision == "float64" else 4
            options = *self._low_ranks(), *self._neighbour_factors(itemsize), *self._whole_factors(itemsize)
            for rank, neighbours, steps, building, applying in options:
                cost = building + steps * applying + self._products(steps, precision)
                yield Strategy(rank, neighbours, precision, steps, building, cost)

    def best(self) -> Strategy:
        """The strategy that is forecast to be quickest, with an allowance for the forecast's errors."""

        def with_risk(option: Strategy, sure_steps: int = 0) -> float:
            if option.factorises:  # a forecast errs mostly by too few steps, and this does not rely on it
                return option.cost
            doubtful = 1 if option.neighbours else max(0, 1 - sure_steps / option.steps)
            return option.cost + RISK * doubtful * (option.cost - option.building)

        options = list(self.strategies())
        safest = min(options, key=with_risk)
        if safest.factorises:
            return safest
        iterating = [option for option in options if not option.factorises]
        return min(iterating, key=lambda option: with_risk(option, SURE_STEPS))

    def _learn_from(self, present: Strategy, steps: float) -> None:
        """Raise the forecast until it gives the present strategy the steps that it is seen to need."""
        if present.neighbours:
            self._sparse_error *= steps / self._steps(present.rank, present.neighbours)
            return
        while self._steps(present.rank, 0) < 0.9 * steps and self.hardness < 1e15:
            self.hardness = 1.5 * self.hardness + 0.1

    def better(self, present: Strategy, spent: int, remaining: float) -> Strategy | None:
        """A more expensive preconditioner that would pay, now that the present one has shown its rate."""
        step = (present.cost - present.building) / present.steps
        remaining = min(remaining, 10.0 * max(spent, SLOW_STEPS))
        slow = spent >= SLOW_STEPS and remaining > SLOW_STEPS
        if present.factorises or (spent + remaining < 1.3 * present.steps and not slow):
            return None
        self._learn_from(present, spent + remaining)
        stronger = [other for other in self.strategies() if other.goes_beyond(present)]
        best = min(stronger, key=lambda strategy: strategy.cost, default=None)
        if best is None or slow:
            return best
        # An early rate is a poor guide, so nothing is built that costs much more than has been spent.
        pays = best.cost < 0.8 * remaining * step and best.building < 6 * (spent * step + present.building)
        return best if pays else None
