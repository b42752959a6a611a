"""Putting off an import that a library makes at once, and that a run seldom needs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


@contextmanager
def deferred(name: str) -> Iterator[None]:
    """Within this block, ``import name`` does nothing until something is read from the module.

    It suits SciPy's subpackages, which ``scipy`` imports by itself when they are first used.
    """
    stand_in = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def read(attribute: str) -> object:
        withdraw()
        return getattr(import_module(name), attribute)

    vars(stand_in)["__getattr__"] = read
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()
