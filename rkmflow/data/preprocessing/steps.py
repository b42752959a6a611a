"""One view on its way to numbers: each block is checked, encoded and scaled by one task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypedDict, TypeVar

import numpy as np
from scipy import sparse

from rkmflow.data.coded import CodedTable
from rkmflow.data.preprocessing.encoder import Encoder, TableEncoder
from rkmflow.data.preprocessing.encoding import Encoding
from rkmflow.data.preprocessing.scaling import Scaling, changes_nothing, scale_block
from rkmflow.rows import lazy
from rkmflow.rows.blocks import Matrix, dense
from rkmflow.rows.checks import absent_rows, check_finite
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.passes import each_block, map_blocks, reduce_blocks
from rkmflow.runtime.workspace import Workspace

T = TypeVar("T")
NO_ROWS = np.empty(0, np.intp)
SPARSE_VALUE_BYTES = 12


class Step(TypedDict):
    """What was learned about one view."""

    title: str
    name: str | None
    width: int
    encoding: Encoding | None
    scaling: Scaling
    may_be_absent: bool
    """Whether a row with no value in this view stays so. Otherwise a table's counts as blanks."""


def cells_of(view: AnyView | CodedTable) -> AnyView:
    return view.cells if isinstance(view, CodedTable) else view


def _absent_in_block(block: Matrix, first_row: int) -> np.ndarray:
    return first_row + np.flatnonzero(absent_rows(block))


def find_absent(
    views: list[AnyView | CodedTable | None], workspace: Workspace
) -> tuple[list[int], np.ndarray]:
    """How many rows lack each view, and apart from those, the rows that lack all of them.

    Blank cells in every table are no missing view: they are blanks, as they are in a single table.
    """
    if len(views) == 1 or not any(isinstance(view, CodedTable) for view in views):
        return [0] * len(views), NO_ROWS
    absent = {
        v: np.concatenate([NO_ROWS, *each_block(cells_of(view), _absent_in_block, workspace=workspace)])
        for v, view in enumerate(views)
        if view is not None
    }
    rows, counts = np.unique(np.concatenate(list(absent.values())), return_counts=True)
    blank = rows[counts == len(absent)]
    return [len(absent.get(v, blank)) - len(blank) for v in range(len(views))], blank


def encoder_of(step: Step) -> Encoder | None:
    return None if step["encoding"] is None else Encoder(step["encoding"], step["title"])


@dataclass
class BlockPreparer:
    """Checks, encodes and scales the blocks of one view."""

    title: str
    encoder: TableEncoder | None
    may_be_absent: bool
    blank: np.ndarray
    """Rows of a table that are encoded although they have no value."""

    @classmethod
    def of(cls, view: AnyView | CodedTable, step: Step, encoder: Encoder | None, blank: np.ndarray) -> Self:
        of_table = TableEncoder(encoder, view) if encoder and isinstance(view, CodedTable) else None
        return cls(step["title"], of_table, step["may_be_absent"], blank)

    def check(self, block: Matrix, first_row: int) -> None:
        if self.encoder:
            self.encoder.check(block)
        else:
            check_finite(block, first_row, self.title, self.may_be_absent)

    def prepare(self, block: Matrix, first_row: int, scaling: Scaling, as_sparse: bool) -> Matrix:
        self.check(block, first_row)
        absent = self._absent(block, first_row)
        if self.encoder:
            block = self.encoder.encode(block, as_sparse)
        rows = scale_block(block if as_sparse else dense(block), scaling)
        if sparse.issparse(rows):
            rows.data[np.repeat(absent, np.diff(rows.indptr))] = np.nan
            rows.eliminate_zeros()
        else:
            rows[absent] = np.nan
        return rows

    def _absent(self, block: Matrix, first_row: int) -> np.ndarray:
        """Which rows lack the view, and so become NaN."""
        if not self.may_be_absent:
            return np.zeros(block.shape[0], bool)
        absent = absent_rows(block)
        if self.encoder and absent.any():
            absent[absent] = ~np.isin(first_row + np.flatnonzero(absent), self.blank)
        return absent

    def measure(
        self,
        block: Matrix,
        first_row: int,
        scaling: Scaling,
        as_sparse: bool,
        statistic: Callable[[Matrix], T],
    ) -> T:
        return statistic(self.prepare(block, first_row, scaling, as_sparse))


class ViewRows:
    """Some rows of one view, with the fitted columns in their order."""

    def __init__(
        self,
        view: AnyView | CodedTable,
        step: Step,
        encoder: Encoder | None,
        blank: np.ndarray,
        workspace: Workspace,
    ) -> None:
        self.cells = cells_of(view)
        self.step = step
        self.encoder = encoder
        self.workspace = workspace
        self.width = encoder.schema.width if encoder else step["width"]
        self._preparer = BlockPreparer.of(view, step, encoder, blank)
        self._checked = False

    def check(self) -> None:
        """Refuse a bad cell now, unless an earlier pass has met them all."""
        if not self._checked and self.cells.dtype.kind == "f":
            each_block(self.cells, self._preparer.check, workspace=self.workspace)
        self._checked = True

    def measure(self, statistic: Callable[[Matrix], T], merge: Callable[[T, T], T]) -> T:
        """A statistic of the rows as the step now leaves them, merged over their blocks."""
        as_sparse = lazy.has_sparse_blocks(self.cells) or self.width > 2 * self.step["width"]
        settings = self.step["scaling"], as_sparse, statistic
        cells = self._in_short_blocks() if self.encoder and self.encoder.texts else self.cells
        found = reduce_blocks(cells, self._preparer.measure, merge, *settings, workspace=self.workspace)
        self._checked = True
        return found

    def prepared(self, limit: float) -> AnyView:
        """The prepared view. It is lazy if the rows are, or if it would take more than ``limit`` bytes."""
        scaling = self.step["scaling"]
        cells = self.cells
        if not self.encoder and changes_nothing(scaling) and cells.dtype in (np.float32, np.float64):
            self.check()
            return cells
        if self.encoder:
            as_sparse = self.encoder.encoding["sparse"]
            stored = self.encoder.entries
            if self.encoder.texts and SPARSE_VALUE_BYTES * stored * len(cells) > limit:
                cells = self._in_short_blocks()
        else:
            # Sparse rows become dense where training had dense rows, which were centred.
            as_sparse = lazy.has_sparse_blocks(cells) and scaling["shift"] is None
            stored = lazy.stored_per_row(cells)
        result = map_blocks(
            cells,
            self._preparer.prepare,
            scaling,
            as_sparse,
            width=self.width,
            widest=stored if as_sparse else max(self.width, self.step["width"]),
            workspace=self.workspace,
            limit=limit,
            as_sparse=as_sparse,
        )
        if lazy.is_lazy(result):
            self.check()
        return result

    def _in_short_blocks(self) -> AnyView:
        """The table's cells in lazy blocks that are of the usual size once their texts are encoded."""
        assert self.encoder is not None
        rows = lazy.block_rows(self.encoder.entries)
        if self.cells.shape[0] <= rows:
            return self.cells
        import dask.array as da

        return da.asarray(self.cells).rechunk((rows, -1))
