"""K = sum_v c_v K_v between two blocks of rows, in tiles that stay in cache."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rkmflow.kernels.base import Kernel
from rkmflow.kernels.builtin import RBF
from rkmflow.kernels.distance import DistanceKernel
from rkmflow.kernels.metrics import squared_norms
from rkmflow.rows.blocks import Block, cut, spans

try:
    from rkmflow.kernels import _fused
except ImportError:  # installed without a C compiler
    _fused = None  # type: ignore[assignment]

FUSED_WIDTH = 400
"""Columns, over all views, up to which the compiled loop beats a BLAS product."""
FUSED_VIEWS = 64
FLOP = 0.015
"""Rough nanoseconds of one core for one operation of a matrix product."""

Tiles = Iterable[tuple[slice, slice, np.ndarray]]


def _plain(*arrays: np.ndarray) -> list[np.ndarray]:
    """As C reads them. An array that came over the network may lie at any address."""
    return [np.require(array, requirements=["C", "A"]) for array in arrays]


def multiply_tiles(
    tiles: Tiles, rows: int, by_right: np.ndarray, by_left: np.ndarray | None, symmetric: bool
) -> tuple[np.ndarray, np.ndarray]:
    """``T by_right`` and ``T' by_left`` for the matrix T that the tiles make up.

    A symmetric T is given by one triangle, and the two results add up to its product.
    """
    onto_left, onto_right = np.zeros((rows, by_right.shape[1])), np.zeros_like(by_right)
    for i, j, tile in tiles:
        onto_left[i] += tile @ by_right[j]
        if by_left is not None and not (symmetric and i == j):
            onto_right[j] += (by_left[i].T @ tile).T
    return onto_left, onto_right


class Term(NamedTuple):
    """One kernel of the sum, with the view that it reads and its weight in the whole."""

    view: int
    weight: float
    kernel: Kernel


@dataclass
class SummedKernel:
    """The views' kernels and weights. ``entries`` is each view's mean stored values per row."""

    kernels: list[Kernel]
    weights: list[float]
    entries: list[float]
    sparse: list[bool]
    record: ClassVar[tuple[str, ...]] = ()

    @property
    def terms(self) -> list[Term]:
        """The terms of every view that count. Prepared rows have one matrix for each."""
        return [
            Term(v, self.weights[v] * share, kernel)
            for v in self.active
            for share, kernel in self.kernels[v].terms()
            if share > 0
        ]

    @property
    def allows_float32(self) -> bool:
        """Whether ``in_float32`` makes products quicker."""
        return self.fused

    @property
    def active(self) -> list[int]:
        return [v for v, weight in enumerate(self.weights) if weight > 0]

    @property
    def fused(self) -> bool:
        """Whether the compiled loop computes this kernel."""
        active = self.active
        return (
            _fused is not None
            and len(active) <= FUSED_VIEWS
            and sum(self.entries[v] for v in active) <= FUSED_WIDTH
            and all(type(self.kernels[v]) is RBF and not self.sparse[v] for v in active)
        )

    @property
    def cost(self) -> float:
        """Rough nanoseconds of one core per kernel value. Plans need only its order of magnitude."""
        if self.fused:
            return sum(0.5 + 0.028 * self.entries[v] for v in self.active)
        return sum(3 + (0.5 if self.sparse[v] else k.column_cost) * self.entries[v] for v, _, k in self.terms)

    @property
    def tile_size(self) -> int:
        # Narrow views are bound by the cache, wide ones by the matrix product, which likes large tiles.
        return 1600 if self.cost > 50 else 768 if self.cost > 20 else 320

    def strip_rows(self, columns: int) -> int:
        """Rows of a tile with this many columns that stays in the last cache."""
        return max(192, 2**19 // columns)

    @property
    def constant_diagonal(self) -> bool:
        """Whether every row's kernel value with itself is the sum of the views' weights."""
        terms = self.terms
        if not all(isinstance(term.kernel, DistanceKernel) for term in terms):
            return False
        value = self.diagonal([np.zeros((1, 1))] * len(terms))[0]
        return bool(np.isclose(value, sum(self.weights), rtol=1e-14, atol=0))

    def only(self, view: int) -> Self:
        """This view's own term of the sum."""
        return replace(self, weights=[c * (v == view) for v, c in enumerate(self.weights)])

    def prepare(self, block: Block) -> Block:
        """Rows as the other methods take them."""
        prepared, fused = [], self.fused
        for v, _, kernel in self.terms:
            rows = kernel.prepare(block[v].astype(np.float64, copy=False))
            if fused:
                # With x scaled like this and s = -|x|^2 / 2, the kernel value is 2^(x'z + s_x + s_z).
                scaled = np.empty((len(rows), rows.shape[1] + 1))
                np.multiply(rows, 1 / (np.sqrt(np.log(2)) * kernel.sigma), out=scaled[:, :-1])
                scaled[:, -1] = squared_norms(scaled[:, :-1]) / -2
                rows = scaled
            prepared.append(rows)
        return prepared

    def _fused_weights(self) -> np.ndarray:
        return np.array([[self.weights[v] for v in self.active]], dtype=np.float64)

    def diagonal(self, rows: Block) -> np.ndarray:
        each = [term.weight * term.kernel.diagonal(x) for term, x in zip(self.terms, rows, strict=True)]
        return np.sum(each, axis=0)

    def tile(self, left: Block, right: Block) -> np.ndarray:
        """All kernel values between two sets of prepared rows, in one step."""
        if self.fused:
            total = np.empty((len(left[0]), len(right[0])))
            _fused.rbf(_plain(*left), _plain(*right), self._fused_weights(), tile=total)
            return total
        for position, (term, x, z) in enumerate(zip(self.terms, left, right, strict=True)):
            values = np.asarray(term.kernel.tile(x, z), dtype=np.float64)
            if term.weight != 1:
                values *= term.weight
            if position:
                total += values
            else:
                total = values
        return total

    def layout(self, rows: int, columns: int, symmetric: bool) -> list[tuple[slice, slice]]:
        """Where the tiles of a block lie; for a symmetric one, those of its upper triangle."""
        size = self.tile_size
        grid = ((i, j) for i in spans(rows, size) for j in spans(columns, size))
        return [(i, j) for i, j in grid if not symmetric or j.start >= i.start]

    def tiles(self, left: Block, right: Block, symmetric: bool) -> Iterator[tuple[slice, slice, np.ndarray]]:
        for i, j in self.layout(left[0].shape[0], right[0].shape[0], symmetric):
            yield i, j, self.tile(cut(left, i), cut(right, j))

    def matrix(self, left: Block, right: Block | None = None) -> np.ndarray:
        """The same as :meth:`tile`, with small temporaries. ``right`` defaults to ``left``."""
        symmetric, right = right is None, right or left
        if self.fused:
            return self.tile(left, right)
        values = np.empty((left[0].shape[0], right[0].shape[0]))
        for i, j, tile in self.tiles(left, right, symmetric):
            values[i, j] = tile
            if symmetric and i != j:
                values[j, i] = tile.T
        return values

    def strips(
        self, left: Block, right: Block, rows: int, in_float32: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """K(left, right), some whole rows at a time.

        A strip lasts until the next one is asked for.
        """
        pieces = spans(left[0].shape[0], rows)
        if not self.fused:
            yield from ((i, self.matrix(cut(left, i), right)) for i in pieces)
            return
        buffer = np.empty((min(rows, len(left[0])), len(right[0])), np.float32 if in_float32 else np.float64)
        left, right, weights = _plain(*left), _plain(*right), self._fused_weights()
        for i in pieces:
            _fused.rbf(
                cut(left, i), right, weights, tile=(strip := buffer[: i.stop - i.start]), single=in_float32
            )
            yield i, strip

    def multiply(
        self,
        left: Block,
        right: Block,
        by_right: np.ndarray,
        by_left: np.ndarray | None = None,
        symmetric: bool = False,
        in_float32: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As :func:`multiply_tiles`, for K(left, right). ``in_float32`` allows single precision."""
        rows = left[0].shape[0]
        if not self.fused:
            return multiply_tiles(self.tiles(left, right, symmetric), rows, by_right, by_left, symmetric)
        onto_left, onto_right = np.zeros((rows, by_right.shape[1])), np.zeros(by_right.shape)
        _fused.rbf(
            _plain(*left),
            _plain(*right),
            self._fused_weights(),
            by_right=_plain(by_right)[0],
            onto_left=onto_left,
            by_left=None if by_left is None else _plain(by_left)[0],
            onto_right=None if by_left is None else onto_right,
            symmetric=symmetric,
            single=in_float32,
        )
        return onto_left, onto_right
