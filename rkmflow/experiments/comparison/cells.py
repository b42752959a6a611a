"""One cell of a comparison: a model tuned on the training rows of one split, and scored on the rest."""

import copy
import hashlib
import json
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from dask.base import tokenize
from sklearn.base import is_classifier

from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import folds_of, split
from rkmflow.errors import BudgetError, ClusterError, RKMFlowError
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import Target
from rkmflow.experiments.comparison.contenders import Contender
from rkmflow.experiments.comparison.noise import flip_labels
from rkmflow.experiments.comparison.plan import Method
from rkmflow.experiments.cross_validation import weighting
from rkmflow.experiments.provenance import Json, json_ready
from rkmflow.experiments.recipe import Recipe
from rkmflow.experiments.scores.intervals import group_totals
from rkmflow.experiments.scores.kinds import predict_all
from rkmflow.experiments.scores.metrics import METRICS, scores
from rkmflow.experiments.scores.predictions import Predictions
from rkmflow.experiments.training import fit_recipe
from rkmflow.rows.blocks import Block
from rkmflow.runtime.progress import log
from rkmflow.search.candidates import spaces
from rkmflow.search.scoring import Scoring

EDITION = 4
"""Raise it when the same settings come to mean another split, search or model: no stored cell outlives it."""
MOST_UNITS = 1000
"""Test rows or groups are pooled into at most so many independent units, whose influences are stored."""
_OF_RANKING = ("auc", "average_precision", "log_loss", "brier")


@dataclass(frozen=True)
class Cell:
    dataset: str
    fingerprint: str
    """Of the data and of its groups."""
    contender: Contender
    method: Method
    seed: int
    noise: float
    fold: int | None = None
    """From 1, under cross-validation."""

    @property
    def key(self) -> str:
        """A hash of all that decides the outcome, so that no stored cell outlives its data or settings."""
        model = [
            getattr(self.contender, name) for name in ("model", "params", "search", "halving", "scaling")
        ]
        parts = [EDITION, self.fingerprint, model, asdict(self.method), self.seed, self.noise, self.fold]
        return hashlib.sha256(json.dumps(parts, sort_keys=True, default=tokenize).encode()).hexdigest()[:32]

    def __str__(self) -> str:
        fold = f", fold {self.fold}" if self.fold else ""
        flipped = f", {100 * self.noise:g}% flipped" if self.noise else ""
        return f"{self.contender.title} on {self.dataset} (seed {self.seed}{fold}{flipped})"


@dataclass(frozen=True)
class CellScores:
    scores: dict[str, float]
    """On the held-out rows, by metric. One that is not defined there is left out."""
    n_train: int
    n_test: int
    seconds: float
    """For the search, the final fit and prediction."""
    baseline: float | None = None
    """By the comparison's metric."""
    influences: list[float] = field(default_factory=list)
    """Of each independent unit of the test rows on that metric, if it is one of ours."""
    trials: float = 0.0
    """How many of those units the metric rests on."""
    converged: bool = True
    halved: bool = False
    params: Json = field(default_factory=dict)
    """What the search chose."""
    best_fold_mean: float | None = None
    """The search's best mean over its folds. Being the best of many, it is optimistic."""
    search: Json | None = None
    """Its ``scoring``, and the numbers of ``candidates``, ``folds`` and ``rows``."""
    surface: list[Json] | None = None


@dataclass(frozen=True)
class Failure:
    message: str
    over_budget: bool = False


def attempt(dataset: Dataset, model: Model, cell: Cell) -> CellScores | Failure:
    """A cell's scores, or its failure. Whatever a plugin raises fails its own cell and no other."""
    try:
        return _evaluate(dataset, model, cell)
    except ClusterError:
        raise
    except RKMFlowError as error:
        return Failure(str(error), isinstance(error, BudgetError))
    except Exception as error:
        log.debug("%s failed", cell, exc_info=True)
        return Failure(f"{type(error).__name__}: {error}")


def _evaluate(dataset: Dataset, model: Model, cell: Cell) -> CellScores:
    train, test = _parts(dataset, cell)
    recipe = _recipe(model, cell, train)
    trained = fit_recipe(recipe, train)
    model = trained.prepared.model
    queries = trained.prepared.preprocessor.transform(test)
    start = time.perf_counter()
    predictions = predict_all(model, queries).weighted(test.weights)
    seconds = time.perf_counter() - start + trained.seconds.get("search", 0) + trained.seconds["fit"]

    metric = cell.method.metric
    found = _scored(predictions, metric, train, test)
    if metric not in METRICS:
        found["scores"][metric], found["baseline"] = _by_scorer(metric, model, queries, train, test)
    if search := trained.search:
        found |= {
            "halved": recipe.halving,
            "params": search["best_params"],
            "best_fold_mean": search["best_score"],
            "search": {name: search[name] for name in ("scoring", "folds", "rows")}
            | {"candidates": len(search["candidates"])},
            "surface": search["candidates"] if cell.method.keep_surface else None,
        }
    found["converged"] = bool(getattr(model, "converged_", True))
    return CellScores(n_train=train.n_rows, n_test=test.n_rows, seconds=seconds, **json_ready(found))


