"""A sparse factor from near neighbours (Vecchia), for the part of K that a low rank leaves.

With R = K + D - FF', the rows are put in small groups, and each group is conditioned on its nearest
earlier rows. If S is those neighbours and then the group, and R_SS = LL', the group's rows of G are the
last rows of L^-1. Then G'G approximates R^-1, and with H = GF,

    ((G'G)^-1 + FF')^-1 = G' (I + HH')^-1 G

A group shares its neighbours, so all the work is dense matrix algebra, whatever the kernel.
"""

import numpy as np
from scipy import sparse

from rkmflow.kernels.summed import FLOP
from rkmflow.operator.base import READ_COST, Lookup, Operator, StoredFeatures
from rkmflow.rows.blocks import spans
from rkmflow.runtime.lapack import call_lapack
from rkmflow.solvers.preconditioner import Woodbury

PER_ROW = 4
"""A group has this many neighbours for each row of its own."""
CANDIDATES = 10
"""Each neighbour is chosen among this many of the rows nearest to the group's first row."""
SEEDS = 32
"""Groups whose first rows are compared with all rows in one step."""
YARDSTICK_STRIDE = 8
YARDSTICK_PLACE = 3
"""A row's yardstick is its distance to the candidate in this place, counted from 0, among every eighth."""
FEATURE_ERROR = 1e-10
"""About the error of FF', as a share of K's diagonal. The ridge is raised by it."""
BUILT_ROWS = 1024
APPLIED_VALUES = 2**21
"""One task builds the factor for so many rows, and applies so many of its values."""

HANDLING_COST = 2
"""Rough nanoseconds to move or compare a kernel value once it is computed."""
GROUP_COST = 4e5
"""Those of the calls that each group makes, whatever its size."""
SMALL_FLOP = 1.5 * FLOP
"""Those of one operation on a group's small matrices."""
SCATTER_COST = 60
"""Those to gather and scatter one entry of a residual."""

USUAL_NEIGHBOURS = 256
LEAST_STEPS = 20
STEPS_DIVISOR = 16
STEPS_DECAY = 0.4
"""Measured on real tables: the usual factor leaves so many steps, and one more for every so many that there
were. They fall as this power of the neighbours."""


def factor_bytes(neighbours: int, rank: int, itemsize: int, columns: int) -> float:
    """The memory for each row: G, F and H, the candidates, and the copies of a residual."""
    copies = (1 + PER_ROW) * (12 * columns + 24)
    return itemsize * neighbours * (1 + 1 / PER_ROW) + 16 * rank + 8 * (PER_ROW * CANDIDATES + SEEDS) + copies


def group_bytes(neighbours: int) -> int:
    """The memory of a task that works on one group: its candidates' values, and a few squares."""
    return 100 * neighbours**2


def factor_steps(steps_without: float, neighbours: int) -> float:
    """The steps of CG with the factor. They are few, however many the low rank alone would leave."""
    return (LEAST_STEPS + steps_without / STEPS_DIVISOR) * (USUAL_NEIGHBOURS / neighbours) ** STEPS_DECAY


def factor_costs(n: int, neighbours: int, rank: int, value_cost: float, columns: int) -> tuple[float, float]:
    """Rough nanoseconds to build the factor from F, and to apply it."""
    size = neighbours // PER_ROW
    joint = neighbours + size
    values = n + size * CANDIDATES * neighbours + joint**2  # to form the group, to choose its S, and R_SS
    operations = joint**2 * (rank + joint + 2 * size) + 2 * size * joint * rank
    per_group = values * (value_cost + HANDLING_COST) + SMALL_FLOP * operations + GROUP_COST
    reading = 2 * (4 * joint + 8 * rank) * READ_COST  # G in float32 and H in float64, there and back
    multiplying = 4 * (joint + rank) * columns * FLOP
    per_row = reading + multiplying + SCATTER_COST * columns
    return n / size * per_group, n * per_row


