"""How often compare's intervals hold the truth, and how often its paired test finds a difference that is not
there, on generated data. The truth is a method's mean accuracy over fresh training sets of the same size.

The models are a few lines of NumPy, so that thousands of comparisons take minutes.
"""

import argparse
from collections.abc import Callable

import numpy as np
from scipy import stats

from rkmflow.experiments.comparison.overlapping_splits import mean_interval, paired_test
from rkmflow.experiments.scores.estimates import mean
from rkmflow.experiments.scores.metrics import METRICS
from rkmflow.rows.folds import hold_out, make_folds

Learner = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
ACCURACY = METRICS["accuracy"]
WIDTH = 5
"""Of each of two views, which are equally informative. One model for each view makes the null hypothesis."""


def least_squares(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    coefficients = np.linalg.lstsq(np.c_[X, np.ones(len(X))], y - 0.5)[0]
    return (queries @ coefficients[:-1] + coefficients[-1] > 0).astype(int)


def nearest_neighbour(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return y[(np.sum(X**2, axis=1) - 2 * queries @ X.T).argmin(axis=1)]


def draw(n: int, gap: float, random: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
    y = random.integers(0, 2, n)
    return [random.normal(size=(n, WIDTH)) + gap * y[:, None] for _ in range(2)], y


def splits_of(y: np.ndarray, protocol: str, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    if protocol == "cv":
        return [fold for repeat in range(3) for fold in make_folds(y, 5, seed + repeat)]
    masks = (hold_out(y, 0.3, seed + split) for split in range(3))
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def truth(learner: Learner, n_train: int, gap: float, random: np.random.Generator) -> float:
    scores = []
    for _ in range(500):
        [X, _], y = draw(n_train + 500, gap, random)
        scores.append(np.mean(learner(X[:n_train], y[:n_train], X[n_train:]) == y[n_train:]))
    return float(np.mean(scores))


def simulate(learner: Learner, n: int, gap: float, protocol: str, trials: int) -> tuple[float, float, float]:
    """The intervals' coverage, and how often the corrected and the ordinary t-test reject at 5%."""
    random, share = np.random.default_rng(0), 0.2 if protocol == "cv" else 0.3
    expected, outcomes = truth(learner, round(n * (1 - share)), gap, random), []
    for trial in range(trials):
        views, y = draw(n, gap, random)
        first, second = (
            [
                mean(learner(X[train], y[train], X[test]) == y[test])
                for train, test in splits_of(y, protocol, 3 * trial)
            ]
            for X in views
        )
        low, high = mean_interval(ACCURACY, first, share)
        corrected = paired_test(first, second, share).p
        ours, theirs = (np.array([split.value for split in splits]) for splits in (first, second))
        ordinary = stats.ttest_rel(ours, theirs).pvalue if np.ptp(ours - theirs) > 1e-9 else 1.0
        outcomes.append((low <= expected <= high, corrected < 0.05, ordinary < 0.05))
    return tuple(np.mean(outcomes, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    print("protocol  model              rows   gap  covered  corrected test  ordinary test")
    for protocol in ("holdout", "cv"):
        for learner in (least_squares, nearest_neighbour):
            for n, gap in ((60, 0.6), (300, 0.6), (300, 1.8)):
                covered, corrected, ordinary = simulate(learner, n, gap, protocol, trials)
                print(
                    f"{protocol:9} {learner.__name__:18} {n:4} {gap:5} {covered:8.1%} {corrected:15.1%} "
                    f"{ordinary:14.1%}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
