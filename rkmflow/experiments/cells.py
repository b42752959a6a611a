"""One cell of a comparison: a model tuned on the training rows of one split, and scored on the rest."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, recall_score

from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import split
from rkmflow.errors import ClusterError, RKMFlowError
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.labels import stratified_folds
from rkmflow.experiments.comparison_plan import Column, Method
from rkmflow.experiments.noise import flip_labels
from rkmflow.experiments.prepared import preprocessor_for
from rkmflow.runtime.progress import log
from rkmflow.search.candidates import spaces
from rkmflow.search.estimator import RKMSearchCV


@dataclass(frozen=True)
class Cell:
    dataset: str
    checksum: str
    column: Column
    method: Method
    seed: int
    noise: float

    @property
    def key(self) -> str:
        """Stands for all that decides the outcome, so that no stored cell outlives its data or settings."""
        column = {
            name: value for name, value in asdict(self.column).items() if name not in ("title", "ranked")
        }
        parts = [self.checksum, column, asdict(self.method), self.seed, self.noise]
        return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:32]

    def __str__(self) -> str:
        flipped = f", {100 * self.noise:g}% flipped" if self.noise else ""
        return f"{self.column.title} on {self.dataset} (seed {self.seed}{flipped})"


@dataclass(frozen=True)
class Outcome:
    scores: dict[str, float]
    """On the held-out rows, by metric."""
    best_fold_mean: float | None
    """The search's best mean over its folds. Being the best of many, it is optimistic."""
    params: dict[str, Any]
    seconds: float
    """For the search, the final fit and prediction."""
    converged: bool
    halved: bool
    surface: list[tuple[dict[str, Any], float]] | None = None


@dataclass(frozen=True)
class Failure:
    message: str


def attempt(dataset: Dataset, model: Classifier, cell: Cell) -> Outcome | Failure:
    """Whatever a plugin raises fails its own cell and no other."""
    try:
        return evaluate(dataset, model, cell)
    except ClusterError:
        raise
    except RKMFlowError as error:
        return Failure(str(error))
    except Exception as error:
        log.debug("%s failed", cell, exc_info=True)
        return Failure(f"{type(error).__name__}: {error}")


def evaluate(dataset: Dataset, model: Classifier, cell: Cell) -> Outcome:
    train, test = split(dataset, cell.method.test_size, cell.seed)
    assert train.labels is not None and test.labels is not None
    labels = flip_labels(train.labels, cell.noise, cell.seed) if cell.noise else train.labels
    preprocessor = preprocessor_for(model, train, cell.column.scaling, cell.seed)
    views, queries = preprocessor.transform(train), preprocessor.transform(test)

    start = time.perf_counter()
    if search := _search(model, cell, labels):
        model = search.fit(views, labels).best_estimator_
    else:
        model.fit(views, labels)
    predicted = model.predict(queries)
    return Outcome(
        seconds=time.perf_counter() - start,
        scores=_scores(test.labels, predicted),
        best_fold_mean=search.best_score_ if search else None,
        params=_plain(search.best_params_) if search else {},
        converged=bool(getattr(model, "converged_", True)),
        halved=bool(search and search.halving),
        surface=_surface(search.cv_results_) if search and cell.method.keep_surface else None,
    )


def _search(model: Classifier, cell: Cell, labels: np.ndarray) -> RKMSearchCV | None:
    column, method = cell.column, cell.method
    if (grid := column.search) == "none":
        return None
    if grid == "paper" and method.relative_sigma:
        [space] = spaces(model, "paper", column.params)
        grid = {"sigma_factor" if name == "sigma" else name: axis for name, axis in space.items()}
    halving = column.halving if isinstance(column.halving, bool) else len(labels) > column.halving
    codes = np.unique(labels, return_inverse=True)[1]
    return RKMSearchCV(
        model,
        grid,
        fixed=tuple(column.params),
        cv=method.folds and stratified_folds(codes, method.folds, cell.seed),
        scoring=method.scoring,
        halving=halving and grid != "auto",
        random_state=cell.seed,
    )


def _scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {
        "accuracy": float(np.mean(truth == predicted)),
        "balanced_accuracy": float(recall_score(truth, predicted, labels=np.unique(truth), average="macro")),
        "f1": float(f1_score(truth, predicted, average="macro")),
    }


def _surface(results: dict[str, Any]) -> list[tuple[dict[str, Any], float]]:
    return list(zip(_plain(list(results["params"])), map(float, results["mean_test_score"]), strict=True))


def _plain(value: Any) -> Any:
    """The value as it will be after being stored."""
    return json.loads(json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else repr(x)))
