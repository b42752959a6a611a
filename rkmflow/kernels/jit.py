"""Compiling with Numba, through a disk cache that can only save time. Importing this module starts Numba."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from rkmflow.files import atomic_write

CHECKSUM_BYTES = hashlib.sha256().digest_size


class _CodeFiles:
    """Compiled code on disk, in place of Numba's index and numbered files.

    Those numbers are handed out without a lock, so unlike processors that share a disk can load each other's
    code. Here a file is named after its key: the argument types, the processor and its features.
    """

    def __init__(self, folder: str, stem: str, source_stamp: object) -> None:
        self.folder = Path(folder)
        self.stem = stem
        self.stamp = repr((source_stamp, numba.__version__))

    def _path(self, key: tuple) -> Path:
        return self.folder / f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"

    def _checksum(self, key: tuple, code: bytes) -> bytes:
        return hashlib.sha256(f"{self.stamp}{key}".encode() + code).digest()

    def load(self, key: tuple) -> object:
        """None if the file is missing or damaged, or is for another key, source or Numba."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        return pickle.loads(code) if checksum == self._checksum(key, code) else None

    def save(self, key: tuple, compiled: object) -> None:
        code = dumps(compiled)
        with atomic_write(self._path(key)) as file:
            file.write(self._checksum(key, code) + code)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CodeFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # a full disk or quota
            super().save_overload(signature, compiled)


class _SelfContainedCache(_Cache):
    """For code that calls nothing in Numba's runtime. Loading it skips setting up the whole compiler."""

    def load_overload(self, signature: object, target_context: object) -> object:
        return self._load_overload(signature, target_context)


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """``numba.njit`` with a cache that is safe on a shared disk, and whose faults never stop the call.

    Parameters
    ----------
    function : the function to compile, when it is first called. It runs without the GIL.
    **options : those of ``numba.njit``.
    """
    compiled: Any = numba.njit(function, nogil=True, **options)
    if compiled is not function:  # it is under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
            compiled._cache = (_Cache if options.get("_nrt", True) else _SelfContainedCache)(function)
    return compiled
