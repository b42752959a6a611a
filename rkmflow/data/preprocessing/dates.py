"""The parts of a date, as numbers."""

from collections.abc import Callable, Sequence

import numpy as np

HOUR, DAY = 3600, 86_400
_WEEKDAY_OF_EPOCH = 3  # 1 January 1970 was a Thursday, and Monday is 0


def _day_within(period: str, seconds: np.ndarray) -> np.ndarray:
    days = (seconds // DAY).astype("datetime64[D]")
    return (days - days.astype(f"datetime64[{period}]")) / np.timedelta64(1, "D") + 1


PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "elapsed days": lambda seconds: seconds / DAY,
    "day of the year": lambda seconds: _day_within("Y", seconds),
    "day of the month": lambda seconds: _day_within("M", seconds),
    "weekday": lambda seconds: (seconds // DAY + _WEEKDAY_OF_EPOCH) % 7,
    "hour": lambda seconds: seconds % DAY / HOUR,
}
"""Each takes seconds since 1970, and leaves NaN as it is."""


def date_parts(seconds: np.ndarray, parts: Sequence[str]) -> np.ndarray:
    """The named parts of each date, of shape (dates, parts).

    >>> date_parts(np.array([1_709_272_800.0]), list(PARTS)).tolist()  # Friday 1 March 2024, at 6:00
    [[19783.25, 61.0, 1.0, 4.0, 6.0]]
    """
    return np.column_stack([PARTS[part](seconds) for part in parts])


def varying_parts(seconds: np.ndarray) -> list[str]:
    """Elapsed time, and those other parts that differ among these dates."""
    elapsed, *others = PARTS
    return [elapsed, *(part for part in others if len(np.unique(PARTS[part](seconds))) > 1)]
