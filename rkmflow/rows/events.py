"""Yes-or-no outcomes and times to an event, from the ways in which people write them."""

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.errors import InputError

_YES = ("1", "true", "t", "yes", "y")
_NO = ("0", "false", "f", "no", "n")
_EVENT = ("event", "dead", "died", "death", "deceased", "failed", "progressed", "recurred", "relapsed")
_CENSORED = ("censored", "alive", "living")
_MEANINGS = dict.fromkeys(_YES + _EVENT, True) | dict.fromkeys(_NO + _CENSORED, False)
_SHOWN = 4


def _meaning(value: object) -> bool | None:
    """A code before a colon decides, as in cBioPortal's ``1:DECEASED``."""
    word = str(value).partition(":")[0].strip().lower()
    return _MEANINGS.get(word.removesuffix(".0"))


def as_flags(values: ArrayLike) -> np.ndarray | None:
    """The values as booleans of the same shape, or None unless each one plainly says yes or no.

    >>> as_flags(["1:DECEASED", "0:LIVING", "Yes", 0.0]).tolist(), as_flags([1, 2])
    ([True, False, True, False], None)
    """
    values = np.asarray(values)
    if values.dtype.kind in "biuf":
        return values == 1 if np.isin(values, (0, 1)).all() else None
    words, codes = np.unique(values.astype(str), return_inverse=True)
    meanings = [_meaning(word) for word in words]
    return None if None in meanings else np.array(meanings, bool)[codes].reshape(values.shape)


def some_values(values: np.ndarray) -> str:
    """The first few different values, for a message."""
    different = np.unique(values.astype(str))
    return ", ".join(different[:_SHOWN]) + (", ..." if len(different) > _SHOWN else "")


def is_record_array(values: object) -> bool:
    """Whether an array has named fields, which is how scikit-survival gives a time and an event."""
    return bool(getattr(getattr(values, "dtype", None), "names", None))


def survival_array(y: ArrayLike, name: str = "y") -> np.ndarray:
    """Float64 of shape (n, 2): each row's time, and 1 if the event happened then or 0 if it was censored.

    ``y`` has two columns, or is a record array with two fields, as scikit-survival's is. The event is the
    second, unless only the first holds yes and no.

    >>> survival_array([[12.5, "1:DECEASED"], [30, "0:LIVING"]]).tolist()
    [[12.5, 1.0], [30.0, 0.0]]
    """
    time, event = _two_columns(y, name)
    flags = as_flags(event)
    if flags is None and as_flags(time) is not None:
        time, flags = event, as_flags(time)
    if flags is None:
        raise InputError(
            f"The events in {name} are {some_values(event)}. Write 1, True or yes where the event happened, "
            "and 0, False or no where the row was censored."
        )
    return np.column_stack([_times(time, name), flags])


def _two_columns(y: ArrayLike, name: str) -> list[np.ndarray]:
    table = np.asarray(y)
    if (fields := table.dtype.names) and len(fields) == 2:
        return [table[field] for field in fields]
    if table.ndim == 2 and table.shape[1] == 2:
        return list(table.T)
    raise InputError(
        f"Survival needs two columns, a time and an event, but {name} has shape {table.shape}. Give both."
    )


def _times(values: np.ndarray, name: str) -> np.ndarray:
    try:
        times = values.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"The times in {name} are {some_values(values)}. Give the length of each follow-up as a number."
        ) from None
    if len(bad := np.flatnonzero(~np.isfinite(times) | (times < 0))):
        raise InputError(
            f"The time in row {bad[0] + 1} of {name} is {times[bad[0]]:g}. A time must be finite and not "
            "negative. Correct or remove that row."
        )
    return times
