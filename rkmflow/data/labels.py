"""Labels: one plain array type for each kind, and telling classes from measurements."""

from __future__ import annotations

from collections import Counter
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.data.wording import as_text, listing, match_categories
from rkmflow.errors import InputError

MAX_CLASSES = 1000
FEW_CLASSES = 20
_PIECE = 2**19  # labels that are sorted at once
_FEWEST_OTHER_VALUES = 3


def class_counts(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted classes and their sizes, without sorting a copy of millions of labels."""
    if len(labels) <= _PIECE:
        return np.unique(labels, return_counts=True)
    total: Counter = Counter()
    for start in range(0, len(labels), _PIECE):
        values, counts = np.unique(labels[start : start + _PIECE], return_counts=True)
        total.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
    classes = sorted(total)
    return np.array(classes, labels.dtype), np.array([total[value] for value in classes])


def same_classes(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two lists group the rows alike, whatever they call the groups. Gaps are passed over."""
    pairs = _pairs(first, second)
    return bool(pairs) and len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def same_labels(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two lists have the same label in every row where both have one."""
    pairs = _pairs(first, second)
    return bool(pairs) and all(a == b or as_text(a) == as_text(b) for a, b in pairs)


def _pairs(first: np.ndarray, second: np.ndarray) -> set[tuple[object, object]]:
    if first.shape != second.shape:
        return set()
    both = ~(unlabelled(first) | unlabelled(second))
    pairs: set[tuple[object, object]] = set()
    for start in range(0, len(first), _PIECE):
        ours, theirs = (
            labels[start : start + _PIECE][both[start : start + _PIECE]] for labels in (first, second)
        )
        pairs.update(zip(ours.ravel().tolist(), theirs.ravel().tolist(), strict=True))
        if len(pairs) > _PIECE / 2:  # measurements, of which so many rows show enough
            break
    return pairs


def why_not_classes(labels: np.ndarray) -> str | None:
    """What makes these values measurements or identifiers, or None if they can be classes."""
    # The first rows settle it for a long continuous column, whose every value would otherwise be counted.
    classes, counts = class_counts(labels[:_PIECE])
    if len(classes) <= MAX_CLASSES and len(labels) > _PIECE:
        classes, counts = class_counts(labels)
    k, n = len(classes), len(labels)
    if labels.dtype.kind == "U":
        return why_not_names(k, n)
    if k > MAX_CLASSES:
        return f"look continuous: they take more than {MAX_CLASSES} values, the limit on classes"
    spread = f"{k} different values in {n} rows"
    if labels.dtype.kind == "f" and (classes != np.round(classes)).any():
        return f"look continuous: {spread}, not all whole numbers" if k > min(FEW_CLASSES, n / 4) else None
    if k <= FEW_CLASSES:
        return None
    numbered = classes[0] in (0, 1) and classes[-1] <= k
    if k > n / 2 or (not numbered and counts.min() <= 2):
        return f"look continuous: {spread}, from {classes[0]:g} to {classes[-1]:g}"
    return None


def why_not_names(different: int, rows: int) -> str | None:
    """The same for text, from its counts alone."""
    if different > MAX_CLASSES:
        return f"look like identifiers: they take more than {MAX_CLASSES} values, the limit on classes"
    many = different > max(FEW_CLASSES, rows / 2)
    return f"look like identifiers: {different} different values in {rows} rows" if many else None


def suspected_marker(labels: np.ndarray) -> float | None:
    """A whole number that recurs far outside all the other labels, as a code for "not measured" does.

    >>> suspected_marker(np.array([2.1, -200, 3.4, 0.7, -200, 1.5]))
    -200.0
    """
    if labels.dtype.kind not in "if":
        return None
    values, counts = np.unique(labels[:_PIECE], return_counts=True)
    if len(values) <= _FEWEST_OTHER_VALUES:
        return None
    for value, count, others in ((values[0], counts[0], values[1:]), (values[-1], counts[-1], values[:-1])):
        is_far = np.abs(others - value).min() > np.ptp(others)
        if is_far and count > 1 and value != 0 and value % 1 == 0:
            return float(value)
    return None


def match_labels(labels: np.ndarray, classes: np.ndarray, name: str) -> np.ndarray:
    """The labels of test or new rows as training spelled them. A class that training lacks is refused.

    >>> match_labels(np.array(["high.", "Low"]), np.array(["high", "low"]), "test.csv").tolist()
    ['high', 'low']
    """
    found = class_counts(labels)[0]
    places = {as_text(label): place for place, label in enumerate(classes.tolist())}
    if "b" in (classes.dtype.kind, labels.dtype.kind) or set(places) == {"False", "True"}:
        for word, digit in (("False", "0"), ("True", "1")):
            if (place := places.get(word, places.get(digit))) is not None:
                places |= {word: place, digit: place}
    matches = match_categories(map(as_text, found.tolist()), list(places))
    if unknown := [repr(label) for label, match in zip(found.tolist(), matches, strict=True) if not match]:
        raise InputError(
            f"{name} has labels that training lacks: {listing(unknown)}. The training labels are "
            f"{listing(map(repr, classes.tolist()))}. Spell them alike, or remove those rows."
        )
    return classes[[places[str(match)] for match in matches]][np.searchsorted(found, labels)]


def unlabelled(labels: np.ndarray) -> np.ndarray:
    """Which rows of `simple_array` labels have a gap."""
    if labels.dtype.kind not in "fU":
        return np.zeros(len(labels), bool)
    gaps = labels == "" if labels.dtype.kind == "U" else np.isnan(labels)
    return gaps.any(axis=1) if gaps.ndim == 2 else gaps


def simple_array(values: ArrayLike) -> np.ndarray:
    """Booleans, numbers with NaN for a gap, or text with "" for a gap; 1-D if there is one column."""
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels.ravel()
    return labels if labels.dtype.kind in "biufU" else _from_objects(labels.ravel()).reshape(labels.shape)


def _from_objects(labels: np.ndarray) -> np.ndarray:
    import pandas as pd

    codes, values = pd.factorize(labels)  # a missing cell gets code -1, the extra last entry below
    if all(isinstance(value, bool | np.bool_) for value in values) and (codes >= 0).all():
        return labels.astype(bool)
    if all(isinstance(value, Real) for value in values):
        return np.array([*values, np.nan] if (codes < 0).any() else list(values))[codes]
    return np.array([*map(as_text, values), ""])[codes]
