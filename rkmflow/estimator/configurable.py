"""Parameters declared as annotated class attributes, and documented once."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, dataclass_transform

from sklearn.base import BaseEstimator

from rkmflow.estimator.docstrings import with_inherited_entries
from rkmflow.parameters import Rule

YIELDING = ("positive", "threshold", "kernel_params")
"""Common words, which a plugin may want for parameters of its own."""


class YieldingProperty:
    """A property that gives way to a plugin's own attribute of the same name."""

    def __init__(self, getter: Callable[[Any], Any]) -> None:
        self.getter, self.name, self.__doc__ = getter, getter.__name__, getter.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance)[self.name] if self.name in vars(instance) else self.getter(instance)

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self.name] = value


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable(BaseEstimator):
    """A subclass's annotated attributes join its parents' as keyword parameters, as in a dataclass.

    Its ``rules`` join theirs likewise, and so do the parameters and attributes in its docstring.
    """

    rules: ClassVar[dict[str, Rule]] = {}

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        parents = [base for base in cls.__bases__ if issubclass(base, Configurable)]
        cls.__doc__ = with_inherited_entries(cls.__doc__, [parent.__doc__ or "" for parent in parents])
        if (inspect.get_annotations(cls) or len(parents) > 1) and "__init__" not in vars(cls):
            dataclasses.dataclass(cls, repr=False, eq=False, kw_only=True)
        own_rules = vars(cls).get("rules", {})
        tables = (getattr(base, "rules", {}) for base in reversed(cls.__bases__))
        inherited = {name: rule for table in tables for name, rule in table.items()}
        taken = {name for name in YIELDING if cls.redefines(name) and name in vars(cls)}
        cls.rules = {name: rule for name, rule in inherited.items() if name not in taken} | own_rules

    @classmethod
    @cache  # a search asks for each of its candidates
    def redefines(cls, name: str) -> bool:
        """Whether a subclass has given its own meaning to one of the ``YIELDING`` parameters."""
        declaring = [base for base in cls.__mro__ if name in {*vars(base), *inspect.get_annotations(base)}]
        return name in YIELDING and len(declaring) > 1

    def _offered(self, name: str) -> Any:
        """The value of a ``YIELDING`` parameter, or None, which turns the framework's feature off."""
        return None if self.redefines(name) else getattr(self, name)

    def check_parameters(self) -> None:
        """Raise :class:`InputError` for a parameter that is not valid."""
        for name, rule in self.rules.items():
            rule.check(name, getattr(self, name))
