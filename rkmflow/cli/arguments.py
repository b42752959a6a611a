"""Checking and tidying the command line before Hydra reads it."""

import os
import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from rkmflow.cli.groups import GROUPS, options, set_elsewhere
from rkmflow.cli.keys import DEFAULTS, check_key, names_in
from rkmflow.errors import InputError
from rkmflow.registry import choices, plugins

OVERRIDE = re.compile(r"([+~]{0,2})([\w./@]+)=(.*)", re.DOTALL)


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


def quoted(argument: str) -> str:
    """Hydra's grammar has no place for accents, brackets or = in a bare value, but file names have."""
    if not (match := OVERRIDE.fullmatch(argument)):
        return argument
    prefix, key, value = match.groups()
    if key in ("hydra.run.dir", "hydra.sweep.dir") and value.startswith("~"):
        # The shell leaves this ~ alone, and Hydra would make a folder of that name.
        return quoted(f"{prefix}{key}={home}") if (home := os.path.expanduser(value)) != value else argument
    odd_file = re.search(r"[,\[\]{}()]", value) and os.path.exists(value)
    if not odd_file and _parses(argument):
        return argument
    if not odd_file and value.startswith("[") and value.endswith("]"):
        items = (item.strip() for item in value[1:-1].split(","))
        return f"{prefix}{key}=[{','.join(x if _parses(f'x={x}') else quote(x) for x in items)}]"
    return f"{prefix}{key}={quote(value)}"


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
    defaults = {"model": "tmvrkm", "data": "breast_cancer", "weighting": "none"}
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
