"""What a run settles once it has seen the data: the model for its label, and what the final fit adds."""

import copy
from dataclasses import replace

from sklearn.base import clone

from rkmflow.advice import setting
from rkmflow.data.dataset import Dataset
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.configurable import chosen_parameters
from rkmflow.estimator.model import Model
from rkmflow.estimator.multilabel import MultiLabelClassifier
from rkmflow.estimator.target import NumberTarget
from rkmflow.experiments.recipe import Recipe
from rkmflow.search.auto import Auto
from rkmflow.workflow.inputs import suited_to

_THRESHOLD_FOR = {
    "accuracy": None,
    "balanced_accuracy": "balanced_accuracy",
    "f1": "f1",
    "matthews_corrcoef": "mcc",
}
"""A search that aims at one of these scorers gets the threshold for it."""


def settled_for(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, Dataset]:
    """The recipe for this data, and the data with a note of any change of model."""
    given = recipe.model
    recipe = recipe.for_data(dataset)
    models = [suited_to(recipe.model, dataset), *recipe.rivals]
    known = models[0].get_params(deep=False).keys()
    unset = known - chosen_parameters(models[0]) - set(recipe.fixed)
    if dataset.precomputed and "kernel" in unset:
        models = [_with_declared_kernels(model, dataset) for model in models]

    model, *rivals = models
    defaults = _run_defaults(model, dataset, recipe.scoring)
    final = {name: value for name, value in defaults.items() if name in unset and not getattr(model, name)}
    if isinstance(given, Auto) and isinstance(model, Classifier) and "probability" in unset:
        final["probability"] = "free"  # nobody chose this model's boundary, so true probabilities come first
    fixed = [name for name in recipe.fixed if name in known]
    recipe = replace(recipe, model=model, rivals=rivals, fixed=fixed, final=final)
    return recipe, _with_note_of_change(dataset, given, models)


def _run_defaults(model: Model, dataset: Dataset, scoring: str | None) -> dict[str, object]:
    """What a run turns on in the final fit, if the model has it and the user has not set it."""
    defaults: dict[str, object] = {"probability": "auto", "intervals": "auto", "never_negative": "auto"}
    if isinstance(model, Classifier) and len(dataset.classes()) == 2:
        defaults["threshold"] = _THRESHOLD_FOR.get(scoring or "", "auto")
    if isinstance(model, MultiLabelClassifier):
        defaults["threshold"] = "auto"
    return defaults


def _with_note_of_change(dataset: Dataset, given: Model, models: list[Model]) -> Dataset:
    """The data, with a note if its labels were taken for another kind than the ``given`` model's."""
    is_continuous = dataset.target == NumberTarget.kind
    if models[0].target_kind == given.target_kind or (isinstance(given, Auto) and not is_continuous):
        return dataset
    kind = "continuous" if is_continuous else dataset.target
    names = " or ".join(type(model).__name__ for model in models)
    remedy = f"{setting('data.target', given.target_kind)} takes them as {given.target_kind}"
    noted = copy.copy(dataset)
    noted.notes = [*dataset.notes, f"the labels are {kind}, so the model is {names} ({remedy})"]
    return noted


def _with_declared_kernels(model: Model, dataset: Dataset) -> Model:
    """The model with "precomputed" for each view whose file says that it holds kernel values."""
    usual = model.get_params(deep=False)["kernel"]
    kernels = ["precomputed" if v in dataset.precomputed else usual for v in range(len(dataset.views))]
    return clone(model).set_params(kernel=kernels[0] if len(kernels) == 1 else kernels)
