"""Values parked on scratch disk.

Scratch files have no name, so the system reclaims them however the process ends. They are read
rather than mapped, because mapped pages count as resident memory.
"""

import os
import pickle
import shutil
import tempfile
import threading
import weakref
from typing import Any

import dask.config
import numpy as np
from dask.sizeof import sizeof

from rkmflow.errors import StorageError

FILE_BYTES = 2**29
"""Values share a file, to spare descriptors, up to this size. It closes when the last one goes."""


def folder() -> str:
    return dask.config.get("temporary-directory", None) or tempfile.gettempdir()


def free_bytes() -> int:
    return shutil.disk_usage(folder()).free


class _File:
    def __init__(self) -> None:
        self.writer = os.getpid()
        self.handle = tempfile.TemporaryFile(dir=folder(), buffering=0)  # noqa: SIM115
        self.size = 0
        self.lock = threading.Lock()
        weakref.finalize(self, self.handle.close)

    def append(self, data: memoryview) -> int:
        with self.lock:
            offset = self.handle.seek(self.size)
            while data:
                data = data[self.handle.write(data) :]
            self.size = self.handle.tell()
            return offset

    def read(self, offset: int, size: int) -> np.ndarray:
        data = np.empty(size, np.uint8)
        rest = data.data
        while rest:
            rest = rest[self._read_at(offset + size - len(rest), rest) :]
        return data

    def _read_at(self, offset: int, into: memoryview) -> int:
        if hasattr(os, "preadv"):  # leaves alone the position, which forked processes share
            return os.preadv(self.handle.fileno(), [into], offset)
        with self.lock:
            self.handle.seek(offset)
            return self.handle.readinto(into)


_open: "weakref.WeakValueDictionary[str, _File]" = weakref.WeakValueDictionary()


class Spilled:
    """A value on scratch disk. It pickles by value, and lands on the receiver's own disk."""

    def __init__(self, value: Any) -> None:
        self.shape: tuple[int, ...] = getattr(value, "shape", ())
        self.dtype = value.dtype if isinstance(value, np.ndarray) else None
        if self.dtype is None:
            data = memoryview(pickle.dumps(value, protocol=5))
        else:
            data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        self.nbytes = len(data)
        try:
            file = _open.get(folder())
            if file is None or file.size > FILE_BYTES or file.writer != os.getpid():
                file = _open[folder()] = _File()
            self._file, self._offset = file, file.append(data)
        except OSError as error:
            raise StorageError(
                f"Cannot write scratch data in {folder()}: {error.strerror}. Free some space, raise "
                "memory, or choose another folder with scratch= (from Python, Dask's temporary-directory)."
            ) from error

    def load(self) -> Any:
        data = self._file.read(self._offset, self.nbytes)
        return pickle.loads(data.data) if self.dtype is None else data.view(self.dtype).reshape(self.shape)

    def __getitem__(self, rows: slice) -> Any:
        if self.dtype is None:
            return self.load()[rows]
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = self.nbytes // self.shape[0]
        data = self._file.read(self._offset + start * row_bytes, (stop - start) * row_bytes)
        return data.view(self.dtype).reshape(stop - start, *self.shape[1:])

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return Spilled, (self.load(),)


# Dask weighs the size of an input when it places a task, and moving a spilled value is not free.
sizeof.register(Spilled)(lambda value: value.nbytes)


def spill_if(value: Any, spill: bool) -> Any:
    return Spilled(value) if spill else value


def fetch(value: Any) -> Any:
    return value.load() if isinstance(value, Spilled) else value
