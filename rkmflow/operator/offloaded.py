"""A kernel whose products run on the card of whichever process a task is in.

Prediction uses it, and so does a fit on a cluster, where some workers may have no card.
"""

from dataclasses import dataclass

import numpy as np

from rkmflow.kernels.backend import Products
from rkmflow.kernels.builtin import Linear, Polynomial
from rkmflow.kernels.compiled import compiled_formula
from rkmflow.kernels.summed import SummedKernel
from rkmflow.rows.blocks import Block
from rkmflow.runtime.device import has_card, refusal
from rkmflow.runtime.workspace import Workspace

CARD_SPEEDUP = 200
"""About how many cores it takes to match one card's float64 kernel values."""
WORTH_SENDING = 2e7
"""Nanoseconds of one core from which a product repays the trip to the card."""
FEWEST_TO_SEND = 64
"""Beside fewer rows, the other side's values are found sooner than its rows are sent."""


def check_card_can_compute(kernel: SummedKernel) -> None:
    """Refuse a kernel whose values come from NumPy code of its own."""
    for view, _, own in kernel.terms:
        if not (compiled_formula(own) or type(own).tile in (Linear.tile, Polynomial.tile)):
            raise refusal(
                f"the kernel {type(own).__name__} of view {view + 1} has its own code for the processor. "
                "Choose a standard kernel or a DistanceKernel with a metric and a plain profile"
            )


@dataclass
class OffloadedKernel(SummedKernel):
    """The same sum. Large products go to the card, and single values stay on the processor."""

    def _is_sent(self, left: Block, right: Block) -> bool:
        rows, columns = left[0].shape[0], right[0].shape[0]
        large = min(rows, columns) >= FEWEST_TO_SEND and rows * columns * self.cost > WORTH_SENDING
        return large and has_card()

    def multiply(
        self,
        left: Block,
        right: Block,
        by_right: np.ndarray,
        by_left: np.ndarray | None = None,
        symmetric: bool = False,
        in_float32: bool = False,
    ) -> Products:
        if not self._is_sent(left, right):
            return super().multiply(left, right, by_right, by_left, symmetric, in_float32)
        from rkmflow.operator.cuda.kernel import multiply_blocks

        return multiply_blocks(self, left, right, by_right, by_left, symmetric)

    def normal(
        self,
        left: Block,
        right: Block,
        by_right: np.ndarray,
        offsets: np.ndarray,
        weights: np.ndarray,
        strip_rows: int,
        in_float32: bool = False,
    ) -> np.ndarray:
        if not self._is_sent(left, right):
            return super().normal(left, right, by_right, offsets, weights, strip_rows, in_float32)
        values = self.multiply(left, right, by_right)[0] + offsets
        return self.multiply(right, left, weights[:, None] * values)[0]

    @property
    def allows_float32(self) -> bool:
        """No: the trips to the card take longer than float32 would save."""
        return False


def for_tasks(kernel: SummedKernel, workspace: Workspace) -> SummedKernel:
    """The kernel as this workspace's tasks are to compute it."""
    if workspace.device == "cpu":
        return kernel
    check_card_can_compute(kernel)
    return OffloadedKernel(kernel.kernels, kernel.weights, kernel.entries, kernel.sparse)


def product_cost(kernel: SummedKernel) -> float:
    """Rough nanoseconds of one task for each kernel value of a product."""
    return kernel.cost / (CARD_SPEEDUP if isinstance(kernel, OffloadedKernel) else 1)
