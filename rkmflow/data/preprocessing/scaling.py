"""Scaling of one numeric view: first each row, then each column, from statistics gathered in blocks."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rkmflow.errors import InputError
from rkmflow.rows import lazy

# name: (what is done to each row, what is done to each column)
SCALINGS = {
    "none": (None, None),
    "standard": (None, "standard"),
    "minmax": (None, "minmax"),
    "maxabs": (None, "maxabs"),
    "l1": ("l1", None),
    "l2": ("l2", None),
    "sqrt_l1": ("sqrt_l1", None),
    "l1_standard": ("l1", "standard"),
}
_WORDS = {
    "l1": "rows L1-normalised",
    "l2": "rows L2-normalised",
    "sqrt_l1": "square roots of L1-normalised rows",
    "standard": "standardised",
    "minmax": "scaled to [0, 1]",
    "maxabs": "columns divided by their largest magnitude",
}


class Moments(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray


def moments(view: Any) -> Moments:
    """Column statistics in float64. Blocks merge by Chan's update, which a large offset does not upset."""
    if lazy.is_sparse(view):
        return _sparse_moments(view)
    width = view.shape[1]
    seen, mean, squares = 0, np.zeros(width), np.zeros(width)
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for block in lazy.blocks(view):
        low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
        centre = block.mean(axis=0, dtype=np.float64)
        centred = block - centre
        share = len(block) / (seen + len(block))
        squares += np.einsum("ij,ij->j", centred, centred) + seen * share * (centre - mean) ** 2
        mean += share * (centre - mean)
        seen += len(block)
    return Moments(mean, squares / seen, low, high)


def _sparse_moments(view: Any) -> Moments:
    view = view.astype(np.float64)
    view.sum_duplicates()
    n_rows, width = view.shape
    mean = np.bincount(view.indices, view.data, width) / n_rows
    zeros = n_rows - np.bincount(view.indices, minlength=width)
    squares = np.bincount(view.indices, (view.data - mean[view.indices]) ** 2, width) + zeros * mean**2
    low, high = (bound(axis=0).toarray().ravel() for bound in (view.min, view.max))
    return Moments(mean, squares / n_rows, low, high)


def check_finite(view: Any, title: str, rows: np.ndarray | None = None) -> None:
    """Refuse NaN and infinity, naming the first cell by its row in the data as loaded."""
    if view.dtype.kind != "f":
        return
    if lazy.is_sparse(view):
        if np.isfinite(view.data).all():
            return
        at = np.flatnonzero(~np.isfinite(view.data))[0]
        row, column, value = np.searchsorted(view.indptr, at, "right") - 1, view.indices[at], view.data[at]
    else:
        start = 0
        for block in lazy.blocks(view):
            if not np.isfinite(block).all():
                local, column = np.argwhere(~np.isfinite(block))[0]
                row, value = start + local, block[local, column]
                break
            start += len(block)
        else:
            return
    raise InputError(
        f"{title} holds {'NaN' if np.isnan(value) else 'infinity'} in row "
        f"{(row if rows is None else rows[row]) + 1}, column {column + 1}. Replace or remove such values."
    )


def fit_scaling(view: Any, name: str, *, centre: bool) -> dict[str, Any]:
    """The state of ``x -> (rows(x) - shift) / scale``. Constant columns keep a scale of 1."""
    by_row, by_column = SCALINGS[name]
    state: dict[str, Any] = {"name": name, "rows": by_row, "shift": None, "scale": None}
    if by_column is None:
        return state
    with np.errstate(over="ignore"):
        mean, variance, low, high = moments(apply_scaling(view, state))
    largest = np.maximum(np.abs(low), np.abs(high))
    if by_column == "standard":
        shift, scale = mean, np.sqrt(variance)
    elif by_column == "minmax" and centre:
        shift, scale = low, high - low
    else:
        shift, scale = None, largest
    # Differences in the last bits are rounding, which must not be blown up into a feature.
    constant = (high - low <= 1e-15 * largest) | (scale == 0)
    return state | {"shift": shift if centre else None, "scale": np.where(constant, 1.0, scale)}


def apply_scaling(view: Any, state: dict[str, Any]) -> Any:
    """The scaled view, of the same kind as ``view``, which is left unchanged."""
    unscaled = state["rows"] is None and state["scale"] is None
    if unscaled and view.dtype in (np.float32, np.float64):
        return view
    if lazy.is_lazy(view):
        return lazy.map_rows(view, _scale_dense, state, view.shape[1])
    if lazy.is_sparse(view):
        return _scale_sparse(view, state)
    scaled, start = np.empty(view.shape), 0
    for block in lazy.blocks(view):
        _scale_dense(block, state, scaled[start : start + len(block)])
        start += len(block)
    return scaled


def describe_scaling(state: dict[str, Any]) -> str:
    by_row, by_column = SCALINGS[state["name"]]
    words = [_WORDS[by_row]] if by_row else []
    if by_column == "standard" and state["shift"] is None:
        words.append("scaled to unit variance, not centred")
    elif by_column:
        words.append(_WORDS["maxabs" if state["shift"] is None else by_column])
    return ", then ".join(words) or "not scaled"


def _scale_dense(block: np.ndarray, state: dict[str, Any], out: np.ndarray | None = None) -> np.ndarray:
    out = np.empty(block.shape) if out is None else out
    out[...] = block
    if state["rows"]:
        norms = np.linalg.norm(out, 2 if state["rows"] == "l2" else 1, axis=1, keepdims=True)
        out /= np.where(norms > 0, norms, 1.0)
    if state["rows"] == "sqrt_l1":
        np.copysign(np.sqrt(np.abs(out)), out, out=out)
    if state["shift"] is not None:
        out -= state["shift"]
    if state["scale"] is not None:
        out /= state["scale"]
    return out


def _scale_sparse(view: Any, state: dict[str, Any]) -> Any:
    if state["shift"] is not None:  # trained on dense rows, which were centred
        return _scale_dense(view.toarray(), state)
    out = view.astype(np.float64)
    out.sum_duplicates()
    if state["rows"]:
        power = 2 if state["rows"] == "l2" else 1
        norms = np.asarray(abs(out).power(power).sum(axis=1)).ravel() ** (1 / power)
        out.data /= np.repeat(np.where(norms > 0, norms, 1.0), np.diff(out.indptr))
    if state["rows"] == "sqrt_l1":
        out.data = np.copysign(np.sqrt(np.abs(out.data)), out.data)
    if state["scale"] is not None:
        out.data /= state["scale"][out.indices]
    return out
