"""Scoring candidates, by whichever way is quickest, and keeping the scores."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from rkmflow.errors import InputError
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.training import TrainingData
from rkmflow.runtime.progress import progress
from rkmflow.search import fast
from rkmflow.search.candidates import Params, representatives, with_params
from rkmflow.search.folds import Fold
from rkmflow.search.refit import Refits
from rkmflow.search.scoring import Scoring


class Trials:
    """Candidates scored on one set of folds. ``scores`` has shape (candidates, folds, metrics)."""

    def __init__(self, model: Classifier, data: TrainingData, folds: list[Fold], scoring: Scoring) -> None:
        self.model, self.data, self.folds, self.scoring = model, data, folds, scoring
        self.params: list[Params] = []
        self.models: list[Classifier] = []
        self.scores = np.empty((0, len(folds), len(scoring.scorers)))
        self.error: InputError | None = None
        self._fast: fast.FastPath | None = None

    def _route(self, models: list[Classifier]) -> fast.FastPath | Refits:
        quick = not self.scoring.needs_model and len(self.data) <= fast.most_rows(self.data)
        one_of_each = {(type(model), getattr(model, "solver", None)): model for model in models}
        if quick and all(map(fast.applies_to, one_of_each.values())):
            self._fast = self._fast or fast.FastPath(self.data, self.folds, self.scoring)
            return self._fast
        return Refits(self.data, self.folds, self.scoring)

    def add(self, params: list[Params]) -> None:
        models = [with_params(self.model, own) for own in params]
        standing_for = representatives(models, params) if self.scoring.ranks_only else range(len(models))
        distinct, places = np.unique(standing_for, return_inverse=True)
        scores = np.full((len(distinct), *self.scores.shape[1:]), np.nan)
        results = self._route(models).scores([models[m] for m in distinct])
        for m, f, result in progress("searching", results, len(distinct) * len(self.folds)):
            if isinstance(result, InputError):
                self.error = self.error or result
            else:
                scores[m, f] = result
        self.params, self.models = self.params + params, self.models + models
        self.scores = np.concatenate([self.scores, scores[places]])

    def merit(self, metric: int) -> np.ndarray:
        """Mean scores, rounded so that ties are seen. A candidate that failed on a fold has -inf."""
        scores = self.scores[:, :, metric]
        # A fold on which nothing can be scored, such as AUC with one class, says nothing about any candidate.
        scores = scores[:, ~np.isnan(scores).all(axis=0)]
        if not scores.size or np.isnan(means := scores.mean(axis=1)).all():
            reason = self.error or "the metric is undefined on these folds"
            raise InputError(f"No candidate of the search could be scored: {reason}")
        return np.where(np.isnan(means), -np.inf, means.round(12))

    def order(self, merit: np.ndarray) -> list[int]:
        """Candidates from best to worst. Among equals the smoother model comes first."""
        return sorted(range(len(merit)), key=lambda m: (merit[m], self.models[m].smoothness()), reverse=True)

    def best(self, metric: int) -> int:
        return self.order(self.merit(metric))[0]

    def results(self) -> dict[str, Any]:
        """In the form of scikit-learn's ``cv_results_``."""
        table: dict[str, Any] = {"params": self.params}
        for name in dict.fromkeys(name for own in self.params for name in own):
            values = np.fromiter((own.get(name) for own in self.params), object, len(self.params))
            table[f"param_{name}"] = np.ma.MaskedArray(values, [name not in own for own in self.params])
        for metric, name in enumerate(self.scoring.scorers):
            scores, merit = self.scores[:, :, metric], self.merit(metric)
            table |= {f"split{f}_test_{name}": scores[:, f] for f in range(len(self.folds))}
            scored = scores[:, ~np.isnan(scores).all(axis=0)]
            table[f"mean_test_{name}"], table[f"std_test_{name}"] = scored.mean(axis=1), scored.std(axis=1)
            table[f"rank_test_{name}"] = rankdata(-merit, method="min").astype(np.int32)
        return table
