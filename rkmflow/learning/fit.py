"""Learning the views' kernels, their weights and the regularisation from training rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rkmflow.kernels.base import Kernel
from rkmflow.learning.batches import batches_of_steps
from rkmflow.learning.evidence import LEAST_RHO, GaussianEvidence, Objective
from rkmflow.learning.left_out import LeftOutError
from rkmflow.learning.likelihood import Likelihood
from rkmflow.learning.propagation import PropagatedEvidence
from rkmflow.learning.sample import Grouping, Sample, step_bytes
from rkmflow.learning.view_sum import ViewSum
from rkmflow.rows.schema import Schema
from rkmflow.runtime.allocator import expect_reuse
from rkmflow.runtime.engine import Engine, one_blas_thread
from rkmflow.runtime.progress import progress

FIRST_RATE, LAST_RATE = 0.35, 0.15
FEW_ROWS, MANY_ROWS = 2000, 8000
FEWEST_SQUARED_STEPS, FEWEST_LIKELIHOOD_STEPS, MOST_STEPS = 15, 20, 24
"""More rows reward more steps, each of which sees only some of them."""
JOINT_TRIAL_STEPS = 10
MOST_LATENT_FUNCTIONS = 8
"""Each costs a factorisation of its own. More are learned by squared loss, where they share one."""
FIRST_AMPLITUDE = 12.0
RHO_RATES = (1.0, 0.8, 0.5, 0.3, 0.2)


class LearnedSum(NamedTuple):
    """K = sum_v view_weights[v] kernels[v], and its regularisation. The weights add up to 1."""

    kernels: list[Kernel]
    view_weights: list[float]
    rho: float


@one_blas_thread()
def learn_kernels(
    kernels: Sequence[Kernel],
    schemas: Sequence[Schema],
    sample: Sample,
    *,
    engine: Engine,
    seed: int,
    view_weights: Sequence[float] | None = None,
    likelihood: Likelihood | None = None,
    squared_loss: bool = True,
    heavy_tails: bool = False,
    may_join: bool = False,
) -> LearnedSum:
    """Learn each :class:`Learned` kernel, every view's weight and rho.

    Parameters
    ----------
    kernels, schemas : list
        One for each view. Kernels of other classes must be adapted to the rows, and are left as they are.
    view_weights : list of float, optional
        Proportions to keep, in place of learning them.
    likelihood : Likelihood, optional
        That of all the training rows. By default the loss is the squared error of the targets.
    squared_loss : bool
        Whether rho is for a fit with squared loss, rather than with the likelihood.
    heavy_tails : bool
        Whether the targets are measurements, which may have outliers.
    may_join : bool
        Whether the kernel may have a term on all the views.
    """
    views = ViewSum(kernels, schemas, sample, view_weights, may_join)
    likelihood = likelihood and likelihood.take(sample.places)
    objective = _objective(views, sample, likelihood, heavy_tails)

    fewest = FEWEST_LIKELIHOOD_STEPS if isinstance(objective, PropagatedEvidence) else FEWEST_SQUARED_STEPS
    steps = round(np.interp(sample.evidence, [FEW_ROWS, MANY_ROWS], [fewest, MOST_STEPS]))
    rates = np.linspace(FIRST_RATE, LAST_RATE, steps)
    batches = _batches(views, sample, seed)
    expect_reuse(step_bytes(len(kernels), len(sample.places), sample.batch_rows))
    for step, rate in enumerate(progress("learning the kernel", rates)):
        if step == JOINT_TRIAL_STEPS:
            views.drop_weak_joint_term()
        objective.descend(next(batches), rate, sample.evidence, engine)

    if squared_loss and isinstance(objective, PropagatedEvidence):
        objective = _with_squared_loss(objective, sample, batches, engine)
    rho = objective.noise
    if not squared_loss and likelihood is not None:
        rho = _rho_of_likelihood(objective, likelihood, sample.weights)

    learned, found = views.finish(objective.noise)
    shares = found if view_weights is None else np.array(view_weights, dtype=np.float64)
    # The final fit has all of a group's rows, and the weights as they were given.
    repeats = sample.group_size if sample.grouping is Grouping.ONE_ROW_EACH else 1
    rho *= repeats * sample.typical_weight / found.sum()
    return LearnedSum(learned, (shares / shares.sum()).tolist(), rho)


def _objective(views: ViewSum, sample: Sample, likelihood: Likelihood | None, heavy_tails: bool) -> Objective:
    if sample.grouping is Grouping.LEFT_OUT:
        return LeftOutError(views.terms, sample.targets, sample.weights, sample.groups)
    shared_noise = sample.groups if sample.grouping is Grouping.SHARED_NOISE else None
    if likelihood is None or likelihood.shape[1] > MOST_LATENT_FUNCTIONS:
        return GaussianEvidence(views.terms, sample.targets, sample.weights, shared_noise, heavy_tails)
    return PropagatedEvidence(views.terms, likelihood, sample.weights, shared_noise, FIRST_AMPLITUDE)


def _with_squared_loss(
    learned: PropagatedEvidence, sample: Sample, batches: Iterator[list[np.ndarray]], engine: Engine
) -> Objective:
    """The objective of squared loss, with its own rho for the kernel that has been learned."""
    squared = GaussianEvidence(learned.kernel, sample.targets, sample.weights, learned.groups)
    squared.log_rho.value = np.log(learned.noise).clip(squared.log_rho.lowest)
    for rate in RHO_RATES:
        squared.descend(next(batches), rate, sample.evidence, engine, only_rho=True)
    return squared


def _rho_of_likelihood(objective: Objective, likelihood: Likelihood, weights: np.ndarray) -> float:
    """The rho for a fit with the likelihood: the noise, times the precision that a row has in that fit."""
    if isinstance(objective, PropagatedEvidence):
        return objective.noise * objective.mean_precision * objective.dispersion
    f = np.zeros(likelihood.shape) + likelihood.best_constant(weights)
    curvatures = likelihood.given(f, weights).derivatives(f)[1]
    return max(objective.noise * float(np.average(curvatures.mean(axis=1), weights=weights)), LEAST_RHO)


def _batches(views: ViewSum, sample: Sample, seed: int) -> Iterator[list[np.ndarray]]:
    one_row_each = sample.grouping is Grouping.ONE_ROW_EACH
    drawn_from = sample.groups if one_row_each else np.arange(len(sample.places))
    # A neighbourhood might hold a single group, and leaving that out teaches nothing.
    coordinates = list if sample.grouping is Grouping.LEFT_OUT else views.coordinates
    return batches_of_steps(coordinates, drawn_from, sample.batch_rows, seed)
