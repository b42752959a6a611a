"""What the operators on stored rows share."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import Item, Operator, Prices, Result
from rkmflow.operator.offloaded import CARD_SPEEDUP
from rkmflow.operator.prepared import KernelRows, prepared_bytes
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import size_text
from rkmflow.runtime.engine import Call
from rkmflow.runtime.workspace import Workspace


class RowOperator(Operator):
    """A kernel on stored rows, whose work runs in a workspace."""

    def __init__(self, rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> None:
        self.rows = rows
        self.kernel = kernel
        self.workspace = workspace
        self.n = len(rows)
        self.budget = workspace.budget
        self.cost = kernel.cost
        """Rough nanoseconds of one core to look up a kernel value."""
        self.kernel_rows = KernelRows(rows, kernel, workspace)

    def __str__(self) -> str:
        place = (
            "on the workers" if self.rows.remote else "on scratch disk" if self.rows.spilled else "in memory"
        )
        where = "a CUDA card" if self.on_card else self.workspace.engine
        return f"{self.n:,} rows {place}; {where}, memory {size_text(self.budget.total)}"

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        return 1 if self.on_card else self.workspace.engine.slots

    @property
    def speedup(self) -> float:
        """How many times quicker than on one core a task's products are."""
        return CARD_SPEEDUP if self.workspace.device == "cuda" else 1

    @property
    def fingerprint(self) -> np.ndarray:
        return np.array([*(kernel.sigma for kernel in self.kernel.kernels), *self.kernel.weights])

    @property
    def support(self) -> RowStore:
        """The rows that a fitted function is expanded over."""
        return self.rows

    def on_support(self, coefficients: np.ndarray) -> np.ndarray:
        """The support's coefficients for the function that has these coefficients of the rows."""
        return coefficients

    @cached_property
    def prices(self) -> Prices:  # type: ignore[override]
        engine = self.workspace.engine
        row_bytes = prepared_bytes(self.kernel) + self.rows.row_bytes
        if not engine.remote:
            return Prices(self.cost, row_bytes, 2 * engine.latency * engine.crowding, engine.crowding)
        here = max(1.0, engine.slots / self.workspace.local.threads)
        return Prices(self.cost, row_bytes, engine.latency * engine.slots, here)

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self.workspace.local.run(Call(function, [], item) for item in items))
