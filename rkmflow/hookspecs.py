"""The hooks a plugin may implement. Each returns a mapping from a name to the thing it names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from rkmflow import Dataset, Kernel, Model, Weighting

hookspec = pluggy.HookspecMarker("rkmflow")
hookimpl = pluggy.HookimplMarker("rkmflow")


@hookspec
def rkmflow_models() -> Mapping[str, type[Model]]:
    """Models, for ``model=NAME``. Their parameters become ``model.PARAMETER``."""
    raise NotImplementedError


@hookspec
def rkmflow_weightings() -> Mapping[str, type[Weighting]]:
    """Weighting schemes, for ``weighting=NAME``."""
    raise NotImplementedError


@hookspec
def rkmflow_kernels() -> Mapping[str, type[Kernel]]:
    """Kernels, for ``model.kernel=NAME``."""
    raise NotImplementedError


@hookspec
def rkmflow_datasets() -> Mapping[str, Callable[..., Dataset]]:
    """Loaders, for ``data=NAME``. Their keyword arguments become ``data.ARGUMENT``."""
    raise NotImplementedError
