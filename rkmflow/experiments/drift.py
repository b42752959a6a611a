"""Drift: columns of new rows that lie far outside their range, or have many more blanks or new levels.

Rows like the training rows must raise nothing, however few or many they are. So the range is widened by as
much as the column's own tail suggests, and shares are compared by a binomial test.
"""

import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import bdtrc

from rkmflow.data.coded import WORDED, CodedTable, DataView, cell_text, level_places
from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing.encoder import Encoder
from rkmflow.data.preprocessing.steps import cells_of
from rkmflow.data.wording import listing
from rkmflow.errors import DriftWarning
from rkmflow.experiments.explanations.columns import OriginalColumns
from rkmflow.rows import lazy
from rkmflow.rows.checks import absent_rows
from rkmflow.rows.passes import reduce_blocks
from rkmflow.rows.schema import RARE, Kind
from rkmflow.rows.view import sample_rows

FEWEST_SAMPLE_ROWS = 200
SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 2**19
TAIL = 10
"""The most extreme values, whose spread says how heavy a column's tail is."""
MANY_OUTSIDE, FEWEST_OUTSIDE = 0.2, 5
"""Values that are only a little outside the range count if they are this share of the rows, and so many."""
MORE = 0.05
"""Blanks or new levels count if their share has doubled, and risen by this much."""
SIGNIFICANCE = 1e-6
SHOWN = 5
"""The findings that a message gives in full."""


class ColumnSummary(TypedDict):
    """What the training rows held in each column of one view. Bounds have shape (2, columns)."""

    rows: int
    extremes: np.ndarray
    near: np.ndarray
    """The bounds that only a few rows like the training rows would pass."""
    far: np.ndarray
    """The bounds that none would."""
    blank_shares: np.ndarray
    new_shares: np.ndarray
    """The share of such rows that would have a new level."""


class Drift(NamedTuple):
    column: str
    kind: str
    """One of "range", "blanks" and "levels"."""
    rows: int
    message: str


