"""A temporary copy of a view whose file cannot give a block of rows without decoding far more.

The copy holds one block of rows after another, each stored by columns. A tile of a few columns is then
one write for each block, and a block is one read.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rkmflow.errors import StorageError
from rkmflow.rows import lazy
from rkmflow.runtime.progress import log


def block_bounds(stripes: list[int], step: int) -> list[int]:
    """Bounds of blocks of at most ``step`` rows, none of which crosses a bound in ``stripes``."""
    bounds = [0]
    for start, stop in itertools.pairwise(stripes):
        count = math.ceil((stop - start) / step)
        bounds += [start + (stop - start) * i // count for i in range(1, count + 1)]
    return bounds


@functools.cache
def _work_folder(parent: str) -> Any:
    """Locked while this process lives and removed when it exits. Making one clears those of killed runs."""
    from distributed.diskutils import WorkSpace

    return WorkSpace(os.path.join(parent, "rkmflow-copies")).new_work_dir(prefix="run-")


def copied(
    name: str, stripes: list[int], width: int, dtype: np.dtype, tiles: Iterable[tuple[int, int, np.ndarray]]
) -> Any:
    """A lazy view of ``tiles``: (first row, first column, values), each as tall as its stripe of rows."""
    from rkmflow.runtime.scratch import folder

    bounds = block_bounds(stripes, lazy.block_rows(width))
    path = None
    try:
        handle, path = tempfile.mkstemp(".view", dir=_work_folder(os.path.abspath(folder())).dir_path)
        log.info("%s cannot be read in blocks of rows as it is; copying it to %s for this run", name, path)
        with open(handle, "wb") as file:
            for row, column, tile in tiles:
                inside = bounds[
                    bisect.bisect_left(bounds, row) : bisect.bisect_right(bounds, row + len(tile))
                ]
                for start, stop in itertools.pairwise(inside):
                    file.seek((start * width + column * (stop - start)) * dtype.itemsize)
                    file.write(np.ascontiguousarray(tile[start - row : stop - row].T, dtype).data)
    except OSError as error:
        if path:
            Path(path).unlink()
        raise StorageError(
            f"Cannot copy {name} to {folder()}: {error.strerror or error}. Free "
            f"{stripes[-1] * width * dtype.itemsize / 1e6:.0f}MB there, or choose another folder with "
            "scratch=."
        ) from error
    return lazy.from_rows(functools.partial(_block, path, width, dtype), bounds, width, dtype)


def _block(path: str, width: int, dtype: np.dtype, start: int, stop: int) -> np.ndarray:
    by_columns = lazy.RawRows(path, start * width * dtype.itemsize, dtype, (width, stop - start))
    return np.ascontiguousarray(by_columns(0, width).T)
