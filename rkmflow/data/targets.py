"""What kind of target some labels are, and the array that holds each kind."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.data import summary
from rkmflow.data.labels import FEW_CLASSES, class_counts, simple_array, unlabelled, why_not_classes
from rkmflow.data.wording import as_text, listing, option, words
from rkmflow.errors import InputError
from rkmflow.rows.events import as_flags, is_record_array, some_values, survival_array

NUMERIC_TARGETS = ("numbers", "counts")
_ENDPOINT = (
    "os|dfs|pfs|rfs|dss|efs|surv|survival|vital|death|relapse|recurrence|progression|event|fu|follow ?up"
)
_SPAN = "time|days|weeks|months|years|duration"
_FOLLOW_UP = re.compile(
    rf"(overall )?({_ENDPOINT}) ?(in )?({_SPAN})|({_SPAN}) to .*({_ENDPOINT})|time|duration|lenfol|follow ?up"
)
_EVENT = re.compile(
    rf"(overall )?({_ENDPOINT})? ?(status|event)|(is )?(death|dead|died|deceased|relapse|recurrence|cens\w*)|"
    "os|fu?stat"
)
_COUNT = re.compile(
    r"^(n(?! stage)|no of|num|number) \w|\b(counts?|cnt|visits|claims|admissions|accidents|children)\b"
)
_CLASS = re.compile(
    r"\b(class(es)?|label|category|type|group|grade|stage|rating|quality|level|code|diagnosis|"
    r"stars|severity|priority|status|cluster|segment|species|topic)\b"
)
_MOST_STATES = 3  # of an event, as in R's 1 and 2, or with a competing risk
_FEWEST_COUNTS, _FEWEST_BELL_SHAPED = 5, 8
_RARE_TAIL = 0.01  # of all the rows
_RARE_END = 0.1  # of the commonest value's rows


def check_labels(
    values: ArrayLike, where: str, target: str = "auto", names: Sequence[str] = ()
) -> tuple[np.ndarray, str]:
    """Training labels with none missing, and their kind of target. ``names`` are their columns'."""
    if target == "auto" and is_record_array(values):
        target = "survival"
    if target == "survival":
        return check_new_labels(values, where, target), target
    labels = _complete(values, where)
    if target == "auto":
        target = _infer_target(labels, where, names)
    if target == "none":
        target = _classes_or_numbers(labels)
    if target == "classes":
        _check_classes(labels, where)
    return check_new_labels(labels, where, target), target


def check_new_labels(values: ArrayLike, where: str, target: str) -> np.ndarray:
    """Labels as the array of their kind of target, on rows that may be too few to show that kind.

    Classes are a 1-D array of integers, booleans or text. Numbers and counts are float64, and numbers may
    have several columns. Several labels are columns of 0 and 1. Survival is a time and an event.
    """
    return _FORMS[target].read(values, where)


def describe_labels(labels: np.ndarray | None, target: str) -> str:
    """Checked labels in a few words."""
    return "none" if labels is None or target not in _FORMS else _FORMS[target].describe(labels)


def _classes_or_numbers(labels: np.ndarray) -> str:
    is_text = labels.dtype.kind == "U"
    return "classes" if labels.ndim == 1 and (is_text or why_not_classes(labels) is None) else "numbers"


def _infer_target(labels: np.ndarray, where: str, names: Sequence[str]) -> str:
    """The kind of target that complete labels plainly are. If it is in doubt, the user is asked."""
    if labels.ndim == 1 and names and _are_counts(labels, names[0]):
        return "counts"
    if labels.ndim == 1:
        return "numbers" if names and _are_rounded(labels, names[0]) else _classes_or_numbers(labels)
    if as_flags(labels) is not None:
        return "labels"
    return "survival" if labels.shape[1] == 2 and _is_survival(labels, where, names) else "numbers"


def names_follow_up(name: str) -> bool:
    """Whether a column is named like the time until an event, or until a subject was last seen."""
    return bool(_FOLLOW_UP.fullmatch(words(name)))


def names_event(name: str) -> bool:
    return bool(_EVENT.fullmatch(words(name)))


def _is_survival(labels: np.ndarray, where: str, names: Sequence[str]) -> bool:
    """Whether two columns are a time and an event, in either order."""
    for time, event in ((0, 1), (1, 0)):
        time_name, event_name = (names[time], names[event]) if len(names) == 2 else ("", "")
        named = [names_follow_up(time_name) or re.search(_SPAN, words(time_name)), names_event(event_name)]
        if as_flags(labels[:, event]) is None:
            if all(named) and len(np.unique(labels[:, event])) <= _MOST_STATES:
                return True  # and is then refused, with the way to write events
        elif "cens" in words(event_name):
            raise InputError(
                f"Does 1 in '{event_name}' mark the event, or a censored row? If the event, set "
                f"{option('target', 'survival')}. If not, give a column with 1 where the event happened."
            )
        elif any(named):
            return True
        elif labels.dtype.kind != "U" and labels[:, time].min() >= 0:
            raise InputError(
                f"The labels {where} could be a time and an event, or two numbers to predict. Say which, "
                f"with {option('target', 'survival')} or {option('target', 'numbers')}."
            )
    return False


