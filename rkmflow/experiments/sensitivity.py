"""How a model's cross-validated score varies over two of its parameters.

This is a comparison whose search is that grid and whose cells keep every point's score. The held-out rows
play no part in the map, so parameters may be read off it.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rkmflow.errors import InputError
from rkmflow.experiments.comparison import Comparison
from rkmflow.experiments.comparison_plan import Column, Plan, as_list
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


def over_grid(plan: Plan, axes: Mapping[str, Any]) -> Plan:
    """The plan with every search replaced by the grid of two parameters. Values of None are the papers'."""
    if len(axes) != 2:
        raise InputError("sensitivity.rows and sensitivity.columns must name two different parameters.")
    columns = [replace(column, search=_grid(column, axes), halving=False) for column in plan.columns]
    return replace(plan, columns=columns, method=replace(plan.method, keep_surface=True))


def _grid(column: Column, axes: Mapping[str, Any]) -> dict[str, list[Any]]:
    model, grid = column.build(), {}
    paper, known = model.search_space("paper", ()), model.get_params()
    for (name, values), side in zip(axes.items(), ("row", "column"), strict=True):
        if name not in known:
            raise InputError(
                f"sensitivity.{side}s={name}, which {column.title} does not have. {choices(name, known)}"
            )
        if name in column.params:
            raise InputError(f"{name} is set, and also varies. Give its values as sensitivity.{side}_values.")
        if values is None and name not in paper:
            raise InputError(f"{column.title} has no grid for {name}. Give sensitivity.{side}_values.")
        grid[name] = axis_values(paper[name]) if values is None else as_list(values)
    spaces(model, grid, ())
    return grid


def surfaces(comparison: Comparison) -> list[Surface]:
    found, axes = defaultdict(list), {column.title: column.search for column in comparison.plan.columns}
    for cell, outcome in comparison.outcomes:
        if outcome.surface:
            (down, rows), (across, columns) = axes[cell.column.title].items()
            scores = {repr([params[down], params[across]]): score for params, score in outcome.surface}
            grid = [[scores[repr([row, column])] for column in columns] for row in rows]
            found[cell.dataset, cell.column.title].append(grid)
    return [Surface(d, model, axes[model], np.mean(grids, axis=0)) for (d, model), grids in found.items()]
