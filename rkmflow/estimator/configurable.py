"""Parameters declared as annotated class attributes, and documented once."""

import dataclasses
import inspect
from typing import ClassVar, dataclass_transform

from sklearn.base import BaseEstimator

from rkmflow.estimator.docstrings import with_inherited_entries
from rkmflow.parameters import Rule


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
        inherited = (vars(base).get("rules", {}) for base in reversed(cls.__mro__))
        cls.rules = {name: rule for rules in inherited for name, rule in rules.items()}

    def check_parameters(self) -> None:
        """Raise :class:`InputError` for a parameter that is not valid."""
        for name, rule in self.rules.items():
            rule.check(name, getattr(self, name))
