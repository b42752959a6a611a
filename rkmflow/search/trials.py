"""Scoring candidates, by whichever way is quickest, and keeping the scores."""

from functools import cached_property
from typing import Any

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model
from rkmflow.rows.blocks import Block
from rkmflow.rows.folds import Fold
from rkmflow.runtime.progress import progress
from rkmflow.search import fast
from rkmflow.search.candidates import Params, representatives, with_params
from rkmflow.search.fast import is_just_its_systems
from rkmflow.search.folds import Unscorable, comparable_folds
from rkmflow.search.refit import Refits
from rkmflow.search.scoring import Scoring

UNDEFINED = "the metric is undefined on these folds."


def _has_negatives(block: Block) -> list[bool]:
    return [view.min() < 0 for view in block]


class Trials:
    """Candidates scored on one set of folds. ``scores`` has shape (candidates, folds, metrics)."""

    def __init__(self, model: Model, data: TrainingData, folds: list[Fold], scoring: Scoring) -> None:
        self.model = model
        self.data = data
        self.folds = folds
        self.scoring = scoring
        self.params: list[Params] = []
        self.models: list[Model] = []
        self.scores = np.empty((0, len(folds), len(scoring.scorers)))
        self.n_ruled_out = 0
        """How many more candidates were tried, and did too badly on another fold to be scored here."""
        self.error: InputError | None = None
        self._counts = np.ones(self.scores.shape[1:], bool)
        """Which folds count towards each metric."""
        if any(scoring.needs_every_class):
            self._counts[:, scoring.needs_every_class] = comparable_folds(data.labels, folds)[:, None]
        self._scored_folds = np.flatnonzero(self._counts.any(axis=1))

    @property
    def n_tried(self) -> int:
        return len(self.params) + self.n_ruled_out

    @cached_property
    def _fast_path(self) -> fast.FastPath:
        return fast.FastPath(self.data, [self.folds[f] for f in self._scored_folds], self.scoring)

    def _route(self, exact: bool) -> fast.FastPath | Refits:
        """The quickest way to score candidates. They are ``exact`` if each is just its systems' solution."""
        if exact and not self.scoring.needs_model and len(self.data) <= fast.most_rows(self.data):
            return self._fast_path
        return Refits(self.data, [self.folds[f] for f in self._scored_folds], self.scoring)

    @cached_property
    def _signed_views(self) -> np.ndarray:
        """Which views hold a negative value."""
        return np.any(list(self.data.map_blocks(_has_negatives)), axis=0)

    def _suits_the_rows(self, model: Model) -> bool:
        """Whether a candidate takes these rows, which were checked only for the model as it was given."""
        try:
            nonnegative = np.array(model.nonnegative_views(len(self.data.widths)))
            if nonnegative.any() and (refused := nonnegative & self._signed_views).any():
                raise InputError(
                    f"view {refused.argmax() + 1} has negative values, which its kernel refuses."
                )
        except InputError as error:
            self.error = self.error or error
            return False
        return True

    def add(self, params: list[Params]) -> None:
        """Score more candidates."""
        models = [with_params(self.model, own) for own in params]
        exact = all(is_just_its_systems(model, self.data) for model in models)
        # Candidates that rank the rows alike share the scores of the first of them.
        alike = representatives(models, params) if exact and self.scoring.ranks_only else range(len(models))
        scores = np.full((len(models), *self.scores.shape[1:]), np.nan)
        if distinct := [m for m in sorted(set(alike)) if self._suits_the_rows(models[m])]:
            route = self._route(exact)
            results = route.scores([models[m] for m in distinct])
            for m, f, result in progress("searching", results, len(distinct) * len(route.folds)):
                if isinstance(result, InputError):
                    self.error = self.error or result
                else:
                    scores[distinct[m], self._scored_folds[f]] = result
        self.params, self.models = self.params + params, self.models + models
        self.scores = np.concatenate([self.scores, np.where(self._counts, scores[alike], np.nan)])

    def merit(self, metric: int) -> np.ndarray:
        """Mean scores, rounded so that ties are seen. A candidate that failed on a fold has -inf."""
        scores = self.scores[:, :, metric]
        # A fold on which nothing can be scored, such as AUC with one class, says nothing about any candidate.
        scores = scores[:, ~np.isnan(scores).all(axis=0)]
        if not scores.size or np.isnan(means := scores.mean(axis=1)).all():
            kind, reason = (InputError, self.error) if self.error else (Unscorable, UNDEFINED)
            raise kind(f"No candidate of the search could be scored: {reason}")
        return np.where(np.isnan(means), -np.inf, means.round(12))

    def order(self, merit: np.ndarray) -> list[int]:
        """Candidates from best to worst. Among equals the smoother model comes first."""
        return sorted(range(len(merit)), key=lambda m: (merit[m], self.models[m].smoothness()), reverse=True)

    def best(self, metric: int) -> int:
        return self.order(self.merit(metric))[0]

    def results(self) -> dict[str, Any]:
        """The scores, in the form of scikit-learn's ``cv_results_``."""
        table: dict[str, Any] = {"params": self.params}
        for name in dict.fromkeys(name for own in self.params for name in own):
            values = np.fromiter((own.get(name) for own in self.params), object, len(self.params))
            table[f"param_{name}"] = np.ma.MaskedArray(values, [name not in own for own in self.params])
        for metric, name in enumerate(self.scoring.scorers):
            scores = self.scores[:, :, metric]
            merit = self.merit(metric)
            table |= {f"split{f}_test_{name}": scores[:, f] for f in range(len(self.folds))}
            scored = scores[:, ~np.isnan(scores).all(axis=0)]
            table[f"mean_test_{name}"] = scored.mean(axis=1)
            table[f"std_test_{name}"] = scored.std(axis=1)
            table[f"rank_test_{name}"] = (1 + np.searchsorted(np.sort(-merit), -merit)).astype(np.int32)
        return table
