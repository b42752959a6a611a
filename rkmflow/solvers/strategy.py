"""The choice of preconditioner and precision for one system, by a forecast of the work that each leaves.

Times are rough nanoseconds of one core. None is measured, so the same input always gives the same choice.
"""

from collections.abc import Iterable, Iterator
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
from rkmflow.solvers.neighbours import (
    HANDLING_COST,
    NeighbourFactor,
    factor_bytes,
    factor_costs,
    factor_steps,
    group_bytes,
)
from rkmflow.solvers.preconditioner import (
    POOL,
    Centres,
    Inverse,
    Woodbury,
    cholesky,
    choose_centres,
    precision_of,
)

# What is tried
FACTORISE_FROM = 1500
"""Smaller systems are factorised without a forecast, unless CG is asked for."""
NEIGHBOURS = (64, 128, 256, 512)
RANKS_PER_NEIGHBOUR = (0.5, 1, 2)
LEAST_ROWS_PER_NEIGHBOUR = 8
LARGEST_RANK = 8192
RANK_DOUBLINGS = 10
LEAST_FIRST_RANK = 100
LEAST_FIRST_RANK_IF_WIDE = 48
FIRST_RANK_BY_PRODUCTS = 16
"""For an operator that gives its values only through products, a column for each centre and candidate."""

# Precision
FLOAT32_ROUNDING = 1e-7
FLOAT32_NOISE = 0.3
"""The most :func:`float32_noise` at which steps are taken in float32."""
ERROR_PER_NOISE = 8
"""The relative error that a solve in float32 alone is expected to leave, for each unit of that noise."""
WIDE = 20.0
"""Nanoseconds per kernel value from which one float64 pass costs more than all of CG's steps."""
MODERATE = 3.0
LONG_PRODUCT = 5e8
"""Nanoseconds per kernel value, and for a whole product, from which narrower views skip that pass too."""

# Steps
FEWEST_SURVEYED = 32
MOST_SURVEYED = 384
"""Rows on which the part of K that the centres leave is looked at."""
DECAY_RANGE = (0.7, 8)
"""The powers of the rank by which that part may be taken to fall."""
LOOSEST_TOL = 0.1
BLOCK_GAIN = 0.12
"""Steps fall as this power of the number of columns that share their search directions."""
FLOAT32_FACTOR_STEPS = 3
"""The steps that mend the rounding of a Cholesky factor in float32."""

# Time
TYPICAL_STEPS = 20
SOLVE_TO_CENTRES = 50
"""A typical solve's products cost at least this many times the first centres' kernel values."""
FEATURE_PASSES = 3
"""How often each value between a row and a centre is priced, in building a low rank."""
WHOLE_FEATURES_FACTOR = 4
"""The cost of the features that a factor from neighbours takes, in units of a plain low rank's."""

# Choosing, and changing the choice
RISK = 0.3
"""The share of their steps' cost that is added for forecasts that may be too low."""
SURE_STEPS = 20
"""A low rank that is forecast to need no more steps than this needs no higher one as insurance."""
SLOW_STEPS = 100
"""With so many steps behind it and as many ahead, a solve takes a stronger preconditioner at any price."""
FARTHEST_EXTRAPOLATION = 10.0
"""A solve's rate is trusted for at most this many times the steps behind it."""
OVERRUN = 1.3
"""A solve keeps its preconditioner unless it is heading for this many times the steps that were forecast."""
RANK_OF_A_NEIGHBOUR = 4
CLEARLY_STRONGER = 1.2
"""Strength is the rank, with each neighbour counted as so many centres. A change must raise it so much."""
WORTH_CHANGING = 0.8
"""A change must bring the time that is left under this share."""
MOST_BUILDING = 6
"""An early rate is a poor guide, so nothing is built that costs over this many times what has been spent."""
MOST_HARDNESS = 1e15

Precision = Literal["float64", "float32", "float32 alone"]
"""Of the steps' products. After "float32" rounds come float64 residuals; "float32 alone" checks a sample."""


@dataclass(frozen=True)
class Options:
    """What the caller allows, and knows, that bears on the choice of a strategy."""

    may_factorise: bool = False
    must_factorise: bool = False
    stands_alone: bool = False
    """Whether no other system's values will cancel this one's, and so magnify its error."""
    is_solved_again: bool = False
    """Whether other weights or targets will follow on the same kernel."""


@dataclass(frozen=True)
class Strategy:
    """One way to solve a system. With neither a rank nor neighbours, the whole matrix is factorised."""

    rank: int
    neighbours: int
    precision: Precision
    steps: float
    building: float
    """The time to build the preconditioner."""
    cost: float
    """The time of the whole solve."""

    @property
    def factorises(self) -> bool:
        return not self.rank

    @property
    def step_cost(self) -> float:
        return (self.cost - self.building) / self.steps

    @property
    def _strength(self) -> int:
        return self.rank + RANK_OF_A_NEIGHBOUR * self.neighbours

    def goes_beyond(self, other: "Strategy") -> bool:
        """Whether it is clearly stronger. Nothing goes beyond itself, so a solver changes only so often."""
        return self.factorises or self._strength > CLEARLY_STRONGER * other._strength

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


