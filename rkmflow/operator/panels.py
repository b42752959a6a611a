"""The work of one task on one block of low-rank features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np
from scipy.linalg import cho_solve

from rkmflow.kernels.metrics import squared_norms
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.prepared import ready
from rkmflow.rows.blocks import Block, spans

BAND = 704

PanelData = Block | np.ndarray
"""A task gets a stored panel, or else rows, centres and perhaps the whitener to compute one from."""


def total(terms: Iterable[np.ndarray]) -> np.ndarray:
    return reduce(iadd, terms)


def added(*terms: np.ndarray) -> np.ndarray:
    return total([terms[0].copy(), *terms[1:]])


def solved(factor: np.ndarray, whitener: np.ndarray | None, *terms: np.ndarray) -> np.ndarray:
    """T (LL')^-1 T' times the sum of the terms."""
    sums = added(*terms) if whitener is None else whitener.T @ added(*terms)
    u = cho_solve((factor, True), sums, check_finite=False)
    return u if whitener is None else whitener @ u


def _weights_at(weights: np.ndarray, rows: slice) -> np.ndarray:
    return weights if len(weights) == 1 else weights[rows]


@dataclass
class PanelTask:
    """Work on one block of rows, a strip at a time."""

    kernel: SummedKernel
    strip: int
    in_float32: bool

    def _strips(self, data: Sequence[PanelData]) -> Iterable[tuple[slice, np.ndarray]]:
        if isinstance(panel := data[0], np.ndarray):
            return ((i, panel[i]) for i in spans(len(panel), self.strip))
        tiles = self.kernel.strips(ready(panel, self.kernel), list(data[1]), self.strip, self.in_float32)
        return tiles if len(data) == 2 else ((i, tile @ data[2]) for i, tile in tiles)

    def panel(self, *data: PanelData, shape: tuple[int, int]) -> np.ndarray:
        panel = np.empty(shape)
        for i, tile in self._strips(data):
            panel[i] = tile
        return panel

    def norms(self, *data: PanelData) -> np.ndarray:
        return np.concatenate([squared_norms(tile) for _, tile in self._strips(data)])

    def forward(self, rows: PanelData, *centres: Block, coefficients: np.ndarray) -> np.ndarray:
        if isinstance(rows, np.ndarray):
            return rows @ coefficients
        return self.kernel.multiply(ready(rows, self.kernel), centres[0], coefficients)[0]

    def forward_held(self, coefficients: np.ndarray, *data: PanelData) -> np.ndarray:
        return self.forward(*data, coefficients=coefficients)  # type: ignore[arg-type]

    def backward(self, rows: PanelData, *centres: Block, vectors: np.ndarray) -> np.ndarray:
        if isinstance(rows, np.ndarray):
            return (vectors.T @ rows).T
        return self.kernel.multiply(centres[0], ready(rows, self.kernel), vectors)[0]

    def normal(self, weights: np.ndarray, *data: PanelData, coefficients: np.ndarray) -> np.ndarray:
        precision = np.float32 if self.in_float32 else np.float64
        weights, coefficients = weights.astype(precision), coefficients.astype(precision)
        terms = (((tile @ coefficients).T * _weights_at(weights, i)) @ tile for i, tile in self._strips(data))
        return total(term.astype(np.float64, copy=False) for term in terms).T

    def gram(self, weights: np.ndarray, *data: PanelData) -> np.ndarray:
        """Added up a band of the upper triangle at a time, so that no second square is held."""
        sums, roots = np.empty(0), np.sqrt(weights)[:, None]
        for i, tile in self._strips(data):
            rank, is_stored = tile.shape[1], isinstance(data[0], np.ndarray)
            sums = sums if i.start else np.zeros((rank, rank))
            scaled = np.multiply(tile, _weights_at(roots, i), out=None if is_stored else tile)
            for band in spans(rank, BAND):
                own = scaled[:, band]
                sums[band, band] += own.T @ own
                sums[band, band.stop :] += own.T @ scaled[:, band.stop :]
        for band in spans(len(sums), BAND):
            sums[band.stop :, band] = sums[band, band.stop :].T
        return sums
