"""A training run, from a dataset to a model, its scores and what mattered. Both front doors lead here."""

import io
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import check_trainable, grouped, may_differ_later, split, strata_of
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.target import is_supervised
from rkmflow.experiments.cross_validation import HeldOutRows, cross_validate, validation_score
from rkmflow.experiments.explanations.effects import effect_curves
from rkmflow.experiments.explanations.importance import SHOWN, measure_importance
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json, json_ready, versions
from rkmflow.experiments.recipe import Recipe
from rkmflow.experiments.scores.kinds import predict_all
from rkmflow.experiments.scores.predictions import prediction_columns, row_columns
from rkmflow.experiments.training import Observer, Trained, fit_recipe, timed
from rkmflow.modelfile import write
from rkmflow.rows.blocks import Block
from rkmflow.runtime.budget import within_budget
from rkmflow.runtime.progress import as_task, log
from rkmflow.workflow.adapting import settled_for
from rkmflow.workflow.folder import RunFolder
from rkmflow.workflow.inputs import require_device, target_to_read
from rkmflow.workflow.latest import latest_results
from rkmflow.workflow.options import StudyOptions
from rkmflow.workflow.results import data_results, held_out_results, model_results
from rkmflow.workflow.run import MODEL_FILE, Run
from rkmflow.workflow.summary import search_line
from rkmflow.workflow.unlabelled import unlabelled_output


def conduct(
    recipe: Recipe,
    load: Callable[[str], Dataset],
    options: StudyOptions,
    config: Json,
    folder: RunFolder | None = None,
) -> Run:
    """Read, fit, score and keep. ``load(target)`` reads the data. A run with a folder can be resumed."""
    recipe.searcher()  # settings that are not valid are refused before any data is read
    require_device(recipe.model)
    seconds: dict[str, float] = {}
    with within_budget(recipe.model.memory):
        with timed(seconds, "load"):
            recipe, rows = _read(recipe, load, options, folder)

        observer = _RunObserver(rows.train, rows.test, folder, options.checkpoint_every)
        trained = fit_recipe(recipe, rows.train, observer, seconds)
        prepared = trained.prepared
        with timed(seconds, "fit"):
            prepared.note_training_rows(rows.train)
            if folder:
                prepared.save(folder.file(MODEL_FILE))

        columns, scores = _score(recipe, trained, rows, observer.test_views, options)
        results = model_results(trained, rows.train, rows.test) | rows.results | scores
        results["validation_score"] = trained.search and trained.search["best_score"]
        if options.validate and results["validation_score"] is None:
            results["validation_score"] = validation_score(
                replace(recipe, model=prepared.model, rivals=()), rows.train
            )
        results |= {"seed": recipe.seed, "versions": versions(), "config": config}

        run = Run(json_ready(results), prepared, columns, _weight_columns(prepared, rows.train))
        if folder:
            run.write_results(folder)
        return run


@dataclass
class _Rows:
    """A run's data, divided."""

    train: Dataset
    test: Dataset | None
    dated: Dataset | None
    """All the rows, if the latest of them are to be scored as well."""
    results: Json
    """What results.json says of the data."""


def _read(
    recipe: Recipe, load: Callable[[str], Dataset], options: StudyOptions, folder: RunFolder | None
) -> tuple[Recipe, _Rows]:
    """The recipe that suits the data, and the rows. What could only fail after training is refused here."""
    dataset = load(target_to_read(recipe.model)).persisted(recipe.model.memory)
    recipe, dataset = settled_for(recipe, dataset)
    checksum = dataset.checksum()
    evaluate = "none"
    if is_supervised(recipe.model):
        evaluate = options.evaluate
        check_trainable(dataset)
        dataset = grouped(dataset, options.keep_together)
    log.info("%s", dataset.describe())
    options.check_against(recipe.model, dataset)
    if folder:
        folder.check_data(checksum)
        folder.file("predictions.csv")  # a user's own file of that name stops the run now, not at its end

    results = data_results(dataset) | {"evaluate": evaluate, "checksum": checksum}
    dated = dataset if evaluate != "none" and may_differ_later(dataset) else None
    train, test = split(dataset, options.test_size, recipe.seed) if evaluate == "holdout" else (dataset, None)
    return recipe, _Rows(train, test, dated, results)


