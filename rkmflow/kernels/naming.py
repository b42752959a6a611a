"""From a model's parameters to one kernel object for each view."""

import copy
from collections.abc import Collection, Mapping

from rkmflow.advice import setting
from rkmflow.errors import InputError
from rkmflow.kernels.base import Kernel
from rkmflow.parameters import per_view
from rkmflow.registry import plugins


def make_kernels(
    kernel: object, n_views: int, params: Mapping[str, object] | None = None, **defaults: object
) -> list[Kernel]:
    """A fresh kernel for each view, from a name or a Kernel, or a list of them.

    Each of ``params`` is set on every kernel that has it, and one must. ``defaults`` go only to
    kernels that were given by name and have them.

    >>> make_kernels(["rbf", "polynomial"], 2, {"degree": 2}, coef0=0.5)
    [RBF(sigma=1.0), Polynomial(sigma=1.0, degree=2, coef0=0.5)]
    """
    params = params or {}
    kernels = []
    for given in per_view("kernel", kernel, n_views):
        if isinstance(given, str):
            kind = plugins().get("kernel", given)
            made = kind(**_known(kind.parameter_names(), {**defaults, **params}))
        else:
            made = copy.deepcopy(given)
        kernels.append(made.set_params(**_known(made.get_params(), params)))
    known = sorted({name for made in kernels for name in made.get_params()})
    if unknown := [name for name in params if name not in known]:
        offer = f"Choose from: {', '.join(known)}." if known else "They have no parameters."
        raise InputError(
            f"{setting('kernel_params')} names {unknown[0]!r}, which no kernel of this model has. {offer}"
        )
    return kernels


def _known(names: Collection[str], values: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if name in names}
