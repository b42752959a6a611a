"""What a kernel plugin implements."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from rkmflow.rows.blocks import Matrix, ViewSummary


@dataclass
class Kernel:
    """A positive semidefinite kernel on one view. Only :meth:`tile` has to be written.

    Each view gets its own copy, with ``sigma`` set by the model. Rows are float64, and CSR where
    the view is sparse.
    """

    sigma: float = field(default=1.0, init=False)
    has_width: ClassVar[bool] = True
    """Whether sigma matters. If not, a search leaves it alone."""
    nonnegative: ClassVar[bool] = False
    """Whether negative values are refused. The runner never centres such a view."""
    column_cost: ClassVar[float] = 0.03
    """Rough nanoseconds per column and kernel value, for planning. This is a matrix product's."""

    def scale(self, view: ViewSummary) -> float:
        """The width that ``sigma="scale"`` stands for: 2 sigma^2 = the summed column variances."""
        return float(np.sqrt(view.variance.sum() / 2))

    def adapt(self, view: ViewSummary) -> None:
        """Note whatever :meth:`prepare` needs to know about the training rows."""

    def prepare(self, rows: Matrix) -> Matrix:
        """Work that is done once per block instead of once per tile. Keeps one row per row."""
        return rows

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        """A new array of the kernel values between two sets of prepared rows."""
        raise NotImplementedError

    def diagonal(self, rows: Matrix) -> np.ndarray:
        """Each prepared row's kernel value with itself."""
        pieces = (rows[start : start + 64] for start in range(0, rows.shape[0], 64))
        return np.concatenate([np.diagonal(self.tile(piece, piece)) for piece in pieces])


class DistanceKernel(Kernel):
    """``exp(-rate * distance)``, where only the rate depends on sigma.

    A search computes the distances once and uses them for every width.
    """

    def distances(self, left: Matrix, right: Matrix) -> np.ndarray:
        raise NotImplementedError

    @property
    def rate(self) -> float:
        return 1 / self.sigma

    def scale(self, view: ViewSummary) -> float:
        rows = self.prepare(view.sample())
        count = rows.shape[0]
        return float(self.distances(rows, rows).sum() / max(count * (count - 1), 1))

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        values = self.distances(left, right)
        values *= -self.rate
        return np.exp(values, out=values)

    def diagonal(self, rows: Matrix) -> np.ndarray:
        return np.ones(rows.shape[0])
