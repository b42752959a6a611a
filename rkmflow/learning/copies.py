"""A term that recalls the label of a row that training has seen, for tables whose rows often recur.

The learning keeps copies apart, so the kernel that it finds is for new rows, and is too smooth to recall one.
What it calls noise is in part the same for all the copies of a row. That part becomes a term that is 1
between equal rows and 0 elsewhere. New rows are predicted as before, and copies count about once.
"""

from dataclasses import replace

import numpy as np

from rkmflow.kernels.base import Kernel
from rkmflow.learning.kernel import Learned
from rkmflow.learning.sample import Sample, variances_within
from rkmflow.learning.terms import RankTerm
from rkmflow.rows.hashes import block_hashes, joined_hashes

FEW_COPIES, MANY_COPIES = 0.02, 0.1
"""Between these shares of the rows the term fades in, so that folds and the final fit get alike ones."""
MOST_AGREEMENT = 0.55
"""The largest share of the noise that copies are taken to have in common."""
NARROW_SCALE = 1e3
"""With this scale on every column, rows that differ at all are unrelated."""


def with_copy_term(
    kernels: list[Kernel], rho: float, noise: float, sample: Sample
) -> tuple[list[Kernel], float]:
    """The kernels and rho with that term, if the sample is one table with many copies. Else as they are.

    ``noise`` is the variance of one row's noise. ``rho`` already allows for the copies' number.
    """
    kernel = kernels[0]
    if len(kernels) > 1 or not isinstance(kernel, Learned) or not _ranks_every_column(kernel):
        return kernels, rho
    # Rows of different groups that are equal by chance were not kept apart, so the kernel already fits them.
    hashes = joined_hashes([block_hashes(sample.views[0]), sample.groups.astype(np.uint64)])
    _, codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    presence = np.interp(1 - len(counts) / len(codes), [FEW_COPIES, MANY_COPIES], [0, 1])
    if not presence:
        return kernels, rho
    is_copied = counts[codes] > 1
    inner, whole = variances_within(sample.targets[is_copied], codes[is_copied])
    if inner.sum() >= whole.sum():
        return kernels, rho

    agreement = presence * min(1 - inner.sum() / whole.sum(), MOST_AGREEMENT)
    weight = float(agreement * noise)
    kernel.learned_terms.append(_narrowed(kernel.learned_terms[1]))  # type: ignore[arg-type]
    kernel.shares = [share / (1 + weight) for share in (*kernel.shares, weight)]
    return kernels, rho * (1 - agreement) / (1 + weight) / min(counts.mean(), sample.group_size)


def _ranks_every_column(kernel: Learned) -> bool:
    """Whether the kernel has a rank term that sees any difference between two rows."""
    return any(
        isinstance(term, RankTerm) and len(term.scales) + term.categories == len(kernel.column_scales)
        for term in kernel.learned_terms
    )


def _narrowed(term: RankTerm) -> RankTerm:
    return replace(
        term,
        scales=np.full_like(term.scales, NARROW_SCALE),
        level_costs=np.full_like(term.level_costs, NARROW_SCALE),
        slopes=np.ones((len(term.scales), 1)),
    )
