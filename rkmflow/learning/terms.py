"""The terms of the kernel while it is learned: their values on a batch of rows, and their gradients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rkmflow.kernels.base import Kernel
from rkmflow.kernels.builtin import Laplacian
from rkmflow.kernels.metrics import squared_norms
from rkmflow.kernels.summed import SummedKernel
from rkmflow.learning.columns import scale_columns
from rkmflow.learning.descent import Gradients, Parameter
from rkmflow.learning.kernel import mix
from rkmflow.learning.mixing import Mixing
from rkmflow.rows.blocks import Matrix, cut, dense, spans

WIDTH_PRIOR = 2.0
REFERENCE_ROWS = 200


class TermValues(NamedTuple):
    matrix: np.ndarray
    gradients: Callable[[np.ndarray], Gradients]
    """Takes the loss's gradient with respect to ``matrix``. It can be called once."""


class LearningTerm:
    """A kernel on the rows of the sample, whose values are about 1 on the diagonal."""

    def values(self, batch: np.ndarray) -> TermValues:
        raise NotImplementedError


def column_variances(rows: Matrix) -> np.ndarray:
    if sparse.issparse(rows):
        return np.maximum(rows.multiply(rows).mean(axis=0) - rows.mean(axis=0) ** 2, 0)
    return rows.var(axis=0)


class ScaledTerm(LearningTerm):
    """A term on columns times a_j = exp(g + s_j) / unit, where ``unit`` is the typical distance."""

    def __init__(self, columns: Matrix, unit: float, scale_prior: float) -> None:
        self.columns, self.unit = columns, unit or 1.0
        self.log_inverse_width = Parameter(0.0, WIDTH_PRIOR)
        self.log_scales = Parameter(np.zeros(columns.shape[1]), scale_prior, pace=1.5)

    @property
    def scales(self) -> np.ndarray:
        return np.exp(self.log_inverse_width.value + self.log_scales.value) / self.unit

    def scaled(self, batch: np.ndarray | slice) -> Matrix:
        return scale_columns(self.columns[batch], self.scales.astype(self.columns.dtype))

    def column_reach(self) -> np.ndarray:
        """How far one standard deviation of each column moves a row."""
        return self.scales * np.sqrt(column_variances(self.columns))

    def _scale_gradients(self, by_log_scale: np.ndarray) -> Gradients:
        return {self.log_scales: by_log_scale, self.log_inverse_width: by_log_scale.sum()}


class SmoothTerm(ScaledTerm):
    """(1 + r) exp(-r), with r = sqrt(3) |z - z'| and z = the scaled columns.

    The ``mixed_columns`` are then replaced by their linear combinations. Sparse columns must have none.
    """

    def __init__(self, columns: Matrix, mixed_columns: np.ndarray, scale_prior: float) -> None:
        if not sparse.issparse(columns):
            columns = columns - columns.mean(axis=0)  # distances come from products
        super().__init__(columns, float(np.sqrt(2 * column_variances(columns).sum())), scale_prior)
        self.mixed_columns = mixed_columns
        self.mixing = Mixing(columns[:, mixed_columns]) if len(mixed_columns) else None

    def mixing_matrix(self) -> np.ndarray:
        return self.mixing.matrix() if self.mixing else np.eye(0)

    def column_reach(self) -> np.ndarray:
        reach = super().column_reach()
        reach[self.mixed_columns] *= np.linalg.norm(self.mixing_matrix(), axis=1)
        return reach

    def values(self, batch: np.ndarray) -> TermValues:
        scaled, mixed = self.scaled(batch), self.mixed_columns
        mixing = self.mixing_matrix().astype(scaled.dtype)
        points = mix(scaled.copy(), mixed, mixing) if self.mixing else scaled
        r = dense(points @ points.T)
        norms = 3 * squared_norms(points)
        r *= -6
        r += norms
        r += norms[:, None]
        np.fill_diagonal(r, 0)
        np.sqrt(np.abs(r, out=r), out=r)
        falling = np.exp(-r)
        r += 1
        matrix = np.multiply(r, falling, out=r)

        def gradients(by_matrix: np.ndarray) -> Gradients:
            # dK/d|z - z'|^2 = -1.5 exp(-r), so with W = G exp(-r): dL/dZ = -6 (diag(W1) - W) Z.
            pulls = np.multiply(falling, by_matrix, out=falling)
            np.fill_diagonal(pulls, 0)
            np.fill_diagonal(pulls, -pulls.sum(axis=1))
            if sparse.issparse(points):
                return self._scale_gradients(6 * _quadratic_forms(pulls, points))
            by_point = 6 * (pulls @ points)
            by_mixing = self.mixing.gradients(scaled[:, mixed].T @ by_point[:, mixed]) if self.mixing else {}
            by_scaled = mix(by_point, mixed, mixing.T)
            return self._scale_gradients(np.einsum("ij,ij->j", scaled, by_scaled)) | by_mixing

        return TermValues(matrix, gradients)


