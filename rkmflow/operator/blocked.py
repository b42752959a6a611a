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
from rkmflow.operator.pairs import LoopLayout, Pair, combine, length
from rkmflow.operator.prepared import ready
from rkmflow.rows.blocks import Block, cut, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import MATRICES
from rkmflow.runtime.engine import Call, Held, Ref, together
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

# Blocks
EXPENSIVE = 3.0
"""Nanoseconds per kernel value from which a block's tiles must fit in a task, to be cached."""
TASK_BYTES_PER_VALUE = 48
"""The memory that such a task is given for each value of its block."""
FEWEST_BLOCK_ROWS = 1536
"""With fewer, laying out a block's rows costs too much beside its tiles."""
ONE_TASK = 1e7
"""Nanoseconds of a whole product under which it is not shared out."""
SHARED_BLOCK_ROWS = 2800
"""A product is shared out in blocks of about this size, or down to half of it for many threads."""
FEWEST_BLOCKS = 4
MOST_BLOCKS = 32
PAIRS_PER_THREAD = 3

# Tasks
THREAD_TASK = 4e7
CLUSTER_TASK = 1e9
"""The nanoseconds that a task must take to hide its scheduling, on threads and on a cluster."""
TASKS_PER_SLOT = 8
"""So many even out the finish."""
NEARLY_A_SQUARE = 0.9
"""The share of a block's values that fills a cluster's task, as blocks differ a little in size."""
RESULTS_SHARE = 0.25
"""Of a task's memory, for the results that wait to be added up."""
LONGEST_WAVE = 256
FEWEST_COLUMNS = 32
VECTOR_BYTES = 96
"""One pass multiplies as many columns as fit in a task, at so many bytes for each row of a block."""
SHOWN_WORK = 8e9
"""Nanoseconds of a pass from which it shows its progress."""

# Caching
FETCH_FROM_MEMORY = 0.05
FETCH_FROM_DISK = 0.5
"""Rough nanoseconds to bring a task one byte of its rows."""
FLOAT32_SPEEDUP = 2
DISK_MARGIN = 1.5
"""Cached tiles may take this many times the scratch space that was planned."""
CACHING_WAVE = 32
FEWEST_TO_LAY_OUT = 3
LAYOUT_SHARE = 0.4
"""From so many products the pairs' layouts are held, in up to this share of the budget's room."""
WHITENING_TRACE = 1e8
"""Beyond this trace of the weighted matrix, low-rank features are cached whitened."""


def task_nanoseconds(workspace: Workspace) -> float:
    return CLUSTER_TASK if workspace.engine.remote else THREAD_TASK


