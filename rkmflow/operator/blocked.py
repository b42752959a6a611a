"""The exact kernel matrix, as Dask tasks on the pairs of row blocks in its upper triangle."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain
from math import ceil, isqrt, sqrt

import numpy as np

from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import (
    Features,
    Lookup,
    Reduction,
    Result,
    StoredFeatures,
    TileFunction,
    slices,
)
from rkmflow.operator.caching import ROOM_SHARE, CachePlan, plan_cache
from rkmflow.operator.features import Basis, BlockedFeatures
from rkmflow.operator.offloaded import product_cost
from rkmflow.operator.on_rows import RowOperator
from rkmflow.operator.pairs import Layout, Pair, combine, length
from rkmflow.operator.prepared import ready
from rkmflow.rows.blocks import Block, cut, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import MATRICES
from rkmflow.runtime.engine import Call, Held, Ref, together
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

EXPENSIVE = 3.0
"""Nanoseconds per kernel value from which a block's tiles must fit in a task, to be cached."""
FEWEST_BLOCK_ROWS = 1536
"""With fewer, laying out a block's rows costs too much beside its tiles."""
ONE_TASK = 1e7
"""Nanoseconds of a whole product under which it is not shared out."""
SHARED_BLOCK_ROWS, FEWEST_BLOCKS, MOST_BLOCKS = 2800, 4, 32
"""A product is shared out in blocks of about this size, or down to half of it for many threads."""
PAIRS_PER_THREAD = 3
FEWEST_TO_LAY_OUT, LAYOUT_SHARE = 3, 0.4
"""From so many products the pairs' layouts are held, in up to this share of the budget's room."""
SHOWN_WORK = 8e9
"""Nanoseconds of a pass from which it shows its progress."""


def task_nanoseconds(workspace: Workspace) -> float:
    """How long a task must be to hide its scheduling."""
    return 1e9 if workspace.engine.remote else 4e7


