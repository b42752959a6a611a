"""Parameters declared as annotated class attributes, and documented once."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Self, dataclass_transform

from sklearn.base import BaseEstimator

from rkmflow.errors import PluginError
from rkmflow.estimator.docstrings import with_inherited_entries
from rkmflow.parameters import Rule

COMMON_WORDS = ("positive", "threshold", "kernel_params")
"""Parameters of the bases that a subclass may not declare again, as it would likely mean something else."""


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable(BaseEstimator):
    """An object whose keyword parameters are its class's annotated attributes, and those of its parents.

    An instance holds only the parameters that it was given, and finds the defaults on its class. So a value
    that was set can be told from a default that equals it. A class's ``rules`` join its parents', and so do
    the parameters and attributes in its docstring.
    """

    rules: ClassVar[dict[str, Rule]] = {}
    positional: ClassVar[tuple[str, ...]] = ()
    """The parameters that may also be given by position."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        parents = [base for base in cls.__bases__ if issubclass(base, Configurable)]
        _refuse_clashes(cls, parents)
        cls.__doc__ = with_inherited_entries(cls.__doc__, [parent.__doc__ or "" for parent in parents])
        if "__init__" not in vars(cls) and (_declared_by(cls) or len(parents) > 1):
            cls.__init__ = _constructor(cls)  # type: ignore[method-assign]
        rules: dict[str, Rule] = {}
        for base in reversed(cls.__bases__):
            rules |= getattr(base, "rules", {})
        cls.rules = rules | vars(cls).get("rules", {})

    def check_parameters(self) -> None:
        """Raise :class:`InputError` for a parameter that is not valid."""
        for name, rule in self.rules.items():
            rule.check(name, getattr(self, name))

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        for name in self.get_params(deep=False).keys() - vars(self).keys():
            vars(copy).pop(name, None)
        return copy


def chosen_parameters(configured: Configurable) -> set[str]:
    """The parameters that the user has set, even if to their defaults.

    >>> from rkmflow import MvRKM
    >>> sorted(chosen_parameters(MvRKM(kernel="rbf").set_params(lam=2)))
    ['kernel', 'lam']
    """
    # A hand-written constructor stores its defaults too. There, only another value shows a choice.
    stored_anyway = vars(type(configured)())
    return {
        name
        for name, value in configured.get_params(deep=False).items()
        if name in vars(configured)
        and (name not in stored_anyway or repr(value) != repr(stored_anyway[name]))
    }


def still_holds(kind: type, promise: str, about: tuple[str, ...]) -> bool:
    """Whether a class is bound by the attribute ``promise``, which a parent made ``about`` some methods.

    It is not if it replaces one of those methods and does not make the promise again.
    """
    for base in kind.__mro__:
        if promise in vars(base):
            return True
        if vars(base).keys() & about:
            return False
    return False


def _declared_by(kind: type) -> dict[str, Any]:
    """The parameters that one class declares, with their annotations."""
    annotations = inspect.get_annotations(kind)
    return {name: annotation for name, annotation in annotations.items() if "ClassVar" not in str(annotation)}


def parameters_of(kind: type) -> dict[str, Any]:
    """The parameters that a class declares or inherits, with their annotations."""
    parameters: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if issubclass(base, Configurable):
            parameters |= _declared_by(base)
    return parameters


def _refuse_clashes(kind: type, parents: Collection[type]) -> None:
    for parent in parents:
        taken = [name for name in _declared_by(kind) if callable(getattr(parent, name, None))]
        taken = [name for name in taken if name not in parameters_of(parent)]
        taken += [name for name in COMMON_WORDS if name in vars(kind) and name in parameters_of(parent)]
        if taken:
            raise PluginError(
                f"{kind.__name__} declares the parameter {taken[0]!r}, and its base {parent.__name__} uses "
                "that name itself. Give the parameter another name."
            )


def _constructor(kind: type[Configurable]) -> Callable[..., None]:
    """An ``__init__`` that stores the parameters that it is given, and no others."""
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
    for name, annotation in parameters_of(kind).items():
        default = getattr(kind, name, inspect.Parameter.empty)
        if isinstance(default, dataclasses.Field):
            default = default.default_factory() if callable(default.default_factory) else default.default
            setattr(kind, name, default)
        by_position = name in kind.positional
        how = inspect.Parameter.POSITIONAL_OR_KEYWORD if by_position else inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, how, default=default, annotation=annotation))
    parameters.sort(key=lambda parameter: parameter.kind)
    signature = inspect.Signature(parameters)
    class_name = kind.__name__

    def __init__(self: Configurable, *arguments: object, **given: object) -> None:
        try:
            given = signature.bind(self, *arguments, **given).arguments
        except TypeError as error:
            raise TypeError(f"{class_name}() {error}. Its parameters are given by keyword.") from None
        del given["self"]
        self.__dict__.update(given)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__
