"""How sure a score is: 95% intervals in which a group of rows counts as one draw."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import stdtrit

from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.estimates import Estimate
from rkmflow.experiments.scores.metrics import METRICS, Metric, scores
from rkmflow.experiments.scores.predictions import Predictions

LEVEL = 0.95


def group_totals(influence: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The influence of each independent unit: a group, or else a row."""
    return influence if groups is None else np.bincount(np.unique(groups, return_inverse=True)[1], influence)


def variance(totals: np.ndarray) -> float:
    """The variance of a score whose units have these influences."""
    return float(totals @ totals) * len(totals) / max(len(totals) - 1, 1)


def _quantile(freedom: float) -> float:
    return float(stdtrit(freedom, (1 + LEVEL) / 2))


def _wilson(value: float, spread: float, trials: float, units: int) -> tuple[float, float]:
    """Wilson's interval, for the number of independent trials that would have this variance.

    A variance near zero more often means that the rare errors were missed than that there are none, so
    the rows behind the score bound that number.
    """
    count = min(value * (1 - value) / spread, 2 * trials) if spread > 0 and 0 < value < 1 else trials
    pull = _quantile(units - 1) ** 2 / count
    centre = (value + pull / 2) / (1 + pull)
    half = np.sqrt(max(pull * value * (1 - value), 0) + pull**2 / 4) / (1 + pull)
    return float(np.clip(centre - half, 0, value)), float(np.clip(centre + half, min(value, 1), 1))


def _on_log_scale(value: float, spread: float, totals: np.ndarray) -> tuple[float, float]:
    """A loss's t interval. A variance that a few units make has few degrees of freedom (Satterthwaite)."""
    if value <= 0 or spread <= 0 or not totals.any():
        return value, value
    shares = totals**2 / (totals @ totals)
    unevenness = float(shares @ shares) - 1 / len(totals)
    freedom = min(len(totals) - 1, 2 / max(unevenness, 1e-300))
    factor = float(np.exp(min(_quantile(freedom) * np.sqrt(spread) / value, 700)))
    return value / factor, value * factor


def interval(
    metric: Metric, repeats: Sequence[Estimate], groups: np.ndarray | None
) -> tuple[float, float] | None:
    """The 95% interval of the mean of estimates on the same rows, one from each repeat.

    Repeats bring no new rows, so they do not narrow it. How much they differ shows the luck of training,
    which one repeat's rows cannot show, and that is added.
    """
    each = [group_totals(estimate.influence, groups) for estimate in repeats]
    if (units := len(each[0])) < 2:
        return None
    values = [estimate.value for estimate in repeats]
    value = float(np.mean(values))
    spread = float(np.mean([variance(totals) for totals in each]))
    if len(repeats) > 1:
        spread += float(np.var(values, ddof=1))
    if metric.scale == "proportion":
        return _wilson(value, spread, repeats[0].trials * units / len(repeats[0].influence), units)
    if metric.scale == "loss":
        return _on_log_scale(value, spread, each[0])
    least, most = _on_log_scale(1 - value, spread, each[0])
    return 1 - most, 1 - least


def assess(
    repeats: Sequence[Predictions],
    labels: np.ndarray | None,
    groups: np.ndarray | None = None,
    training_labels: np.ndarray | None = None,
    names: Iterable[str] | None = None,
    training_weights: np.ndarray | None = None,
) -> Json:
    """Each metric by name, with ``intervals`` and ``baseline``, as results.json holds them.

    ``repeats`` are predictions of the same rows: one, or one from each repeat of a cross-validation. The
    baseline comes from ``training_labels``, or else from the labels themselves.
    """
    first = repeats[0]
    assert labels is not None
    names = list(first.target.metrics if names is None else names)
    truth = first.truth(labels)
    if groups is not None and len(np.unique(groups)) == len(groups):
        groups = None  # spares each metric a sort
    results: Json = dict.fromkeys(names)
    intervals = {}
    for name in names:
        found = [
            estimate for predictions in repeats if (estimate := METRICS[name].estimate(predictions, truth))
        ]
        if found:
            results[name] = float(np.mean([estimate.value for estimate in found]))
            if bounds := interval(METRICS[name], found, groups):
                intervals[name] = list(bounds)
    if training_labels is None:
        constant = first.trivial(labels, first.weights)
    else:
        constant = first.trivial(training_labels, training_weights)
    baseline = scores(constant, labels, [name for name in names if results[name] is not None])
    results["intervals"] = intervals
    results["baseline"] = {name: value for name, value in baseline.items() if value is not None}
    return results
