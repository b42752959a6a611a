"""The short report of a training run. It is written after every run, so it is drawn without matplotlib."""

import math
import os
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

from rkmflow.report.page import short, write_page

MOST_CLASSES = 40
"""With more, the page lists the commonest mistakes in place of the confusion matrix."""
MOST_CURVES = 50
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 540, 12, 216


def write_training_report(path: str | os.PathLike[str], results: Mapping[str, Any]) -> None:
    """Write one HTML page from the contents of a training run's ``results.json``."""
    write_page(
        path,
        "training",
        run=results,
        mistakes=_mistakes(results["confusion_matrix"], results["classes"]),
        convergence=_convergence(results.get("solves") or []),
        heat=_search_heat((results.get("search") or {}).get("candidates") or []),
    )


def _mistakes(matrix: Sequence[Sequence[int]], classes: Sequence[Any]) -> list[tuple[Any, Any, int]] | None:
    if len(classes) <= MOST_CLASSES:
        return None
    wrong = [
        (classes[i], classes[j], count)
        for i, row in enumerate(matrix)
        for j, count in enumerate(row)
        if count and i != j
    ]
    return sorted(wrong, key=lambda mistake: -mistake[2])[:MOST_CLASSES]


def _convergence(solves: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """Curves and axis ticks, in the drawing's coordinates, of the residual on a log scale."""
    histories = [solve["history"] for solve in solves if len(solve.get("history") or []) > 1][:MOST_CURVES]
    curves = [[math.log10(max(r, 1e-17)) for r in h if r is not None and math.isfinite(r)] for h in histories]
    if not (curves := [curve for curve in curves if len(curve) > 1]):
        return None
    low = math.floor(min(map(min, curves)))
    high = max(math.ceil(max(map(max, curves))), low + 1)
    steps = max(map(len, curves))

    def x(step: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (step - 1) / (steps - 1), 1)

    def y(exponent: float) -> float:
        return round(_TOP + (_BOTTOM - _TOP) * (high - exponent) / (high - low), 1)

    return {
        "curves": [" ".join(f"{x(i)},{y(e)}" for i, e in enumerate(curve, 1)) for curve in curves],
        "x_ticks": [(x(i), i) for i in range(1, steps + 1, math.ceil(steps / 10))],
        "y_ticks": [(y(e), f"1e{e}") for e in range(high, low - 1, -math.ceil((high - low) / 8))],
        "box": (_LEFT, _RIGHT, _TOP, _BOTTOM),
    }


def _search_heat(candidates: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """The best score at each pair of values of the two parameters that vary most, widths across."""
    scored = [c for c in candidates if c["score"] is not None and math.isfinite(c["score"])]
    values: dict[str, dict[str, Any]] = {}
    for candidate in scored:
        for name, value in candidate["params"].items():
            values.setdefault(name, {})[short(value)] = value
    varied = [name for name in values if len(values[name]) > 1]
    if not varied:
        return None
    varied.sort(key=lambda name: (not name.startswith("sigma"), -len(values[name])))
    across, down = varied[0], varied[1] if len(varied) > 1 else ""
    best: dict[tuple[str, str], float] = {}
    for candidate in scored:
        place = short(candidate["params"].get(down, "")), short(candidate["params"].get(across))
        best[place] = max(best.get(place, -math.inf), candidate["score"])
    columns, rows = _in_order(values[across]), _in_order(values[down]) if down else [""]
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


def _in_order(values: Mapping[str, Any]) -> list[str]:
    numeric = all(isinstance(value, int | float) for value in values.values())
    return sorted(values, key=values.__getitem__) if numeric else list(values)
