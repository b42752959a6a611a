"""A hash for each row of a dataset's views, whatever form they have."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rkmflow.data.coded import coded, has_columns, level_places
from rkmflow.rows.blocks import Block, Matrix, stack
from rkmflow.rows.hashes import block_hashes, joined_hashes, rounded_hashes
from rkmflow.rows.passes import each_block


def _text_number(text: str) -> float:
    """A number that stands for the text in any file, where its place in a list of texts would not."""
    return float(int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()))


def _on_numbers(
    cells: Matrix, first_row: int, function: Callable[[Matrix], Matrix], numbers: dict[int, np.ndarray]
) -> Matrix:
    if numbers:
        cells = cells.astype(np.float64)
    for column, own in numbers.items():
        cells[:, column] = own[level_places(cells[:, column])]
    return function(cells)


def _each_numeric_block(view: object, function: Callable[[Matrix], Matrix]) -> Matrix:
    """The function's results on the view's blocks, stacked. Equal cells reach it as equal numbers."""
    numbers = {}
    if has_columns(view):
        table = coded(view, "the data")
        numbers = {j: np.array([*map(_text_number, texts), np.nan]) for j, texts in table.levels.items()}
        view = table.cells
    return stack(each_block(view, _on_numbers, function, numbers))


def row_hashes(views: Sequence[object]) -> np.ndarray:
    """The hash of each row's exact values. Where the views are lazy, only the hashes leave the tasks."""
    return joined_hashes([_each_numeric_block(view, block_hashes) for view in views])


def _both_hashes(rows: Matrix) -> np.ndarray:
    return np.column_stack([block_hashes(rows), rounded_hashes(rows)])


def all_hashes(views: Sequence[object]) -> np.ndarray:
    """For each row, `row_hashes` and then the hash of its rounded values in each view, from one pass."""
    each = [_each_numeric_block(view, _both_hashes) for view in views]
    return np.column_stack([joined_hashes([own[:, 0] for own in each]), *(own[:, 1] for own in each)])


def hashes_without(view: object, columns: Sequence[int]) -> np.ndarray:
    """The hash of each row's rounded values in one view, with these columns left out."""
    return _each_numeric_block(view, partial(rounded_hashes, without=columns))


def numbers_of(views: Sequence[object]) -> Block:
    """A few rows in memory, as numbers."""
    return [_each_numeric_block(view, lambda cells: cells) for view in views]
