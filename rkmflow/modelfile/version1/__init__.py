"""The migration from format 1, which held each object's attributes as release 0.1.0 named them.

Each step changes an object's attributes in place, after the objects inside it have been built.
"""

import re
import zipfile
from typing import Any

from rkmflow.modelfile.records import UNSET, State, build, declared, optional
from rkmflow.modelfile.version1 import kernels, layouts, models, prepared, preprocessing, solvers

STEPS = (kernels, models, solvers, preprocessing, layouts, prepared)


def migrated(group: str, name: str, kind: type, state: State) -> Any:
    for step in STEPS:
        step.upgrade(group, name, state)
    state = dict.fromkeys(optional(kind), UNSET) | state
    # Format 1 did not say which attributes were a plugin's or a user's own. A class that declares its
    # record knows them all, except for a note that a user may have put on a model.
    own = state.keys() - set(declared(kind))
    if "record" in vars(kind):
        own = {key for key in own if group == "model" and not key.endswith("_")}
    return build(kind, state, own)


def scikit_learn_version(estimator: zipfile.ZipFile) -> str | None:
    """Format 1's manifest has no such version, but skops kept each estimator's own."""
    schema = estimator.read("schema.json").decode()
    found = re.search(r'"_sklearn_version".*?"content": "\\"([\w.+]+)\\""', schema, re.DOTALL)
    return found[1] if found else None
