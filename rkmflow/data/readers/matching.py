"""Pairing the rows of several files by the column whose values they share, whatever it is called."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.advice import either
from rkmflow.data.readers import names
from rkmflow.data.readers.cells import Notation, parse, plain_numbers
from rkmflow.data.readers.identifiers import DATES, ENOUGH_ROWS, ID_REASONS, IDENTIFIER, has_distinct_values
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.wording import fold, listing, option
from rkmflow.errors import InputError

_MOST_KEYS = 20  # a table with more columns that never repeat is one of large counts


@dataclass
class _Key:
    """A column, or a frame's index, that could name the rows."""

    file: DataFile
    column: str | None
    values: pa.Array
    evident: bool  # whether it is an identifier by its own name or look
    arbitrary: bool = False  # whether its name allows that the file numbered its rows for itself

    @cached_property
    def different(self) -> pa.Array:
        return self.values.drop_null().unique()

    @property
    def unique(self) -> bool:
        return len(self.different) == len(self.values) - self.values.null_count

    @cached_property
    def numbers(self) -> np.ndarray | None:
        return plain_numbers(self.different, Notation())

    @cached_property
    def counts(self) -> bool:
        """Whether the values are 0 or 1 and all that follow, in any order."""
        numbers = self.numbers
        return numbers is not None and numbers.min(initial=2) <= 1 and np.ptp(numbers) == len(numbers) - 1

    @property
    def own_count(self) -> bool:
        """A frame's index moves with its rows, so only one that reads 0, 1, 2... may have been reset."""
        in_order = (
            self.column is not None or self.values[:3].to_pylist() == ["0", "1", "2"][: len(self.values)]
        )
        return self.arbitrary and self.counts and in_order

    @property
    def title(self) -> str:
        return "its row names" if self.column is None else f"'{self.column}'"

    def shared(self, other: _Key) -> int:
        return pc.is_in(self.different, other.different).true_count


def match_by_id(files: list[DataFile], options: Options, spared: Collection[str] = ()) -> None:
    """Give the files that share ids their ``rows``. Samples that the first file lacks come after its own."""
    keyed = (
        [(file, _keys(file, options, spared)) for file in files]
        if files[1:] and options.id is not False
        else []
    )
    if len(keyed := [(file, keys) for file, keys in keyed if keys]) < 2:
        return
    (first, placed), *others = keyed
    height = total = len(placed[0].values)
    naming = None
    for file, keys in others:
        rows = np.arange(len(keys[0].values))
        if pair := _best_pair(placed, keys):
            ours, theirs = pair
            rows = _join(ours, theirs, asked=options.id is not None)
            total, file.rows, file.matched, first.matched = len(rows), rows, True, True
            ours.values = pc.coalesce(_padded(ours.values, total), _taken(theirs.values, rows))
            vars(ours).pop("different", None)
            naming = naming or ours
            for key in pair:
                if key.column is not None:
                    key.file.layout.id, key.file.left_out[key.column] = (
                        key.column,
                        key.file.left_out.get(key.column, IDENTIFIER),
                    )
        elif len(rows) != height:
            continue
        for key in placed:
            key.values = _padded(key.values, total)
        placed += [
            replace(key, values=_taken(key.values, rows)) for key in keys if not pair or key is not pair[1]
        ]
    first.rows = np.arange(height) if first.matched else None
    first.ids = naming.values if naming and not naming.own_count else None
    for file in files:
        if file.rows is not None:
            file.rows = _completed(file.rows, total, file.table.n_rows if file.table else None)


def _keys(file: DataFile, options: Options, spared: Collection[str]) -> list[_Key]:
    keys = []
    if (row_names := file.row_names) is not None:
        values = parse(row_names, Notation(usual=frozenset()), "text").cells()
        keys.append(_Key(file, None, values, evident=True, arbitrary=pa.types.is_integer(row_names.type)))
    if not (table := file.table):
        return keys
    if asked := table.find(options.id):
        return [_Key(file, asked, table.column(asked, "text").cells(), evident=True)]
    evident = [name for name, reason in file.left_out.items() if reason in ID_REASONS]
    labels = {*map(table.find, as_list(options.label)), *as_list(table.label), *spared}
    dates = [name for name, reason in file.left_out.items() if reason == DATES]
    rest = (name for name in dates + file.features[: 1 if file.turned else None] if name not in labels)
    unique = (name for name in rest if has_distinct_values(table, name) and not names.suggests_label(name))
    others = list(itertools.islice(unique, _MOST_KEYS + 1))
    others = others[:1] if len(others) > _MOST_KEYS else others
    for name in evident[:_MOST_KEYS] + others if len(table.columns) > 1 else ():
        arbitrary = names.is_row_number(name) or not table.named
        keys.append(_Key(file, name, table.column(name, "text").cells(), name in evident, arbitrary))
    return keys


def _best_pair(placed: list[_Key], keys: list[_Key]) -> tuple[_Key, _Key] | None:
    """The two keys by which a file joins those before it, or None if its rows go by position."""
    pairs = list(itertools.product(placed, keys))
    for ours, theirs in pairs:
        if ours.evident and theirs.evident:
            _respell(ours, theirs)
    best = max(
        (pair for pair in pairs if _name_the_same_rows(*pair)), key=lambda pair: _merit(*pair), default=None
    )
    if best and not any(key.own_count for key in best):
        return best
    true_ids = [pair for pair in pairs if all(key.evident and not key.arbitrary for key in pair)]
    for ours, theirs in true_ids:
        if _same_name(ours, theirs):
            raise InputError(
                f"{ours.file.name} and {theirs.file.name} have no samples in common: in {ours.title}, one "
                f"has {listing(ours.different[:3])} and the other {listing(theirs.different[:3])}. Spell the "
                f"ids alike; a test file goes in {option('test')}, and {_by_position(theirs)} pairs rows by "
                "position."
            )
    if best and _counts_agree(*best):
        return best
    for ours, theirs in true_ids[:1]:
        theirs.file.notes.append(f"rows paired with {ours.file.name} by position, as they share no ids")
    return None


