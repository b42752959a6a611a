"""Small SVG charts as plain numbers, which templates/chart.html.jinja draws.

Every run writes a report, and importing matplotlib would take longer than many runs' training.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

_OKABE_ITO = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
COLOURS = (*_OKABE_ITO, "#888888", "#882255", "#999933", "#6a3dcc", "#7a4a1e")
"""Colour-blind readers can tell the first seven apart."""
ORDERED_COLOURS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#d8c200")
"""From low to high."""
_SUFFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def of_shares(cls, label: str) -> "Axis":
        return cls(label, 0, 1, [(tick / 100, f"{tick}%") for tick in range(0, 101, 25)])

    @classmethod
    def around(cls, label: str, values: ArrayLike) -> "Axis":
        """An axis that holds the values, with about five ticks at round numbers."""
        low = float(np.min(values))
        high = float(np.max(values))
        margin = max(0.04 * (high - low), 1e-9 * abs(high)) or 1.0
        low = low - margin
        high = high + margin
        power = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(factor * power for factor in (1, 2, 5, 10) if (high - low) / (factor * power) <= 6)
        ticks = [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
        size, suffix = next(((size, suffix) for size, suffix in _SUFFIXES if step >= size), (1, ""))
        return cls(
            label, low, high, [(tick, f"{tick / size:,.10g}{suffix}" if tick else "0") for tick in ticks]
        )

    def share(self, values: ArrayLike) -> np.ndarray:
        """How far along the axis the values lie, from 0 to 1."""
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Series:
    """Points, and how to draw them. A series with a name is in the legend."""

    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dots", "marks", "guide"] = "line"
    name: str = ""
    colour: str = COLOURS[0]


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series] = field(default_factory=list)
    caption: str = ""
    left: int = 74
    """The room for the labels of the vertical axis."""

    right: ClassVar[int] = 344
    top: ClassVar[int] = 10
    bottom: ClassVar[int] = 260

    def across(self, values: ArrayLike) -> np.ndarray:
        return np.round(self.left + (self.right - self.left) * self.x.share(values), 1)

    def down(self, values: ArrayLike) -> np.ndarray:
        return np.round(self.bottom - (self.bottom - self.top) * self.y.share(values), 1)

    def path(self, series: Series) -> str:
        """The series as the ``d`` of an SVG path. A dot is a line of no length with round ends."""
        points = np.column_stack([self.across(series.x), self.down(series.y)])
        if series.style in ("dots", "marks"):
            return "".join(f"M{x:g} {y:g}h0" for x, y in points)
        moves_on = np.r_[True, np.diff(np.round(points), axis=0).any(axis=1)]  # to another pixel
        moves_on[-1] = True
        return "M" + "L".join(f"{x:g} {y:g}" for x, y in points[moves_on])
