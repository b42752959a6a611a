"""Column means, variances and ranges, gathered block by block."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Matrix
from rkmflow.rows.checks import absent_rows
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.passes import reduce_blocks
from rkmflow.runtime.workspace import Workspace


@dataclass(frozen=True)
class Moments:
    """In float64, over the rows that have the view."""

    mass: float
    mean: np.ndarray
    squares: np.ndarray
    """The weighted sum of squared distances from the mean."""
    low: np.ndarray
    high: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return self.squares / (self.mass or 1)

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "Moments") -> "Moments":
        """The update of Chan et al., which a large offset does not upset."""
        if not (self.mass and other.mass):
            return self if self.mass else other
        step = other.mean - self.mean
        share = other.mass / (self.mass + other.mass)
        return Moments(
            self.mass + other.mass,
            self.mean + step * share,
            self.squares + other.squares + step * (step * (self.mass * share)),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


@np.errstate(over="ignore", invalid="ignore")
def block_moments(rows: Matrix, weights: np.ndarray | None = None) -> Moments:
    weights = np.ones(rows.shape[0]) if weights is None else weights
    if (absent := absent_rows(rows)).any():
        rows, weights = rows[~absent], weights[~absent]
    if not (mass := float(weights.sum())):
        return Moments(0.0, *np.zeros((4, rows.shape[1])))
    if sparse.issparse(rows):
        return _sparse_moments(rows, weights, mass)
    # Measured from the first row, a constant column has a variance of exactly zero.
    first = rows[0].astype(np.float64)
    offsets = rows - first
    shift = weights @ offsets / mass
    offsets -= shift
    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    return Moments(mass, first + shift, weights @ np.square(offsets, out=offsets), low, high)


def _sparse_moments(rows: Matrix, weights: np.ndarray, mass: float) -> Moments:
    rows = sparse.csr_array(rows, dtype=np.float64, copy=not rows.has_canonical_format)
    rows.sum_duplicates()
    width = rows.shape[1]
    columns = rows.indices
    mean = weights @ rows / mass
    each = np.repeat(weights, np.diff(rows.indptr))
    full = np.bincount(columns, minlength=width) == rows.shape[0]
    zeros = np.where(full, 0, np.maximum(mass - np.bincount(columns, each, width), 0))
    squares = np.bincount(columns, each * (rows.data - mean[columns]) ** 2, width) + zeros * mean**2
    low, high = np.where(full, np.inf, 0.0), np.where(full, -np.inf, 0.0)
    np.minimum.at(low, columns, rows.data)
    np.maximum.at(high, columns, rows.data)
    return Moments(mass, mean, squares, low, high)


def _of_block(rows: Matrix, first_row: int) -> Moments:
    return block_moments(rows)


def moments(view: AnyView, workspace: Workspace | None = None) -> Moments:
    """Of a NumPy, CSR or Dask array, in one pass."""
    return reduce_blocks(view, _of_block, Moments.merge, workspace=workspace)
