"""Hydra groups made from the plugins' own defaults, so that a plugin needs no YAML."""

import inspect
from typing import Any

from hydra import compose
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from rkmflow.registry import plugins

GROUPS = {"model": "model", "data": "dataset", "weighting": "weighting"}
"""Each group's kind of plugin."""
SET_ELSEWHERE = {
    "model": {
        "weighting": "weighting",
        "solver": "solver",
        "tol": "solver.tol",
        "max_iter": "solver.max_iter",
        "n_centres": "solver.n_centres",
        "device": "device",
        "memory": "memory",
        "random_state": "seed",
        "views": "data.views",
    },
    "data": {"seed": "seed", "schema": "model_path"},
    "weighting": {},
}
"""Parameters that the runner fills in, and the option that sets each."""


def _fits_yaml(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_fits_yaml, value))
    return value is None or isinstance(value, bool | int | float | str)


def shares_solvers(model: type) -> bool:
    """Whether ``solver=`` applies, as it does to every model that can be solved exactly or by Nystrom."""
    return {"solver", "n_centres"} <= inspect.signature(model).parameters.keys()


def set_elsewhere(group: str, target: Any) -> dict[str, str]:
    """Any other model keeps any solver options, and any device, of its own."""
    own = group == "model" and not shares_solvers(target)
    return {
        name: to
        for name, to in SET_ELSEWHERE[group].items()
        if not (own and to.startswith(("solver", "device")))
    }


def options(group: str, target: Any) -> dict[str, Any]:
    """The parameters of a class or loader that the command line can set, with their defaults."""
    found = {}
    elsewhere = set_elsewhere(group, target)
    for name, parameter in inspect.signature(target).parameters.items():
        default = None if parameter.default is parameter.empty else parameter.default
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if not variadic and name not in elsewhere and _fits_yaml(default):
            found[name] = list(default) if isinstance(default, tuple) else default
    return found


def store_groups(blank: bool = False) -> None:
    store = ConfigStore.instance()
    store.store(group="weighting", name="none", node={"plugin": None})
    for group, kind in GROUPS.items():
        for name, entries in plugins().entries(kind).items():
            node = options(group, entries[0].target)
            node = dict.fromkeys(node, MISSING) if blank else node
            store.store(group=group, name=name, node={"plugin": name} | node)


def model_keys_given(config_name: str | None, overrides: list[str]) -> set[str]:
    """The model's options that a user's YAML or an override sets, even if to their defaults.

    Hydra does not say where a value came from, so this composes again over blanks.
    """
    store_groups(blank=True)
    try:
        model: Any = OmegaConf.to_container(compose(config_name, overrides).model)
    finally:
        store_groups()
    return {f"model.{key}" for key, value in model.items() if value != MISSING}
