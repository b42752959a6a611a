"""The datasets of a comparison, from the short forms in which settings name them."""

import inspect
import os
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

from rkmflow.errors import InputError
from rkmflow.experiments.comparison_plan import Source, as_list
from rkmflow.parameters import is_list
from rkmflow.registry import choices, plugins


def parse_sources(entries: Any, options: Mapping[str, Any] | None = None, seed: int = 0) -> list[Source]:
    """Sources from paths, dataset names, ``LOADER:NAME``, or mappings of ``data`` and a loader's options.

    ``options`` are defaults for every dataset whose loader takes them.
    """
    if not isinstance(options, Mapping | None):
        raise InputError(f"data_options must be a mapping such as {{label: outcome}}, not {options!r}.")
    shared = dict(options or {})
    default = {"data": shared.pop("data", "file")}
    given = [default | _as_mapping(entry) for entry in as_list(entries)]
    repeats, unused, sources = Counter(map(_title, given)), set(shared), []
    for own in given:
        title = _title(own)
        if repeats[title] > 1 and own.get("path") and "title" not in own:
            title = " + ".join(map(str, as_list(own["path"])))  # files of one name in different folders
        own.pop("title", None)
        note, name = own.pop("note", None), own.pop("data")
        loader = plugins().get("dataset", name)
        known = inspect.signature(loader).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            for key in own.keys() - known.keys():
                raise InputError(f"The dataset {name} has no option {key!r}. {choices(key, known)}")
        defaults = {key: value for key, value in ({"seed": seed} | shared).items() if key in known}
        unused -= defaults.keys()
        sources.append(Source(title, partial(loader, **defaults | own), note))
    if sources and unused:
        raise InputError(f"data_options has {min(unused)!r}, which none of the datasets takes.")
    return sources


def _as_mapping(entry: Any) -> dict[str, Any]:
    if isinstance(entry, Mapping):
        return dict(entry)
    if is_list(entry):
        return {"data": "file", "path": list(entry)}
    text = str(entry)
    loader, colon, name = text.partition(":")
    if loader in plugins().entries("dataset") and not os.path.isfile(text):
        return {"data": loader} | ({"name": name} if colon else {})
    if not (colon or PurePath(text).suffix or PurePath(text).name != text or os.path.exists(text)):
        raise InputError(
            f"{text!r} is neither a file nor a dataset. {choices(text, plugins().entries('dataset'))}"
        )
    return {"data": "file", "path": text}


def _title(own: Mapping[str, Any]) -> str:
    if (title := own.get("title", own.get("name"))) is not None:
        return str(title)
    if is_list(own.get("classes")):
        return " vs ".join(map(str, own["classes"]))
    if own["data"] == "file" and own.get("path"):
        return " + ".join(PurePath(str(path)).stem for path in as_list(own["path"]))
    return str(own["data"])
