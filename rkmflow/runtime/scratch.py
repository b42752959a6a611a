"""Values parked on scratch disk.

A process's own scratch files have no name, so the system reclaims them however it ends. Only a file that
other processes must open has one. All are read rather than mapped, as mapped pages count as resident memory.
"""

import logging
import os
import pickle
import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import dask.config
import numpy as np
from dask.sizeof import sizeof

from rkmflow.advice import either
from rkmflow.errors import StorageError
from rkmflow.runtime.host import worker_folder

if TYPE_CHECKING:
    from distributed.diskutils import WorkDir

FILE_BYTES = 2**29
"""Values share a file, to spare descriptors, up to this size. It closes when the last one goes."""


def folder() -> str:
    """A worker's own local directory; elsewhere, Dask's temporary directory or the system's."""
    return worker_folder() or dask.config.get("temporary-directory", None) or tempfile.gettempdir()


def free_bytes() -> int:
    return shutil.disk_usage(folder()).free


def unwritable(error: OSError, what: str = "scratch data") -> StorageError:
    choice = either("scratch=", "Dask's setting temporary-directory")
    choice = "the worker's --local-directory" if worker_folder() else choice
    return StorageError(
        f"Cannot write {what} in {folder()}: {error.strerror or error}. Free some space, raise memory, or "
        f"choose another folder with {choice}."
    )


@cache
def _shared_folder(parent: str, process: int) -> "WorkDir":
    """Locked while this process lives and removed when it exits. Making one clears those of killed runs."""
    from distributed.diskutils import WorkSpace

    logging.getLogger("distributed.diskutils").setLevel(logging.WARNING)  # it announces each one cleared
    return WorkSpace(os.path.join(parent, "rkmflow-copies")).new_work_dir(prefix="run-")


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's files
        with suppress(FileNotFoundError):
            os.unlink(path)


class SharedFile:
    """A new, empty scratch file that workers can open by its path. It goes when this object does."""

    def __init__(self) -> None:
        parent = _shared_folder(os.path.abspath(folder()), os.getpid()).dir_path
        handle, self.path = tempfile.mkstemp(".view", dir=parent)
        os.close(handle)
        weakref.finalize(self, _remove, self.path, os.getpid())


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
            raise unwritable(error) from error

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


# Dask takes this both as the cost of moving a value and as the memory it fills. With the true size, a worker
# would seem full, and would copy its scratch data to disk a second time.
sizeof.register(Spilled)(lambda value: value.nbytes // 32)


def spill_if(value: Any, spill: bool) -> Any:
    return Spilled(value) if spill else value


def fetch(value: Any) -> Any:
    return value.load() if isinstance(value, Spilled) else value
