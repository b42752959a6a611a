"""Handing freed memory back to the system.

glibc keeps what each thread frees for that thread's later use. After a pass over large blocks this can be
half of the budget, which the next step, with arrays of other sizes, would take a second time.
"""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

LONG = 0.3
"""Seconds of CPU beside which fetching the pages again costs nothing."""

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


@contextmanager
def trimmed_if_long() -> Iterator[None]:
    start = time.process_time()
    yield
    if _trim and time.process_time() > start + LONG:
        _trim(0)