def _form_groups(
    lookup: Lookup, n: int, size: int, candidates: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each group's rows, and its candidates for neighbours, which all belong to groups formed later.

    A group is a random row and the free rows most like it. The last ones are scattered leftovers. They
    condition the others, and so come first in the factor's order, coarse before fine.
    """
    order = np.random.default_rng(seed).permutation(n)
    free = np.ones(n, bool)
    groups = []
    while len(order := order[free[order]]):
        for first, similarity in zip(order, lookup(order[:SEEDS], slice(None)), strict=False):
            if not free[first]:
                continue
            near = np.flatnonzero(free)
            similarity[first] = np.inf
            if len(near) > size + candidates:
                near = near[np.argpartition(-similarity[near], size + candidates)[: size + candidates]]
            if len(near) > size:
                near = near[np.argpartition(-similarity[near], size)]
            free[near[:size]] = False
            groups.append((near[:size], near[size:]))
    return groups


def _nearest(lookup: Lookup, group: np.ndarray, near: np.ndarray, count: int, top: float) -> np.ndarray:
    """The candidates that are closest to some row of the group, by that row's own yardstick."""
    if len(near) <= count:
        return near
    # Where K's diagonal is constant, top - K is the squared distance in the feature space.
    gaps = lookup(group, near)
    rounding = float(16 * np.finfo(gaps.dtype).eps * top)
    np.subtract(top + rounding, gaps, out=gaps)
    yardsticks = np.partition(gaps[:, ::YARDSTICK_STRIDE], YARDSTICK_PLACE, axis=1)[:, [YARDSTICK_PLACE]]
    gaps *= 1 / (np.abs(yardsticks) + rounding)
    return near[np.argpartition(gaps.min(axis=0), count)[:count]]


def _last_rows_of_inverse_factor(matrix: np.ndarray, count: int, least: np.ndarray) -> np.ndarray:
    """The last rows of L^-1, where LL' is the matrix, which is overwritten.

    Where it is not positive definite, only its diagonal is used, raised to ``least``.
    """
    size = len(matrix)
    rows = np.eye(count, size, size - count, matrix.dtype)
    diagonal = np.maximum(matrix.diagonal(), least)
    letter = "s" if matrix.dtype == np.float32 else "d"
    if not call_lapack(f"{letter}potrf", b"L", size, matrix, size):
        return rows / np.sqrt(diagonal)
    call_lapack(f"{letter}trtrs", b"L", b"T", b"N", size, count, matrix, size, rows, size)
    return rows


def _build(
    operator: Operator, low_rank: np.ndarray, ridge: np.ndarray, neighbours: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each group: S, its rows of G, and its rows of H. Those that are short are padded with zeros."""
    n = operator.n
    size = neighbours // PER_ROW
    top = float(operator.diagonal().max())
    lookup = operator.gathered(np.arange(n))
    groups = _form_groups(lookup, n, size, CANDIDATES * neighbours, seed)
    dtype = lookup(slice(0, 1), slice(0, 1)).dtype
    ridge = ridge + FEATURE_ERROR * top
    members = np.zeros((len(groups), neighbours + size), np.intp)
    factor = np.zeros((len(groups), size, neighbours + size), dtype)
    whitened = np.zeros((len(groups), size, low_rank.shape[1]))

    def build(some: slice) -> None:
        for g, (own, near) in enumerate(groups[some], some.start):
            joint = np.concatenate([_nearest(lookup, own, near, neighbours, top), own])
            features = low_rank[joint].astype(dtype, copy=False)
            remainder = lookup(joint, joint)
            remainder -= features @ features.T
            remainder.flat[:: len(joint) + 1] += ridge[joint]
            rows = _last_rows_of_inverse_factor(remainder, len(own), ridge[joint])
            members[g, : len(joint)] = joint
            factor[g, : len(own), : len(joint)] = rows
            whitened[g, : len(own)] = rows @ features

    operator.each(build, spans(len(groups), max(1, BUILT_ROWS // size)))
    return members, factor, whitened


class NeighbourFactor:
    """The inverse above. G has the precision of the operator's values, and ``low_rank`` is F."""

    def __init__(
        self, operator: Operator, low_rank: np.ndarray, ridge: np.ndarray, neighbours: int, seed: int
    ) -> None:
        self.members, self.factor, whitened = _build(operator, low_rank, ridge, neighbours, seed)
        self.each = operator.each
        self.pieces = spans(len(self.factor), max(1, APPLIED_VALUES // self.factor[0].size))
        places = self.members.ravel()
        entries = np.ones(len(places), self.factor.dtype), (places, np.arange(len(places)))
        self.scatter = sparse.csr_array(entries, shape=(operator.n, len(places)))
        whitened = whitened.reshape(-1, whitened.shape[2])
        self.inner = Woodbury(StoredFeatures(whitened, operator), np.ones(len(whitened)))

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        factor = self.factor
        width = residual.shape[1]
        sizes = np.maximum(np.abs(residual).max(axis=0), np.finfo(np.float64).tiny)
        scaled = (residual / sizes).astype(factor.dtype)
        inner = np.concatenate(self.each(lambda i: factor[i] @ scaled[self.members[i]], self.pieces))
        solved = self.inner(inner.reshape(-1, width)).astype(factor.dtype).reshape(inner.shape)
        outer = np.concatenate(self.each(lambda i: factor[i].transpose(0, 2, 1) @ solved[i], self.pieces))
        return self.scatter @ outer.reshape(-1, width) * sizes
