"""The standard kernels."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from rkmflow.hookspecs import hookimpl
from rkmflow.kernels.base import Kernel
from rkmflow.kernels.distance import DistanceKernel
from rkmflow.kernels.metrics import squared_norms
from rkmflow.kernels.precomputed import Precomputed
from rkmflow.kernels.products import inner_products
from rkmflow.parameters import NON_NEGATIVE, integer
from rkmflow.rows.blocks import Matrix, ViewSummary, dense


def _shift(rows: Matrix, origin: np.ndarray | None) -> Matrix:
    if origin is None:
        return rows
    if sparse.issparse(rows):
        return rows - sparse.csr_array(np.ones((rows.shape[0], 1))) @ sparse.csr_array(origin[None])
    return rows - origin


def _origin(view: ViewSummary, columns: np.ndarray) -> np.ndarray | None:
    return np.where(columns, view.mean, 0.0) if columns.any() else None


class _Euclidean(DistanceKernel):
    metric = "sqeuclidean"
    origin: np.ndarray | None = None
    record: ClassVar[tuple[str, ...]] = ("origin?",)

    def scale(self, view: ViewSummary) -> float:
        return Kernel.scale(self, view)

    def adapt(self, view: ViewSummary) -> None:
        # Distances come from products only between rows near the origin, so columns that lie far out
        # are centred. Such a column is over 99% non-zero, so a sparse view stays sparse.
        self.origin = _origin(view, view.mean**2 > 100 * view.variance)

    def prepare(self, rows: Matrix) -> Matrix:
        return _shift(rows, self.origin)


class RBF(_Euclidean):
    """exp(-|x - z|^2 / (2 sigma^2))"""

    record = ()

    @property
    def rate(self) -> float:
        return 0.5 / self.sigma**2


class Matern(_Euclidean):
    """Matern 3/2: (1 + r) exp(-r), with r = sqrt(3) |x - z| / sigma"""

    record = ()

    @property
    def rate(self) -> float:
        return 3 / self.sigma**2

    def profile(self, t: np.ndarray) -> np.ndarray:
        r = np.sqrt(t)
        return (1 + r) * np.exp(-r)


class Linear(Kernel):
    """x'z"""

    has_width = False
    origin: np.ndarray | None = None
    record: ClassVar[tuple[str, ...]] = ("origin?",)

    def adapt(self, view: ViewSummary) -> None:
        # A huge offset would swamp x'z. Removing it only moves the bias of a bordered model.
        self.origin = _origin(view, view.mean**2 > 1e4 * np.maximum(view.variance, 1))

    def prepare(self, rows: Matrix) -> Matrix:
        return _shift(rows, self.origin)

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        return inner_products(left, right)

    def diagonal(self, rows: Matrix) -> np.ndarray:
        return squared_norms(rows)


@dataclass
class Polynomial(Kernel):
    """(x'z / (2 sigma^2) + coef0)^degree"""

    degree: int = 3
    coef0: float = 1.0
    record = ()

    def adapt(self, view: ViewSummary) -> None:
        integer(1).check("degree", self.degree)
        NON_NEGATIVE.check("coef0", self.coef0)

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        base = dense(left @ right.T) / (2 * self.sigma**2) + self.coef0
        values = base.copy()
        for _ in range(self.degree - 1):  # many times faster than pow
            values *= base
        return values


class Laplacian(DistanceKernel):
    """exp(-|x - z|_1 / sigma)"""

    metric = "manhattan"
    column_cost = 0.3
    record = ()


class Chi2(DistanceKernel):
    """exp(-sum_i (x_i - z_i)^2 / (x_i + z_i) / sigma)"""

    metric = "chi2"
    nonnegative = True
    column_cost = 1.0
    record = ()


@hookimpl
def rkmflow_kernels() -> dict[str, type[Kernel]]:
    return {
        "rbf": RBF,
        "matern": Matern,
        "linear": Linear,
        "polynomial": Polynomial,
        "laplacian": Laplacian,
        "chi2": Chi2,
        "precomputed": Precomputed,
    }
