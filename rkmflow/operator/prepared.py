"""Rows as a kernel takes them: prepared once where that is cheap to hold, and otherwise in each task."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from rkmflow.kernels.base import CompositeKernel, Kernel
from rkmflow.kernels.summed import SummedKernel
from rkmflow.rows.blocks import Block, cut, spans, stack
from rkmflow.rows.store import RowStore
from rkmflow.runtime.engine import Call, Ref, ship
from rkmflow.runtime.workspace import Workspace

FEW_ROWS = 128
NARROW_BYTES = 4096
"""Beside a tile of wider rows, a plain kernel prepares them again for next to nothing."""
TASK_BYTES = 2**22
"""Prepared rows from one task: enough to hide its scheduling, and small beside any budget."""
MOST_TASK_ROWS = 8192
ROOM_SHARE = 0.25
"""Of what the budget has left, for all the prepared rows."""


class Prepared(list):
    """A block that its kernel has prepared."""


def ready(block: Block, kernel: SummedKernel) -> Prepared:
    """The block as the kernel takes it, unless it is so already."""
    return block if isinstance(block, Prepared) else Prepared(kernel.prepare(block))


def prepared_bytes(kernel: SummedKernel) -> float:
    """About the size of one prepared row."""
    return sum((12 if kernel.sparse[term.view] else 8) * kernel.entries[term.view] for term in kernel.terms)


def _is_expensive_to_prepare(kernel: SummedKernel) -> bool:
    """A composite kernel maps the columns for each of its terms, which can cost as much as a tile."""
    return any(isinstance(kernel.kernels[view], CompositeKernel) for view in kernel.active)


class KernelRows:
    """Stored rows and their kernel. Tasks pass each block through :func:`ready`."""

    def __init__(self, rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> None:
        self.rows = rows
        self.kernel = kernel
        self.workspace = workspace

    @cached_property
    def _whole(self) -> Block | None:
        """All the rows, prepared, if it pays to hold them and they fit."""
        row_bytes = prepared_bytes(self.kernel)
        budget = self.workspace.budget
        size = row_bytes * len(self.rows)
        worthwhile = len(self.rows) > FEW_ROWS and (
            row_bytes <= NARROW_BYTES or _is_expensive_to_prepare(self.kernel)
        )
        if self.workspace.engine.remote or not worthwhile or size > ROOM_SHARE * budget.room:
            return None
        budget.claim(self, size)
        return self._prepare_all()

    def _prepare_all(self) -> Block:
        size = int(np.clip(TASK_BYTES // prepared_bytes(self.kernel), FEW_ROWS, MOST_TASK_ROWS))
        blocks = self.rows.blocks(
            spans(len(self.rows), min(size, self.rows.block_limit(self.workspace.budget)))
        )
        pieces = self.workspace.local.run(Call(ready, [block], self.kernel) for block in blocks)
        return [stack(term) for term in zip(*pieces, strict=True)]

    def whole(self) -> Block:
        """All the rows, prepared, in this process."""
        return self._whole or self._prepare_all()

    def blocks(self, pieces: Sequence[slice]) -> list[Ref]:
        """Refs to these slices of the rows, which are prepared if all are held so."""
        if self._whole is None:
            return list(self.rows.blocks(pieces))
        return [ship(Prepared(cut(self._whole, rows))) for rows in pieces]

    def take(self, rows: np.ndarray) -> Prepared:
        """Some of the rows, prepared, in this process."""
        if self._whole is None:
            return ready(self.rows.take(rows), self.kernel)
        return Prepared(cut(self._whole, rows))


_remembered: WeakKeyDictionary[RowStore, tuple[list[Kernel | None], Block]] = WeakKeyDictionary()


class FittedRows(KernelRows):
    """A fitted model's rows. They stay prepared for as long as they live, but are never saved so."""

    def _prepare_all(self) -> Block:
        if self.rows.spilled or not _is_expensive_to_prepare(self.kernel):
            return super()._prepare_all()
        active = self.kernel.active
        kernels = [kernel if view in active else None for view, kernel in enumerate(self.kernel.kernels)]
        known, whole = _remembered.get(self.rows, ([], []))
        if list(map(id, known)) != list(map(id, kernels)):
            whole = super()._prepare_all()
            _remembered[self.rows] = kernels, whole
        return whole
