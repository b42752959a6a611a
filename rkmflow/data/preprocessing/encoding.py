"""From a table with text and gaps to numbers: one-hot categories, and medians or modes for missing cells."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import sparse

from rkmflow.data.coded import CodedTable, check_categories
from rkmflow.data.wording import check_distinct, listing, match_categories
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.blocks import Matrix
from rkmflow.rows.passes import each_block
from rkmflow.runtime.workspace import Workspace

MEDIAN_CELLS = 2**20
"""The values, over all columns, from which the medians of a table on disk are taken."""
SPARSE_WIDTH, SPARSE_SHARE = 500, 0.05
"""An encoded table at least this wide, with at most this share of its cells set, is kept sparse."""


class Encoding(TypedDict):
    columns: list[str]
    fill: np.ndarray
    """The median of each numeric column."""
    categories: dict[str, list[str]]
    """Each text column's categories, commonest first."""
    imputed: dict[str, int]
    sparse: bool


def fit_encoding(table: CodedTable, title: str, n_absent: int, workspace: Workspace) -> Encoding:
    """``n_absent`` rows lack the whole view, so their cells are not imputed."""
    names = table.columns
    check_distinct(names, title)
    gaps, counts = table.census()
    categories = {}
    for j, count in counts.items():
        order = np.argsort(-count, kind="stable")[: np.count_nonzero(count)]
        check_categories(names[j], len(order), title)
        categories[names[j]] = [table.texts[j][i] for i in order]
    width = len(names) - len(categories) + sum(map(len, categories.values()))
    return {
        "columns": names,
        "fill": np.delete(_medians(table, gaps, workspace), list(counts)),
        "categories": categories,
        "imputed": {name: int(count) for name, count in zip(names, gaps - n_absent, strict=True) if count},
        "sparse": width >= SPARSE_WIDTH and len(names) <= SPARSE_SHARE * width,
    }


def _sample(block: np.ndarray, first_row: int, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values drawn from each column with its own chance, and the columns that they are from."""
    drawn = (np.random.default_rng(first_row).random((len(block), 1)) < shares) & ~np.isnan(block)
    return block[drawn], drawn.nonzero()[1].astype(np.min_scalar_type(len(shares)))


def _medians(table: CodedTable, gaps: np.ndarray, workspace: Workspace) -> np.ndarray:
    """Zero for an empty column. A table on disk gives each column a seeded sample of its own."""
    present = table.shape[0] - gaps
    columns = table.cells.T
    if lazy.is_lazy(table.cells):
        # A sample of whole rows could miss every value of a column that is mostly gaps.
        shares = max(100, MEDIAN_CELLS // len(gaps)) / np.maximum(present, 1)
        samples = each_block(table.cells, _sample, shares, workspace=workspace)
        values, places = map(np.concatenate, zip(*samples, strict=True))
        ends = np.bincount(places, minlength=len(gaps)).cumsum()
        columns = np.split(values[places.argsort()].astype(np.float64), ends[:-1])
    with np.errstate(invalid="ignore"):  # infinities are refused when the table is encoded
        return np.array(
            [np.nanmedian(x) if count else 0.0 for x, count in zip(columns, present, strict=True)]
        )


def output_columns(encoding: Encoding) -> list[tuple[int, str]]:
    """For each encoded column, the position of the table's column that it comes from, and a name."""
    columns, categories = list(enumerate(encoding["columns"])), encoding["categories"]
    numeric = [(j, name) for j, name in columns if name not in categories]
    return numeric + [(j, f"{name}={value}") for j, name in columns for value in categories.get(name, ())]


@dataclass
class Encoder:
    """Numeric columns, then one indicator for each category. An unseen category sets none of them."""

    title: str
    names: list[str]
    numeric: list[int]
    fill: np.ndarray
    targets: dict[int, np.ndarray]
    """For each text column, the indicator that each code sets (-1 for none), and lastly a gap's."""
    width: int
    unseen: list[str]

    @classmethod
    def of(cls, table: CodedTable, encoding: Encoding, title: str) -> Encoder:
        """For a table that has the fitted columns, in order."""
        names = encoding["columns"]
        numeric = [j for j in range(len(names)) if j not in table.texts]
        targets, width, unseen = {}, len(numeric), []
        for j, texts in sorted(table.texts.items()):
            known = encoding["categories"][names[j]]
            matches = match_categories(texts, known)
            unseen += [
                f"{names[j]}={text}" for text, match in zip(texts, matches, strict=True) if match is None
            ]
            if known:
                place: dict[str | None, int] = {text: width + i for i, text in enumerate(known)}
                commonest = width
                targets[j] = np.array([*(place.get(match, -1) for match in matches), commonest])
                width += len(known)
        return cls(title, names, numeric, encoding["fill"], targets, width, unseen)

    def warn_of_unseen(self) -> None:
        if self.unseen:
            message = (
                f"{self.title} has categories not seen in training, taken as none: {listing(self.unseen)}."
            )
            warnings.warn(message, stacklevel=4)

    def check(self, cells: np.ndarray) -> None:
        if (infinite := np.isinf(cells).any(axis=0)).any():
            name = self.names[infinite.argmax()]
            raise InputError(
                f"Column '{name}' of {self.title} holds infinity. Replace it or leave the cell empty."
            )

    def encode(self, cells: np.ndarray, as_sparse: bool) -> Matrix:
        """The sparse form stores every numeric cell, so that those columns can still be centred."""
        count, first = len(cells), len(self.numeric)
        encoded = np.zeros((count, first + len(self.targets) if as_sparse else self.width))
        numbers = encoded[:, :first]
        numbers[...] = cells if first == cells.shape[1] else cells[:, self.numeric]
        np.copyto(numbers, self.fill, where=np.isnan(numbers))
        found = [target[np.nan_to_num(cells[:, j], nan=-1).astype(int)] for j, target in self.targets.items()]
        if not as_sparse:
            for columns in found:
                encoded[columns >= 0, columns[columns >= 0]] = 1.0
            return encoded
        indices = np.tile(np.arange(encoded.shape[1], dtype=np.int32), (count, 1))
        for slot, (columns, target) in enumerate(zip(found, self.targets.values(), strict=True), first):
            encoded[:, slot], indices[:, slot] = columns >= 0, np.where(columns >= 0, columns, target[-1])
        starts = np.arange(count + 1, dtype=np.int32) * encoded.shape[1]
        return sparse.csr_array((encoded.ravel(), indices.ravel(), starts), (count, self.width))


def describe_encoding(state: Encoding) -> list[str]:
    lines = []
    if categories := state["categories"]:
        columns = listing(f"{name} ({len(values)})" for name, values in categories.items())
        lines.append(f"one-hot encoded: {columns}")
    if imputed := state["imputed"]:
        columns = listing(f"{name} ({count})" for name, count in imputed.items())
        lines.append(f"missing cells imputed with the training median or commonest value: {columns}")
    return lines
