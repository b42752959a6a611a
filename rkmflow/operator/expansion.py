"""Fitted functions k(x)' coefficients + bias, evaluated block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.blocked import block_rows
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.engine import Call
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace


@dataclass
class Support:
    """Stored rows and their coefficients for the functions numbered in ``columns``."""

    rows: RowStore
    coefficients: np.ndarray
    columns: np.ndarray


def _predict(queries: Block, support: Block, kernel: SummedKernel, coefficients: np.ndarray) -> np.ndarray:
    return kernel.multiply(kernel.prepare(queries), kernel.prepare(support), coefficients)[0]


def evaluate(
    supports: list[Support], kernel: SummedKernel, queries: RowStore, workspace: Workspace
) -> Iterator[np.ndarray]:
    """The functions' values, without bias, for one block of queries after another."""
    width = sum(len(support.columns) for support in supports)
    size = min(block_rows(queries, kernel, workspace), queries.block_limit(workspace.budget, width))
    pieces = []
    for support in supports:
        parts = spans(len(support.rows), block_rows(support.rows, kernel, workspace))
        for rows, block in zip(parts, support.rows.blocks(parts), strict=True):
            pieces.append((block, support.coefficients[rows], support.columns))
    slots = workspace.engine.slots
    batches = spans(len(queries), min(size, max(512, -(-len(queries) // slots))))
    calls = (
        Call(_predict, [batch, block], kernel, coefficients)
        for batch in queries.blocks(batches)
        for block, coefficients, _ in pieces
    )
    results = workspace.engine.run(calls, wave=8)
    for batch in progress("predicting", batches) if len(batches) > slots else batches:
        values = np.zeros((batch.stop - batch.start, width))
        for (*_, columns), result in zip(pieces, islice(results, len(pieces)), strict=True):
            values[:, columns] += result
        yield values
