"""A conformance suite for plugin authors. With pytest:

    @pytest.mark.parametrize("check", checks(MyModel, MyWeighting, MyKernel), ids=str)
    def test_conformance(check):
        check()

Without it, ``verify(MyModel)`` runs every check and reports all that fail.
"""

import dataclasses
from collections.abc import Callable, Collection

from rkmflow.errors import InputError
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.kernel import KernelModel
from rkmflow.estimator.model import Model
from rkmflow.estimator.solving.problem import Weighting
from rkmflow.kernels.base import Kernel
from rkmflow.testing.models import (
    can_be_searched,
    can_travel,
    honours_weights,
    is_repeatable,
    learns,
    leaves_inputs_alone,
    margins_are_affine,
    solvers_agree,
    survives_missing_views,
    survives_saving,
    takes_every_input,
    works_in_blocks,
)
from rkmflow.testing.parts import is_positive_semidefinite, tiles_fit_together, weights_are_valid
from rkmflow.testing.samples import Probe, require

__all__ = ["Check", "checks", "verify"]

Suite = list[Callable[..., None]]

_ANY: Suite = [learns, leaves_inputs_alone, is_repeatable, takes_every_input, survives_saving, can_travel]
_UNSUPERVISED = [*_ANY, survives_missing_views]
_MODEL = [*_UNSUPERVISED, honours_weights, can_be_searched]
_BORDERED = [*_MODEL, solvers_agree, margins_are_affine, works_in_blocks]
_WEIGHTING = [weights_are_valid, *_ANY, works_in_blocks]
_KERNEL = [is_positive_semidefinite, tiles_fit_together, *_ANY, works_in_blocks]


@dataclasses.dataclass(frozen=True)
class Check:
    """One check of one plugin. Calling it raises if the plugin does not conform."""

    subject: str
    function: Callable[[Model], None]
    model: Model

    def __call__(self) -> None:
        self.function(self.model)

    def __str__(self) -> str:
        return f"{self.subject}-{self.function.__name__}"


def _suite_for(model: Model) -> Suite:
    if model.target_kind == "none":
        return [*_UNSUPERVISED, works_in_blocks] if isinstance(model, KernelModel) else _UNSUPERVISED
    return _BORDERED if isinstance(model, BorderedModel) else _MODEL


def checks(*plugins: object, skip: Collection[str] = ()) -> list[Check]:
    """The checks for models, weighting schemes and kernels, given as classes or configured objects.

    ``skip`` names checks that do not apply, such as "takes_every_input".

    Examples
    --------
    >>> from rkmflow import RBF
    >>> [str(check) for check in checks(RBF)][:2]
    ['RBF-is_positive_semidefinite', 'RBF-tiles_fit_together']
    """
    names = {function.__name__ for function in _BORDERED + _WEIGHTING + _KERNEL}
    if unknown := set(skip) - names:
        raise InputError(f"skip names {sorted(unknown)}, but the checks are {sorted(names)}.")
    found = []
    for plugin in (given() if isinstance(given, type) else given for given in plugins):
        model: Model
        if isinstance(plugin, Model):
            model, suite = plugin, _suite_for(plugin)
        elif isinstance(plugin, Weighting):
            model, suite = Probe(weighting=plugin), _WEIGHTING
        elif isinstance(plugin, Kernel):
            model, suite = Probe(kernel=plugin), _KERNEL
        else:
            raise InputError(f"{plugin!r} is not an rkmflow Model, Weighting or Kernel.")
        if isinstance(model, KernelModel) and model.learns_kernel():  # so small a budget shrinks its sample
            suite = [check for check in suite if check is not works_in_blocks]
        found += [Check(type(plugin).__name__, f, model) for f in suite if f.__name__ not in skip]
    return found


def verify(*plugins: object, skip: Collection[str] = ()) -> None:
    """Run :func:`checks`. Print a line if all pass, or raise an AssertionError that names each failure."""
    failures = []
    suite = checks(*plugins, skip=skip)
    for check in suite:
        try:
            check()
        except Exception as error:
            failures.append(f"{check}: {type(error).__name__}: {str(error).strip()}")
    require(not failures, "\n\n".join(failures))
    print(f"All {len(suite)} checks passed.")
