"""How one distance kernel's rows enter the compiled loop."""

import math
import os
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import sparse

from rkmflow.kernels.distance import DistanceKernel
from rkmflow.kernels.metrics import split_categories, squared_norms
from rkmflow.rows.blocks import Matrix, dense

JIT_IS_OFF = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
"""The loop is written in LLVM's instructions, which Python cannot run. NumPy then makes every tile."""
WIDE = 512
"""Columns beyond which BLAS multiplies rows more quickly than the loop."""
FEWEST_FOR_MINIMA = 8
LISTING_COST, FEWEST_TO_LIST = 3, 700
"""The plain columns that cost as much as a listed one, and the right rows that repay making the lists."""
LARGEST = {4: 1e9, 8: 1e50}
"""By the bytes of a number: the largest value, rate or inverse rate at which no step can overflow."""
LARGEST_CODE = {4: 2.0**24, 8: 2.0**53}
"""Beyond this, rounding would make two codes equal."""
SAFE_SIZE = {4: 64.0, 8: 1e4}
"""The largest rate * size for which size(x) + size(z) - shared(x, z) keeps enough digits."""


class Route(IntEnum):
    """How the loop finds a distance."""

    SQUARES = 0
    MANHATTAN = 1
    CHI2 = 2
    PRODUCTS = 3
    """|x|^2 / 2 + |z|^2 / 2 - x'z, which is half the work of squaring differences."""
    SHARED = 4
    """size(x) + size(z) - shared(x, z), where BLAS or the sparse loop has found the last."""
    MINIMA = 5
    """|x - z| = x + z - 2 min(x, z), which is two instructions for a column and not three."""
    LISTED_PRODUCTS = 6
    """SQUARES on some columns. On the rest |x|^2 + |z|^2 - 2 x'z, over the few that the left row lists."""
    LISTED_GAPS = 7
    """MANHATTAN on some columns. On the rest |z| + the sum of |x - z| - |z| over the listed ones."""


BY_DIFFERENCES = {"sqeuclidean": Route.SQUARES, "manhattan": Route.MANHATTAN, "chi2": Route.CHI2}


@dataclass
class Packed:
    """The columns that the loop reads for each side, and for ``Route.SHARED`` the rows themselves."""

    route: Route
    rate: float
    left: list[np.ndarray]
    right: list[np.ndarray]
    rows: tuple[Matrix, Matrix] | None = None
    plain: int = 0
    """For a listed route, the first columns, which go by differences."""
    unused: int = 0
    """The last ordinary columns of the left side, which are there only to match the right side's width."""
    categories: int = 0
    """The pairs (code, cost) that follow the ordinary columns."""

    @property
    def width(self) -> int:
        return sum(part.shape[1] for part in self.left)


def pack(kernel: DistanceKernel, left: Matrix, right: Matrix, dtype: np.dtype) -> Packed | None:
    """The quickest route that keeps the digits, or None if the numbers are beyond this precision."""
    if left.shape[1] != right.shape[1]:
        raise ValueError(f"Rows of {left.shape[1]} and of {right.shape[1]} columns have no distance.")
    largest = LARGEST[dtype.itemsize]
    if not 1 / largest < kernel.rate < largest:
        return None
    if not kernel.categories:
        return _pack_ordinary(kernel, left, right, dtype)
    left, left_pairs = split_categories(left, kernel.categories)
    right, right_pairs = split_categories(right, kernel.categories)
    if left.shape[1]:
        packed = _pack_ordinary(kernel, left, right, dtype)
    else:
        packed = Packed(Route.SQUARES, kernel.rate, [], [])
    if packed is None or not _within(LARGEST_CODE[dtype.itemsize], left_pairs, right_pairs):
        return None
    # A route that finds half of the distance has twice the rate, so it takes half of each cost.
    factors = np.tile([1, kernel.rate / packed.rate], kernel.categories)
    packed.left.append(left_pairs * factors)
    packed.right.append(right_pairs * factors)
    packed.categories = kernel.categories
    return packed


