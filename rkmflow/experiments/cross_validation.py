"""Repeated cross-validation in which every fold preprocesses, searches and fits for itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import folds_of
from rkmflow.experiments.explanations.importance import Importance, averaged, measure_importance
from rkmflow.experiments.recipe import Recipe
from rkmflow.experiments.scores.kinds import predict_all
from rkmflow.experiments.scores.predictions import Predictions
from rkmflow.experiments.training import fit_recipe
from rkmflow.runtime.progress import progress, trial_fits

VALIDATION_FOLDS = 5


@dataclass
class HeldOutRows:
    """Rows, and the predictions of models that had not seen them."""

    dataset: Dataset
    repeats: list[Predictions]
    """One for a single split; else one from each repeat."""
    columns: dict[str, np.ndarray]
    """More columns for predictions.csv: folds and reasons."""
    importance: Importance | None


def cv_splits(
    dataset: Dataset, folds: int, repeats: int, seed: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The repeat, and the positions of the training and test rows."""
    for repeat in range(repeats):
        for train, test in folds_of(dataset, folds, seed + repeat):
            yield repeat, train, test


def cross_validate(
    recipe: Recipe, dataset: Dataset, folds: int, repeats: int, importance: bool = False, reasons: int = 0
) -> HeldOutRows:
    """Predict each row once in each repeat. Importance and reasons come from the first repeat's models.

    The only row or group of a class is never held out, and so is not among the result's rows. Nor are
    the earliest rows, when folds go by time. No seed changes those folds, so they are not repeated.
    """
    if dataset.split_times is not None:
        repeats = 1
    tested: list[list[np.ndarray]] = [[] for _ in range(repeats)]
    predictions: list[list[Predictions]] = [[] for _ in range(repeats)]
    extras = []
    importances = []
    splits = list(cv_splits(dataset, folds, repeats, recipe.seed))
    for repeat, train_rows, test_rows in progress("cross-validating", splits):
        train = dataset.take(train_rows)
        test = dataset.take(test_rows)
        with trial_fits():
            prepared = fit_recipe(replace(recipe, always_score=False), train).prepared
        views = prepared.preprocessor.transform(test)
        tested[repeat].append(test_rows)
        predictions[repeat].append(predict_all(prepared.model, views))
        if repeat == 0:
            extras.append({"fold": np.full(len(test_rows), len(tested[0]))})
            if reasons:
                prepared.note_training_rows(train)
                extras[-1] |= prepared.reason_columns(views, reasons)
            if importance:
                importances.append(measure_importance(prepared, train, test, recipe.seed))

    # The rows that every repeat tested, and their places among each repeat's predictions.
    orders = [np.concatenate(rows) for rows in tested]
    scored = reduce(np.intersect1d, orders, orders[0])
    places = [np.intersect1d(order, scored, return_indices=True)[1] for order in orders]
    return HeldOutRows(
        dataset.take(scored),
        [parts[0].joined(parts).take(own) for parts, own in zip(predictions, places, strict=True)],
        {name: np.concatenate([extra[name] for extra in extras])[places[0]] for name in extras[0]},
        averaged(importances) if importances else None,
    )


def weighting(rows: Dataset) -> dict[str, np.ndarray]:
    """The keyword that gives one of scikit-learn's scorers these rows' weights, if they have any."""
    return {} if rows.weights is None else {"sample_weight": rows.weights}


def validation_score(recipe: Recipe, train: Dataset) -> float:
    """The mean of ``recipe.scoring`` over folds of the training rows, with no tuning. Higher is better."""
    from sklearn.metrics import check_scoring

    scores = []
    folds = folds_of(train, recipe.folds or VALIDATION_FOLDS, recipe.seed)
    for fitted_rows, test_rows in progress("validating", folds):
        with trial_fits():
            prepared = fit_recipe(replace(recipe, search="none"), train.take(fitted_rows)).prepared
        test = train.take(test_rows)
        scorer = check_scoring(prepared, recipe.scorer(train))
        scores.append(scorer(prepared, test, test.labels, **weighting(test)))
    return float(np.nanmean(scores))
