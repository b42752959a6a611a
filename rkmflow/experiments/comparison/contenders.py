"""The models of a comparison, from the short forms in which settings name them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from rkmflow.advice import setting
from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.estimator.adapter import from_sklearn, is_estimator
from rkmflow.estimator.configurable import chosen_parameters
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import Target, is_supervised
from rkmflow.experiments.scores.kinds import KINDS
from rkmflow.parameters import BOOLEAN, Rule, integer, is_list, one_of
from rkmflow.registry import choices, plugins
from rkmflow.search.auto import MACHINES, Auto

_SEARCH = one_of("auto", "grid", "paper", "none") | Rule("a grid", lambda x: isinstance(x, Mapping))
_NOT_PARAMETERS = ("search", "halving", "scaling", "ranked")


@dataclass(frozen=True)
class Contender:
    """A model, and how it is tuned."""

    model: str | Model
    """A plugin's name, or a model that is cloned."""
    title: str
    params: dict[str, Any] = field(default_factory=dict)
    """Held fixed."""
    search: str | Mapping[str, Any] = "auto"
    halving: bool | int = False
    """Whether to use successive halving, or the number of training rows above which to use it."""
    scaling: str | list[str] = "auto"
    ranked: bool = True
    """False shows its scores but keeps it out of the ranks and tests."""
    optional: bool = False
    """Whether it is left out when the label is of another kind, as the default models are."""

    @property
    def plugin(self) -> str:
        return self.model if isinstance(self.model, str) else type(self.model).__name__

    @property
    def target_kinds(self) -> set[str]:
        """The kinds of label that it takes, itself or through its counterpart."""
        model = _blank(self.model)
        if isinstance(model, Auto):
            return set(MACHINES)
        own = [Target.named(each.target_kind) for each in (model, _blank(model.counterpart or model))]
        return {kind for kind in KINDS if any(target.includes(kind) for target in own)}

    def build(self, seed: int = 0, memory: str | int = "auto") -> Model:
        model = _blank(self.model)
        known = model.get_params()
        for name in self.params:
            if name not in known:
                raise InputError(f"The model {self.plugin} has no parameter {name!r}. {choices(name, known)}")
        offered = {"random_state": seed, "memory": memory}
        unset = {name: value for name, value in offered.items() if name not in chosen_parameters(model)}
        model.set_params(**unset | self.params)
        model.check_parameters()
        return model

    def check(self) -> None:
        _SEARCH.check("search", self.search)
        (BOOLEAN | integer(0)).check("halving", self.halving)
        BOOLEAN.check("ranked", self.ranked)
        if not is_supervised(self.build()):
            raise InputError(f"{self.title} predicts no label, so it has no held-out score to compare.")

    def suited_to(self, target: str) -> Self | None:
        """This contender or its counterpart, whichever learns this kind of label."""
        model = _blank(self.model)
        if isinstance(model, Auto) or Target.named(model.target_kind).includes(target):
            return self
        if model.counterpart and target in self.target_kinds and isinstance(self.model, str):
            return replace(self, model=model.counterpart)
        if self.optional:
            return None
        raise InputError(
            f"{self.title} predicts {model.target_kind}, but the labels are {target}. Choose other models, "
            f"or set {setting('data.target', model.target_kind)}."
        )


def _blank(model: str | Model) -> Model:
    return plugins().get("model", model)() if isinstance(model, str) else clone(model)


def as_list(value: object) -> list[Any]:
    return list(value) if is_list(value) else [] if value is None else [value]  # type: ignore[call-overload]


def parse_contenders(
    entries: object, shared: Mapping[str, Any] | None = None, **tuning: Any
) -> list[Contender]:
    """Contenders from names, models, or mappings of ``model``, a Contender's fields and parameters.

    One mapping with no ``model`` gives such entries by title. ``shared`` parameters go to every model that
    has them, and ``tuning`` gives defaults for the Contender's fields.
    """
    if isinstance(entries, Mapping) and "model" not in entries:
        entries = [_as_mapping(entry) | {"title": title} for title, entry in entries.items()]
    contenders = []
    unused = set(shared or {})
    for entry in as_list(entries):
        own = _as_mapping(entry)
        model = _as_model(own.pop("model", None), entry)
        title = own.pop("title", None)
        if title is None:
            name = model if isinstance(model, str) else " ".join(repr(model).split())
            title = f"{name} ({', '.join(f'{key}={value}' for key, value in own.items())})" if own else name
        fields = {key: own.pop(key) for key in _NOT_PARAMETERS if key in own}
        known = _blank(model).get_params()
        unused -= set(known)
        params = {key: value for key, value in (shared or {}).items() if key in known} | own
        contenders.append(Contender(model, str(title), params, **tuning | fields))
    if contenders and unused:
        raise InputError(f"{min(unused)} is set, but none of the compared models has such a parameter.")
    return contenders


def _as_mapping(entry: object) -> dict[str, Any]:
    return dict(entry) if isinstance(entry, Mapping) else {"model": entry}


def _as_model(model: object, entry: object) -> str | Model:
    if isinstance(model, type) and (issubclass(model, Model) or is_estimator(model)):
        model = model()
    if isinstance(model, str | Model):
        return model
    if isinstance(model, BaseEstimator) or is_estimator(model):
        return from_sklearn(model)()
    if hasattr(model, "shape") or isinstance(model, Dataset):
        raise InputError(
            'The models come first and the data second, as in compare(["mvrkm", "forest"], table).'
        )
    raise InputError(f"{entry!r} names no model. Write a name, or {{model: NAME, PARAMETER: VALUE}}.")
