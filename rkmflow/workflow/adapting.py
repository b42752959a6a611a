"""What a run settles once it has seen the data: the model for its label, and what the final fit adds."""

import copy
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from rkmflow.advice import setting
from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import class_counts
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.configurable import chosen_parameters
from rkmflow.estimator.model import Model
from rkmflow.estimator.multilabel import MultiLabelClassifier
from rkmflow.experiments.training import Recipe
from rkmflow.search.auto import Auto
from rkmflow.workflow.inputs import suited_to

_THRESHOLD_FOR = {
    "accuracy": None,
    "balanced_accuracy": "balanced_accuracy",
    "f1": "f1",
    "matthews_corrcoef": "mcc",
}
"""A search that aims at one of these scorers gets the threshold for it."""


def adapted(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, Dataset]:
    """The recipe for this data, and the data with a note of any change of model."""
    is_auto = isinstance(recipe.model, Auto)
    given, recipe = recipe.model, recipe.for_data(dataset)
    model = suited_to(recipe.model, dataset)
    if model.target_kind != given.target_kind and (dataset.target == "numbers" or not is_auto):
        kind, asked = "continuous" if dataset.target == "numbers" else dataset.target, given.target_kind
        names = " or ".join(type(own).__name__ for own in (model, *recipe.rivals))
        note = f"the labels are {kind}, so the model is {names}"
        dataset = copy.copy(dataset)
        dataset.notes = [*dataset.notes, f"{note} ({setting('data.target', asked)} takes them as {asked})"]
    known = model.get_params(deep=False).keys()
    unset = known - chosen_parameters(model) - set(recipe.fixed)
    if dataset.precomputed and "kernel" in unset:
        model = _with_declared_kernels(model, dataset)
        recipe = replace(recipe, rivals=[_with_declared_kernels(rival, dataset) for rival in recipe.rivals])
    final: dict[str, object] = {"probability": "auto", "intervals": "auto", "never_negative": "auto"}
    if dataset.target == "classes" and len(class_counts(np.asarray(dataset.labels))[0]) == 2:
        final["threshold"] = _THRESHOLD_FOR.get(recipe.scoring or "", "auto")
    if isinstance(model, MultiLabelClassifier):
        final["threshold"] = "auto"
    final = {name: value for name, value in final.items() if name in unset and not getattr(model, name)}
    if is_auto and isinstance(model, Classifier) and "probability" in unset:
        final["probability"] = "free"  # nobody chose this model's boundary, so true probabilities come first
    return replace(
        recipe, model=model, fixed=[name for name in recipe.fixed if name in known], final=final
    ), dataset


def _with_declared_kernels(model: Model, dataset: Dataset) -> Model:
    """A file may say that it holds kernel values, as LIBSVM's can."""
    usual = model.get_params(deep=False)["kernel"]
    kernels = ["precomputed" if v in dataset.precomputed else usual for v in range(len(dataset.views))]
    return clone(model).set_params(kernel=kernels[0] if len(kernels) == 1 else kernels)
