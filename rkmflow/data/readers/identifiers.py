"""Columns that say which row this is: keeping them out of the features, and lining files up by them."""

from __future__ import annotations

from typing import Any

import numpy as np

from rkmflow.data.preprocessing.encoding import MAX_CATEGORIES, listing
from rkmflow.data.readers import names
from rkmflow.data.readers.cells import Column
from rkmflow.data.readers.parts import Part
from rkmflow.data.readers.sources import as_list
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError

EMPTY = "it is empty"
_DATES = "it holds dates or times"
_COUNTS = "it numbers the rows"
_LONGEST_ID = 255
_ENOUGH_ROWS = 10  # fewer rows can look like a count, or be all different, by chance


def find_identifiers(part: Part, asked: Any, label: Any) -> None:
    """Set aside the columns that are not features, and choose the one that names the rows."""
    table: Table = part.content
    if asked is False:
        return
    if asked is not None:
        set_identifier(part, asked)
    spared = {table.label, *map(table.find, as_list(label)), *part.left_out}
    candidates = [name for name in table.columns if name not in spared and not names.is_label(name)]
    reasons = {name: reason for name in candidates if (reason := _why_not_feature(table, name))}
    part.left_out |= reasons
    keys = [name for name, reason in reasons.items() if reason not in (EMPTY, _DATES)]
    for name in sorted(keys, key=lambda name: (not names.is_id(name), reasons[name] == _COUNTS)):
        if part.id_name is None and _names_rows(table, name):
            part.id_name = name


def find_groups(parts: list[Part], asked: Any) -> None:
    for part in parts:
        if isinstance(asked, str | int):
            part.group_name = part.content.find(asked)
        elif asked is None:
            ids = [name for name in part.left_out if names.is_id(name) and name != part.id_name]
            part.group_name = next((name for name in ids if not _names_rows(part.content, name)), None)
        if part.group_name:
            part.left_out[part.group_name] = "it groups the rows"
            return
    if isinstance(asked, str | int) and parts:
        parts[0].content.require(asked, "data.groups")


def _names_rows(table: Table, name: str) -> bool:
    """Prose differs in every row too, but an array of ids gives every row the room of the longest."""
    values = set(table.column(name, as_text=True).present.tolist())
    return len(values) == table.n_rows and max(map(len, values)) <= _LONGEST_ID


def set_identifier(part: Part, key: Any) -> None:
    part.id_name = name = part.content.require(key, "data.id")
    part.left_out[name] = "data.id"


def id_values(table: Table, name: Any) -> np.ndarray:
    """An id column as text, so that long or zero-padded numbers stay as they were written."""
    return np.array([value or "" for value in table.column(name, as_text=True).values])


def may_be_identifier(table: Table, name: str) -> bool:
    """Whether a feature is all different whole numbers, which the user should hear about."""
    return _all_different(table.sample(name)) and _all_different(table.column(name))


def _all_different(column: Column) -> bool:
    values = column.values
    whole = not column.is_text and len(values) >= _ENOUGH_ROWS and (values == np.round(values)).all()
    return bool(whole and len(np.unique(values)) == len(values))


def align(parts: list[Part], *, asked: bool) -> None:
    """Put every table's rows in the order of the first one that has identifiers."""
    keyed = [part for part in parts if part.id_name is not None]
    if len(keyed) < 2:
        return
    first, wanted = keyed[0], _distinct_ids(keyed[0])
    for part in keyed[1:]:
        ids = _distinct_ids(part)
        if np.array_equal(ids, wanted):
            continue
        odd = sorted(set(ids.tolist()) ^ set(wanted.tolist()))
        counting = _only_counts(first) or _only_counts(part)
        if odd and not asked and (counting or names.fold(part.id_name) != names.fold(first.id_name)):
            part.notes.append(f"rows paired with {first.name} by position (data.id overrides)")
        elif odd:
            raise InputError(
                f"{first.name} and {part.name} do not hold the same rows: in column '{part.id_name}', "
                f"{listing(odd, 5)} appear in only one of them. Add or remove those rows; to pair rows by "
                "position, leave the column out with data.drop."
            )
        elif counting and not asked:
            # One file may have been numbered afresh after both were shuffled.
            raise InputError(
                f"{first.name} and {part.name} number their rows in different orders. To pair rows by that "
                f"number, set data.id={part.content.columns.index(part.id_name)}; to pair them by position, "
                "leave the column out with data.drop."
            )
        else:
            by_id = np.argsort(ids)
            part.content.order = by_id[np.searchsorted(ids, wanted, sorter=by_id)]
            part.notes.append(f"rows matched to {first.name} by '{part.id_name}'")


def _why_not_feature(table: Table, name: str) -> str | None:
    sample = table.sample(name)
    values = sample.present
    if not len(values):
        return EMPTY
    if name in table.text and not names.is_id(name):
        return None
    if sample.dates:
        return _DATES
    if not sample.is_text and (values != np.round(values)).any():
        return None
    if names.is_id(name):
        return "it is an identifier"
    likely = names.is_likely_id(name)
    if (sample.stray is not None and not likely) or len(set(values[:100].tolist())) <= len(values[:100]) / 2:
        return None

    column = table.column(name)
    if column.stray is not None and not likely:
        return None
    values = column.present
    n, distinct = len(values), len(set(values.tolist()))
    if column.is_text:
        unique = (n >= _ENOUGH_ROWS or likely) and distinct > 0.9 * n
        return "nearly every value is different" if unique or distinct > max(MAX_CATEGORIES, n / 2) else None
    first, steps = name == table.columns[0], np.diff(values)
    counts = distinct == n and np.ptp(values) == n - 1
    if counts and (likely or n >= _ENOUGH_ROWS or (first and n > 3 and (steps == 1).all())):
        return _COUNTS
    # Without a name to go by, identifiers stand first, and either rise or are long codes.
    leading = first and n >= 2 * _ENOUGH_ROWS
    unnamed = leading and ((steps > 0).all() or (not table.named and values.min() >= 1000))
    return "it looks like an identifier" if (likely or unnamed) and distinct > 0.9 * n else None


def _only_counts(part: Part) -> bool:
    name = str(part.id_name)
    return part.left_out[name] == _COUNTS and (name.startswith("unnamed") or not part.content.named)


def _distinct_ids(part: Part) -> np.ndarray:
    ids = id_values(part.content, part.id_name)
    values, counts = np.unique(ids, return_counts=True)
    if values[0] == "" or counts.max() > 1:
        fault = "has an empty cell" if values[0] == "" else f"repeats '{values[counts.argmax()]}'"
        raise InputError(f"In {part.name}, the id column '{part.id_name}' {fault}. Give each row its own id.")
    return ids
