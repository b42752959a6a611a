"""``data.views`` for one table or matrix: widths, or column names, patterns and ranges."""

from __future__ import annotations

import fnmatch
import itertools
import re
from collections.abc import Mapping
from typing import Any

from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.readers.names import fold
from rkmflow.data.readers.sources import as_list
from rkmflow.errors import InputError


def select_columns(file: str, columns: list[str], features: list[str], views: Any) -> dict[str, list[str]]:
    """Each view's columns. Patterns and ranges keep only ``features``; a name or position is exact."""
    specs = list(views.values()) if isinstance(views, Mapping) else as_list(views)
    if not isinstance(views, Mapping) and all(isinstance(spec, int) for spec in specs):
        if sum(specs) != len(features) or min(specs, default=0) < 1:
            raise InputError(
                f"data.views gives the widths {specs}, but {file} has {len(features)} feature columns. To "
                "pick columns by position, use ranges such as 0:4 or lists such as [0,2]."
            )
        cuts = itertools.pairwise([0, *itertools.accumulate(specs)])
        groups = [features[start:stop] for start, stop in cuts]
    else:
        allowed = set(features)
        picks = [
            [match(file, columns, key, "data.views", allowed) for key in as_list(spec)] for spec in specs
        ]
        groups = [list(dict.fromkeys(itertools.chain(*pick))) for pick in picks]
    if not all(groups):
        raise InputError(f"data.views leaves view {groups.index([]) + 1} of {file} with no feature columns.")
    if isinstance(views, Mapping):
        return dict(zip(map(str, views), groups, strict=True))
    titles = [group[0] if len(group) == 1 else f"{group[0]} to {group[-1]}" for group in groups]
    return {title + "'" * titles[:v].count(title): groups[v] for v, title in enumerate(titles)}


def match(file: str, columns: list[str], key: Any, option: str, allowed: set[str] | None = None) -> list[str]:
    """The columns for a name, a position, a pattern (fou_*) or a range (0:4, 0-3 or age:weight)."""
    places = {fold(name): j for j, name in enumerate(columns)} | {name: j for j, name in enumerate(columns)}
    text = str(key) if str(key) in places else fold(key)
    if isinstance(key, int):
        if -len(columns) <= key < len(columns):
            return [columns[key]]
        found = []
    elif text in places:
        return [columns[places[text]]]
    elif span := re.fullmatch(r"(-?\d+)?:(-?\d+)?|(\d+)-(\d+)", text):
        start, stop = (span[3], int(span[4]) + 1) if span[3] else (span[1], span[2])
        found = columns[int(start or 0) : None if stop is None else int(stop)]
        found = found if int(stop or 0) <= len(columns) else []
    elif len(ends := text.split(":")) == 2 and all(end in places for end in ends):
        found = columns[places[ends[0]] : places[ends[1]] + 1]
    else:
        found = [name for name in columns if fnmatch.fnmatchcase(fold(name), text)]
    if not found:
        raise InputError(
            f"{option} names {key!r}, which is not in {file}. Its {len(columns)} columns are "
            f"{listing(columns, 20)}; positions count from 0."
        )
    return [name for name in found if allowed is None or name in allowed]
