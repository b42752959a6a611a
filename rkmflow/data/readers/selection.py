"""Picking the columns of one table or matrix: by widths, or by names, patterns and ranges."""

import fnmatch
import itertools
import re
from collections.abc import Mapping
from typing import Any

from rkmflow.data.readers.options import ColumnKey, as_list
from rkmflow.data.readers.table import no_such_column
from rkmflow.data.wording import fold, option
from rkmflow.errors import InputError


def select_columns(file: str, columns: list[str], features: list[str], views: Any) -> dict[str, list[str]]:
    """Each view's columns. Patterns and ranges keep only ``features``; a name or position is exact."""
    specs = list(views.values()) if isinstance(views, Mapping) else as_list(views)
    if not isinstance(views, Mapping) and all(isinstance(spec, int) for spec in specs):
        if sum(specs) != len(features) or min(specs, default=0) < 1:
            raise InputError(
                f"{option('views')} gives the widths {specs}, but {file} has {len(features)} feature "
                "columns. To pick columns by position, use ranges such as 0:4 or lists such as [0,2]."
            )
        cuts = itertools.pairwise([0, *itertools.accumulate(specs)])
        groups = [features[start:stop] for start, stop in cuts]
    else:
        groups = [pick(file, columns, as_list(spec), "views", set(features)) for spec in specs]
    if not all(groups):
        raise InputError(
            f"{option('views')} leaves view {groups.index([]) + 1} of {file} with no feature columns."
        )
    if isinstance(views, Mapping):
        return dict(zip(map(str, views), groups, strict=True))
    titles = [group[0] if len(group) == 1 else f"{group[0]} to {group[-1]}" for group in groups]
    return {title + "'" * titles[:v].count(title): groups[v] for v, title in enumerate(titles)}


def select_places(file: str, places: list[int], views: Any) -> dict[str, list[int]]:
    """The same for columns that have no names: each view's members of ``places``."""
    numbers = [str(j) for j in range(len(places))]
    groups = select_columns(file, numbers, numbers, views)
    return {title: [places[int(j)] for j in group] for title, group in groups.items()}


def pick(
    file: str, columns: list[str], keys: list[ColumnKey], setting: str, allowed: set[str] | None = None
) -> list[str]:
    """The columns for names, positions, patterns (fou_*) and ranges (0:4, 0-3 or age:weight)."""
    places = {fold(name): j for j, name in enumerate(columns)} | {name: j for j, name in enumerate(columns)}
    picked = []
    for key in keys:
        text = str(key) if str(key) in places else fold(key)
        if isinstance(key, int) and -len(columns) <= key < len(columns):
            picked.append(columns[key])
        elif not isinstance(key, int) and text in places:
            picked.append(columns[places[text]])
        elif not isinstance(key, int) and (found := _spanned(columns, places, text)):
            picked += [name for name in found if allowed is None or name in allowed]
        else:
            raise no_such_column(file, columns, key, setting)
    return list(dict.fromkeys(picked))


def _spanned(columns: list[str], places: dict[str, int], text: str) -> list[str]:
    if span := re.fullmatch(r"(-?\d+)?:(-?\d+)?|(\d+)-(\d+)", text):
        start, stop = (span[3], int(span[4]) + 1) if span[3] else (span[1], span[2])
        inside = int(stop or 0) <= len(columns)
        return columns[int(start or 0) : None if stop is None else int(stop)] if inside else []
    if len(ends := text.split(":")) == 2 and all(end in places for end in ends):
        return columns[places[ends[0]] : places[ends[1]] + 1]
    return [name for name in columns if fnmatch.fnmatchcase(fold(name), text)]
