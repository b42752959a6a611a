"""A second score, on the latest rows, for a table that has dates and was split at random."""

from dataclasses import replace

from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import latest_split
from rkmflow.experiments.cross_validation import HeldOutRows
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.recipe import Recipe
from rkmflow.experiments.scores.kinds import predict_all
from rkmflow.experiments.scores.metrics import METRICS
from rkmflow.experiments.training import fit_recipe
from rkmflow.runtime.progress import trial_fits
from rkmflow.workflow.results import assess_rows


def latest_results(recipe: Recipe, dataset: Dataset, test_size: float, headline: Json) -> Json:
    """The scores of the same recipe, trained on the earlier rows. ``headline`` holds the random split's."""
    past, future = latest_split(dataset, test_size)
    with trial_fits():
        prepared = fit_recipe(replace(recipe, always_score=False), past).prepared
    predictions = predict_all(prepared.model, prepared.preprocessor.transform(future))
    results = assess_rows(HeldOutRows(future, [predictions], {}, None), past)
    worse = _is_clearly_worse(results, headline, headline["metric"])
    return results | {"time": dataset.time_name, "n_train": past.n_rows, "clearly_worse": worse}


def _is_clearly_worse(latest: Json, headline: Json, metric: str) -> bool:
    """Whether the two scores' intervals do not overlap, and the latest rows' is the worse."""
    own, other = latest["intervals"].get(metric), headline["intervals"].get(metric)
    if own is None or other is None:
        return False
    return own[1] < other[0] if METRICS[metric].higher_is_better else own[0] > other[1]
