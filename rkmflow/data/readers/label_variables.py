"""Which of a file's named variables holds the labels."""

import numpy as np

from rkmflow.data.labels import MAX_CLASSES, same_classes, simple_array, unlabelled, why_not_classes
from rkmflow.data.readers import variables as kinds
from rkmflow.data.readers.options import as_list, one_or_list
from rkmflow.data.readers.variables import Unusable, Variable, Variables, as_view
from rkmflow.data.targets import NUMERIC_TARGETS
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.blocks import dense


def label_places(variables: Variables, asked: object) -> int | list[int] | None:
    """The option ``label`` as columns of a matrix, unless it names variables."""
    ends = {word: place for word, place in (("first", 0), ("last", -1)) if word not in variables}
    places = [ends.get(key, key) for key in as_list(asked)]
    return one_or_list(places) if all(isinstance(place, int) for place in places) else None


def find_labels(
    file: str, variables: Variables, asked: object, target: str, *, guess: bool = True
) -> str | list[str] | None:
    """The label variables' names. ``guess`` also considers variables with no usual name."""
    if asked is not None:
        names = [kinds.lookup(variables, str(key)) or "" for key in as_list(asked)]
        for key, name in zip(as_list(asked), names, strict=True):
            if label_values(variables.get(name), several=True) is None:
                raise InputError(
                    f"'{key}' in {file} is not a list of labels. Name one with {option('label')}; the file "
                    f"has {kinds.contents(variables)}."
                )
        return one_or_list(names)

    sides = {n for value in kinds.members(variables).values() if kinds.is_matrix(value) for n in value.shape}
    usual = [name for name in variables if kinds.named_like_labels(name)]
    named = _readable(variables, usual, several=target in ("numbers", "labels", "survival"))
    # "classes" often lists the class names, so the length must fit the data.
    found = {name: values for name, values in named.items() if len(values) in sides}
    if not found and (broken := [name for name in usual if isinstance(variables[name], Unusable)]):
        raise InputError(f"'{broken[0]}' in {file} {variables[broken[0]].reason}.")
    if not found and guess and target != "none":
        others = _readable(variables, [name for name in variables if not kinds.is_usual_view(name)])
        found = {
            name: values for name, values in others.items() if len(values) in sides and _suit(values, target)
        }
    # Labels of the wrong length are taken too, so that the mismatch is reported.
    found = found or {name: values for name, values in named.items() if guess or "class" not in name.lower()}
    if not found:
        return None
    name, values = next(iter(found.items()))
    if not all(same_classes(values, other) for other in found.values()):
        raise InputError(
            f"{file} has several variables that could be the labels: {listing(found)}. Choose one, as in "
            f"{option('label', name)}."
        )
    return name


def label_values(value: Variable, several: bool = False) -> np.ndarray | None:
    """Labels from a row, a column, a one-hot matrix, a cell of texts, or a cell with a copy for each view.

    With ``several``, any other matrix gives a column for each numeric target.
    """
    if isinstance(value, list):
        if len(value) > 1 and all(isinstance(item, np.ndarray) and item.size <= 1 for item in value):
            return np.array([item.item() if item.size else None for item in value], object)
        copies = [label_values(item) for item in value]
        alike = all(np.array_equal(np.asarray(copy), np.asarray(copies[0])) for copy in copies)
        return copies[0] if copies and alike else None
    if not getattr(value, "shape", None):
        return None
    if value.ndim == 2 and min(value.shape) > 1:
        matrix = value if value.shape[0] >= value.shape[1] else value.T
        if matrix.shape[1] > MAX_CLASSES or matrix.dtype.kind not in "biuf":
            return None
        codes = _from_one_hot(matrix)
        return np.asarray(dense(as_view(matrix))) if codes is None and several else codes
    values = np.ravel(dense(value))
    if values.dtype.kind == "U":
        values = np.char.strip(values)  # MATLAB pads the rows of a character matrix
    return values if values.dtype.kind in "biufUSO" and len(values) else None


def _readable(variables: Variables, names: list[str], several: bool = False) -> dict[str, np.ndarray]:
    found = {name: label_values(variables[name], several) for name in names}
    return {name: simple_array(values) for name, values in found.items() if values is not None}


def _suit(values: np.ndarray, target: str) -> bool:
    values = values[~unlabelled(values)]
    if target in NUMERIC_TARGETS:
        return values.dtype.kind == "f"
    return 2 <= len(np.unique(values)) < len(values) and why_not_classes(values) is None


def _from_one_hot(matrix: Variable) -> np.ndarray | None:
    def is_one_hot(block: np.ndarray) -> bool:
        return bool(np.isin(block, (-1, 0, 1)).all() and ((block == 1).sum(axis=1) == 1).all())

    if not is_one_hot(kinds.first_rows(matrix)):
        return None
    codes = []
    for block in map(dense, lazy.blocks(as_view(matrix))):
        if not is_one_hot(block):
            return None
        codes.append(block.argmax(axis=1))
    return np.concatenate(codes)
