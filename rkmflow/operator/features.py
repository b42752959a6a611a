"""Low-rank features Phi = K(rows, centres) T, where T whitens the centres: Phi Phi' approximates K.

They serve the preconditioner and the Nystrom solver alike.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import Features
from rkmflow.operator.caching import plan_cache
from rkmflow.operator.panels import PanelTask, added, solved, total
from rkmflow.operator.prepared import KernelRows, prepared_bytes
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.engine import Call, Held, Ref, ship
from rkmflow.runtime.lapack import mirror_upper
from rkmflow.runtime.workspace import Workspace

EPSILON = float(np.finfo(np.float64).eps)
SMALL = 1e9
"""Bytes up to which even a cheap kernel's panels are cached. Beyond, the gain is not worth the memory."""
EXPENSIVE = 3.0
"""Nanoseconds per kernel value from which larger panels are cached too."""


def pivoted_cholesky(matrix: np.ndarray, smallest: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are independent down to a pivot of ``smallest``, and their lower factor."""
    if matrix.diagonal().max() <= smallest:
        return np.empty(0, int), np.empty((0, 0))
    factor, order, rank, _ = lapack.dpstrf(matrix, tol=smallest, lower=1)
    return order[:rank] - 1, np.tril(factor[:rank, :rank])


def whitener_of(factor: np.ndarray) -> np.ndarray:
    """T = L^-T, for the Cholesky factor L of the centres' kernel matrix."""
    return lapack.dtrtri(factor.T, lower=0)[0]


class Targets(NamedTuple):
    """Columns of values, with the mean of each and a positive number of about its spread."""

    values: np.ndarray
    mean: np.ndarray
    size: np.ndarray


class Basis:
    """Centres and their whitener."""

    def __init__(
        self, kernel: SummedKernel, centres: Block, whitener: np.ndarray, workspace: Workspace
    ) -> None:
        self.kernel = kernel
        self.centres = RowStore.of(centres)
        self.rank = len(whitener)
        self.whitener = whitener
        self.prepared = kernel.prepare(centres)
        self.prepared_ref = ship(self.prepared)
        self.whitener_ref = ship(whitener)
        workspace.budget.claim(self, whitener.nbytes + 2 * self.rank * prepared_bytes(kernel), force=True)
        self.magnification = float(np.einsum("ij,ij->", whitener, whitener))
        """|T|^2: by how much T magnifies the variance of errors in the kernel values."""
        self.rounding = EPSILON * self.rank * kernel.diagonal(self.prepared).mean() ** 2 * self.magnification
        """The errors, per unit of weight, of a Gram matrix that is whitened after it is summed."""


class NystromFeatures(Features):
    """What the Nystrom solver needs of Phi. A subclass may make the passes below quicker."""

    @property
    def allows_float32(self) -> bool:
        return False

    def cache(self, whitened: bool = False, many_passes: bool = False) -> None:
        """Store what makes later products quicker."""

    def whiten(self) -> bool:
        """Turn to products that round less, and say whether there were any."""
        return False

    def forward(self, u: np.ndarray, in_float32: bool = False) -> np.ndarray:
        """Phi u"""
        raise NotImplementedError

    def squared_norms(self) -> np.ndarray:
        """The diagonal of Phi Phi'."""
        raise NotImplementedError

    def normal(self, u: np.ndarray, weights: np.ndarray, in_float32: bool = False) -> np.ndarray:
        """Phi' W Phi u"""
        return self.backward(weights[:, None] * self.forward(u))

    def misfit(
        self, u: np.ndarray, weights: np.ndarray, targets: Targets, in_float32: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Phi' w and Phi' W (centred targets - Phi u)"""
        columns = np.column_stack([np.ones(self.n), targets.values - targets.mean - self.forward(u)])
        sums = self.backward(weights[:, None] * columns)
        return sums[:, :1], sums[:, 1:]


class BlockedFeatures(NystromFeatures):
    """Phi for stored rows. Unless it is cached, it is computed afresh in each product and takes no memory."""

    def __init__(self, kernel_rows: KernelRows, basis: Basis) -> None:
        self.kernel_rows = kernel_rows
        self.basis = basis
        self.workspace = kernel_rows.workspace
        self.n = len(kernel_rows.rows)
        self.rank = basis.rank
        self._strip = max(16, self.workspace.budget.per_task // (32 * self.rank))
        self._panels: list[Held] = []
        self._whitened = False
        self._factor: tuple[np.ndarray | None, list[Ref]] = (None, [])
        self._split(int(max(2048, 4e8 / (self.rank * basis.kernel.cost))))

    def _split(self, size: int) -> None:
        engine = self.workspace.engine
        rows = self.kernel_rows.rows
        # On threads the blocks do not follow their number, so neither does the rounding of sums.
        multiple = engine.slots if engine.remote else 16 if self.n * self.rank > 2e7 else 4
        count = ceil(self.n / min(size, rows.block_limit(self.workspace.budget)))
        count = ceil(count / multiple) * multiple if self.n * self.rank > 3e5 else count
        self.spans = spans(self.n, ceil(self.n / count))
        self._blocks = self.kernel_rows.blocks(self.spans)
        self._shipped: dict[str, tuple[np.ndarray, list[Ref]]] = {}

    def cache(self, whitened: bool = False, many_passes: bool = False) -> None:
        """Store the panels if they are small, expensive to compute, or needed for ``many_passes``.

        ``whitened`` stores Phi itself in any case: products that apply T separately lose the digits that
        a very ill-conditioned system needs.
        """
        if self._panels and self._whitened >= whitened:
            return
        self._panels = []
        budget = self.workspace.budget
        cost = self.basis.kernel.cost
        size = 8 * self.n * self.rank
        fits = size < budget.room * budget.workers
        in_memory, on_disk, _ = plan_cache(self.n * self.rank, cost, 8, 20, 1, self.workspace)
        pays_in_memory = fits and (many_passes or cost > EXPENSIVE or size < SMALL)
        pays_on_disk = in_memory + on_disk >= size > in_memory
        if not (whitened or pays_in_memory or pays_on_disk):
            return
        self._split(self._strip)
        panels = [Held(call) for call in self._panel_calls(whitened)]
        for panel, rows in zip(panels, self.spans, strict=True):
            panel.spill = not budget.claim(panel, 8 * self.rank * (rows.stop - rows.start), spread=True)
        self.workspace.engine.hold(panels)
        self._panels = panels
        self._whitened = whitened

    def whiten(self) -> bool:
        """Store Phi itself, and say whether that is new. It is not done without room in memory or on disk."""
        budget = self.workspace.budget
        engine = self.workspace.engine
        room = max(budget.room * budget.workers, engine.free_bytes() / 2)
        if possible := not self._whitened and 8 * self.n * self.rank < room:
            self.cache(whitened=True)
        return possible

    def _panel_calls(self, whitened: bool) -> Iterator[Call]:
        for index, rows in enumerate(self.spans):
            function = partial(self._task().panel, shape=(rows.stop - rows.start, self.rank))
            yield Call(function, self._inputs(index, whitened))

    @property
    def allows_float32(self) -> bool:
        """Whether single precision is on offer, and the whitener would leave enough of its digits."""
        kernel = self.basis.kernel
        noise = 1e-7 * np.sqrt(sum(kernel.weights) * self.basis.magnification)
        return kernel.allows_float32 and not self._panels and bool(noise < 0.01)

    def _task(self, strip: int = 4096, in_float32: bool = False) -> PanelTask:
        return PanelTask(self.basis.kernel, min(strip, self._strip), in_float32)

    def _inputs(self, index: int, whitened: bool = False) -> list[Ref]:
        if self._panels and self._whitened >= whitened:
            return [self._panels[index]]
        refs: list[Ref] = [self._blocks[index], self.basis.prepared_ref]
        return [*refs, self.basis.whitener_ref] if whitened else refs

    def _map(
        self, function: Callable[[slice], Callable[..., np.ndarray]], whitened: bool = False
    ) -> Iterator[np.ndarray]:
        calls = (Call(function(rows), self._inputs(i, whitened)) for i, rows in enumerate(self.spans))
        return self.workspace.engine.run(calls, wave=16)

    def _pieces(self, name: str, values: np.ndarray) -> list[Ref]:
        """Each block's values. A cluster is sent them once, and just one row if they are all equal."""
        if name not in self._shipped or self._shipped[name][0] is not values:
            equal = [ship(values[:1].copy())] * len(self.spans) if (values == values[0]).all() else None
            self._shipped[name] = values, list(equal or (ship(values[rows]) for rows in self.spans))
        return self._shipped[name][1]

    def _calls(
        self, function: Callable[..., np.ndarray], whitened: bool = False, **per_row: np.ndarray
    ) -> list[Call]:
        pieces = zip(*(self._pieces(name, values) for name, values in per_row.items()), strict=True)
        return [Call(function, [*own, *self._inputs(i, whitened)]) for i, own in enumerate(pieces)]

    def _into(self, u: np.ndarray) -> np.ndarray:
        return u if self._whitened else self.basis.whitener @ u

    def _out_of(self, sums: np.ndarray) -> np.ndarray:
        return sums if self._whitened else (sums.T @ self.basis.whitener).T

    def forward(self, u: np.ndarray, in_float32: bool = False) -> np.ndarray:
        function = partial(self._task(in_float32=in_float32).forward, coefficients=self._into(u))
        return np.concatenate(list(self._map(lambda rows: function)))

    def backward(self, vectors: np.ndarray) -> np.ndarray:
        sums = self._map(lambda rows: partial(self._task().backward, vectors=vectors[rows]))
        return self._out_of(total(sums))

    def through(self, factor: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """On a cluster, in one wave of tasks: the small solve between the two passes is a task too."""
        if not self.workspace.engine.remote:
            return super().through(factor, vectors)
        if self._factor[0] is not factor:
            self._factor = factor, [ship(factor), ship(None) if self._whitened else self.basis.whitener_ref]
        task = self._task()
        inputs = [self._inputs(i) for i in range(len(self.spans))]
        terms = [
            Held(Call(partial(task.backward, vectors=vectors[rows]), own))
            for rows, own in zip(self.spans, inputs, strict=True)
        ]
        coefficients = Held(Call(solved, [*self._factor[1], *terms]))
        calls = [Call(task.forward_held, [coefficients, *own]) for own in inputs]
        return np.concatenate(list(self.workspace.engine.run(calls, wave=len(calls))))

    def normal(self, u: np.ndarray, weights: np.ndarray, in_float32: bool = False) -> np.ndarray:
        """Phi' W Phi u, with each tile computed once and used twice while it is in cache."""
        task = self._task(self.basis.kernel.strip_rows(self.rank), in_float32)
        calls = self._calls(partial(task.normal, coefficients=self._into(u)), weights=weights)
        return self._out_of(total(self.workspace.engine.run(calls, wave=16)))

    def misfit(
        self, u: np.ndarray, weights: np.ndarray, targets: Targets, in_float32: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Phi' w and Phi' W (centred targets - Phi u), from the very kernel values that ``normal`` uses."""
        task = self._task(self.basis.kernel.strip_rows(self.rank), in_float32)
        values, mean, size = targets
        function = partial(task.misfit, coefficients=self._into(u), mean=mean, size=size)
        calls = self._calls(function, targets=values, weights=weights)
        sums = self._out_of(total(self.workspace.engine.run(calls, wave=16)))
        return sums[:, :1], sums[:, 1:] * size

    def squared_norms(self) -> np.ndarray:
        return np.concatenate(list(self._map(lambda rows: self._task().norms, whitened=True)))

    def array(self) -> np.ndarray:
        values = np.empty((self.n, self.rank))
        panels = self.workspace.engine.run(self._panel_calls(whitened=True), wave=1)
        for rows, panel in zip(self.spans, panels, strict=True):
            values[rows] = panel
        return values

    def ill_conditioned(self, weights: np.ndarray) -> bool:
        """Whether Phi' W Phi + I would be spoilt by summing first and whitening after."""
        return bool(self.basis.rounding * weights.sum() > 1)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """Accurate enough to have the identity added to it."""
        whitened = self._whitened or self.ill_conditioned(weights)
        sums = self._summed(self._calls(self._task().gram, whitened, weights=weights))
        mirror_upper(sums)
        if whitened:
            return sums
        half = blas.dtrmm(1, self.basis.whitener, sums.T, side=1, overwrite_b=1)
        return blas.dtrmm(1, self.basis.whitener, half, trans_a=1, overwrite_b=1)

    def _summed(self, calls: list[Call]) -> np.ndarray:
        """The sum of large results. A cluster's workers add them up, and send back only one."""
        engine = self.workspace.engine
        if not engine.remote:
            return total(engine.run(calls, wave=1))
        sums: list[Held] = []
        for wave in spans(len(calls), engine.slots):
            sums = [Held(Call(added, [*sums, *map(Held, calls[wave])]))]
            engine.hold(sums)
        return np.array(next(engine.run([Call(added, sums)])))
