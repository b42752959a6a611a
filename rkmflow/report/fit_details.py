"""What the folded parts of a run's report show: the search's scores, and the solver's progress."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import cycle

import numpy as np

from rkmflow.experiments.provenance import Json
from rkmflow.report.charts import COLOURS, Axis, Chart, Series
from rkmflow.report.numbers import short

MOST_CURVES = 50


def convergence(solves: Sequence[Json]) -> list[Chart]:
    """The chart of the iterative solves, if there were any."""
    histories = (np.array(solve.get("history") or [], float) for solve in solves[:MOST_CURVES])
    exponents = (np.log10(np.maximum(history[np.isfinite(history)], 1e-17)) for history in histories)
    if not (curves := [curve for curve in exponents if len(curve) > 1]):
        return []
    low = math.floor(min(map(min, curves)))
    high = max(math.ceil(max(map(max, curves))), low + 1)
    powers = [(power, f"1e{power}") for power in range(high, low - 1, -math.ceil((high - low) / 8))]
    steps = max(map(len, curves))
    iterations = [(step, str(step)) for step in range(1, steps + 1, math.ceil(steps / 8))]
    lines = [Series(np.arange(len(own)) + 1, own, colour=c) for own, c in zip(curves, cycle(COLOURS))]
    axes = Axis("iteration", 1, steps, iterations), Axis("relative residual", low, high, powers)
    return [Chart("Convergence", *axes, lines, "One line for each system.")]


def search_map(candidates: Sequence[Json]) -> Json | None:
    """The best score at each pair of values of the two parameters that vary most, widths across."""
    scored = [c for c in candidates if c["score"] is not None and math.isfinite(c["score"])]
    values: dict[str, Json] = {}
    for candidate in scored:
        for name, value in candidate["params"].items():
            values.setdefault(name, {})[short(value)] = value
    varied = [name for name in values if len(values[name]) > 1]
    if not varied:
        return None
    varied.sort(key=lambda name: (not name.startswith("sigma"), -len(values[name])))
    across = varied[0]
    down = varied[1] if len(varied) > 1 else ""
    best: dict[tuple[str, str], float] = {}
    for candidate in scored:
        place = short(candidate["params"].get(down, "")), short(candidate["params"].get(across))
        best[place] = max(best.get(place, -math.inf), candidate["score"])
    columns = _in_order(values[across])
    rows = _in_order(values[down]) if down else [""]
    ranked = sorted(best.values())
    # By rank, or the hopeless corners of a grid would take the whole colour scale.
    shades = {place: (bisect_left(ranked, score) / len(ranked)) ** 2 for place, score in best.items()}
    return {
        "across": across,
        "down": down,
        "others": varied[2:],
        "columns": columns,
        "rows": [(r, [(best.get((r, c)), shades.get((r, c))) for c in columns]) for r in rows],
        "top": ranked[-1],
    }


def _in_order(values: Json) -> list[str]:
    numeric = all(isinstance(value, int | float) for value in values.values())
    return sorted(values, key=values.__getitem__) if numeric else list(values)
