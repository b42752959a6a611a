"""Fitted functions k(x)' coefficients + bias, evaluated block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from math import ceil
from typing import ClassVar, NamedTuple

import numpy as np

from rkmflow.kernels.small import sized_for
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.blocked import block_rows
from rkmflow.operator.offloaded import for_tasks
from rkmflow.operator.prepared import FEW_ROWS, FittedRows, KernelRows, ready
from rkmflow.operator.resident import resident, suits
from rkmflow.rows.blocks import Block, spans, stack
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import MATRICES, Budget
from rkmflow.runtime.engine import Call, Ref, ship
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

VALUE_BYTES = 40
"""The memory for one function's value at one query, with the copies that a decision rule makes of it."""
FEW_SUPPORTS = 16
"""More than this, as a twin model of many classes has, are quicker in bundles."""


@dataclass
class Support:
    """Stored rows and their coefficients for the functions numbered in ``columns``."""

    rows: RowStore
    coefficients: np.ndarray
    columns: np.ndarray

    record: ClassVar[tuple[str, ...]] = ()

    @cached_property
    def mean_terms(self) -> dict[tuple[float, ...], np.ndarray]:
        """The means over the training rows that have been worked out, by the views' weights. Never saved."""
        return {}


class _Piece(NamedTuple):
    """One task's rows: part of a support, or several small supports one after another."""

    block: Ref
    coefficients: list[np.ndarray]
    columns: slice | np.ndarray


def queries_at_once(width: int, budget: Budget) -> int:
    """How many queries' values of ``width`` functions fit in the budget. Refused if not even one's do."""
    needed = VALUE_BYTES * width / MATRICES
    budget.require(needed, f"Predicting with this model's {width:,} functions", "use fewer classes")
    return int(budget.total // needed)


def _predict(
    queries: Block, support: Block, kernel: SummedKernel, coefficients: list[np.ndarray]
) -> np.ndarray:
    left, right = ready(queries, kernel), ready(support, kernel)
    if len(coefficients) == 1:
        return kernel.multiply(left, right, coefficients[0])[0]
    values = kernel.matrix(left, right)
    ends = accumulate(map(len, coefficients))
    return np.hstack(
        [values[:, end - len(own) : end] @ own for own, end in zip(coefficients, ends, strict=True)]
    )


def _as_slice(columns: np.ndarray) -> slice | np.ndarray:
    return slice(columns[0], columns[-1] + 1) if (np.diff(columns) == 1).all() else columns


def _bundle(supports: list[Support]) -> _Piece:
    blocks = [support.rows.read(slice(0, len(support.rows))) for support in supports]
    block = ship([stack(view) for view in zip(*blocks, strict=True)])
    columns = np.concatenate([support.columns for support in supports])
    return _Piece(block, [support.coefficients for support in supports], _as_slice(columns))


def _pieces(supports: list[Support], fitted: list[FittedRows], size: int) -> list[_Piece]:
    """In blocks of up to ``size`` rows. Supports of few rows share a task."""
    pieces = []
    small = list[Support]()
    count = 0
    for support, own in zip(supports, fitted, strict=True):
        if len(support.rows) > min(FEW_ROWS, size):
            parts = spans(len(support.rows), size)
            for rows, block in zip(parts, own.blocks(parts), strict=True):
                pieces.append(_Piece(block, [support.coefficients[rows]], _as_slice(support.columns)))
            continue
        if count + len(support.rows) > min(4 * FEW_ROWS, size):
            pieces.append(_bundle(small))
            small = []
            count = 0
        small.append(support)
        count += len(support.rows)
    return [*pieces, _bundle(small)] if small else pieces


def evaluate(
    supports: list[Support], kernel: SummedKernel, queries: RowStore, workspace: Workspace
) -> Iterator[np.ndarray]:
    """The functions' values, without bias, for one block of queries after another."""
    if len(supports) <= FEW_SUPPORTS and suits([support.rows for support in supports], queries, workspace):
        return iter([_at_once(supports, kernel, queries)])
    kernel = sized_for(kernel, sum(len(support.rows) for support in supports), len(queries))
    return _in_tasks(supports, kernel, queries, workspace)


def _at_once(supports: list[Support], kernel: SummedKernel, queries: RowStore) -> np.ndarray:
    left = queries.read(slice(0, len(queries)))
    values = np.zeros((len(queries), sum(len(support.columns) for support in supports)))
    for support in supports:
        kernel, right = resident(support.rows, kernel)
        left = ready(left, kernel)
        values[:, support.columns] += kernel.tile(left, right) @ support.coefficients
    return values


def _in_tasks(
    supports: list[Support], kernel: SummedKernel, queries: RowStore, workspace: Workspace
) -> Iterator[np.ndarray]:
    kernel = for_tasks(kernel, workspace)
    budget = workspace.budget
    slots = workspace.engine.slots
    # These hold their claims on the budget until the last block is done.
    asked = KernelRows(queries, kernel, workspace)
    fitted = [FittedRows(support.rows, kernel, workspace) for support in supports]
    pieces = _pieces(supports, fitted, block_rows(supports[0].rows, kernel, workspace))
    width = sum(len(support.columns) for support in supports)
    # A task holds its own functions' values, and for a bundle the kernel values too.
    widest = max(sum(own.shape[1] for own in piece.coefficients) for piece in pieces) + 2 * FEW_ROWS
    size = min(block_rows(queries, kernel, workspace), queries_at_once(width, budget))
    size = min(size, max(1, budget.per_task // (24 * widest)), max(512, ceil(len(queries) / slots)))
    batches = spans(len(queries), size)
    calls = (
        Call(_predict, [batch, piece.block], kernel, piece.coefficients)
        for batch in asked.blocks(batches)
        for piece in pieces
    )
    results = workspace.engine.run(calls, wave=int(np.clip(budget.per_task // (24 * widest * size), 1, 8)))
    for batch in progress("predicting", batches) if len(batches) > slots else batches:
        values = np.zeros((batch.stop - batch.start, width))
        for piece, result in zip(pieces, islice(results, len(pieces)), strict=True):
            values[:, piece.columns] += result
        yield values
