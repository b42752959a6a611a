"""What a model that learns without labels gives: scores, and perhaps clusters."""

from collections.abc import Callable

import numpy as np
from sklearn.base import is_clusterer

from rkmflow.data.dataset import Dataset
from rkmflow.estimator.model import Model
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.predictions import numbered_columns, row_columns
from rkmflow.rows.blocks import Block


def unlabelled_output(
    model: Model, dataset: Dataset, views: Callable[[], Block], fitted_on: bool = False
) -> tuple[dict[str, np.ndarray], Json]:
    """The columns of predictions.csv and the keys of results.json. Labels only score the clusters.

    Of the rows that it was ``fitted_on``, a model may hold the answers already, and need no ``views``.
    """
    columns = row_columns(dataset)

    def answers(attribute: str, method: str) -> np.ndarray:
        held = getattr(model, attribute, None) if fitted_on else None
        return getattr(model, method)(views()) if held is None else held

    results: Json = {"task": "components"}
    if is_clusterer(model):
        columns["cluster"] = clusters = answers("labels_", "predict")
        sizes = np.bincount(clusters, minlength=getattr(model, "n_clusters_", 0))
        results = {"task": "clusters", "n_clusters": len(sizes), "cluster_sizes": sizes}
        if dataset.has_classes:
            results |= _agreement(np.asarray(dataset.labels), clusters)
    if dataset.labels is not None and dataset.labels.ndim == 1:
        columns["label"] = dataset.labels
    if hasattr(model, "transform"):
        scores = answers("scores_", "transform")
        columns |= numbered_columns("score", scores)
        results |= {
            "n_components": scores.shape[1],
            "explained": getattr(model, "explained_variance_ratio_", None),
        }
    return columns, results


def _agreement(labels: np.ndarray, clusters: np.ndarray) -> Json:
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    return {
        "nmi": normalized_mutual_info_score(labels, clusters),
        "ari": adjusted_rand_score(labels, clusters),
    }
