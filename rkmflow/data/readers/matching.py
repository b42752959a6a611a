"""Pairing the rows of several files: by the ids that they share, and only failing that by position."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.readers.identifiers import IDENTIFIER
from rkmflow.data.readers.keys import RowKey, best_pair, candidate_keys
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.options import Options
from rkmflow.data.wording import option
from rkmflow.errors import InputError


def match_by_id(files: list[DataFile], options: Options, spared: Collection[str] = ()) -> None:
    """Give the files that share ids their ``rows``. Samples that the first file lacks come after its own."""
    if len(files) < 2 or options.id is False:
        return
    keys = {file: found for file in files if (found := candidate_keys(file, options, spared))}
    if len(keys) < 2:
        return
    first, *others = keys
    heights = {file: len(own[0].values) for file, own in keys.items()}
    placed = keys[first]  # the keys of the files so far, each with a value or null for every sample so far
    rows_of: dict[DataFile, np.ndarray] = {}
    naming = None  # the place among them of the key that names the samples
    for file in others:
        if (pair := best_pair(placed, keys[file])) is None:
            # It goes by position, but may have ids for the files after it.
            if heights[file] == heights[first]:
                total = len(placed[0].values)
                placed += [_at_rows(key, np.arange(heights[file]), total) for key in keys[file]]
            continue
        ours, theirs = pair
        rows_of[first] = np.arange(heights[first])
        rows_of[file] = rows = _join(ours, theirs, asked=options.id is not None)
        place = placed.index(ours)
        naming = place if naming is None else naming
        placed = [_at_rows(key, np.arange(len(key.values)), len(rows)) for key in placed]
        placed[place] = replace(ours, values=pc.coalesce(placed[place].values, _at_rows(theirs, rows).values))
        placed += [_at_rows(key, rows) for key in keys[file] if key.column != theirs.column]
        for key in pair:
            if key.column is not None:
                key.file.layout.id = key.column
                key.file.left_out.setdefault(key.column, IDENTIFIER)
    if naming is not None and not placed[naming].may_be_reset:
        first.ids = placed[naming].values
    for file, rows in rows_of.items():
        file.matched = True
        rows = _padded(rows, len(placed[0].values))
        file.rows = None if np.array_equal(rows, np.arange(heights[file])) else rows


def _padded(rows: np.ndarray, total: int) -> np.ndarray:
    return np.pad(rows, (0, total - len(rows)), constant_values=-1)


def _at_rows(key: RowKey, rows: np.ndarray, total: int | None = None) -> RowKey:
    rows = _padded(rows, total or len(rows))
    return replace(key, values=key.values.take(pa.array(rows, mask=rows < 0)))


def _join(ours: RowKey, theirs: RowKey, *, asked: bool) -> np.ndarray:
    """The file's row for each sample so far, followed by its rows for new samples."""
    file = theirs.file
    height = len(theirs.values)
    if ours.values.equals(theirs.values) and (len(theirs.different) == height or not asked):
        return np.arange(height)
    if len(theirs.different) < height:
        counts = theirs.values.value_counts()
        commonest = counts[int(np.argmax(counts.field("counts")))]["values"]
        fault = "has an empty cell" if theirs.values.null_count else f"repeats '{commonest}'"
        raise InputError(
            f"In {file.name}, the id in {theirs.title} {fault}. Give each row its own id; only the first "
            "file may have several rows for one."
        )
    same_columns = file.role == "views" and file.features == ours.file.features
    if same_columns and ours.counts and theirs.counts and height != len(ours.different):
        raise InputError(
            f"{ours.file.name} and {file.name} have the same columns and each numbers its own rows, but "
            f"several files are views of the same rows. A test file goes in {option('test')}."
        )
    rows = pc.index_in(ours.values, theirs.values).fill_null(-1).to_numpy().astype(np.intp)
    new = np.setdiff1d(np.arange(height), rows)
    note = f"rows matched to {ours.file.name} by {theirs.title}"
    if file.role != "views":
        if len(new):
            note += f"; {len(new)} have no features, and are left out"
        file.notes.append(note)
        return rows
    lacking = np.count_nonzero(rows < 0)
    if lacking or len(new):
        note += f"; it lacks {lacking} samples and adds {len(new)}"
    file.notes.append(note)
    return np.concatenate([rows, new])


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
    """Take blank rows for samples that a file lacks, if that makes the files equally long. Says whether."""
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
