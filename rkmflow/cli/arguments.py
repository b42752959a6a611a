"""Checking and tidying the command line before Hydra reads it."""

import os
import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from rkmflow.cli.groups import GROUPS, options, set_elsewhere
from rkmflow.cli.keys import DEFAULTS, check_key
from rkmflow.cli.shipped import default_choices, names_in
from rkmflow.errors import InputError
from rkmflow.registry import choices, plugins

OVERRIDE = re.compile(r"([+~]{0,2})([\w./@]+)=(.*)", re.DOTALL)
FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
PATHS = (
    *FOLDERS,
    *("model_path", "resume", "scratch", "compare.datasets", "sensitivity.datasets"),
    *("data.path", "data.labels", "data.test", "data.test_labels"),
)
NAMES = tuple(f"data.{x}" for x in ("label", "id", "groups", "drop", "categorical", "views", "sheet", "name"))
"""Options that take a name, or a position as a plain whole number."""


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def key_of(argument: str) -> str | None:
    return match[2] if (match := OVERRIDE.fullmatch(argument)) else None


def is_flag(argument: str) -> bool:
    """Whether it is one of Hydra's own flags, or the value of one."""
    return not (key_of(argument) or argument.startswith("~"))


def _parses(argument: str) -> bool:
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        return False
    return True


def _as_typed(key: str, item: str) -> str:
    """An argument kept as typed. Hydra would read 1.10 as a number, and two backslashes as one."""
    if not _parses(f"x={item}"):
        return quote(item)
    if item == "null" or re.search(r"[\[\]{}()'\"]", item):  # the user is using Hydra's grammar
        return item
    value = OverridesParser.create().parse_override(f"x={item}").value()
    if key in PATHS:
        return item if value == item else quote(item)
    changed = not isinstance(value, bool) and (isinstance(value, float) or str(value) != item)
    return quote(item) if key in NAMES and changed else item


def quoted(argument: str) -> str:
    """The argument, with quotes wherever Hydra's grammar would refuse or alter a file's or column's name."""
    if not (match := OVERRIDE.fullmatch(argument)):
        return argument
    prefix, key, value = match.groups()
    if key.startswith("model.") and key.count(".") > 1 and not prefix:
        prefix, argument = "++", f"++{argument}"  # an entry of a mapping that is null by default
    if key in FOLDERS and value.startswith("~") and (home := os.path.expanduser(value)) != value:
        # The shell leaves this ~ alone, and Hydra would make a folder of that name.
        return quoted(f"{prefix}{key}={home}")
    if re.search(r"[,\[\]{}()]", value) and os.path.exists(value):
        return f"{prefix}{key}={quote(value)}"
    is_list = value.startswith("[") and value.endswith("]")
    inner = value[1:-1] if is_list else value
    parses = _parses(argument)
    if parses and (key not in (*PATHS, *NAMES) or re.search(r"[\[\]{}()'\"]", inner) or not inner):
        return argument
    if not (is_list or parses):
        return f"{prefix}{key}={quote(value)}"
    items = ",".join(_as_typed(key, item.strip()) for item in inner.split(","))  # a list, or a sweep
    return f"{prefix}{key}=[{items}]" if is_list else f"{prefix}{key}={items}"


def check_names(arguments: list[str]) -> None:
    """Say what was probably meant, where Hydra would only say that a name is unknown."""
    if any(argument.startswith(("--config", "-c", "--shell", "-sc")) for argument in arguments):
        return  # the user's own YAML may add names, and shell completion has its own
    given = {m[2]: m[3] for argument in arguments if (m := OVERRIDE.fullmatch(argument)) and not m[1]}
    for group in (*DEFAULTS, "experiment"):
        known = names_in(group)
        for name in _names(given.get(group)):
            if name not in known and (group, name) != ("experiment", "null"):
                raise InputError(f"There is no {group} called {name!r}. {choices(name, known)}")
    for key in given:
        if not re.search("[/@]", key):
            check_key(key, given)
    defaults = default_choices()
    for group, kind in GROUPS.items():
        for name in _names(given.get(group, defaults[group])):
            target = None if (group, name) == ("weighting", "none") else plugins().get(kind, name)
            for key in given:
                owner, _, parameter = key.partition(".")
                if owner == group and parameter:
                    _check_option(group, name, target, parameter.split(".")[0])


def _names(value: str | None) -> list[str]:
    return value.split(",") if value and re.fullmatch(r"[\w,-]+", value) else []


def _check_option(group: str, name: str, target: object, parameter: str) -> None:
    if target and parameter in (elsewhere := set_elsewhere(group, target)):
        raise InputError(f"{group}.{parameter} is not set there. Use {elsewhere[parameter]}=... instead.")
    known = options(group, target) if target else {}
    if parameter not in known:
        hint = (
            choices(parameter, known) if known else f"Choose another with {group}=NAME; task=list shows them."
        )
        hint = "To read a file, add data=file." if (group, parameter) == ("data", "path") else hint
        raise InputError(f"{group}={name} has no option {parameter!r}. {hint}")
