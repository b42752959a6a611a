"""Among a file's named variables: which holds the labels, which are the views, and which way they face."""

from __future__ import annotations

import fnmatch
import re
from collections import defaultdict
from typing import Any

import numpy as np

from rkmflow.data import lazy
from rkmflow.data.encoding import listing
from rkmflow.data.labels import MAX_CLASSES, check_labels
from rkmflow.data.readers import names
from rkmflow.data.readers.arrays import StoredMatrix, Unusable, as_view
from rkmflow.data.readers.sources import natural
from rkmflow.errors import InputError

_USUAL_VIEW = re.compile(
    r"(xs?|data|feas?|feats?|features?|views?|v)([\W_]*\d+|[\W_].*|[a-z])?", re.IGNORECASE
)
_PART = re.compile(r"[\W_]?(train(?:ing)?|test(?:ing)?)[\W_]?", re.IGNORECASE)
Variables = dict[str, Any]


def train_and_test(variables: Variables) -> tuple[Variables, Variables | None]:
    """Variables such as X_train, y_train, X_test and y_test as two sets, both named X and y."""
    train: Variables = {}
    test: Variables = {}
    for name, value in variables.items():
        if match := _PART.search(name):
            (train if match[1].lower().startswith("train") else test)[_PART.sub("", name, 1) or "X"] = value
    paired = set(train) & set(test)
    if any(_is_matrix(train[name]) or _is_cell(train[name]) for name in paired):
        if any(_named_like_labels(name) for name in train):
            return train, test
    return variables, None


def contents(variables: Variables) -> str:
    """The variables and their shapes, for a message."""

    def shape(value: Any) -> str:
        if isinstance(value, Unusable):
            return value.reason
        return f"cell of {len(value)}" if isinstance(value, list) else " x ".join(map(str, np.shape(value)))

    return (
        listing((f"{name} ({shape(value) or 'one value'})" for name, value in variables.items()), 20)
        or "nothing"
    )


def find_labels(file: str, variables: Variables, asked: Any, *, guess: bool) -> tuple[str | None, Any]:
    """The label variable and its values. ``guess`` also considers variables with no usual name."""
    if asked is not None:
        name = _lookup(variables, str(asked))
        values = None if name is None else label_values(variables[name])
        if values is None:
            raise InputError(
                f"data.label names {asked!r}, but that is no list of labels in {file}. It has {contents(variables)}."
            )
        return name, values
    sides = {side for matrix in _members(variables).values() if _is_matrix(matrix) for side in matrix.shape}
    usual = {name: label_values(value) for name, value in variables.items() if _named_like_labels(name)}
    found = {name: values for name, values in usual.items() if values is not None}
    # "classes" often lists the class names. If no other variable fits, its length is reported later.
    found = {name: values for name, values in found.items() if len(values) in sides} or found
    if guess and not any(len(values) in sides for values in found.values()):
        others = {name: label_values(value) for name, value in variables.items() if not _is_usual_view(name)}
        fitting = {
            name: values for name, values in others.items() if values is not None and len(values) in sides
        }
        found = {name: values for name, values in fitting.items() if _are_classes(values)} or found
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
    """Labels from a row, a column, a one-hot matrix, a cell of texts, or a cell that repeats them per view."""
    if isinstance(value, list):
        if len(value) > 1 and all(isinstance(item, np.ndarray) and item.size <= 1 for item in value):
            return np.array([item.item() if item.size else None for item in value], object)
        copies = [label_values(item) for item in value]
        same = copies and all(copy is not None and np.array_equal(copy, copies[0]) for copy in copies)
        return copies[0] if same else None
    if isinstance(value, Unusable | dict) or not value.shape:
        return None
    if value.ndim == 2 and min(value.shape) > 1:
        return _from_one_hot(value if value.shape[0] >= value.shape[1] else value.T)
    values = (value.toarray() if lazy.is_sparse(value) else value).ravel()
    return values if values.dtype.kind in "biufUSO" and len(values) else None


