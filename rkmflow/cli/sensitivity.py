"""``task=sensitivity``: heat maps of the cross-validated score over two parameters."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rkmflow.cli.compare import base_plan, report
from rkmflow.cli.settings import Settings
from rkmflow.experiments.comparison import compare
from rkmflow.experiments.sensitivity import Surface, over_grid, surfaces
from rkmflow.report.numbers import percent, short


def run(settings: Settings, folder: Path) -> None:
    own = settings.config["sensitivity"]
    plan = replace(
        base_plan(settings, "sensitivity"), title=f"Sensitivity to {own['rows']} and {own['columns']}"
    )
    axes = {own["rows"]: own["row_values"], own["columns"]: own["column_values"]}
    comparison = compare(over_grid(plan, axes), folder)
    found = surfaces(comparison)
    for surface in found:
        print(_summary(surface, plan.method.scoring or "accuracy"))
    report(comparison, settings, folder, found)


def _summary(surface: Surface, scoring: str) -> str:
    scores = surface.scores
    place = np.unravel_index(np.nanargmax(scores), scores.shape)
    at = ", ".join(
        f"{name}={short(values[i])}" for (name, values), i in zip(surface.axes.items(), place, strict=True)
    )
    return (
        f"{surface.model} on {surface.dataset}: cross-validated {scoring} (%) from "
        f"{percent(np.nanmin(scores))} to {percent(np.nanmax(scores))}, highest at {at}"
    )
