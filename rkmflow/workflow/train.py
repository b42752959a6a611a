"""``rkmflow.train``: the command line's training run, from Python."""

import inspect
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sklearn.base import clone

from rkmflow.errors import InputError
from rkmflow.estimator.model import Model
from rkmflow.experiments.prepared import RawRows
from rkmflow.experiments.provenance import json_ready
from rkmflow.experiments.recipe import Recipe
from rkmflow.registry import choices, plugins
from rkmflow.workflow.folder import RunFolder
from rkmflow.workflow.inputs import DEFAULT_MODEL, load_dataset, loader_for, model_named, plugin_name
from rkmflow.workflow.options import StudyOptions
from rkmflow.workflow.run import Run
from rkmflow.workflow.study import conduct

MOST_RECORDED = 100
"""A longer list among the options is data, and is not written into the configuration."""


def train(
    data: RawRows,
    labels: object = None,
    *,
    model: str | Model | None = None,
    search: str | Mapping[str, Sequence[object]] = "auto",
    scoring: str | None = None,
    folds: int | None = None,
    halving: bool = False,
    evaluate: str = "holdout",
    test_size: float = 0.3,
    cv_folds: int = 5,
    cv_repeats: int = 3,
    keep_together: bool = True,
    importance: bool = True,
    reasons: int = 0,
    scaling: str | list[str] = "auto",
    memory: str | int | None = None,
    seed: int = 0,
    folder: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    checkpoint_every: float = 10,
    **options: Any,
) -> Run:
    """Read the data, tune and fit a model, and say how good it is and what mattered.

    It gives the same run as the command line. Work goes to the active Dask client, if there is one.

    Parameters
    ----------
    data : path, DataFrame, array, list or dict of those, Dataset, or a dataset's name
        Several files, frames or arrays are views of the same samples.
    labels : path or array, default=None
        The labels, when they are not a column of the data.
    model : str or Model, default=None
        A plugin's name, or a model that is not changed. None is "auto": the machine that suits the label.
    search : "auto", "grid", "paper", "none" or dict, default="auto"
        How to tune, on the training rows alone. A dict is a grid, as for GridSearchCV.
    scoring : str, default=None
        The scikit-learn scorer that the search aims at. None is accuracy, or R2.
    folds : int, default=None
        The search's folds. None leaves that to the search.
    halving : bool, default=False
        Score a large grid by successive halving.
    evaluate : "holdout", "cv" or "none", default="holdout"
        How to estimate the score. With "cv" and "none" the model is fitted on all rows.
    test_size : float, default=0.3
        The share of rows that "holdout" holds out.
    cv_folds, cv_repeats : int, default=5 and 3
        For "cv". Every fold preprocesses and searches for itself.
    keep_together : bool, default=True
        Keep groups, a repeating id and copied rows on one side of every split and fold.
    importance : bool, default=True
        Measure what each column and view is worth, on held-out rows.
    reasons : int, default=0
        Add this many main reasons to each prediction.
    scaling : str or list of str, default="auto"
        How to scale each view. "auto" suits the data and the kernel.
    memory : str or int, default=None
        The budget, such as "500MB". None leaves the model's own, which is "auto" unless set.
    seed : int, default=0
        For the split, the search and a model that is given by name.
    folder : path, default=None
        Write the run's files and checkpoints here as it goes. :meth:`Run.save` writes them afterwards.
    overwrite, resume : bool, default=False
        Replace the finished run in ``folder``; or carry on its interrupted one, given the same arguments.
    checkpoint_every : float, default=10
        Seconds between checkpoints in ``folder``.
    **options
        Those of :func:`rkmflow.read_dataset`, such as ``label``, ``groups``, ``views`` and ``drop``; and
        the model's parameters, such as ``kernel``, ``solver`` and ``positive``, which are then not tuned.

    Returns
    -------
    Run
        Its ``results``, ``predictions`` and ``model``.

    Examples
    --------
    >>> import rkmflow
    >>> from sklearn.datasets import load_wine
    >>> wines = load_wine(as_frame=True).frame
    >>> run = rkmflow.train(wines, label="target")
    >>> run.results["accuracy"] > 0.9 > run.results["baseline"]["accuracy"]
    True
    >>> run.model.predict(wines.head(2)).tolist()
    [0, 0]
    """
    if resume and folder is None:
        raise InputError("resume=True needs the interrupted run's folder=.")
    model = DEFAULT_MODEL if model is None else model
    data_options, params = _divided(options, data, model)
    if labels is not None:
        data_options["labels"] = labels
    unfitted = _unfitted(model, params, memory, seed)
    if isinstance(model, Model) and unfitted.views is not None:  # in a run, the reader divides a table
        data_options.setdefault("views", unfitted.views)
        unfitted.set_params(views=None)

    recipe = Recipe(
        unfitted,
        search,
        fixed=sorted(params),
        folds=folds,
        scoring=scoring,
        halving=halving,
        scaling=scaling,
        seed=seed,
    )
    evaluation = {
        "evaluate": evaluate,
        "test_size": test_size,
        "cv_folds": cv_folds,
        "cv_repeats": cv_repeats,
        "keep_together": keep_together,
        "importance": importance,
        "reasons": reasons,
    }
    study = StudyOptions(**evaluation, checkpoint_every=checkpoint_every)  # type: ignore[arg-type]
    config = json_ready(
        {
            "task": "train",
            "model": {"plugin": plugin_name(unfitted)} | _without_memory(unfitted.get_params(deep=False)),
            "data": {name: _recorded(value) for name, value in ({"path": data} | data_options).items()},
            "search": {"name": search, "folds": folds, "scoring": scoring, "halving": halving},
            "scaling": scaling,
            "seed": seed,
            **evaluation,
        }
    )
    load = partial(load_dataset, data, data_options, seed)
    if folder is None:
        return conduct(recipe, load, study, config)
    with RunFolder(folder, "train", config, resume=resume, overwrite=overwrite) as run_folder:
        return conduct(recipe, load, study, config, run_folder)


