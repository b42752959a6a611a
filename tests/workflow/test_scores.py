"""The metrics against scikit-learn's, and their intervals against a known truth."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from rkmflow import InputError
from rkmflow.experiments.scores.classes import ClassPredictions
from rkmflow.experiments.scores.intervals import assess
from rkmflow.experiments.scores.metrics import METRICS, scores
from rkmflow.experiments.scores.numbers import NumberPredictions


def classified(count, n_classes, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(n_classes, size=count)
    values = (random.normal(size=(count, n_classes)) + np.eye(n_classes)[truth]).round(1)  # with ties
    decisions = values if n_classes > 2 else values[:, 1] - values[:, 0]
    positive = 0 if n_classes == 2 else None
    return ClassPredictions(
        values.argmax(1), np.arange(n_classes), decisions, softmax(values, 1), positive
    ), truth


def references(said, truth):
    """Each metric as a function of the rows' weights."""
    if isinstance(said, NumberPredictions):
        pair = truth, said.predicted
        return {
            "r2": partial(metrics.r2_score, *pair),
            "rmse": partial(metrics.root_mean_squared_error, *pair),
            "mae": partial(metrics.mean_absolute_error, *pair),
        }
    pair, two = (truth, said.predicted), len(said.classes) == 2
    which = {"pos_label": 0} if two else {"average": "macro"}
    ranked = (truth == 0, -said.decisions) if two else (np.eye(len(said.classes))[truth], said.probabilities)
    found = {
        "accuracy": partial(metrics.accuracy_score, *pair),
        "balanced_accuracy": partial(metrics.balanced_accuracy_score, *pair),
        "f1": partial(metrics.f1_score, *pair, average="macro"),
        "auc": partial(metrics.roc_auc_score, *ranked),
        "precision": partial(metrics.precision_score, *pair, **which),
        "recall": partial(metrics.recall_score, *pair, **which),
        "average_precision": partial(metrics.average_precision_score, *ranked),
        "log_loss": partial(metrics.log_loss, truth, said.probabilities),
        "brier": partial(metrics.brier_score_loss, truth, said.probabilities),
    }
    return found | ({"f1_positive": partial(metrics.f1_score, *pair, **which)} if two else {})


def regressed(shape):
    random = np.random.default_rng(0)
    truth = random.normal(size=shape) * 3 + 5
    return NumberPredictions(truth + random.normal(size=shape)), truth


@pytest.mark.parametrize(
    "case",
    [classified(60, 2), classified(60, 4), regressed(40), regressed((40, 3))],
    ids=["2", "4", "y", "ys"],
)
def test_values_and_influences_are_scikit_learns(case):
    said, truth = case
    direction = np.random.default_rng(1).normal(size=len(truth))
    for name, reference in references(said, truth).items():
        estimate = METRICS[name].estimate(said, truth)
        assert estimate.value == pytest.approx(reference()), name
        slope = (reference(sample_weight=1 + 1e-6 * direction) - estimate.value) / 1e-6
        assert estimate.influence @ direction == pytest.approx(slope, abs=1e-5), name


def test_what_is_not_defined_is_none_and_an_unknown_class_is_named():
    said, truth = classified(20, 2)
    assert scores(said, np.ones(20, int))["auc"] is None
    with pytest.raises(InputError, match="training lacks: 9"):
        scores(said, np.where(truth == 0, 9, truth))


def test_the_baseline_is_the_training_rows_commonest_class_or_mean():
    said, truth = classified(50, 3)
    baseline = assess([said], truth, training_labels=np.array([0, 1, 2, 2]))["baseline"]
    assert baseline["accuracy"] == np.mean(truth == 2) and baseline["auc"] == 0.5
    said, truth = regressed(30)
    baseline = assess([said], truth, training_labels=np.array([1.0, 3.0]))["baseline"]
    assert baseline["mae"] == pytest.approx(np.abs(truth - 2).mean())


def draw(random, target, n_groups, size):
    """A group's rows share their label and most of their error."""
    groups = np.repeat(np.arange(n_groups), size)
    noise = 0.9 * random.normal(size=n_groups)[groups] + 0.44 * random.normal(size=len(groups))
    if target == "numbers":
        truth = 2 * random.normal(size=n_groups)[groups]
        return NumberPredictions(truth + noise), truth, groups
    truth = (random.random(n_groups) < 0.3).astype(int)[groups]
    odds = 2 * (2 * truth - 1 + noise) - 0.85
    table = np.column_stack([expit(-odds), expit(odds)])
    return ClassPredictions((odds > 0).astype(int), np.arange(2), odds, table, 1), truth, groups


@pytest.mark.parametrize(
    ("target", "n_groups", "size"), [("classes", 150, 1), ("classes", 60, 8), ("numbers", 40, 5)]
)
def test_intervals_hold_the_true_score_95_times_in_100(target, n_groups, size):
    random = np.random.default_rng(0)
    true = scores(*draw(random, target, 200_000, 1)[:2])
    names = [name for name in true if true[name] is not None]
    held, by_row = dict.fromkeys(names, 0), 0
    for _ in range(trials := 250):
        said, truth, groups = draw(random, target, n_groups, size)
        for name, (low, high) in assess([said], truth, groups)["intervals"].items():
            held[name] += low <= true[name] <= high
        low, high = assess([said], truth, names=names[:1])["intervals"][names[0]]
        by_row += low <= true[names[0]] <= high
    for name in names:
        assert 0.91 <= held[name] / trials <= 0.99, name
    assert (by_row / trials < 0.8) == (size > 1)


def test_a_perfect_score_is_not_certain_and_groups_say_how_uncertain():
    truth = np.arange(120) % 2
    said = ClassPredictions(truth, np.arange(2), truth - 0.5, positive=1)
    by_row = assess([said], truth)["intervals"]
    by_group = assess([said], truth, np.arange(120) % 10)["intervals"]
    assert by_row["accuracy"] == pytest.approx([0.968, 1], abs=1e-3) and by_group["accuracy"][0] < 0.75
    assert assess([said], truth, np.zeros(120))["intervals"] == {}
