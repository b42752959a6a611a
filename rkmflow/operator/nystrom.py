"""K = Phi Phi' for a few features: Nystrom's approximation K_nm K_mm^-1 K_mn, or a linear kernel's own."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from rkmflow.advice import setting
from rkmflow.errors import InputError
from rkmflow.kernels.base import Kernel
from rkmflow.kernels.builtin import Linear
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import Reduction, TileFunction
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.features import Basis, BlockedFeatures, NystromFeatures, pivoted_cholesky, whitener_of
from rkmflow.operator.on_rows import RowOperator
from rkmflow.rows.blocks import Block, Matrix, cut, dense
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.budget import MATRICES, TASKS, Budget
from rkmflow.runtime.workspace import Workspace

SHARED_EVENLY = 0.25
"""The part of the centres to which every class has an equal right, however rare it is."""


class _Dot(Kernel):
    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        return left @ right.T


@dataclass
class _FeatureKernel(SummedKernel):
    """Prepares rows as their features, for the rare passes that look at single kernel values."""

    inner: SummedKernel
    centres: Block
    whitener: np.ndarray

    def prepare(self, block: Block) -> Block:
        return [self.inner.matrix(self.inner.prepare(block), self.centres) @ self.whitener]


def covering_sample(strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """An even sample of rows, in which rare strata then take places from the commonest.

    >>> strata = np.repeat([0, 1], [9995, 5])
    >>> np.bincount(strata[covering_sample(strata, 100, seed=0)]).tolist()
    [95, 5]
    """
    chosen = sample_rows(len(strata), count, seed)
    sizes = np.bincount(strata)
    least = np.minimum(sizes, max(1, int(SHARED_EVENLY * count / np.count_nonzero(sizes))))
    lacking = np.maximum(least - np.bincount(strata[chosen], minlength=len(sizes)), 0)
    if not lacking.any():
        return chosen
    random = np.random.default_rng(seed)
    added = []
    for stratum in np.flatnonzero(lacking):
        free = np.setdiff1d(np.flatnonzero(strata == stratum), chosen)
        added.append(random.choice(free, lacking[stratum], replace=False))
    chosen = random.permutation(np.concatenate([chosen, *added]))
    chosen = chosen[np.argsort(strata[chosen], kind="stable")]
    # Each stratum's first row is kept before any second row, and so on.
    place = np.arange(len(chosen)) - np.searchsorted(strata[chosen], strata[chosen])
    return np.sort(chosen[np.argsort(place, kind="stable")[: max(count, np.count_nonzero(sizes))]])


def is_linear(kernel: SummedKernel) -> bool:
    return all(type(kernel.kernels[view]) is Linear for view in kernel.active)


def _budget_for(count: int, rows: RowStore, budget: Budget) -> float:
    # The whitener and the preconditioner, and in each task a Gram matrix and its next term.
    return (8 * count**2 * (3 + 2 * budget.threads) + 3 * count * rows.row_bytes) / (TASKS + MATRICES)


def most_centres(wanted: int, rows: RowStore, budget: Budget) -> int:
    """``wanted``, or as many centres as the budget can hold."""
    return bisect_right(
        range(1, wanted + 1), float(budget.total), key=lambda count: _budget_for(count, rows, budget)
    )


class NystromOperator(RowOperator):
    """K as the centres of a basis see it. ``exact`` says that they span every row."""

    def __init__(self, rows: RowStore, basis: Basis, workspace: Workspace, exact: bool = False) -> None:
        super().__init__(rows, basis.kernel, workspace)
        self.basis = basis
        self.exact = exact

    @cached_property
    def phi(self) -> NystromFeatures:
        return BlockedFeatures(self.kernel_rows, self.basis)

    @classmethod
    def sampled(
        cls,
        rows: RowStore,
        kernel: SummedKernel,
        workspace: Workspace,
        count: int,
        seed: int,
        strata: np.ndarray | None = None,
    ) -> Self:
        """With centres drawn from all rows and from every stratum. Those that others span are dropped."""
        drawn = (
            sample_rows(len(rows), count, seed) if strata is None else covering_sample(strata, count, seed)
        )
        workspace.budget.require(
            _budget_for(len(drawn), rows, workspace.budget),
            f"{setting('solver', 'nystrom')} with {len(drawn):,} centres",
            "lower n_centres",
        )
        centres = rows.take(drawn)
        matrix = kernel.matrix(kernel.prepare(centres))
        chosen, factor = pivoted_cholesky(matrix, 1e-11 * matrix.diagonal().max())
        if not len(chosen):
            raise InputError(
                "The kernel is zero at every Nystrom centre. Check the views, or raise n_centres."
            )
        return cls(rows, Basis(kernel, cut(centres, chosen), whitener_of(factor), workspace), workspace)

    @classmethod
    def linear(cls, rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> Self | None:
        """A linear kernel on narrow views, exactly: each centre is one step along one column."""
        count = sum(rows.widths[view] for view in kernel.active)
        narrow = count <= min(len(rows) / 8, 2000) and is_linear(kernel)
        if not narrow or _budget_for(count, rows, workspace.budget) > workspace.budget.total:
            return None
        centres = []
        first = 0
        for view, width in enumerate(rows.widths):
            steps = np.zeros((count, width))
            if view in kernel.active:
                origin = -dense(kernel.kernels[view].prepare(np.zeros((1, width))))
                # A step of 1 from a huge origin would be lost in rounding.
                steps = origin + np.eye(count, width, -first) * np.maximum(1, 1e-8 * np.abs(origin))
                first += width
            centres.append(sparse.csr_array(steps) if kernel.sparse[view] else steps)
        whitener = np.asfortranarray(np.diag(kernel.diagonal(kernel.prepare(centres)) ** -0.5))
        return cls(rows, Basis(kernel, centres, whitener, workspace), workspace, exact=True)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self.phi.forward(self.phi.backward(vectors))

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.phi.squared_norms()

    def diagonal(self) -> np.ndarray:
        return self._diagonal

    @property
    def support(self) -> RowStore:
        return self.basis.centres

    def on_support(self, coefficients: np.ndarray) -> np.ndarray:
        return self.basis.whitener @ self.phi.backward(coefficients)

    def release(self) -> None:
        vars(self).pop("phi", None)

    def subset(self, rows: np.ndarray) -> "NystromOperator":
        return type(self)(self.rows.subset(rows, self.workspace), self.basis, self.workspace, self.exact)

    def _by_value(self) -> KernelOperator:
        basis = self.basis
        kernel = _FeatureKernel(
            [_Dot()], [1.0], [basis.rank], [False], basis.kernel, basis.prepared, basis.whitener
        )
        return KernelOperator(self.rows, self.kernel if self.exact else kernel, self.workspace)

    def dense(self) -> np.ndarray:
        return self._by_value().dense()

    def reduce(self, function: TileFunction, *per_row: np.ndarray, how: Reduction = "sum") -> np.ndarray:
        return self._by_value().reduce(function, *per_row, how=how)
