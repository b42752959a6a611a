"""What a block of rows may hold. Preprocessing and models share these checks."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from rkmflow.errors import InputError
from rkmflow.rows.blocks import Matrix


def _cell_name(row: int | None, column: int) -> str:
    return f"column {column + 1}" if row is None else f"row {row + 1}, column {column + 1}"


class BadCell(InputError):
    """A value that cannot be used. ``row`` counts from 0 in the view, and is None where that is unknown."""

    def __init__(self, title: str, value: float, row: int | None, column: int) -> None:
        self.title = title
        self.value = value
        self.row = row
        self.column = column
        where = _cell_name(row, column)
        if np.isfinite(value):
            super().__init__(
                f"Negative values in data: {title} has one at {where}, and its kernel takes none. Do not "
                "centre this view, or choose another kernel."
            )
        else:
            super().__init__(f"{title} contains NaN or infinity at {where}. Impute or drop those values.")

    def __reduce__(self) -> tuple[type, tuple[str, float, int | None, int]]:
        return BadCell, (self.title, self.value, self.row, self.column)

    def in_data(self, rows: np.ndarray | None) -> InputError:
        """The same fault in the user's own data, of which the view holds these ``rows``."""
        row = self.row if rows is None or self.row is None else int(rows[self.row])
        name = "NaN" if np.isnan(self.value) else "infinity"
        where = _cell_name(row, self.column)
        return InputError(f"{self.title} holds {name} in {where}. Replace or remove such values.")


def _values(rows: Matrix) -> np.ndarray:
    return rows.data if sparse.issparse(rows) else rows


def _row_of(rows: sparse.csr_array, entries: np.ndarray | int) -> np.ndarray:
    return np.searchsorted(rows.indptr, entries, "right") - 1


def absent_rows(rows: Matrix) -> np.ndarray:
    """Which rows lack this view: those that are NaN in every column or, if sparse, store a NaN."""
    absent = np.zeros(rows.shape[0], bool)
    if rows.dtype.kind != "f":
        return absent
    if sparse.issparse(rows):
        absent[_row_of(rows, np.flatnonzero(np.isnan(rows.data)))] = True
    else:
        suspects = np.flatnonzero(np.isnan(rows[:, 0]))
        absent[suspects] = np.isnan(rows[suspects]).all(axis=1)
    return absent


def _refuse_first(rows: Matrix, bad: np.ndarray, title: str, first_row: int | None) -> None:
    if not bad.any():
        return
    entry = int(bad.argmax())
    if sparse.issparse(rows):
        row = int(_row_of(rows, entry))
        column = int(rows.indices[entry])
        value = rows.data[entry]
    else:
        row, column = divmod(entry, rows.shape[1])
        value = rows[row, column]
    raise BadCell(title, float(value), None if first_row is None else first_row + row, column)


def check_finite(rows: Matrix, first_row: int | None, title: str, may_be_absent: bool = False) -> None:
    """Refuse infinity and NaN, except in rows that lack the view, if they may."""
    values = _values(rows)
    if values.dtype.kind != "f" or (finite := np.isfinite(values)).all():
        return
    if may_be_absent:
        absent = absent_rows(rows)
        finite |= np.repeat(absent, np.diff(rows.indptr)) if sparse.issparse(rows) else absent[:, None]
    _refuse_first(rows, ~finite, title, first_row)


def check_nonnegative(rows: Matrix, first_row: int | None, title: str) -> None:
    _refuse_first(rows, _values(rows) < 0, title, first_row)


def check_row_counts(counts: Sequence[float]) -> None:
    """Dask gives NaN for a count that it does not know."""
    known = {v: count for v, count in enumerate(counts) if not np.isnan(count)}
    if len(set(known.values())) > 1:
        listed = ", ".join(f"view {v + 1} has {count}" for v, count in known.items())
        raise InputError(f"The views must have the same number of rows, but {listed}.")
