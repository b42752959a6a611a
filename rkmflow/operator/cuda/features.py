"""Low-rank features Phi = K(rows, centres) T on the card, for the preconditioner and for Nystrom."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rkmflow.operator.cuda import card
from rkmflow.operator.cuda.kernel import CardKernel, CardRows, whole_panels
from rkmflow.operator.features import EPSILON, NystromFeatures
from rkmflow.rows.blocks import spans

CACHED_SHARE = 0.6
"""Of the card's free memory, for Phi."""
BAND = 2048
"""Columns of a Gram matrix that one product finds, down to the diagonal."""


class CardFeatures(NystromFeatures):
    """Unless Phi is cached, each product computes its kernel values afresh and applies T apart.

    ``magnification`` is the most by which T magnifies the variance of an error in the kernel values.
    """

    def __init__(
        self, kernel: CardKernel, rows: CardRows, centres: CardRows, whitener: Tensor, magnification: float
    ) -> None:
        self.kernel = kernel
        self.rows = rows
        self.centres = centres
        self.whitener = whitener
        self.magnification = magnification
        self.n = len(rows)
        self.rank = len(centres)
        self._spans = whole_panels(self.n, kernel.tile_rows**2 // self.rank)
        self._phi: Tensor | None = None

    def _strips(self, whitened: bool) -> Iterator[tuple[slice, Tensor]]:
        for rows in self._spans:
            if self._phi is not None:
                yield rows, self._phi[rows]
            else:
                strip = self.kernel.tile(self.rows[rows], self.centres)
                yield rows, strip @ self.whitener if whitened else strip

    @card.in_use()
    def cache(self, whitened: bool = False, many_passes: bool = False) -> None:
        if self._phi is None and 8 * self.n * self.rank < CACHED_SHARE * card.free_bytes():
            phi = card.empty(self.n, self.rank)
            for rows, strip in self._strips(whitened=True):
                phi[rows] = strip
            self._phi = phi

    def times(self, u: Tensor) -> Tensor:
        """Phi u"""
        if self._phi is not None:
            return self._phi @ u
        return self.kernel.multiply(self.rows, self.centres, self.whitener @ u)[0]

    def transposed_times(self, vectors: Tensor) -> Tensor:
        """Phi' vectors"""
        if self._phi is not None:
            return self._phi.T @ vectors
        return self.whitener.T @ self.kernel.multiply(self.centres, self.rows, vectors)[0]

    def weighted_gram(self, weights: Tensor) -> Tensor:
        """Phi' diag(weights) Phi. It is summed first and whitened after, where that keeps enough digits."""
        one = self.centres[0:1]
        rounding = EPSILON * self.rank * float(self.kernel.tile(one, one)) ** 2 * float(weights.sum())
        whitened = self._phi is not None or rounding * self.magnification > 1
        sums = card.zeros(self.rank, self.rank)
        for rows, strip in self._strips(whitened):
            for band in spans(self.rank, BAND):
                sums[band, : band.stop].addmm_(
                    (strip[:, band] * weights[rows, None]).T, strip[:, : band.stop]
                )
        sums = sums.tril_() + sums.tril(-1).T
        return sums if whitened else self.whitener.T @ sums @ self.whitener

    @card.in_use()
    def forward(self, u: np.ndarray, in_float32: bool = False) -> np.ndarray:
        return card.array(self.times(card.tensor(u)))

    @card.in_use()
    def backward(self, vectors: np.ndarray) -> np.ndarray:
        return card.array(self.transposed_times(card.tensor(vectors)))

    @card.in_use()
    def gram(self, weights: np.ndarray) -> np.ndarray:
        return card.array(self.weighted_gram(card.tensor(weights)))

    @card.in_use()
    def squared_norms(self) -> np.ndarray:
        return card.array(torch.cat([strip.square().sum(1) for _, strip in self._strips(whitened=True)]))
