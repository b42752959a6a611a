"""A saved model on new rows, with or without labels."""

import copy
from collections.abc import Callable

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import match_labels
from rkmflow.errors import InputError
from rkmflow.estimator.model import Model
from rkmflow.experiments.cross_validation import HeldOutRows
from rkmflow.experiments.predictions import predict_all, prediction_columns
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json
from rkmflow.rows.groups import merge_groups
from rkmflow.runtime.progress import log
from rkmflow.workflow.results import TASKS, class_results, score_results
from rkmflow.workflow.unlabelled import unlabelled_output


def predict_rows(
    saved: PreparedModel | Model, load: Callable[[str, Json | None], Dataset], reasons: int = 0
) -> tuple[Json, dict[str, np.ndarray]]:
    """The contents of results.json and predictions.csv. ``load(target, schema)`` reads the rows."""
    prepared = saved if isinstance(saved, PreparedModel) else None
    model = saved.model if isinstance(saved, PreparedModel) else saved
    if reasons and not prepared:
        raise InputError("Reasons need the model.rkm of a training run. This model was saved by itself.")
    dataset = copy.copy(load("none", prepared.preprocessor.schema if prepared else None))
    log.info("%s", dataset.describe())
    if dataset.labels is not None and model.target_kind == "classes":
        dataset.labels = match_labels(dataset.labels, model.classes_, dataset.name)  # type: ignore[attr-defined]
    results = {"dataset": dataset.name, "label": dataset.label_name, "n_test": dataset.n_rows}
    views = prepared.preprocessor.transform(dataset) if prepared else dataset.views
    if model.target_kind == "none":
        columns, found = unlabelled_output(model, dataset, lambda: views)
        return results | found, columns
    said = predict_all(model, views)
    results |= {"task": TASKS[model.target_kind]} | class_results(model)
    if dataset.labels is not None:
        dataset.groups = merge_groups(dataset.groups, dataset.ids)
        results |= score_results(HeldOutRows(dataset, [said], {}, None), training_labels=None)
    columns = prediction_columns(said, dataset)
    return results, columns | (prepared.reason_columns(views, reasons) if prepared and reasons else {})
