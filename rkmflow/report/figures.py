"""The figures of comparisons. They are drawn without pyplot, so no window or global state is involved."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from math import ceil
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from rkmflow.experiments.comparison.sensitivity import Surface
from rkmflow.experiments.comparison.tables import ScoreTable, TestsOverDatasets
from rkmflow.report.charts import COLOURS
from rkmflow.report.numbers import in_percent, metric_title, short

_MARKERS = "os^DvPX*<>h"
_STYLE = {
    "text.parse_math": False,  # a dollar sign in a name stays one
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def style() -> Iterator[None]:
    """Draw and save figures within this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser shows the SVG in its own fonts
        yield


class Drawing(NamedTuple):
    svg: bytes
    pdf: bytes

    @classmethod
    def of(cls, figure: Figure) -> "Drawing":
        images = {kind: io.BytesIO() for kind in cls._fields}
        for kind, image in images.items():
            figure.savefig(image, format=kind, bbox_inches="tight")
        return cls(*(image.getvalue() for image in images.values()))

    @property
    def address(self) -> str:
        """One that holds the SVG itself."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


def _scale(metric: str) -> tuple[int, str]:
    """What a metric's values are multiplied by on an axis, and its name there."""
    return (100, f"{metric_title(metric)} (%)") if in_percent(metric) else (1, metric_title(metric))


def _name(title: str, width: int = 48) -> str:
    return textwrap.fill("".join(c if c.isprintable() else " " for c in title), width)


def _looks(titles: Sequence[str]) -> dict[str, dict[str, Any]]:
    return {t: {"color": c, "marker": m} for t, c, m in zip(titles, cycle(COLOURS), cycle(_MARKERS))}


def critical_difference(ranks: Mapping[str, float], tests: TestsOverDatasets) -> Figure:
    """Demsar's diagram: models on an axis of average rank, with a bar under those not told apart."""
    k = len(ranks)
    difference = tests.critical_difference
    left = ceil(k / 2)
    first = 0.7 + 0.35 * len(tests.cliques)
    figure = Figure(figsize=(6, 0.27 * (first + left + 2.2)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0.7, max(k, 1 + difference) + 0.3), ylim=(first + left, -2.2))
    axes.set_axis_off()
    line: dict[str, Any] = {"color": "black", "linewidth": 1}
    axes.plot([1, k], [0, 0], **line)
    for tick in range(1, k + 1):
        axes.plot([tick, tick], [0, -0.2], **line)
        axes.text(tick, -0.3, str(tick), ha="center", va="bottom")
    axes.plot([1, 1 + difference], [-1.3, -1.3], marker="|", **line)
    axes.text(1, -1.55, f"critical difference {difference:.2f}", va="bottom")
    for place, (title, rank) in enumerate(sorted(ranks.items(), key=lambda item: item[1])):
        y, edge, side = (place, 0.85, "right") if place < left else (k - 1 - place, k + 0.15, "left")
        axes.plot([rank, rank, edge], [0, first + y, first + y], color="#5a6575", linewidth=0.9)
        label = f"{_name(title)} ({rank:.2f})"
        gap = (4 if side == "left" else -4, 0)
        axes.annotate(label, (edge, first + y), gap, textcoords="offset points", ha=side, va="center")
    for row, (low, high) in enumerate(tests.cliques):
        axes.plot([low - 0.02, high + 0.02], [0.4 + 0.35 * row] * 2, color=COLOURS[0], linewidth=3.5)
    return figure


def intervals(table: ScoreTable) -> Figure:
    """Each model's mean and 95% interval on the one dataset, the best on top."""
    entries = table.entries[table.common[0]]
    (factor, label) = _scale(table.metric)
    titles = sorted(entries, key=lambda title: table.sign * entries[title].mean)
    figure = Figure(figsize=(6, 0.7 + 0.3 * len(titles)))
    axes = figure.subplots()
    for place, entry in enumerate(entries[title] for title in titles):
        if entry.low is not None and entry.high is not None:
            axes.plot([factor * entry.low, factor * entry.high], [place] * 2, color=COLOURS[0], linewidth=2)
        axes.plot(factor * entry.mean, place, "o", color=COLOURS[0])
    axes.set_yticks(range(len(titles)), list(map(_name, titles)))
    axes.set(xlabel=f"{label}, with its 95% interval", ylim=(-0.6, len(titles) - 0.4))
    left, right = axes.get_xlim()
    # A baseline that is far off would squeeze the intervals into a corner.
    if (
        baseline := table.baseline(entries)
    ) is not None and 2 * left - right < factor * baseline < 2 * right - left:
        axes.axvline(factor * baseline, color="#5a6575", linestyle="--", linewidth=1)
        axes.text(
            factor * baseline, len(titles) - 0.35, "baseline", ha="center", va="bottom", color="#5a6575"
        )
    axes.grid(axis="x", alpha=0.3)
    return figure


