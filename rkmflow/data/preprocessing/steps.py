"""One view on its way to numbers: each block is checked, encoded and scaled by one task."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import sparse

from rkmflow.data.coded import CodedTable
from rkmflow.data.preprocessing.encoding import Encoder, Encoding
from rkmflow.data.preprocessing.scaling import Scaling, changes_nothing, scale_block
from rkmflow.rows import lazy
from rkmflow.rows.blocks import Matrix, dense
from rkmflow.rows.checks import absent_rows, check_finite
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.moments import Moments, block_moments
from rkmflow.rows.passes import each_block, map_blocks, reduce_blocks
from rkmflow.runtime.workspace import Workspace

NO_ROWS = np.empty(0, np.intp)


class Step(TypedDict):
    """What was learned about one view."""

    title: str
    name: str | None
    width: int
    encoding: Encoding | None
    scaling: Scaling
    may_be_absent: bool
    """Whether a row with no value in this view stays so. Otherwise a table's is filled in."""


def cells_of(view: AnyView | CodedTable) -> AnyView:
    return view.cells if isinstance(view, CodedTable) else view


def _absent_in_block(block: Matrix, first_row: int) -> np.ndarray:
    return first_row + np.flatnonzero(absent_rows(block))


def find_absent(
    views: list[AnyView | CodedTable | None], workspace: Workspace
) -> tuple[list[int], np.ndarray]:
    """How many rows lack each view, and apart from those, the rows that lack all of them.

    Blank cells in every table are no missing view: they are filled in, as they are in a single table.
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


@dataclass
class _BlockWork:
    title: str
    encoder: Encoder | None
    may_be_absent: bool
    blank: np.ndarray
    """Rows of a table that are filled in although they have no value."""

    def check(self, block: Matrix, first_row: int) -> None:
        if self.encoder:
            self.encoder.check(block)
        else:
            check_finite(block, first_row, self.title, self.may_be_absent)

    def prepare(self, block: Matrix, first_row: int, scaling: Scaling, as_sparse: bool) -> Matrix:
        self.check(block, first_row)
        absent = absent_rows(block) & self.may_be_absent
        if self.encoder:
            absent[absent] = ~np.isin(first_row + np.flatnonzero(absent), self.blank)
            block = self.encoder.encode(block, as_sparse)
        rows = scale_block(block if as_sparse else dense(block), scaling)
        if sparse.issparse(rows):
            rows.data[np.repeat(absent, np.diff(rows.indptr))] = np.nan
            rows.eliminate_zeros()
        else:
            rows[absent] = np.nan
        return rows

    def moments(self, block: Matrix, first_row: int, scaling: Scaling, as_sparse: bool) -> Moments:
        return block_moments(self.prepare(block, first_row, scaling, as_sparse))


class ViewRows:
    """Some rows of one view, with the fitted columns in their order."""

    def __init__(
        self, view: AnyView | CodedTable, step: Step, blank: np.ndarray, workspace: Workspace
    ) -> None:
        self.cells, self.step, self.workspace = cells_of(view), step, workspace
        encoding = step["encoding"]
        self.encoder = (
            Encoder.of(view, encoding, step["title"]) if encoding and isinstance(view, CodedTable) else None
        )
        self.width = self.encoder.width if self.encoder else step["width"]
        self._work = _BlockWork(step["title"], self.encoder, step["may_be_absent"], blank)
        self._checked = False

    def check(self) -> None:
        """Refuse a bad cell now, unless an earlier pass has met them all."""
        if not self._checked and self.cells.dtype.kind == "f":
            each_block(self.cells, self._work.check, workspace=self.workspace)
        self._checked = True

    def moments(self) -> Moments:
        """Of the rows as the step now leaves them."""
        as_sparse = lazy.has_sparse_blocks(self.cells) or self.width > 2 * self.step["width"]
        settings = self.step["scaling"], as_sparse
        found = reduce_blocks(
            self.cells, self._work.moments, Moments.merge, *settings, workspace=self.workspace
        )
        self._checked = True
        return found

    def numbers(self, limit: float) -> AnyView:
        """The prepared view. It is lazy if the rows are, or if it would take more than ``limit`` bytes."""
        scaling, encoding, cells = self.step["scaling"], self.step["encoding"], self.cells
        if not encoding and changes_nothing(scaling) and cells.dtype in (np.float32, np.float64):
            self.check()
            return cells
        # Sparse rows become dense where training had dense rows, which were centred.
        as_sparse = (
            encoding["sparse"] if encoding else lazy.has_sparse_blocks(cells) and scaling["shift"] is None
        )
        result = map_blocks(
            cells,
            self._work.prepare,
            scaling,
            as_sparse,
            width=self.width,
            widest=lazy.stored_per_row(cells) if as_sparse else max(self.width, self.step["width"]),
            workspace=self.workspace,
            limit=limit,
            as_sparse=as_sparse,
        )
        if lazy.is_lazy(result):
            self.check()
        return result
