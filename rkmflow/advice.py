"""The wording of messages, which name a setting as it is typed: on the command line, or in Python."""

import json
import re
import shlex
from typing import Any

_UNSET: Any = object()
_command_line = False


def speak_command_line(on: bool = True) -> None:
    """From now on this process gives advice in the command line's terms."""
    global _command_line
    _command_line = on


def either(command_line: str, python: str) -> str:
    """The wording for this caller, where the two differ by more than a setting's name."""
    return command_line if _command_line else python


def setting(key: str, value: Any = _UNSET) -> str:
    """A setting, with a value if one is given, ready to be pasted. ``key`` is its command-line name.

    >>> setting("data.label", "final grade")  # on the command line, "data.label='final grade'"
    "label='final grade'"
    """
    if _command_line:
        return key if value is _UNSET else _shell_word(f"{key}={_override(value)}")
    name = key.rpartition(".")[2]
    return f"{name}=" if value is _UNSET else f"{name}={value!r}"


def _override(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_override, value))}]"
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*|\d+(\.\d+)?[kMGT]B", value, re.ASCII):
        return value
    if isinstance(value, str):
        return "'" + value.replace("'", "\\'") + "'"
    return json.dumps(value)


def _shell_word(text: str) -> str:
    return f'"{text}"' if "'" in text and not re.search(r'["$`!\\]', text) else shlex.quote(text)


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun.

    >>> counted(1, "row"), counted(1200, "row"), counted(2, "class", "classes")
    ('1 row', '1,200 rows', '2 classes')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
