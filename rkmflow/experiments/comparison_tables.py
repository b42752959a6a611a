"""A comparison's cells summed up: one table for each noise level, with its ranks and tests."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, stdev

from rkmflow.experiments import statistics
from rkmflow.experiments.cells import Outcome
from rkmflow.experiments.comparison import Comparison


@dataclass(frozen=True)
class Entry:
    """One model on one dataset, or its mean over datasets. Scores are fractions."""

    mean: float
    spread: float | None
    """The standard deviation over splits."""
    seconds: float
    best_fold_mean: float | None
    published: float | None


@dataclass(frozen=True)
class Tests:
    friedman: statistics.Friedman
    critical_difference: float
    cliques: list[tuple[float, float]]
    pairs: list[statistics.Pair]
    """Their columns are positions in the table's ``ranks``."""


@dataclass(frozen=True)
class Table:
    noise: float
    entries: dict[str, dict[str, Entry]]
    """By dataset and model. A model that failed on any split of a dataset has no entry there."""
    common: list[str]
    """The datasets that the means, ranks and tests cover: those that every working model finished."""
    means: dict[str, Entry]
    ranks: dict[str, float]
    published_ranks: dict[str, float]
    """Worked out from the published rows, for the same datasets and models."""
    tests: Tests | None

    def best(self, row: Mapping[str, Entry]) -> list[str]:
        """The ranked models with the highest score in a row."""
        scores = {title: round(row[title].mean, 10) for title in self.ranks if title in row}
        return [title for title, score in scores.items() if score == max(scores.values())]

    @property
    def has_published(self) -> bool:
        return any(entry.published is not None for row in self.entries.values() for entry in row.values())


def tables(comparison: Comparison) -> list[Table]:
    return [_table(comparison, float(noise)) for noise in sorted(comparison.plan.noise)]


def _table(comparison: Comparison, noise: float) -> Table:
    plan = comparison.plan
    outcomes = defaultdict(list)
    for cell, outcome in comparison.outcomes:
        if cell.noise == noise:
            outcomes[cell.dataset, cell.column.title].append(outcome)
    printed = comparison.published.accuracies if comparison.published else {}
    entries = {
        dataset: {
            column.title: _entry(own, plan.metric, printed.get((noise, dataset, column.title)))
            for column in plan.columns
            # A mean over fewer splits than the other models' would not be comparable.
            if len(own := outcomes[dataset, column.title]) == len(about["seeds"])
        }
        for dataset, about in comparison.datasets.items()
    }
    working = [column for column in plan.columns if any(column.title in row for row in entries.values())]
    common = [d for d, row in entries.items() if row and all(column.title in row for column in working)]
    if not common:
        return Table(noise, entries, common, {}, {}, {}, None)

    means = {column.title: _mean([entries[d][column.title] for d in common]) for column in working}
    ranked = [column.title for column in working if column.ranked]
    ranks, published_ranks, tests = {}, {}, None
    if len(ranked) > 1:
        scores = [[entries[d][title].mean for title in ranked] for d in common]
        ranks = dict(zip(ranked, statistics.average_ranks(scores).tolist(), strict=True))
        if all(means[title].published is not None for title in ranked):
            theirs = [[printed[noise, d, title] for title in ranked] for d in common]
            published_ranks = dict(zip(ranked, statistics.average_ranks(theirs).tolist(), strict=True))
        if len(common) > 1:  # the splits of one dataset overlap, so they cannot stand in for datasets
            values = list(ranks.values())
            difference = statistics.critical_difference(len(ranked), len(common), plan.alpha)
            tests = Tests(
                statistics.friedman(values, len(common)),
                difference,
                statistics.cliques(values, difference),
                statistics.pairwise(scores),
            )
    return Table(noise, entries, common, means, ranks, published_ranks, tests)


def _entry(outcomes: list[Outcome], metric: str, published: float | None) -> Entry:
    scores = [outcome.scores[metric] for outcome in outcomes]
    return Entry(
        fmean(scores),
        stdev(scores) if len(scores) > 1 else None,
        fmean(outcome.seconds for outcome in outcomes),
        _mean_of_all([outcome.best_fold_mean for outcome in outcomes]),
        published,
    )


def _mean(entries: list[Entry]) -> Entry:
    return Entry(
        fmean(entry.mean for entry in entries),
        None,
        fmean(entry.seconds for entry in entries),
        _mean_of_all([entry.best_fold_mean for entry in entries]),
        _mean_of_all([entry.published for entry in entries]),
    )


def _mean_of_all(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None
