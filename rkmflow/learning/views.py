"""One view while its kernel is learned: which terms its columns get, and the kernel that they end in."""

import copy
from typing import ClassVar

import numpy as np
from scipy import sparse

from rkmflow.kernels.base import Kernel
from rkmflow.learning.columns import RankColumns, SoftColumns, WordColumns, filled_columns
from rkmflow.learning.kernel import Learned
from rkmflow.learning.screening import head_starts
from rkmflow.learning.terms import DistanceTerm, Inputs, JointTerm, RankTerm, SmoothTerm, TextTerm
from rkmflow.learning.trainable import (
    FixedKernel,
    Trainable,
    TrainableRanks,
    TrainableScales,
    TrainableSmooth,
)
from rkmflow.rows.blocks import Block, Matrix, dense
from rkmflow.rows.schema import WIDE, Kind, Schema, is_mostly_zeros

MOST_MIXED = 128
"""Up to this many numeric columns, their linear combinations are learned too."""
MOST_LEADING = 32
"""The most columns of a wide view that its rank term takes."""
RAMPS = 32
NO_COLUMNS, NO_MIXING = np.arange(0), np.eye(0)


class FixedView:
    """A view whose kernel is given."""

    def __init__(self, kernel: Kernel, sample: Matrix, dtype: type) -> None:
        self.terms: list[Trainable] = [FixedKernel(kernel, sample, dtype)]

    def coordinates(self, weights: np.ndarray) -> Block:
        """None: a given kernel has no say in the neighbourhoods."""
        return []

    def finish(self, weights: np.ndarray) -> tuple[Kernel, float]:
        """The kernel and its weight, given the weights of the terms."""
        [term] = self.terms
        return term.kernel(), float(weights[0]) / term.variance


