"""Arrays with each column in the narrowest type that gives its values back exactly.

A table's codes, counts and prices are float64 in a model, but most are small whole numbers, or whole numbers
of hundredths and the like.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FEWEST_BYTES = 2048
"""Below this, the archive's own entries would take what is saved."""
MOST_DECIMALS = 6
HEAD_ROWS = 16
"""The rows on which a type is tried before it is tried on all."""
INTEGERS = (np.uint8, np.int8, np.uint16, np.int16, np.int32)


class Group(NamedTuple):
    """Some ``columns`` of an array, which are ``values / 10**decimals``."""

    columns: np.ndarray
    decimals: int
    values: np.ndarray


def narrowed(array: np.ndarray) -> list[Group] | None:
    """The array's columns, grouped by their types. None if that saves too little.

    >>> table = np.tile([7, 19.99, np.pi], (500, 1))
    >>> [(group.decimals, group.values.dtype.name) for group in narrowed(table)]
    [(0, 'uint8'), (2, 'uint16'), (0, 'float64')]
    """
    is_plain = array.dtype.kind in "if" and array.ndim in (1, 2) and array.flags.c_contiguous
    if not is_plain or array.nbytes < FEWEST_BYTES:
        return None
    table = array.reshape(len(array), -1)
    left = np.arange(table.shape[1])
    groups = []
    for dtype, decimals in _narrower_types(array.dtype):
        likely = left[_survives(table[:HEAD_ROWS, left], dtype, decimals)]
        exact = likely[_survives(table[:, likely], dtype, decimals)]
        if len(exact):
            groups.append(Group(exact, decimals, _encoded(table[:, exact], dtype, decimals)))
            left = np.setdiff1d(left, exact, assume_unique=True)
    if len(left) == table.shape[1]:
        return None
    if len(left):
        groups.append(Group(left, 0, table[:, left]))
    size = sum(group.values.nbytes + group.columns.nbytes + FEWEST_BYTES // 4 for group in groups)
    return groups if size < array.nbytes else None


def widened(groups: list[Group], dtype: str, ndim: int) -> np.ndarray:
    """The array that :func:`narrowed` was given."""
    width = sum(group.values.shape[1] for group in groups)
    if not np.array_equal(np.sort(np.concatenate([group.columns for group in groups])), np.arange(width)):
        raise ValueError("an array's columns are not each given once")
    if np.dtype(dtype).kind not in "if" or len({len(group.values) for group in groups}) > 1:
        raise ValueError("an array's columns do not match")
    table = np.empty((len(groups[0].values), width), dtype)
    for columns, decimals, values in groups:
        table[:, columns] = _decoded(values, decimals)
    return table if ndim == 2 else table[:, 0]


def _narrower_types(dtype: np.dtype) -> Iterator[tuple[type, int]]:
    """Pairs of a type and its decimals, narrowest first."""
    is_float = dtype.kind == "f"
    for integer in INTEGERS:
        if np.dtype(integer).itemsize < dtype.itemsize:
            yield from ((integer, decimals) for decimals in range(MOST_DECIMALS + 1 if is_float else 1))
    if dtype == np.float64:
        yield np.float32, 0


@np.errstate(invalid="ignore", over="ignore")  # a value that the type cannot hold does not survive
def _encoded(values: np.ndarray, dtype: type, decimals: int) -> np.ndarray:
    return (np.rint(values * 10.0**decimals) if decimals else values).astype(dtype)


def _decoded(values: np.ndarray, decimals: int) -> np.ndarray:
    return values / 10.0**decimals if decimals else values


def _survives(values: np.ndarray, dtype: type, decimals: int) -> np.ndarray:
    """Which columns come back from this type as they are."""
    return (_decoded(_encoded(values, dtype, decimals), decimals).astype(values.dtype) == values).all(axis=0)
