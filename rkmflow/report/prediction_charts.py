"""The charts that are drawn from a run's predictions, given as the columns of predictions.csv."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.classes import class_places
from rkmflow.report.charts import COLOURS, ORDERED_COLOURS, Axis, Chart, Series
from rkmflow.report.numbers import short
from rkmflow.report.survival_chart import survival_charts

Columns = Mapping[str, np.ndarray]

MOST_DOTS = 2000
MOST_TARGETS = 4
MOST_POOLED = 200_000
"""The pairs of a row and a class in a curve that pools many classes."""
_DIAGONAL = Series([0, 1], [0, 1], "guide")
_CHOSEN = "the model's threshold"


def prediction_charts(results: Json, columns: Columns) -> list[Chart]:
    """The charts that suit the run's task. There are none without predictions."""
    return list(BY_TASK[results["task"]].draw(results, columns)) if columns else []


def _class_charts(results: Json, columns: Columns) -> Iterator[Chart]:
    predictions = _class_predictions(results, columns)
    flagged = None if predictions.decision is None else predictions.predicted == predictions.positive
    yield from _ranking_curves(_curve_inputs(predictions), flagged)
    yield from _calibration(predictions)


def _label_charts(results: Json, columns: Columns) -> Iterator[Chart]:
    names = list(results["by_label"])[: len(COLOURS)]
    value = "probability" if f"probability_{names[0]}" in columns else "decision"
    curves = {name: (columns[f"label_{name}"] == 1, columns[f"{value}_{name}"]) for name in names}
    return _ranking_curves(curves, flagged=None)


def _some_rows(count: int, most: int = MOST_DOTS) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


class _ClassPredictions(NamedTuple):
    """A classifier's predictions, with classes as places in ``names``."""

    names: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    positive: int
    decision: np.ndarray | None
    probabilities: list[np.ndarray]
    """One array for each class, or none."""


def _class_predictions(results: Json, columns: Columns) -> _ClassPredictions:
    classes = results["classes"]
    return _ClassPredictions(
        list(map(str, classes)),
        class_places(np.array(classes), columns["label"]),
        class_places(np.array(classes), columns["prediction"]),
        classes.index(results["positive"]) if results.get("positive") in classes else 1,
        columns.get("decision"),
        [columns[key] for name in classes if (key := f"probability_{name}") in columns],
    )


def _curve_inputs(predictions: _ClassPredictions) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each curve, which rows belong to its class, and values that should be high for them."""
    count = len(predictions.names)
    if predictions.decision is not None:
        values = predictions.decision if predictions.positive == 1 else -predictions.decision
        return {predictions.names[predictions.positive]: (predictions.truth == predictions.positive, values)}
    if len(predictions.probabilities) <= len(COLOURS):
        return {
            predictions.names[c]: (predictions.truth == c, values)
            for c, values in enumerate(predictions.probabilities)
        }
    rows = _some_rows(len(predictions.truth), MOST_POOLED // count)
    members = np.concatenate([predictions.truth[rows] == c for c in range(count)])
    values = np.concatenate([own[rows] for own in predictions.probabilities])
    return {f"all {count} classes, pooled": (members, values)}


def _ranking_curves(
    inputs: dict[str, tuple[np.ndarray, np.ndarray]], flagged: np.ndarray | None
) -> Iterator[Chart]:
    """ROC and precision-recall curves. ``flagged`` rows mark the model's threshold on a single curve."""
    curves = {name: pair for name, pair in inputs.items() if 0 < pair[0].mean() < 1}
    if not curves:
        return
    roc = [_DIAGONAL]
    found = []
    for (name, (members, values)), colour in zip(curves.items(), COLOURS, strict=False):
        false_alarms, recall, precision = _at_every_threshold(members, values)
        roc.append(Series(np.r_[0, false_alarms], np.r_[0, recall], name=name, colour=colour))
        found.append(Series(np.r_[0, recall], np.r_[precision[0], precision], name=name, colour=colour))
    if len(curves) == 1:
        found.insert(0, Series([0, 1], [members.mean()] * 2, "guide"))
    if flagged is not None:
        chosen = Series([flagged[~members].mean()], [flagged[members].mean()], "marks", _CHOSEN, COLOURS[1])
        roc.append(chosen)
        if flagged.any():
            found.append(replace(chosen, x=chosen.y, y=[members[flagged].mean()]))
    recall_axis = Axis.of_shares("share of the class that is found (recall)")
    yield Chart(
        "ROC curve",
        Axis.of_shares("share of the other rows that are flagged"),
        recall_axis,
        roc,
        "Each point is a threshold. Top left is best; guessing gives the dashed line.",
    )
    yield Chart(
        "Precision-recall curve",
        recall_axis,
        Axis.of_shares("share of flags that are right (precision)"),
        found,
        "Top right is best" + ("; guessing gives the dashed line." if len(curves) == 1 else "."),
    )


