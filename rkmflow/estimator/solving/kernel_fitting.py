"""Fitting the views' kernels to the data: their widths, and their weights by alignment or by learning."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.target import ClassTarget, NumberTarget
from rkmflow.kernels.base import Kernel
from rkmflow.kernels.summed import SummedKernel
from rkmflow.learning.fit import Purpose, learn_kernels
from rkmflow.learning.sample import MOST_ROWS, Sample
from rkmflow.rows.folds import stratified_sample

if TYPE_CHECKING:
    from rkmflow.estimator.kernel import KernelModel

ALIGNED_ROWS = 1000
CHANCE = 3.0
"""Standard deviations by which a view must beat shuffled labels."""


def _centre_off_diagonal(matrix: np.ndarray) -> np.ndarray:
    """U-centring (Szekely and Rizzo). It ignores the diagonal, through which even noise would align."""
    n = len(matrix)
    np.fill_diagonal(matrix, 0)
    sums = matrix.sum(axis=0)
    matrix -= sums / (n - 2)
    matrix -= sums[:, None] / (n - 2) - sums.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(matrix, 0)
    return matrix


def _aligned_weights(matrices: Iterable[np.ndarray], targets: np.ndarray, n_views: int) -> list[float]:
    """Weights that average 1 over the views that are kept. The matrices are overwritten."""
    n = len(targets)
    if n < 5 or n_views == 1:
        return [1.0] * n_views
    same = _centre_off_diagonal(targets @ targets.T)
    scores = np.zeros(n_views)
    for v, matrix in enumerate(matrices):
        level = np.linalg.norm(matrix)
        norm = np.linalg.norm(_centre_off_diagonal(matrix))
        if norm > 1e-12 * level and same.any():
            scores[v] = np.vdot(matrix, same) / (norm * np.linalg.norm(same))
    # With shuffled labels an alignment has mean 0 and this standard deviation.
    noise = np.sqrt(2 / (n * (n - 3)))
    evidence = np.maximum(scores - CHANCE * noise, 0)
    if not evidence.any():
        return [1.0] * n_views
    # Weak views still add to strong ones, so the weight rises quickly and then levels off.
    weights = evidence / (evidence + 0.1 * evidence.max())
    return (weights * (np.count_nonzero(weights) / weights.sum())).tolist()


def with_widths(
    kernels: list[Kernel], sigmas: Sequence[float | str], factor: float, data: TrainingData
) -> SummedKernel:
    """The kernels with equal weights, each told of its view's rows and given its width."""
    for v, (kernel, sigma) in enumerate(zip(kernels, sigmas, strict=True)):
        summary = data.summary(v)
        kernel.adapt(summary)
        width = (kernel.scale(summary) or 1.0) if isinstance(sigma, str) else sigma
        kernel.sigma = float(width * factor)
        if not 1e-150 < kernel.sigma < 1e150:
            raise InputError(f"sigma={kernel.sigma:g} for view {v + 1} is out of range. Rescale that view.")
    views = data.rows.views
    return SummedKernel(kernels, [1.0] * len(views), [v.entries for v in views], [v.sparse for v in views])


def with_aligned_weights(summed: SummedKernel, data: TrainingData) -> SummedKernel:
    """The same kernels, each weighted by how well it agrees with the target on a sample."""
    count = data.workspace.budget.largest(ALIGNED_ROWS, lambda n: 48 * n**2 + 6 * n * data.rows.row_bytes)
    rows = data.sample(count)
    block = data.rows.take(rows)
    alone = (summed.only(v) for v in range(len(block)))
    matrices = (kernel.matrix(kernel.prepare(block)) for kernel in alone)
    return replace(summed, weights=_aligned_weights(matrices, data.target.take(rows).matrix(), len(block)))


def with_learned_kernels(
    summed: SummedKernel,
    data: TrainingData,
    proportions: Sequence[float] | None,
    model: "KernelModel",
) -> SummedKernel:
    """The learned kernels, with their weights divided by the learned rho.

    (K + rho W^-1) and (K / rho + W^-1) give the same function, so a model whose own regularisation is 1
    then has the learned one, and needs to know nothing of it.
    """
    schemas = data.schema
    is_exact = model.solves_exactly(len(data))
    if data.reserved is not None:
        free = np.flatnonzero(~data.reserved)
        data = data.subset(free[stratified_sample(data.target.strata[free], MOST_ROWS, data.seed)])
    target, workspace = data.target, data.workspace
    purpose = Purpose(
        likelihood=model.likelihood(target),
        squared_loss=model.squared_loss,
        has_classes=isinstance(target, ClassTarget),
        heavy_tails=isinstance(target, NumberTarget),
        may_join=model.takes_joint_term,
        is_exact=is_exact,
    )
    sample = Sample(
        data.rows, target.matrix(), target.strata, data.weights, data.groups, workspace.budget, data.seed
    )
    found = learn_kernels(
        summed.kernels,
        schemas,
        sample,
        purpose,
        engine=workspace.local,
        seed=data.seed,
        view_weights=proportions,
    )
    return replace(summed, kernels=found.kernels, weights=[share / found.rho for share in found.view_weights])
