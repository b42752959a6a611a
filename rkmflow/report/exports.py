"""A comparison as JSON, CSV and LaTeX. JSON and CSV hold fractions, and LaTeX percentages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rkmflow.data.csv_output import write_csv
from rkmflow.experiments.cells import Outcome
from rkmflow.experiments.comparison import Comparison
from rkmflow.experiments.comparison_plan import METRICS
from rkmflow.experiments.comparison_tables import Entry, Table
from rkmflow.experiments.sensitivity import Surface
from rkmflow.files import write_text
from rkmflow.report.numbers import percent

_LATEX = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[*"}  # or the line break before them takes them as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
)


def write_exports(
    folder: Path, comparison: Comparison, tables: Sequence[Table], run: Mapping[str, Any]
) -> None:
    cells = _cell_rows(comparison)
    results = {
        "metric": comparison.plan.metric,
        "datasets": comparison.datasets,
        "missing": comparison.missing,
        "tables": [asdict(table) for table in tables],
        "cells": cells,
        **run,
    }
    # JSON has no NaN or infinity.
    plain = json.loads(json.dumps(results, default=str), parse_constant=lambda _: None)
    write_text(folder / "results.json", json.dumps(plain, indent=1))
    _write_rows(folder / "cells.csv", [row | {"params": json.dumps(row["params"])} for row in cells])
    _write_rows(
        folder / "table.csv",
        [
            {"dataset": dataset, "model": model, "noise": table.noise, **asdict(entry)}
            for table in tables
            for dataset, row in table.entries.items()
            for model, entry in row.items()
        ],
    )
    _write_rows(folder / "pairs.csv", [row for table in tables for row in _pair_rows(table)])
    write_text(folder / "table.tex", "\n".join(_latex(table, comparison) for table in tables))


def write_surfaces(path: Path, surfaces: Sequence[Surface]) -> None:
    rows = []
    for surface in surfaces:
        (down, row_values), (across, column_values) = surface.axes.items()
        for (i, j), score in np.ndenumerate(surface.scores):
            point = {down: row_values[i], across: column_values[j]}
            rows.append({"dataset": surface.dataset, "model": surface.model, **point, "score": score})
    _write_rows(path, rows)


def _write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        write_csv(path, {name: [row[name] for row in rows] for name in rows[0]})
    else:
        path.unlink(missing_ok=True)  # left by an earlier run in this folder


def _cell_rows(comparison: Comparison) -> list[dict[str, Any]]:
    rows = []
    for cell, result in comparison.results:
        row = {"dataset": cell.dataset, "model": cell.column.title, "noise": cell.noise, "seed": cell.seed}
        known = vars(result) | result.scores if isinstance(result, Outcome) else {"error": result.message}
        names = (*METRICS, "best_fold_mean", "seconds", "converged", "halved", "params", "error")
        rows.append(row | {name: known.get(name) for name in names})
    return rows


def _pair_rows(table: Table) -> list[dict[str, Any]]:
    titles = list(table.ranks)
    return [
        {"noise": table.noise, **asdict(pair), "first": titles[pair.first], "second": titles[pair.second]}
        for pair in (table.tests.pairs if table.tests else ())
    ]


def _latex(table: Table, comparison: Comparison) -> str:
    plan = comparison.plan
    titles = [column.title for column in plan.columns]

    def cell(row: Mapping[str, Entry], title: str) -> str:
        if (entry := row.get(title)) is None:
            return "--"
        text = percent(entry.mean)
        text = rf"\textbf{{{text}}}" if title in table.best(row) else text
        text += "" if entry.spread is None else rf" $\pm$ {percent(entry.spread)}"
        return text + ("" if entry.published is None else f" ({percent(entry.published)})")

    def line(name: str, cells: Sequence[str]) -> str:
        return " & ".join([name.translate(_LATEX), *cells]) + r" \\"

    lines = [
        f"% Held-out {METRICS[plan.metric]} in percent; {100 * table.noise:g}% of training labels flipped."
        + (" Published values are in brackets." if comparison.published else ""),
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{l{'r' * len(titles)}}}",
        r"\toprule",
        line("Dataset", [title.translate(_LATEX) for title in titles]),
        r"\midrule",
        *(line(dataset, [cell(row, title) for title in titles]) for dataset, row in table.entries.items()),
        r"\midrule",
        line(f"Mean of {len(table.common)}", [cell(table.means, title) for title in titles]),
        line("Average rank", [f"{table.ranks[t]:.2f}" if t in table.ranks else "--" for t in titles]),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
