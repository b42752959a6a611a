"""Writing files so that a crash or a full disk leaves the earlier version whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rkmflow.errors import StorageError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of ``path`` only once it is complete.

    It keeps the permissions of the file that it replaces, and a link keeps pointing at it.
    """
    target = Path(os.path.realpath(path)) if os.path.islink(path) else Path(path)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb") as file:
                if target.exists():
                    shutil.copymode(target, partial)  # before any content, which may be private
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(
            f"Cannot write {target}: {error.strerror or error}. Free some space or choose another "
            "folder; files written earlier are unchanged."
        ) from error


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as file:
        file.write(text.encode())
