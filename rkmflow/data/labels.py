"""Class labels: one plain array type for each kind, and telling classes from measurements."""

from __future__ import annotations

from collections import Counter
from numbers import Real
from typing import Any

import numpy as np

from rkmflow.errors import InputError

MAX_CLASSES = 1000
FEW_CLASSES = 20
_PIECE = 2**19


def as_text(value: Any) -> str:
    """One spelling for a category, whether it came as 1, 1.0 or " 1"."""
    if isinstance(value, bytes):
        return value.decode().strip()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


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
    """Whether two lists group the rows alike, whatever they call the groups."""
    if first is second or len(first) != len(second):
        return first is second
    pairs = set(zip(first.tolist(), second.tolist(), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def why_not_classes(labels: np.ndarray) -> str | None:
    """What makes these values measurements or identifiers, or None if they can be classes."""
    # The first rows settle it for a long continuous column, whose every value would otherwise be counted.
    classes, counts = class_counts(labels[:_PIECE])
    if len(classes) > MAX_CLASSES:
        kind = "continuous" if labels.dtype.kind != "U" else "like identifiers"
        return f"look {kind}: they take more than {MAX_CLASSES} values, the limit on classes"
    if len(labels) > _PIECE:
        classes, counts = class_counts(labels)
    k, n = len(classes), len(labels)
    spread = f"{k} different values in {n} rows"
    if labels.dtype.kind == "f" and (classes != np.round(classes)).any():
        return f"look continuous: {spread}, not all whole numbers" if k > min(FEW_CLASSES, n / 4) else None
    if k <= FEW_CLASSES:
        return None
    if labels.dtype.kind == "U":
        return f"look like identifiers: {spread}" if k > n / 2 else None
    numbered = classes[0] in (0, 1) and classes[-1] <= k
    if k > n / 2 or k > MAX_CLASSES or (not numbered and counts.min() <= 2):
        return f"look continuous: {spread}, from {classes[0]:g} to {classes[-1]:g}"
    return None


def check_labels(values: Any, where: str, *, training: bool = True) -> np.ndarray:
    """Labels as a 1-D array of integers, booleans or text, with none missing."""
    labels = np.asarray(values)
    if labels.ndim == 2 and 1 in labels.shape:
        labels = labels.ravel()
    if labels.ndim != 1:
        raise InputError(f"The labels {where} have shape {labels.shape}. Give one label for each row.")
    if labels.dtype.kind not in "biufU":
        labels = _plain(labels)
    if labels.dtype.kind in "fU":
        missing = np.flatnonzero(labels == "" if labels.dtype.kind == "U" else ~np.isfinite(labels))
        if len(missing):
            raise InputError(
                f"The labels {where} are missing in {len(missing)} of {len(labels)} rows, first in data row "
                f"{missing[0] + 1}. Fill them in or remove those rows."
            )
    if training and (reason := why_not_classes(labels)):
        raise InputError(
            f"The labels {where} {reason}. rkmflow predicts classes: choose the class column with "
            "data.label, or group the values into named classes."
        )
    if labels.dtype.kind == "f":
        # scikit-learn takes fractional labels for a regression target, so a few such codes become text.
        whole = (labels == np.round(labels)).all()
        return labels.astype(np.int64) if whole else np.array([as_text(value) for value in labels])
    return labels


def _plain(labels: np.ndarray) -> np.ndarray:
    import pandas as pd

    codes, values = pd.factorize(labels)  # a missing cell gets code -1, the extra last entry below
    if all(isinstance(value, bool | np.bool_) for value in values) and (codes >= 0).all():
        return labels.astype(bool)
    if all(isinstance(value, Real) for value in values):
        return np.array([*values, np.nan] if (codes < 0).any() else list(values))[codes]
    return np.array([*map(as_text, values), ""])[codes]