def _parts(dataset: Dataset, cell: Cell) -> tuple[Dataset, Dataset]:
    if cell.fold and cell.method.cv_folds:
        train, test = map(dataset.take, folds_of(dataset, cell.method.cv_folds, cell.seed)[cell.fold - 1])
    else:
        train, test = split(dataset, cell.method.test_size, cell.seed)
    if cell.noise:
        train = copy.copy(train)
        train.labels = flip_labels(np.asarray(train.labels), cell.noise, cell.seed)
    return train, test


def _recipe(model: Model, cell: Cell, train: Dataset) -> Recipe:
    contender = cell.contender
    method = cell.method
    search = contender.search
    halving = contender.halving
    if search == "paper" and method.relative_sigma:
        [space] = spaces(model, "paper", contender.params)
        search = {"sigma_factor" if name == "sigma" else name: axis for name, axis in space.items()}
    if _needs_probabilities(method.scoring):
        model.set_params(probability=True)
    if not isinstance(halving, bool):
        halving = train.n_rows > halving
    return Recipe(
        model,
        search,
        fixed=tuple(contender.params),
        folds=method.folds,
        scoring=method.scoring or _aim(method.metric, train),
        halving=halving and search not in ("auto", "grid"),
        scaling=contender.scaling,
        seed=cell.seed,
        final=_calibration_for(method.metric, train),
        always_score=method.best_fold_mean,
    )


def _calibration_for(metric: str, train: Dataset) -> dict[str, Any]:
    """The final fit's calibration. With over two classes, rows are ranked by probability, as in a run."""
    if _needs_probabilities(metric):
        return {"probability": True}
    return {"probability": "auto"} if metric in _OF_RANKING and _n_classes(train) > 2 else {}


def _n_classes(train: Dataset) -> int:
    """The number of classes, or 0 for another kind of target."""
    return len(train.classes()) if train.has_classes else 0


def _needs_probabilities(metric: str | None) -> bool:
    if metric in METRICS:
        return METRICS[metric].needs_probabilities
    return metric is not None and Scoring(metric, weighted=False).needs_probabilities


def _aim(metric: str, train: Dataset) -> str | None:
    """The scorer for the search: the nearest to the metric that needs no candidate to be calibrated."""
    if metric in _OF_RANKING or _needs_probabilities(metric):
        return "roc_auc" if _n_classes(train) == 2 else None
    if metric == Target.named(train.target).metrics[0]:
        return None
    return METRICS[metric].scorer if metric in METRICS else metric


def _scored(predictions: Predictions, metric: str, train: Dataset, test: Dataset) -> dict[str, Any]:
    found = scores(predictions, test.labels, Target.named(train.target).metrics)
    scored: dict[str, Any] = {"scores": {name: value for name, value in found.items() if value is not None}}
    if metric in METRICS and (
        estimate := METRICS[metric].estimate(predictions, predictions.truth(test.labels))
    ):
        units = group_totals(estimate.influence, test.groups)
        scored |= {
            "baseline": scores(
                predictions.trivial(np.asarray(train.labels), train.weights), test.labels, [metric]
            )[metric],
            "influences": np.bincount(np.arange(len(units)) % MOST_UNITS, units),
            "trials": estimate.trials * len(units) / test.n_rows,
        }
    return scored


def _by_scorer(name: str, model: Model, queries: Block, train: Dataset, test: Dataset) -> tuple[float, float]:
    """The model's and the trivial baseline's scores, by one of scikit-learn's scorers."""
    from sklearn.dummy import DummyClassifier, DummyRegressor
    from sklearn.metrics import get_scorer

    constant = DummyClassifier() if is_classifier(model) else DummyRegressor()
    constant.fit(np.zeros((train.n_rows, 1)), train.labels, train.weights)
    scorer = get_scorer(name)
    baseline = scorer(constant, np.zeros((test.n_rows, 1)), test.labels, **weighting(test))
    return scorer(model, queries, test.labels, **weighting(test)), baseline
