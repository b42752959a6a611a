"""The exact and the Nystrom operator for rows that stay on this process's card. Only vectors travel."""

from functools import cached_property

import numpy as np
import torch

from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.cuda import card
from rkmflow.operator.cuda.features import CardFeatures
from rkmflow.operator.cuda.inverses import Cholesky, Woodbury, shifted_features
from rkmflow.operator.cuda.kernel import FEW_VECTORS, CardKernel, CardRows, TileCache
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.operator.offloaded import CARD_SPEEDUP
from rkmflow.operator.on_rows import RowOperator
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace

FLOAT32_SPEEDUP = 3
CACHED_SHARE = 0.7
"""Of the memory that the preconditioner leaves, for tiles."""
READ_COST = 1e-3
"""Rough nanoseconds to read a byte of a cached tile twice."""
SHIFT = 0.1
"""Of the ridge: what the shift in the centres' matrix may take from each eigenvalue of K."""


@card.in_use()
def _placed(operator: RowOperator) -> tuple[CardKernel, CardRows]:
    rows = operator.kernel_rows.whole()
    kernel = CardKernel(operator.kernel, rows)
    return kernel, kernel.place(rows)


class CardOperator(KernelOperator):
    """K on the card. Passes that hand tiles to NumPy code, as ``reduce`` does, stay on the processor."""

    on_card = True

    def __init__(self, rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> None:
        super().__init__(rows, kernel, workspace)
        self.tiles: TileCache = {}

    @cached_property
    def placed(self) -> tuple[CardKernel, CardRows]:
        return _placed(self)

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.rounded else torch.float64

    def in_float32(self) -> "CardOperator | None":
        kernel, rows = self.placed
        if not kernel.fits_float32(rows):
            return None
        twin = CardOperator(self.rows, self.kernel, self.workspace)
        twin.rounded = True
        twin.placed = self.placed
        twin.kernel_rows = self.kernel_rows
        return twin

    def free_bytes(self) -> int:
        return card.free_bytes()

    def require_room(self, nbytes: float, what: str) -> None:
        if nbytes > card.free_bytes():
            raise card.too_large(what)

    def _tile_bytes(self) -> dict[tuple[int, int], int]:
        """The size of each tile that is worth caching."""
        kernel = self.placed[0]
        layout = kernel.layout(self.n, self.n, triangular=True) if kernel.needs_tiles else ()
        return {
            (i.start, j.start): self.dtype.itemsize * (i.stop - i.start) * (j.stop - j.start)
            for i, j in layout
        }

    def products_cost(self, count: float, columns: int = 1) -> float:
        """In nanoseconds of the card."""
        computing = self.cost / CARD_SPEEDUP / (FLOAT32_SPEEDUP if self.rounded else 1)
        reading = READ_COST * self.dtype.itemsize
        if not self.placed[0].needs_tiles:
            return count * self.n**2 / 2 * (computing + (reading if columns > FEW_VECTORS else 0))
        cached = min(1.0, CACHED_SHARE * card.free_bytes() / sum(self._tile_bytes().values()))
        return self.n**2 / 2 * (count * reading + (cached + count * (1 - cached)) * computing)

    def cache(self, count: float = 20, columns: int = 1) -> None:
        room = 0 if self.tiles else CACHED_SHARE * card.free_bytes()
        for place, size in self._tile_bytes().items():
            if (room := room - size) > 0:
                self.tiles[place] = None

    def release(self) -> None:
        self.tiles = {}

    @card.in_use()
    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        kernel, rows = self.placed
        return card.array(kernel.multiply_symmetric(rows, card.tensor(vectors), self.dtype, self.tiles))

    @card.in_use()
    def multiply_rows(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        kernel, everything = self.placed
        left = kernel.place(self.kernel_rows.take(rows))
        return card.array(kernel.multiply(left, everything, card.tensor(vectors))[0])

    @card.in_use()
    def cholesky(self, ridge: np.ndarray) -> Cholesky:
        """(K + diag(ridge))^-1, in the precision of this operator's values."""
        return Cholesky(*self.placed, ridge, float(np.abs(self.diagonal()).mean()), self.dtype)

    @card.in_use()
    def random_features(self, rank: int, precision: np.ndarray, seed: int) -> CardFeatures:
        """For a preconditioner. Centres are drawn in proportion to the diagonal of D^-1 K."""
        odds = precision * np.abs(self.diagonal()) + np.finfo(np.float64).tiny
        waits = np.random.default_rng(seed).exponential(size=self.n) / odds
        kernel, rows = self.placed
        centres = kernel.place(self.kernel_rows.take(np.sort(np.argpartition(waits, rank - 1)[:rank])))
        features = shifted_features(kernel, rows, centres, SHIFT * rank / precision.sum())
        features.cache()
        return features

    @card.in_use()
    def woodbury(self, features: CardFeatures, precision: np.ndarray) -> Woodbury:
        """(Phi Phi' + diag(1 / precision))^-1"""
        return Woodbury(features, precision)


class CardNystromOperator(NystromOperator):
    """Nystrom's approximation, with its features on the card."""

    on_card = True

    @cached_property
    def phi(self) -> CardFeatures:
        with card.in_use():
            kernel, rows = _placed(self)
            centres = kernel.place(self.basis.prepared)
            return CardFeatures(
                kernel, rows, centres, card.tensor(self.basis.whitener), self.basis.magnification
            )
