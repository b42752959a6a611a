"""The original columns behind a model's input, and the model's answers when some of them are replaced."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rkmflow.data.coded import DataView
from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.data.preprocessing.inputs import matched_views
from rkmflow.estimator.model import Model
from rkmflow.rows.blocks import Block, Matrix
from rkmflow.rows.schema import Kind
from rkmflow.runtime.budget import memory_bytes
from rkmflow.runtime.host import on_this_machine

_MOST_BATCH_BYTES = 32e6
_BATCHES_IN_BUDGET = 20


def view_names(dataset: Dataset) -> list[str]:
    """Distinct names for the views as they were read."""
    names = dataset.view_names or [f"view {v + 1}" for v in range(len(dataset.views))]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} (view {v + 1})" for v, name in enumerate(names)]


@dataclass(eq=False)
class OriginalColumns:
    """The columns as they were read, numbered through all views."""

    preprocessor: Preprocessor
    view_names: list[str]

    @cached_property
    def starts(self) -> np.ndarray:
        """The number of each view's first column, and lastly the count of all."""
        return np.cumsum([0, *(step["width"] for step in self.preprocessor.steps)])

    @cached_property
    def sources(self) -> list[np.ndarray]:
        """For each view, the original column of each preprocessed one. Several may share one."""
        return [self.preprocessor.sources(v) + start for v, start in enumerate(self.starts[:-1])]

    @cached_property
    def kinds(self) -> list[Kind]:
        """Each original column's kind. An array's are numbers."""
        kinds = []
        for v, table in enumerate(self.preprocessor.table_schemas()):
            kinds += [column.kind for column in table] if table else [Kind.NUMBER] * len(self.of_view(v))
        return kinds

    @cached_property
    def stored_per_row(self) -> int:
        """About how many values one preprocessed row holds. A text stores only the words that it has."""
        pairs = zip(self.preprocessor.encoders, self.sources, strict=True)
        return sum(encoder.entries if encoder and encoder.has_words else len(own) for encoder, own in pairs)

    def main_positions(self, column: int) -> np.ndarray:
        """Where an original column lies in its view's preprocessed rows. Of a text, only its words count."""
        view = self.view_of(column)
        encoder = self.preprocessor.encoders[view]
        positions = np.flatnonzero(self.sources[view] == column)
        if encoder and self.kinds[column] is Kind.TEXT:
            spans = [span for own, span in encoder.schema.spans() if own.source == column - self.starts[view]]
            return np.r_[max(spans, key=lambda span: span.stop - span.start)]
        return positions

    def code_positions(self, view: int) -> np.ndarray:
        """Where a view's preprocessed rows hold the codes of categories."""
        encoder = self.preprocessor.encoders[view]
        return encoder.schema.positions(Kind.CATEGORY) if encoder else np.arange(0)

    @cached_property
    def names(self) -> list[str]:
        """A name that several views use is told apart by its view, and a nameless column by its position."""
        each = [self.preprocessor.input_names(v) for v in range(len(self.view_names))]
        uses = Counter(name for names in each if names is not None for name in names)
        found = []
        for v, (view, names) in enumerate(zip(self.view_names, each, strict=True)):
            if names is None:
                prefix = f"{view}: " if len(each) > 1 else ""
                found += [f"{prefix}column {j}" for j in range(len(self.of_view(v)))]
            else:
                found += [name if uses[name] == 1 else f"{view}: {name}" for name in names]
        return found

    def __len__(self) -> int:
        return int(self.starts[-1])

    def of_view(self, view: int) -> np.ndarray:
        return np.arange(self.starts[view], self.starts[view + 1])

    def view_of(self, column: int) -> int:
        return int(np.searchsorted(self.starts, column, side="right")) - 1

    def as_given(self, dataset: Dataset) -> list[DataView]:
        """The views before any preprocessing, as tables or arrays with the columns in this order."""
        return matched_views(dataset, self.preprocessor.steps, self.preprocessor.table_schemas())

    def in_memory(self, dataset: Dataset) -> Block:
        """A few rows, preprocessed."""
        return self.rows_of(self.preprocessor.transform(dataset), slice(0, dataset.n_rows))

    def rows_of(self, views: Block, rows: slice) -> Block:
        """Part of the preprocessor's output in memory, without any PCA view. A view left out is all NaN."""
        block = []
        for v, view in enumerate(views[: len(self.sources)]):
            part = self._absent(v, rows.stop - rows.start) if view is None else view[rows]
            part = part.compute() if hasattr(part, "compute") else part
            block.append(sparse.csr_array(part) if sparse.issparse(part) else np.asarray(part))
        return block

    def _absent(self, view: int, count: int) -> Matrix:
        """Rows that lack a view."""
        shape = (count, len(self.sources[view]))
        encoder = self.preprocessor.encoders[view]
        if encoder and encoder.has_words:
            return sparse.csr_array((np.full(count, np.nan), (np.arange(count), np.zeros(count, int))), shape)
        return np.full(shape, np.nan)

    def totals(self, values: Iterable[np.ndarray]) -> np.ndarray:
        """By original column, the sum of values that are given for each view's preprocessed columns."""
        return np.bincount(np.concatenate(self.sources), np.concatenate(list(values)), len(self))


