"""A temporary copy of a view whose file cannot give a block of rows without decoding far more."""

from __future__ import annotations

import atexit
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rkmflow.data.lazy import RawRows
from rkmflow.errors import StorageError

_log = logging.getLogger(__name__)


def copied(
    name: str, shape: tuple[int, int], dtype: Any, tiles: Iterable[tuple[int, int, np.ndarray]]
) -> Any:
    """A lazy view of ``tiles``, each (first row, first column, values). The copy goes when Python exits."""
    dtype = np.dtype(dtype)
    with tempfile.NamedTemporaryFile(prefix="rkmflow-", suffix=".view", delete=False, buffering=0) as file:
        path = Path(file.name)
        atexit.register(path.unlink, missing_ok=True)
        _log.info("%s is not stored in blocks of rows; copying it to %s for this run", name, path)
        for row, column, tile in tiles:
            try:
                for j in range(tile.shape[1]):
                    file.seek(((column + j) * shape[0] + row) * dtype.itemsize)
                    if file.write(np.ascontiguousarray(tile[:, j], dtype).data) != len(tile) * dtype.itemsize:
                        raise OSError("the disk is full")
            except OSError as error:
                path.unlink()
                raise StorageError(
                    f"Cannot copy {name} to {path.parent}: {error}. Free "
                    f"{shape[0] * shape[1] * dtype.itemsize / 1e6:.0f}MB there, or set TMPDIR to another "
                    "folder."
                ) from error
    return RawRows(str(path), 0, dtype, shape, by_column=True).view()
