"""The exact kernel matrix: one Dask task for each pair of row blocks in its upper triangle."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, islice
from math import ceil, isqrt, sqrt
from typing import Any

import numpy as np

from rkmflow.kernels.summed import SummedKernel, Tiles, multiply_tiles
from rkmflow.operator.base import REDUCERS, Operator, Reduction, TileFunction, slices
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime import scratch
from rkmflow.runtime.budget import MATRICES
from rkmflow.runtime.engine import Call, Held, Ref, together
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

KEEP_IN_MEMORY, KEEP_ON_DISK = 3.0, 12.0
"""Kernel costs, in nanoseconds per value, above which storing a tile beats computing it again."""
READ_COST = 0.6


def block_rows(rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> int:
    """Rows per block: tasks long enough to hide their scheduling, and small enough for the budget."""
    task_nanoseconds = 1e9 if workspace.engine.remote else 4e7
    size = min(rows.block_limit(workspace.budget), max(1536, int(sqrt(task_nanoseconds / kernel.cost))))
    if kernel.cost > KEEP_IN_MEMORY:
        size = min(size, isqrt(workspace.budget.per_task // 48))
    return size


class Pair:
    """One block of K, as a task finds it: two blocks of rows, or the tiles kept from them."""

    def __init__(self, kernel: SummedKernel, rows: slice, columns: slice) -> None:
        self.kernel, self.rows, self.columns = kernel, rows, columns
        self.symmetric = rows == columns
        self.shape = (rows.stop - rows.start, columns.stop - columns.start)

    def layout(self) -> list[tuple[slice, slice]]:
        return self.kernel.layout(*self.shape, self.symmetric)

    @property
    def size(self) -> int:
        return sum((i.stop - i.start) * (j.stop - j.start) for i, j in self.layout())

    def _prepared(self, blocks: tuple[Block, ...]) -> tuple[Block, Block]:
        prepared = [self.kernel.prepare(block) for block in blocks]
        return prepared[0], prepared[-1]

    def tiles(self, data: tuple[Any, ...]) -> Tiles:
        if isinstance(data[0], np.ndarray):
            return self._unpack(data[0])
        return self.kernel.tiles(*self._prepared(data), self.symmetric)

    def _unpack(self, packed: np.ndarray) -> Tiles:
        start = 0
        for i, j in self.layout():
            stop = start + (i.stop - i.start) * (j.stop - j.start)
            yield i, j, packed[start:stop].reshape(i.stop - i.start, -1)
            start = stop

    def pack(self, *data: Any) -> np.ndarray:
        packed = np.empty(self.size)
        for (*_, place), (*_, tile) in zip(self._unpack(packed), self.tiles(data), strict=True):
            place[:] = tile
        return packed

    def multiply(self, *arguments: Any) -> tuple[np.ndarray, np.ndarray]:
        data, (by_left, by_right, in_float32) = arguments[:-3], arguments[-3:]
        if isinstance(data[0], np.ndarray):
            return multiply_tiles(self.tiles(data), self.shape[0], by_right, by_left, self.symmetric)
        left, right = self._prepared(data)
        return self.kernel.multiply(left, right, by_right, by_left, self.symmetric, in_float32)

    def reduce(self, *arguments: Any) -> list[tuple[int, np.ndarray]]:
        """Each result comes with the number of its first row in K."""
        data, (function, how, of_left, of_right) = arguments[:-4], arguments[-4:]
        results: dict[int, np.ndarray] = {}

        def add(start: int, result: np.ndarray) -> None:
            results[start] = REDUCERS[how](results[start], result) if start in results else result

        for i, j, tile in self.tiles(data):
            left, right = slices(of_left, i), slices(of_right, j)
            add(self.rows.start + i.start, function(tile, left, right))
            if not (self.symmetric and i == j):
                add(self.columns.start + j.start, function(tile.T, right, left))
        return list(results.items())

    def listed(self, *data: Any) -> list[tuple[slice, slice, np.ndarray]]:
        return list(self.tiles(data))


def _diagonal(block: Block, kernel: SummedKernel) -> np.ndarray:
    return kernel.diagonal(kernel.prepare(block))


class KernelOperator(Operator):
    def __init__(self, rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> None:
        self.rows, self.kernel, self.workspace = rows, kernel, workspace
        self.n = len(rows)
        size = block_rows(rows, kernel, workspace)
        slots = workspace.engine.slots
        count = ceil(self.n / size)
        if slots > 1 and self.n**2 * kernel.cost > 1e7:
            # Enough pairs to keep every slot busy to the end, and blocks that divide among the slots.
            count = max(count, ceil(sqrt((2 if workspace.engine.remote else 6) * slots)))
            count += -count % slots if count >= slots else 0
        self.spans = spans(self.n, ceil(self.n / count))
        self.blocks = list(rows.blocks(self.spans))
        self.kept: dict[tuple[int, int], Held] = {}

    def _pairs(self) -> Iterator[tuple[tuple[int, int], Pair]]:
        # The diagonal blocks are half the work, so they go last, where they even out the finish.
        count = len(self.spans)
        order = ((i, i + gap) for gap in range(count - 1, -1, -1) for i in range(count - gap))
        return (((i, j), Pair(self.kernel, self.spans[i], self.spans[j])) for i, j in order)

    def _groups(self) -> Iterator[list[tuple[tuple[int, int], Pair]]]:
        """The pairs of each task. A cluster deals out tasks by their number, so there two triangles go
        together to match a square. Kept tiles stay apart, as they may be on different workers."""
        pairs, match = self._pairs(), self.workspace.engine.remote and not self.kept
        for first in pairs:
            yield [first, *islice(pairs, 1 if match and first[1].symmetric else 0)]

    def _inputs(self, key: tuple[int, int]) -> list[Ref]:
        return [self.kept[key]] if key in self.kept else [self.blocks[i] for i in sorted(set(key))]

    def _each_pair(
        self, call: Callable[[Pair, list[Ref]], Call], result_bytes: int
    ) -> Iterator[tuple[Pair, Any]]:
        wave = int(
            np.clip(self.workspace.budget.per_task / 4 / self.workspace.budget.workers // result_bytes, 1, 64)
        )
        tasks = (together([call(pair, self._inputs(key)) for key, pair in group]) for group in self._groups())
        each = chain.from_iterable(self.workspace.engine.run(tasks, wave))
        results = zip((pair for _, pair in self._pairs()), each, strict=True)
        count = len(self.spans) * (len(self.spans) + 1) // 2
        return progress("kernel blocks", results, count) if self.product_cost > 4e9 else results

    def tile_plan(self) -> tuple[int, int]:
        """The bytes of tiles worth keeping in memory, and on scratch disk."""
        budget, cost = self.workspace.budget, self.kernel.cost
        total = 4 * self.n * (self.n + self.kernel.tile_size)
        in_memory = int(np.clip(budget.room * budget.workers * 0.8, 0, total)) if cost > KEEP_IN_MEMORY else 0
        rest = total - in_memory if cost > KEEP_ON_DISK else 0
        return in_memory, rest and min(rest, scratch.free_bytes() // 2)

    def keep(self) -> None:
        """Store the tiles that are dearer to compute than to read, ahead of many products."""
        if self.kept or self.kernel.cost <= KEEP_IN_MEMORY:
            return
        in_memory, on_disk = self.tile_plan()
        kept = {}
        for key, pair in self._pairs():
            size = 8 * pair.size
            spill = size > in_memory
            if spill and size > on_disk:
                continue
            kept[key] = Held(Call(pair.pack, self._inputs(key)), spill)
            if spill:
                on_disk -= size
            else:
                in_memory -= size
                self.workspace.budget.claim(kept[key], size, spread=True, force=True)
        refs = list(kept.values())
        for wave in progress("kernel tiles", spans(len(refs), 32 * self.workspace.engine.slots)):
            self.workspace.engine.hold(refs[wave])
        self.kept = kept

    @property
    def product_cost(self) -> float:
        """Rough nanoseconds of one core for one product."""
        share = len(self.kept) / (len(self.spans) * (len(self.spans) + 1) / 2)
        return self.n**2 / 2 * (share * READ_COST + (1 - share) * self.kernel.cost)

    @property
    def allows_float32(self) -> bool:
        return self.kernel.allows_float32 and not self.kept

    def multiply(self, vectors: np.ndarray, in_float32: bool = False) -> np.ndarray:
        product = np.zeros(vectors.shape)
        for pair, (onto_rows, onto_columns) in self._each_pair(
            lambda pair, inputs: Call(
                pair.multiply, inputs, vectors[pair.rows], vectors[pair.columns], in_float32
            ),
            2 * vectors[self.spans[-1]].nbytes,
        ):
            product[pair.rows] += onto_rows
            product[pair.columns] += onto_columns
        return product

    @cached_property
    def _diagonal(self) -> np.ndarray:
        if self.kernel.constant_diagonal:
            return np.full(self.n, float(sum(self.kernel.weights)))
        calls = (Call(_diagonal, [block], self.kernel) for block in self.blocks)
        return np.concatenate(list(self.workspace.engine.run(calls)))

    def diagonal(self) -> np.ndarray:
        return self._diagonal

    @property
    def support(self) -> RowStore:
        """The rows that a fitted function is expanded over."""
        return self.rows

    def on_support(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients

    def subset(self, rows: np.ndarray) -> "KernelOperator":
        return KernelOperator(self.rows.subset(rows, self.workspace), self.kernel, self.workspace)

    def dense(self) -> np.ndarray:
        self.workspace.budget.require(8 * self.n**2 / MATRICES, f"A dense kernel matrix of {self.n:,} rows")
        matrix = np.empty((self.n, self.n))
        size = self.spans[-1].stop - self.spans[-1].start
        for pair, tiles in self._each_pair(lambda pair, inputs: Call(pair.listed, inputs), 8 * size**2):
            block, mirror = matrix[pair.rows, pair.columns], matrix[pair.columns, pair.rows]
            for i, j, tile in tiles:
                mirror[j, i] = tile.T
                block[i, j] = tile
        return matrix

    def reduce(self, function: TileFunction, *per_row: np.ndarray, how: Reduction = "sum") -> np.ndarray:
        def call(pair: Pair, inputs: list[Ref]) -> Call:
            sides = slices(per_row, pair.rows), slices(per_row, pair.columns)
            return Call(pair.reduce, inputs, function, how, *sides)

        totals: dict[int, np.ndarray] = {}
        for _, results in self._each_pair(call, 64 * self.n // len(self.spans)):
            for start, result in results:
                totals[start] = REDUCERS[how](totals[start], result) if start in totals else result
        return np.concatenate([totals[start] for start in sorted(totals)])