def has_view(view: Matrix) -> np.ndarray:
    """Which rows have this view. Preprocessing leaves NaN only in those that lack it."""
    return ~np.isnan(np.asarray(view.sum(axis=1)).ravel())


def row_bytes(block: Block) -> float:
    sizes = (12 * view.nnz / view.shape[0] if sparse.issparse(view) else 8 * view.shape[1] for view in block)
    return max(sum(sizes), 8)


def stacked(parts: list[Matrix]) -> Matrix:
    if sparse.issparse(parts[0]):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.vstack(parts)


class Swap(NamedTuple):
    """Some rows, each with some original columns taken from another row, its donor."""

    rows: np.ndarray
    donors: np.ndarray
    columns: np.ndarray


class Probe:
    """A fitted model and a few preprocessed rows in memory. It needs nothing of the model but its answers."""

    def __init__(self, model: Model, columns: OriginalColumns, block: Block, seed: int = 0) -> None:
        self.model = model
        self.columns = columns
        self.block = block
        self.present = [has_view(view) for view in block]
        random = np.random.default_rng(seed)
        self._donors_with_view = [_donors_with_view(present, random) for present in self.present]
        room = min(_MOST_BATCH_BYTES, memory_bytes(model.memory) / _BATCHES_IN_BUDGET)
        self._batch_rows = room / (row_bytes(block) + 8 * len(getattr(model, "classes_", ())))

    def answer(self, block: Block) -> np.ndarray:
        """Decision values or predicted numbers, of shape (rows, outputs)."""
        ask = getattr(self.model, "decision_function", None) or self.model.predict  # type: ignore[attr-defined]
        with on_this_machine():  # these rows are made here, and cheaper to predict than to send
            return ask(self.columns.preprocessor.with_second_view(block)).reshape(block[0].shape[0], -1)

    def answers(self, swaps: Iterable[Swap]) -> Iterator[np.ndarray]:
        """One array for each swap. Several go to the model at once, since each call has a fixed cost."""
        batch: list[Swap] = []
        count = 0
        for swap in swaps:
            if batch and count + len(swap.rows) > self._batch_rows:
                yield from self._answer_batch(batch)
                batch = []
                count = 0
            batch.append(swap)
            count += len(swap.rows)
        if batch:
            yield from self._answer_batch(batch)

    def _answer_batch(self, batch: list[Swap]) -> list[np.ndarray]:
        block = [stacked([self._swapped(v, swap) for swap in batch]) for v in range(len(self.block))]
        return np.split(self.answer(block), np.cumsum([len(swap.rows) for swap in batch])[:-1])

    def _swapped(self, v: int, swap: Swap) -> Matrix:
        view = self.block[v]
        donors = self._donors_with_view[v][swap.donors]
        chosen = np.zeros(len(self.columns), bool)
        chosen[swap.columns] = True
        taken = chosen[self.columns.sources[v]]
        if not taken.any():
            return view[swap.rows]
        if taken.all():
            return view[donors]
        if sparse.issparse(view):
            return _only(view[swap.rows], ~taken) + _only(view[donors], taken)
        mixed = view[swap.rows]
        mixed[:, taken] = view[np.ix_(donors, taken)]
        return mixed


def _donors_with_view(present: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row, itself if it has the view, and else a row that has."""
    rows = np.arange(len(present))
    if present.any():
        rows[~present] = random.choice(rows[present], np.count_nonzero(~present))
    return rows


def _only(rows: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    rows.data[~columns[rows.indices]] = 0
    return rows
