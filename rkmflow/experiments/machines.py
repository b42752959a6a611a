"""From ``model=auto``, or a model for another kind of label, to the models that learn the label at hand."""

import inspect
from collections.abc import Collection

from rkmflow.advice import setting
from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.estimator.configurable import chosen_parameters
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import Target
from rkmflow.registry import plugins
from rkmflow.search import learned
from rkmflow.search.auto import MACHINES, Auto, machines_for, with_quick_solver
from rkmflow.search.candidates import with_params


def auto_machines(auto: Auto, search: object, fixed: Collection[str], dataset: Dataset) -> list[Model]:
    """The machines among which ``auto`` chooses on this data, each with the parameters that were set."""
    if dataset.labels is None:
        raise InputError(
            f"{dataset.name} has no label to learn. Name it with {setting('data.label')}, or choose a model "
            f"that needs none, such as {setting('model', 'kpca')}."
        )
    switches = learned.switches(auto, {*chosen_parameters(auto), *fixed}) if search == "auto" else {}
    learns = learned.learns(with_params(auto, switches))
    if learns:
        names = machines_for(Target.named(dataset.target).read(dataset.labels))
    else:  # a given kernel is tuned on a grid, which is quick only where the search is fast
        suitable = MACHINES[dataset.target]
        fast = (name for name in suitable if plugins().get("model", name).fast_search)
        names = [next(fast, suitable[0])]
    return [with_quick_solver(in_place_of(auto, name, dataset), learns) for name in names]


def in_place_of(model: Model, name: str, dataset: Dataset) -> Model:
    """The model called ``name``, with the parameters that were set on another."""
    model_class = plugins().get("model", name)
    params = {key: getattr(model, key) for key in chosen_parameters(model)}
    for key in params.keys() - inspect.signature(model_class).parameters.keys():
        is_the_default = repr(params.pop(key)) == repr(getattr(type(model), key, None))
        if not is_the_default:
            raise InputError(
                f"The labels of {dataset.name} are {dataset.target}, so the model is {name}, which has no "
                f"option {key!r}. Leave that out, or set {setting('data.target')}."
            )
    replacement = model_class(**params)
    replacement.check_parameters()
    return replacement
