"""What a saved object consists of: its parameters, and the attributes that its classes list in ``record``."""

import dataclasses
import inspect
from collections.abc import Collection
from enum import Enum
from functools import cached_property
from importlib import import_module
from typing import Any

from rkmflow.modelfile.trusted import FRAMEWORK

State = dict[str, Any]
"""An object's attributes, by name."""


class Absent(Enum):
    UNSET = "unset"


UNSET = Absent.UNSET
"""Stands for a declared attribute that the object does not have, so that none is simply missing."""

# What scikit-learn's meta-estimators attach to a model is not part of it.
_FOREIGN = ("_metadata_request", "_sklearn", "_skl_", "_parent_callback")


class RecordError(ValueError):
    """A file and a class disagree about what an object consists of."""


@dataclasses.dataclass
class Saved:
    """An object as a file holds it, before it is built. A migration may change any of its fields."""

    group: str
    """Its kind of plugin, or "framework"."""
    name: str
    state: State
    own: list[str] | None
    """The attributes that its class does not declare. Format 1 did not say."""


def declared(kind: type) -> list[str]:
    parameters = inspect.signature(kind).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if dataclasses.is_dataclass(kind):
        names += [field.name for field in dataclasses.fields(kind)]
    return list(dict.fromkeys([*names, *(name.removesuffix("?") for name in _recorded(kind))]))


def optional(kind: type) -> list[str]:
    """The attributes, marked with a question mark in ``record``, that only some fits set."""
    return [name.removesuffix("?") for name in _recorded(kind) if name.endswith("?")]


def _recorded(kind: type) -> list[str]:
    return [name for base in reversed(kind.__mro__) for name in vars(base).get("record", ())]


def undeclared(value: object) -> list[str]:
    """Attributes of a plugin's or a user's own. They are saved too, and the file declares them."""
    kind = type(value)
    known = declared(kind)
    return [
        name
        for name in vars(value)
        if name not in known
        and not name.startswith(_FOREIGN)
        and not isinstance(getattr(kind, name, None), cached_property)
    ]


def state_of(value: object) -> State:
    """An object's attributes. Its class's defaults are among them, so that changing one changes no file.

    A model's are not: its fitted record holds every parameter, and the model only those that were set.
    """
    is_model = "fitted_" in declared(type(value))
    state = {}
    for name in [*declared(type(value)), *undeclared(value)]:
        default = getattr(type(value), name, UNSET)
        if is_model or hasattr(default, "__get__"):
            default = UNSET
        state[name] = vars(value).get(name, default)
    return state


def take_new_names(saved: Saved, kind: type) -> None:
    """Rename what an earlier file holds, as its class lists in ``renamed``, from old name to new."""
    for old, new in getattr(kind, "renamed", {}).items():
        if old not in saved.state or new in saved.state:
            continue
        saved.state[new] = saved.state.pop(old)
        if old in inspect.signature(kind).parameters:  # the name now belongs to a base
            saved.state[old] = getattr(kind, old)
        if saved.own is not None:
            saved.own = [new if name == old else name for name in saved.own]


def build(kind: type, state: State, own: Collection[str] = ()) -> Any:
    """The object with exactly these attributes, of which ``own`` are beyond its class's record."""
    for name in state:
        if name.startswith("__") or inspect.isroutine(getattr(kind, name, None)):
            raise ValueError(f"it would replace {kind.__name__}.{name}")
    expected = {*declared(kind), *own}
    faults = [f"lacks {name!r}" for name in sorted(expected - state.keys())]
    faults += [f"has the unknown key {name!r}" for name in sorted(state.keys() - expected)]
    if faults:
        raise RecordError(f"its {kind.__name__} {' and '.join(faults)}")
    value: Any = object.__new__(kind)
    vars(value).update({name: item for name, item in state.items() if item is not UNSET})
    return value


def framework_class(name: str) -> type:
    module, attribute = FRAMEWORK[name]
    return getattr(import_module(module), attribute)
