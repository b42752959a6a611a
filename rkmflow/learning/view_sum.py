"""All the views while they are learned, and the sum of their terms."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import sparse

from rkmflow.kernels.base import Kernel
from rkmflow.learning.kernel import Learned
from rkmflow.learning.sample import PRECISION, Sample
from rkmflow.learning.term_sum import TermSum
from rkmflow.learning.views import FixedView, JoinedViews, LearnedView
from rkmflow.rows.blocks import Block, side_by_side
from rkmflow.rows.schema import WIDE, Schema

IDLE_BESIDE_LARGEST, IDLE_BESIDE_NOISE = 0.01, 0.1
"""A term with less than these shares of both the largest weight and the noise is not worth computing."""
LEAST_JOINT_WEIGHT = 0.6


class ViewSum:
    """The views' terms, and perhaps a last one on all the views side by side.

    Parameters
    ----------
    proportions : list of float or None
        The views' weights, if they are given.
    may_join : bool
        Whether the model can take a term on all the views.
    ramps : int
        The ramps of each column in a rank term.
    """

    def __init__(
        self,
        kernels: Sequence[Kernel],
        schemas: Sequence[Schema],
        sample: Sample,
        proportions: Sequence[float] | None,
        may_join: bool,
        ramps: int,
    ) -> None:
        self.proportions = proportions
        labelled = (sample.weighted_targets, sample.evidence, ramps)
        self.views = [
            LearnedView(kernel, rows, schema, *labelled)
            if isinstance(kernel, Learned)
            else FixedView(kernel, rows, PRECISION)
            for kernel, rows, schema in zip(kernels, sample.views, schemas, strict=True)
        ]
        self.joined: JoinedViews | None = None
        if may_join and proportions is None and _are_narrow_tables(kernels, sample.views):
            schema = reduce(Schema.beside, schemas)
            self.joined = JoinedViews(Learned(), side_by_side(sample.views), schema, *labelled)

        terms = [term for view in self._members() for term in view.terms]
        if proportions is None:
            self.terms = TermSum(terms, np.zeros(len(terms), int), np.ones(1))
        else:
            variances = [view.terms[0].variance for view in self.views]
            self.terms = TermSum(terms, self._owners(), np.multiply(proportions, variances).clip(1e-30))

    def _members(self) -> list[LearnedView | FixedView]:
        return [*self.views, self.joined] if self.joined else [*self.views]

    def _owners(self) -> np.ndarray:
        """The member that each term belongs to."""
        counts = [len(view.terms) for view in self._members()]
        return np.repeat(np.arange(len(counts)), counts)

    def _by_member(self, weights: np.ndarray) -> list[tuple[LearnedView | FixedView, np.ndarray]]:
        return [(view, weights[self._owners() == place]) for place, view in enumerate(self._members())]

    def coordinates(self) -> Block:
        """Where the sample's rows lie by the present kernel."""
        return [
            part
            for view, weights in self._by_member(self.terms.weights)
            for part in view.coordinates(weights)
        ]

    def drop_weak_joint_term(self) -> None:
        """Keep the term on all the views only if it leads, since it blurs what each view contributes."""
        if self.joined and self.terms.weights[-1] < LEAST_JOINT_WEIGHT:
            self.joined = None
            self.terms.drop_last()

    def finish(self, noise: float) -> tuple[list[Kernel], np.ndarray]:
        """Each view's kernel and weight. ``noise`` is the variance of the targets' noise, beside theirs."""
        weights = self.terms.weights
        if self.proportions is None:
            least = min(IDLE_BESIDE_LARGEST * weights.max(), IDLE_BESIDE_NOISE * noise)
            weights = np.where(weights < least, 0, weights)
        finished = [view.finish(own) for view, own in self._by_member(weights)]
        if self.joined:
            finished = _with_joint_term(finished[:-1], *finished[-1])  # type: ignore[arg-type]
        return [kernel for kernel, _ in finished], np.array([weight for _, weight in finished])


def _are_narrow_tables(kernels: Sequence[Kernel], views: Block) -> bool:
    """Whether there are several views, all learned and dense, and narrow even side by side."""
    are_learned = len(kernels) > 1 and all(isinstance(kernel, Learned) for kernel in kernels)
    return are_learned and not any(map(sparse.issparse, views)) and sum(x.shape[1] for x in views) <= WIDE


def _with_joint_term(
    views: list[tuple[Learned, float]], joint: Learned, joint_weight: float
) -> list[tuple[Kernel, float]]:
    """The views' kernels and weights, each with a part of the joint term: as much as its columns reach."""
    ends = np.cumsum([len(kernel.column_scales) for kernel, _ in views])
    reaches = np.split(joint.column_scales, ends[:-1])
    parts = np.array([np.square(reach).sum() + 1e-30 for reach in reaches])
    parts *= joint_weight / parts.sum()
    finished: list[tuple[Kernel, float]] = []
    for (kernel, weight), reach, part in zip(views, reaches, parts.tolist(), strict=True):
        joint_share = part / (weight + part) if part else 0.0
        kernel.learned_terms = [*kernel.learned_terms, *joint.learned_terms]
        kernel.shares = [*((1 - joint_share) * share for share in kernel.shares), joint_share]
        kernel.column_scales = (1 - joint_share) * kernel.column_scales + joint_share * reach
        finished.append((kernel, weight + part))
    return finished
