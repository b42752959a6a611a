"""A comparison as the console shows it."""

from collections.abc import Mapping, Sequence

import numpy as np

from rkmflow.advice import either
from rkmflow.experiments.comparison.runner import Comparison
from rkmflow.experiments.comparison.sensitivity import Surface
from rkmflow.experiments.comparison.tables import Entry, ScoreTable
from rkmflow.report import protocol
from rkmflow.report.numbers import beside, in_percent, metric_title, p_value, score, short, span


def summary(comparison: Comparison, tables: Sequence[ScoreTable], surfaces: Sequence[Surface] = ()) -> str:
    parts = ["\n".join(map(_surface, surfaces))]
    parts += [_table(table, comparison) for table in tables if comparison.outcomes]
    notes = [f"{', '.join(titles)}: {note}" for note, titles in comparison.notes.items()]
    if comparison.missing:
        notes.append(f"Not loaded: {', '.join(comparison.missing)}. The report says why.")
    if failed := len(comparison.failures):
        again = either("resume= tries again", "a second call with the same folder= tries again")
        notes.append(f"{failed} of {len(comparison.results)} cells failed. The report says why; {again}.")
    if unconverged := sum(not scores.converged for _, scores in comparison.outcomes):
        notes.append(f"The final fit did not converge in {unconverged} cell(s), which cells.csv marks.")
    return "\n\n".join(filter(None, [*parts, "\n".join(notes)]))


def _table(table: ScoreTable, comparison: Comparison) -> str:
    flipped = f", {100 * table.noise:g}% of training labels flipped" if table.noise else ""
    where = f" on {next(iter(table.entries))}" if len(table.entries) == 1 else ""
    heading = f"Held-out {metric_title(table.metric)}{' (%)' * in_percent(table.metric)}{where}"
    heading += f"{', lower is better' * (table.sign < 0)}: {protocol.splitting(comparison)}{flipped}"
    rows = _by_model(table, comparison) if len(table.entries) == 1 else _by_dataset(table, comparison)
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in zip(*columns, strict=True)
    ]
    return "\n".join([heading, *lines, *_tests(table, comparison)])


def _text(value: float | None, metric: str) -> str:
    return "" if value is None else score(value, metric)


def _with_spread(entry: Entry | None, metric: str, absent: str) -> str:
    if entry is None:
        return absent
    spread = "" if entry.spread is None else f" +/- {beside(entry.spread, entry.mean, metric)}"
    return score(entry.mean, metric) + spread


def _by_model(table: ScoreTable, comparison: Comparison) -> list[list[str]]:
    [(dataset, entries)] = table.entries.items()
    metric = table.metric
    against_best = {test.second: test for test in table.paired if test.first == table.paired[0].first}
    heading = "mean +/- sd" if any(entry.spread is not None for entry in entries.values()) else "score"
    rows = [["", heading, "95% interval", "behind best", "p", "best fold mean", "published", "seconds"]]
    for title in (contender.title for contender in comparison.plan.contenders):
        if (entry := entries.get(title)) is None:
            rows.append([title, comparison.absence(dataset, title), *[""] * 6])
            continue
        test = against_best.get(title)
        rows.append(
            [
                title,
                _with_spread(entry, metric, ""),
                "" if entry.low is None else span((entry.low, entry.high), metric),
                beside(abs(test.mean_difference), entry.mean, metric) if test else "",
                p_value(test.holm_p) if test else "",
                _text(entry.best_fold_mean if comparison.plan.method.best_fold_mean else None, metric),
                _text(entry.published, metric),
                f"{entry.seconds:.2f}",
            ]
        )
    return [*rows, ["baseline", _text(table.baseline(entries), metric), *[""] * 6]]


def _by_dataset(table: ScoreTable, comparison: Comparison) -> list[list[str]]:
    titles = [contender.title for contender in comparison.plan.contenders]
    metric = table.metric

    def footer(name: str, texts: Mapping[str, str], baseline: str = "") -> list[str]:
        return [name, *(texts.get(title, "") for title in titles), baseline]

    def means(figure: str) -> dict[str, str]:
        return {title: _text(getattr(entry, figure), metric) for title, entry in table.means.items()}

    rows = [["", *titles, "baseline"]]
    for dataset, row in table.entries.items():
        cells = [_with_spread(row.get(title), metric, comparison.absence(dataset, title)) for title in titles]
        rows.append([dataset, *cells, _text(table.baseline(row), metric)])
    rows.append(
        footer(f"mean of {len(table.common)}", means("mean"), _text(table.baseline(table.means), metric))
    )
    if comparison.plan.method.best_fold_mean:
        rows.append(footer("best fold mean (optimistic)", means("best_fold_mean")))
    if table.has_published:
        rows.append(footer("published", means("published")))
    if table.ranks:
        rows.append(footer("average rank", {title: f"{rank:.2f}" for title, rank in table.ranks.items()}))
    return [*rows, footer("seconds", {title: f"{entry.seconds:.2f}" for title, entry in table.means.items()})]


def _tests(table: ScoreTable, comparison: Comparison) -> list[str]:
    if table.paired:
        adjusted = ", with Holm's correction" * (len(table.paired) > 1)
        return [
            protocol.verdict(table, comparison.plan.alpha),
            f"p: {protocol.paired_test_name(table)}{adjusted}.",
        ]
    if (tests := table.tests) is None:
        return []
    if len(table.ranks) > 2:
        return [
            f"Friedman chi2 = {tests.friedman.chi2:.2f}, Iman-Davenport F = {tests.friedman.f:.2f} "
            f"(p = {p_value(tests.friedman.f_p)}), critical difference = {tests.critical_difference:.2f}"
        ]
    [pair] = tests.pairs
    return [
        f"{' against '.join(table.ranks)}: {pair.wins} won, {pair.ties} tied, {pair.losses} lost "
        f"(Wilcoxon p = {p_value(pair.p)})"
    ]


def _surface(surface: Surface) -> str:
    scores = surface.scores
    scoring = surface.scoring
    place = np.unravel_index(np.nanargmax(scores), scores.shape)
    at = (f"{name}={short(values[i])}" for (name, values), i in zip(surface.axes.items(), place, strict=True))
    return (
        f"{surface.model} on {surface.dataset}: cross-validated {scoring}{' (%)' * in_percent(scoring)} from "
        f"{span((np.nanmin(scores), np.nanmax(scores)), scoring)}, highest at {', '.join(at)}"
    )