def block_rows(rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> int:
    """The most rows per block: enough for a whole task, and few enough for the budget."""
    cost = product_cost(kernel)
    size = max(FEWEST_BLOCK_ROWS, int(sqrt(task_nanoseconds(workspace) / cost)))
    if cost > EXPENSIVE:
        size = min(size, isqrt(workspace.budget.per_task // TASK_BYTES_PER_VALUE))
    return min(size, rows.block_limit(workspace.budget))


def _block_count(rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> int:
    """The number of blocks of rows. With b of them, there are about b^2 / 2 pairs."""
    n = len(rows)
    engine = workspace.engine
    count = ceil(n / block_rows(rows, kernel, workspace))
    if n**2 * product_cost(kernel) < ONE_TASK:
        return count
    if not engine.remote:
        # On a few threads the blocks do not follow their number, so neither does the rounding of the sums.
        if engine.crowding > 1:
            for_threads = ceil(sqrt(2 * PAIRS_PER_THREAD * engine.threads))
            count = max(count, min(for_threads, 2 * n // SHARED_BLOCK_ROWS))
        return max(count, FEWEST_BLOCKS, min(n // SHARED_BLOCK_ROWS, MOST_BLOCKS))
    # Enough pairs to keep every slot busy to the end, and blocks that divide among the slots.
    if engine.slots > 1:
        count = max(count, ceil(sqrt(2 * engine.slots)))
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
        self._layouts: dict[tuple[int, int], LoopLayout] = {}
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

    @property
    def _n_pairs(self) -> int:
        return len(self.spans) * (len(self.spans) + 1) // 2

    def _pairs(self) -> Iterator[tuple[tuple[int, int], Pair]]:
        """Each pair of blocks in the upper triangle, after its blocks' numbers."""
        # The diagonal blocks are half the work, so they go last, where they even out the finish.
        count = len(self.spans)
        order = ((i, i + gap) for gap in range(count - 1, -1, -1) for i in range(count - gap))
        return (((i, j), Pair(self.kernel, self.spans[i], self.spans[j], self.rounded)) for i, j in order)

    def _inputs(self, key: tuple[int, int]) -> list[Ref]:
        """What a task on one pair reads: its cached tiles, or else its blocks of rows."""
        return [self.cached[key]] if key in self.cached else [self.blocks[i] for i in sorted(set(key))]

    def _work_per_task(self) -> float:
        """The kernel values that one task should compute.

        A cluster deals out tasks by their number, so there two triangles go together to match a square. Its
        cached tiles stay apart, as they may be on different workers.
        """
        engine = self.workspace.engine
        if engine.remote:
            return 0 if self.cached else NEARLY_A_SQUARE * length(self.spans[0]) ** 2
        even_share = self.n**2 / 2 / (TASKS_PER_SLOT * engine.slots)
        return min(even_share, task_nanoseconds(self.workspace) / product_cost(self.kernel))

    def _each_pair(
        self, function: Callable[[Pair], Callable[..., Result]], result_bytes: int
    ) -> Iterator[tuple[Pair, Result]]:
        """Run ``function(pair)`` on each pair's data, with small pairs put together into one task."""
        budget = self.budget
        wanted = self._work_per_task()
        results_per_slot = max(1, int(RESULTS_SHARE * budget.per_task / budget.workers // result_bytes))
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

        wave = min(results_per_slot // pairs_per_task, LONGEST_WAVE)
        each = chain.from_iterable(self.workspace.engine.run(tasks(), wave))
        results = zip((pair for _, pair in self._pairs()), each, strict=True)
        if self.n**2 * product_cost(self.kernel) > SHOWN_WORK:
            return progress("kernel blocks", results, self._n_pairs)
        return results

    @property
    def _precision_speedup(self) -> int:
        return FLOAT32_SPEEDUP if self.rounded else 1

    def cache_plan(self, count: float, columns: int = 1) -> CachePlan:
        """What :meth:`cache` would store for so many products."""
        byte_cost = FETCH_FROM_DISK if self.rows.spilled else FETCH_FROM_MEMORY
        fetching = 2 * self.rows.row_bytes * len(self.spans) / self.n * byte_cost  # for each kernel value
        cost = product_cost(self.kernel) / self._precision_speedup + fetching
        return plan_cache(self.n**2 / 2, cost, 4 if self.rounded else 8, count, columns, self.workspace)

    def products_cost(self, count: float, columns: int = 1) -> float:
        share = len(self.cached) / self._n_pairs
        reading = super().products_cost(count, columns) / 2 / self._precision_speedup  # one triangle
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
                layout = self._layouts[pair.rows.start, pair.columns.start] = LoopLayout()
                self.budget.claim(layout, pair.layout_bytes, force=True)
                room -= pair.layout_bytes

    def _cache_tiles(self, count: float, columns: int) -> None:
        in_memory, on_disk, _ = self.cache_plan(count, columns)
        if self.cached or not in_memory + on_disk:
            return
        # Tiles on the diagonal are whole squares, which the plan does not count.
        if in_memory:
            in_memory = max(in_memory, ROOM_SHARE * self.budget.room * self.budget.workers)
        on_disk *= DISK_MARGIN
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
        for wave in progress("kernel tiles", spans(len(refs), CACHING_WAVE * self.workspace.engine.slots)):
            self.workspace.engine.hold(refs[wave])
        self.cached = cached
        self._layouts = {}

    def release(self) -> None:
        self.cached = {}
        self._layouts = {}

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        product = np.zeros(vectors.shape)
        affordable = self.budget.per_task // (VECTOR_BYTES * length(self.spans[-1]))
        for columns in spans(vectors.shape[1], max(FEWEST_COLUMNS, affordable)):
            self._add_product(vectors[:, columns], product[:, columns])
        return product

    def _add_product(self, vectors: np.ndarray, product: np.ndarray) -> None:
        """Add K times the vectors to ``product``. A pair's task returns its part and its mirror image's."""

        def task(pair: Pair) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
            by_left = vectors[pair.rows]
            by_right = vectors[pair.columns]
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
        on_client = self.workspace.engine.remote and 16 * self.n * len(centres) < self.budget.matrices
        if on_client and not self.rows.remote and self.rows.row_bytes < 8 * len(centres):
            # From narrow rows that it has, the client makes them sooner than it could fetch them.
            here = Workspace.open(self.budget.total, use_cluster=False)
            return KernelOperator(self.rows, self.kernel, here).features(centres, whitener, weights)
        basis = Basis(self.kernel, self.rows.take(centres), whitener, self.workspace)
        features = BlockedFeatures(self.kernel_rows, basis)
        if on_client or weights is None:
            return StoredFeatures(features.array(), self)
        features.cache(
            whitened=self.diagonal() @ weights > WHITENING_TRACE or features.ill_conditioned(weights)
        )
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