def same_classes(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two lists group the rows alike, whatever they call the groups."""
    if first is second or len(first) != len(second):
        return first is second
    pairs = set(zip(first.tolist(), second.tolist(), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def select_views(file: str, variables: Variables, asked: list[Any]) -> Variables:
    """The matrices that names or patterns pick. A cell's name picks all its members, and X/2 the second."""
    members, chosen = _members(variables), {}
    for key in map(str, asked):
        name = _lookup(members, key)
        patterns = (key.casefold(), f"{key.casefold()}/*")
        found = (
            [name]
            if name
            else [n for n in members if any(fnmatch.fnmatchcase(n.casefold(), p) for p in patterns)]
        )
        if not found or not all(_is_numeric(members[name]) for name in found):
            raise InputError(
                f"data.views names {key!r}, but that is no matrix in {file}. It has {contents(variables)}."
            )
        chosen |= {name: members[name] for name in sorted(found, key=natural)}
    return chosen


def has_views(variables: Variables, keys: list[Any]) -> bool:
    return all(key in _members(variables) for key in keys)


def find_views(file: str, variables: Variables, n_rows: int | None) -> Variables:
    """A cell of matrices, else numbered variables, else the matrices that have a row for each sample."""

    def fits(value: Any) -> bool:
        return _is_matrix(value) and (n_rows is None or n_rows in value.shape)

    cells = {name: [name] for name, value in variables.items() if _is_cell(value) and any(map(fits, value))}
    families = defaultdict(list)
    for name, value in variables.items():
        if _is_numeric(value) and (match := re.fullmatch(r"(.*?)\d+", name)):
            families[match[1]].append(name)
    numbered = {
        f"{stem}*": group
        for stem, group in families.items()
        if sum(fits(variables[n]) for n in group) > 0 and len(group) > 1
    }
    usual = [name for name, value in variables.items() if _is_usual_view(name) and _is_matrix(value)]
    groups = cells | numbered
    preferred = {key: group for key, group in groups.items() if _is_usual_view(group[0])}
    groups = {key: group for key, group in preferred.items() if key in cells} or preferred or groups
    if not preferred and any(fits(variables[name]) for name in usual):
        # X1 beside Xa is a view even if its rows do not fit, which is then an error; a lone extra is not.
        groups = {"": [name for name in usual if fits(variables[name]) or len(_leaf(name)) <= 2]}
    if len(groups) > 1:
        raise InputError(
            f"{file} has several sets of views: {listing(groups)}. Choose one, as in "
            f"'data.views=[{next(iter(groups))}]'. It has {contents(variables)}."
        )
    chosen = next(iter(groups.values()), None)
    if chosen is None:
        chosen = [name for name, value in variables.items() if fits(value) and not _named_like_labels(name)]
        chosen = [name for name in chosen if len(set(variables[name].shape)) > 1] or chosen
    if not chosen and len(variables) == 1 and _is_numeric(*variables.values()):
        chosen = list(variables)
    if not chosen:
        rows = "" if n_rows is None else f" with a row or column for each of the {n_rows} labels"
        raise InputError(f"{file} has no matrix of numbers{rows}. It has {contents(variables)}.")
    return _members({name: variables[name] for name in sorted(chosen, key=natural)})


def unused(variables: Variables, used: list[Any], n_rows: int | None) -> list[str]:
    """Variables that have something for each sample, and so might have been meant as views."""
    members = _members({name: value for name, value in variables.items() if name not in used})
    return [
        name
        for name, value in members.items()
        if name not in used and _is_numeric(value) and n_rows in value.shape
    ]


def needs_turning(shapes: dict[str, tuple[int, int]], n_rows: int | None) -> list[bool | None]:
    """Whether each matrix has its samples in columns. A square one follows the others, if they agree."""
    if n_rows is None:
        rows, columns = ({shape[axis] for shape in shapes.values()} for axis in (0, 1))
        n_rows = columns.pop() if len(rows) > 1 == len(columns) else next(iter(shapes.values()))[0]
    for name, shape in shapes.items():
        if n_rows not in shape:
            raise InputError(
                f"{name} is {shape[0]} x {shape[1]}, but there are {n_rows} samples. Every view needs one row "
                "for each label."
            )
    clear = {shape[0] != n_rows for shape in shapes.values() if shape[0] != shape[1]}
    others = clear.pop() if len(clear) == 1 else None
    return [others if shape[0] == shape[1] else shape[0] != n_rows for shape in shapes.values()]


def _members(variables: Variables) -> Variables:
    """The variables with each cell of matrices opened, as X/1, X/2 and so on."""
    members = {}
    for name, value in variables.items():
        members |= (
            {f"{name}/{i}": item for i, item in enumerate(value, 1)} if _is_cell(value) else {name: value}
        )
    return members


def _lookup(variables: Variables, key: str) -> str | None:
    if key in variables:
        return key
    found = [name for name in variables if names.fold(key) in (names.fold(name), names.fold(_leaf(name)))]
    return found[0] if len(found) == 1 else None


def _leaf(name: str) -> str:
    return name.rsplit("/", 1)[-1]


def _named_like_labels(name: str) -> bool:
    leaf = re.sub(r"[\W_]*\d+$", "", _leaf(name))
    return names.is_label(leaf) or names.is_likely_label(leaf)


def _is_usual_view(name: str) -> bool:
    return any(
        _USUAL_VIEW.fullmatch(part)
        for part in name.split("/")[-1:] + name.split("/")[-2:-1]
        if part.lower() != "data" or part == _leaf(name)
    )


def _is_numeric(value: Any) -> bool:
    return (
        hasattr(value, "dtype")
        and value.dtype.kind in "biuf"
        and value.ndim in (1, 2)
        and min(value.shape) > 0
    )


def _is_matrix(value: Any) -> bool:
    return _is_numeric(value) and value.ndim == 2 and min(value.shape) > 1


def _is_cell(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(_is_numeric(item) for item in value)
        and any(max(item.shape) > 1 for item in value)
    )


def _are_classes(values: np.ndarray) -> bool:
    try:
        return len(np.unique(check_labels(values, ""))) in range(2, len(values))
    except InputError:
        return False


def _from_one_hot(matrix: Any) -> np.ndarray | None:
    if matrix.shape[1] > MAX_CLASSES or matrix.dtype.kind not in "biuf":
        return None
    if isinstance(matrix, StoredMatrix):
        matrix = as_view(matrix)
    codes = []
    for block in lazy.blocks(matrix.toarray() if lazy.is_sparse(matrix) else matrix):
        if not (np.isin(block, (-1, 0, 1)).all() and ((block == 1).sum(axis=1) == 1).all()):
            return None
        codes.append(block.argmax(axis=1))
    return np.concatenate(codes)
