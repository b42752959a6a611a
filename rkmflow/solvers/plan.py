"""Telling the user, before long work, how it will run and about how long it will take."""

import logging

from rkmflow.kernels.summed import FLOP
from rkmflow.operator.blocked import READ_COST, KernelOperator
from rkmflow.operator.memory import size_text
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.progress import inside_task, log, trial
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


def announce(operator: KernelOperator | NystromOperator, solver: Solver) -> None:
    if inside_task.get() or trial.get():
        return
    n, workspace = operator.n, operator.workspace
    if isinstance(operator, NystromOperator):
        count = len(operator.features.spans)
        work = (TYPICAL_STEPS + 3) * n * operator.basis.rank * operator.basis.kernel.cost
        method = f"Nystrom with {operator.basis.rank:,} centres"
    elif solver.method == "direct" or (solver.method == "auto" and solver.is_direct(operator, n)):
        count, method = len(operator.spans), "Cholesky"
        work = n**2 / 2 * operator.kernel.cost + FLOP * n**3 / 3
    else:
        count, cost = len(operator.spans), operator.kernel.cost
        cost += (
            2 * operator.rows.row_bytes * count / n * (0.5 if operator.rows.spilled else 0.1)
        )  # fetching rows
        in_memory, on_disk = operator.tile_plan()
        kept = min(in_memory + on_disk, 4 * n**2) / 8
        product = (n**2 / 2 - kept) * cost + (in_memory + 4 * on_disk) / 8 * READ_COST
        rank = first_rank(operator, product)
        steps = TYPICAL_STEPS * (0.6 if operator.can_be_rough else 1)
        work = kept * cost + steps * product + build_cost(operator, rank)
        tiles = f"{size_text(in_memory)} of tiles in memory and {size_text(on_disk)} on disk"
        method = f"{tiles if kept else 'tiles recomputed'}; preconditioner rank {rank:,} at first"
    seconds = work / 1e9 / workspace.engine.slots
    slow = seconds > VERY_LONG and isinstance(operator, KernelOperator)
    log.log(
        logging.WARNING if slow else logging.INFO,
        f"Plan: {n:,} rows {'on scratch disk' if operator.rows.spilled else 'in memory'}, "
        f"in {count} block(s); {workspace.engine}, memory {size_text(workspace.budget.total)}; "
        f"{method}. Estimated time: {_duration(seconds)}."
        + (" solver=nystrom would be far quicker, but approximate." if slow else ""),
    )