def _score(
    recipe: Recipe, trained: Trained, rows: _Rows, test_views: Block | None, options: StudyOptions
) -> tuple[dict[str, np.ndarray] | None, Json]:
    """The columns of predictions.csv, and the scores and explanations of results.json."""
    prepared = trained.prepared
    if not is_supervised(recipe.model):
        with timed(trained.seconds, "predict"):
            views = partial(prepared.preprocessor.transform, rows.train)
            return unlabelled_output(prepared.model, rows.train, views, fitted_on=True)
    held_out = _held_out(recipe, trained, rows.train, rows.test, test_views, options)
    if held_out is None:
        return None, {}
    results = held_out_results(held_out, prepared, rows.train, recipe.scoring, options)
    if held_out.importance:
        with timed(trained.seconds, "importance"):
            leading = held_out.importance.clearly_matter(SHOWN).tolist()
            results["effects"] = effect_curves(prepared, rows.train, leading, recipe.seed)
    if rows.dated is not None:
        with timed(trained.seconds, "latest"):
            results["latest"] = latest_results(recipe, rows.dated, options.test_size, results)
    return prediction_columns(held_out.repeats[0], held_out.dataset) | held_out.columns, results


@dataclass
class _RunObserver(Observer):
    """A run's early checks, its messages, and what its folder keeps so that it can be resumed."""

    train: Dataset
    test: Dataset | None
    folder: RunFolder | None
    checkpoint_every: float
    test_views: Block | None = None

    def preprocessed(self, prepared: PreparedModel) -> None:
        log.info("%s", "\n".join(f"  {line}" for line in prepared.preprocessor.describe()))
        if self.test is not None:  # bad test rows are refused before any solving
            self.test_views = prepared.preprocessor.transform(self.test)
        if self.folder:
            _check_saveable(prepared, self.train)

    def searching(self, search: Callable[[], Json]) -> Json:
        if not (found := self.folder and self.folder.get("search")):
            found = search()
            if self.folder:
                self.folder.note("search", found)
        log.info("%s", search_line(found))
        return found

    def fitting(self) -> AbstractContextManager[object]:
        return self.folder.checkpoints(self.checkpoint_every) if self.folder else nullcontext()


def _check_saveable(prepared: PreparedModel, train: Dataset) -> None:
    """Raise :class:`ModelFileError` now if the model could not be saved once trained.

    Only a fitted model shows what it holds, so a copy is fitted on a few rows. That is needless where the
    framework does all of the fit, as with a learned kernel in a bordered model.
    """
    model = prepared.model
    if type(model).learn is BorderedModel.learn and model.get_params()["kernel"] == "learned":
        write(model, io.BytesIO())
        return
    strata = strata_of(train)
    few = train.take(np.sort(np.concatenate([np.flatnonzero(strata == code)[:12] for code in range(3)])))
    trial = PreparedModel(prepared.preprocessor, model.for_trial())
    views = prepared.preprocessor.transform(few)
    # So few rows may not suit the model, and then only its parameters are checked.
    with warnings.catch_warnings(action="ignore"), as_task(), suppress(ValueError):
        trial.model.fit_data(trial.read_training(few, views))
    write(trial.model, io.BytesIO())


def _held_out(
    recipe: Recipe,
    trained: Trained,
    train: Dataset,
    test: Dataset | None,
    test_views: Block | None,
    options: StudyOptions,
) -> HeldOutRows | None:
    prepared = trained.prepared
    seconds = trained.seconds
    if options.evaluate == "cv":
        with timed(seconds, "cv"):
            return cross_validate(
                recipe, train, options.cv_folds, options.cv_repeats, options.importance, options.reasons
            )
    if test is None or test_views is None:
        return None
    with timed(seconds, "predict"):
        predictions = predict_all(prepared.model, test_views)
        reasons = prepared.reason_columns(test_views, options.reasons) if options.reasons else {}
    if not options.importance:
        return HeldOutRows(test, [predictions], reasons, None)
    with timed(seconds, "importance"):
        return HeldOutRows(
            test, [predictions], reasons, measure_importance(prepared, train, test, recipe.seed)
        )


def _weight_columns(prepared: PreparedModel, train: Dataset) -> dict[str, np.ndarray] | None:
    if getattr(prepared.model, "row_weights_", None) is None:
        return None
    labels = {"label": train.labels} if train.labels is not None and train.labels.ndim == 1 else {}
    return row_columns(train) | labels | {"weight": prepared.model.weights_}  # type: ignore[attr-defined]
