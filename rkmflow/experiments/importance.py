"""What each original column and each view is worth to a fitted model, on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import strata_of
from rkmflow.experiments.columns import OriginalColumns, Probe, Swap, has_view, row_bytes
from rkmflow.experiments.estimates import r2
from rkmflow.experiments.losses import LossMeter, balanced_sample, label_matrix
from rkmflow.experiments.predictions import Predictions, class_places
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.screening import is_precomputed, mean_area, one_column_answers, relevance
from rkmflow.runtime.budget import memory_bytes

MOST_ROWS, FEWEST_ROWS = 1500, 64
"""Held-out rows in one measurement."""
MOST_DRAWS = 6
LEADING = 8
"""The columns that are measured again with more rows."""
SHOWN, LISTED = 20, 10_000
"""The columns that are also scored alone, and the most that results.json lists."""
_BACKGROUNDS = 3


@dataclass
class Importance:
    """By original column and by view. NaN stands for what was not measured."""

    lost: np.ndarray
    variances: np.ndarray
    alone: np.ndarray
    view_lost: np.ndarray
    view_variances: np.ndarray
    view_alone: np.ndarray


def affordable_rows(n_train: int, width: float) -> int:
    """How many rows may be predicted in all: about a tenth of the run's work, counted and never timed."""
    per_row = (n_train + 200) * (width + 20)
    return int(np.clip(1.5e9 / per_row + n_train / 3, 2500, 40_000))


def measure_importance(prepared: PreparedModel, train: Dataset, test: Dataset, seed: int = 0) -> Importance:
    """The model was fitted on ``train``. Losses and scores all come from a sample of ``test``."""
    model, columns = prepared.model, prepared.columns()
    classes = getattr(model, "classes_", None)
    each_row = row_bytes(columns.in_memory(train.take(np.arange(min(train.n_rows, 8)))))
    room = (
        memory_bytes(model.memory)
        / 40
        / (each_row + 8 * MOST_DRAWS * (1 if classes is None else len(classes)))
    )
    budget = affordable_rows(train.n_rows, each_row / 8)
    size = int(max(min(MOST_ROWS, room, budget / 8), FEWEST_ROWS))

    sample = train.take(balanced_sample(strata_of(train), size, seed))
    known, known_targets = columns.in_memory(sample), label_matrix(model, np.asarray(sample.labels))
    strata = strata_of(test)
    rows = balanced_sample(strata, size, seed)
    block, labels = columns.in_memory(test.take(rows)), np.asarray(test.labels)[rows]
    truth, targets = labels if classes is None else class_places(classes, labels), label_matrix(model, labels)
    probe, groups = Probe(model, columns, block, seed), None if test.groups is None else test.groups[rows]
    meter = LossMeter(probe, targets, strata[rows], np.bincount(strata), groups, seed)

    whole_views = [columns.of_view(v) for v in range(len(block))]
    view_losses = list(meter.measure(whole_views, *_rows_and_draws(budget / 5 / len(block), len(rows))))
    order = np.argsort(-relevance(model, columns, known, known_targets), kind="stable")
    opaque = [own for v, own in enumerate(whole_views) if is_precomputed(model, v)]
    lost, variances = _column_losses(
        meter, order[~np.isin(order, np.concatenate([[], *opaque]))], budget * 0.7
    )

    alone = np.full(len(columns), np.nan)
    for column in _leading(lost, SHOWN):
        v = columns.view_of(column)
        own, seen, asked = columns.sources[v] == column, has_view(known[v]), probe.present[v]
        if seen.any() and asked.any():
            answers = one_column_answers(known[v][seen][:, own], known_targets[seen], block[v][asked][:, own])
            alone[column] = _score(answers, truth[asked], classes)
    view_alone = [_view_alone(meter, v, truth, classes) for v in range(len(block))]
    view_lost, view_variances, _ = np.transpose(view_losses)
    return Importance(lost, variances, alone, view_lost, view_variances, np.array(view_alone))


