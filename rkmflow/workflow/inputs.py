"""From what a caller names to a model and a dataset that suit each other."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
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


def taken_by(plugin: Callable[..., object], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the keywords that a model's class or a loader names among its parameters."""
    accepted = inspect.signature(plugin).parameters
    return {name: value for name, value in offered.items() if name in accepted}


def call_loader(
    loader: Loader, options: Mapping[str, Any], target: str = "auto", **offered: object
) -> Dataset:
    """The loader's dataset, with labels of the kind ``target`` unless its ``options`` name another.

    It also gets those of the ``offered`` values, such as the seed, that it takes.
    """
    if options.get("target", "auto") != "auto":
        target = options["target"]
    dataset = loader(**{**options, **taken_by(loader, offered | {"target": target})})
    return dataset if dataset.labels is None else dataset.with_target(target)


def load_dataset(data: object, options: Mapping[str, Any], seed: int, target: str) -> Dataset:
    """A Dataset, a dataset's name, or whatever `read_dataset` takes, read with that loader's ``options``.

    The labels are of the kind ``target``, unless the options name another.
    """
    if isinstance(data, Dataset):
        return _with_options(data, dict(options), target)
    loader = loader_for(data)
    if loader is read_dataset:
        options = {**options, "path": data}
    return call_loader(loader, options, target, seed=seed)


def _with_options(dataset: Dataset, options: dict[str, Any], target: str) -> Dataset:
    """A dataset that has been read already, with the few options that can still apply."""
    if (asked := options.pop("target", "auto")) != "auto":
        target = asked
    if (groups := options.pop("groups", None)) is not None:
        dataset = replace(dataset, groups=groups, groups_settled=False)
    if (weights := options.pop("weights", None)) is not None:
        dataset = replace(dataset, weights=weights, weight_name=None, groups_settled=False)
    if (time := options.pop("time", None)) is not None:
        times = None if time is False else time
        dataset = replace(dataset, times=times, time_name=None, time_stated=True, groups_settled=False)
    if options:
        raise InputError(f"{next(iter(options))}= does not apply to a Dataset, which has been read already.")
    return dataset if dataset.labels is None else dataset.with_target(target)


def refuse_unknown_options(plugin: Callable[..., object], names: Iterable[str], title: str) -> None:
    """Refuse a name that is no parameter of a model's class or a loader, unless that takes any keyword."""
    accepted = inspect.signature(plugin).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    unknown = [name for name in names if name not in accepted]
    if unknown and not takes_any:
        raise InputError(f"{title} has no option {unknown[0]!r}. {choices(unknown[0], accepted)}")


def model_named(name: str, params: Mapping[str, Any], **offered: object) -> Model:
    """A plugin's model. It also gets those of the ``offered`` values, such as the seed, that it takes."""
    model_class = plugins().get("model", name)
    refuse_unknown_options(model_class, params, setting("model", name))
    model = model_class(**{**taken_by(model_class, offered), **params})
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
    is_replaceable = isinstance(model, Classifier) and model.counterpart and not means_classes
    return "auto" if is_replaceable else model.target_kind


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
