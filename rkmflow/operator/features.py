"""Low-rank features Phi = K(rows, centres) T, where T whitens the centres: Phi Phi' approximates K.

They serve the preconditioner and the Nystrom solver alike.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from rkmflow.kernels.metrics import squared_norms
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.blocked import KEEP_IN_MEMORY, KEEP_ON_DISK
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime import scratch
from rkmflow.runtime.engine import Call, Held, Ref, ship
from rkmflow.runtime.workspace import Workspace

EPSILON = np.finfo(np.float64).eps
SMALL = 1e9
"""Bytes up to which even a cheap kernel's panels are kept. Beyond, the gain is not worth the memory."""


def pivoted_cholesky(matrix: np.ndarray, smallest: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are independent down to a pivot of ``smallest``, and their lower factor."""
    if matrix.diagonal().max() <= smallest:
        return np.empty(0, int), np.empty((0, 0))
    factor, order, rank, _ = lapack.dpstrf(matrix, tol=smallest, lower=1)
    return order[:rank] - 1, np.tril(factor[:rank, :rank])


class Basis:
    """Centres, and T = L^-T for the Cholesky factor L of their kernel matrix."""

    def __init__(
        self, kernel: SummedKernel, centres: Block, factor: np.ndarray, workspace: Workspace
    ) -> None:
        self.kernel, self.centres, self.rank = kernel, RowStore.of(centres), len(factor)
        self.whitener = lapack.dtrtri(factor.T, lower=0)[0]
        self.prepared_ref, self.whitener_ref = ship(kernel.prepare(centres)), ship(self.whitener)
        workspace.budget.claim(self, self.whitener.nbytes + 16 * self.rank * sum(kernel.entries), force=True)
        # A Gram matrix that is whitened after it is summed has errors of this size per unit of weight.
        largest = squared_norms(factor).mean()
        self.rounding = EPSILON * self.rank * largest**2 * np.einsum("ij,ij->", self.whitener, self.whitener)


@dataclass
class _Task:
    """Work on one block. Its data is a stored panel, or the rows and the centres to compute one from."""

    kernel: SummedKernel
    strip: int
    in_float32: bool

    def _strips(self, data: tuple[Any, ...]) -> Iterable[tuple[slice, np.ndarray]]:
        if isinstance(data[0], np.ndarray):
            return ((i, data[0][i]) for i in spans(len(data[0]), self.strip))
        tiles = self.kernel.strips(self.kernel.prepare(data[0]), data[1], self.strip, self.in_float32)
        whitener = data[2] if len(data) > 2 else None
        return ((i, tile if whitener is None else tile @ whitener) for i, tile in tiles)

    def panel(self, *data: Any) -> np.ndarray:
        panel = np.empty((data[0][0].shape[0], data[1][0].shape[0]))
        for i, tile in self._strips(data):
            panel[i] = tile
        return panel

    def norms(self, *data: Any) -> np.ndarray:
        return np.concatenate([squared_norms(tile) for _, tile in self._strips(data)])

    def forward(self, *arguments: Any) -> np.ndarray:
        *data, coefficients = arguments
        if len(data) == 1:
            return data[0] @ coefficients
        return self.kernel.multiply(self.kernel.prepare(data[0]), data[1], coefficients)[0]

    def backward(self, *arguments: Any) -> np.ndarray:
        *data, vectors = arguments
        if len(data) == 1:
            return (vectors.T @ data[0]).T
        return self.kernel.multiply(data[1], self.kernel.prepare(data[0]), vectors)[0]

    def normal(self, *arguments: Any) -> np.ndarray:
        precision = np.float32 if self.in_float32 else np.float64
        weights, coefficients = (x.astype(precision, copy=False) for x in arguments[-2:])
        terms = (((tile @ coefficients).T * weights[i]) @ tile for i, tile in self._strips(arguments[:-2]))
        return _total(term.astype(np.float64, copy=False) for term in terms).T

    def gram(self, *arguments: Any) -> np.ndarray:
        data, roots = arguments[:-1], np.sqrt(arguments[-1])[:, None]
        scaled = (tile * roots[i] for i, tile in self._strips(data))
        return _total(tile.T @ tile for tile in scaled)


def _total(terms: Iterable[np.ndarray]) -> np.ndarray:
    return reduce(iadd, terms)


class Features:
    """Phi for some rows. Unless it is kept, it is computed afresh in each product and takes no memory."""

    def __init__(self, rows: RowStore, basis: Basis, workspace: Workspace) -> None:
        self.rows, self.basis, self.workspace = rows, basis, workspace
        self.n, self.rank = len(rows), basis.rank
        self._strip = max(16, workspace.budget.per_task // (32 * self.rank))
        self._panels: list[Held] = []
        self._whitened = False
        self._split(int(max(2048, 4e8 / (self.rank * basis.kernel.cost))))

    def _split(self, size: int) -> None:
        slots = self.workspace.engine.slots if self.n * self.rank > 1e5 else 1
        count = -(-self.n // min(size, self.rows.block_limit(self.workspace.budget)))
        self.spans = spans(self.n, -(-self.n // (count + -count % slots)))
        self._blocks = list(self.rows.blocks(self.spans))

    def keep(self, whitened: bool = False) -> None:
        """Store the panels if they are small or dear to compute.

        ``whitened`` stores Phi itself in any case: products that apply T separately lose the digits that
        a very ill-conditioned system needs.
        """
        if self._panels:
            return
        budget, cost, size = self.workspace.budget, self.basis.kernel.cost, 8 * self.n * self.rank
        fits = size < budget.room * budget.workers
        on_disk = cost > KEEP_ON_DISK and not fits and size < scratch.free_bytes() / 2
        if not (whitened or on_disk or (fits and (cost > KEEP_IN_MEMORY or size < SMALL))):
            return
        self._split(self._strip)
        panels = []
        for index, rows in enumerate(self.spans):
            panel = Held(Call(self._task().panel, self._inputs(index, whitened)))
            panel.spill = not budget.claim(panel, 8 * self.rank * (rows.stop - rows.start), spread=True)
            panels.append(panel)
        self.workspace.engine.hold(panels)
        self._panels, self._whitened = panels, whitened

    @property
    def allows_float32(self) -> bool:
        """Whether single precision is on offer, and the whitener would leave enough of its digits."""
        kernel = self.basis.kernel
        noise = 1e-7 * sum(kernel.weights) ** 0.5 * np.linalg.norm(self.basis.whitener)
        return kernel.allows_float32 and not self._panels and bool(noise < 0.01)

    def _task(self, strip: int = 4096, in_float32: bool = False) -> _Task:
        return _Task(self.basis.kernel, min(strip, self._strip), in_float32)

    def _inputs(self, index: int, whitened: bool = False) -> list[Ref]:
        if self._panels and self._whitened >= whitened:
            return [self._panels[index]]
        refs: list[Ref] = [self._blocks[index], self.basis.prepared_ref]
        return [*refs, self.basis.whitener_ref] if whitened else refs

    def _map(
        self,
        function: Callable[..., Any],
        args: Callable[[slice], tuple],
        whitened: bool = False,
        wave: int = 16,
    ) -> Iterator[np.ndarray]:
        calls = (Call(function, self._inputs(i, whitened), *args(rows)) for i, rows in enumerate(self.spans))
        return self.workspace.engine.run(calls, wave)

    def _into(self, u: np.ndarray) -> np.ndarray:
        return u if self._whitened else self.basis.whitener @ u

    def _out_of(self, sums: np.ndarray) -> np.ndarray:
        return sums if self._whitened else (sums.T @ self.basis.whitener).T

    def forward(self, u: np.ndarray) -> np.ndarray:
        """Phi u"""
        coefficients = self._into(u)
        return np.concatenate(list(self._map(self._task().forward, lambda rows: (coefficients,))))

    def backward(self, vectors: np.ndarray) -> np.ndarray:
        """Phi' vectors"""
        return self._out_of(_total(self._map(self._task().backward, lambda rows: (vectors[rows],))))

    def normal(self, u: np.ndarray, weights: np.ndarray, in_float32: bool = False) -> np.ndarray:
        """Phi' W Phi u, with each tile computed once and used twice while it is in cache."""
        coefficients = self._into(u)
        task = self._task(self.basis.kernel.strip_rows(self.rank), in_float32)
        return self._out_of(_total(self._map(task.normal, lambda rows: (weights[rows], coefficients))))

    def squared_norms(self) -> np.ndarray:
        return np.concatenate(list(self._map(self._task().norms, lambda rows: (), whitened=True)))

    def ill_conditioned(self, weights: np.ndarray) -> bool:
        """Whether Phi' W Phi + I would be spoilt by summing first and whitening after."""
        return bool(self.basis.rounding * weights.sum() > 1)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """Phi' W Phi, accurate enough to have the identity added to it."""
        whitened = self._whitened or self.ill_conditioned(weights)
        sums = _total(self._map(self._task().gram, lambda rows: (weights[rows],), whitened, wave=1))
        if whitened:
            return sums
        half = blas.dtrmm(1, self.basis.whitener, sums.T, side=1, overwrite_b=1)
        return blas.dtrmm(1, self.basis.whitener, half, trans_a=1, overwrite_b=1)
