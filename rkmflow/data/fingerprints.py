"""A hash for each row of a dataset's views, whatever form they have."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rkmflow.data.coded import coded, has_columns
from rkmflow.rows import lazy
from rkmflow.rows.blocks import Block, Matrix
from rkmflow.rows.groups import block_hashes, joined_hashes


def _text_number(text: str) -> float:
    """A number that stands for the text in any file, where its place in a list of texts would not."""
    return float(int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()))


def _with_text_numbers(cells: np.ndarray, numbers: dict[int, np.ndarray]) -> np.ndarray:
    cells = cells.astype(np.float64)
    for column, own in numbers.items():
        cells[:, column] = own[np.nan_to_num(cells[:, column], nan=-1).astype(np.intp)]
    return cells


def _as_numbers(view: Any) -> Matrix:
    if not has_columns(view):
        return view
    table = coded(view, "the data")
    numbers = {j: np.array([*map(_text_number, texts), np.nan]) for j, texts in table.texts.items()}
    if not numbers:
        return table.cells
    if lazy.is_lazy(table.cells):
        return lazy.map_rows(table.cells, _with_text_numbers, numbers, table.shape[1])
    return _with_text_numbers(table.cells, numbers)


def _computed(arrays: list[Any]) -> list[Any]:
    """In one graph, so that views of one file are read together."""
    if not any(map(lazy.is_lazy, arrays)):
        return arrays
    import dask

    return list(dask.compute(*arrays))


def row_hashes(views: Sequence[Any]) -> np.ndarray:
    """One pass over the views. Where they are lazy, only the hashes leave the tasks."""
    hashes = [
        view.map_blocks(block_hashes, drop_axis=1, meta=np.empty(0, np.uint64))
        if lazy.is_lazy(view)
        else block_hashes(view)
        for view in map(_as_numbers, views)
    ]
    return joined_hashes(_computed(hashes))


def numbers_of(views: Sequence[Any]) -> Block:
    """A few rows in memory, with equal numbers for equal cells."""
    return _computed([_as_numbers(view) for view in views])
