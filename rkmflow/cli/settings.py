"""From the composed configuration to a model and a dataset."""

import inspect
from dataclasses import dataclass
from typing import Any

from rkmflow.cli.groups import options
from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.bordered import BorderedClassifier
from rkmflow.parameters import BOOLEAN, NON_NEGATIVE, Rule, integer, one_of
from rkmflow.registry import choices, plugins
from rkmflow.runtime.budget import Budget, memory_bytes

TASKS = ("train", "predict", "compare", "sensitivity", "list")
_METRIC = Rule("the name of one metric", lambda x: isinstance(x, str))


@dataclass
class Settings:
    config: dict[str, Any]
    """The resolved configuration, as plain data."""
    overridden: frozenset[str] = frozenset()
    """The keys that were set on the command line, and the model's that were set in YAML."""

    def __post_init__(self) -> None:
        config = self.config
        if config["task"] not in TASKS:
            raise InputError(f"There is no task called {config['task']!r}. {choices(config['task'], TASKS)}")
        integer(0).check("seed", config["seed"])
        NON_NEGATIVE.check("checkpoint_every", config["checkpoint_every"])
        (one_of(None) | integer(2)).check("search.folds", self.search["folds"])
        (one_of(None) | _METRIC).check("search.scoring", self.search["scoring"])
        BOOLEAN.check("search.halving", self.search["halving"])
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

    def build_model(self) -> Classifier:
        config = self.config
        kind, params = self._plugin("model", "model")
        accepted = inspect.signature(kind).parameters
        shared = {"memory": config["memory"], "random_state": config["seed"]}
        params |= {name: value for name, value in shared.items() if name in accepted}
        if config["weighting"]["plugin"]:
            if "weighting" not in accepted:
                raise InputError(f"model={config['model']['plugin']} takes no weighting. Leave it out.")
            scheme, own = self._plugin("weighting", "weighting")
            params["weighting"] = scheme(**own)
        solver = dict(config["solver"])
        if issubclass(kind, BorderedClassifier):
            params |= {"solver": solver.pop("name")} | solver
        elif solver["name"] != "auto" or any(key.startswith("solver.") for key in self.overridden):
            raise InputError(f"model={config['model']['plugin']} has a solver of its own. Leave solver= out.")
        model = kind(**params)
        model.check_parameters()
        return model

    def load_dataset(self, schema: dict[str, Any] | None = None) -> Dataset:
        loader, params = self._plugin("data", "dataset")
        accepted = inspect.signature(loader).parameters
        filled = {"seed": self.config["seed"], "schema": schema}
        return loader(**params | {name: value for name, value in filled.items() if name in accepted})
