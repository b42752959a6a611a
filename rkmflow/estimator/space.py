"""How a model describes the values worth searching."""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Ladder:
    """The values ``base ** (i * step)`` with exponents from ``low`` to ``high``.

    While the best value is at an end, ``search=auto`` adds rungs there, up to ``reach`` in the exponent.
    """

    base: float
    low: float
    high: float
    step: float = 1.0
    reach: float = 0.0

    def values(self) -> list[float]:
        count = round((self.high - self.low) / self.step) + 1
        return [float(self.base ** (self.low + i * self.step)) for i in range(count)]

    def extended(self, best: float, start: "Ladder") -> "Ladder":
        """Two rungs longer at the end where ``best`` lies, within the reach of the ladder at the start."""
        values = self.values()
        if best == values[0]:
            return replace(self, low=max(self.low - 2 * self.step, start.low - start.reach))
        if best == values[-1]:
            return replace(self, high=min(self.high + 2 * self.step, start.high + start.reach))
        return self


Space = dict[str, Ladder | list[Any]]
