"""The report of a run: the answer first, and how it was reached further down."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.kinds import KINDS
from rkmflow.experiments.scores.metrics import METRICS
from rkmflow.report.effect_charts import effect_charts
from rkmflow.report.fit_details import convergence, search_map
from rkmflow.report.page import render
from rkmflow.report.prediction_charts import BY_TASK, prediction_charts

MOST_CLASSES = 20
"""With more, the page lists the commonest mistakes in place of the confusion matrix."""
_BASELINES = {kind.target.task: kind.target.baseline for kind in KINDS.values()}


class Score(NamedTuple):
    metric: str
    value: float
    interval: list[float] | None
    baseline: float | None

    @property
    def beats_baseline(self) -> bool | None:
        """Whether the whole interval lies on the better side of the baseline. None if either is unknown."""
        if self.interval is None or None in self.interval or self.baseline is None:
            return None
        low, high = self.interval
        return low > self.baseline if METRICS[self.metric].higher_is_better else high < self.baseline


def training_page(results: Json, predictions: Mapping[str, ArrayLike] | None = None) -> str:
    """One HTML page, from the contents of a run's results.json and the columns of its predictions.csv."""
    return render(
        "training",
        **_scored_part(results, predictions or {}),
        effects=effect_charts(results.get("effects") or []),
        convergence=convergence(results.get("solves") or []),
        heat=search_map((results.get("search") or {}).get("candidates") or []),
    )


def prediction_page(results: Json, predictions: Mapping[str, ArrayLike]) -> str:
    """The page of ``task=predict``: any drift, and the scores of the rows that have labels and are new."""
    if "trained_on" in predictions:
        new = ~np.asarray(predictions["trained_on"])
        predictions = {name: np.asarray(column)[new] for name, column in predictions.items()}
    return render("prediction", **_scored_part(results, predictions if "metric" in results else {}))


def _scored_part(results: Json, predictions: Mapping[str, ArrayLike]) -> Json:
    columns = {name: np.asarray(own) for name, own in predictions.items()}
    intervals = results.get("intervals") or {}
    baseline = results.get("baseline") or {}
    scores = {
        name: Score(name, results[name], intervals.get(name), baseline.get(name))
        for name in METRICS
        if results.get(name) is not None
    }
    return {
        "run": results,
        "scores": scores,
        "headline": scores.get(results.get("metric", "")) or next(iter(scores.values()), None),
        "mistakes": _commonest_mistakes(results),
        "plots": prediction_charts(results, columns),
        "plots_heading": BY_TASK[results["task"]].heading,
        "trivial": _BASELINES.get(results["task"]),
    }


def _commonest_mistakes(results: Json) -> list[tuple[object, object, int]] | None:
    """The true class, the predicted class and the number of rows. None where the matrix can be shown."""
    classes = results.get("classes") or []
    if len(classes) <= MOST_CLASSES or not results.get("confusion_matrix"):
        return None
    wrong = np.array(results["confusion_matrix"])
    np.fill_diagonal(wrong, 0)
    places = sorted(zip(*np.nonzero(wrong), strict=True), key=lambda place: -wrong[place])
    return [(classes[i], classes[j], int(wrong[i, j])) for i, j in places[:MOST_CLASSES]]
