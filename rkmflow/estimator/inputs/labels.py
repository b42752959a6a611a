"""Checking labels, targets, weights and groups."""

import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning

from rkmflow.advice import either
from rkmflow.errors import InputError

_WORDS_FOR_YES = ("yes", "y", "true", "positive", "pos", "1", "+1")
_CLEAR_MAJORITY = 0.6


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


def group_codes(groups: ArrayLike, count: int) -> np.ndarray:
    """Codes from 0. A row whose group is missing is a group of its own."""
    import pandas as pd

    values = np.asarray(groups)
    if values.shape != (count,):
        raise InputError(f"groups has shape {values.shape} for {count} rows. Give one value for each row.")
    codes, known = pd.factorize(values)
    codes[codes < 0] = len(known) + np.arange(np.count_nonzero(codes < 0))
    return codes


def class_place(label: object, classes: np.ndarray) -> int | None:
    """A label's place in ``classes``. Its text will do, as the command line gives it."""
    known = classes.tolist()
    for place, own in enumerate(known):
        if label in (own, str(own)) or (isinstance(own, str) and own == str(label)):
            return place
    return None


def usual_positive(classes: np.ndarray, labels: np.ndarray) -> int:
    """Of two classes: the larger number, a word for yes, or the clearly rarer; else the second."""
    if classes.dtype.kind not in "US":
        return 1
    says_yes = [str(label).lower() in _WORDS_FOR_YES for label in classes]
    return says_yes.index(True) if any(says_yes) else int(labels.mean() <= _CLEAR_MAJORITY)


def _could_be_a_class(label: object, classes: np.ndarray) -> bool:
    """Whether a label looks like one more class of the same series, rather than a slip."""
    if classes.dtype.kind in "iuf":
        return isinstance(label, Real) and classes[0] - 1 <= label <= classes[-1] + 1
    known = [str(own).lower() for own in classes]
    return (
        classes.dtype.kind == "U" and isinstance(label, str) and not get_close_matches(label.lower(), known)
    )


def check_class_weight(class_weight: Mapping[object, float], classes: np.ndarray) -> None:
    """Refuse a misspelt class. One that a fold or a bootstrap sample may merely lack gets a warning."""
    places = {label: class_place(label, classes) for label in class_weight}
    if len(set(places.values()) - {None}) == len(classes):
        return
    for label in (label for label, place in places.items() if place is None):
        message = f"class_weight names the class {label!r}, but the classes are {classes.tolist()}."
        if not _could_be_a_class(label, classes):
            raise InputError(message)
        warnings.warn(f"{message} That weight is not used.", stacklevel=6)


def class_factors(
    class_weight: str | Mapping[object, float], classes: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """Each class's weight."""
    if isinstance(class_weight, str):
        return masses.sum() / (len(classes) * masses)
    factors = np.ones(len(classes))
    for label, factor in class_weight.items():
        if (place := class_place(label, classes)) is not None:
            factors[place] = factor
    return factors
