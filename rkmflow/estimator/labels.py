"""Checking labels and weights, and dealing rows into folds."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning

from rkmflow.advice import either
from rkmflow.errors import InputError


def _require(y: ArrayLike | None) -> None:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")


def number_array(y: ArrayLike | None) -> np.ndarray:
    """Finite targets of shape (n,) or (n, targets), in an array of their own."""
    _require(y)
    given = np.asarray(y)
    if given.dtype.kind == "c":
        raise InputError("Complex data not supported: y is complex. Give real numbers.")
    if given.ndim not in (1, 2) or 0 in given.shape[1:]:
        raise InputError(f"y should have shape (rows,) or (rows, targets), but has shape {given.shape}.")
    try:
        numbers = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"y is not all numbers ({error}). Drop rows with no target; for classes, use a classifier."
        ) from None
    if not np.isfinite(numbers).all():
        row = np.argwhere(~np.isfinite(numbers))[0, 0]
        raise InputError(
            f"y contains NaN or infinity, first at row {row + 1}. Drop the rows whose target is missing."
        )
    return numbers


def label_array(y: ArrayLike | None) -> np.ndarray:
    """One-dimensional labels of a single type."""
    _require(y)
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, stacklevel=6
        )
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"y should be a 1d array with one label per row, but has shape {labels.shape}.")
    if labels.dtype == object:
        kinds = set(map(type, labels))
        if any(kind.__name__ in ("NoneType", "NAType", "NaTType") for kind in kinds):
            raise InputError("y has missing labels. Drop those rows.")
        if len({issubclass(kind, str) for kind in kinds}) > 1:
            raise InputError(
                "y mixes text with numbers or missing labels (NaN). Use one type, or drop those rows."
            )
        if len(kinds) and issubclass(kinds.pop(), str | bytes | int | float | np.generic):
            labels = np.array(labels.tolist())
    if labels.dtype.kind in "fmM" and not np.isfinite(labels).all():
        raise InputError("y contains NaN or infinity. Drop the rows whose label is missing.")
    if labels.dtype.kind == "c":
        raise InputError("Complex data not supported: y is complex. Give class labels.")
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise InputError(
            "Unknown label type: y is continuous. Give class labels (whole numbers or text), or use "
            + either("model=regressor.", "RKMRegressor.")
        )
    return labels


def encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes and each row's place among them."""
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise InputError(f"The labels in y cannot be sorted ({error}). Use one type of label.") from None
    return classes, np.searchsorted(classes, labels).astype(np.int32)


def weight_array(weights: ArrayLike, count: int, name: str = "sample_weight") -> np.ndarray:
    try:
        array = np.array(weights, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, one per row.") from None
    if array.ndim == 0:
        array = np.full(count, array)
    if array.shape != (count,):
        raise InputError(
            f"{name} has shape {array.shape}, but there are {count} rows. Give one weight per row."
        )
    if not np.isfinite(array).all() or (array < 0).any():
        raise InputError(
            f"{name} has negative, NaN or infinite values. Weights must be finite and at least 0."
        )
    if not array.any():
        raise InputError(f"{name} is zero for every row. At least one weight in each class must be non-zero.")
    return array


def class_factors(class_weight: Any, classes: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Each class's weight. Keys may be the labels or their text, as the command line gives them."""
    if not isinstance(class_weight, Mapping):
        return masses.sum() / (len(classes) * masses)
    places = {key: c for c, label in enumerate(classes.tolist()) for key in (label, str(label))}
    factors = np.ones(len(classes))
    for label, factor in class_weight.items():
        if label not in places:
            raise InputError(
                f"class_weight names the class {label!r}, but the classes are {classes.tolist()}."
            )
        factors[places[label]] = factor
    return factors


def stratified_folds(labels: np.ndarray, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Shuffled (train, test) rows. A class's only row is never held out, so every fold trains on it."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    dealt = shuffled[np.argsort(labels[shuffled], kind="stable")]
    dealt = dealt[np.bincount(labels)[labels[dealt]] > 1]
    if not len(dealt):
        raise InputError(
            "Cross-validation needs a class with at least two rows. Add rows, or use search=none."
        )
    fold = np.full(len(labels), -1, dtype=np.int16)
    fold[dealt] = np.arange(len(dealt)) % count
    return [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in range(min(count, len(dealt)))]
