"""``task=compare``: models on datasets over repeated splits, with statistics and a report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rkmflow.cli.settings import Settings
from rkmflow.errors import InputError
from rkmflow.experiments.comparison import Comparison, compare
from rkmflow.experiments.comparison_plan import METRICS, Method, Plan, Source, parse_columns
from rkmflow.experiments.comparison_sources import parse_sources
from rkmflow.experiments.comparison_tables import Entry, Table, tables
from rkmflow.experiments.provenance import versions
from rkmflow.experiments.sensitivity import Surface
from rkmflow.report.numbers import p_value, percent


def run(settings: Settings, folder: Path) -> None:
    own = settings.config["compare"]
    plan = base_plan(settings, "compare")
    plan = replace(
        plan,
        method=replace(plan.method, relative_sigma=own["relative_sigma"]),
        noise=own["noise"] if isinstance(own["noise"], list) else [own["noise"]],
        **{name: own[name] for name in ("metric", "alpha", "best_fold_mean", "published", "title")},
    )
    report(compare(plan.only(own["only"]), folder), settings, folder)


def base_plan(settings: Settings, task: str) -> Plan:
    """The models, datasets and splits in a task's settings. A list left as null means `model` or `data`."""
    config, search, own = settings.config, settings.search, settings.config[task]
    for group, key in (("model", "models"), ("data", "datasets")):
        if group in settings.overridden and own[key] is not None:
            raise InputError(
                f"{group}={config[group]['plugin']} would have no effect, because {task}.{key} lists the "
                f"{key}. Add it to that list, or set {task}.{key}=null."
            )
    columns = parse_columns(
        config["model"]["plugin"] if own["models"] is None else own["models"],
        _shared_parameters(settings),
        search=search["name"],
        halving=search["halving"],
        scaling=config["scaling"],
    )
    if own["datasets"] is None:
        dataset = settings.load_dataset()
        sources = [Source(dataset.name, lambda: dataset)]
    else:
        sources = parse_sources(own["datasets"], own["data_options"], config["seed"])
    method = Method(config["test_size"], search["folds"], search["scoring"])
    return Plan(columns, sources, method, own["splits"], config["seed"], memory=config["memory"])


def _shared_parameters(settings: Settings) -> dict[str, Any]:
    """What `model.NAME`, `weighting` and `solver` set."""
    model = settings.build_model()
    values, defaults = model.get_params(deep=False), type(model)().get_params(deep=False)
    changed = {name for name in values if repr(values[name]) != repr(defaults[name])}
    return {name: values[name] for name in sorted((changed - {"memory", "random_state"}) | {*settings.fixed})}


def report(
    comparison: Comparison, settings: Settings, folder: Path, surfaces: Sequence[Surface] = ()
) -> None:
    """Print the summary and write the files."""
    from rkmflow.report.comparison import write_comparison_report

    summed = tables(comparison)
    for table in summed if comparison.outcomes else ():
        print(f"\n{_summary(table, comparison)}")
    record = {"versions": versions(), "config": settings.config}
    page = write_comparison_report(folder, comparison, summed, record, surfaces)
    if not comparison.outcomes:
        raise InputError(f"Every cell failed, for the reasons above. They are also in {page}.")
    print()
    for title, about in comparison.datasets.items():
        if about["note"]:
            print(f"{title}: {about['note']}")
    if comparison.missing:
        print(f"Not loaded: {', '.join(comparison.missing)}. The report says why.")
    if failed := len(comparison.failures):
        print(
            f"{failed} of {len(comparison.results)} cells failed. The report says why; resume= tries again."
        )
    if unconverged := sum(not outcome.converged for _, outcome in comparison.outcomes):
        print(f"The final fit did not converge in {unconverged} cell(s), which cells.csv marks.")
    print(f"Report: {page}")


def _summary(table: Table, comparison: Comparison) -> str:
    plan = comparison.plan
    titles = [column.title for column in plan.columns]

    def scores(entries: Mapping[str, Entry], figure: str = "mean", absent: str = "") -> list[str]:
        values = [getattr(entries.get(title), figure, None) for title in titles]
        return [absent if value is None else percent(value) for value in values]

    rows = [["", *titles], *([name, *scores(row, absent="failed")] for name, row in table.entries.items())]
    if len(table.entries) > 1:
        rows.append([f"mean of {len(table.common)}", *scores(table.means)])
    if plan.best_fold_mean:
        rows.append(["best fold mean (optimistic)", *scores(table.means, "best_fold_mean")])
    if table.has_published:
        rows.append(["published", *scores(table.means, "published")])
    if table.ranks:
        rows.append(["average rank", *(f"{table.ranks[t]:.2f}" if t in table.ranks else "" for t in titles)])
    rows.append(["seconds", *(f"{table.means[t].seconds:.2f}" if t in table.means else "" for t in titles)])

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    flipped = f", {100 * table.noise:g}% of training labels flipped" if table.noise else ""
    lines = [f"Held-out {METRICS[plan.metric]} (%), {plan.splits} split{'s' * (plan.splits > 1)}{flipped}"]
    for name, *cells in rows:
        lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
    if (tests := table.tests) and len(table.ranks) > 2:
        lines.append(
            f"Friedman chi2 = {tests.friedman.chi2:.2f}, Iman-Davenport F = {tests.friedman.f:.2f} "
            f"(p = {p_value(tests.friedman.f_p)}), critical difference = {tests.critical_difference:.2f}"
        )
    elif tests:
        [pair] = tests.pairs
        lines.append(
            f"{' against '.join(table.ranks)}: {pair.wins} won, {pair.ties} tied, {pair.losses} lost "
            f"(Wilcoxon p = {p_value(pair.p)})"
        )
    return "\n".join(lines)
