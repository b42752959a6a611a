"""The shared-neighbour kernel K = Z diag(1'Z)^-1 Z', where row i of Z weighs row i's nearest anchors.

Nearness is the distance in a summed kernel's feature space. K is positive semidefinite, its rows
add up to 1, and its width follows the density of the rows.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse

from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import Features, Operator
from rkmflow.operator.blocked import block_rows
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import KEPT
from rkmflow.runtime.engine import Call
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

PLACE_BITS = 24
"""A key holds a rounded distance above an anchor's place, so that equal distances have one order
however they were computed."""
STEPS = 2**34
"""Steps of distance in the largest kernel value. Rounding errors are far smaller than one."""


def _largest_diagonal(block: Block, kernel: SummedKernel) -> float:
    return float(kernel.diagonal(kernel.prepare(block)).max())


def _smallest(keys: np.ndarray, count: int) -> np.ndarray:
    return keys if keys.shape[1] <= count else np.partition(keys, count - 1, axis=1)[:, :count].copy()


def _nearest_keys(
    queries: Block, anchors: Block, kernel: SummedKernel, first: int, step: float, count: int
) -> np.ndarray:
    anchors = kernel.prepare(anchors)
    halves = kernel.diagonal(anchors) / 2
    found = []
    for _, strip in kernel.strips(kernel.prepare(queries), anchors, max(16, 2**17 // len(halves))):
        # Half the squared distance, less the query's own term, which changes no order.
        steps = np.clip((halves - strip) / step, -16 * STEPS, 16 * STEPS)
        keys = np.rint(steps, out=steps).astype(np.int64) << PLACE_BITS
        found.append(_smallest(keys + np.arange(first, first + len(halves)), count))
    return np.concatenate(found)


def nearest(
    anchors: RowStore, kernel: SummedKernel, queries: RowStore, count: int, workspace: Workspace
) -> Iterator[np.ndarray]:
    """The places of each query's ``count`` nearest anchors, nearest first, a block of queries at a time."""
    parts = spans(len(anchors), block_rows(anchors, kernel, workspace))
    blocks = list(anchors.blocks(parts))
    largest = max(workspace.engine.run(Call(_largest_diagonal, [block], kernel) for block in blocks))
    batches = spans(len(queries), min(2048, queries.block_limit(workspace.budget, 4 * count)))
    calls = (
        Call(_nearest_keys, [batch, block], kernel, part.start, (largest or 1.0) / STEPS, count)
        for batch in queries.blocks(batches)
        for part, block in zip(parts, blocks, strict=True)
    )
    results = workspace.engine.run(calls, wave=4)
    for _ in progress("neighbours", batches):
        keys = np.sort(_smallest(np.hstack(list(islice(results, len(parts)))), count), axis=1)
        yield (keys % 2**PLACE_BITS).astype(np.int32)


def memberships(places: np.ndarray, anchors: int) -> sparse.csr_array:
    """Z: each row's weights fall evenly with the anchors' rank, and add up to 1."""
    rows, count = places.shape
    weights = np.arange(count, 0, -1) / (count * (count + 1) / 2)
    starts = np.arange(rows + 1) * count
    return sparse.csr_array((np.tile(weights, rows), places.flatten(), starts), shape=(rows, anchors))


class _SparseFeatures(Features):
    def __init__(self, values: sparse.csr_array) -> None:
        self.values = values
        self.n, self.rank = values.shape

    def forward(self, u: np.ndarray) -> np.ndarray:
        return self.values @ u

    def backward(self, vectors: np.ndarray) -> np.ndarray:
        return self.values.T @ vectors

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return (self.values.T @ (sparse.diags_array(weights) @ self.values)).toarray()


class NeighbourOperator(Operator):
    """K for the rows whose nearest anchors are ``places``."""

    def __init__(self, places: np.ndarray, anchors: RowStore, workspace: Workspace) -> None:
        self.n = len(places)
        self.support = anchors
        self.budget = workspace.budget
        values = memberships(places, len(anchors))
        uses = values.sum(axis=0)
        self._roots = np.divide(1, np.sqrt(uses), out=np.zeros(len(uses)), where=uses > 0)
        values.data *= self._roots[values.indices]
        self.phi = _SparseFeatures(values)

    @classmethod
    def of(
        cls, rows: RowStore, anchors: RowStore, kernel: SummedKernel, count: int, workspace: Workspace
    ) -> "NeighbourOperator":
        what = f"{count} neighbours for each of {len(rows):,} rows"
        workspace.budget.require(48 * count * len(rows) / KEPT, f"Keeping {what}", "lower n_neighbors")
        return cls(np.concatenate(list(nearest(anchors, kernel, rows, count, workspace))), anchors, workspace)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self.phi.forward(self.phi.backward(vectors))

    def diagonal(self) -> np.ndarray:
        return self.phi.values.power(2).sum(axis=1)

    def dense(self) -> np.ndarray:
        return (self.phi.values @ self.phi.values.T).toarray()

    def on_support(self, coefficients: np.ndarray) -> np.ndarray:
        """The anchors' values, whose mean under a row's memberships is its ``k(x)' coefficients``."""
        return self._roots[:, None] * self.phi.backward(coefficients)
