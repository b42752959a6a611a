"""Comparing models on datasets: ``rkmflow.compare``, which ``task=compare`` and ``task=sensitivity`` call."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from rkmflow.errors import InputError
from rkmflow.experiments.comparison.contenders import as_list, parse_contenders
from rkmflow.experiments.comparison.plan import ComparisonPlan, Method, metric_named
from rkmflow.experiments.comparison.runner import Comparison, run_comparison
from rkmflow.experiments.comparison.sensitivity import over_grid
from rkmflow.experiments.comparison.store import CellStore
from rkmflow.experiments.provenance import Json, json_ready
from rkmflow.parameters import integer, one_of
from rkmflow.workflow.comparison.result import ComparisonResult
from rkmflow.workflow.comparison.sources import parse_sources
from rkmflow.workflow.folder import RunFolder
from rkmflow.workflow.inputs import require_device

USUAL_MODELS = (
    "logistic_rkm",
    "rkm",
    "cirkm",
    "mvrkm",
    "tmvrkm",
    "svc",
    "regressor",
    "poisson_rkm",
    "cox_rkm",
    "multilabel_rkm",
    "logistic",
    "linear",
    "ridge_cox",
    "forest",
    "boosting",
)
"""What "auto" compares: those of these that take the kind of label at hand."""


def compare(
    models: Any,
    datasets: Any,
    *,
    metric: str = "auto",
    evaluate: str = "holdout",
    splits: int = 3,
    test_size: float = 0.3,
    cv_folds: int = 5,
    cv_repeats: int = 3,
    keep_together: bool = True,
    search: str | Mapping[str, Any] = "auto",
    scoring: str | None = None,
    folds: int | None = None,
    halving: bool | int = False,
    scaling: str | list[str] = "auto",
    params: Mapping[str, Any] | None = None,
    noise: float | Sequence[float] = 0.0,
    sensitivity: Mapping[str, Sequence[Any] | None] | None = None,
    alpha: float = 0.05,
    only: str | Sequence[str] | None = None,
    relative_sigma: bool = False,
    best_fold_mean: bool = False,
    published: str | None = None,
    title: str = "Comparison",
    seed: int = 0,
    memory: str | int = "auto",
    folder: str | os.PathLike[str] | RunFolder | None = None,
    config: Json | None = None,
    **data_options: Any,
) -> ComparisonResult:
    """Tune and score models on the same splits of some datasets, and test the differences.

    The work runs on the active Dask client, or else on threads.

    Parameters
    ----------
    models : list, dict or "auto"
        Plugin names, rkmflow models, estimators with scikit-learn's methods, or mappings such as
        ``{"model": "rkm", "sigma": 2, "title": "Wide"}``. A dict gives them by title. "auto" takes the
        kernel machines and scikit-learn's references.
    datasets : list or dict
        Paths, dataset names, DataFrames, Datasets, lists or dicts of frames (one for each view), or mappings
        such as ``{"data": frame, "label": "outcome"}``. A dict gives them by title. One may stand alone.
    metric : str, default="auto"
        Such as "balanced_accuracy", "auc", "log_loss", "rmse", or any scikit-learn scorer's name. "auto" is
        accuracy or R2.
    evaluate : "holdout" or "cv", default="holdout"
        Score on ``splits`` random splits with ``test_size`` held out, or on ``cv_repeats`` runs of
        cross-validation with ``cv_folds`` folds.
    splits, test_size, cv_folds, cv_repeats
        See ``evaluate``.
    keep_together : bool, default=True
        Whether groups, a repeating id and copied rows stay on one side of every split and fold.
    search : "auto", "grid", "paper", "none" or dict, default="auto"
        How each model is tuned on the training rows of each split.
    scoring : str, default=None
        The scikit-learn scorer that the search aims at. None follows ``metric``.
    folds : int, default=None
        The folds of the search. None leaves their number to it.
    halving : bool or int, default=False
        Whether "paper" and explicit grids use successive halving, or above how many training rows.
    scaling : str or list of str, default="auto"
        How the views are scaled.
    params : dict, default=None
        Parameters to hold fixed in every model that has them.
    noise : float or list of float, default=0.0
        Fractions of the training labels to change to another class. Each gets a table.
    sensitivity : dict, default=None
        Two parameters and their values, or None for the papers' values. The search is then that grid, and
        the report has a heat map of it.
    alpha : float, default=0.05
        The level of the tests.
    only : list of str, default=None
        The titles of the models or datasets to keep.
    relative_sigma : bool, default=False
        Take the widths of ``search="paper"`` as multiples of each view's scale.
    best_fold_mean : bool, default=False
        Also show the search's best cross-validated score, which is optimistic.
    published : str, default=None
        One of the papers' tables, to show beside ours.
    title : str, default="Comparison"
        The report's heading.
    seed : int, default=0
        Split or repeat ``i`` has the seed ``seed + i``.
    memory : str or int, default="auto"
        The budget of each process, such as "2GB".
    folder : path, default=None
        Where to store each cell as it ends, and then the report. Cells that it holds already are not run
        again, so the same call resumes, and one with more models, datasets or splits extends.
    config : dict, default=None
        What the report records as the configuration. By default, this call's settings.
    **data_options
        Options of :func:`read_dataset` or of another loader, such as ``label`` and ``groups``, for every
        dataset that takes them.

    Returns
    -------
    ComparisonResult

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> wines = load_wine(as_frame=True).frame
    >>> found = compare(["mvrkm", "logistic"], [wines], label="target", search="none")
    >>> bool((found.table["mean"] > 0.9).all()), found.pairs.shape[0]
    (True, 1)
    """
    one_of("holdout", "cv").check("evaluate", evaluate)
    integer(1).check("cv_repeats", cv_repeats)
    usual = isinstance(models, str) and models == "auto"
    tuning = {"search": search, "halving": halving, "scaling": scaling, "optional": usual}
    plan = ComparisonPlan(
        parse_contenders(USUAL_MODELS if usual else models, params, **tuning),
        parse_sources(datasets, data_options, seed),
        Method(
            test_size=test_size,
            folds=folds,
            scoring=scoring,
            relative_sigma=relative_sigma,
            best_fold_mean=best_fold_mean,
            metric=metric_named(metric),
            cv_folds=cv_folds if evaluate == "cv" else None,
        ),
        splits=cv_repeats if evaluate == "cv" else splits,
        seed=seed,
        noise=as_list(noise),
        keep_together=keep_together,
        alpha=alpha,
        published=published,
        title=title,
        memory=memory,
    ).only(only)
    if sensitivity is not None:
        plan = over_grid(plan, sensitivity)
    for contender in plan.contenders:  # a missing card would fail each of its cells in turn
        require_device(contender.build(seed, memory))

    config = config or _described(plan)
    opened = (
        nullcontext(folder) if isinstance(folder, RunFolder | None) else RunFolder(folder, "compare", config)
    )
    with opened as run_folder:
        store = CellStore(run_folder.file, set(run_folder.earlier_files())) if run_folder else None
        comparison = run_comparison(plan, store)
        result = ComparisonResult(comparison, config)
        scored = any(
            scores.scores.get(comparison.plan.metric) is not None for _, scores in comparison.outcomes
        )
        if run_folder and (scored or not run_folder.extends_finished):
            result.write_summaries(run_folder)
        if not scored:
            raise InputError(_why_no_score(comparison))
    return result


def _described(plan: ComparisonPlan) -> Json:
    """The plan as plain data, with the datasets by their titles."""
    fields = vars(plan) | {"method": vars(plan.method)}
    del fields["contenders"], fields["sources"]
    titles = [source.title for source in plan.sources]
    return json_ready({"models": list(map(vars, plan.contenders)), "datasets": titles, **fields})


def _why_no_score(comparison: Comparison) -> str:
    if comparison.outcomes:
        return f"The metric {comparison.plan.metric} is not defined on these held-out rows. Choose another."
    reasons = dict.fromkeys(failure.message for _, failure in comparison.failures)
    return "\n  ".join(["Every cell failed.", *list(reasons)[:5]])