def block_rows(rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> int:
    """The most rows per block: enough for a whole task, and few enough for the budget."""
    cost = product_cost(kernel)
    size = max(FEWEST_BLOCK_ROWS, int(sqrt(task_nanoseconds(workspace) / cost)))
    if cost > EXPENSIVE:
        size = min(size, isqrt(workspace.budget.per_task // 48))
    return min(size, rows.block_limit(workspace.budget))


def _block_count(rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> int:
    n = len(rows)
    engine = workspace.engine
    count = ceil(n / block_rows(rows, kernel, workspace))
    if n**2 * product_cost(kernel) < ONE_TASK:
        return count
    if not engine.remote:
        # On a few threads the blocks do not follow their number, so neither does the rounding of the sums.
        if engine.crowding > 1:
            count = max(
                count, min(ceil(sqrt(2 * PAIRS_PER_THREAD * engine.threads)), 2 * n // SHARED_BLOCK_ROWS)
            )
        return max(count, FEWEST_BLOCKS, min(n // SHARED_BLOCK_ROWS, MOST_BLOCKS))
    # Enough pairs to keep every slot busy to the end, and blocks that divide among the slots.
    count = max(count, ceil(sqrt(2 * engine.slots))) if engine.slots > 1 else count
    return count + -count % engine.slots if count >= engine.slots else count


def _diagonal(block: Block, kernel: SummedKernel) -> np.ndarray:
    return kernel.diagonal(ready(block, kernel))


def _rows_times(block: Block, kernel: SummedKernel, left: Block, vectors: np.ndarray) -> np.ndarray:
    return kernel.multiply(left, ready(block, kernel), vectors)[0]


class KernelOperator(RowOperator):
    """K for stored rows. Its tiles are computed afresh in each pass, unless :meth:`cache` has stored them."""

    def __init__(self, rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> None:
        super().__init__(rows, kernel, workspace)
        self.spans = spans(self.n, ceil(self.n / _block_count(rows, kernel, workspace)))
        self.rounded = False
        """Whether tiles are in float32."""
        self.cached: dict[tuple[int, int], Held] = {}
        self._layouts: dict[tuple[int, int], Layout] = {}
        """By a pair's first row and first column."""

    @cached_property
    def blocks(self) -> list[Ref]:
        return self.kernel_rows.blocks(self.spans)

    def in_float32(self) -> "KernelOperator | None":
        if self.cached or not self.kernel.allows_float32:
            return None
        twin = copy.copy(self)
        twin.rounded = True
        twin.cached = {}
        twin._layouts = {}
        twin.blocks = self.blocks
        return twin

    def _pairs(self) -> Iterator[tuple[tuple[int, int], Pair]]:
        # The diagonal blocks are half the work, so they go last, where they even out the finish.
        count = len(self.spans)
        order = ((i, i + gap) for gap in range(count - 1, -1, -1) for i in range(count - gap))
        return (((i, j), Pair(self.kernel, self.spans[i], self.spans[j], self.rounded)) for i, j in order)

    def _inputs(self, key: tuple[int, int]) -> list[Ref]:
        return [self.cached[key]] if key in self.cached else [self.blocks[i] for i in sorted(set(key))]

    def _work_per_task(self) -> float:
        """In kernel values. A cluster deals out tasks by their number, so there two triangles go together
        to match a square. Its cached tiles stay apart, as they may be on different workers."""
        engine = self.workspace.engine
        if engine.remote:
            return 0 if self.cached else 0.9 * length(self.spans[0]) ** 2
        even_share = self.n**2 / 2 / (8 * engine.slots)  # eight tasks to a slot even out the finish
        return min(even_share, task_nanoseconds(self.workspace) / product_cost(self.kernel))

    def _each_pair(
        self, function: Callable[[Pair], Callable[..., Result]], result_bytes: int
    ) -> Iterator[tuple[Pair, Result]]:
        """Run ``function(pair)`` on each pair's data, with small pairs put together into one task."""
        budget = self.budget
        wanted = self._work_per_task()
        results_per_slot = max(1, int(budget.per_task / 4 / budget.workers // result_bytes))
        pairs_per_task = min(ceil(wanted / length(self.spans[0]) ** 2) + 1, results_per_slot)

        def tasks() -> Iterator[Call]:
            calls = list[Call]()
            work = 0.0
            for key, pair in self._pairs():
                calls.append(Call(function(pair), self._inputs(key)))
                work += pair.work
                if work >= wanted or len(calls) == pairs_per_task:
                    yield together(calls)
                    calls = []
                    work = 0.0
            if calls:
                yield together(calls)

        wave = min(results_per_slot // pairs_per_task, 256)
        each = chain.from_iterable(self.workspace.engine.run(tasks(), wave))
        results = zip((pair for _, pair in self._pairs()), each, strict=True)
        count = len(self.spans) * (len(self.spans) + 1) // 2
        if self.n**2 * product_cost(self.kernel) > SHOWN_WORK:
            return progress("kernel blocks", results, count)
        return results

    def cache_plan(self, count: float, columns: int = 1) -> CachePlan:
        """What :meth:`cache` would store for so many products."""
        fetching = 2 * self.rows.row_bytes * len(self.spans) / self.n * (0.5 if self.rows.spilled else 0.05)
        cost = product_cost(self.kernel) * (0.5 if self.rounded else 1) + fetching
        return plan_cache(self.n**2 / 2, cost, 4 if self.rounded else 8, count, columns, self.workspace)

    def products_cost(self, count: float, columns: int = 1) -> float:
        share = len(self.cached) / (len(self.spans) * (len(self.spans) + 1) / 2)
        reading = super().products_cost(count, columns) / (4 if self.rounded else 2)
        reading *= self.workspace.engine.crowding
        return share * reading + (1 - share) * self.cache_plan(count, columns).cost

    def cache(self, count: float = 20, columns: int = 1) -> None:
        """Ahead of so many products, store the tiles that are worth it, and lay out the others' rows once."""
        self._cache_tiles(count, columns)
        if count < FEWEST_TO_LAY_OUT or self._layouts or self.workspace.engine.remote:
            return
        room = LAYOUT_SHARE * self.budget.room
        for key, pair in self._pairs():
            if key not in self.cached and pair.layout_bytes < room:
                layout = self._layouts[pair.rows.start, pair.columns.start] = Layout()
                self.budget.claim(layout, pair.layout_bytes, force=True)
                room -= pair.layout_bytes

    def _cache_tiles(self, count: float, columns: int) -> None:
        in_memory, on_disk, _ = self.cache_plan(count, columns)
        if self.cached or not in_memory + on_disk:
            return
        # Tiles on the diagonal are whole squares, which the plan does not count.
        in_memory = max(in_memory, ROOM_SHARE * self.budget.room * self.budget.workers) if in_memory else 0
        on_disk *= 1.5
        cached = {}
        for key, pair in self._pairs():
            size = pair.packed_bytes
            spill = size > in_memory
            if spill and size > min(on_disk, self.budget.per_task):
                continue
            cached[key] = Held(Call(pair.pack, self._inputs(key)), spill)
            if spill:
                on_disk -= size
            else:
                in_memory -= size
                self.budget.claim(cached[key], size, spread=True, force=True)
        refs = list(cached.values())
        for wave in progress("kernel tiles", spans(len(refs), 32 * self.workspace.engine.slots)):
            self.workspace.engine.hold(refs[wave])
        self.cached = cached
        self._layouts = {}

    def release(self) -> None:
        self.cached = {}
        self._layouts = {}

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        product = np.zeros(vectors.shape)
        size = length(self.spans[-1])
        for columns in spans(vectors.shape[1], max(32, self.budget.per_task // (96 * size))):
            self._add_product(vectors[:, columns], product[:, columns])
        return product

    def _add_product(self, vectors: np.ndarray, product: np.ndarray) -> None:
        def task(pair: Pair) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
            by_left, by_right = vectors[pair.rows], vectors[pair.columns]
            layout = self._layouts.get((pair.rows.start, pair.columns.start))
            if layout is None:
                return partial(pair.multiply, by_left=by_left, by_right=by_right)
            return partial(pair.multiply_again, by_left=by_left, by_right=by_right, layout=layout)

        for pair, (onto_rows, onto_columns) in self._each_pair(task, 2 * vectors[self.spans[-1]].nbytes + 1):
            product[pair.rows] += onto_rows
            product[pair.columns] += onto_columns

    def multiply_rows(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        left = self.kernel_rows.take(rows)
        calls = (
            Call(_rows_times, [block], self.kernel, left, vectors[own])
            for own, block in zip(self.spans, self.blocks, strict=True)
        )
        return np.sum(list(self.workspace.engine.run(calls)), axis=0)

    @cached_property
    def _diagonal(self) -> np.ndarray:
        if self.kernel.constant_diagonal:
            return np.full(self.n, float(sum(self.kernel.weights)))
        calls = (Call(_diagonal, [block], self.kernel) for block in self.blocks)
        return np.concatenate(list(self.workspace.engine.run(calls)))

    def diagonal(self) -> np.ndarray:
        return self._diagonal

    def subset(self, rows: np.ndarray) -> "KernelOperator":
        return type(self)(self.rows.subset(rows, self.workspace), self.kernel, self.workspace)

    def gathered(self, rows: np.ndarray) -> Lookup:
        prepared = self.kernel_rows.take(rows)

        def lookup(left: np.ndarray | slice, right: np.ndarray | slice) -> np.ndarray:
            others = None if right is left else cut(prepared, right)
            return self.kernel.matrix(cut(prepared, left), others, self.rounded)

        return lookup

    def features(self, centres: np.ndarray, whitener: np.ndarray, weights: np.ndarray | None) -> Features:
        # Held by the client, they save two round trips to the scheduler in each step.
        near = self.workspace.engine.remote and 16 * self.n * len(centres) < self.budget.matrices
        if near and not self.rows.remote and self.rows.row_bytes < 8 * len(centres):
            # From narrow rows that it has, the client makes them sooner than it could fetch them.
            here = Workspace.open(self.budget.total, use_cluster=False)
            return KernelOperator(self.rows, self.kernel, here).features(centres, whitener, weights)
        basis = Basis(self.kernel, self.rows.take(centres), whitener, self.workspace)
        features = BlockedFeatures(self.kernel_rows, basis)
        if near or weights is None:
            return StoredFeatures(features.array(), self)
        features.cache(whitened=self.diagonal() @ weights > 1e8 or features.ill_conditioned(weights))
        return features

    def dense(self) -> np.ndarray:
        dtype = np.dtype(np.float32 if self.rounded else np.float64)
        needed = dtype.itemsize * self.n**2 / MATRICES
        self.budget.require(needed, f"A dense kernel matrix of {self.n:,} rows")
        matrix = np.empty((self.n, self.n), dtype)
        if self.workspace.engine.remote:
            for pair, tiles in self._each_pair(lambda pair: pair.listed, 8 * length(self.spans[-1]) ** 2):
                pair.fill(matrix, tiles)
        else:
            list(self._each_pair(lambda pair: partial(pair.write, matrix=matrix), 1))
        return matrix

    def new_array(self) -> np.ndarray:
        return self.dense()

    def reduce(self, function: TileFunction, *per_row: np.ndarray, how: Reduction = "sum") -> np.ndarray:
        def task(pair: Pair) -> Callable[..., list[tuple[int, np.ndarray]]]:
            sides = {"of_rows": slices(per_row, pair.rows), "of_columns": slices(per_row, pair.columns)}
            return partial(pair.reduce, function=function, how=how, **sides)

        totals: dict[int, np.ndarray] = {}
        for _, results in self._each_pair(task, 64 * self.n // len(self.spans)):
            for start, result in results:
                combine(totals, start, result, how)
        return np.concatenate([totals[start] for start in sorted(totals)])
