"""Blocks of rows in memory, and how a range of rows is cut into them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = Any
"""A two-dimensional NumPy array or a SciPy CSR array."""
Block = list[Matrix]
"""The same rows of every view."""


@dataclass(frozen=True)
class ViewSummary:
    """What a kernel may learn about its view from the training rows."""

    mean: np.ndarray
    variance: np.ndarray
    sparse: bool
    sample: Callable[[], Matrix]
    """Returns a seeded sample of a few hundred rows."""


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into nearly equal slices of at most ``size``."""
    pieces = max(math.ceil(count / size), 1)
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


def cut(block: Block, rows: slice | np.ndarray) -> Block:
    return [view[rows] for view in block]


def matrix_bytes(matrix: Matrix) -> int:
    return matrix.data.nbytes + matrix.indices.nbytes if sparse.issparse(matrix) else matrix.nbytes


def stack(pieces: Sequence[Matrix]) -> Matrix:
    if len(pieces) == 1:
        return pieces[0]
    return sparse.vstack(pieces, format="csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)


def side_by_side(block: Block) -> Matrix:
    """The columns of all the views, as one matrix."""
    if any(map(sparse.issparse, block)):
        return sparse.hstack([sparse.csr_array(view, dtype=np.float64) for view in block], "csr")
    return np.hstack(block)
