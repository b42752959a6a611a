"""The work of one task on one block of low-rank features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np
from scipy.linalg import cho_solve

from rkmflow.kernels.backend import normal_of_strips
from rkmflow.kernels.metrics import squared_norms
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.prepared import ready
from rkmflow.rows.blocks import Block, spans
from rkmflow.runtime.lapack import add_gram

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
        rows = ready(rows, self.kernel)
        return self.kernel.multiply(rows, centres[0], coefficients, in_float32=self.in_float32)[0]

    def forward_held(self, coefficients: np.ndarray, *data: PanelData) -> np.ndarray:
        return self.forward(*data, coefficients=coefficients)  # type: ignore[arg-type]

    def backward(self, rows: PanelData, *centres: Block, vectors: np.ndarray) -> np.ndarray:
        if isinstance(rows, np.ndarray):
            return (vectors.T @ rows).T
        return self.kernel.multiply(centres[0], ready(rows, self.kernel), vectors)[0]

    def normal(
        self,
        weights: np.ndarray,
        rows: PanelData,
        *centres: Block,
        coefficients: np.ndarray,
        offsets: np.ndarray | None = None,
    ) -> np.ndarray:
        """K' W (K coefficients + offsets). One row of weights or offsets stands for all."""
        rows = rows if isinstance(rows, np.ndarray) else ready(rows, self.kernel)
        count = len(rows) if isinstance(rows, np.ndarray) else rows[0].shape[0]
        offsets = np.broadcast_to(0.0 if offsets is None else offsets, (count, coefficients.shape[1]))
        given = coefficients, offsets, np.broadcast_to(weights, count)
        if isinstance(rows, np.ndarray):
            return normal_of_strips(self._strips([rows]), *given)
        return self.kernel.normal(rows, centres[0], *given, self.strip, self.in_float32)

    def misfit(
        self,
        targets: np.ndarray,
        weights: np.ndarray,
        *data: PanelData,
        coefficients: np.ndarray,
        mean: np.ndarray,
        size: np.ndarray,
    ) -> np.ndarray:
        """K'w beside K' W (targets - mean - K coefficients) / size, which float32 can hold."""
        offsets = np.ones((len(targets), 1 + len(mean)))
        np.subtract(targets, mean, out=offsets[:, 1:])
        offsets[:, 1:] /= size
        coefficients = np.column_stack([np.zeros(len(coefficients)), -coefficients / size])
        return self.normal(weights, *data, coefficients=coefficients, offsets=offsets)  # type: ignore[arg-type]

    def gram(self, weights: np.ndarray, *data: PanelData) -> np.ndarray:
        """The upper triangle alone."""
        sums = np.empty(0)
        roots = np.sqrt(weights)[:, None]
        is_stored = isinstance(data[0], np.ndarray)
        for i, tile in self._strips(data):
            sums = sums if i.start else np.zeros((tile.shape[1], tile.shape[1]))
            own_roots = roots if len(roots) == 1 else roots[i]
            add_gram(np.multiply(tile, own_roots, out=None if is_stored else tile), sums)
        return sums