class LearnedView:
    """A view of raw columns, beside centred and weighted ``targets`` that are worth ``evidence`` rows."""

    smooth_kind: ClassVar[type[SmoothTerm]] = SmoothTerm
    has_rank_term: ClassVar[bool] = True

    def __init__(
        self,
        kernel: Learned,
        sample: Matrix,
        schema: Schema,
        targets: np.ndarray,
        evidence: float,
        ramps: int = RAMPS,
    ) -> None:
        self.kernel, self.sample, self.schema = kernel, sample, schema
        self.targets, self.evidence, self.ramps = targets, evidence, ramps
        self.terms: list[Trainable] = []
        self.positions: list[np.ndarray] = []
        """For each term, the view's columns that it reads."""
        if schema.kinds - {Kind.WORD_COUNTS, Kind.TEXT}:
            self._add_table_terms()
        if Kind.WORD_COUNTS in schema.kinds:
            self._add_word_term()
        for _, span in schema.spans(Kind.TEXT):
            self.terms.append(FixedKernel(TextTerm(span.start, span.stop), sample, targets.dtype.type))
            self.positions.append(np.arange(span.start, span.stop))

    def _add_table_terms(self) -> None:
        """The smooth and the rank term, on the numbers, indicators and categories."""
        positions = self.schema.positions(Kind.NUMBER, Kind.INDICATOR)
        categories = self.schema.positions(Kind.CATEGORY)
        is_indicator = np.isin(positions, self.schema.positions(Kind.INDICATOR))
        numbers = self._columns(positions)
        # The same values give the same kernel, whether they are stored densely or not.
        is_sparse = is_mostly_zeros(numbers) and not len(categories)
        densify = len(positions) < self.schema.width and not is_sparse
        keeps_zero = is_sparse or (sparse.issparse(numbers) and not densify)
        numbers = _without_zeros(numbers) if is_sparse else dense(numbers)

        level_counts = np.array([len(column.levels) for column, _ in self.schema.spans(Kind.CATEGORY)], int)
        first_levels = np.cumsum(level_counts) - level_counts
        inputs = Inputs(self._some(positions), categories, first_levels, densify)
        softened = SoftColumns.fit(numbers, is_indicator, keeps_zero)
        scales = head_starts(softened.apply(numbers), self.targets, self.evidence)
        ranked = filled_columns(numbers)
        if len(ranked) > WIDE:  # only those that have a head start
            leading = np.argsort(-scales, kind="stable")[:MOST_LEADING]
            ranked = np.intersect1d(ranked, leading[scales[leading] > 1])
        measured = ranked[~is_indicator[ranked]]
        mixed = measured if 1 < len(measured) <= MOST_MIXED and not is_sparse else NO_COLUMNS

        costs = np.ones(level_counts.sum())
        smooth = self.smooth_kind(inputs, softened, scales, mixed, np.eye(len(mixed)), costs)
        self._add(TrainableSmooth, smooth, positions, is_sparse)
        if self.has_rank_term and (len(measured) or len(categories)):
            ranks = RankColumns.fit(numbers, ranked, is_indicator, keeps_zero)
            slopes = np.ones((len(ranked), self.ramps))
            rank = RankTerm(inputs, ranks, np.ones(len(ranked)), NO_COLUMNS, NO_MIXING, costs, slopes)
            self._add(TrainableRanks, rank, positions[ranked], is_sparse=False)

    def _add_word_term(self) -> None:
        positions = self.schema.positions(Kind.WORD_COUNTS)
        counts = _without_zeros(self._columns(positions))
        words = WordColumns.fit(counts)
        inputs = Inputs(self._some(positions), NO_COLUMNS, NO_COLUMNS, densify=False)
        scales = head_starts(words.apply(counts), self.targets, self.evidence)
        smooth = SmoothTerm(inputs, words, scales, NO_COLUMNS, NO_MIXING, np.ones(0))
        self._add(TrainableSmooth, smooth, positions, is_sparse=True)

    def _some(self, positions: np.ndarray) -> np.ndarray | None:
        """The positions, or None if they are all the view's."""
        return positions if len(positions) < self.schema.width else None

    def _columns(self, positions: np.ndarray) -> Matrix:
        return self.sample if self._some(positions) is None else self.sample[:, positions]

    def _add(
        self, trainable: type[TrainableScales], term: DistanceTerm, positions: np.ndarray, is_sparse: bool
    ) -> None:
        numbers, levels = term.read(_without_zeros(self.sample) if is_sparse else self.sample)
        # Few rows cannot tell a useful column from a lucky one, so their prior keeps the scales closer.
        scale_prior = 0.5 * (self.evidence / 1000) ** 0.25
        numbers = (numbers if is_sparse else dense(numbers)).astype(self.targets.dtype)
        self.terms.append(trainable(term, numbers, levels, scale_prior))
        self.positions.append(np.concatenate([positions, term.inputs.categories]))

    def coordinates(self, weights: np.ndarray) -> Block:
        """Where the sample's rows lie by the first term, for cutting them into neighbourhoods."""
        first = self.terms[0]
        if not isinstance(first, TrainableScales):
            return []
        return [part * float(weights.sum()) ** 0.5 for part in first.coordinates()]

    def finish(self, weights: np.ndarray) -> tuple[Kernel, float]:
        """The kernel and its weight, given the weights of the terms."""
        weights = weights / [term.variance for term in self.terms]
        total = float(weights.sum())
        kernel = copy.copy(self.kernel)
        kernel.learned_terms = [term.kernel() for term in self.terms]
        kernel.shares = (weights / total if total else np.eye(len(weights))[0]).tolist()
        kernel.column_scales = np.zeros(self.schema.width)
        for share, term, positions in zip(kernel.shares, self.terms, self.positions, strict=True):
            reach = term.column_reach() if isinstance(term, TrainableScales) else len(positions) ** -0.5
            kernel.column_scales[positions] += share * reach
        return kernel, total


class JoinedViews(LearnedView):
    """All the views side by side, which get one smooth term beside their own."""

    smooth_kind = JointTerm
    has_rank_term = False


def _without_zeros(rows: Matrix) -> sparse.csr_array:
    rows = sparse.csr_array(rows, copy=True)
    rows.eliminate_zeros()
    return rows
