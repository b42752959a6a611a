"""Which candidates are scored, and on how many rows."""

from math import ceil, log2

from rkmflow.estimator.base import Classifier
from rkmflow.estimator.bordered import BorderedClassifier
from rkmflow.estimator.labels import stratified_folds
from rkmflow.estimator.space import Ladder, Space
from rkmflow.estimator.training import TrainingData
from rkmflow.search import fast
from rkmflow.search.candidates import Params, points, with_params
from rkmflow.search.folds import Fold, restricted, stratified_sample
from rkmflow.search.scoring import Scoring
from rkmflow.search.trials import Trials

FULL_ROWS = 2000
"""Up to here ``auto`` searches on all the rows."""


def _sample_size(model: Classifier, data: TrainingData) -> int:
    n = len(data)
    if not isinstance(model, BorderedClassifier):
        return min(n, FULL_ROWS)
    # The search grows with the cube of its rows and a fit with their square: this keeps it under two fits.
    size = max(FULL_ROWS, int(3 * n ** (2 / 3)))
    return min(n, size, model.n_centres if model.solver == "nystrom" else n, max(fast.most_rows(data), 200))


def auto_trials(
    model: Classifier, data: TrainingData, folds: list[Fold] | None, scoring: Scoring, seed: int
) -> Trials:
    """Where ``auto`` scores its candidates. Without the user's folds, their number suits the rows."""
    size, n = _sample_size(model, data), len(data)
    if isinstance(model, BorderedClassifier) and model.solver == "nystrom":
        if model.n_centres < min(n, 500):
            size = min(n, 4 * FULL_ROWS)  # few centres make a model of their own, so it is refitted
        else:
            model = with_params(model, {"solver": "auto"})  # with a centre per row, Nystrom is exact
    if size < n:
        rows = stratified_sample(data.labels, size, seed)
        data, folds = data.subset(rows), folds and restricted(folds, rows)
    if folds is None:
        # Small data gives noisy scores, and more folds cost it little.
        repeats = min(5, max(1, 1800 // size)) if fast.applies_to(model) else 1
        count = 3 if size > 1400 else 5
        folds = [fold for r in range(repeats) for fold in stratified_folds(data.labels, count, seed + r)]
    return Trials(model, data, folds, scoring)


def climb(trials: Trials, start: Space, metric: int) -> None:
    """Score the space, and lengthen each ladder for as long as the best point is strictly at its end."""
    space, seen = start, set[str]()
    while new := [point for point in points(space) if repr(point) not in seen]:
        seen.update(map(repr, new))
        trials.add(new)
        merit = trials.merit(metric)
        best = [own for own, value in zip(trials.params, merit, strict=True) if value == merit.max()]
        space = dict(space)
        for name, axis in space.items():
            origin, at = start[name], {repr(own[name]) for own in best}
            if isinstance(axis, Ladder) and isinstance(origin, Ladder) and len(at) == 1:
                space[name] = axis.extended(best[0][name], origin)


def halve(
    model: Classifier,
    params: list[Params],
    data: TrainingData,
    folds: list[Fold],
    scoring: Scoring,
    metric: int,
    seed: int,
) -> Trials:
    """Successive halving: each round doubles the rows and keeps the best quarter, so rounds cost alike."""
    rounds = max(0, min(int(log2(len(data) / 150)), ceil(log2(len(params)) / 2) - 1))
    for remaining in range(rounds, 0, -1):
        rows = stratified_sample(data.labels, len(data) >> remaining, seed)
        trials = Trials(model, data.subset(rows), restricted(folds, rows), scoring)
        trials.add(params)
        params = [params[m] for m in sorted(trials.order(trials.merit(metric))[: max(2, len(params) // 4)])]
    trials = Trials(model, data, folds, scoring)
    trials.add(params)
    return trials
