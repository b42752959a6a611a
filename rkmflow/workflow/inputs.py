"""From what a caller names to a model and a dataset that suit each other."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rkmflow.advice import setting
from rkmflow.data.dataset import Dataset
from rkmflow.data.readers import read_dataset
from rkmflow.errors import InputError
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import ClassTarget, Target, is_supervised
from rkmflow.experiments.machines import in_place_of
from rkmflow.registry import choices, plugins
from rkmflow.runtime.workspace import Workspace
from rkmflow.search.auto import MACHINES, Auto
from rkmflow.search.blend import BlendModel

DEFAULT_MODEL = "auto"
Loader = Callable[..., Dataset]


def loader_for(data: object) -> Loader:
    """The plugin's loader for a dataset's name, and else the reader of files and frames."""
    if isinstance(data, str) and data in plugins().entries("dataset") and not os.path.exists(data):
        return plugins().get("dataset", data)
    return read_dataset


def call_loader(
    loader: Loader, options: Mapping[str, Any], target: str = "auto", **offered: object
) -> Dataset:
    """``target`` and what is ``offered``, such as the seed, go to a loader that takes them."""
    accepted = inspect.signature(loader).parameters
    if options.get("target", "auto") == "auto":
        offered["target"] = target
    else:
        target = options["target"]
    dataset = loader(**{**options, **{name: value for name, value in offered.items() if name in accepted}})
    return dataset if dataset.labels is None else dataset.with_target(target)


def as_dataset(data: object, target: str = "auto", seed: int = 0, **options: Any) -> Dataset:
    """A Dataset, a dataset's name, or whatever `read_dataset` takes, with that loader's options."""
    if isinstance(data, Dataset):
        if (groups := options.pop("groups", None)) is not None:
            data = replace(data, groups=groups, groups_settled=False)
        if (weights := options.pop("weights", None)) is not None:
            data = replace(data, weights=weights, weight_name=None, groups_settled=False)
        if (time := options.pop("time", None)) is not None:
            times = None if time is False else time
            data = replace(data, times=times, time_name=None, time_stated=True, groups_settled=False)
        if options:
            raise InputError(
                f"{next(iter(options))}= does not apply to a Dataset, which has been read already."
            )
        return data if data.labels is None else data.with_target(target)
    loader = loader_for(data)
    return call_loader(
        loader, options | ({"path": data} if loader is read_dataset else {}), target, seed=seed
    )


def model_named(name: str, params: Mapping[str, Any], **offered: object) -> Model:
    """What is ``offered``, such as the budget and the seed, goes to a model that takes it."""
    kind = plugins().get("model", name)
    accepted = inspect.signature(kind).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in params.keys() - accepted.keys():
            raise InputError(f"{setting('model', name)} has no option {key!r}. {choices(key, accepted)}")
    model = kind(**{key: value for key, value in offered.items() if key in accepted} | dict(params))
    model.check_parameters()
    return model


def require_device(model: Model) -> None:
    """Refuse a model that asks for a card which is not there, before any data is read."""
    if isinstance(model, BorderedModel | BlendModel) and model.device != "cpu":
        Workspace.open(model.memory).on(model.device)


def plugin_name(model: Model) -> str:
    entry = plugins().find("model", lambda target: target is type(model))
    return entry.name if entry else type(model).__name__


def target_to_read(model: Model) -> str:
    """The kind of label to ask of the reader: "auto" where another model can take a continuous one.

    Whoever names a classifier that ``auto`` could have chosen for them means classes.
    """
    if isinstance(model, Auto):
        return "auto"
    means_classes = plugin_name(model) in MACHINES[ClassTarget.kind]
    gives_way = isinstance(model, Classifier) and model.counterpart and not means_classes
    return "auto" if gives_way else model.target_kind


def _can_learn(model: Model | type[Model], dataset: Dataset) -> bool:
    return Target.named(model.target_kind).includes(dataset.target)


def suited_to(model: Model, dataset: Dataset) -> Model:
    """The model, or its counterpart with the same parameters if the label is of the other kind."""
    if not is_supervised(model) or dataset.labels is None or _can_learn(model, dataset):
        return model
    name = plugin_name(model)
    if model.counterpart is None or not _can_learn(plugins().get("model", model.counterpart), dataset):
        raise InputError(
            f"{setting('model', name)} predicts {model.target_kind}, but the labels of {dataset.name} are "
            f"{dataset.target}. Choose another model, or set {setting('data.target', model.target_kind)}."
        )
    return in_place_of(model, model.counterpart, dataset)