def _pack_ordinary(kernel: DistanceKernel, left: Matrix, right: Matrix, dtype: np.dtype) -> Packed | None:
    largest = LARGEST[dtype.itemsize]
    if sparse.issparse(left):
        if not _is_better_dense(left, right):
            return _pack_sparse(kernel, left, right, dtype)
        left, right = dense(left), dense(right)
    if kernel.metric != "chi2" and (listed := _pack_listed(kernel, left, right, dtype)):
        return listed
    if kernel.metric == "sqeuclidean":
        return _pack_euclidean(kernel.rate, left, right, dtype)
    if not _within(largest, left, right):
        return None
    if kernel.metric == "manhattan":
        return _pack_manhattan(kernel.rate, left, right, dtype)
    # A value far beneath rounding spares the loop 0 / 0. It takes columns in pairs.
    tiny = 1 / (largest * kernel.rate)
    x, z = ([rows + tiny, np.ones((len(rows), rows.shape[1] % 2))] for rows in (left, right))
    return Packed(Route.CHI2, kernel.rate, x, z)


def _is_better_dense(left: Matrix, right: Matrix) -> bool:
    """Where the dense loop is quicker, and a dense copy of a tile's rows is small or not much larger."""
    width = left.shape[1]
    density = (left.nnz + right.nnz) / max(width * (left.shape[0] + right.shape[0]), 1)
    return width <= 64 or density > (0.1 if width <= 1024 else 0.4)


def _within(limit: float, *arrays: np.ndarray) -> bool:
    """False also for NaN, which NumPy passes on and the loop would not."""
    return all(-limit < array.min(initial=0) and array.max(initial=0) < limit for array in arrays)


