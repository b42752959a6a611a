"""The contents of results.json."""

from dataclasses import asdict

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.estimator.model import Model
from rkmflow.experiments.cross_validation import HeldOutRows
from rkmflow.experiments.explanations.columns import view_names
from rkmflow.experiments.explanations.importance import importance_results
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.intervals import assess
from rkmflow.experiments.scores.kinds import KINDS
from rkmflow.experiments.scores.metrics import METRICS
from rkmflow.experiments.scores.predictions import Predictions
from rkmflow.experiments.seen_rows import Fingerprints, returning
from rkmflow.experiments.training import Trained
from rkmflow.rows.view import sample_rows
from rkmflow.search.blend import BlendModel
from rkmflow.workflow.inputs import plugin_name
from rkmflow.workflow.options import StudyOptions

SHARE_ROWS = 200
"""The test rows on which the views' shares are measured."""


def data_results(dataset: Dataset) -> Json:
    """What is known of the data before it is split."""
    groups = dataset.n_rows if dataset.groups is None else len(np.unique(dataset.groups))
    return {
        "dataset": dataset.name,
        "label": dataset.label_name,
        "views": dataset.widths,
        "data_view_names": view_names(dataset),
        "n_groups": groups if groups < dataset.n_rows else None,
        "left_out": dataset.left_out,
        "by_time": dataset.split_times is not None,
        "view_presence": _view_presence(dataset),
        "notes": list(dataset.notes),
    }


def _view_presence(dataset: Dataset) -> list[Json] | None:
    """How many rows have each combination of views, commonest first."""
    if len(dataset.views) == 1 or (present := dataset.presence()).all():
        return None
    patterns, counts = np.unique(present, axis=0, return_counts=True)
    names = np.array(view_names(dataset))
    return [{"views": names[patterns[p]], "rows": counts[p]} for p in np.argsort(-counts, kind="stable")]


def model_results(trained: Trained, train: Dataset, test: Dataset | None) -> Json:
    """What is known of the saved model, however it was scored."""
    model = trained.prepared.model
    preprocessor = trained.prepared.preprocessor
    names = view_names(train)
    if preprocessor.pca is not None:
        names = [*names, "PCA"]
    results = {
        "model": plugin_name(model),
        "model_class": type(model).__name__,
        "n_train": train.n_rows,
        "n_test": 0,
        "view_names": names if model.multiview else [" + ".join(names)],
        "params": model.get_params(deep=False),
        "sigma": getattr(model, "sigma_", None),
        "converged": getattr(model, "converged_", True),
        "solves": [asdict(report) for report in getattr(model, "reports_", [])],
        "search": trained.search,
        "machines": trained.machines,
        "members": _members(model),
        "view_weights": getattr(model, "view_weights_", None),
        "view_shares": None if test is None else _view_shares(trained.prepared, test),
        "preprocessing": preprocessor.describe(),
        "seconds": trained.seconds,
    }
    return results | target_results(model)


def _members(model: Model) -> list[tuple[str, float]] | None:
    """A blend's members and their weights."""
    if not isinstance(model, BlendModel):
        return None
    names = [type(member).__name__ for member in model.members_]
    return list(zip(names, model.member_weights_.tolist(), strict=True))


def target_results(model: Model) -> Json:
    """The task, and what the model knows of its target, such as the classes. Empty if it has none."""
    if (kind := KINDS.get(model.target_kind)) is None:
        return {}
    return {"task": kind.target.task} | kind.model_facts(model)


def _view_shares(prepared: PreparedModel, test: Dataset) -> np.ndarray | None:
    """How much of the decision value's variation over some test rows comes from each view."""
    model = prepared.model
    if not hasattr(model, "view_shares") or len(model.view_weights_) < 2 or model.view_models_:  # type: ignore[attr-defined]
        return None
    sample = test.take(sample_rows(test.n_rows, SHARE_ROWS, seed=0))
    if len(sample.views) > 1 and not sample.presence().all():
        return None
    shares = model.view_shares(prepared.preprocessor.transform(sample)).shares
    sizes = np.abs(shares - shares.mean(axis=0)).reshape(*shares.shape[:2], -1).mean(axis=(0, 2))
    return sizes / sizes.sum() if sizes.any() else None


def score_results(
    held_out: HeldOutRows, known: Fingerprints, train: Dataset | None, scoring: str | None = None
) -> Json:
    """The scores, their intervals and baselines, and which one leads. ``known`` tells the training groups."""
    rows = held_out.dataset
    first = held_out.repeats[0]
    results = assess_rows(held_out, train)
    results |= first.details(rows) | {"metric": _leading_metric(first, results, scoring)}
    known_group = returning(known, rows)
    if known_group is not None and known_group.any():
        parts = {"new": ~known_group, "returning": known_group}
        results["by_group"] = {name: _part_results(held_out, own, train) for name, own in parts.items()}
    return results


def _leading_metric(predictions: Predictions, results: Json, scoring: str | None) -> str:
    """The metric that the search aimed at, if it is among the results; else the target's usual one."""
    by_scorer = {METRICS[name].scorer or name: name for name in predictions.target.metrics}
    by_scorer["f1"] = "f1_positive"
    if scoring in by_scorer and results.get(by_scorer[scoring]) is not None:
        return by_scorer[scoring]
    return predictions.leading_metric(results)


def assess_rows(held_out: HeldOutRows, train: Dataset | None) -> Json:
    """Every metric, with intervals and baselines. Without ``train``, the baseline comes from the rows."""
    rows = held_out.dataset
    repeats = [predictions.weighted(rows.weights) for predictions in held_out.repeats]
    basis = train or rows
    results = assess(repeats, rows.labels, rows.groups, basis.labels, training_weights=basis.weights)
    return results | {"n_test": rows.n_rows}


def _part_results(held_out: HeldOutRows, members: np.ndarray, train: Dataset | None) -> Json:
    """The scores of some of the held-out rows."""
    if not members.any():
        return {"n_test": 0}
    repeats = [predictions.take(members) for predictions in held_out.repeats]
    return assess_rows(HeldOutRows(held_out.dataset.take(members), repeats, {}, None), train)


def held_out_results(
    held_out: HeldOutRows, prepared: PreparedModel, train: Dataset, scoring: str | None, options: StudyOptions
) -> Json:
    """A training run's scores, and the importance of its columns."""
    known = prepared.fingerprints_ if options.evaluate == "holdout" else {}  # each fold has its own model
    results = score_results(held_out, known, train, scoring)
    folds = held_out.columns["fold"].max() if options.evaluate == "cv" else None
    if folds:
        results["cv"] = {"folds": folds, "repeats": len(held_out.repeats)}
    if held_out.importance:
        results |= importance_results(held_out.importance, prepared.columns(), train.target, folds)
    return results
