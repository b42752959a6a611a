"""A comparison's cells summed up: one table for each noise level, with its ranks and tests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean, stdev

import numpy as np

from rkmflow.experiments import statistics
from rkmflow.experiments.comparison.cells import CellScores, Failure
from rkmflow.experiments.comparison.overlapping_splits import mean_interval, paired_test
from rkmflow.experiments.comparison.plan import higher_is_better
from rkmflow.experiments.comparison.runner import Comparison
from rkmflow.experiments.scores.estimates import Estimate
from rkmflow.experiments.scores.metrics import METRICS


@dataclass(frozen=True)
class Entry:
    """One model on one dataset, or its mean over datasets. Scores are fractions, not percentages."""

    mean: float
    spread: float | None
    """The standard deviation over splits."""
    seconds: float
    best_fold_mean: float | None
    published: float | None
    low: float | None = None
    """With ``high``, the 95% interval of the mean."""
    high: float | None = None
    baseline: float | None = None
    """The score of always answering the commonest class, or the mean."""


@dataclass(frozen=True)
class TestsOverDatasets:
    friedman: statistics.Friedman
    critical_difference: float
    cliques: list[tuple[float, float]]
    pairs: list[statistics.Pair]
    """Their columns are positions in the table's ``ranks``."""


@dataclass(frozen=True)
class PairedTest:
    """Two models on one dataset. The difference is the first's score minus the second's."""

    first: str
    second: str
    mean_difference: float
    low: float
    high: float
    p: float
    holm_p: float


