"""Progress of long work. It shows when the ``rkmflow`` logger is at level INFO, as in the runner."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

log = logging.getLogger("rkmflow")

inside_task: ContextVar[bool] = ContextVar("inside_task", default=False)
"""True within a Dask task, where work runs serially and quietly."""

trial: ContextVar[bool] = ContextVar("trial", default=False)
"""True during fits that only serve another fit. They show no plan and keep no checkpoint."""


@contextmanager
def _raised(flag: ContextVar[bool]) -> Iterator[None]:
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


def trial_fits() -> AbstractContextManager[None]:
    return _raised(trial)


def as_task() -> AbstractContextManager[None]:
    """Work in this block runs on this thread, and shows no progress."""
    return _raised(inside_task)


def progress(description: str, items: Iterable[Any] | None = None, total: int | None = None) -> Any:
    """A tqdm bar that appears after two seconds and leaves no trace."""
    from tqdm import tqdm

    return tqdm(
        items,
        desc=description,
        total=total,
        delay=2,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        disable=inside_task.get() or not log.isEnabledFor(logging.INFO),
    )
