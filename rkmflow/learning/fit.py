"""Learning the views' kernels, their weights and the regularisation from training rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rkmflow.kernels.base import Kernel
from rkmflow.learning.batches import BATCHES_PER_STEP, are_best_kept_apart, batches_of_steps
from rkmflow.learning.evidence import GaussianEvidence, Objective
from rkmflow.learning.kernel import Learned
from rkmflow.learning.likelihood import Likelihood
from rkmflow.learning.propagation import PropagatedEvidence
from rkmflow.learning.term_sum import TermSum
from rkmflow.learning.views import FixedView, LearnedView
from rkmflow.rows.blocks import Block
from rkmflow.rows.folds import stratified_sample
from rkmflow.rows.schema import Schema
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
SQUARED_STEPS = 8
"""Under a likelihood, so many steps still take squared loss, which finds the useful columns sooner."""
PRECISION = np.float32


class LearnedSum(NamedTuple):
    """K = sum_v view_weights[v] kernels[v], to be regularised by ``rho``. The weights add up to 1.

    ``rho`` is for the loss that the kernel was learned under, and ``squared_rho`` for squared loss.
    """

    kernels: list[Kernel]
    view_weights: list[float]
    rho: float
    squared_rho: float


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
    objective: Objective,
    rates: np.ndarray,
    batches: Iterator[list[np.ndarray]],
    evidence: float,
    engine: Engine,
) -> None:
    """Move every parameter towards the mode of its posterior, given ``evidence`` rows in all."""
    for rate in progress("learning the kernel", rates):
        try:
            _, gradients = objective.evaluate(next(batches), engine)
        except np.linalg.LinAlgError:  # a given kernel may be indefinite, which more regularisation mends
            objective.log_rho.highest = np.inf
            objective.log_rho.lowest = np.log(4 * objective.rho)
            objective.log_rho.value = np.array(objective.log_rho.lowest)
        else:
            for parameter, gradient in gradients.items():
                parameter.descend(gradient + parameter.prior_gradient() / evidence, rate)


def _without_idle_terms(weights: np.ndarray, rho: float) -> np.ndarray:
    """The weights, with zero for each term that is slight beside both the largest and the noise."""
    return np.where(weights < min(0.01 * weights.max(), 0.1 * rho), 0, weights)


def _grouping(groups: np.ndarray | None, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The groups of which a batch takes one row each, and those whose rows share noise, if any do."""
    single_rows = np.arange(len(targets))
    if groups is None:
        return single_rows, None
    distinct, codes = np.unique(groups, return_inverse=True)
    if len(distinct) == len(groups):
        return single_rows, None
    if are_best_kept_apart(codes, targets):
        return codes, None
    return single_rows, codes


class _Views:
    """All the views while they are learned, and the sum of their terms."""

    def __init__(self, views: Sequence[LearnedView | FixedView], proportions: Sequence[float] | None) -> None:
        self.views = views
        self.view_of_term = np.repeat(np.arange(len(views)), [len(view.terms) for view in views])
        terms = [term for view in views for term in view.terms]
        if proportions is None:
            self.sum = TermSum(terms, np.zeros_like(self.view_of_term), np.ones(1))
        else:
            variances = [view.terms[0].variance for view in views]
            self.sum = TermSum(terms, self.view_of_term, np.multiply(proportions, variances).clip(1e-30))

    def coordinates(self) -> Block:
        weights = self.sum.weights
        each = (view.coordinates(weights[self.view_of_term == v]) for v, view in enumerate(self.views))
        return [part for parts in each for part in parts]

    def finish(self, weights: np.ndarray) -> tuple[list[Kernel], np.ndarray]:
        """Each view's kernel and weight, given the weights of the terms."""
        each = [view.finish(weights[self.view_of_term == v]) for v, view in enumerate(self.views)]
        return [kernel for kernel, _ in each], np.array([weight for _, weight in each])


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
    schemas: Sequence[Schema] | None = None,
    likelihood: Likelihood | None = None,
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
    schemas : list of Schema, optional
        What each view's columns hold. Bare arrays need none.
    likelihood : Likelihood, optional
        That of the training rows. By default the loss is the squared error of the targets.
    """
    size, batch_rows = _sizes(rows, targets.shape[1], workspace.budget)
    sample = stratified_sample(strata, size, seed)
    # Weights above the typical one would count as repeats of a row, and repeats teach memorising.
    typical_weight = float(np.average(weights[sample], weights=weights[sample]))
    weights = np.clip(weights[sample] / typical_weight, 1e-6, 1)
    targets = (targets[sample] - np.average(targets[sample], axis=0, weights=weights)).astype(PRECISION)

    drawn_from, shared_noise = _grouping(None if groups is None else groups[sample], targets)
    rows_per_draw = len(sample) / (drawn_from.max() + 1)
    evidence = weights.sum() / rows_per_draw

    weighted_targets = (targets * weights[:, None]).astype(PRECISION)
    each_view: list[LearnedView | FixedView] = []
    for v, (kernel, own) in enumerate(zip(kernels, rows.take(sample), strict=True)):
        own = own.astype(np.float64)
        if isinstance(kernel, Learned):
            schema = schemas[v] if schemas else Schema.of_array(own)
            each_view.append(LearnedView(kernel, own, schema, weighted_targets, evidence))
        else:
            each_view.append(FixedView(kernel, own, PRECISION))
    views = _Views(each_view, view_weights)

    expect_reuse(step_bytes(len(kernels), len(sample), batch_rows))
    batches = batches_of_steps(views.coordinates, drawn_from, batch_rows, seed)
    # More rows reward more steps, each of which sees only some of them.
    rates = np.linspace(FIRST_RATE, LAST_RATE, round(np.interp(evidence, [2000, 8000], [15, 24])))
    objective: Objective = GaussianEvidence(views.sum, targets, weights, shared_noise)
    if likelihood is None:
        _descend(objective, rates, batches, evidence, workspace.local)
        precision = dispersion = 1.0
    else:
        rates = np.linspace(FIRST_RATE, LAST_RATE, 24)
        _descend(objective, rates[:SQUARED_STEPS], batches, evidence, workspace.local)
        objective = PropagatedEvidence(
            views.sum, likelihood.take(sample), weights, shared_noise, 4 / objective.rho
        )
        _descend(objective, rates[SQUARED_STEPS:], batches, evidence, workspace.local)
        precision = objective.mean_precision
        dispersion = objective.dispersion

    term_weights = views.sum.weights
    if view_weights is None:
        term_weights = _without_idle_terms(term_weights, objective.rho / precision)
    learned, found = views.finish(term_weights)
    # The final fit has all of a group's rows, and the weights as they were given.
    rho = objective.rho * (1 + objective.kappa * precision) * rows_per_draw * typical_weight / found.sum()
    shares = found if view_weights is None else np.array(view_weights, dtype=np.float64)
    return LearnedSum(learned, (shares / shares.sum()).tolist(), rho * dispersion, rho / precision)