def _are_counts(labels: np.ndarray, name: str) -> bool:
    """Whether whole numbers count something: by their name, or by a tail that thins out from near zero."""
    if labels.dtype.kind not in "iuf" or labels.min() < 0 or (labels % 1).any():
        return False
    values, sizes = class_counts(labels)
    if _COUNT.search(words(name)):
        return len(values) > 2
    if _CLASS.search(words(name)) or values[0] > 0 or why_not_classes(labels) is not None:
        return False
    peak = sizes.argmax()
    steps = np.diff(sizes) * np.where(np.arange(len(sizes) - 1) < peak, 1, -1)
    has_one_peak = (steps > -2 * np.sqrt(sizes[:-1] + sizes[1:])).all()  # but for sampling noise
    # Ratings on a short scale are bell-shaped too.
    has_enough_values = len(values) >= (_FEWEST_COUNTS if peak <= 1 else _FEWEST_BELL_SHAPED)
    return bool(has_one_peak and has_enough_values and sizes[-1] <= max(1, _RARE_TAIL * len(labels)))


def _are_rounded(labels: np.ndarray, name: str) -> bool:
    """Whether many whole numbers are measurements: neighbours are about as common, and an end is rare."""
    if labels.dtype.kind not in "iuf" or _CLASS.search(words(name)):
        return False
    sizes = np.log(class_counts(labels)[1])
    if len(sizes) <= FEW_CLASSES or min(sizes[0], sizes[-1]) > sizes.max() + np.log(_RARE_END):
        return False
    return bool(np.var(np.diff(sizes)) < np.var(sizes))  # unrelated classes would give twice that


def _check_classes(labels: np.ndarray, where: str) -> None:
    if labels.ndim > 1:
        raise InputError(f"The labels {where} have shape {labels.shape}. Give one class for each row.")
    if reason := why_not_classes(labels):
        remedy = "" if labels.dtype.kind == "U" else " predict them with the regressor model,"
        raise InputError(
            f"The labels {where} {reason}, so they are not classes. Choose the class column with "
            f"{option('label')},{remedy} or group the values into named classes."
        )


def _complete(values: ArrayLike, where: str) -> np.ndarray:
    labels = simple_array(values)
    if labels.ndim not in (1, 2):
        raise InputError(f"The labels {where} have shape {labels.shape}. Give one label for each row.")
    if len(missing := np.flatnonzero(unlabelled(labels))):
        raise InputError(
            f"The labels {where} are missing in {len(missing)} of {len(labels)} rows, first in data row "
            f"{missing[0] + 1}. Fill them in or remove those rows."
        )
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError(f"The labels {where} hold infinity. Correct or remove those rows.")
    return labels


def _as_classes(values: ArrayLike, where: str) -> np.ndarray:
    labels = _complete(values, where)
    if labels.dtype.kind != "f":
        return labels
    # scikit-learn takes fractional labels for a regression target, so a few such codes become text.
    whole = (labels == np.round(labels)).all()
    return labels.astype(np.int64) if whole else np.array([as_text(value) for value in labels])


def _as_numbers(values: ArrayLike, where: str) -> np.ndarray:
    labels = _complete(values, where)
    try:
        return labels.astype(np.float64, copy=False)
    except ValueError:
        raise InputError(
            f"The labels {where} are text ({listing(np.unique(labels[:1000]), 4)}), where numbers are to be "
            f"predicted. Choose a numeric column with {option('label')}, or a model that predicts classes."
        ) from None


def _as_counts(values: ArrayLike, where: str) -> np.ndarray:
    """Counts, or amounts that are never negative."""
    counts = _as_numbers(values, where)
    if counts.ndim > 1:
        raise InputError(f"The labels {where} have shape {counts.shape}. Give one count for each row.")
    if len(negative := np.flatnonzero(counts < 0)):
        raise InputError(
            f"The labels {where} are counts, but data row {negative[0] + 1} has {counts[negative[0]]:g}. "
            f"Correct it, add it to {option('missing')} if it marks a gap, or set "
            f"{option('target', 'numbers')}."
        )
    return counts


def _as_flags(values: ArrayLike, where: str) -> np.ndarray:
    labels = _complete(values, where)
    flags = as_flags(labels)
    if flags is None or flags.ndim == 1:
        raise InputError(
            f"Several labels need two or more columns of 0 and 1, or of yes and no, but the labels {where} "
            f"have shape {labels.shape} and hold {some_values(labels)}. List them in {option('label')}."
        )
    return flags.astype(np.int8)


def _as_survival(values: ArrayLike, where: str) -> np.ndarray:
    return survival_array(values, f"the labels {where}")


class _Form(NamedTuple):
    """How a dataset holds the labels of one kind of target."""

    read: Callable[[ArrayLike, str], np.ndarray]
    describe: Callable[[np.ndarray], str]


_FORMS = {
    "classes": _Form(_as_classes, summary.of_classes),
    "numbers": _Form(_as_numbers, summary.of_numbers),
    "counts": _Form(_as_counts, partial(summary.of_numbers, noun="counts")),
    "labels": _Form(_as_flags, summary.of_flags),
    "survival": _Form(_as_survival, summary.of_survival),
}
TARGETS = ("auto", *_FORMS, "none")
"""The values of the option ``target``."""
