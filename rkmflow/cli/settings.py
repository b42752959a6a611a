"""From the composed configuration to a model and a dataset."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rkmflow.cli.groups import options, shares_solvers
from rkmflow.errors import InputError
from rkmflow.parameters import integer
from rkmflow.registry import choices, plugins

if TYPE_CHECKING:
    from rkmflow.data.dataset import Dataset
    from rkmflow.data.layout import Layout
    from rkmflow.estimator.model import Model

TASKS = ("train", "predict", "compare", "sensitivity", "list")


@dataclass
class Settings:
    config: dict[str, Any]
    """The resolved configuration, as plain data."""
    overridden: frozenset[str] = frozenset()
    """The keys that were set on the command line, and the model's that were set in YAML."""

    def __post_init__(self) -> None:
        from rkmflow.runtime.budget import Budget, memory_bytes

        config = self.config
        if config["task"] not in TASKS:
            raise InputError(f"There is no task called {config['task']!r}. {choices(config['task'], TASKS)}")
        integer(0).check("seed", config["seed"])
        Budget(memory_bytes(config["memory"]))

    @property
    def search(self) -> dict[str, Any]:
        return self.config["search"]

    @property
    def fixed(self) -> list[str]:
        """The model's parameters that the user set, even if to their defaults."""
        names = {key.split(".")[1] for key in self.overridden if key.startswith("model.")}
        return sorted(names - {"plugin"})

    def _plugin(self, group: str, kind: str) -> tuple[Any, dict[str, Any]]:
        given = dict(self.config[group])
        name = given.pop("plugin")
        target = plugins().get(kind, name)
        accepted = inspect.signature(target).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for key in given.keys() - accepted.keys():
                raise InputError(
                    f"{group}={name} has no option {key!r}. {choices(key, options(group, target))}"
                )
        # What is left at its default keeps the plugin's own value: YAML has no tuples.
        defaults = options(group, target)
        required = {key for key, parameter in accepted.items() if parameter.default is parameter.empty}
        return target, {
            key: value
            for key, value in given.items()
            if key in required or key not in defaults or repr(value) != repr(defaults[key])
        }

    def build_model(self) -> Model:
        from rkmflow.workflow.inputs import model_named

        config = self.config
        name = self.config["model"]["plugin"]
        kind, params = self._plugin("model", "model")
        accepted = inspect.signature(kind).parameters
        if config["weighting"]["plugin"]:
            if "weighting" not in accepted:
                raise InputError(f"model={name} takes no weighting. Leave it out.")
            scheme, own = self._plugin("weighting", "weighting")
            params["weighting"] = scheme(**own)
        solver = dict(config["solver"])
        if shares_solvers(kind):
            params["solver"] = solver.pop("name")
            for key, value in solver.items():
                is_default = key not in accepted or value == accepted[key].default
                if value is not None and (f"solver.{key}" in self.overridden or not is_default):
                    params[key] = value
        elif solver["name"] != "auto" or any(key.startswith("solver.") for key in self.overridden):
            raise InputError(f"model={name} has a solver of its own. Leave solver= out.")
        if config["device"] != "cpu":
            if "device" not in accepted:
                raise InputError(f"model={name} runs only on the processor. Leave device= out.")
            params["device"] = config["device"]
        return model_named(name, params, memory=config["memory"], random_state=config["seed"])

    def load_dataset(self, target: str = "auto", schema: Layout | None = None) -> Dataset:
        """The dataset, with labels of the kind ``target`` unless ``data.target`` names another."""
        from rkmflow.workflow.inputs import call_loader

        loader, params = self._plugin("data", "dataset")
        return call_loader(loader, params, target, seed=self.config["seed"], schema=schema)
