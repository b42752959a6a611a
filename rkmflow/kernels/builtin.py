"""The five standard kernels."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rkmflow.hookspecs import hookimpl
from rkmflow.kernels.base import DistanceKernel, Kernel
from rkmflow.rows.blocks import Matrix, ViewSummary, dense


def _shift(rows: Matrix, origin: np.ndarray | None) -> Matrix:
    if origin is None:
        return rows
    if sparse.issparse(rows):
        return rows - sparse.csr_array(np.ones((rows.shape[0], 1))) @ sparse.csr_array(origin[None])
    return rows - origin


def _origin(view: ViewSummary, columns: np.ndarray) -> np.ndarray | None:
    return np.where(columns, view.mean, 0.0) if columns.any() else None


def squared_norms(rows: Matrix) -> np.ndarray:
    if sparse.issparse(rows):
        return rows.multiply(rows).sum(axis=1)
    return np.einsum("ij,ij->i", rows, rows)


class RBF(DistanceKernel):
    """exp(-|x - z|^2 / (2 sigma^2))"""

    origin: np.ndarray | None = None

    @property
    def rate(self) -> float:
        return 0.5 / self.sigma**2

    def scale(self, view: ViewSummary) -> float:
        return Kernel.scale(self, view)

    def adapt(self, view: ViewSummary) -> None:
        # |x|^2 + |z|^2 - 2 x'z cancels away the digits of rows far from the origin, so columns that lie
        # far out are centred. Such a column is over 99% non-zero, so a sparse view stays sparse.
        self.origin = _origin(view, view.mean**2 > 100 * view.variance)

    def prepare(self, rows: Matrix) -> Matrix:
        return _shift(rows, self.origin)

    def distances(self, left: Matrix, right: Matrix) -> np.ndarray:
        values = dense(left @ right.T)
        values *= -2
        values += squared_norms(left)[:, None]
        values += squared_norms(right)
        return np.maximum(values, 0, out=values)


class Linear(Kernel):
    """x'z"""

    has_width = False
    origin: np.ndarray | None = None

    def adapt(self, view: ViewSummary) -> None:
        # A huge offset would swamp x'z. Removing it only moves the bias of a bordered model.
        self.origin = _origin(view, view.mean**2 > 1e4 * np.maximum(view.variance, 1))

    def prepare(self, rows: Matrix) -> Matrix:
        return _shift(rows, self.origin)

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        return dense(left @ right.T)

    def diagonal(self, rows: Matrix) -> np.ndarray:
        return squared_norms(rows)


@dataclass
class Polynomial(Kernel):
    """(x'z / (2 sigma^2) + coef0)^degree"""

    degree: int = 3
    coef0: float = 1.0

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        base = dense(left @ right.T) / (2 * self.sigma**2) + self.coef0
        values = base.copy()
        for _ in range(self.degree - 1):  # many times faster than pow
            values *= base
        return values


class Laplacian(DistanceKernel):
    """exp(-|x - z|_1 / sigma)"""

    column_cost = 0.3

    def distances(self, left: Matrix, right: Matrix) -> np.ndarray:
        from sklearn.metrics.pairwise import manhattan_distances

        return manhattan_distances(left, right)


class Chi2(DistanceKernel):
    """exp(-sum_i (x_i - z_i)^2 / (x_i + z_i) / sigma)"""

    nonnegative = True
    column_cost = 1.0

    def distances(self, left: Matrix, right: Matrix) -> np.ndarray:
        from sklearn.metrics.pairwise import additive_chi2_kernel

        if not sparse.issparse(left):
            return -additive_chi2_kernel(
                np.require(left, requirements="W"), np.require(right, requirements="W")
            )
        # A column that is empty on one side adds the other side's value; the rest go in narrow strips.
        shared = np.intersect1d(left.indices, right.indices)
        alone = np.ones(left.shape[1])
        alone[shared] = 0
        values = np.add.outer(left @ alone, right @ alone)
        for start in range(0, len(shared), 512):
            strip = shared[start : start + 512]
            values -= additive_chi2_kernel(left[:, strip].toarray(), right[:, strip].toarray())
        return values


@hookimpl
def rkmflow_kernels() -> dict[str, type[Kernel]]:
    return {"rbf": RBF, "linear": Linear, "polynomial": Polynomial, "laplacian": Laplacian, "chi2": Chi2}