def summarise(columns: OriginalColumns, train: Dataset, kernels: Sequence[int]) -> list[ColumnSummary | None]:
    """A summary of each view, from a sample. Sparse views and ``kernels`` have none."""
    size = int(np.clip(SAMPLE_CELLS // len(columns), FEWEST_SAMPLE_ROWS, SAMPLE_ROWS))
    views = columns.as_given(train.take(sample_rows(train.n_rows, size, seed=0)))
    return [
        None
        if v in kernels or lazy.has_sparse_blocks(cells_of(view))
        else _summary(view, encoder, train.n_rows)
        for v, (view, encoder) in enumerate(zip(views, columns.preprocessor.encoders, strict=True))
    ]


def _summary(view: DataView, encoder: Encoder | None, n_train: int) -> ColumnSummary:
    cells = np.asarray(cells_of(view), np.float64)
    extremes, near, far = _bounds(cells)
    blank_shares, new_shares = np.zeros((2, cells.shape[1]))
    if encoder:
        for j, (name, kind, *_) in enumerate(encoder.table):
            blank_shares[j] = encoder.encoding["blanks"].get(name, 0) / n_train
            if kind in WORDED:
                far[:, j] = -np.inf, np.inf
            if kind in (*WORDED, Kind.DATE):  # new rows are usually a little later
                near[:, j] = far[:, j]
        for j, coder in encoder.coders.items():
            # Levels that were seen once or twice show that more are to come (Good and Turing).
            counts = np.bincount(level_places(cells[:, j]) + 1)[1:]
            scarce = np.count_nonzero((counts > 0) & (counts <= 2))
            new_shares[j] = max(scarce / len(cells), coder.levels["rare_rows"] / n_train)
    return ColumnSummary(
        rows=len(cells),
        extremes=extremes,
        near=near,
        far=far,
        blank_shares=blank_shares,
        new_shares=new_shares,
    )


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _bounds(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's extremes, and its near and far bounds. A constant or empty column has no bounds."""
    ordered = np.sort(cells, axis=0)  # blanks come last
    last = np.maximum(np.count_nonzero(~np.isnan(cells), axis=0) - 1, 0)
    depth = np.minimum(TAIL, (last + 3) // 4)
    ranks = np.array([np.zeros_like(last), last, depth, last - depth, last // 2])
    extremes, tails, (median,) = np.split(np.take_along_axis(ordered, ranks, axis=0), [2, 4])
    outwards = np.array([[-1], [1]])
    reach = np.abs(extremes - median)
    # A tail that has grown by some factor over its last few values may do so twice more.
    growth = np.nan_to_num(reach / np.abs(tails - median), nan=1, posinf=np.inf) ** 2
    least_growth = max(2, np.log10(cells.shape[1])) + 50 / (last + 1)
    span = extremes[1] - extremes[0]
    far = median + outwards * np.maximum(reach, span / 2) * np.maximum(growth, least_growth)
    near = 2 * extremes - tails
    unbounded = outwards * np.inf
    return extremes, np.where(span > 0, near, unbounded), np.where(span > 0, far, unbounded)


class DriftCheck:
    """Compares new rows with a model's summaries. It keeps no state, so threads may share it."""

    def __init__(self, summaries: Sequence[ColumnSummary | None], columns: OriginalColumns) -> None:
        self._views = [
            summary and _ViewCheck(summary, v, columns, columns.preprocessor.encoders[v])
            for v, summary in enumerate(summaries)
        ]

    def find(self, views: Sequence[DataView | None]) -> list[Drift]:
        """The drift in views that are not yet preprocessed, and have the fitted columns."""
        found: list[Drift] = []
        for check, view in zip(self._views, views, strict=True):
            if check and view is not None and not check.is_plainly_usual(view):
                found += check.find(view)
        return found

    def warn(self, views: Sequence[DataView | None]) -> None:
        if not (found := self.find(views)):
            return
        details = "; ".join(drift.message for drift in found[:SHOWN])
        if len(found) > SHOWN:
            details += f"; also {listing(drift.column for drift in found[SHOWN:])}"
        message = f"These rows are unlike the training rows, so their predictions may be wrong: {details}."
        warnings.warn(message, DriftWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    """The ``stacklevel`` of the first frame outside the package, which is the user's own line."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + sum(1 for _ in takewhile(lambda name: name.startswith("rkmflow."), names))


class _ViewCheck:
    def __init__(
        self, summary: ColumnSummary, v: int, columns: OriginalColumns, encoder: Encoder | None
    ) -> None:
        self.summary = summary
        self.encoder = encoder
        self.columns = columns
        self.first_column = int(columns.starts[v])
        self.may_be_absent = columns.preprocessor.steps[v]["may_be_absent"]
        self.categories = (
            {j: own for j, own in encoder.coders.items() if j not in encoder.texts} if encoder else {}
        )
        self.low, self.high = summary["far"]
        self.never_blank = summary["blank_shares"] == 0

    def is_plainly_usual(self, view: DataView) -> bool:
        """A check of a single row in microseconds. If it fails, :meth:`find` decides."""
        cells = cells_of(view)
        if not isinstance(cells, np.ndarray) or len(cells) > 1:
            return False
        row = cells[0]
        if ((row < self.low) | (row > self.high) | (np.isnan(row) & self.never_blank)).any():
            return False
        return not any(coder.unseen(view.schema.columns[j].levels) for j, coder in self.categories.items())

    def find(self, view: DataView) -> Iterator[Drift]:
        cells = cells_of(view)
        if lazy.has_sparse_blocks(cells):
            return
        new_levels = {j: self._new_levels(view, j) for j in self.categories}
        arguments = self.summary, new_levels, self.may_be_absent
        if isinstance(cells, np.ndarray) and cells.size <= SAMPLE_CELLS:
            counts = _count(cells, 0, *arguments)
        else:
            counts = reduce_blocks(cells, _count, _Counts.merge, *arguments)
        rows = counts.rows
        trained = self.summary["rows"]

        many_outside = counts.outside >= max(MANY_OUTSIDE * rows, FEWEST_OUTSIDE)
        # Among many more rows than training had, a few go further by chance.
        for j in np.flatnonzero(many_outside | (counts.far > rows / trained / 2)).tolist():
            count = counts.outside[j] if many_outside[j] else counts.far[j]
            now, then = (self._range(bounds, j) for bounds in (counts.extremes, self.summary["extremes"]))
            yield self._drift(j, "range", count, rows, "far outside its range", f"{now}; training had {then}")
        for j in _risen(counts.blanks, rows, self.summary["blank_shares"], trained):
            share = self.summary["blank_shares"][j]
            yield self._drift(j, "blanks", counts.blanks[j], rows, "blank", f"{share:.0%} in training")
        for j in _risen(counts.new, rows, self.summary["new_shares"], trained):
            examples = listing(np.array(view.schema.columns[j].levels, object)[new_levels[j][:-1]], 3)
            yield self._drift(j, "levels", counts.new[j], rows, "a level not seen in training", examples)

    def _new_levels(self, view: CodedTable, j: int) -> np.ndarray:
        """Which of a column's levels are new, and lastly False for a blank."""
        coder = self.categories[j]
        levels = view.schema.columns[j].levels
        if not coder.levels["complete"]:  # the model does not list its rare levels, so those count too
            return np.append(coder.lookup(levels)[:-1] == RARE, False)
        unseen = set(coder.unseen(levels))
        return np.array([level in unseen for level in levels] + [False])

    def _range(self, extremes: np.ndarray, j: int) -> str:
        kind = self.encoder.table.columns[j].kind if self.encoder else Kind.NUMBER
        return " to ".join(dict.fromkeys(cell_text(value, kind) for value in extremes[:, j]))

    def _drift(self, j: int, kind: str, count: int, rows: int, what: str, detail: str) -> Drift:
        name = self.columns.names[self.first_column + j]
        where = f" in {count:,} of {rows:,} rows" if rows > 1 else ""
        return Drift(name, kind, int(count), f"'{name}' is {what}{where} ({detail})")


def _risen(counts: np.ndarray, rows: int, shares: np.ndarray, trained: int) -> np.ndarray:
    """The columns whose count is much more than their training share explains."""
    risen = np.flatnonzero(counts > rows * np.minimum(2 * shares + MORE, (1 + shares) / 2))
    own = shares[risen]
    plausible = np.minimum(own + 3 * np.sqrt(own / trained), 1)  # the training share is an estimate too
    return risen[bdtrc(counts[risen] - 1, rows, plausible) < SIGNIFICANCE]


class _Counts(NamedTuple):
    """The counts of unusual cells in some rows, by column."""

    rows: int
    extremes: np.ndarray
    outside: np.ndarray
    far: np.ndarray
    blanks: np.ndarray
    new: np.ndarray

    def merge(self, other: "_Counts") -> "_Counts":
        low = np.fmin(self.extremes[0], other.extremes[0])
        high = np.fmax(self.extremes[1], other.extremes[1])
        sums = (ours + theirs for ours, theirs in zip(self[2:], other[2:], strict=True))
        return _Counts(self.rows + other.rows, np.array([low, high]), *sums)


def _count(
    cells: np.ndarray,
    first_row: int,
    summary: ColumnSummary,
    new_levels: dict[int, np.ndarray],
    may_be_absent: bool,
) -> _Counts:
    cells = np.asarray(cells, np.float64)
    if may_be_absent:
        cells = cells[~absent_rows(cells)]
    extremes = np.array([extreme.reduce(cells, axis=0, initial=np.nan) for extreme in (np.fmin, np.fmax)])
    outside, far = (
        ((cells < low) | (cells > high)).sum(axis=0) for low, high in (summary["near"], summary["far"])
    )
    new = np.zeros(cells.shape[1], np.int64)
    for j, is_new in new_levels.items():
        new[j] = is_new[level_places(cells[:, j])].sum()
    return _Counts(len(cells), extremes, outside, far, np.isnan(cells).sum(axis=0), new)
