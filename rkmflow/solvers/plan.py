"""Telling the user, before long work, how it will run and about how long it will take."""

import logging
from collections.abc import Sequence

from rkmflow.kernels.summed import FLOP
from rkmflow.operator.blocked import READ_COST, KernelOperator
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.runtime.budget import size_text
from rkmflow.runtime.progress import inside_task, log, trial
from rkmflow.solvers.preconditioner import build_cost, first_rank
from rkmflow.solvers.solve import Solver

TYPICAL_STEPS = 20
VERY_LONG = 600.0
"""Seconds from which the plan is a warning that suggests Nystrom."""


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * size:
            return f"about {float(f'{seconds / size:.2g}'):.0f} {unit}"
    return "a second or two"


def _factorisation(operator: KernelOperator, n: int) -> float:
    return n**2 / 2 * operator.kernel.cost + FLOP * n**3 / 3


def _iterations(operator: KernelOperator) -> tuple[float, str]:
    """The work of CG on all the rows, and how it would run."""
    n, cost = operator.n, operator.kernel.cost
    fetching = 2 * operator.rows.row_bytes * len(operator.spans) / n * (0.5 if operator.rows.spilled else 0.1)
    cost += fetching
    in_memory, on_disk = operator.tile_plan()
    kept = min(in_memory + on_disk, 4 * n**2) / 8
    product = (n**2 / 2 - kept) * cost + (in_memory + 4 * on_disk) / 8 * READ_COST
    rank = first_rank(operator, product)
    steps = TYPICAL_STEPS * (0.6 if operator.allows_float32 else 1)
    tiles = f"{size_text(in_memory)} of tiles in memory and {size_text(on_disk)} on disk"
    method = f"{tiles if kept else 'tiles recomputed'}; preconditioner rank {rank:,} at first"
    return kept * cost + steps * product + build_cost(operator, rank), method


def _exact(operator: KernelOperator, solver: Solver, sizes: Sequence[int]) -> tuple[float, str]:
    n, (iterating, method) = operator.n, _iterations(operator)
    direct = [solver.is_direct(operator, size) for size in sizes]
    work = sum(
        _factorisation(operator, size) if factorised else iterating * (size / n) ** 2
        for size, factorised in zip(sizes, direct, strict=True)
    )
    if max(sizes) == n:
        return work, "Cholesky" if all(direct) else method
    # Systems on parts of the rows take their targets from a product with the whole kernel.
    how = " or ".join(sorted({"Cholesky" if factorised else "conjugate gradients" for factorised in direct}))
    return work + operator.product_cost, f"{len(sizes)} systems of up to {max(sizes):,} rows, by {how}"


def announce(operator: KernelOperator | NystromOperator, solver: Solver, sizes: Sequence[int]) -> None:
    """``sizes`` are the rows of each system."""
    if inside_task.get() or trial.get():
        return
    n, workspace = operator.n, operator.workspace
    if isinstance(operator, NystromOperator):
        count = len(operator.features.spans)
        work = (TYPICAL_STEPS + 3) * n * operator.basis.rank * operator.basis.kernel.cost
        method = f"Nystrom with {operator.basis.rank:,} centres"
    else:
        count, (work, method) = len(operator.spans), _exact(operator, solver, sizes)
    seconds = work / 1e9 / workspace.engine.slots
    slow = seconds > VERY_LONG and isinstance(operator, KernelOperator)
    log.log(
        logging.WARNING if slow else logging.INFO,
        f"Plan: {n:,} rows {'on scratch disk' if operator.rows.spilled else 'in memory'}, "
        f"in {count} block(s); {workspace.engine}, memory {size_text(workspace.budget.total)}; "
        f"{method}. Estimated time: {_duration(seconds)}."
        + (" solver=nystrom would be far quicker, but approximate." if slow else ""),
    )
