"""A summed kernel on the card: its rows, its tiles and its products, checked against the processor's."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rkmflow.kernels.backend import Products, Term
from rkmflow.kernels.builtin import Polynomial
from rkmflow.kernels.distance import DistanceKernel
from rkmflow.kernels.packing import SAFE_SIZE
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.cuda import card
from rkmflow.operator.cuda.panels import PANEL, PROFILES, Panels, PanelSum, ScaledTerm
from rkmflow.operator.cuda.terms import EuclideanTerm, LinearTerm, PolynomialTerm, ProfileTerm, TensorTerm
from rkmflow.rows.blocks import Block, Matrix, cut, dense, matrix_bytes
from rkmflow.runtime.device import refusal

WIDE = 128
"""Columns beyond which a matrix product finds Euclidean distances sooner than the Triton programs."""
FEW_VECTORS = 2
"""For more, writing tiles out and multiplying them beats one program for each vector."""
LARGEST_TILE = 8192
TILES_AT_ONCE = 12
"""A profile in PyTorch holds each of its steps, and other work needs room too."""
PLACING_COPIES = 4
"""Dense rows are held this many times while they are laid out."""
SAMPLE_ROWS = 160
"""More than a program holds, so that the check covers the mirror images too."""
AGREEMENT = {torch.float64: 1e-9, torch.float32: 1e-4}
"""By how much of the largest kernel value the card may differ from the processor."""

TileCache = dict[tuple[int, int], Tensor | None]
"""Tiles by their first row and column. Those that are listed are stored when they are first computed."""


@dataclass
class CardRows:
    """Prepared rows on the card: one set of panels for Triton's terms, and the rows of each other term."""

    count: int
    panels: Panels | None
    others: list[Any]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice) -> "CardRows":
        """With no copy, for one of the slices that ``whole_panels`` gives, or several that adjoin."""
        panels = self.panels[rows] if self.panels else None
        return CardRows(rows.stop - rows.start, panels, [own[rows] for own in self.others])