def cheapest_beyond(present: Strategy, options: Iterable[Strategy]) -> Strategy | None:
    """The quickest of the options that are clearly stronger than the present strategy."""
    stronger = [option for option in options if option.goes_beyond(present)]
    return min(stronger, key=lambda option: option.cost, default=None)


def credible_steps(spent: int, remaining: float) -> float:
    """The steps that a solve's rate says are ``remaining``, as far as those ``spent`` can show it."""
    return min(remaining, FARTHEST_EXTRAPOLATION * max(spent, SLOW_STEPS))


def float32_noise(operator: Operator, precision: np.ndarray) -> float:
    """By about how much rounding K to float32 moves its eigenvalues, as a share of the smallest ridge."""
    return FLOAT32_ROUNDING * np.abs(operator.diagonal()).mean() * sqrt(operator.n) * precision.max()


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
    if not operator.prices.row_bytes:
        return min(largest_rank(operator), FIRST_RANK_BY_PRODUCTS)
    stepping = operator.in_float32() or operator
    n = operator.n
    whole = stepping.products_cost(TYPICAL_STEPS)
    further = stepping.products_cost(2 * TYPICAL_STEPS) - whole  # without the cost of caching
    step = max(further / TYPICAL_STEPS + operator.prices.latency, 0)
    by_gram = sqrt(step / (FLOP * n))
    by_pivots = (3 * step / (FLOP * (POOL + 3))) ** (1 / 3)
    by_values = whole / SOLVE_TO_CENTRES / (n * operator.prices.value)  # which binds on wide views
    least = LEAST_FIRST_RANK_IF_WIDE if operator.prices.value > WIDE else LEAST_FIRST_RANK
    return min(largest_rank(operator), max(least, int(min(by_gram, by_pivots, by_values))))


