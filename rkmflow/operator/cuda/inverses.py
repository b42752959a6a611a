"""The card's two approximate inverses of K + D: a Cholesky factor of the whole, and a high rank."""

import numpy as np
import torch
from torch import Tensor
from torch.linalg import cholesky_ex, solve_triangular

from rkmflow.errors import InputError
from rkmflow.operator.cuda import card
from rkmflow.operator.cuda.features import CardFeatures
from rkmflow.operator.cuda.kernel import CardKernel, CardRows, whole_panels

BAND = 2048
"""Columns of the factor that are found together."""
SHIFTS = (0, 4, 400, 4e5)
"""Multiples of the rounding error that are added to the diagonal in turn, until there is a factor."""


def _not_semidefinite() -> InputError:
    return InputError("The kernel matrix is not positive semidefinite. Check the kernel and its parameters.")


class Cholesky:
    """LL' = K + D. Only the triangle is held, as bands of columns, and K itself never is."""

    def __init__(
        self, kernel: CardKernel, rows: CardRows, ridge: np.ndarray, size: float, dtype: torch.dtype
    ) -> None:
        """``size`` is the mean of K's diagonal."""
        self.dtype = dtype
        self.spans = whole_panels(len(rows), min(BAND, kernel.tile_rows))
        rounding = size * (1e-8 if dtype == torch.float32 else torch.finfo(dtype).eps * len(rows))
        # Rounding can leave K + D indefinite. A shift mends the factor, and CG then undoes the shift.
        if not any(self._factorise(kernel, rows, card.tensor(ridge + x * rounding, dtype)) for x in SHIFTS):
            raise _not_semidefinite()

    def _factorise(self, kernel: CardKernel, rows: CardRows, ridge: Tensor) -> bool:
        self.bands: list[Tensor] = []
        for own in self.spans:
            width = own.stop - own.start
            below = rows[own.start : len(rows)]
            band = card.empty(len(below), width, dtype=self.dtype)
            for some in whole_panels(len(below), kernel.tile_rows**2 // width):
                band[some] = kernel.tile(below[some], rows[own], self.dtype)
            band[:width].diagonal().add_(ridge[own])
            for earlier in self.bands:
                beside = earlier[-len(band) :]
                band.addmm_(beside, beside[:width].T, alpha=-1)
            corner, failure = cholesky_ex(band[:width])
            if failure:
                return False
            band[:width] = corner
            band[width:] = solve_triangular(corner.T, band[width:], upper=True, left=False)
            self.bands.append(band)
        return True

    @card.in_use()
    def __call__(self, residual: np.ndarray) -> np.ndarray:
        sizes = np.maximum(np.abs(residual).max(axis=0), np.finfo(np.float64).tiny)  # within float32's range
        x = card.tensor(residual / sizes, self.dtype)
        steps = [
            (own, band[: band.shape[1]], band[band.shape[1] :])
            for own, band in zip(self.spans, self.bands, strict=True)
        ]
        for own, corner, below in steps:
            x[own] = solve_triangular(corner, x[own], upper=False)
            x[own.stop :] -= below @ x[own]
        for own, corner, below in reversed(steps):
            x[own] = solve_triangular(corner.T, x[own] - below.T @ x[own.stop :], upper=True)
        return card.array(x) * sizes


def _factor(square: Tensor, shift: float) -> Tensor:
    """The lower Cholesky factor of ``square + shift I``, in place of which rounding may need more."""
    rounding = torch.finfo(square.dtype).eps * float(square.diagonal().sum())
    for more in SHIFTS:
        square.diagonal().add_(shift + more * rounding)
        factor, failure = cholesky_ex(square)
        if not failure:
            return factor
    raise _not_semidefinite()


def shifted_features(kernel: CardKernel, rows: CardRows, centres: CardRows, shift: float) -> CardFeatures:
    """Phi Phi' = K_nm (K_mm + shift I)^-1 K_mn. The shift lets centres be copies of one another."""
    square = card.empty(len(centres), len(centres))
    for some in whole_panels(len(centres), kernel.tile_rows**2 // len(centres)):
        square[some] = kernel.tile(centres[some], centres)
    factor = _factor(square, shift)
    square.zero_().diagonal().fill_(1)
    whitener = solve_triangular(factor.T, square, upper=True)
    return CardFeatures(kernel, rows, centres, whitener, min(float(whitener.square().sum()), 1 / shift))


class Woodbury:
    """(Phi Phi' + D)^-1 = D^-1 - D^-1 Phi (I + Phi' D^-1 Phi)^-1 Phi' D^-1"""

    def __init__(self, features: CardFeatures, precision: np.ndarray) -> None:
        self.features = features
        self.precision = card.tensor(precision)[:, None]
        self.core = _factor(features.weighted_gram(self.precision[:, 0]), 1.0)

    @card.in_use()
    def __call__(self, residual: np.ndarray) -> np.ndarray:
        scaled = self.precision * card.tensor(residual)
        half = solve_triangular(self.core, self.features.transposed_times(scaled), upper=False)
        u = solve_triangular(self.core.T, half, upper=True)
        return card.array(scaled - self.precision * self.features.times(u))
