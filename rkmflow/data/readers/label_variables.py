"""Which of a file's named variables holds the labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from rkmflow.data.labels import MAX_CLASSES, check_labels, same_classes
from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.readers import variables as kinds
from rkmflow.data.readers.arrays import Unusable, as_view
from rkmflow.data.readers.variables import Variables
from rkmflow.errors import InputError
from rkmflow.rows import lazy


def find_labels(file: str, variables: Variables, asked: Any, *, guess: bool) -> tuple[str | None, Any]:
    """The label variable and its values. ``guess`` also considers variables with no usual name."""
    if asked is not None:
        name = kinds.lookup(variables, str(asked))
        if name is None or (values := label_values(variables[name])) is None:
            raise InputError(
                f"'{asked}' in {file} is not a list of labels. Name one with data.label; the file has "
                f"{kinds.contents(variables)}."
            )
        return name, values

    sides = {n for value in kinds.members(variables).values() if kinds.is_matrix(value) for n in value.shape}
    usual = [name for name in variables if kinds.named_like_labels(name)]
    named = _readable(variables, usual)
    # "classes" often lists the class names, so the length must fit the data.
    found = {name: values for name, values in named.items() if len(values) in sides}
    if not found and (broken := [name for name in usual if isinstance(variables[name], Unusable)]):
        raise InputError(f"'{broken[0]}' in {file} {variables[broken[0]].reason}.")
    if not found and guess:
        others = _readable(variables, [name for name in variables if not kinds.is_usual_view(name)])
        found = {name: values for name, values in others.items() if len(values) in sides and _classes(values)}
    # Labels of the wrong length are taken too, so that the mismatch is reported.
    found = found or {name: values for name, values in named.items() if guess or "class" not in name.lower()}
    if not found:
        return None, None
    name, values = next(iter(found.items()))
    if not all(same_classes(values, other) for other in found.values()):
        raise InputError(
            f"{file} has several variables that could be the labels: {listing(found)}. Choose one, as in "
            f"data.label={name}."
        )
    return name, values


def label_values(value: Any) -> np.ndarray | None:
    """Labels from a row, a column, a one-hot matrix, a cell of texts, or a cell with a copy for each view."""
    if isinstance(value, list):
        if len(value) > 1 and all(isinstance(item, np.ndarray) and item.size <= 1 for item in value):
            return np.array([item.item() if item.size else None for item in value], object)
        copies: list[Any] = [label_values(item) for item in value]
        return copies[0] if copies and all(np.array_equal(copy, copies[0]) for copy in copies) else None
    if not getattr(value, "shape", None):
        return None
    if value.ndim == 2 and min(value.shape) > 1:
        return _from_one_hot(value if value.shape[0] >= value.shape[1] else value.T)
    values = (value.toarray() if lazy.is_sparse(value) else value).ravel()
    if values.dtype.kind == "U":
        values = np.char.strip(values)  # MATLAB pads the rows of a character matrix
    return values if values.dtype.kind in "biufUSO" and len(values) else None


def _readable(variables: Variables, names: list[str]) -> dict[str, np.ndarray]:
    return {name: values for name in names if (values := label_values(variables[name])) is not None}


def _classes(values: np.ndarray) -> bool:
    try:
        return 2 <= len(np.unique(check_labels(values, "", "classes")[0])) < len(values)
    except InputError:
        return False


def _from_one_hot(matrix: Any) -> np.ndarray | None:
    if matrix.shape[1] > MAX_CLASSES or matrix.dtype.kind not in "biuf":
        return None
    codes = []
    for block in lazy.blocks(matrix.tocsr() if lazy.is_sparse(matrix) else as_view(matrix)):
        block = block.toarray() if lazy.is_sparse(block) else block
        if not (np.isin(block, (-1, 0, 1)).all() and ((block == 1).sum(axis=1) == 1).all()):
            return None
        codes.append(block.argmax(axis=1))
    return np.concatenate(codes)
