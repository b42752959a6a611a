"""Copied rows within a dataset, and between its training rows and its test rows."""

from functools import partial

import numpy as np
from scipy import sparse

from rkmflow.data.coded import DataView, has_columns
from rkmflow.data.dataset import Dataset
from rkmflow.data.fingerprints import hashes_without, numbers_of
from rkmflow.rows import lazy
from rkmflow.rows.blocks import Block, Matrix, dense
from rkmflow.rows.duplicates import Columns, Copies, HashedRows, find_copies
from rkmflow.rows.hashes import joined_hashes
from rkmflow.rows.passes import each_block
from rkmflow.rows.view import sample_rows

SAME_POINT = 1e-5
"""In a kernel matrix, two samples are one if their squared distance is below this share of k(x, x)."""
CLEAR_GAP = 100
"""Every other sample must then be this many times further away, or the samples merely lie densely."""


def copies_within(dataset: Dataset) -> Copies:
    hashes = dataset.view_hashes.copy()
    for v, view in enumerate(dataset.views):
        if _is_symmetric(view):
            diagonal = np.concatenate(each_block(view, _diagonal))
            hashes[:, v] = hashes[np.concatenate(each_block(view, _same_points, diagonal)), v]
    rows = HashedRows(hashes, _labels(dataset), partial(_take, dataset), partial(_hashes_without, dataset))
    return find_copies(rows)


def copies_of_training_rows(train: Dataset, within: Copies, test: Dataset) -> np.ndarray:
    """Which test rows are copies of a training row. ``within`` are the copies among those."""
    # The very same rows are no accident even among few discrete values.
    trained, tested = (np.sort(joined_hashes(side.view_hashes.T)) for side in (train, test))
    if np.array_equal(trained, tested):
        return np.ones(test.n_rows, bool)
    if within.groups is not None:
        train = train.take(_distinct_rows(train, within.groups))
    count = train.n_rows

    def take(rows: np.ndarray) -> Block:
        sides = (train, rows[rows < count]), (test, rows[rows >= count] - count)
        blocks = [_take(side, own) for side, own in sides if len(own)]
        return [_stacked(parts) for parts in zip(*blocks, strict=True)]

    def both_without(columns: Columns) -> np.ndarray:
        return np.vstack([_hashes_without(side, columns) for side in (train, test)])

    if test.labels is None:
        labels = np.zeros(count + test.n_rows)
    else:
        labels = np.concatenate([_labels(train), _labels(test)])
    groups = find_copies(HashedRows(both_without({}), labels, take, both_without)).groups
    return np.zeros(test.n_rows, bool) if groups is None else np.isin(groups[count:], groups[:count])


def column_names(dataset: Dataset, columns: Columns) -> list[str]:
    """How a note names these columns."""
    return [
        f"'{dataset.views[v].columns[j]}'"
        if has_columns(dataset.views[v])
        else f"column {j + 1} of view {v + 1}"
        for v, own in columns.items()
        for j in own
    ]


def _distinct_rows(dataset: Dataset, groups: np.ndarray) -> np.ndarray:
    """The first of each set of exact copies."""
    keys = joined_hashes([*dataset.view_hashes.T, groups.astype(np.uint64)])
    return np.sort(np.unique(keys, return_index=True)[1])


def _labels(dataset: Dataset) -> np.ndarray:
    return np.zeros(dataset.n_rows) if dataset.labels is None else dataset.labels


def _take(dataset: Dataset, rows: np.ndarray) -> Block:
    return numbers_of(dataset.take(rows).views)


def _stacked(parts: tuple[Matrix, ...]) -> Matrix:
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.vstack(parts)


def _hashes_without(dataset: Dataset, columns: Columns) -> np.ndarray:
    hashes = dataset.view_hashes.copy()
    for v, own in columns.items():
        hashes[:, v] = hashes_without(dataset.views[v], own)
    return hashes


def _is_symmetric(view: DataView) -> bool:
    """Whether the view is a kernel matrix, by a sample of it."""
    if has_columns(view) or view.shape[0] != view.shape[1]:
        return False
    rows = sample_rows(view.shape[0], 20, seed=0)
    part = dense(numbers_of([lazy.take_rows(view, rows) if lazy.is_lazy(view) else view[rows]])[0][:, rows])
    return np.allclose(part, part.T, rtol=1e-3, atol=1e-6, equal_nan=True)


def _diagonal(block: Matrix, first_row: int) -> np.ndarray:
    return block.diagonal(first_row).astype(np.float64)


def _same_points(block: Matrix, first_row: int, diagonal: np.ndarray) -> np.ndarray:
    """For each row of a kernel matrix, the first sample at no distance: k(x, x) + k(z, z) - 2 k(x, z) = 0."""
    rows = np.arange(first_row, first_row + block.shape[0])
    distances = diagonal[rows, None] + diagonal - 2 * dense(block)
    tolerance = SAME_POINT * diagonal[rows, None]
    same = distances <= tolerance
    clear = same.any(axis=1) & (same | ~(distances <= CLEAR_GAP * tolerance)).all(axis=1)
    return np.where(clear, same.argmax(axis=1), rows)
