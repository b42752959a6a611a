"""A comparison as JSON, CSV and LaTeX. JSON and CSV hold fractions, where LaTeX has percentages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from rkmflow.estimator.target import Target
from rkmflow.experiments.comparison.cells import CellScores
from rkmflow.experiments.comparison.runner import Comparison
from rkmflow.experiments.comparison.sensitivity import Surface
from rkmflow.experiments.comparison.tables import Entry, ScoreTable
from rkmflow.experiments.provenance import Json, json_ready
from rkmflow.report import protocol
from rkmflow.report.numbers import beside, in_percent, metric_title, score

_LATEX = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[*"}  # or the line break before them takes them as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
)
_OF_A_CELL = ("best_fold_mean", "seconds", "converged", "halved", "params", "error", "n_train", "n_test")


def results(comparison: Comparison, tables: Sequence[ScoreTable], record: Json) -> Json:
    """The contents of results.json."""
    plan = comparison.plan
    return json_ready(
        {
            "metric": plan.metric,
            "protocol": {
                "splits": protocol.splitting(comparison),
                "tuning": {own.title: protocol.tuning(comparison, own) for own in plan.contenders},
            },
            "datasets": {title: asdict(facts) for title, facts in comparison.datasets.items()},
            "missing": comparison.missing,
            "tables": [asdict(table) for table in tables],
            "cells": _cell_rows(comparison),
            **record,
        }
    )


def sheets(
    comparison: Comparison, tables: Sequence[ScoreTable], surfaces: Sequence[Surface]
) -> dict[str, list[Json]]:
    """The rows of each CSV file, by its name. Some may have none."""
    return {
        "table": [
            {"dataset": dataset, "model": model, "noise": table.noise, **asdict(entry)}
            for table in tables
            for dataset, row in table.entries.items()
            for model, entry in row.items()
        ],
        "cells": [row | {"params": json.dumps(row["params"])} for row in _cell_rows(comparison)],
        "pairs": [{"noise": table.noise, **row} for table in tables for row in _pair_rows(table)],
        "sensitivity": [row for surface in surfaces for row in _surface_rows(surface)],
    }


def _cell_rows(comparison: Comparison) -> list[Json]:
    scored = {name for _, outcome in comparison.outcomes for name in outcome.scores}
    suitable = Target.named(comparison.target).metrics
    metrics = dict.fromkeys([*(name for name in suitable if name in scored), comparison.plan.metric])
    rows = []
    for cell, result in comparison.results:
        row = {"dataset": cell.dataset, "model": cell.contender.title, "noise": cell.noise, "seed": cell.seed}
        row |= {"fold": cell.fold} if cell.method.cv_folds else {}
        known = vars(result) | result.scores if isinstance(result, CellScores) else {"error": result.message}
        rows.append(row | {name: known.get(name) for name in (*metrics, *_OF_A_CELL)} | {"key": cell.key})
    return rows


def _pair_rows(table: ScoreTable) -> list[Json]:
    if table.tests is None:
        return list(map(asdict, table.paired))
    titles = list(table.ranks)
    return [
        asdict(pair) | {"first": titles[pair.first], "second": titles[pair.second]}
        for pair in table.tests.pairs
    ]


def _surface_rows(surface: Surface) -> list[Json]:
    (down, rows), (across, columns) = surface.axes.items()
    return [
        {
            "dataset": surface.dataset,
            "model": surface.model,
            down: rows[i],
            across: columns[j],
            "score": value,
        }
        for (i, j), value in np.ndenumerate(surface.scores)
    ]


def latex(table: ScoreTable, comparison: Comparison) -> str:
    titles = [contender.title for contender in comparison.plan.contenders]
    metric = table.metric

    def cell(row: Mapping[str, Entry], title: str) -> str:
        if (entry := row.get(title)) is None:
            return "--"
        text = score(entry.mean, metric)
        text = rf"\textbf{{{text}}}" if title in table.best(row) else text
        text += "" if entry.spread is None else rf" $\pm$ {beside(entry.spread, entry.mean, metric)}"
        return text + ("" if entry.published is None else f" ({score(entry.published, metric)})")

    def line(name: str, cells: Sequence[str]) -> str:
        return " & ".join([name.translate(_LATEX), *cells]) + r" \\"

    lines = [
        f"% Held-out {metric_title(metric)}{' in percent' * in_percent(metric)}"
        + f"; {100 * table.noise:g}% of training labels flipped" * bool(table.noise)
        + (". Published values are in brackets." if comparison.published else "."),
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