class Forecast:
    """How hard a system is, from the centres of a first, cheap preconditioner and a sample of other rows."""

    def __init__(
        self, operator: Operator, ridge: np.ndarray, columns: int, tol: float, seed: int, *, options: Options
    ) -> None:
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
        self._neighbours_correction = 1.0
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
        """Sample the spectrum of E = D^-1/2 (K - FF') D^-1/2, which CG's steps follow.

        ``unexplained`` is E's mean eigenvalue. ``hardness`` is tr E^2 / tr E, a typical large eigenvalue,
        over the bulk of them. ``decay`` is the power of the rank by which that falls, from half the centres
        to all.
        """
        n = self.operator.n
        centres, whitener = self._centres
        wanted = min(MOST_SURVEYED, max(FEWEST_SURVEYED, n // 16), 4 * self.first_rank)
        count = min(wanted, max(FEWEST_SURVEYED // 2, largest_rank(self.operator)))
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
        self.decay = float(np.clip(np.log2((typical[0] + 1e-9) / (typical[1] + 1e-9)), *DECAY_RANGE))

    def _steps(self, rank: int, neighbours: int) -> float:
        """CG's bound, log(2 / tol) / log((sqrt(c) + 1) / (sqrt(c) - 1)), for the condition number c."""
        # The remainder falls as a power of the rank, and all but vanishes at full rank. So c stays above 1.
        share = (rank / self.first_rank) ** -self.decay * (1 - 0.999 * rank / self.operator.n) ** 2
        condition = 1.001 + 2 * self.hardness * share
        steps = log(2 / min(self.tol, LOOSEST_TOL)) / log(1 + 2 / (sqrt(condition) - 1))
        if neighbours:
            steps = min(steps, factor_steps(steps, neighbours)) * self._neighbours_correction
        return 1 + steps / min(self.columns, BLOCK_COLUMNS) ** BLOCK_GAIN

    def _precisions(self) -> Iterator[Precision]:
        yield "float64"
        noise = float32_noise(self.operator, self.precision)
        if self.twin and noise < FLOAT32_NOISE and self.operator.n > FACTORISE_FROM:
            yield "float32"
            is_exact_enough = (
                ERROR_PER_NOISE * noise / (1 + self.unexplained) < WIDER_ALLOWANCE / 2 * self.tol
            )
            is_long = self.prices.value > MODERATE and self.operator.products_cost(1) > LONG_PRODUCT
            is_expensive = is_long or self.prices.value > WIDE
            if is_exact_enough and is_expensive and self.options.stands_alone:
                yield "float32 alone"

    def _products(self, steps: float, precision: Precision) -> float:
        """The time of the steps' products, with the float64 ones that check those in float32."""
        waiting = steps * self.prices.latency
        if precision == "float64" or not self.twin:
            return waiting + self.operator.products_cost(steps + 1, self.columns)
        check = self.operator.products_cost(1, self.columns) if precision == "float32" else 0
        checks = check if check > EXPENSIVE_CHECK else 2 * check
        return waiting + checks + self.twin.products_cost(steps + 1, self.columns)

    def _low_rank_costs(self, rank: int) -> tuple[float, float]:
        """The time to build a low-rank preconditioner, and to apply it once."""
        n = self.operator.n
        value = self.prices.value
        pool = min(n, POOL * rank) if rank > self._drawn else 0
        per_row = rank * (FLOP * rank + FEATURE_PASSES * value + HANDLING_COST)
        building = (n + 2 * pool * self.prices.here) * per_row + 3 * FLOP * rank**3 * self.prices.here
        if not self.prices.row_bytes:  # each candidate takes a column of a product
            building += pool * n * value
        cached = 8 * n * rank < max(self.operator.budget.room, self.operator.budget.matrices / 2)
        each = 8 * READ_COST * self.prices.here if cached else value
        return building, 2 * n * rank * (each + 2 * FLOP * self.columns)

    def _low_ranks(self) -> Iterator[Preconditioner]:
        largest = largest_rank(self.operator)
        for rank in sorted(
            {min(self.first_rank * 2**doublings, largest) for doublings in range(RANK_DOUBLINGS)}
        ):
            yield Preconditioner(rank, 0, self._steps(rank, 0), *self._low_rank_costs(rank))

    def _neighbour_factors(self, itemsize: int) -> Iterator[Preconditioner]:
        """The factors from neighbours that fit the budget. Finding them needs an even diagonal."""
        n = self.operator.n
        prices = self.prices
        budget = self.operator.budget
        diagonal = self.operator.diagonal()
        if not (prices.row_bytes and len(self._centres.rows) and np.ptp(diagonal) <= 1e-9 * diagonal.max()):
            return
        largest = largest_rank(self.operator)
        for count in NEIGHBOURS:
            if n <= LEAST_ROWS_PER_NEIGHBOUR * count or group_bytes(count) >= budget.per_task:
                continue
            for rank in sorted({min(int(count * share), largest) for share in RANKS_PER_NEIGHBOUR}):
                row_bytes = factor_bytes(count, rank, itemsize, min(self.columns, BLOCK_COLUMNS))
                if n * (row_bytes + prices.row_bytes) < budget.matrices:
                    building, applying = factor_costs(n, count, rank, prices.value, self.columns)
                    features, _ = self._low_rank_costs(rank)
                    building = prices.here * building + WHOLE_FEATURES_FACTOR * features
                    steps = self._steps(rank, count)
                    yield Preconditioner(rank, count, steps, building, prices.here * applying)

    def _whole_factors(self, itemsize: int) -> Iterator[Preconditioner]:
        """A Cholesky factor of the whole matrix, if it is allowed and fits in the budget."""
        n = self.operator.n
        prices = self.prices
        fits = itemsize * n**2 <= self.operator.budget.matrices
        if self.options.may_factorise and n > FACTORISE_FROM and fits:
            # Expensive values are cached for the products in any case, and only read here.
            forming = n**2 * itemsize * (min(prices.value, MODERATE) / 16 + WRITE_COST)
            building = prices.here * (forming + FLOP * itemsize / 8 * n**3 / 3)
            applying = prices.here * n**2 * (2 * itemsize * READ_COST + 2 * FLOP * self.columns)
            steps = 1 if itemsize == 8 else FLOAT32_FACTOR_STEPS
            yield Preconditioner(0, 0, steps, building, applying)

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
            self._neighbours_correction *= steps / self._steps(present.rank, present.neighbours)
            return
        while self._steps(present.rank, 0) < 0.9 * steps and self.hardness < MOST_HARDNESS:
            self.hardness = 1.5 * self.hardness + 0.1

    def better(self, present: Strategy, spent: int, remaining: float) -> Strategy | None:
        """A more expensive preconditioner that would pay, now that the present one has shown its rate."""
        remaining = credible_steps(spent, remaining)
        slow = spent >= SLOW_STEPS and remaining > SLOW_STEPS
        if present.factorises or (spent + remaining < OVERRUN * present.steps and not slow):
            return None
        self._learn_from(present, spent + remaining)
        best = cheapest_beyond(present, self.strategies())
        if best is None or slow:
            return best
        saves_time = best.cost < WORTH_CHANGING * remaining * present.step_cost
        time_spent = spent * present.step_cost + present.building
        return best if saves_time and best.building < MOST_BUILDING * time_spent else None
