"""The charts of a run's effect curves. They share one scale, so that the effects can be compared."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rkmflow.data.coded import cell_text
from rkmflow.experiments.provenance import Json
from rkmflow.report.charts import COLOURS, Axis, Chart, Series
from rkmflow.rows.schema import Kind

MOST_LINES = 5
"""Of many classes, those whose probability moves most."""
_LEVEL_LETTERS = 18
_CLOCK_TICKS = 3


def effect_charts(effects: Sequence[Json]) -> list[Chart]:
    if not effects:
        return []
    lines = [_main_lines(effect) for effect in effects]
    scale = Axis.around(effects[0]["measure"], np.concatenate([y for own in lines for y in own.values()]))
    return [
        (_by_level if effect["kind"] == Kind.CATEGORY else _curve)(effect, own, scale)
        for effect, own in zip(effects, lines, strict=True)
    ]


def _main_lines(effect: Json) -> dict[str, np.ndarray]:
    lines = {name: np.array(y, float) for name, y in effect["y"].items()}
    largest = sorted(lines, key=lambda name: -np.ptp(lines[name]))[:MOST_LINES]
    return {name: y for name, y in lines.items() if name in largest}


def _colour(effect: Json, name: str) -> str:
    """A class has the same colour in every chart."""
    return COLOURS[list(effect["y"]).index(name) % len(COLOURS)]


def _curve(effect: Json, lines: dict[str, np.ndarray], scale: Axis) -> Chart:
    x = effect["x"]
    kind = Kind(effect["kind"])
    across = Axis.around(effect["column"], x)
    if kind in (Kind.DATE, Kind.TIME, Kind.DURATION):
        inner = np.linspace(x[0], x[-1], 2 * _CLOCK_TICKS + 1)[1::2]
        unit = next((unit for unit in (86_400, 3600, 60) if x[-1] - x[0] >= 2 * _CLOCK_TICKS * unit), 1)
        ticks = [math.floor(tick / unit) * unit for tick in inner]
        across = replace(across, ticks=[(tick, cell_text(tick, kind)) for tick in ticks])
    series = []
    for name, y in lines.items():
        colour = _colour(effect, name)
        series += [Series(x, y, "line", name, colour), Series(x, y, "dots", colour=colour)]
    return Chart(effect["column"], across, scale, series)


def _by_level(effect: Json, lines: dict[str, np.ndarray], scale: Axis) -> Chart:
    """A dot for each level, with the highest at the top."""
    order = np.argsort(next(iter(lines.values())), kind="stable")
    ticks = [(height, _shortened(effect["x"][place])) for height, place in enumerate(order)]
    heights = np.arange(len(order))
    series = [Series(y[order], heights, "marks", name, _colour(effect, name)) for name, y in lines.items()]
    return Chart(effect["column"], scale, Axis("", -0.5, len(order) - 0.5, ticks), series, left=130)


def _shortened(level: str) -> str:
    return level if len(level) <= _LEVEL_LETTERS else f"{level[: _LEVEL_LETTERS - 1]}…"
