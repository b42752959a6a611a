"""How a model's cross-validated score varies over two of its parameters.

This is a comparison whose search is that grid and whose cells keep every point's score. The held-out rows
play no part in the map, so parameters may be read off it.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rkmflow.advice import either
from rkmflow.errors import InputError
from rkmflow.experiments.comparison.contenders import Contender, as_list
from rkmflow.experiments.comparison.plan import ComparisonPlan
from rkmflow.experiments.comparison.runner import Comparison
from rkmflow.experiments.provenance import json_ready
from rkmflow.registry import choices
from rkmflow.search.candidates import axis_values, spaces


@dataclass(frozen=True)
class Surface:
    dataset: str
    model: str
    axes: dict[str, list[Any]]
    """The parameter of the rows and then that of the columns, with their values."""
    scores: np.ndarray
    """The mean over folds and splits. NaN where the model cannot be fitted."""
    scoring: str


def over_grid(plan: ComparisonPlan, axes: Mapping[str, Any]) -> ComparisonPlan:
    """The plan with every search replaced by the grid of two parameters. Values of None are the papers'."""
    if len(axes) != 2:
        where = either("sensitivity.rows and sensitivity.columns", "sensitivity=")
        raise InputError(f"{where} must name two different parameters.")
    contenders = [replace(own, search=_grid(own, axes), halving=False) for own in plan.contenders]
    return replace(plan, contenders=contenders, method=replace(plan.method, keep_surface=True))


def _grid(contender: Contender, axes: Mapping[str, Any]) -> dict[str, list[Any]]:
    model = contender.build()
    grid = {}
    paper = model.search_space("paper", ())
    known = model.get_params()
    for (name, values), side in zip(axes.items(), ("row", "column"), strict=True):
        where = either(f"sensitivity.{side}_values", f"sensitivity={{{name!r}: [...]}}")
        if name not in known:
            raise InputError(f"{contender.title} has no parameter {name!r} to vary. {choices(name, known)}")
        if name in contender.params:
            raise InputError(f"{name} is set, and also varies. Give its values as {where}.")
        if values is None and name not in paper:
            raise InputError(f"{contender.title} has no grid for {name}. Give {where}.")
        grid[name] = axis_values(paper[name]) if values is None else as_list(values)
    spaces(model, grid, ())
    return grid


def surfaces(comparison: Comparison) -> list[Surface]:
    found = defaultdict(list)
    scorings = {}
    axes = {
        own.title: dict(own.search) for own in comparison.plan.contenders if isinstance(own.search, Mapping)
    }
    for cell, outcome in comparison.outcomes:
        if outcome.surface and outcome.search:
            (down, rows), (across, columns) = axes[cell.contender.title].items()
            scores = {repr([at["params"][down], at["params"][across]]): at["score"] for at in outcome.surface}
            grid = [[scores[repr(json_ready([row, column]))] for column in columns] for row in rows]
            found[cell.dataset, cell.contender.title].append(np.array(grid, float))
            scorings[cell.dataset] = outcome.search["scoring"]
    return [
        Surface(d, model, axes[model], np.mean(grids, axis=0), scorings[d])
        for (d, model), grids in found.items()
    ]
