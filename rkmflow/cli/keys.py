"""Refusing settings that nothing would read. Hydra accepts any key from a YAML file or after a ``+``."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from omegaconf import OmegaConf

from rkmflow.cli.groups import GROUPS
from rkmflow.cli.shipped import names_in, shipped_text
from rkmflow.errors import InputError
from rkmflow.registry import choices

DEFAULTS = {"solver": "auto", "search": "auto", "cluster": "threads"}
"""The groups whose options are in rkmflow's own YAML files, and what each is by default."""
SECTIONS = ("compare", "sensitivity")
READ_BY = {
    "model_path": ["predict"],
    "compare": ["compare"],
    "sensitivity": ["sensitivity"],
    "evaluate": ["train", "compare"],
    "cv_folds": ["train", "compare"],
    "cv_repeats": ["train", "compare"],
    "importance": ["train"],
    "reasons": ["train", "predict"],
}
"""The tasks that read each option that not all do."""
EVALUATED_BY = {"test_size": "holdout", "cv_folds": "cv", "cv_repeats": "cv"}


@cache
def _shipped(name: str) -> Any:
    return OmegaConf.to_container(OmegaConf.create(shipped_text(name)))


def _top_level() -> set[str]:
    return {*_shipped("config"), *GROUPS, *DEFAULTS, *SECTIONS} - {"defaults", "hydra"}


def check_key(key: str, chosen: Mapping[str, Any]) -> None:
    """Refuse an unknown key. ``chosen`` names the solver, search and cluster; plugins check their own."""
    owner, option, *_ = *key.split("."), ""
    if owner not in (known := _top_level() | {"experiment", "hydra"}):
        raise InputError(f"There is no option {owner!r}. {choices(owner, known)}")
    if not option or owner not in (*DEFAULTS, *SECTIONS):
        return
    if owner in SECTIONS:
        known = set(_shipped(owner)[owner])
    else:
        each = {name: _shipped(f"{owner}/{name}") for name in names_in(owner)}
        known = {own for options in each.values() for own in options}
        name = chosen.get(owner, DEFAULTS[owner])
        if option in known and name in each and option not in each[name]:
            others = " or ".join(f"{owner}={other}" for other in each if option in each[other])
            raise InputError(f"{owner}={name} has no option {option!r}. It goes with {others}.")
    if option not in known:
        raise InputError(f"{owner} has no option {option!r}. {choices(option, known - {'name'})}")


def check_config(config: dict[str, Any], unresolved: str, overridden: Collection[str]) -> None:
    """The composed configuration. A key of the user's own is allowed if ``unresolved`` refers to it."""
    for key in sorted(_top_level() - config.keys()):
        raise InputError(f"{key} cannot be removed. Leave ~{key} out.")
    for key in (*GROUPS, *DEFAULTS, *SECTIONS):
        if not isinstance(config[key], dict):
            advice = f" In a YAML file, choose it under `defaults:`, as `- override /{key}: {config[key]}`."
            raise InputError(f"{key} must be a mapping, not {config[key]!r}.{advice * (key not in SECTIONS)}")
    chosen = {group: config[group].get("name") for group in DEFAULTS}
    for key in config:
        if f"${{{key}" not in unresolved:
            check_key(str(key), chosen)
        for option in config[key] if key in (*DEFAULTS, *SECTIONS) else ():
            check_key(f"{key}.{option}", chosen)
    for key in sorted(overridden):
        if config["task"] not in (tasks := READ_BY.get(key.split(".")[0], [config["task"]])):
            raise InputError(f"{key} has no effect with task={config['task']}. It goes with task={tasks[0]}.")
        if (needed := EVALUATED_BY.get(key, config["evaluate"])) != config["evaluate"]:
            raise InputError(
                f"{key} has no effect with evaluate={config['evaluate']}. It goes with evaluate={needed}."
            )
