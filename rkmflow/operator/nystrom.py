"""The Nystrom approximation K_nm K_mm^-1 K_mn = Phi Phi', as an operator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rkmflow.errors import InputError
from rkmflow.kernels.base import Kernel
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import Operator, Reduction, TileFunction
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.features import Basis, Features, pivoted_cholesky
from rkmflow.rows.blocks import Block, Matrix, cut
from rkmflow.rows.store import RowStore, sample_rows
from rkmflow.runtime.workspace import Workspace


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


class NystromOperator(Operator):
    def __init__(self, rows: RowStore, basis: Basis, workspace: Workspace) -> None:
        self.rows, self.basis, self.workspace = rows, basis, workspace
        self.n = len(rows)
        self.features = Features(rows, basis, workspace)

    @classmethod
    def sampled(
        cls, rows: RowStore, kernel: SummedKernel, workspace: Workspace, count: int, seed: int
    ) -> "NystromOperator":
        """With centres drawn evenly from all rows. Those that the others already span are dropped."""
        count, budget = min(count, len(rows)), workspace.budget
        # The whitener and the preconditioner, and in each task a Gram matrix and its next term.
        needed = 8 * count**2 * (3 + 2 * budget.threads) + 3 * count * rows.row_bytes
        budget.require(needed / 0.55, f"solver=nystrom with {count:,} centres", "lower n_centres")
        centres = rows.take(sample_rows(len(rows), count, seed))
        matrix = kernel.matrix(kernel.prepare(centres))
        chosen, factor = pivoted_cholesky(matrix, 1e-11 * matrix.diagonal().max())
        if not len(chosen):
            raise InputError(
                "The kernel is zero at every Nystrom centre. Check the views, or raise n_centres."
            )
        return cls(rows, Basis(kernel, cut(centres, chosen), factor, workspace), workspace)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self.features.forward(self.features.backward(vectors))

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.features.squared_norms()

    def diagonal(self) -> np.ndarray:
        return self._diagonal

    @property
    def support(self) -> RowStore:
        return self.basis.centres

    def on_support(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients of the centres for the function that has these coefficients of the rows."""
        return self.basis.whitener @ self.features.backward(coefficients)

    def subset(self, rows: np.ndarray) -> "NystromOperator":
        return NystromOperator(self.rows.subset(rows, self.workspace), self.basis, self.workspace)

    def _by_value(self) -> KernelOperator:
        basis = self.basis
        centres = basis.prepared_ref.get()
        kernel = _FeatureKernel([_Dot()], [1.0], [basis.rank], [False], basis.kernel, centres, basis.whitener)
        return KernelOperator(self.rows, kernel, self.workspace)

    def dense(self) -> np.ndarray:
        return self._by_value().dense()

    def reduce(self, function: TileFunction, *per_row: np.ndarray, how: Reduction = "sum") -> np.ndarray:
        return self._by_value().reduce(function, *per_row, how=how)
