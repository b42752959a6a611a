"""What each original column and each view is worth to a fitted model, on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import strata_of
from rkmflow.experiments.explanations.column_search import (
    FEWEST_ROWS,
    MOST_DRAWS,
    column_losses,
    leading,
    rows_and_draws,
)
from rkmflow.experiments.explanations.columns import OriginalColumns, Probe, Swap, has_view, row_bytes
from rkmflow.experiments.explanations.losses import LossMeter, balanced_sample
from rkmflow.experiments.explanations.screening import (
    is_precomputed,
    one_column_answers,
    relevance,
)
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.kinds import KINDS, predictions_class
from rkmflow.runtime.budget import memory_bytes

MOST_ROWS = 1500
"""The held-out rows that are looked at."""
SHOWN, LISTED = 20, 10_000
"""The columns that are also scored alone, and the most that results.json lists."""
LEADERS = 5
"""A column leads if it is among this many first, and its loss exceeds its standard error."""
_BACKGROUNDS = 3
_COPIES = 40
"""A sample may take one part in this many of the memory budget."""
_SHARES = {"one look": 1 / 8, "views": 0.2, "columns": 0.7}
"""Of the rows that may be predicted."""


@dataclass
class Importance:
    """The losses and scores of each original column and each view. NaN stands for what was not measured."""

    lost: np.ndarray
    variances: np.ndarray
    alone: np.ndarray
    view_lost: np.ndarray
    view_variances: np.ndarray
    view_alone: np.ndarray
    led: np.ndarray
    """The share of the folds in which each column led."""

    def clearly_matter(self, count: int) -> np.ndarray:
        """Of this many first columns, those whose loss is more than two standard errors."""
        first = leading(self.lost, count)
        return first[self.lost[first] > 2 * np.sqrt(self.variances[first])]


def affordable_rows(n_train: int, width: float) -> int:
    """How many rows may be predicted in all: about a tenth of the run's work, counted and never timed."""
    per_row = (n_train + 200) * (width + 20)
    return int(np.clip(1.5e9 / per_row + n_train / 3, 2500, 40_000))


def measure_importance(prepared: PreparedModel, train: Dataset, test: Dataset, seed: int = 0) -> Importance:
    """The model was fitted on ``train``. Losses and scores all come from a sample of ``test``."""
    model = prepared.model
    columns = prepared.columns()
    kind = predictions_class(model)
    each_row = row_bytes(columns.in_memory(train.take(np.arange(min(train.n_rows, 8)))))
    outputs = len(getattr(model, "classes_", [None]))
    budget = affordable_rows(train.n_rows, each_row / 8 + outputs)
    rows_that_fit = memory_bytes(model.memory) / _COPIES / (each_row + 8 * MOST_DRAWS * outputs)
    size = int(max(min(MOST_ROWS, rows_that_fit, budget * _SHARES["one look"]), FEWEST_ROWS))

    sample = train.take(balanced_sample(strata_of(train), size, seed))
    known = columns.in_memory(sample)
    known_targets = kind.label_matrix(model, np.asarray(sample.labels))
    strata = strata_of(test)
    rows = balanced_sample(strata, size, seed)
    block = columns.in_memory(test.take(rows))
    labels = np.asarray(test.labels)[rows]
    targets = kind.label_matrix(model, labels)
    probe = Probe(model, columns, block, seed)
    groups = None if test.groups is None else test.groups[rows]
    weights = np.ones(len(rows)) if test.weights is None else test.weights[rows]
    meter = LossMeter(probe, targets, strata[rows], np.bincount(strata), groups, seed, weights)

    whole_views = [columns.of_view(v) for v in range(len(block))]
    view_losses = list(
        meter.measure(whole_views, *rows_and_draws(budget * _SHARES["views"] / len(block), len(rows)))
    )
    order = np.argsort(-relevance(model, columns, known, known_targets), kind="stable")
    for v, own in enumerate(whole_views):
        if is_precomputed(model, v):
            order = order[~np.isin(order, own)]
    lost, variances = column_losses(meter, order, budget * _SHARES["columns"])

    alone = np.full(len(columns), np.nan)
    for column in leading(lost, SHOWN):
        v = columns.view_of(column)
        own = columns.main_positions(column)
        seen = has_view(known[v])
        asked = probe.present[v]
        if seen.any() and asked.any():
            answers = one_column_answers(
                columns.kinds[column], known[v][seen][:, own], known_targets[seen], block[v][asked][:, own]
            )
            alone[column] = kind.score_alone(model, answers, labels[asked])
    view_alone = [_view_alone(meter, v, labels) for v in range(len(block))]
    view_lost, view_variances, _ = np.transpose(view_losses)
    found = Importance(
        lost, variances, alone, view_lost, view_variances, np.array(view_alone), np.zeros(len(lost))
    )
    first = leading(lost, LEADERS)
    found.led[first[lost[first] > np.sqrt(variances[first])]] = 1
    return found


