"""The points of a search, as parameters and as models."""

from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from rkmflow.errors import InputError
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.bordered import BorderedClassifier
from rkmflow.estimator.space import Ladder, Space
from rkmflow.parameters import is_list
from rkmflow.registry import choices

Params = dict[str, Any]
READ_ONCE = {"views", "random_state"}
"""These take effect when the data is read, which a search does once for all its candidates."""


def changed_parameters(model: Classifier) -> set[str]:
    """The parameters that differ from their defaults."""
    defaults = type(model)().get_params(deep=False)
    return {
        name for name, value in model.get_params(deep=False).items() if repr(value) != repr(defaults[name])
    }


def spaces(model: Classifier, grid: Any, fixed: Collection[str]) -> list[Space]:
    """The grid as a list of spaces, checked value by value."""
    known = model.get_params()
    if isinstance(fixed, str):
        raise InputError(f"fixed must be a list of names, such as [{fixed!r}].")
    if unknown := set(fixed) - set(known):
        raise InputError(
            f"fixed names {unknown.pop()!r}, which is not a parameter of {type(model).__name__}."
        )
    if isinstance(grid, str) and grid in ("auto", "paper"):
        held = changed_parameters(model) | set(fixed)
        return [{name: axis for name, axis in model.search_space(grid, held).items() if name not in held}]
    listed = [grid] if isinstance(grid, Mapping) else grid
    if not is_list(listed) or not len(listed) or not all(isinstance(space, Mapping) for space in listed):
        raise InputError(
            f"param_grid={grid!r} is not valid: give 'auto', 'paper', a dict or a list of dicts."
        )
    for space in listed:
        for name, axis in space.items():
            if name.split("__")[0] not in known or name in READ_ONCE:
                raise InputError(f"param_grid cannot vary {name!r}. {choices(name, set(known) - READ_ONCE)}")
            if not isinstance(axis, Ladder | range) and not (is_list(axis) and len(axis)):
                raise InputError(f"param_grid[{name!r}] must be a non-empty list of values, not {axis!r}.")
            for value in axis_values(axis) if name in model.rules else ():
                model.rules[name].check(name, value)
    return [dict(sorted(space.items())) for space in listed]  # scikit-learn's order


def axis_values(axis: Any) -> list[Any]:
    return axis.values() if isinstance(axis, Ladder) else list(axis)


def points(space: Space) -> list[Params]:
    return [dict(zip(space, values, strict=True)) for values in product(*map(axis_values, space.values()))]


def with_params(model: Classifier, params: Params) -> Classifier:
    """A copy with other parameters. ``clone`` would take longer than the fast path's solve."""
    copy = object.__new__(type(model))
    nested = {name: value for name, value in params.items() if "__" in name}
    copy.__dict__ = model.__dict__ | ({name: value for name, value in params.items() if name not in nested})
    for owner in {name.split("__")[0] for name in nested}:
        setattr(copy, owner, clone(getattr(copy, owner), safe=False))
    return copy.set_params(**nested) if nested else copy


def describe(value: Any) -> str:
    """Text that is the same for two parameter values exactly when they are."""
    if hasattr(value, "get_params"):
        return f"{type(value)}{describe(list(value.get_params(deep=False).items()))}"
    if isinstance(value, np.ndarray):
        return describe(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{','.join(map(describe, value))}]"
    return repr(value)


def representatives(models: list[Classifier], params: list[Params]) -> list[int]:
    """For each candidate, the first one that is known to rank rows in the same way."""
    first: dict[Any, int] = {}
    found = []
    for index, (model, own) in enumerate(zip(models, params, strict=True)):
        key: Any = index
        if isinstance(model, BorderedClassifier) and model.rho_decides():
            others = ((name, id(value)) for name, value in own.items() if name not in ("eta", "lam"))
            key = f"{model.rho:.12g}", *others
        found.append(first.setdefault(key, index))
    return found