def _divided(
    options: Mapping[str, Any], data: RawRows, model: object
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The loader's options, and the model's parameters. A name that neither knows is refused."""
    if not isinstance(model, str | Model):
        raise InputError(
            f"model={model!r} is not a plugin's name or an rkmflow model. To use one of scikit-learn's, "
            "wrap it with rkmflow.from_sklearn."
        )
    of_loader = inspect.signature(loader_for(data)).parameters
    unfitted = plugins().get("model", model)() if isinstance(model, str) else model
    known = {*unfitted.get_params(), *of_loader, *inspect.signature(train).parameters} - {"options"}
    for name in options:
        if name not in known:
            raise InputError(
                f"train with {type(unfitted).__name__} has no option {name!r}. {choices(name, known)}"
            )
    data_options = {name: value for name, value in options.items() if name in of_loader}
    params = {name: value for name, value in options.items() if name not in of_loader}
    return data_options, params


def _unfitted(model: str | Model, params: Mapping[str, Any], memory: str | int | None, seed: int) -> Model:
    """A new model with these parameters, checked. One that is given as an object keeps its own seed."""
    budget = {} if memory is None else {"memory": memory}
    if isinstance(model, str):
        return model_named(model, params, random_state=seed, **budget)
    unfitted = clone(model).set_params(**params, **budget)
    unfitted.check_parameters()
    return unfitted


def _without_memory(params: dict[str, object]) -> dict[str, object]:
    """The parameters that decide the result. A resumed run may have another budget."""
    return {name: value for name, value in params.items() if name != "memory"}


def _recorded(value: object) -> object:
    """An option as the configuration records it. Rows in memory are known by the run's checksum instead."""
    if isinstance(value, str | os.PathLike | int | float | None):
        return value
    if isinstance(value, list | tuple) and len(value) <= MOST_RECORDED:
        return [_recorded(item) if not isinstance(item, Mapping | list) else "<rows>" for item in value]
    return f"<{type(value).__name__}>"
