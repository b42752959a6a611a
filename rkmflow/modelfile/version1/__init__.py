"""The migration from format 1 to format 2. Format 1 held each object's attributes as 0.1.0 named them.

Each step changes an object's attributes in place. The objects inside it are still ``Saved``, in format 2.
"""

import re
import zipfile

from rkmflow.modelfile.records import Saved, declared
from rkmflow.modelfile.version1 import kernels, layouts, models, prepared, preprocessing, solvers

STEPS = (kernels, models, solvers, preprocessing, layouts, prepared)


def upgrade(saved: Saved) -> None:
    for step in STEPS:
        step.upgrade(saved.group, saved.name, saved.state)


def own_attributes(saved: Saved, kind: type) -> list[str]:
    """The attributes that are a plugin's or a user's own, which format 1 did not list.

    A class that declares its record knows them all, except for a note that a user may have put on a model.
    """
    own = sorted(saved.state.keys() - set(declared(kind)))
    if "record" in vars(kind):
        return [key for key in own if saved.group == "model" and not key.endswith("_")]
    return own


def scikit_learn_version(estimator: zipfile.ZipFile) -> str | None:
    """Format 1's manifest has no such version, but skops kept each estimator's own."""
    schema = estimator.read("schema.json").decode()
    found = re.search(r'"_sklearn_version".*?"content": "\\"([\w.+]+)\\""', schema, re.DOTALL)
    return found[1] if found else None
