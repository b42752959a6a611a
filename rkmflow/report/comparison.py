"""The reports of comparisons and sensitivity runs: one page, and its tables and figures as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rkmflow.experiments.comparison import Comparison, by_reason
from rkmflow.experiments.comparison_plan import METRICS
from rkmflow.experiments.comparison_tables import Table
from rkmflow.experiments.sensitivity import Surface
from rkmflow.files import write_text
from rkmflow.report import figures
from rkmflow.report.exports import write_exports, write_surfaces
from rkmflow.report.page import render


def write_comparison_report(
    folder: Path,
    comparison: Comparison,
    tables: Sequence[Table],
    run: Mapping[str, Any],
    surfaces: Sequence[Surface] = (),
) -> Path:
    """Return the page's path. ``run`` holds the ``versions`` and the ``config`` to record."""
    write_exports(folder, comparison, tables, run)
    write_surfaces(folder / "sensitivity.csv", surfaces)
    plan, metric = comparison.plan, METRICS[comparison.plan.metric]
    into = folder / "figures"
    diagrams, timings = {}, {}
    with figures.style():
        for table in tables:
            level = f"_noise_{100 * table.noise:g}" if table.noise else ""
            if table.tests and len(table.ranks) > 2:
                figure = figures.critical_difference(table.ranks, table.tests)
                diagrams[table.noise] = figures.save(figure, into, f"critical_difference{level}")
        if len(tables[0].means) > 1 and not surfaces:
            figure = figures.score_against_time(tables[0].means, metric)
            timings[tables[0].noise] = figures.save(figure, into, f"{plan.metric}_against_time")
        curves = None
        if len(tables) > 1 and any(row for table in tables for row in table.entries.values()):
            curves = figures.save(figures.noise_curves(tables, metric), into, "noise")
        scoring = f"cross-validated {plan.method.scoring or 'accuracy'}"
        maps = [
            (surface, figures.save(figures.heat_map(surface, scoring), into, f"sensitivity_{number}"))
            for number, surface in enumerate(surfaces, 1)
        ]
    halved: dict[str, dict[str, None]] = {}
    for cell, outcome in comparison.outcomes:
        if outcome.halved:
            halved.setdefault(cell.column.title, {})[cell.dataset] = None
    page = render(
        "comparison",
        run=run,
        comparison=comparison,
        plan=plan,
        metric=metric,
        tables=tables,
        missing=by_reason(comparison.missing),
        failures=by_reason({str(cell): failure.message for cell, failure in comparison.failures}),
        unconverged=[str(cell) for cell, outcome in comparison.outcomes if not outcome.converged],
        halved=halved,
        diagrams=diagrams,
        timings=timings,
        curves=curves,
        maps=maps,
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"
