"""The rows that are most like a few others, by their kernel values."""

import numpy as np

from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.on_rows import RowOperator
from rkmflow.operator.prepared import ready
from rkmflow.rows.blocks import Block, spans
from rkmflow.runtime.engine import Call

BIN = 16
"""Rows of which only the most similar is looked at. Two near neighbours seldom share a bin."""
BLOCK_ROWS = 32_768
STRIP_VALUES = 2**20


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's largest values, in no order."""
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, axis=1)[:, -count:]


def _in_block(
    block: Block, kernel: SummedKernel, queries: Block, allowed: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places of each query's neighbours in the block, and their similarity."""
    rows = ready(block, kernel)
    # K_ij - K_jj / 2 falls with the distance in the kernel's feature space.
    handicap = np.where(allowed, kernel.diagonal(rows) / 2, np.inf)
    per_bin = BIN if len(allowed) >= 4 * BIN * count else 1
    bins = len(allowed) // per_bin
    places = []
    similarities = []
    for _, strip in kernel.strips(queries, rows, max(4, STRIP_VALUES // len(allowed)), kernel.allows_float32):
        strip -= handicap.astype(strip.dtype)
        binned = strip[:, : per_bin * bins].reshape(len(strip), per_bin, bins)
        chosen = _largest(binned.max(axis=1), count)
        members = np.take_along_axis(binned, chosen[:, None], axis=2)
        places.append(members.argmax(axis=1) * bins + chosen)
        similarities.append(members.max(axis=1))
    return np.concatenate(places), np.concatenate(similarities)


def most_similar(operator: RowOperator, queries: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """For some row numbers, about the ``count`` nearest of the ``allowed`` rows, nearest first."""
    at_once = operator.rows.block_limit(operator.budget)
    return np.vstack(
        [_nearest(operator, queries[some], allowed, count) for some in spans(len(queries), at_once)]
    )


def _nearest(operator: RowOperator, queries: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """One pass over the rows, for as many queries as the budget holds."""
    pieces = spans(operator.n, min(BLOCK_ROWS, operator.rows.block_limit(operator.budget)))
    prepared = operator.kernel_rows.take(queries)
    calls = (
        Call(_in_block, [block], operator.kernel, prepared, allowed[rows], count)
        for rows, block in zip(pieces, operator.kernel_rows.blocks(pieces), strict=True)
    )
    places = np.empty((len(queries), 0), int)
    similarities = np.empty((len(queries), 0))
    for rows, (own_places, own) in zip(pieces, operator.workspace.engine.run(calls, wave=1), strict=True):
        similarities = np.hstack([similarities, own])
        best = np.argsort(-similarities, axis=1, kind="stable")[:, :count]
        places = np.take_along_axis(np.hstack([places, rows.start + own_places]), best, axis=1)
        similarities = np.take_along_axis(similarities, best, axis=1)
    return places
