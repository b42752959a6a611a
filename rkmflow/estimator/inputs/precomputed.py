"""Precomputed kernel matrices: checked and numbered on the way into a model, and shortened once fitted."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from rkmflow.advice import either, setting
from rkmflow.errors import InputError
from rkmflow.kernels.precomputed import Precomputed, positions_of
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.expansion import Support
from rkmflow.rows.blocks import Block, Matrix, dense, spans
from rkmflow.rows.checks import absent_rows
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import StoredView, sample_rows
from rkmflow.runtime.engine import Call
from rkmflow.runtime.workspace import Workspace

CHECKED_ROWS = 300
ROUNDING = 1e-3
"""The error allowed in one value, as a share of the largest: files often keep only a few digits."""


def number_rows(
    rows: RowStore, precomputed: Sequence[bool], row_numbers: np.ndarray | None, workspace: Workspace
) -> RowStore:
    """The same rows, with each one's position added to every view whose kernel is precomputed.

    ``row_numbers`` are those positions where the rows are only some of the original ones.
    """
    if not any(precomputed):
        return rows
    views = list(rows.views)
    for v in np.flatnonzero(precomputed).tolist():
        positions = _positions(views[v], row_numbers, f"view {v + 1}")
        _check_is_kernel(views[v], positions, f"view {v + 1}")
        row_bytes = views[v].nbytes / len(rows) + 12
        views[v] = rows.only([v]).computed(_numbered, row_bytes, workspace, positions)
        views[v].present = rows.views[v].present
    return RowStore(views)


def shortened(supports: list[Support], kernel: SummedKernel, workspace: Workspace) -> list[Support]:
    """The supports with two numbers for each row of a precomputed view, in place of its n values."""
    if not any(isinstance(own, Precomputed) for own in kernel.kernels):
        return supports

    def each_block(function: Callable[..., np.ndarray], rows: RowStore, *arguments: np.ndarray) -> np.ndarray:
        blocks = rows.blocks(spans(len(rows), rows.block_limit(workspace.budget)))
        return np.concatenate(list(workspace.engine.run(Call(function, [x], *arguments) for x in blocks)))

    views = [list(support.rows.views) for support in supports]
    for v, own in enumerate(kernel.kernels):
        if isinstance(own, Precomputed) and own.samples > 2:
            stores = [support.rows.only([v]) for support in supports]
            columns = np.unique(np.concatenate([each_block(_block_positions, rows) for rows in stores]))
            for own_views, rows in zip(views, stores, strict=True):
                own_views[v] = StoredView(False, [each_block(_short, rows, columns[columns >= 0])])
    return [replace(support, rows=RowStore(own)) for support, own in zip(supports, views, strict=True)]


def _block_positions(block: Block) -> np.ndarray:
    return positions_of(block[0])


def _short(block: Block, columns: np.ndarray) -> np.ndarray:
    [rows] = block
    weights = np.bincount(columns, minlength=rows.shape[1]) / max(len(columns), 1)
    return np.column_stack([rows @ weights, positions_of(rows) + 1])


def _positions(view: StoredView, row_numbers: np.ndarray | None, name: str) -> np.ndarray:
    count, width = view.shape
    if row_numbers is not None and row_numbers.max() < width:
        return row_numbers
    if count == width:
        return np.arange(count)
    lists = setting("kernel", ["precomputed", "rbf"])
    folds = either("", " To split several matrices into folds, wrap them in rkmflow.Views.")
    raise InputError(
        f"{name} has {count:,} training rows and {width:,} columns, but a precomputed kernel must be a "
        f"square matrix: one column for each sample, in the rows' order. If only some views are kernels, "
        f"name each view's, as in {lists}.{folds}"
    )


def _numbered(block: Block, positions: np.ndarray) -> Matrix:
    [values] = block
    column = np.where(absent_rows(values), np.nan, positions + 1)[:, None]
    if sparse.issparse(values):
        return sparse.hstack([values, sparse.csr_array(column)], format="csr")
    exact_in_float32 = values.dtype == np.float32 and values.shape[1] < 2**24
    return np.hstack([values, column], dtype=np.float32 if exact_in_float32 else np.float64)


def _check_is_kernel(view: StoredView, positions: np.ndarray, name: str) -> None:
    """Look at a sample, which is enough to catch distances, features and columns in another order."""
    having = np.arange(len(positions)) if view.present is None else np.flatnonzero(view.present)
    rows = having[sample_rows(len(having), CHECKED_ROWS, seed=0)]
    if not len(rows):
        return
    pieces = [dense(view.take(rows[some])[:, positions[rows]]) for some in spans(len(rows), 16)]
    matrix = np.concatenate(pieces, dtype=np.float64)
    samples = positions[rows] + 1
    allowed = ROUNDING * np.abs(matrix).max()
    gaps = np.abs(matrix - matrix.T)
    if gaps.max() > allowed:
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        raise InputError(
            f"{name} is not symmetric, as a precomputed kernel must be: samples {samples[i]} and "
            f"{samples[j]} have {matrix[i, j]:g} one way and {matrix[j, i]:g} the other. "
            "Put its columns in the order of its rows."
        )
    # Errors of that size, with random signs, move an eigenvalue by about their size times sqrt(n).
    if (lowest := linalg.eigvalsh(matrix)[0]) < -allowed * np.sqrt(len(matrix)):
        remedy = (
            "Its diagonal is zero, so it may hold distances D: give exp(-D / D.mean()) instead."
            if not matrix.diagonal().any()
            else "Set its negative eigenvalues to zero, or use its columns as features, with another kernel."
        )
        raise InputError(
            f"{name} is not positive semidefinite, as a precomputed kernel must be: a part of it has the "
            f"eigenvalue {lowest:.3g}. {remedy}"
        )
