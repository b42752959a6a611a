"""The page of a comparison or a sensitivity run, and its figures."""

from collections.abc import Sequence
from typing import NamedTuple

from rkmflow.experiments.comparison.runner import Comparison, by_reason
from rkmflow.experiments.comparison.sensitivity import Surface
from rkmflow.experiments.comparison.tables import ScoreTable
from rkmflow.experiments.provenance import Json
from rkmflow.report import figures, protocol
from rkmflow.report.numbers import in_percent
from rkmflow.report.page import render


class ComparisonReport(NamedTuple):
    page: str
    drawings: dict[str, figures.Drawing]
    """By the name of their files."""


def comparison_report(
    comparison: Comparison, tables: Sequence[ScoreTable], record: Json, surfaces: Sequence[Surface] = ()
) -> ComparisonReport:
    """The page and figures of a comparison. ``record`` holds the ``versions`` and the ``config`` to show."""
    drawings = _draw(tables, surfaces)
    page = render(
        "comparison",
        run=record,
        comparison=comparison,
        plan=comparison.plan,
        metric=comparison.plan.metric,
        in_percent=in_percent(comparison.plan.metric),
        tables=tables,
        surfaces=surfaces,
        protocol=protocol,
        missing=by_reason(comparison.missing),
        failures=by_reason({str(cell): failure.message for cell, failure in comparison.failures}),
        unconverged=[str(cell) for cell, scores in comparison.outcomes if not scores.converged],
        images={name: drawing.address for name, drawing in drawings.items()},
        figure_name=_figure_name,
    )
    return ComparisonReport(page, drawings)


def _figure_name(kind: str, table: ScoreTable) -> str:
    return f"{kind}_noise_{100 * table.noise:g}" if table.noise else kind


def _draw(tables: Sequence[ScoreTable], surfaces: Sequence[Surface]) -> dict[str, figures.Drawing]:
    drawn = {}
    first = tables[0]
    with figures.style():
        for table in tables:
            if table.tests and len(table.ranks) > 2:
                drawn[_figure_name("critical_difference", table)] = figures.critical_difference(
                    table.ranks, table.tests
                )
            elif table.paired and len(tables) == 1:
                drawn["intervals"] = figures.intervals(table)
        if len(first.means) > 1 and not surfaces:
            drawn[f"{first.metric}_against_time"] = figures.score_against_time(first)
        if len(tables) > 1 and any(row for table in tables for row in table.entries.values()):
            drawn["noise"] = figures.noise_curves(tables)
        for number, surface in enumerate(surfaces, 1):
            drawn[f"sensitivity_{number}"] = figures.heat_map(surface)
        return {name: figures.Drawing.of(figure) for name, figure in drawn.items()}
