"""The last round of ``auto`` on large data: a sample's best point against a few rivals, on more rows.

More rows support a narrower kernel and less regularisation than a sample does, and a sample's scores are
noisy enough that its best point can be worse than the untuned model.
"""

from functools import reduce

import numpy as np

from rkmflow.estimator.base import Classifier
from rkmflow.estimator.bordered import BorderedClassifier
from rkmflow.estimator.labels import stratified_folds
from rkmflow.estimator.training import TrainingData
from rkmflow.search.candidates import Params, describe
from rkmflow.search.folds import Fold, restricted, stratified_sample
from rkmflow.search.trials import Trials

MOST_ROWS = 40_000
"""Bounds the wait for the plan of a long fit."""
ROUGHER = {"sigma_factor": 2**-0.5, "lam": 0.1, "eta": 0.1}


def _rivals(model: Classifier, best: Params) -> list[Params]:
    untuned = {name: value for name, value in model.get_params().items() if name in best}
    rougher = [best | {name: best[name] * factor} for name, factor in ROUGHER.items() if name in best]
    return list({describe(sorted(point.items())): point for point in (best, untuned, *rougher)}.values())


def _one_split(folds: list[Fold], held_out: int) -> Fold:
    """The last folds as one. It trains only on rows that all of them train on, so groups stay apart."""
    enough = np.searchsorted(np.cumsum([len(test) for _, test in reversed(folds)]), held_out) + 1
    trains, tests = zip(*folds[-enough:], strict=True)
    return reduce(np.intersect1d, trains), np.unique(np.concatenate(tests))


def play_off(
    model: Classifier, sample: Trials, data: TrainingData, folds: list[Fold] | None, metric: int, seed: int
) -> Trials | None:
    """None where it would know little more than the sample."""
    if not isinstance(model, BorderedClassifier) or len(data) < 2 * len(sample.data):
        return None
    train, test = _one_split(folds or stratified_folds(data.labels, 3, seed), len(data) // 5)
    rows = stratified_sample(data.labels, MOST_ROWS, seed)
    rivals = _rivals(model, sample.params[sample.best(metric)])
    if len(rivals) == 1 or np.isin(train, rows).sum() < len(sample.data) or not np.isin(test, rows).any():
        return None
    data = data.subset(rows) if len(rows) < len(data) else data
    trials = Trials(model, data, restricted([(train, test)], rows), sample.scoring)
    trials.add(rivals)
    # A metric can be undefined on one split, as AUC is when the held-out groups are all of one class.
    return None if np.isnan(trials.scores).all(axis=(0, 1)).any() else trials