def _view_alone(meter: LossMeter, view: int, labels: np.ndarray) -> float:
    """The model's score when all rows get the same other views, averaged over a few choices of those."""
    probe = meter.probe
    rows = np.flatnonzero(probe.present[view])
    if not len(rows):
        return np.nan
    answers = meter.intact[rows]
    if len(others := np.setdiff1d(np.arange(len(probe.columns)), probe.columns.of_view(view))):
        backgrounds = np.random.default_rng(meter.seed).choice(len(labels), _BACKGROUNDS)
        swaps = (Swap(rows, np.full(len(rows), row), others) for row in backgrounds)
        partial = np.mean(list(probe.answers(swaps)), axis=0)
        answers = partial - partial.mean(axis=0) + answers.mean(axis=0)
    return predictions_class(probe.model).score_alone(probe.model, answers, labels[rows])


def averaged(folds: Sequence[Importance]) -> Importance:
    """The mean over folds with different held-out rows. Each value counts the folds that measured it."""
    means = {}
    for field in fields(Importance):
        values = np.array([getattr(fold, field.name) for fold in folds])
        counts = np.count_nonzero(~np.isnan(values), axis=0)
        divisors = counts**2 if field.name.endswith("variances") else counts
        means[field.name] = np.nansum(values, axis=0) / np.where(counts, divisors, np.nan)
    return Importance(**means)


def importance_results(
    found: Importance, columns: OriginalColumns, target: str, folds: int | None = None
) -> Json:
    """The keys of results.json. ``folds`` is the number that were averaged."""
    order = leading(found.lost, LISTED)
    views = np.arange(len(columns.view_names))

    def named(values: np.ndarray, places: np.ndarray, names: list[str]) -> dict[str, float]:
        return {names[place]: float(values[place]) for place in places if not np.isnan(values[place])}

    note = (
        "Importance is the share of the label's variance (R2) that the model no longer explains on held-out "
        "rows when a column or view is unknown. Where others can stand in for it, a model trained without it "
        "would lose less."
    )
    if shared := np.count_nonzero(np.isnan(found.variances) & ~np.isnan(found.lost)):
        note += f" {shared:,} lesser columns were measured in blocks, whose loss they share."
    led = {columns.names[c]: round(found.led[c] * folds) for c in order[:SHOWN]} if folds else None
    return {
        "folds_led": led,
        "importance": named(found.lost, order, columns.names),
        "importance_errors": named(np.sqrt(found.variances), order, columns.names),
        "column_alone": named(found.alone, order[:SHOWN], columns.names),
        "column_views": {columns.names[c]: columns.view_names[columns.view_of(c)] for c in order[:SHOWN]},
        "view_importance": named(found.view_lost, views, columns.view_names),
        "view_importance_errors": named(np.sqrt(found.view_variances), views, columns.view_names),
        "view_alone": named(found.view_alone, views, columns.view_names),
        "alone_metric": KINDS[target].alone_metric,
        "importance_note": note,
    }