def _quadratic_forms(matrix: np.ndarray, rows: sparse.csr_array) -> np.ndarray:
    """z'Mz for each column z of the sparse rows."""
    forms = rows.multiply(rows).T @ matrix.diagonal()  # all there is to a column of one value
    shared = np.flatnonzero(np.bincount(rows.indices) > 1)
    columns = rows.T.tocsr()
    for some in spans(len(shared), 1024):
        own = columns[shared[some]]
        forms[shared[some]] = own.multiply(own @ matrix).sum(axis=1)
    return forms


class RankTerm(ScaledTerm):
    """exp(-sum_j |z_j - z'_j|), with z = the scaled columns."""

    def __init__(self, columns: np.ndarray, scale_prior: float) -> None:
        # The mean of |x - x'| over all pairs, from each column's sorted values.
        count = len(columns)
        pairs_below_less_above = 2 * np.arange(count) - (count - 1)
        typical = 2 * (pairs_below_less_above @ np.sort(columns, axis=0)).sum() / count**2
        super().__init__(columns, float(typical), scale_prior)
        self.kernel = SummedKernel([Laplacian()], [1.0], [columns.shape[1]], [False])

    def values(self, batch: np.ndarray) -> TermValues:
        from rkmflow.learning.rank_loop import add_weighted_gaps

        points = self.scaled(batch)
        matrix = self.kernel.matrix([points], in_float32=points.dtype == np.float32)

        def gradients(by_matrix: np.ndarray) -> Gradients:
            columns = np.ascontiguousarray(points.T)
            below_diagonal = np.zeros_like(columns)
            add_weighted_gaps(by_matrix * matrix, columns, below_diagonal)
            return self._scale_gradients(-2 * below_diagonal.sum(axis=1))

        return TermValues(matrix, gradients)


class FixedTerm(LearningTerm):
    """Any other kernel, which has only a weight to learn.

    Its values come at any scale and offset, so they are centred in feature space, which a model's bias makes
    up for, and divided by ``variance``, their mean on the diagonal.
    """

    def __init__(self, kernel: Kernel, sample: Matrix, dtype: type) -> None:
        is_sparse, count = sparse.issparse(sample), sample.shape[0]
        self.kernel = SummedKernel([kernel], [1.0], [sample.size / count], [is_sparse])
        self.rows, self.dtype = self.kernel.prepare([sample]), dtype
        reference = np.arange(0, count, max(count // REFERENCE_ROWS, 1))
        means = self.kernel.multiply(
            self.rows, cut(self.rows, reference), np.full((len(reference), 1), 1 / len(reference))
        )[0].ravel()
        self.offsets = means - means[reference].mean() / 2
        variance = float(np.mean(self.kernel.diagonal(self.rows) - 2 * self.offsets))
        self.variance = variance if variance > 1e-12 * abs(means).max() else 1.0

    def values(self, batch: np.ndarray) -> TermValues:
        matrix = self.kernel.matrix(cut(self.rows, batch))
        matrix -= self.offsets[batch]
        matrix -= self.offsets[batch, None]
        return TermValues((matrix / self.variance).astype(self.dtype), lambda by_matrix: {})