def _at_every_threshold(members: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The false positive rate, recall and precision, as the threshold falls through the distinct values."""
    places = np.unique(-values, return_inverse=True)[1]
    flagged = np.cumsum(np.bincount(places))
    hits = np.cumsum(np.bincount(places, members))
    return (flagged - hits) / (flagged[-1] - hits[-1]), hits / hits[-1], hits / flagged


def _calibration(predictions: _ClassPredictions) -> Iterator[Chart]:
    if not predictions.probabilities:
        return
    if len(predictions.names) == 2:
        stated = predictions.probabilities[predictions.positive]
        happened = predictions.truth == predictions.positive
        axes = (
            f"stated probability of {predictions.names[predictions.positive]}",
            "share of the rows in that class",
        )
    else:
        stated = reduce(np.maximum, predictions.probabilities)
        happened = predictions.predicted == predictions.truth
        axes = "stated probability of the predicted class", "share of predictions that are right"
    bins = np.array_split(np.argsort(stated, kind="stable"), np.clip(len(stated) // 20, 1, 10))
    x = [stated[rows].mean() for rows in bins]
    y = [happened[rows].mean() for rows in bins]
    yield Chart(
        "Calibration",
        Axis.of_shares(axes[0]),
        Axis.of_shares(axes[1]),
        [_DIAGONAL, Series(x, y), Series(x, y, "marks")],
        f"Each dot is about {len(bins[0]):,} rows. Probabilities that can be taken at their word lie on the "
        "dashed line.",
    )


def _residual_plots(results: Json, columns: Columns) -> Iterator[Chart]:
    suffixes = [name.removeprefix("label") for name in columns if name.startswith("label")]
    for suffix in suffixes[:MOST_TARGETS]:
        target = f"target {suffix.lstrip('_')}" if suffix else results.get("label") or "label"
        rows = _some_rows(len(columns[f"label{suffix}"]))
        actual, predicted = (
            columns[f"{name}{suffix}"][rows].astype(float) for name in ("label", "prediction")
        )
        sampled = _sampled(rows, columns)
        both = np.r_[actual, predicted]
        across = Axis.around(f"predicted {target}", both)
        ends = [across.low, across.high]
        yield Chart(
            "Actual against predicted",
            across,
            Axis.around(f"actual {target}", both),
            [Series(ends, ends, "guide"), Series(predicted, actual, "dots")],
            f"Perfect predictions lie on the dashed line.{sampled}",
        )
        yield Chart(
            "Residuals",
            across,
            Axis.around("actual minus predicted", np.r_[actual - predicted, 0]),
            [Series(ends, [0, 0], "guide"), Series(predicted, actual - predicted, "dots")],
            f"A curve is a pattern that the model missed; a funnel, an error that varies in size.{sampled}",
        )


def _sampled(rows: np.ndarray, columns: Columns) -> str:
    count = len(next(iter(columns.values())))
    return f" A random {len(rows):,} of {count:,} rows." if len(rows) < count else ""


def _score_plots(results: Json, columns: Columns) -> Iterator[Chart]:
    if "score_1" not in columns:
        return
    rows = _some_rows(len(columns["score_1"]))
    shares = results.get("explained") or []

    def axis(number: int) -> tuple[Axis, np.ndarray]:
        if f"score_{number}" not in columns:  # one score alone is drawn against the rows' order
            return Axis.around("row", rows), rows
        values = columns[f"score_{number}"][rows]
        share = f" ({shares[number - 1]:.1%} of the variance)" if number <= len(shares) else ""
        return Axis.around(f"score {number}{share}", values), values

    colourings = {
        title: _coloured(columns[name][rows])
        for name, title in (("cluster", ", by cluster"), ("label", f", by {results.get('label') or 'label'}"))
        if name in columns
    } or {"": [("", COLOURS[0], np.ones(len(rows), bool))]}
    for first, second in [(1, 2), (3, 4)] if "score_3" in columns else [(1, 2)]:
        (across, x) = axis(first)
        (down, y) = axis(second if first == 1 or "score_4" in columns else 1)
        for title, sets in colourings.items():
            series = [Series(x[members], y[members], "dots", name, colour) for name, colour, members in sets]
            heading = f"Scores {first} and {second}" if f"score_{second}" in columns else f"Score {first}"
            yield Chart(f"{heading}{title}", across, down, series, _sampled(rows, columns))


def _coloured(values: np.ndarray) -> list[tuple[str, str, np.ndarray]]:
    """A name, a colour and a mask for each set of dots: by class, or by fifths of a numeric label."""
    names, codes, counts = np.unique(
        values.astype(str) if values.dtype == object else values, return_inverse=True, return_counts=True
    )
    if values.dtype.kind == "f" and len(names) > len(COLOURS):
        edges = np.unique(np.nanquantile(values, np.linspace(0, 1, len(ORDERED_COLOURS) + 1)))
        bins = np.searchsorted(edges[1:-1], values)
        known = ~np.isnan(values)
        return [
            (f"{short(float(low))} to {short(float(high))}", ORDERED_COLOURS[i], (bins == i) & known)
            for i, (low, high) in enumerate(pairwise(edges))
        ]
    if len(names) <= len(COLOURS):
        return [(str(name), COLOURS[i], codes == i) for i, name in enumerate(names)]
    largest = np.sort(np.argsort(-counts, kind="stable")[: len(COLOURS) - 1])
    rest = f"{len(names) - len(largest)} others", "#c4c9d1", ~np.isin(codes, largest)
    return [rest, *((str(names[code]), COLOURS[i], codes == code) for i, code in enumerate(largest))]


class Section(NamedTuple):
    heading: str
    draw: Callable[[Json, Columns], Iterator[Chart]]


BY_TASK = {
    "classification": Section("Thresholds and probabilities", _class_charts),
    "regression": Section("Errors", _residual_plots),
    "labels": Section("Thresholds", _label_charts),
    "survival": Section("Survival by risk", survival_charts),
    "components": Section("Where the rows lie", _score_plots),
    "clusters": Section("Where the rows lie", _score_plots),
}
