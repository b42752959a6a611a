"""Learning the views' kernels, their weights and the regularisation from training rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rkmflow.kernels.base import Kernel
from rkmflow.learning.batches import BATCHES_PER_STEP, are_best_kept_apart, batches_of_steps
from rkmflow.learning.kernel import Learned
from rkmflow.learning.likelihood import Likelihood
from rkmflow.learning.views import FixedView, LearnedView
from rkmflow.rows.blocks import Block
from rkmflow.rows.folds import stratified_sample
from rkmflow.rows.store import RowStore
from rkmflow.runtime.allocator import expect_reuse
from rkmflow.runtime.budget import Budget
from rkmflow.runtime.engine import Engine, one_blas_thread
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

MOST_ROWS = 20_000
MOST_BYTES = 40e6
"""Wide rows make the sample smaller, though not smaller than one step takes."""
BATCH_ROWS = 512
FIRST_RATE, LAST_RATE = 0.35, 0.15
LEAST_RHO = 3e-4
"""Below this, float32 cannot factorise a batch reliably."""
PRECISION = np.float32


class LearnedSum(NamedTuple):
    """K = sum_v view_weights[v] kernels[v], to be regularised by ``rho``. The weights add up to 1."""

    kernels: list[Kernel]
    view_weights: list[float]
    rho: float


def step_bytes(n_views: int, sample_rows: int, batch_rows: int = BATCH_ROWS) -> float:
    """The memory for one step's matrices: three for each view and three more, for each batch."""
    largest = min(1.5 * batch_rows, sample_rows)  # the rows are cut into a whole number of batches
    return 4 * (3 * n_views + 3) * largest * min(sample_rows, BATCHES_PER_STEP * batch_rows)


def _sizes(rows: RowStore, n_targets: int, budget: Budget) -> tuple[int, int]:
    """The rows of the sample and of a batch. They fall only where the budget cannot hold them."""
    wanted = int(np.clip(MOST_BYTES / max(rows.row_bytes, 1), BATCHES_PER_STEP * BATCH_ROWS, MOST_ROWS))
    # Each half of the room holds one of the two, hence the doubling.
    row_bytes = 2 * (5 * rows.row_bytes + 16 * n_targets)
    sample = max(budget.largest(min(wanted, len(rows)), lambda count: count * row_bytes), 2)
    batch = budget.largest(BATCH_ROWS, lambda size: 2 * step_bytes(len(rows.views), sample, size))
    return sample, max(batch, 16)


def _descend(
    likelihood: Likelihood, batches: Iterator[list[np.ndarray]], evidence: float, engine: Engine
) -> None:
    """Move every parameter towards the mode of its posterior, given ``evidence`` rows in all."""
    # More rows reward more steps, each of which sees only some of them.
    steps = round(np.interp(evidence, [2000, 8000], [15, 24]))
    least_log_rho = np.log(LEAST_RHO)
    for rate in progress("learning the kernel", np.linspace(FIRST_RATE, LAST_RATE, steps)):
        try:
            _, gradients = likelihood.evaluate(next(batches), engine)
        except np.linalg.LinAlgError:  # a given kernel may be indefinite, which more regularisation mends
            least_log_rho = np.log(4 * likelihood.rho)
        else:
            for parameter, gradient in gradients.items():
                parameter.descend(gradient + parameter.prior_gradient() / evidence, rate)
        likelihood.log_rho.value = np.maximum(likelihood.log_rho.value, least_log_rho)


def _without_idle_terms(weights: np.ndarray, rho: float) -> np.ndarray:
    """A term that is slight beside both the largest and the noise is not worth computing."""
    return np.where(weights < min(0.01 * weights.max(), 0.1 * rho), 0, weights)


@one_blas_thread()
def learn_kernels(
    kernels: Sequence[Kernel],
    *,
    rows: RowStore,
    targets: np.ndarray,
    strata: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    workspace: Workspace,
    seed: int,
    view_weights: Sequence[float] | None = None,
) -> LearnedSum:
    """Learn each :class:`Learned` kernel, every view's weight and rho, on a seeded sample of the rows.

    Parameters
    ----------
    kernels : list of Kernel
        One for each view. Those of other classes must be adapted to the rows, and are left as they are.
    rows, targets, strata, weights, groups
        The training rows, their (n, k) targets, the classes that the sample must hold, positive weights,
        and None or each row's group.
    view_weights : list of float, optional
        Proportions to keep, in place of learning them.
    """
    size, batch_rows = _sizes(rows, targets.shape[1], workspace.budget)
    sample = stratified_sample(strata, size, seed)
    # Weights above the typical one would count as repeats of a row, and repeats teach memorising.
    typical_weight = float(np.average(weights[sample], weights=weights[sample]))
    weights = np.clip(weights[sample] / typical_weight, 1e-6, 1)
    targets = (targets[sample] - np.average(targets[sample], axis=0, weights=weights)).astype(PRECISION)

    drawn_from, shared_noise = np.arange(len(sample)), None
    if groups is not None and (codes := np.unique(groups[sample], return_inverse=True)[1]).max() + 1 < len(
        sample
    ):
        if are_best_kept_apart(codes, targets):
            drawn_from = codes
        else:
            shared_noise = codes
    rows_per_draw = len(sample) / (drawn_from.max() + 1)
    evidence = weights.sum() / rows_per_draw

    weighted_targets = (targets * weights[:, None]).astype(PRECISION)
    views = [
        LearnedView(kernel, own, weighted_targets, evidence)
        if isinstance(kernel, Learned)
        else FixedView(kernel, own, PRECISION)
        for kernel, own in zip(kernels, (view.astype(np.float64) for view in rows.take(sample)), strict=True)
    ]
    term_views = np.repeat(np.arange(len(views)), [len(view.terms) for view in views])
    terms = [term for view in views for term in view.terms]
    pools, pool_weights = np.zeros_like(term_views), np.ones(1)
    if view_weights is not None:
        variances = [view.term.variance if isinstance(view, FixedView) else 1.0 for view in views]
        pools, pool_weights = term_views, np.multiply(view_weights, variances).clip(1e-30)
    likelihood = Likelihood(terms, pools, pool_weights / pool_weights.sum(), targets, weights, shared_noise)

    def points() -> Block:
        totals = np.bincount(term_views, likelihood.term_weights).tolist()
        return [
            view.smooth_term.scaled(slice(None)) * total**0.5
            for view, total in zip(views, totals, strict=True)
            if isinstance(view, LearnedView)
        ]

    expect_reuse(step_bytes(len(views), len(sample), batch_rows))
    _descend(likelihood, batches_of_steps(points, drawn_from, batch_rows, seed), evidence, workspace.local)

    term_weights = likelihood.term_weights
    if view_weights is None:
        term_weights = _without_idle_terms(term_weights, likelihood.rho)
    learned, found = zip(
        *(view.finish(term_weights[term_views == v]) for v, view in enumerate(views)), strict=True
    )
    # The final fit has all of a group's rows, and the weights as they were given.
    rho = likelihood.rho * (1 + likelihood.kappa) * rows_per_draw * typical_weight
    shares = np.array(found if view_weights is None else view_weights, dtype=np.float64)
    return LearnedSum(list(learned), (shares / shares.sum()).tolist(), rho / sum(found))
