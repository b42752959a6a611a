"""The named variables of a MATLAB, NumPy, HDF5 or Zarr file: what each is, by its name and its shape."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rkmflow.data.readers import names
from rkmflow.data.wording import fold, listing
from rkmflow.rows import lazy
from rkmflow.rows.lazy import AnyView

Variable = Any
"""A NumPy, sparse or Dask array, a `StoredMatrix`, an `Unusable`, or a list of those for a MATLAB cell."""
Variables = dict[str, Variable]
ROW_NAMES = "obs_names"
COLUMN_NAMES = "var_names"

_USUAL_VIEW = re.compile(r"(xs?|data|feas?|feats?|features?|views?|v)(\d+|[\W_].*|[a-z])?", re.IGNORECASE)
_PART = re.compile(r"[\W_]?(train(?:ing)?|test(?:ing)?)[\W_]?", re.IGNORECASE)


@dataclass(frozen=True)
class Unusable:
    """A variable that cannot be a view or labels, and why."""

    reason: str


@dataclass(frozen=True)
class StoredMatrix:
    """A large matrix left in its file. ``rows`` reads a range of its rows, and makes a lazy view of them."""

    rows: Any
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def dtype(self) -> np.dtype:
        return self.rows.dtype

    @property
    def T(self) -> StoredMatrix:
        rows = self.rows
        return StoredMatrix(dataclasses.replace(rows, shape=rows.shape[::-1], by_column=not rows.by_column))


def as_view(matrix: Variable) -> AnyView:
    if isinstance(matrix, StoredMatrix):
        return matrix.rows.view()
    if isinstance(matrix, np.ndarray) and not isinstance(matrix, np.memmap):
        return np.ascontiguousarray(matrix, matrix.dtype.newbyteorder("="))
    return matrix.tocsr() if lazy.is_sparse(matrix) else matrix


def first_rows(matrix: Variable, count: int = 50) -> np.ndarray:
    """A look at a matrix that costs little, wherever it is."""
    if isinstance(matrix, StoredMatrix):
        return matrix.rows(0, min(count, matrix.shape[0]))
    return matrix.tocsr()[:count].toarray() if lazy.is_sparse(matrix) else np.asarray(matrix[:count])


def is_symmetric(matrix: Variable) -> bool:
    """Judged by a corner unless the matrix is sparse, and allowing for the few digits that files keep."""
    if lazy.is_sparse(matrix):
        return (matrix != matrix.T).nnz == 0
    corner = first_rows(matrix)
    corner = corner[:, : len(corner)]
    return bool(corner.any()) and np.allclose(corner, corner.T, atol=1e-3 * np.abs(corner).max())


def _oriented(variables: Variables, name: str, transposed: bool) -> Variable:
    matrix = members(variables)[name]
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    return matrix.T if transposed else matrix


def shape_of(variables: Variables, name: str, transposed: bool) -> tuple[int, int]:
    return _oriented(variables, name, transposed).shape


def matrix_of(variables: Variables, name: str, transposed: bool) -> AnyView:
    """A variable as a view, with its samples in rows."""
    return as_view(_oriented(variables, name, transposed))


def matrix_columns(matrix: AnyView, places: list[int]) -> AnyView:
    if places[0] >= 0 and places == list(range(places[0], places[-1] + 1)):
        return matrix[:, places[0] : places[-1] + 1]
    return matrix[:, places]


def checked_sparse(matrix: sparse.sparray) -> sparse.csr_array:
    """The matrix as CSR, with its indices checked: a damaged file's would be followed out of bounds."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix.tocsr()


def real_only(variables: Variables) -> Variables:
    """The variables, with those of complex numbers marked as unusable."""

    def checked(value: Variable) -> Variable:
        if isinstance(value, list):
            return list(map(checked, value))
        if (dtype := getattr(value, "dtype", None)) is not None and (
            dtype.kind == "c" or dtype.names == ("real", "imag")
        ):
            return Unusable("holds complex numbers; save their real and imaginary parts, or their magnitudes")
        return value

    return {name: checked(value) for name, value in variables.items()}


def train_and_test(variables: Variables) -> tuple[Variables, Variables | None]:
    """Variables such as X_train, y_train, X_test and y_test as two sets, both named X and y."""
    train: Variables = {}
    test: Variables = {}
    for name, value in variables.items():
        if match := _PART.search(name):
            (train if match[1].lower().startswith("train") else test)[_PART.sub("", name, 1) or "X"] = value
    paired = any(is_matrix(train[name]) or is_cell(train[name]) for name in train if name in test)
    return (train, test) if paired and any(map(named_like_labels, train)) else (variables, None)


def contents(variables: Variables) -> str:
    """The variables and their shapes, for a message."""

    def shape(value: Variable) -> str:
        if isinstance(value, Unusable):
            return value.reason
        if isinstance(value, list):
            return f"cell of {len(value)}"
        return " x ".join(map(str, value.shape)) or "one value"

    return listing((f"{name} ({shape(value)})" for name, value in variables.items()), 20) or "nothing"


def members(variables: Variables) -> Variables:
    """The variables with each cell of matrices opened, as X/1, X/2 and so on."""
    opened: Variables = {}
    for name, value in variables.items():
        opened |= (
            {f"{name}/{i}": item for i, item in enumerate(value, 1)} if is_cell(value) else {name: value}
        )
    return opened


def lookup(variables: Variables, key: str) -> str | None:
    """The variable with this name; failing that, the only one that has it in another case or group."""
    if key in variables:
        return key
    found = [name for name in variables if f"/{fold(name)}".endswith(f"/{fold(key)}")]
    return found[0] if len(found) == 1 else None


def leaf(name: str) -> str:
    return name.rsplit("/", 1)[-1]


def named_like_labels(name: str) -> bool:
    return names.suggests_label(re.sub(r"[\W_]*\d+$", "", leaf(name)))


def is_usual_view(name: str) -> bool:
    """X, X2, fea, view_a and the like, or anything in a group called views or features."""
    return bool(_USUAL_VIEW.fullmatch(leaf(name)) or re.search(r"(?i)\b(x|views|features)/[^/]*$", name))


def is_numeric(value: Variable) -> bool:
    numbers = hasattr(value, "dtype") and value.dtype.kind in "biuf"
    return numbers and value.ndim in (1, 2) and min(value.shape) > 0


def is_matrix(value: Variable) -> bool:
    return is_numeric(value) and value.ndim == 2 and min(value.shape) > 1


def is_cell(value: Variable) -> bool:
    """A list of numeric arrays, not all of them single numbers."""
    return isinstance(value, list) and all(map(is_numeric, value)) and any(max(v.shape) > 1 for v in value)
