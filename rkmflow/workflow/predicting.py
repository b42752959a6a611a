"""A saved model on new rows, with or without labels."""

import copy
from collections.abc import Callable

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import match_labels
from rkmflow.data.layout import Layout
from rkmflow.data.splitting import by_own_groups
from rkmflow.errors import InputError
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import is_supervised
from rkmflow.experiments.cross_validation import HeldOutRows
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.kinds import predict_all
from rkmflow.experiments.scores.predictions import Predictions, prediction_columns
from rkmflow.experiments.seen_rows import Fingerprints, trained_on
from rkmflow.runtime.progress import log
from rkmflow.workflow.results import score_results, target_results
from rkmflow.workflow.unlabelled import unlabelled_output


def predict_rows(
    saved: PreparedModel | Model, load: Callable[[str, Layout | None], Dataset], reasons: int = 0
) -> tuple[Json, dict[str, np.ndarray]]:
    """The contents of results.json and predictions.csv. ``load(target, schema)`` reads the rows."""
    prepared = saved if isinstance(saved, PreparedModel) else None
    model = saved.model if isinstance(saved, PreparedModel) else saved
    if reasons and not prepared:
        raise InputError("Reasons need the model.rkm of a training run. This model was saved by itself.")
    dataset = copy.copy(load("none", prepared.preprocessor.schema if prepared else None))
    log.info("%s", dataset.describe())
    if dataset.labels is not None and isinstance(model, Classifier):
        dataset.labels = match_labels(dataset.labels, model.classes_, dataset.name)
    results: Json = {"dataset": dataset.name, "label": dataset.label_name, "n_test": dataset.n_rows}
    views = prepared.preprocessor.transform(dataset) if prepared else dataset.views
    if prepared and prepared.drift_check:
        found = prepared.drift_check.find(prepared.columns().as_given(dataset))
        results["drift"] = [drift._asdict() for drift in found]
    if not is_supervised(model):
        columns, output = unlabelled_output(model, dataset, lambda: views)
        return results | output, columns
    predictions = predict_all(model, views)
    results |= target_results(model)
    columns = prediction_columns(predictions, dataset)
    if prepared and reasons:
        columns |= prepared.reason_columns(views, reasons)
    if dataset.labels is not None:
        known = getattr(saved, "fingerprints_", {})
        seen = trained_on(known, dataset) if known else np.zeros(dataset.n_rows, bool)
        results |= _scores_of_new_rows(predictions, dataset, known, seen)
        if seen is not None and seen.any():
            columns["trained_on"] = seen
    return results, columns


def _scores_of_new_rows(
    predictions: Predictions, dataset: Dataset, known: Fingerprints, seen: np.ndarray | None
) -> Json:
    """The scores of the rows that were not ``seen`` in training. None means that those cannot be told."""
    if seen is None or seen.all():
        how_many = "many of these rows" if seen is None else "all these rows"
        return {"n_scored": 0, "score_note": f"not scored, as {how_many} trained the model"}
    note = None
    if seen.any():
        predictions = predictions.take(~seen)
        dataset = dataset.take(~seen)
        note = f"scored on {dataset.n_rows:,} rows, as the other {seen.sum():,} trained the model"
    scored = score_results(HeldOutRows(by_own_groups(dataset), [predictions], {}, None), known, train=None)
    return scored | {"n_test": len(seen), "n_scored": dataset.n_rows, "score_note": note}
