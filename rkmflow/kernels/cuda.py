"""The same tiles on a CUDA device, through CuPy: dense RBF views, in float64."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rkmflow.errors import InputError
from rkmflow.kernels.builtin import RBF
from rkmflow.kernels.summed import Block, SummedKernel, cut, spans

TILE = 4096
"""134 MB per tile: large enough to hide the cost of launching its kernels."""
THREADS = 2
"""One feeds the device while the other prepares. More would only fill its memory."""


@cache
def _cupy() -> Any:
    try:
        import cupy

        cupy.zeros(1)
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"device=cuda needs an NVIDIA GPU and CuPy ({error}). Install rkmflow's cuda12 or cuda13 extra, "
            "or use device=cpu."
        ) from None
    return cupy


@cache
def _add_exponential() -> Any:
    code = "total = (first ? 0.0 : total) + weight * exp2(min(dot + left + right, 0.0))"
    inputs = "float64 dot, float64 left, float64 right, float64 weight, bool first"
    return _cupy().ElementwiseKernel(inputs, "float64 total", code, "rkmflow_rbf")


@dataclass
class CudaKernel(SummedKernel):
    """Takes and returns NumPy arrays, so the layers above need not know where a tile is made."""

    @classmethod
    def like(cls, kernel: SummedKernel) -> "CudaKernel":
        for v in kernel.active:
            if type(kernel.kernels[v]) is not RBF or kernel.sparse[v]:
                raise InputError(
                    f"device=cuda takes dense views with the rbf kernel, and view {v + 1} is not one."
                )
        return cls(kernel.kernels, kernel.weights, kernel.entries, kernel.sparse)

    @property
    def fused(self) -> bool:
        return True  # rows are prepared as for the compiled loop

    @property
    def has_rough(self) -> bool:
        return False

    @property
    def cost(self) -> float:
        return sum(0.012 + 0.00005 * self.entries[v] for v in self.active)

    @property
    def flop(self) -> float:
        return 0.00005

    def _tile(self, left: list[Any], right: list[Any]) -> Any:
        total = None
        for v, x, z in zip(self.active, left, right, strict=True):
            dot = x[:, :-1] @ z[:, :-1].T
            total = _add_exponential()(
                dot, x[:, -1:], z[:, -1], self.weights[v], total is None, dot if total is None else total
            )
        return total

    def _device_tiles(self, left: Block, right: Block, symmetric: bool) -> Iterator[tuple[slice, slice, Any]]:
        here = [_cupy().asarray(view) for view in left]
        there = here if right is left else [_cupy().asarray(view) for view in right]
        for i in spans(len(left[0]), TILE):
            for j in spans(len(right[0]), TILE):
                if not symmetric or j.start >= i.start:
                    yield i, j, self._tile(cut(here, i), cut(there, j))

    def tile(self, left: Block, right: Block) -> np.ndarray:
        values = np.empty((len(left[0]), len(right[0])))
        for i, j, tile in self._device_tiles(left, right, False):
            values[i, j] = tile.get()
        return values

    def multiply(
        self,
        left: Block,
        right: Block,
        by_right: np.ndarray,
        by_left: np.ndarray | None = None,
        symmetric: bool = False,
        rough: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        cupy = _cupy()
        onto_left, onto_right = cupy.zeros((len(left[0]), by_right.shape[1])), cupy.zeros(by_right.shape)
        of_right, of_left = cupy.asarray(by_right), None if by_left is None else cupy.asarray(by_left)
        for i, j, tile in self._device_tiles(left, right, symmetric):
            onto_left[i] += tile @ of_right[j]
            if of_left is not None and not (symmetric and i == j):
                onto_right[j] += tile.T @ of_left[i]
        return onto_left.get(), onto_right.get()

    def strips(
        self, left: Block, right: Block, rows: int, rough: bool = False
    ) -> Iterator[tuple[slice, Any]]:
        here, there = ([_cupy().asarray(view) for view in block] for block in (left, right))
        for i in spans(len(left[0]), max(1, TILE**2 // len(right[0]))):
            yield i, self._tile(cut(here, i), there)

    def near(self, array: np.ndarray) -> Any:
        return _cupy().asarray(array)

    def home(self, array: Any) -> np.ndarray:
        return _cupy().asnumpy(array)
