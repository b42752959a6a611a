"""The columns by which two files could be matched, and which of them name the same rows."""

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
from rkmflow.data.readers.cells import Notation, as_levels, plain_numbers
from rkmflow.data.readers.identifiers import ENOUGH_ROWS, ID_REASONS, has_distinct_values
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.wording import fold, listing, option
from rkmflow.errors import InputError

_MOST_KEYS = 20  # a table with more columns that never repeat is one of large counts


@dataclass(frozen=True, eq=False)
class RowKey:
    """A column that could name a file's rows. With no ``column``, it is an index or a transposed header."""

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

    @property
    def counts(self) -> bool:
        """Whether the values are 0 or 1 and all that follow, in any order."""
        numbers = self.numbers
        return numbers is not None and numbers.min(initial=2) <= 1 and np.ptp(numbers) == len(numbers) - 1

    @property
    def may_be_reset(self) -> bool:
        """Whether it is a count of the rows that its file may have made afresh."""
        if not (self.arbitrary and self.counts):
            return False
        # A frame's index moves with its rows, so only one that reads 0, 1, 2... may have been reset.
        return self.column is not None or bool((np.diff(np.asarray(self.numbers)) == 1).all())

    @property
    def title(self) -> str:
        return "its row names" if self.column is None else f"'{self.column}'"

    def shared(self, other: RowKey) -> int:
        return pc.is_in(self.different, other.different).true_count

    def named_like(self, other: RowKey) -> bool:
        return fold(self.column) == fold(other.column)


def candidate_keys(file: DataFile, options: Options, spared: Collection[str]) -> list[RowKey]:
    """The keys by which a file could be matched. ``spared`` are columns known to be features or labels."""
    keys = []
    if (row_names := file.row_names) is not None:
        values = as_levels(row_names, Notation(usual=frozenset())).cells()
        keys.append(RowKey(file, None, values, evident=True, arbitrary=pa.types.is_integer(row_names.type)))
    if not (table := file.table) or len(table.columns) == 1:
        return keys
    if asked := table.find(options.id):
        return [RowKey(file, asked, table.levels(asked).cells(), evident=True)]
    evident = [name for name, reason in file.left_out.items() if reason in ID_REASONS]
    labels = {*map(table.find, as_list(options.label)), *as_list(table.label), *spared}
    rest = (name for name in file.features[: 1 if file.transposed else None] if name not in labels)
    unique = (name for name in rest if has_distinct_values(table, name) and not names.suggests_label(name))
    others = list(itertools.islice(unique, _MOST_KEYS + 1))
    others = others[:1] if len(others) > _MOST_KEYS else others
    for name in evident[:_MOST_KEYS] + others:
        as_an_id = name == table.columns[0] or names.is_id(name) or names.is_likely_id(name)  # unlike a rank
        arbitrary = names.is_row_number(name) or not table.named or not as_an_id
        keys.append(RowKey(file, name, table.levels(name).cells(), name in evident, arbitrary))
    return keys


def best_pair(placed: list[RowKey], keys: list[RowKey]) -> tuple[RowKey, RowKey] | None:
    """The two keys by which a file joins those before it, or None if its rows go by position."""
    pairs = [(ours, _respelled(theirs, ours)) for ours, theirs in itertools.product(placed, keys)]
    best = max(filter(_name_the_same_rows, pairs), key=_preference, default=None)
    if best and not any(key.may_be_reset for key in best):
        return best
    true_ids = [pair for pair in pairs if all(key.evident and not key.arbitrary for key in pair)]
    for ours, theirs in true_ids:
        if ours.named_like(theirs):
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


def _name_the_same_rows(pair: tuple[RowKey, RowKey]) -> bool:
    """Whether two keys name the same rows. The less their names say, the more values they must share."""
    ours, theirs = pair
    if any(key.column is None and key.may_be_reset and other.column for key, other in (pair, pair[::-1])):
        return False  # a frame's default index says nothing of another's columns
    shared = ours.shared(theirs)
    fewer = min(len(ours.different), len(theirs.different))
    if ours.evident and theirs.evident:
        return shared >= (1 if ours.named_like(theirs) else fewer / 2)
    feature_of_both = not (ours.evident or theirs.evident) and theirs.file.role == "views"
    if feature_of_both and ours.values.equals(theirs.values):
        return False  # position gives the same pairs
    if ours.named_like(theirs):
        return shared >= fewer / 2
    return shared >= 0.9 * fewer and (fewer >= ENOUGH_ROWS or theirs.numbers is None)


def _preference(pair: tuple[RowKey, RowKey]) -> tuple[int, ...]:
    """A sort key that puts the most trustworthy pair of keys last."""
    ours, theirs = pair
    reliable = not (ours.may_be_reset or theirs.may_be_reset)
    return reliable, theirs.unique, ours.unique, not ours.counts, ours.shared(theirs), ours.named_like(theirs)


def _respelled(key: RowKey, model: RowKey) -> RowKey:
    """A key in the spelling of ``model``. R writes TCGA-01 as TCGA.01, and a spreadsheet 007 as 7."""
    if not (key.evident and model.evident):
        return key
    if (shared := key.shared(model)) == min(len(key.different), len(model.different)):
        return key

    def loose(values: pa.Array) -> pa.Array:
        dashed = pc.replace_substring_regex(pc.utf8_lower(values), r"[^\pL\pN]+", "-")
        return pc.replace_substring_regex(dashed, r"^0+(\d+)$", r"\1")

    known, own = loose(model.different), loose(key.different)
    ambiguous = len(known.unique()) < len(known) or len(own.unique()) < len(own)
    if ambiguous or pc.is_in(own, known).true_count <= shared:
        return key
    as_in_model = model.different.take(pc.index_in(loose(key.values), known))
    return replace(key, values=pc.coalesce(as_in_model, key.values))


def _counts_agree(ours: RowKey, theirs: RowKey) -> bool:
    """Whether to match on a count of rows, which one file may have made afresh after both were shuffled."""
    fewer, more = sorted((len(ours.different), len(theirs.different)))
    if ours.values.equals(theirs.values) or ours.shared(theirs) < fewer:
        return False
    is_named_id = ours.column and not (ours.column.isdigit() or names.is_row_number(ours.column))
    if is_named_id and ours.named_like(theirs):
        return True
    if fewer < more:  # some rows of a numbered table, with their numbers
        return not (ours.may_be_reset and theirs.may_be_reset)
    doubtful = theirs if theirs.may_be_reset else ours
    by_number = "sort_index() on both"
    if (table := doubtful.file.table) and (name := doubtful.column):
        by_number = option(
            "id", name if table.named and not name.startswith("unnamed") else table.places[name]
        )
    raise InputError(
        f"{ours.file.name} and {theirs.file.name} number their rows in different orders. To pair rows by "
        f"that number, use {by_number}; to pair them by position, {_by_position(doubtful)}."
    )


def _by_position(key: RowKey) -> str:
    if key.column is None:
        return either(option("id", False), "reset_index(drop=True) on both")
    return option("drop", key.column)
