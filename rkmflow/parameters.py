"""Checks on parameter values, whose messages name the parameter and what it may be."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from rkmflow.errors import InputError


@dataclass(frozen=True)
class Rule:
    """What a parameter may be. Rules combine with ``|``."""

    wording: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wording} or {other.wording}", lambda x: self.accepts(x) or other.accepts(x))

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise InputError(f"{name}={value!r} is not valid: {name} must be {self.wording}.")

    def per_view(self) -> "Rule":
        """This rule for one value, or for each item of a list."""

        def each(x: Any) -> bool:
            return is_list(x) and all(map(self.accepts, x))

        return self | Rule("a list with one per view", each)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def one_of(*options: str | None) -> Rule:
    return Rule(" or ".join(map(repr, options)), lambda x: isinstance(x, str | None) and x in options)


def integer(least: int) -> Rule:
    return Rule(
        f"a whole number of at least {least}",
        lambda x: _is_number(x) and isinstance(x, Integral) and int(x) >= least,
    )


POSITIVE = Rule("a positive number", lambda x: _is_number(x) and x > 0)
NON_NEGATIVE = Rule("a number of at least 0", lambda x: _is_number(x) and x >= 0)
BOOLEAN = Rule("true or false", lambda x: isinstance(x, bool | np.bool_))


def per_view(name: str, value: Any, n_views: int) -> list[Any]:
    """Repeat a single value for every view, or check that a list has one item per view."""
    if not is_list(value):
        return [value] * n_views
    if len(value) != n_views:
        raise InputError(
            f"{name} has {len(value)} values but the model sees {n_views} view(s). "
            "Give one value, or one per view."
        )
    return list(value)
