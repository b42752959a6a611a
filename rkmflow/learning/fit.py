"""Learning the views' kernels, their weights and the regularisation from training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rkmflow.kernels.base import Kernel
from rkmflow.learning.batches import batches_of_steps
from rkmflow.learning.copies import with_copy_term
from rkmflow.learning.evidence import LEAST_RHO, GaussianEvidence, Objective
from rkmflow.learning.left_out import LeftOutError
from rkmflow.learning.likelihood import Likelihood
from rkmflow.learning.many_classes import smoothest_good_rho
from rkmflow.learning.propagation import PropagatedEvidence
from rkmflow.learning.sample import Grouping, Sample, step_bytes
from rkmflow.learning.view_sum import ViewSum
from rkmflow.learning.views import RAMPS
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


@dataclass(frozen=True)
class Purpose:
    """What the learning needs to know of the fit that will use its kernel.

    Attributes
    ----------
    likelihood : Likelihood or None
        That of all the training rows. None is the squared error of the targets.
    squared_loss : bool
        Whether the fit has squared loss, whatever the likelihood that its kernel is learned under.
    has_classes : bool
        Whether the targets' columns are classes against the rest.
    heavy_tails : bool
        Whether the targets are measurements, which may have outliers.
    may_join : bool
        Whether the kernel may have a term on all the views.
    is_exact : bool
        Whether the fit uses the whole kernel matrix. Only then can it recall a training row.
    """

    likelihood: Likelihood | None = None
    squared_loss: bool = True
    has_classes: bool = False
    heavy_tails: bool = False
    may_join: bool = False
    is_exact: bool = False


@one_blas_thread()
def learn_kernels(
    kernels: Sequence[Kernel],
    schemas: Sequence[Schema],
    sample: Sample,
    purpose: Purpose,
    *,
    engine: Engine,
    seed: int,
    view_weights: Sequence[float] | None = None,
) -> LearnedSum:
    """Learn each :class:`Learned` kernel, every view's weight and rho.

    Parameters
    ----------
    kernels, schemas : list
        One for each view. Kernels of other classes must be adapted to the rows, and are left as they are.
    view_weights : list of float, optional
        Proportions to keep, in place of learning them.
    """
    likelihood = purpose.likelihood and purpose.likelihood.take(sample.places)
    propagated = likelihood if likelihood and likelihood.shape[1] <= MOST_LATENT_FUNCTIONS else None
    # Under squared loss, ramps would learn to jump between single rows of different classes.
    ramps = 1 if purpose.has_classes and not propagated else RAMPS
    views = ViewSum(kernels, schemas, sample, view_weights, purpose.may_join, ramps)
    objective = _objective(views, sample, propagated, purpose.heavy_tails)

    batches = _batches(views, sample, seed)
    expect_reuse(step_bytes(len(kernels), len(sample.places), sample.batch_rows))
    for step, rate in enumerate(progress("learning the kernel", _rates(objective, sample.evidence))):
        if step == JOINT_TRIAL_STEPS:
            views.drop_weak_joint_term()
        objective.descend(next(batches), rate, sample.evidence, engine)

    if purpose.squared_loss and isinstance(objective, PropagatedEvidence):
        objective = _with_squared_loss(objective, sample, batches, engine)
    rho = objective.noise
    if likelihood is not None and not purpose.squared_loss:
        rho = _rho_of_likelihood(objective, likelihood, sample.weights)
    elif purpose.has_classes and _has_many_small_classes(sample):
        matrix = views.terms.values(np.arange(len(sample.places))).matrix
        rho = smoothest_good_rho(matrix, sample.targets, rho)

    learned, found = views.finish(objective.noise)
    if sample.grouping is Grouping.ONE_ROW_EACH:
        rho *= sample.group_size  # the fit has all of a group's rows
        if purpose.is_exact:
            learned, rho = with_copy_term(learned, rho, objective.noise, sample)
    shares = found if view_weights is None else np.array(view_weights, dtype=np.float64)
    return LearnedSum(learned, (shares / shares.sum()).tolist(), rho * sample.typical_weight / found.sum())


def _objective(views: ViewSum, sample: Sample, likelihood: Likelihood | None, heavy_tails: bool) -> Objective:
    if sample.grouping is Grouping.LEFT_OUT:
        return LeftOutError(views.terms, sample.targets, sample.weights, sample.groups)
    shared_noise = sample.groups if sample.grouping is Grouping.SHARED_NOISE else None
    if likelihood is None:
        return GaussianEvidence(views.terms, sample.targets, sample.weights, shared_noise, heavy_tails)
    return PropagatedEvidence(views.terms, likelihood, sample.weights, shared_noise, FIRST_AMPLITUDE)


def _rates(objective: Objective, evidence: float) -> np.ndarray:
    """The length of each of Adam's steps."""
    fewest = FEWEST_LIKELIHOOD_STEPS if isinstance(objective, PropagatedEvidence) else FEWEST_SQUARED_STEPS
    steps = round(np.interp(evidence, [FEW_ROWS, MANY_ROWS], [fewest, MOST_STEPS]))
    return np.linspace(FIRST_RATE, LAST_RATE, steps)


def _has_many_small_classes(sample: Sample) -> bool:
    """Whether there are many classes, and so few rows that one batch holds them, each a group of its own."""
    n_rows, n_classes = sample.targets.shape
    is_one_batch = round(n_rows / sample.batch_rows) <= 1
    return n_classes > MOST_LATENT_FUNCTIONS and is_one_batch and sample.grouping is Grouping.NONE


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
