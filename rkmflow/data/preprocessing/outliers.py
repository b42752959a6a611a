"""Wild cells, such as 9999 among small numbers, which would flatten the rest of a standardised column."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rkmflow.rows.blocks import Matrix, dense
from rkmflow.rows.moments import Moments

FAR = 6.0
"""Cells more than this many standard deviations from their column's mean are suspect."""
INFLATION = 4.0
"""They are wild if they make the standard deviation this many times what it is without them."""
CLIPPED_AT = 10.0
"""A column with wild cells is cut off at this many standard deviations of its other cells."""


class NearCells(NamedTuple):
    """The count, mean and summed squared deviations of the cells that are not suspect, in some columns."""

    count_of_cells: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    def merge(self, other: "NearCells") -> "NearCells":
        count = self.count_of_cells + other.count_of_cells
        step = other.mean - self.mean
        share = other.count_of_cells / np.maximum(count, 1)
        squares = self.squares + other.squares + step**2 * self.count_of_cells * share
        return NearCells(count, self.mean + step * share, squares)


def suspect_columns(found: Moments) -> np.ndarray:
    reach = np.maximum(found.high - found.mean, found.mean - found.low)
    return np.flatnonzero(reach > FAR * np.sqrt(found.variance))


def near_cells(rows: Matrix, columns: np.ndarray, found: Moments) -> NearCells:
    """The near cells of one block, in these columns. ``found`` are the moments of all rows."""
    values = dense(rows[:, columns])
    is_near = abs(values - found.mean[columns]) <= FAR * np.sqrt(found.variance[columns])
    count = is_near.sum(axis=0)
    mean = values.sum(axis=0, where=is_near) / np.maximum(count, 1)
    return NearCells(count, mean, np.square(values - mean).sum(axis=0, where=is_near))


def without_wild_cells(
    found: Moments, columns: np.ndarray, near: NearCells
) -> tuple[Moments, np.ndarray | None]:
    """The moments without wild cells, and if there are any, each column's lower and upper bound."""
    spread = np.sqrt(near.squares / near.count_of_cells)
    # A column that is constant but for its far cells is a rare indicator, and has nothing to be flattened.
    is_wild = (spread > 1e-9 * abs(near.mean)) & (np.sqrt(found.variance[columns]) > INFLATION * spread)
    if not is_wild.any():
        return found, None
    wild = columns[is_wild]
    centre = near.mean[is_wild]
    spread = spread[is_wild]
    mean, squares = found.mean.copy(), found.squares.copy()
    mean[wild] = centre
    squares[wild] = found.mass * spread**2
    bounds = np.outer([-np.inf, np.inf], np.ones(len(mean)))
    bounds[:, wild] = centre + np.outer([-CLIPPED_AT, CLIPPED_AT], spread)
    return replace(found, mean=mean, squares=squares), bounds
