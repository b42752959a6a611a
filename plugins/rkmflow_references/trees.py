"""Decision trees as plain arrays, which outlive the scikit-learn that grew them.

The nodes of all trees follow one another. ``roots`` has each tree's first node. A row goes ``left`` nodes
further on if its value in ``column`` is at most ``threshold``, and otherwise ``right`` nodes. At a leaf both
are 0, and ``values``, of shape (nodes, outputs), has the answer.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from rkmflow import Matrix, dense

Trees = dict[str, np.ndarray]
CELLS_AT_ONCE = 100_000
"""The size of the widest array in a prediction, which then stays in cache."""


def one_tree(
    is_leaf: np.ndarray,
    children: tuple[np.ndarray, np.ndarray],
    column: np.ndarray,
    threshold: np.ndarray,
    values: np.ndarray,
) -> Trees:
    """A tree from each node's fields. ``children`` are the numbers of the left and the right ones."""
    left, right = (np.where(is_leaf, 0, child - np.arange(len(child))) for child in children)
    return {
        "left": left.astype(np.int32),
        "right": right.astype(np.int32),
        "column": np.where(is_leaf, 0, column).astype(np.int32),
        "threshold": threshold,
        "values": values.reshape(len(is_leaf), -1),
    }


def joined(each: Iterable[Trees]) -> Trees:
    trees = list(each)
    sizes = np.array([len(tree["left"]) for tree in trees])
    nodes = {field: np.concatenate([tree[field] for tree in trees]) for field in trees[0]}
    return nodes | {"roots": np.cumsum(sizes) - sizes}


def summed_leaves(trees: Trees, X: Matrix) -> np.ndarray:
    """The sum over the trees of the values at each row's leaf, of shape (rows, outputs)."""
    column = trees["column"]
    if sparse.issparse(X):  # only the columns that the trees ask about are made dense
        used, column = np.unique(column, return_inverse=True)
        X = X[:, used]
    values = trees["values"]
    step = max(1, CELLS_AT_ONCE // max(len(trees["roots"]) * values.shape[1], X.shape[1]))
    sums = np.empty((X.shape[0], values.shape[1]))
    for start in range(0, len(sums), step):
        rows = slice(start, start + step)
        sums[rows] = values[_leaves(trees, column, dense(X[rows]))].sum(axis=0)
    return sums


def _leaves(trees: Trees, column: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Each row's leaf, of shape (trees, rows). All pairs of a tree and a row go down a level at a time."""
    count, width = X.shape
    cells = X.ravel()
    leaves = np.repeat(trees["roots"], count)
    nodes = leaves
    pairs = np.arange(len(leaves))
    row_starts = pairs % count * width
    while len(pairs):
        goes_left = cells.take(row_starts + column.take(nodes)) <= trees["threshold"].take(nodes)
        steps = np.where(goes_left, trees["left"].take(nodes), trees["right"].take(nodes))
        # Only a step forwards is taken, so that the walk ends whatever a file holds.
        moving = np.flatnonzero(steps > 0)
        if len(moving) < len(pairs):
            leaves[pairs] = nodes
            pairs, row_starts, nodes, steps = (x.take(moving) for x in (pairs, row_starts, nodes, steps))
        nodes = nodes + steps
    return leaves.reshape(-1, count)