def _rows_and_draws(allowed: float, available: int) -> tuple[int, int]:
    """New rows tell more than further donors do."""
    size = int(min(max(allowed, FEWEST_ROWS), available))
    return size, int(np.clip(allowed // size, 1, MOST_DRAWS))


def _column_losses(meter: LossMeter, order: np.ndarray, budget: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's loss and its variance, by predicting about ``budget`` rows.

    Where that cannot measure every column, the likeliest are measured singly and the rest in blocks. The
    blocks that move the answers most are then divided, which finds a column that no guess pointed to.
    The columns of a block that stays whole share its loss.
    """
    columns, available = meter.probe.columns, len(meter.strata)
    lost, variances, changes = np.full((3, len(columns)), np.nan)
    if not len(order):
        return lost, variances
    first_look = 0.7 * budget
    size, draws = _rows_and_draws(first_look / len(order), available)
    allowed = max(int(first_look / (size * draws)), LEADING)
    sets = list(order[:, None])
    if len(order) > allowed:
        singly = allowed // 2
        rest = order[singly:]
        by_view = (rest[np.isin(rest, columns.of_view(v))] for v in range(len(meter.probe.block)))
        pieces = max(allowed // 4 // len(meter.probe.block), 1)
        sets = sets[:singly] + [block for own in by_view for block in _divided(own, pieces)]
    blocks: list[tuple[float, np.ndarray]] = []
    while sets:
        for own, loss in zip(sets, meter.measure(sets, size, draws), strict=True):
            lost[own] = loss.lost / len(own)
            if len(own) == 1:
                variances[own], changes[own] = loss.variance, loss.change
            else:
                blocks.append((loss.change / np.sqrt(len(own)), own))
        allowed -= len(sets)
        blocks.sort(key=lambda block: block[0])
        sets = []
        while blocks and len(sets) < allowed / 3 and len(sets) + 3 <= allowed:
            sets += _divided(blocks.pop()[1], 3)

    leading = _leading(changes, LEADING)
    finer = _rows_and_draws((budget - first_look) / len(leading), available)
    if finer[0] * finer[1] > 1.5 * size * draws:
        lost[leading], variances[leading], _ = np.transpose(
            list(meter.measure(list(leading[:, None]), *finer))
        )
    return lost, variances


def _divided(columns: np.ndarray, pieces: int) -> list[np.ndarray]:
    return [block for block in np.array_split(columns, pieces) if len(block)]


def _leading(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values that are not NaN, largest first."""
    return np.argsort(-values, kind="stable")[: min(count, np.count_nonzero(~np.isnan(values)))]


def _view_alone(meter: LossMeter, view: int, truth: np.ndarray, classes: np.ndarray | None) -> float:
    """The model's score when all rows get the same other views, averaged over a few choices of those."""
    probe = meter.probe
    rows = np.flatnonzero(probe.present[view])
    if not len(rows):
        return np.nan
    answers = meter.intact[rows]
    if len(others := np.setdiff1d(np.arange(len(probe.columns)), probe.columns.of_view(view))):
        backgrounds = np.random.default_rng(meter.seed).choice(len(truth), _BACKGROUNDS)
        swaps = (Swap(rows, np.full(len(rows), row), others) for row in backgrounds)
        partial = np.mean(list(probe.answers(swaps)), axis=0)
        answers = partial - partial.mean(axis=0) + answers.mean(axis=0)
    return _score(answers, truth[rows], classes)


def _score(answers: np.ndarray, truth: np.ndarray, classes: np.ndarray | None) -> float:
    if classes is not None:
        return mean_area(answers, truth[:, None] == ([1] if len(classes) == 2 else np.arange(len(classes))))
    estimate = r2(Predictions(answers.reshape(truth.shape)), truth)
    return np.nan if estimate is None else estimate.value


def averaged(folds: Sequence[Importance]) -> Importance:
    """Over folds with different held-out rows. Each value is the mean of the folds that measured it."""
    means = {}
    for field in fields(Importance):
        values = np.array([getattr(fold, field.name) for fold in folds])
        counts = np.count_nonzero(~np.isnan(values), axis=0)
        divisors = counts**2 if field.name.endswith("variances") else counts
        means[field.name] = np.nansum(values, axis=0) / np.where(counts, divisors, np.nan)
    return Importance(**means)


def importance_results(found: Importance, columns: OriginalColumns, target: str) -> Json:
    """The keys of results.json."""
    order = _leading(found.lost, LISTED)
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
    return {
        "importance": named(found.lost, order, columns.names),
        "importance_errors": named(np.sqrt(found.variances), order, columns.names),
        "column_alone": named(found.alone, order[:SHOWN], columns.names),
        "column_views": {columns.names[c]: columns.view_names[columns.view_of(c)] for c in order[:SHOWN]},
        "view_importance": named(found.view_lost, views, columns.view_names),
        "view_importance_errors": named(np.sqrt(found.view_variances), views, columns.view_names),
        "view_alone": named(found.view_alone, views, columns.view_names),
        "alone_metric": "auc" if target == "classes" else "r2",
        "importance_note": note,
    }
