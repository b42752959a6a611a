"""The datasets of a comparison, from the short forms in which settings name them."""

import os
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from rkmflow.advice import either
from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.experiments.comparison.plan import DatasetSource
from rkmflow.registry import choices, plugins
from rkmflow.workflow.inputs import call_loader, refuse_unknown_options, taken_by

_PATH = str | os.PathLike


def parse_sources(
    entries: object, options: Mapping[str, Any] | None = None, seed: int = 0
) -> list[DatasetSource]:
    """Sources from paths, names, ``LOADER:NAME``, data in memory, or mappings of ``data`` and its options.

    One mapping of such entries gives them by title. ``options`` are defaults for every dataset whose loader
    takes them.
    """
    if not isinstance(options, Mapping | None):
        raise InputError(f"data_options must be a mapping such as {{label: outcome}}, not {options!r}.")
    if isinstance(entries, list) and all(isinstance(entry, DatasetSource) for entry in entries):
        return entries
    shared = dict(options or {})
    default = {"data": shared.pop("data", "file")}
    given = [default | own for own in _described(entries)]
    titles = [_title(own, number) for number, own in enumerate(given, 1)]
    repeats = Counter(titles)
    unused = set(shared)
    sources = []
    for number, (own, title) in enumerate(zip(given, titles, strict=True), 1):
        if repeats[title] > 1 and "title" not in own:
            title = _distinct_title(own, title, number)
        own.pop("title", None)
        note = own.pop("note", None)
        data = own.pop("data")
        loader = partial(_given, data) if isinstance(data, Dataset) else plugins().get("dataset", data)
        refuse_unknown_options(loader, own, f"The dataset {title}")
        defaults = taken_by(loader, {"seed": seed} | shared)
        unused -= defaults.keys()
        sources.append(DatasetSource(title, partial(call_loader, loader, defaults | own), note))
    if sources and unused:
        where = either("data_options has", "compare has no option")
        raise InputError(f"{where} {min(unused)!r}, and none of the datasets takes it.")
    return sources


def _given(dataset: Dataset) -> Dataset:
    return dataset


def _is_column(value: object) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and np.isscalar(value[0]) and not all(map(_is_file, value))
    return getattr(value, "ndim", None) == 1


def _is_file(value: object) -> bool:
    return isinstance(value, _PATH) and bool(PurePath(value).suffix)


def _describes(entry: Mapping[str, Any]) -> bool:
    """Whether it holds a loader's options, and not the columns or views themselves."""
    holds_data = all(_is_column(value) or hasattr(value, "shape") for value in entry.values())
    return "data" in entry or "path" in entry or not holds_data or set(entry) == {"classes"}


def _by_title(entries: Mapping[str, Any]) -> bool:
    return not ("data" in entries or "path" in entries or any(map(_is_column, entries.values())))


def _described(entries: object) -> list[dict[str, Any]]:
    if isinstance(entries, Mapping) and _by_title(entries):
        return [_as_mapping(entry) | {"title": title} for title, entry in entries.items()]
    return [_as_mapping(entry) for entry in (entries if isinstance(entries, list | tuple) else [entries])]


def _as_mapping(entry: object) -> dict[str, Any]:
    if isinstance(entry, Mapping) and _describes(entry):
        own = dict(entry)
        if isinstance(data := own.get("data", "file"), str) and data in plugins().entries("dataset"):
            return own
        return own | _as_mapping(data)
    if isinstance(entry, Dataset):
        return {"data": entry}
    if not isinstance(entry, str | int):
        return {"data": "file", "path": entry}
    text = str(entry)
    loader, colon, name = text.partition(":")
    if loader in plugins().entries("dataset") and not os.path.isfile(text):
        return {"data": loader} | ({"name": name} if colon else {})
    if not (colon or PurePath(text).suffix or PurePath(text).name != text or os.path.exists(text)):
        raise InputError(
            f"{text!r} is neither a file nor a dataset. {choices(text, plugins().entries('dataset'))}"
        )
    return {"data": "file", "path": text}


def _paths(own: Mapping[str, Any]) -> list[str]:
    """The dataset's paths. Data in memory has none."""
    given = own.get("path")
    parts = given if isinstance(given, list | tuple) else [given]
    return list(map(str, parts)) if all(isinstance(part, _PATH) for part in parts) else []


def _distinct_title(own: Mapping[str, Any], title: str, number: int) -> str:
    """Another title for a dataset whose usual one is shared, as by files of one name in different folders."""
    if paths := _paths(own):
        return " + ".join(paths)
    return f"{title} {number}" if isinstance(own["data"], Dataset) else title


def _title(own: Mapping[str, Any], number: int) -> str:
    if (title := own.get("title", own.get("name"))) is not None:
        return str(title)
    if isinstance(own["data"], Dataset):
        return own["data"].name
    if isinstance(own.get("classes"), list | tuple):
        return " vs ".join(map(str, own["classes"]))
    if own["data"] == "file":
        return " + ".join(PurePath(path).stem for path in _paths(own)) or f"data {number}"
    return str(own["data"])
