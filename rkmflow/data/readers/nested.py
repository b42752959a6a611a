"""Columns that hold more than one value in a cell: records, lists of words, and lists of numbers."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.readers.cells import Cells, is_numeric, is_string

_WRITTEN_LIST = r"^\s*\[\s*-?[\d.][-+.\deE]*[,\s][-+.,\deE\s]*\]\s*$"  # as pandas writes one to a CSV file
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
_FIRST_CELLS = 100


def flattened(names: Sequence[str], columns: Sequence[Cells]) -> Iterator[tuple[str, Cells]]:
    """The columns, with a record's fields as columns named RECORD.FIELD, and a list of words as one text."""
    for name, cells in zip(names, columns, strict=True):
        if pa.types.is_struct(cells.type):
            yield from flattened([f"{name}.{field.name}" for field in cells.type], cells.flatten())
        elif _are_words(cells.type):
            yield name, pc.binary_join(cells.cast(pa.list_(pa.string())), ", ")
        else:
            yield name, cells


def word_lists(names: Sequence[str], columns: Sequence[Cells]) -> set[str]:
    """The columns that have a list of words in each cell."""
    return {name for name, cells in zip(names, columns, strict=True) if _are_words(cells.type)}


def _are_words(kind: pa.DataType) -> bool:
    """A column of empty lists has values of no type."""
    return _is_list(kind) and (is_string(kind.value_type) or pa.types.is_null(kind.value_type))


def is_nested(kind: pa.DataType) -> bool:
    return pa.types.is_nested(getattr(kind, "storage_type", kind))


def _is_list(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _LISTS)


def holds_lists(cells: Cells) -> bool:
    """Whether a column holds lists of numbers, judging by its type or by its first cells."""
    if not is_string(cells.type):
        kind = getattr(cells.type, "storage_type", cells.type)
        return _is_list(kind) and is_numeric(kind.value_type)
    filled = cells.filter(pc.greater(pc.binary_length(cells), 0))[:_FIRST_CELLS].to_pylist()
    if not filled or not filled[0].lstrip().startswith("["):
        return False
    return pc.match_substring_regex(pa.array(filled), _WRITTEN_LIST).false_count == 0


def as_matrix(cells: Cells, width: int | None = None) -> np.ndarray:
    """Lists of numbers as rows, with NaN for a blank cell. Raises ValueError unless all have one length."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if not is_nested(cells.type):
        texts = pc.utf8_trim(cells.cast(pa.large_string()), "[] \n\r")
        cells = pc.split_pattern_regex(pc.if_else(pc.equal(texts, ""), None, texts), r"[,\s]+")
    cells = getattr(cells, "storage", cells)
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    filled = lengths > 0
    width = width or int(lengths[filled.argmax()])
    if (uneven := filled & (lengths != width)).any():
        raise ValueError(f"one has {lengths[uneven.argmax()]} numbers where others have {width}")
    rows = np.full((len(cells), width), np.nan)
    numbers = pc.list_flatten(cells).cast(pa.float64(), safe=False)
    rows[filled] = numbers.to_numpy(zero_copy_only=False).reshape(filled.sum(), width)
    return rows
