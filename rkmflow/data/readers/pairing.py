"""Pairing by position the rows of files that share no ids."""

from __future__ import annotations

import numpy as np

from rkmflow.data.readers.opening import DataFile
from rkmflow.data.wording import option
from rkmflow.errors import InputError


def pair_by_position(heights: dict[DataFile, int]) -> None:
    """Give ``rows`` to the files that have none yet. ``heights`` are each file's own rows."""
    first = next((file for file in heights if file.matched), next(iter(heights)))
    loose = [file for file in heights if not file.matched]
    if not first.matched and len(loose) > 1 and _keep_blank_rows(heights):
        return
    for file in loose:
        if heights[file] != heights[first]:
            what = "rows" if file.role == "views" else file.role
            raise InputError(
                f"{first.name} has {heights[first]} rows but {file.name} has {heights[file]} {what}. Every "
                "file needs one row for each sample, or an id column to match them by. A test file goes in "
                f"{option('test')}, and samples in columns need {option('transpose', True)}."
            )
        file.rows = first.rows


def _keep_blank_rows(heights: dict[DataFile, int]) -> bool:
    """Blank rows stand for samples that a file lacks, if counting them makes the files equally long."""
    places, room = {}, {}
    for file, height in heights.items():
        lines = file.table.lines if file.table and file.format != "arff" else None
        places[file] = np.arange(height) if lines is None else lines.of(np.arange(height)) - lines.first
        room[file] = height if lines is None else lines.last - lines.first + 1
    total = max(int(own[-1]) + 1 for own in places.values())
    # One blank line at the very end is more likely a slip of the editor.
    slip = any(height == total - 1 == places[file][-1] + 1 for file, height in heights.items())
    if slip or min(room.values()) < total or set(heights.values()) == {total}:
        return False
    filled = np.unique(np.concatenate(list(places.values())))
    for file, own in places.items():
        if len(own) < len(filled):
            file.rows = np.full(len(filled), -1)
            file.rows[np.searchsorted(filled, own)] = np.arange(len(own))
            file.notes.append(f"{len(filled) - len(own)} blank rows stand for samples that it lacks")
    return True