@dataclass
class ScoreTable:
    noise: float
    metric: str
    entries: dict[str, dict[str, Entry]]
    """By dataset and model. A model that failed on any split of a dataset has no entry there."""
    common: list[str]
    """The datasets that the means, ranks and tests cover: those that every working model finished."""
    means: dict[str, Entry] = field(default_factory=dict)
    ranks: dict[str, float] = field(default_factory=dict)
    published_ranks: dict[str, float] = field(default_factory=dict)
    """Worked out from the published rows, for the same datasets and models."""
    tests: TestsOverDatasets | None = None
    paired: list[PairedTest] = field(default_factory=list)
    """Where there is one dataset. The first of a pair is the better, and the best model's pairs lead."""
    paired_splits: int = 0

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that makes a higher score the better one."""
        return 1 if higher_is_better(self.metric) else -1

    def best(self, row: Mapping[str, Entry]) -> list[str]:
        """The ranked models with the best score in a row."""
        scores = {title: round(self.sign * row[title].mean, 10) for title in self.ranks if title in row}
        return [title for title, score in scores.items() if score == max(scores.values())]

    def baseline(self, row: Mapping[str, Entry]) -> float | None:
        return next((entry.baseline for entry in row.values()), None)

    @property
    def has_published(self) -> bool:
        return any(entry.published is not None for row in self.entries.values() for entry in row.values())


def tables(comparison: Comparison) -> list[ScoreTable]:
    return [_table(comparison, float(noise)) for noise in sorted(comparison.plan.noise)]


def _table(comparison: Comparison, noise: float) -> ScoreTable:
    plan = comparison.plan
    printed = comparison.published.accuracies if comparison.published else {}
    scored = {dataset: _complete(comparison, dataset, noise) for dataset in comparison.datasets}
    entries = {
        dataset: {
            title: _entry(own, plan.metric, printed.get((noise, dataset, title)))
            for title, own in row.items()
        }
        for dataset, row in scored.items()
    }
    working = [own for own in plan.contenders if any(own.title in row for row in entries.values())]
    common = [d for d, row in entries.items() if row and all(own.title in row for own in working)]
    table = ScoreTable(noise, plan.metric, entries, common)
    if not common:
        return table
    table.means = {own.title: _mean([entries[d][own.title] for d in common]) for own in working}
    if len(ranked := [own.title for own in working if own.ranked]) < 2:
        return table

    scores = np.array([[entries[d][title].mean for title in ranked] for d in common])
    table.ranks = dict(zip(ranked, statistics.average_ranks(table.sign * scores).tolist(), strict=True))
    if all(table.means[title].published is not None for title in ranked):
        theirs = [[printed[noise, d, title] for title in ranked] for d in common]
        table.published_ranks = dict(zip(ranked, statistics.average_ranks(theirs).tolist(), strict=True))
    if len(common) == 1:
        in_order = {title: scored[common[0]][title] for title in sorted(ranked, key=table.ranks.__getitem__)}
        table.paired = _paired_tests(in_order, plan.metric)
        table.paired_splits = len(in_order[ranked[0]])
        return table
    ranks = list(table.ranks.values())
    difference = statistics.critical_difference(len(ranked), len(common), plan.alpha)
    table.tests = TestsOverDatasets(
        statistics.friedman(ranks, len(common)),
        difference,
        statistics.cliques(ranks, difference),
        statistics.pairwise(scores, higher_is_better(plan.metric)),
    )
    return table


def _complete(comparison: Comparison, dataset: str, noise: float) -> dict[str, list[CellScores]]:
    """The cells of each model that has a score on every split. A mean over fewer would not be comparable.

    A split that scores no model, as one whose test rows are of one class has no AUC, does not count.
    """
    metric = comparison.plan.metric
    by_model = defaultdict(list)
    scoring = set()
    failed = set()
    for cell, result in comparison.results:
        if (cell.dataset, cell.noise) != (dataset, noise):
            continue
        if isinstance(result, Failure):
            failed.add(cell.contender.title)
        elif result.scores.get(metric) is not None:
            by_model[cell.contender.title].append(result)
            scoring.add((cell.seed, cell.fold))
    return {title: own for title, own in by_model.items() if len(own) == len(scoring) and title not in failed}


def _test_share(splits: list[CellScores]) -> float:
    return fmean(own.n_test / (own.n_train + own.n_test) for own in splits)


def _estimates(splits: list[CellScores], metric: str) -> list[Estimate]:
    return [Estimate(own.scores[metric], np.array(own.influences), own.trials) for own in splits]


def _entry(splits: list[CellScores], metric: str, published: float | None) -> Entry:
    scores = [own.scores[metric] for own in splits]
    low, high = mean_interval(METRICS.get(metric), _estimates(splits, metric), _test_share(splits)) or (
        None,
        None,
    )
    return Entry(
        mean=fmean(scores),
        spread=stdev(scores) if len(scores) > 1 else None,
        seconds=fmean(own.seconds for own in splits),
        best_fold_mean=_mean_of_all(own.best_fold_mean for own in splits),
        published=published,
        low=low,
        high=high,
        baseline=_mean_of_all(own.baseline for own in splits),
    )


def _mean(entries: list[Entry]) -> Entry:
    return Entry(
        mean=fmean(entry.mean for entry in entries),
        spread=None,
        seconds=fmean(entry.seconds for entry in entries),
        best_fold_mean=_mean_of_all(entry.best_fold_mean for entry in entries),
        published=_mean_of_all(entry.published for entry in entries),
        baseline=_mean_of_all(entry.baseline for entry in entries),
    )


def _mean_of_all(values: Iterable[float | None]) -> float | None:
    given = list(values)
    known = [value for value in given if value is not None]
    return fmean(known) if len(known) == len(given) else None


def _paired_tests(splits: dict[str, list[CellScores]], metric: str) -> list[PairedTest]:
    estimates = {title: _estimates(own, metric) for title, own in splits.items()}
    found = {}
    for first, second in combinations(splits, 2):
        if test := paired_test(estimates[first], estimates[second], _test_share(splits[first])):
            found[first, second] = test
    adjusted = statistics.holm([test.p for test in found.values()]).tolist()
    return [
        PairedTest(*pair, *test, holm_p) for (pair, test), holm_p in zip(found.items(), adjusted, strict=True)
    ]