def _centred(left: np.ndarray, right: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """About the trimmed mean of a few rows, which outliers do not move."""
    few = np.sort(right[:: 1 + len(right) // 64], axis=0)
    trimmed = len(few) // 16
    centre = few[trimmed : len(few) - trimmed].mean(axis=0)

    @np.errstate(over="ignore")
    def moved(rows: np.ndarray) -> np.ndarray:
        return np.subtract(rows, centre, out=np.empty(rows.shape, dtype))

    moved_right = moved(right)
    return moved_right if left is right else moved(left), moved_right


def _keeps_digits(rate: float, left_sizes: np.ndarray, right_sizes: np.ndarray, dtype: np.dtype) -> bool:
    # Rounding spoils only the distance between two large rows: a large and a small one are far apart.
    return bool(rate * min(left_sizes.max(), right_sizes.max()) <= SAFE_SIZE[dtype.itemsize])


def _pack_euclidean(rate: float, left: np.ndarray, right: np.ndarray, dtype: np.dtype) -> Packed | None:
    # Rows near the origin are spared the copy. Wide ones are copied to float32 anyway, and gain a digit.
    wide = left.shape[1] > WIDE
    for centre in (True,) if wide and dtype == np.float32 else (False, True):
        x, z = _centred(left, right, dtype) if centre else (left, right)
        z_sizes = squared_norms(z)[:, None] / 2
        x_sizes = z_sizes if x is z else squared_norms(x)[:, None] / 2
        if not _within(LARGEST[dtype.itemsize] ** 2, x_sizes, z_sizes):
            return None
        if not _keeps_digits(2 * rate, x_sizes, z_sizes, dtype):
            continue
        if wide:
            return Packed(Route.SHARED, 2 * rate, [x_sizes], [z_sizes], (x, z))
        return Packed(Route.PRODUCTS, 2 * rate, [x_sizes, x], [z_sizes, z])
    # Differences of the rows as they came are exact; float32 needs them centred before it rounds them.
    return Packed(Route.SQUARES, rate, *(([left], [right]) if dtype == np.float64 else ([x], [z])))


def _pack_manhattan(rate: float, left: np.ndarray, right: np.ndarray, dtype: np.dtype) -> Packed:
    x, z = _centred(left, right, dtype)
    x_reach, z_reach = (np.abs(rows).sum(axis=1) for rows in (x, z))
    if left.shape[1] < FEWEST_FOR_MINIMA or not _keeps_digits(4 * rate, x_reach, z_reach, dtype):
        return Packed(Route.MANHATTAN, rate, *(([left], [right]) if dtype == np.float64 else ([x], [z])))
    x_sizes, z_sizes = (rows.sum(axis=1, dtype=np.float64, keepdims=True) for rows in (x, z))
    return Packed(Route.MINIMA, rate, [x_sizes, x], [z_sizes, z])


def _pack_listed(
    kernel: DistanceKernel, left: np.ndarray, right: np.ndarray, dtype: np.dtype
) -> Packed | None:
    """For rows that mostly hold each column's usual value, as in a one-hot table."""
    (count, width), few = left.shape, left[:: 1 + len(left) // 32]
    if len(right) < FEWEST_TO_LIST or not 16 <= width <= WIDE:
        return None
    usual, power = np.sort(few, axis=0)[len(few) // 2], 2 if kernel.metric == "sqeuclidean" else 1
    unusual = few != usual
    plain = LISTING_COST * unusual.mean(axis=0) > 2

    def pays(listed: int) -> bool:
        return plain.sum() + LISTING_COST * listed < 0.8 * width

    if not (pays(unusual[:, ~plain].sum(axis=1).max()) and _within(LARGEST[dtype.itemsize], left, right)):
        return None
    z = right - usual
    plain |= kernel.rate * np.abs(z).max(axis=0) ** power > SAFE_SIZE[dtype.itemsize] / 16
    rows, columns = np.divmod(np.flatnonzero((left != usual) & ~plain), width)
    values, others = left[rows, columns] - usual[columns], z[:, ~plain]
    filled = np.bincount(rows, minlength=count)
    x_sizes = np.bincount(rows, np.abs(values) ** power, count)
    z_sizes = squared_norms(others) if power == 2 else np.abs(others).sum(axis=1)
    if not (pays(filled.max()) and _keeps_digits(kernel.rate, x_sizes, z_sizes, dtype)):
        return None
    # A left row becomes pairs: how far ahead of the pair its column lies, as an integer's bits, and a value.
    pairs = np.zeros((count, others.shape[1]), dtype)
    places = 2 * (np.arange(len(rows)) - (filled.cumsum() - filled)[rows])
    pairs.view(f"i{dtype.itemsize}")[rows, places] = (np.cumsum(~plain) - 1)[columns] - places
    pairs[rows, places + 1] = power * values
    # Differences of the rows as they came are exact; float32 needs them centred before it rounds them.
    centre = usual[plain] if dtype == np.float32 else 0
    return Packed(
        Route.LISTED_PRODUCTS if power == 2 else Route.LISTED_GAPS,
        kernel.rate,
        [left[:, plain] - centre, (power - 1) * x_sizes[:, None], pairs],
        [right[:, plain] - centre, z_sizes[:, None], others],
        plain=int(plain.sum()),
        unused=others.shape[1] - 2 * int(filled.max()),
    )


def _pack_sparse(kernel: DistanceKernel, left: Matrix, right: Matrix, dtype: np.dtype) -> Packed | None:
    squared = kernel.metric == "sqeuclidean"

    def sizes(rows: Matrix) -> np.ndarray:
        each = rows.data**2 / 2 if squared else np.abs(rows.data)
        return sparse.csr_array((each, rows.indices, rows.indptr), rows.shape) @ np.ones((rows.shape[1], 1))

    rate, x_sizes, z_sizes = kernel.rate * (2 if squared else 1), sizes(left), sizes(right)
    in_range = _within(LARGEST[dtype.itemsize], x_sizes, z_sizes)
    if not (in_range and _keeps_digits(rate, x_sizes, z_sizes, dtype)):
        return None
    return Packed(Route.SHARED, rate, [x_sizes], [z_sizes], (left, right.tocsc()))


def aligned(shape: tuple[int, ...], dtype: np.dtype, zeroed: bool = True) -> np.ndarray:
    """A new array that starts on a cache line, as vector loads prefer."""
    nbytes = math.prod(shape) * dtype.itemsize
    memory = (np.zeros if zeroed else np.empty)(nbytes + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + nbytes].view(dtype).reshape(shape)


def round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def as_rows(parts: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """The parts side by side, over three rows of padding, so that any rows can be read in fours."""
    count = len(parts[0])
    rows = np.empty((count + 3, sum(part.shape[1] for part in parts)), dtype)
    np.concatenate(parts, axis=1, out=rows[:count])
    rows[count:] = rows[0]
    return rows


def as_panels(parts: list[np.ndarray], lanes: int, dtype: np.dtype) -> np.ndarray:
    """The parts side by side, with each run of ``lanes`` rows transposed. The last run is padded."""
    whole, rest = divmod(len(parts[0]), lanes)
    panels = aligned((whole + bool(rest), sum(part.shape[1] for part in parts), lanes), dtype, zeroed=False)
    panels[whole:] = 0
    by_row, first = panels.transpose(0, 2, 1), 0
    for part in parts:
        columns = slice(first, first := first + part.shape[1])
        by_row[:whole, :, columns] = part[: whole * lanes].reshape(whole, lanes, part.shape[1])
        by_row[whole:, :rest, columns] = part[whole * lanes :]
    return panels
