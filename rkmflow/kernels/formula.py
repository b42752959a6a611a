"""Reading a profile's arithmetic, by calling it on a stand-in that notes each step."""

import json
from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

OPERATIONS = {"add", "subtract", "multiply", "divide", "negative", "minimum", "maximum", "sqrt", "exp"}
"""The NumPy functions that the compiled loop has. Whole and half powers are made from them."""


class _Step(NDArrayOperatorsMixin):
    """A number that is not known yet. Step 0 is the profile's argument."""

    def __init__(self, steps: list[list[str | int | float]], number: int) -> None:
        self.steps, self.number = steps, number

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: object, **options: object) -> "_Step":
        if method != "__call__" or options or not all(isinstance(x, _Step | Real) for x in inputs):
            return NotImplemented
        if function is np.square:
            return self * self
        if function is np.power and isinstance(exponent := inputs[1], Real):
            return self._power(float(exponent))
        if function.__name__ not in OPERATIONS:
            return NotImplemented
        operands = [x.number if isinstance(x, _Step) else float(x) for x in inputs]  # type: ignore[arg-type]
        step: list[str | int | float] = [function.__name__, *operands]
        if function is np.exp and self.operation == "negative":
            negated = _Step(self.steps, int(self.steps[self.number - 1][1]))
            if negated.operation in ("argument", "sqrt"):  # never negative, so exp cannot overflow
                step = ["decay", negated.number]
        self.steps.append(step)
        return _Step(self.steps, len(self.steps))

    @property
    def operation(self) -> str:
        return str(self.steps[self.number - 1][0]) if self.number else "argument"

    def _power(self, exponent: float) -> "_Step":
        if not (2 * exponent).is_integer() or not 0 < abs(exponent) <= 16:
            raise TypeError("Only small whole and half powers are compiled.")
        if exponent < 0:
            return 1 / self._power(-exponent)
        if exponent > 1:
            return self * self._power(exponent - 1)
        return self if exponent == 1 else np.sqrt(self)  # type: ignore[call-overload]


def formula_of(profile: Callable[..., object]) -> str | None:
    """The profile's steps as JSON, or None if it does something that the compiled loop cannot.

    An integer operand is the number of an earlier step, and a float is a constant.

    >>> formula_of(lambda t: 1 / (1 + t))
    '[["add", 1.0, 0], ["divide", 1.0, 1]]'
    >>> formula_of(lambda t: np.where(t < 1, 1 - t, 0)) is None
    True
    """
    steps: list[list[str | int | float]] = []
    try:
        result = profile(_Step(steps, 0))
    except (TypeError, AttributeError, ValueError):
        return None
    return json.dumps(steps[: result.number]) if isinstance(result, _Step) else None
