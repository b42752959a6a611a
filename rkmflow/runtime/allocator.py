"""When freed memory goes back to the system.

glibc keeps what each thread frees for that thread's later use. After a pass over large blocks this can be
half of the budget, which the next step, with arrays of other sizes, would take a second time.
"""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

LONG = 0.3
"""Seconds of CPU beside which fetching the pages again costs nothing."""
MOST_REUSED = 16_000_000

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


@contextmanager
def trimmed_if_long() -> Iterator[None]:
    start = time.process_time()
    yield
    if _trim and time.process_time() > start + LONG:
        _trim(0)


def expect_reuse(nbytes: float) -> None:
    """Ahead of many short steps, each of which takes and frees about so many bytes in small arrays.

    glibc gives back whatever exceeds twice the largest array that was ever freed, so each step would fetch
    its pages anew. One larger array, which is never touched, lifts that limit.
    """
    np.empty(int(min(nbytes / 2, MOST_REUSED)), np.uint8)