def _same_name(ours: _Key, theirs: _Key) -> bool:
    return fold(ours.column) == fold(theirs.column)


def _name_the_same_rows(ours: _Key, theirs: _Key) -> bool:
    """The less their names and looks say, the more of their values two keys must share."""
    if (ours.own_count or theirs.own_count) and (ours.column is None) != (theirs.column is None):
        return False  # a frame's default index says nothing of another's columns
    shared, fewer = ours.shared(theirs), min(len(ours.different), len(theirs.different))
    if ours.evident and theirs.evident:
        return shared >= (1 if _same_name(ours, theirs) else fewer / 2)
    if (
        not (ours.evident or theirs.evident)
        and theirs.file.role == "views"
        and ours.values.equals(theirs.values)
    ):
        return False  # perhaps a feature of both, and position gives the same pairs
    if _same_name(ours, theirs):
        return shared >= fewer / 2
    return shared >= 0.9 * fewer and (fewer >= ENOUGH_ROWS or theirs.numbers is None)


def _merit(ours: _Key, theirs: _Key) -> tuple[int, ...]:
    counted = ours.own_count or theirs.own_count
    return (
        not counted,
        theirs.unique,
        ours.unique,
        not ours.counts,
        ours.shared(theirs),
        _same_name(ours, theirs),
    )


def _by_position(key: _Key) -> str:
    if key.column is None:
        return either(option("id", False), "reset_index(drop=True) on both")
    return option("drop", key.column)


def _respell(ours: _Key, theirs: _Key) -> None:
    """Programs change ids: R writes TCGA-01 as TCGA.01, and a spreadsheet 007 as 7."""
    if (shared := ours.shared(theirs)) == min(len(ours.different), len(theirs.different)):
        return

    def loose(values: pa.Array) -> pa.Array:
        dashed = pc.replace_substring_regex(pc.utf8_lower(values), r"[^\pL\pN]+", "-")
        return pc.replace_substring_regex(dashed, r"^0+(\d+)$", r"\1")

    known, own = loose(ours.different), loose(theirs.different)
    unambiguous = len(known.unique()) == len(known) and len(own.unique()) == len(own)
    if unambiguous and pc.is_in(own, known).true_count > shared:
        theirs.values = pc.coalesce(
            ours.different.take(pc.index_in(loose(theirs.values), known)), theirs.values
        )
        del theirs.different


def _counts_agree(ours: _Key, theirs: _Key) -> bool:
    """Whether to match on a count of rows, which one file may have made afresh after both were shuffled."""
    sizes = sorted((len(ours.different), len(theirs.different)))
    if ours.values.equals(theirs.values) or ours.shared(theirs) < sizes[0]:
        return False
    if sizes[0] < sizes[1]:
        return not (ours.own_count and theirs.own_count)  # some rows of a numbered table, with their numbers
    table = theirs.file.table
    by_number = (
        option("id", table.places[theirs.column]) if table and theirs.column else "sort_index() on both"
    )
    raise InputError(
        f"{ours.file.name} and {theirs.file.name} number their rows in different orders. To pair rows by "
        f"that number, use {by_number}; to pair them by position, {_by_position(theirs)}."
    )


def _join(ours: _Key, theirs: _Key, *, asked: bool) -> np.ndarray:
    """The file's row for each sample so far, followed by its rows for new samples."""
    file, height = theirs.file, len(theirs.values)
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
    if (
        file.role == "views"
        and file.features == ours.file.features
        and ours.counts
        and theirs.counts
        and height != len(ours.different)
    ):
        raise InputError(
            f"{ours.file.name} and {file.name} have the same columns and each numbers its own rows, but "
            f"several files are views of the same rows. A test file goes in {option('test')}."
        )
    rows = pc.index_in(ours.values, theirs.values).fill_null(-1).to_numpy().astype(np.intp)
    new = np.setdiff1d(np.arange(height), rows)
    file.notes.append(f"rows matched to {ours.file.name} by {theirs.title}")
    if lacking := np.count_nonzero(rows < 0) * (file.role == "views"):
        file.notes.append(f"lacks {lacking} of the {len(rows)} samples before it")
    if len(new):
        fate = (
            "are not in the files before it" if file.role == "views" else "have no features, and are left out"
        )
        file.notes.append(f"{len(new)} of its samples {fate}")
    return np.concatenate([rows, new]) if file.role == "views" else rows


def _taken(values: pa.Array, rows: np.ndarray) -> pa.Array:
    return values.take(pa.array(rows, mask=rows < 0))


def _padded(values: pa.Array, total: int) -> pa.Array:
    return pa.concat_arrays([values, pa.nulls(total - len(values), values.type)])


def _completed(rows: np.ndarray, total: int, height: int | None) -> np.ndarray | None:
    if total == len(rows) == (height or rows.max() + 1) and np.array_equal(rows, np.arange(total)):
        return None
    return np.pad(rows, (0, total - len(rows)), constant_values=-1)