def whole_panels(count: int, size: int) -> list[slice]:
    """``range(count)`` in slices of about ``size`` rows, each of which starts at a whole panel."""
    size = max(1, size // PANEL) * PANEL
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _tensor_term(term: Term, sample: Matrix) -> TensorTerm | None:
    """How PyTorch computes the term, or None if Triton's programs can do all of it."""
    _, weight, kernel = term
    if not isinstance(kernel, DistanceKernel):
        return (PolynomialTerm if isinstance(kernel, Polynomial) else LinearTerm)(kernel, weight, sample)
    if kernel.metric == "sqeuclidean" and sample.shape[1] > WIDE and not kernel.categories:
        by_products = EuclideanTerm(kernel, weight, sample)
        if by_products.size(sample) <= SAFE_SIZE[8]:
            return by_products
    return None if type(kernel).profile in PROFILES else ProfileTerm(kernel, weight, sample)


class CardKernel:
    """The kernel, centred on a sample of the prepared ``rows`` and checked on it."""

    def __init__(self, kernel: SummedKernel, rows: Block) -> None:
        count = rows[0].shape[0]
        sample = cut(rows, np.linspace(0, count - 1, min(count, SAMPLE_ROWS)).astype(int))
        self.others: dict[int, TensorTerm] = {}
        scaled: dict[int, ScaledTerm] = {}
        for number, (term, own) in enumerate(zip(kernel.terms, sample, strict=True)):
            if other := _tensor_term(term, own):
                self.others[number] = other
            else:
                assert isinstance(term.kernel, DistanceKernel)
                scaled[number] = ScaledTerm(term.kernel, term.weight, dense(own), with_profile=True)
        self._in_panels = list(scaled)
        self.panel_sum = PanelSum(list(scaled.values()))
        self.tile_rows = min(LARGEST_TILE, isqrt(card.free_bytes() // (8 * TILES_AT_ONCE * 4)))
        self._check(kernel, sample)

    @property
    def needs_tiles(self) -> bool:
        """Whether even a product with one vector writes tiles out."""
        return not all(isinstance(term, LinearTerm) for term in self.others.values())

    def _check(self, kernel: SummedKernel, sample: Block) -> None:
        """Stop if the card's tiles or products differ from the processor's values."""
        expected = kernel.tile(sample, sample)
        rows = self.place(sample)
        vector = np.random.default_rng(0).uniform(-1, 1, (len(rows), 1))
        vector /= np.abs(vector).sum()
        for dtype in (torch.float64, torch.float32) if self.fits_float32(rows) else (torch.float64,):
            tile = card.array(self.tile(rows, rows, dtype))
            product = card.array(self.multiply_symmetric(rows, card.tensor(vector), dtype))
            error = np.abs(np.hstack([tile - expected, product - expected @ vector])).max()
            if np.isfinite(expected).all() and not error <= AGREEMENT[dtype] * np.abs(expected).max():
                raise refusal(
                    f"on a sample of rows the card's {dtype} kernel values differ from the processor's by "
                    f"{error:.1e}. Check the driver, and that TF32 products are not switched on in PyTorch"
                )

    def _bytes_to_place(self, number: int, rows: Matrix) -> int:
        other = self.others.get(number)
        if other and not isinstance(other, ProfileTerm):
            return matrix_bytes(rows) * (PLACING_COPIES if sparse.issparse(rows) else 1)
        return 8 * rows.shape[0] * rows.shape[1] * PLACING_COPIES

    def place(self, rows: Block) -> CardRows:
        count = rows[0].shape[0]
        if sum(self._bytes_to_place(number, own) for number, own in enumerate(rows)) > card.free_bytes():
            raise card.too_large(f"{count:,} rows of {max(own.shape[1] for own in rows):,} columns")
        in_panels = [card.tensor(dense(rows[number])) for number in self._in_panels]
        panels = self.panel_sum.place(in_panels) if in_panels else None
        return CardRows(count, panels, [term.place(rows[number]) for number, term in self.others.items()])

    def fits_float32(self, rows: CardRows) -> bool:
        others = (term.fits_float32(own) for term, own in zip(self.others.values(), rows.others, strict=True))
        return all(others) and (rows.panels is None or torch.float32 in rows.panels.values)

    def _paired(self, left: CardRows, right: CardRows) -> Iterator[tuple[TensorTerm, Any, Any]]:
        return zip(self.others.values(), left.others, right.others, strict=True)

    def tile(
        self, left: CardRows, right: CardRows, dtype: torch.dtype = torch.float64, with_linear: bool = True
    ) -> Tensor:
        """A new tensor of the values between two sets of rows."""
        if left.panels and right.panels:
            tile = self.panel_sum.tile(left.panels, right.panels, dtype)
        else:
            tile = card.zeros(len(left), len(right), dtype=dtype)
        for term, x, z in self._paired(left, right):
            if with_linear or not isinstance(term, LinearTerm):
                tile.add_(term.tile(x, z, dtype), alpha=term.weight)
        return tile

    def layout(self, rows: int, columns: int, triangular: bool) -> Iterator[tuple[slice, slice]]:
        """Where the tiles of a product lie."""
        for i in whole_panels(rows, self.tile_rows):
            yield from (
                (i, j) for j in whole_panels(columns, self.tile_rows) if j.start >= i.start * triangular
            )

    def multiply(
        self,
        left: CardRows,
        right: CardRows,
        by_right: Tensor,
        by_left: Tensor | None = None,
        dtype: torch.dtype = torch.float64,
        cache: TileCache | None = None,
    ) -> tuple[Tensor, Tensor]:
        """``K by_right`` and ``K' by_left``, in float64 from values of this precision.

        With one object on both sides and a ``by_left``, the two results add up to the one product.
        """
        triangular = by_left is not None and left is right
        width = by_right.shape[1]
        onto_left, onto_right = card.zeros(len(left), width), card.zeros(len(right), width)
        if self.needs_tiles or (self._in_panels and width > FEW_VECTORS):
            cache = cache or {}
            for i, j in self.layout(len(left), len(right), triangular):
                place = i.start, j.start
                tile = cache.get(place)
                if tile is None:
                    tile = self.tile(left[i], right[j], dtype, with_linear=False)
                if place in cache:
                    cache[place] = tile
                onto_left[i] += tile @ by_right[j].to(dtype)
                if by_left is not None and not (triangular and i == j):
                    onto_right[j] += tile.T @ by_left[i].to(dtype)
        elif left.panels and right.panels:
            for column in range(width):
                vectors = by_right[:, column], None if by_left is None else by_left[:, column]
                products = self.panel_sum.multiply(left.panels, right.panels, *vectors, dtype)
                onto_left[:, column], onto_right[:, column] = products
        for term, x, z in self._paired(left, right):
            if isinstance(term, LinearTerm):
                onto_left += term.multiply(x, z, by_right)
                if by_left is not None and not triangular:
                    onto_right += term.multiply(z, x, by_left)
        return onto_left, onto_right

    def multiply_symmetric(
        self, rows: CardRows, vectors: Tensor, dtype: torch.dtype, cache: TileCache | None = None
    ) -> Tensor:
        """``K(rows, rows) @ vectors``, from one triangle."""
        return torch.add(*self.multiply(rows, rows, vectors, vectors, dtype, cache))


@card.in_use()
def multiply_blocks(
    kernel: SummedKernel,
    left: Block,
    right: Block,
    by_right: np.ndarray,
    by_left: np.ndarray | None,
    symmetric: bool,
) -> Products:
    """:meth:`SummedKernel.multiply`, for prepared rows that are on the card only for this call."""
    on_card = CardKernel(kernel, right)
    columns = on_card.place(right)
    rows = columns if symmetric else on_card.place(left)
    mirrored = None if by_left is None else card.tensor(by_left)
    onto_left, onto_right = on_card.multiply(rows, columns, card.tensor(by_right), mirrored)
    return card.array(onto_left), card.array(onto_right)
