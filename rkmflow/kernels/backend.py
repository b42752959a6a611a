"""The seam behind which tiles are made, and the plain NumPy back end."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rkmflow.kernels.base import Kernel
from rkmflow.rows.blocks import Block

Tiles = Iterable[tuple[slice, slice, np.ndarray]]
Strips = Iterable[tuple[slice, np.ndarray]]
Products = tuple[np.ndarray, np.ndarray]


class Term(NamedTuple):
    """One kernel of a sum, with the view that it reads and its weight in the whole."""

    view: int
    weight: float
    kernel: Kernel


class Backend:
    """A sum of terms between two blocks of prepared rows. This one asks each kernel for its ``tile``.

    The compiled loop is a subclass, which :class:`SummedKernel` chooses for larger work.
    """

    def __init__(self, terms: list[Term], left: Block, right: Block, dtype: np.dtype) -> None:
        self.terms, self.left, self.right, self.dtype = terms, left, right, dtype

    @property
    def in_one_pass(self) -> bool:
        """Whether blocks of any size need no large temporary. If not, they are given a tile at a time."""
        return False

    def fill(self, rows: slice, out: np.ndarray, add: bool = False) -> None:
        """Write, or add, the values of some left rows with all right rows to a C-ordered array."""
        for term, x, z in zip(self.terms, self.left, self.right, strict=True):
            values = np.asarray(term.kernel.tile(x if len(out) == x.shape[0] else x[rows], z), np.float64)
            if add:
                out += values if term.weight == 1 else np.multiply(values, term.weight, out=values)
            else:
                np.multiply(values, term.weight, out=out)
            add = True

    def multiply(self, by_right: np.ndarray, by_left: np.ndarray | None, symmetric: bool) -> Products:
        """As :func:`multiply_tiles`. Only a back end that works in one pass needs it."""
        raise NotImplementedError

    def normal(self, by_right: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """As :func:`normal_of_strips`. Only a back end that works in one pass needs it."""
        raise NotImplementedError


def multiply_tiles(
    tiles: Tiles, rows: int, by_right: np.ndarray, by_left: np.ndarray | None, symmetric: bool
) -> Products:
    """``T by_right`` and ``T' by_left`` for the matrix T that the tiles make up.

    A symmetric T is given by one triangle, and the two results add up to its product.
    """
    onto_left, onto_right = np.zeros((rows, by_right.shape[1])), np.zeros(by_right.shape)
    for i, j, tile in tiles:
        onto_left[i] += tile @ by_right[j].astype(tile.dtype, copy=False)
        if by_left is not None and not (symmetric and i == j):
            onto_right[j] += (by_left[i].T.astype(tile.dtype, copy=False) @ tile).T
    return onto_left, onto_right


def normal_of_strips(
    strips: Strips, by_right: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """``T' diag(weights) (T by_right + offsets)`` for the matrix T that the strips make up."""
    sums = np.zeros(by_right.shape[::-1])
    for i, strip in strips:
        products = strip @ by_right.astype(strip.dtype, copy=False) + offsets[i]
        sums += (products.T * weights[i]).astype(strip.dtype, copy=False) @ strip
    return sums.T
