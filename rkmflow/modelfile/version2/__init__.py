"""The migration from format 2, which release 0.2.0 wrote, to format 3.

Each module here is one step, with a function ``upgrade(saved)`` that changes a ``Saved`` object in place.
The steps run in the order of their names, on every object, after the objects inside it have been built.
An attribute that ``record`` marks as optional needs no step: it is unset.
"""

import pkgutil
from importlib import import_module

from rkmflow.modelfile.records import Saved

FIRST = "estimators"
"""The step that runs before anything is built, as it replaces what scikit-learn may no longer open."""
LAST = "fitted"
"""The step that gathers a model's attributes into its fitted record. The others see them as they were."""
_OTHERS = {step.name for step in pkgutil.iter_modules(__path__)} - {FIRST}
STEPS = sorted(_OTHERS, key=lambda name: (name == LAST, name))


def upgrade_unbuilt(saved: Saved) -> None:
    import_module(f"{__name__}.{FIRST}").upgrade(saved)


def upgrade(saved: Saved) -> None:
    for step in STEPS:
        import_module(f"{__name__}.{step}").upgrade(saved)
