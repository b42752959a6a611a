"""CG's progress on disk. A checkpoint is only ever a starting point, so a stale one cannot do harm."""

import hashlib
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from rkmflow.files import atomic_write
from rkmflow.runtime.progress import inside_task, log, trial

_settings: ContextVar[tuple[Path, float] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def checkpoints(folder: str | os.PathLike[str], every: float = 10.0) -> Iterator[None]:
    """Fits inside this block save their progress in ``folder`` every so many seconds, and carry on
    from what they find there."""
    token = _settings.set((Path(folder), every))
    try:
        yield
    finally:
        _settings.reset(token)


class Checkpoint:
    """The file of one system, named after what tells it from the others of the same run."""

    def __init__(self, shape: tuple[int, ...], *identity: np.ndarray | float | None) -> None:
        self.shape = shape
        self.path = None
        self.saved = time.monotonic()
        self.started = self.saved
        if (settings := _settings.get()) and not inside_task.get() and not trial.get():
            digest = hashlib.sha256(repr(shape).encode())
            for part in identity:
                # Single precision, since the last digits of a sum depend on the block sizes.
                digest.update(b"-" if part is None else np.asarray(part, dtype=np.float32).tobytes())
            self.path = settings[0] / f"{digest.hexdigest()[:24]}.npz"
            self.every = settings[1]

    def load(self) -> np.ndarray:
        """Where to start: zero, unless there is a sound checkpoint."""
        if self.path and self.path.exists():
            try:
                with open(self.path, "rb") as file:
                    x = np.load(file)["x"]
                if x.shape == self.shape and np.isfinite(x).all():
                    log.info("Resuming from the checkpoint %s", self.path)
                    return x
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
                log.warning("The checkpoint %s is damaged; this system starts afresh.", self.path)
        return np.zeros(self.shape)

    def step(self, x: np.ndarray, last: bool = False) -> None:
        if self.path and time.monotonic() - (self.started if last else self.saved) >= self.every:
            with atomic_write(self.path) as file:
                np.savez(file, x=x)
            self.saved = time.monotonic()