def score_against_time(table: ScoreTable) -> Figure:
    means = table.means
    (factor, label) = _scale(table.metric)
    figure = Figure(figsize=(6, 3.4))
    axes = figure.subplots()
    looks = _looks(list(means))
    seconds = {title: max(entry.seconds, 1e-4) for title, entry in means.items()}
    points = [
        axes.plot(seconds[title], factor * entry.mean, linestyle="none", markersize=8, **looks[title])[0]
        for title, entry in means.items()
    ]
    least = min(seconds.values())
    most = max(seconds.values())
    axes.set(xscale="log", xlim=(least / 2, most * 2), ylabel=f"mean {label}")
    axes.set_xlabel("mean seconds to tune, fit and predict")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 100 * least else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(y=0.12)
    axes.grid(alpha=0.3)
    axes.legend(points, list(map(_name, means)), loc="center left", bbox_to_anchor=(1.01, 0.5))
    return figure


def noise_curves(tables: Sequence[ScoreTable]) -> Figure:
    """A panel for each dataset, after one for the mean of those that are complete at every level."""
    datasets = list(tables[0].entries)
    (factor, label) = _scale(tables[0].metric)
    titles = list(dict.fromkeys(t for table in tables for row in table.entries.values() for t in row))
    common = [d for d in datasets if all(d in table.common for table in tables)]
    panels = [(f"mean of {len(common)} datasets", common)] * (len(common) > 1) + [(d, [d]) for d in datasets]
    across = min(len(panels), 4)
    down = ceil(len(panels) / across)
    figure = Figure(figsize=(2.8 * across + 1, 2.4 * down + 0.6), layout="constrained")
    levels = [100 * table.noise for table in tables]
    looks = _looks(titles)
    lines = {}
    for place, (name, some) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, place, xticks=levels)
        for title in titles:
            curve = [
                factor
                * np.mean([t.entries[d][title].mean if title in t.entries[d] else np.nan for d in some])
                for t in tables
            ]
            [lines[title]] = axes.plot(levels, curve, markersize=4, linewidth=1.3, **looks[title])
        axes.set_title(_name(name, 30), fontsize=9.5, fontweight="bold" if len(some) > 1 else None)
        axes.grid(alpha=0.3)
    figure.supxlabel("training labels flipped (%)", fontsize=9.5)
    figure.supylabel(f"held-out {label}", fontsize=9.5)
    figure.legend(lines.values(), list(map(_name, lines)), loc="outside upper center", ncols=across)
    return figure


def heat_map(surface: Surface) -> Figure:
    (down, rows), (across, columns) = surface.axes.items()
    factor, label = _scale(surface.scoring)
    scores = factor * surface.scores
    figure = Figure(figsize=(2 + 0.5 * len(columns), 1.3 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    mesh = axes.pcolormesh(np.ma.masked_invalid(scores), cmap="viridis")
    for (i, j), score in np.ndenumerate(scores):
        if np.isfinite(score):
            colour = "black" if np.asarray(mesh.norm(score)) > 0.55 else "white"
            weight = "bold" if score == np.nanmax(scores) else None
            axes.text(
                j + 0.5,
                i + 0.5,
                f"{score:#.3g}".rstrip("."),
                ha="center",
                va="center",
                size=7.5,
                c=colour,
                weight=weight,
            )
    axes.set_xticks(np.arange(len(columns)) + 0.5, [_name(short(v)) for v in columns], rotation=45)
    axes.set_yticks(np.arange(len(rows)) + 0.5, [_name(short(v)) for v in rows])
    axes.set(xlabel=across, ylabel=down, title=_name(f"{surface.model} on {surface.dataset}", 60))
    figure.colorbar(mesh, label=f"cross-validated {label}")
    return figure
