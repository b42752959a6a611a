"""64-bit hashes of rows, which depend on the values and not on how they are stored."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Matrix
from rkmflow.rows.checks import absent_rows

ABSENT = np.uint64(2**64 - 1)
"""The rounded hash of a row that lacks the view."""
_CELLS_AT_ONCE = 2**15
_LARGE = 2.0**20
"""From here on float32 would lose whole units, as of a time in seconds, so values are rounded to eighths."""


def _mixed(bits: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A multiply-and-shift mix of each value with its column. Zero stays zero, so sparse equals dense."""
    odd = (2 * columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for factor in (odd ^ (odd >> np.uint64(31)) | np.uint64(1), np.uint64(0xBF58476D1CE4E5B9)):
        bits ^= bits >> np.uint64(32)
        bits *= factor
    return bits ^ (bits >> np.uint64(29))


def _bits(values: np.ndarray) -> np.ndarray:
    numbers = np.add(values, 0.0, dtype=np.float64, order="C")  # adding zero turns -0.0 into 0.0
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint64)


def cell_hashes(cells: np.ndarray) -> np.ndarray:
    """A hash of each cell of a dense block. A row's hash is the sum of its cells'."""
    return _mixed(_bits(cells), np.arange(cells.shape[1]))


def block_hashes(rows: Matrix) -> np.ndarray:
    """Each row's hash, of its exact values."""
    if sparse.issparse(rows):
        terms = _mixed(_bits(rows.data), rows.indices)
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])[rows.indptr])
    step = max(_CELLS_AT_ONCE // rows.shape[1], 1)
    strips = (rows[start : start + step] for start in range(0, max(len(rows), 1), step))
    return np.concatenate([cell_hashes(strip).sum(axis=1) for strip in strips])


def rounded(rows: Matrix) -> Matrix:
    """A copy with about seven digits, which survive a workbook, float32 and another order of additions."""
    if sparse.issparse(rows):
        return sparse.csr_array((rounded(rows.data), rows.indices, rows.indptr), rows.shape)
    with np.errstate(over="ignore"):
        values = rows.astype(np.float32).astype(np.float64)
        large = np.abs(values) >= _LARGE
        values[large] = np.round(rows[large] * 8.0) / 8
    return values


def rounded_hashes(rows: Matrix, without: Sequence[int] = ()) -> np.ndarray:
    """Each row's hash, of its rounded values. ``without`` are columns of a dense view to leave out."""
    values = rounded(rows)
    if len(without):
        values[:, without] = 0
    hashes = block_hashes(values)
    hashes[absent_rows(rows)] = ABSENT
    return hashes


def joined_hashes(parts: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """One hash for each row, from its hashes in each view."""
    return _mixed(np.column_stack(list(parts)), np.arange(len(parts))).sum(axis=1)
