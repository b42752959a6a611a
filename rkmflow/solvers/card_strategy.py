"""The choice of preconditioner and precision on a card, where dense algebra is cheap beside kernel values.

There are two: a Cholesky factor of the whole, and a high rank. Times are rough nanoseconds of one card.
"""

from collections.abc import Iterator
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from rkmflow.solvers.preconditioner import Inverse, precision_of
from rkmflow.solvers.strategy import (
    FLOAT32_NOISE,
    Options,
    Precision,
    Strategy,
    cheapest_beyond,
    credible_steps,
    float32_noise,
)

if TYPE_CHECKING:
    from rkmflow.operator.cuda.features import CardFeatures
    from rkmflow.operator.cuda.operators import CardOperator

FLOP = 1 / 45_000
"""Nanoseconds for one operation of a matrix product."""
STEP_LATENCY = 2e6
"""The vectors' trips, and the host's sums between them."""
RANK_PER_ROOT = 14
"""At this rank for each root of the rows, building the preconditioner costs a few products."""
RANK_DOUBLINGS = 4
TYPICAL_STEPS = 50
FLOAT32_FACTOR_STEPS = 4
"""The steps that mend the rounding of a Cholesky factor in float32."""
STEPS_DECAY = 0.6
"""Steps fall as this power of the rank: doubling it saves a third."""
USABLE_SHARE = 0.7
"""Of the card's free memory, for a preconditioner."""
SQUARES_HELD = 6
"""Matrices of rank x rank in float64, while a low rank is built."""


class CardForecast:
    """A card's :class:`Forecast`. It assumes a typical system, and corrects that from the steps."""

    def __init__(
        self, operator: "CardOperator", ridge: np.ndarray, columns: int, seed: int, *, options: Options
    ):
        self.operator = operator
        self.columns = columns
        self.seed = seed
        self.options = options
        noise = float32_noise(operator, precision_of(operator, ridge))
        self.twin = operator.in_float32() if noise < FLOAT32_NOISE and not options.must_factorise else None
        self.room = USABLE_SHARE * operator.free_bytes()
        self.largest_rank = max(1, min(operator.n, int(sqrt(self.room / (8 * SQUARES_HELD)))))
        self.first_rank = min(self.largest_rank, int(RANK_PER_ROOT * sqrt(operator.n)))
        self.first_steps = float(TYPICAL_STEPS)
        self._features: CardFeatures | None = None

    def strategies(self) -> Iterator[Strategy]:
        """A factor of the whole, if it is allowed, and low ranks unless a factor is demanded."""
        n = self.operator.n
        values = self.twin or self.operator
        precision: Precision = "float32" if self.twin else "float64"

        def strategy(rank: int, steps: float, building: float) -> Strategy:
            cost = building + steps * STEP_LATENCY + values.products_cost(steps + 1, self.columns)
            return Strategy(rank, 0, precision, steps, building, cost)

        factor_bytes = values.dtype.itemsize * n**2 / 2
        is_demanded = self.options.must_factorise
        if is_demanded:
            self.operator.require_room(factor_bytes / USABLE_SHARE, f"a Cholesky factor of {n:,} rows")
        if is_demanded or (self.options.may_factorise and factor_bytes < self.room):
            yield strategy(0, FLOAT32_FACTOR_STEPS if self.twin else 1, FLOP * n**3 / 3)
        if is_demanded:
            return
        ranks = {
            min(self.first_rank * 2**doublings, self.largest_rank) for doublings in range(RANK_DOUBLINGS)
        }
        for rank in sorted(ranks):
            steps = 1 + self.first_steps * (rank / self.first_rank) ** -STEPS_DECAY
            operations = 3 * n + 6 * rank  # for each entry of a rank x rank matrix
            yield strategy(rank, steps, FLOP * rank**2 * operations)

    def best(self) -> Strategy:
        """The quicker of a factor and the first rank. Higher ranks wait until the steps show a need."""
        first = (option for option in self.strategies() if option.rank <= self.first_rank)
        return min(first, key=lambda option: option.cost)

    def better(self, present: Strategy, spent: int, remaining: float) -> Strategy | None:
        """A stronger preconditioner that would pay, now that the present one has shown its rate."""
        if present.factorises:
            return None
        remaining = credible_steps(spent, remaining)
        self.first_steps = (spent + remaining) * (present.rank / self.first_rank) ** STEPS_DECAY
        best = cheapest_beyond(present, self.strategies())
        return best if best and best.cost < remaining * present.step_cost else None

    def build(self, strategy: Strategy, values: "CardOperator", ridge: np.ndarray) -> tuple[Inverse, int]:
        """As :meth:`Forecast.build`."""
        if self._features is None or self._features.rank != strategy.rank:
            self._features = None  # frees the old ones first
            values.release()
        if strategy.factorises:
            return values.cholesky(ridge), 0
        precision = precision_of(self.operator, ridge)
        self._features = self._features or self.operator.random_features(strategy.rank, precision, self.seed)
        return self.operator.woodbury(self._features, precision), strategy.rank
