"""Whether kernel values are better stored than computed again, and where."""

from typing import NamedTuple

from rkmflow.kernels.summed import FLOP
from rkmflow.operator.base import READ_COST
from rkmflow.runtime.workspace import Workspace

WRITE_COST = 1.0
"""Rough nanoseconds of one core to fill a byte of new memory, which a virtual machine is slow to give."""
DISK_FACTOR = 6
"""How many times slower scratch disk is than memory."""
SEVERAL_VECTORS_FACTOR = 1.7
"""How many times slower BLAS reads a tile for several vectors than for one."""
WORTHWHILE = 1.5
"""How many times quicker storing must make the work, to be worth the space."""
WORTHWHILE_ON_DISK = 2 * WORTHWHILE
DISK_SHARE = 0.5
"""Of the free scratch space, for a cache."""
ROOM_SHARE = 0.8
"""Of what the budget has left, for a cache."""


class CachePlan(NamedTuple):
    """The bytes to store in memory and on scratch disk, and the rough nanoseconds of all passes then."""

    in_memory: float
    on_disk: float
    cost: float


def plan_cache(
    values: float, value_cost: float, itemsize: int, passes: float, columns: int, workspace: Workspace
) -> CachePlan:
    """The plan for passes that each multiply the same kernel values, from both sides, by some columns."""
    # These times are for one value over all passes. A further column takes 4 operations, or 2 in float32.
    multiplying = passes * (columns - 1) * FLOP * itemsize / 2
    afresh = passes * value_cost + multiplying
    reading = READ_COST if columns == 1 else READ_COST * SEVERAL_VECTORS_FACTOR
    # Computing is quicker with every thread that is added, and memory is not.
    storing = itemsize * (WRITE_COST + passes * reading) * workspace.engine.crowding
    from_memory = value_cost + storing + multiplying
    from_disk = value_cost + DISK_FACTOR * storing + multiplying
    in_memory = on_disk = 0.0
    if WORTHWHILE * from_memory < afresh:
        budget = workspace.budget
        in_memory = min(values, max(0, ROOM_SHARE * budget.room * budget.workers / itemsize))
    if in_memory < values and WORTHWHILE_ON_DISK * from_disk < afresh:
        on_disk = min(values - in_memory, DISK_SHARE * workspace.engine.free_bytes() / itemsize)
    cost = in_memory * from_memory + on_disk * from_disk + (values - in_memory - on_disk) * afresh
    return CachePlan(in_memory * itemsize, on_disk * itemsize, cost)
