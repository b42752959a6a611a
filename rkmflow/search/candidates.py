"""The points of a search, as parameters and as models."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from rkmflow.errors import InputError
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.configurable import chosen_parameters, still_holds
from rkmflow.estimator.model import Model
from rkmflow.estimator.space import Ladder, Space
from rkmflow.parameters import is_list
from rkmflow.registry import choices
from rkmflow.search import learned

Params = dict[str, Any]
Grid = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]
SomeModel = TypeVar("SomeModel", bound=Model)

NAMED = ("auto", "grid", "paper")
READ_ONCE = {"views", "random_state"}
"""These take effect when the data is read, which a search does once for all its candidates."""


def held_parameters(model: Model, fixed: Collection[str]) -> set[str]:
    """The parameters that a named search leaves alone."""
    if isinstance(fixed, str):
        raise InputError(f"fixed must be a list of names, such as [{fixed!r}].")
    if unknown := set(fixed) - set(model.get_params()):
        raise InputError(
            f"fixed names {unknown.pop()!r}, which is not a parameter of {type(model).__name__}."
        )
    return chosen_parameters(model) | set(fixed)


def _named_space(model: Model, name: str, held: set[str]) -> Space:
    """The model's own space for a named search, without the ``held`` parameters or what it learns."""
    switches = learned.switches(model, held) if name == "auto" else {}
    model = with_params(model, switches)
    # A model describes one space for both "auto" and "grid".
    whole = model.search_space("paper" if name == "paper" else "auto", held)
    space = {parameter: axis for parameter, axis in whole.items() if parameter not in held}
    if name == "auto" and learned.learns(model):
        return {parameter: [value] for parameter, value in switches.items()} | learned.left_over(model, space)
    return space


def spaces(model: Model, grid: Grid, fixed: Collection[str]) -> list[Space]:
    """The grid as a list of spaces, checked value by value."""
    known = model.get_params()
    held = held_parameters(model, fixed)
    if isinstance(grid, str) and grid in NAMED:
        return [_named_space(model, grid, held)]
    listed: Any = [grid] if isinstance(grid, Mapping) else grid
    if not is_list(listed) or not len(listed) or not all(isinstance(space, Mapping) for space in listed):
        raise InputError(
            f"param_grid={grid!r} is not valid: give 'auto', 'grid', 'paper', a dict or a list of dicts."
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


def axis_values(axis: Ladder | Iterable[Any]) -> list[Any]:
    return axis.values() if isinstance(axis, Ladder) else list(axis)


def points(space: Space) -> list[Params]:
    """Every combination of the space's values."""
    return [dict(zip(space, values, strict=True)) for values in product(*map(axis_values, space.values()))]


def with_params(model: SomeModel, params: Params) -> SomeModel:
    """A copy with other parameters. ``clone`` would take longer than the fast path's solve."""
    copy = object.__new__(type(model))
    if type(model).set_params.__module__.partition(".")[0] in ("rkmflow", "sklearn"):
        direct = {name: value for name, value in params.items() if "__" not in name}
    else:
        direct = {}  # its own set_params may do more than assign
    copy.__dict__.update(vars(model) | direct)
    if len(direct) == len(params):
        return copy
    rest = {name: clone(value, safe=False) for name, value in params.items() if name not in direct}
    for owner in {name.partition("__")[0] for name in rest if "__" in name}:
        setattr(copy, owner, clone(getattr(copy, owner), safe=False))
    return copy.set_params(**rest)


def describe(value: object) -> str:
    """Text that is the same for two parameter values exactly when they are."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        return f"{type(value)}{describe(value.get_params(deep=False))}"
    if isinstance(value, Mapping):
        return describe(list(value.items()))
    if isinstance(value, np.ndarray):
        return describe(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{','.join(map(describe, value))}]"
    return repr(value)


def _rho_decides(model: BorderedModel) -> bool:
    """Whether only the product of eta and lam matters to how the model ranks rows."""
    about = ("systems", "margins", "vote", "decisions", "rho")
    return still_holds(type(model), "rho_decides", about) and model.rho_decides()


def representatives(models: Sequence[Model], params: list[Params]) -> list[int]:
    """For each candidate, the first one that is known to rank rows in the same way."""
    first: dict[object, int] = {}
    found = []
    for index, (model, own) in enumerate(zip(models, params, strict=True)):
        key: object = index
        if isinstance(model, BorderedModel) and _rho_decides(model):
            others = ((name, id(value)) for name, value in own.items() if name not in ("eta", "lam"))
            key = f"{model.rho:.12g}", describe(model.schemes()), *others
        found.append(first.setdefault(key, index))
    return found
