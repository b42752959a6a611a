"""One view while its kernel is learned: which terms it gets, and the kernel that they end in."""

import copy

import numpy as np
from scipy import sparse

from rkmflow.kernels.base import Kernel
from rkmflow.learning import columns
from rkmflow.learning.columns import RankColumns, SoftColumns, WordColumns
from rkmflow.learning.kernel import Learned
from rkmflow.learning.screening import head_starts
from rkmflow.learning.terms import FixedTerm, LearningTerm, RankTerm, SmoothTerm
from rkmflow.rows.blocks import Matrix, dense

MOST_MIXED = 128
"""Up to this many numeric columns, their linear combinations are learned too."""


class FixedView:
    """A view whose kernel is given."""

    def __init__(self, kernel: Kernel, sample: Matrix, dtype: type) -> None:
        self.kernel, self.term = kernel, FixedTerm(kernel, sample, dtype)
        self.terms: list[LearningTerm] = [self.term]

    def finish(self, weights: np.ndarray) -> tuple[Kernel, float]:
        """The kernel and its weight, given the weights of the terms."""
        return self.kernel, float(weights[0]) / self.term.variance


class LearnedView:
    """A view of raw columns, beside centred and weighted ``targets`` that are worth ``evidence`` rows."""

    def __init__(self, kernel: Learned, sample: Matrix, targets: np.ndarray, evidence: float) -> None:
        self.kernel, keeps_zero = kernel, sparse.issparse(sample)
        # The same values give the same kernel, whether they are stored densely or not.
        if columns.is_mostly_zeros(sample):
            sample, keeps_zero = sparse.csr_array(sample, copy=True), True
            sample.eliminate_zeros()
        else:
            sample = dense(sample)

        self.smooth: SoftColumns | WordColumns
        if columns.are_words(sample):
            self.smooth, filled = WordColumns.fit(sample), np.arange(0)
        else:
            self.smooth, filled = SoftColumns.fit(sample, keeps_zero), columns.filled_columns(sample)
        if len(filled) > columns.WIDE:
            filled = filled[:0]
        numbers = filled[~columns.are_indicators(dense(sample[:, filled]))]
        is_mixed = 1 < len(numbers) <= MOST_MIXED and not sparse.issparse(sample)
        softened = self.smooth.apply(sample)
        head_start = head_starts(softened, targets, evidence)
        self.smooth = self.smooth.scaled(np.sqrt(head_start))
        softened = columns.scale_columns(softened, np.sqrt(head_start)).astype(targets.dtype)
        # Few rows cannot tell a useful column from a lucky one, so their prior keeps the scales closer.
        scale_prior = 0.5 * (evidence / 1000) ** 0.25
        self.smooth_term = SmoothTerm(softened, numbers if is_mixed else numbers[:0], scale_prior)
        self.terms: list[LearningTerm] = [self.smooth_term]

        self.ranked: RankColumns | None = None
        if len(numbers):
            self.ranked = RankColumns.fit(sample, filled, keeps_zero)
            self.rank_term = RankTerm(dense(self.ranked.apply(sample)).astype(targets.dtype), scale_prior)
            self.terms.append(self.rank_term)

    def finish(self, weights: np.ndarray) -> tuple[Kernel, float]:
        """The kernel and its weight, given the weights of the terms."""
        total, term = float(weights.sum()), self.smooth_term
        smooth_share = float(weights[0]) / total if total else 1.0
        kernel = copy.copy(self.kernel)
        kernel.shares = [smooth_share, 1 - smooth_share]
        kernel.smooth = self.smooth.scaled(term.scales)
        kernel.mixed_columns, kernel.mixing = term.mixed_columns, term.mixing_matrix()
        kernel.column_scales = smooth_share * term.column_reach()
        kernel.ranked = None
        if self.ranked and smooth_share < 1:
            kernel.ranked = self.ranked.scaled(self.rank_term.scales)
            kernel.column_scales[self.ranked.columns] += (1 - smooth_share) * self.rank_term.column_reach()
        return kernel, total
