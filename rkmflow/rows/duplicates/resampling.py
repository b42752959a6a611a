"""Whether a table of few values has more equal rows than chance explains, as random oversampling leaves."""

from typing import NamedTuple

import numpy as np

from rkmflow.rows.duplicates.sets import SAMPLE_CELLS, EqualRows
from rkmflow.rows.hashes import cell_hashes
from rkmflow.rows.view import sample_rows

FEWEST_ROWS = 20
"""Smaller classes are not examined."""
FEWEST_SETS = 32
"""A table of fewer distinct rows holds too many samples of each for a copy to give much away."""
MOST_COLUMNS = 40
"""In a wider table, a copied row is unlikely enough by itself."""
LEAST_EXCESS = 1.25
ONE_CLASS_EXCESS = 0.25
"""A single class needs this much more, as classes may differ in how their columns depend on one another."""
STANDARD_ERRORS = 4
DEPENDENCE_POWER = 4
"""Dependence adds equal pairs faster than neighbours, since it crowds some states."""
COMMON_STATES = 3
"""The largest sets are not counted. They may be states such as "all yes", which many samples share."""


def was_resampled(rows: EqualRows) -> bool:
    """Whether some class, or all together, has too many pairs of equal rows."""
    width = rows.cells(np.arange(1)).shape[1]
    if len(rows.sizes) < FEWEST_SETS or not 2 < width <= MOST_COLUMNS:
        return False
    sample = sample_rows(len(rows), SAMPLE_CELLS // width, seed=0)
    cells = cell_hashes(rows.cells(sample))
    classes = [members for members in rows.take(sample).classes() if len(members) >= FEWEST_ROWS]
    whole = _equal_pairs(cells)
    # A label that the columns decide crowds each class, and not the table.
    if not classes or whole.has_redundant_column or whole.observed < whole.if_independent * LEAST_EXCESS:
        return False
    parts = [_equal_pairs(cells[members]) for members in classes]
    # The copies of an oversampled class make its neighbours uneven, so it is judged by the other classes.
    dependence = max(min(part.dependence for part in parts), 1) ** DEPENDENCE_POWER
    observed = np.array([part.observed for part in parts])
    expected = np.array([part.if_independent for part in parts]) * dependence
    variance = expected * (1 + 2 * expected / [len(members) for members in classes]) + 1
    surplus = observed - LEAST_EXCESS * expected
    in_one = (surplus - ONE_CLASS_EXCESS * expected > STANDARD_ERRORS * np.sqrt(variance)).any()
    in_all = (surplus > 0).all() and surplus.sum() > STANDARD_ERRORS * np.sqrt(variance.sum())
    return bool(in_one or in_all)


class _EqualPairs(NamedTuple):
    observed: float
    if_independent: float
    """How many there would be if the columns were drawn independently."""
    dependence: float
    """How many times more neighbours there are than there would then be."""
    has_redundant_column: bool
    """Whether the other columns decide one, as indicators of a category do. Chance is then unknown."""


def _equal_pairs(cells: np.ndarray) -> _EqualPairs:
    """The pairs of equal rows, and the neighbours: the pairs that differ in one column alone.

    Copying adds no more than their share of neighbours, while columns that depend on one another add many.
    """
    pairs = len(cells) * (len(cells) - 1) / 2
    whole = cells.sum(axis=1)
    equal = _pairs(whole)
    agreeing = np.array([_pairs(column) for column in cells.T]) / pairs
    varying = np.flatnonzero(agreeing < 1)
    if_independent = pairs * agreeing.prod()
    if len(varying) < 3 or not if_independent:
        return _EqualPairs(equal, equal, 1, True)
    neighbours = np.array([_pairs(whole - cells[:, j]) - equal for j in varying])
    excess = neighbours * agreeing[varying] / (1 - agreeing[varying]) / if_independent
    commonest = np.sort(np.unique(whole, return_counts=True)[1])[-COMMON_STATES:].astype(np.float64)
    observed = equal - float(commonest @ (commonest - 1)) / 2
    return _EqualPairs(observed, if_independent, excess.mean(), excess.min() < 1 / 4)


def _pairs(values: np.ndarray) -> float:
    """The number of pairs of equal values."""
    counts = np.unique(values, return_counts=True)[1].astype(np.float64)
    return float(counts @ (counts - 1) / 2)
