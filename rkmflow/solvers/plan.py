"""Telling the user, before long work, how it will run and about how long it will take."""

import logging
import timeit
from collections.abc import Sequence

import numpy as np

from rkmflow.kernels.summed import FLOP
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.operator.on_rows import RowOperator
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.progress import inside_task, log, trial
from rkmflow.solvers.exact import forecast_for
from rkmflow.solvers.nystrom import gram_sample
from rkmflow.solvers.solve import Solver

TYPICAL_STEPS = 20
NYSTROM_STEPS = 12
OTHER_NYSTROM_PASSES = 3
LINEAR_PASSES = 4
"""Passes over the features: those of Nystrom beside its steps, and all those of a linear kernel."""
FLOAT32_PASS = 0.6
"""The time of a pass in float32, as a share of one in float64."""
FEATURE_COST = 0.2
"""Nanoseconds for each feature in a pass, beside its kernel value and the multiplications."""
WORTH_FORECASTING = 4e9
"""Nanoseconds of one core from which the plan looks at how hard the system is."""
TIMED_ROWS = 1024
VERY_LONG = 600.0
"""Seconds from which the plan is a warning that suggests Nystrom."""


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * size:
            return f"about {float(f'{seconds / size:.2g}'):.0f} {unit}"
    return "a second or two"


def _low_rank(operator: NystromOperator, columns: int) -> tuple[float, str]:
    """The work of a solve in low-rank features, and how it would be done."""
    n = operator.n
    rank = operator.basis.rank
    value = operator.prices.value
    gram = min(n, gram_sample(operator)) * rank * (FLOP * rank + value)
    if operator.exact:
        passes: float = LINEAR_PASSES
        method = f"a linear system in {rank:,} columns"
    else:
        passes = OTHER_NYSTROM_PASSES + NYSTROM_STEPS * (FLOAT32_PASS if operator.phi.allows_float32 else 1)
        method = f"Nystrom with {rank:,} centres"
    work = gram + passes * n * rank * (value + FEATURE_COST + 4 * FLOP * columns)
    return work / operator.speedup, method


def _iterating(operator: RowOperator, solver: Solver, ridge: np.ndarray, columns: int) -> tuple[float, str]:
    """The work of one system on all the rows, and how it would be done."""
    work = (operator.in_float32() or operator).products_cost(TYPICAL_STEPS, columns)
    wanted = log.isEnabledFor(logging.INFO) or work > VERY_LONG * 1e9 / 10  # or a warning may be due
    if work < WORTH_FORECASTING or not wanted:
        return work, "conjugate gradients" if solver.method == "cg" else "the solver chosen as it starts"
    best = forecast_for(operator, ridge, columns, solver.tol, solver.seed, solver.options(True)).best()
    return best.cost, str(best)


def _exact(
    operator: RowOperator, solver: Solver, sizes: Sequence[int], ridge: np.ndarray, columns: int
) -> tuple[float, str]:
    """The work of exact systems of these sizes, and how they would be done."""
    n = operator.n
    value = operator.prices.value
    direct = [solver.is_direct(operator, size) for size in sizes]
    iterating, method = (0.0, "Cholesky") if all(direct) else _iterating(operator, solver, ridge, columns)
    work = sum(
        size**2 / 2 * value + FLOP * size**3 / 3 if factorised else iterating * (size / n) ** 2
        for size, factorised in zip(sizes, direct, strict=True)
    )
    if max(sizes) == n:
        return work, method
    # Systems on parts of the rows take their targets from a product with the whole kernel.
    how = " or ".join(sorted({"Cholesky" if factorised else "conjugate gradients" for factorised in direct}))
    work += operator.products_cost(1, columns)
    return work, f"{len(sizes)} systems of up to {max(sizes):,} rows, by {how}"


def _slowness(operator: RowOperator) -> float:
    """How many times longer than their price some kernel values take on this processor."""
    count = operator.budget.largest(
        TIMED_ROWS, lambda rows: 32 * rows**2 + 4 * rows * operator.rows.row_bytes
    )
    rows = operator.kernel_rows.take(sample_rows(operator.n, count, seed=0))
    ones = np.ones((rows[0].shape[0], 1))
    seconds = min(timeit.repeat(lambda: operator.kernel.multiply(rows, rows, ones), number=1, repeat=2))
    return 1e9 * seconds / (len(ones) ** 2 * operator.prices.value)


def announce(
    operator: RowOperator, solver: Solver, sizes: Sequence[int], ridge: np.ndarray, columns: int
) -> None:
    """Log the plan.

    ``sizes`` are the rows of each system, ``ridge`` is rho / weights, and ``columns`` are one system's.
    """
    if inside_task.get() or trial.get():
        return
    if isinstance(operator, NystromOperator):
        work, method = _low_rank(operator, columns)
        work *= sum(sizes) / operator.n
    else:
        work, method = _exact(operator, solver, sizes, ridge, columns)
    is_local = not (operator.on_card or operator.workspace.engine.remote)
    if work > WORTH_FORECASTING and is_local and log.isEnabledFor(logging.INFO):
        work *= _slowness(operator)
    seconds = work / 1e9 / operator.slots
    slow = seconds > VERY_LONG and not isinstance(operator, NystromOperator)
    log.log(
        logging.WARNING if slow else logging.INFO,
        f"Plan: {operator}; {method}. Estimated time: {_duration(seconds)}."
        + (" solver=nystrom would be far quicker, but approximate." if slow else ""),
    )
