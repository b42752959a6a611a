"""Scaling of one numeric view: first each row, then each column."""

from __future__ import annotations

from typing import NotRequired, TypedDict

import numpy as np
from scipy import sparse

from rkmflow.advice import counted
from rkmflow.rows.blocks import Matrix
from rkmflow.rows.moments import Moments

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


class Scaling(TypedDict):
    """The map ``x -> (rows(x) - shift) / scale``."""

    name: str
    rows: str | None
    shift: np.ndarray | None
    scale: np.ndarray | None
    bounds: NotRequired[np.ndarray]
    """Each column's lower and upper bound before it is shifted, if training had wild cells."""


def row_scaling(name: str) -> Scaling:
    """The part of a scaling that needs no fitting."""
    return {"name": name, "rows": SCALINGS[name][0], "shift": None, "scale": None}


def fit_scaling(name: str, columns: Moments, *, centre: bool, spare_from: int) -> Scaling:
    """A scaling, from the moments of the rows after `row_scaling`. Constant columns keep a scale of 1.

    The columns from ``spare_from`` on stay as they are. Standardised, the indicator of a rare level would
    outweigh everything else.
    """
    low, high = columns.low, columns.high
    _, by_column = SCALINGS[name]
    largest = np.maximum(np.abs(low), np.abs(high))
    if by_column == "standard":
        shift, scale = columns.mean, np.sqrt(columns.variance)
    elif by_column == "minmax" and centre:
        shift, scale = low, high - low
    else:
        shift, scale = None, largest
    spared = np.arange(len(scale)) >= spare_from
    # Differences in the last bits are rounding, which must not be blown up into a feature.
    constant = (high - low <= 1e-15 * largest) | (scale == 0)
    scaling = row_scaling(name)
    scaling["shift"] = np.where(spared, 0.0, shift) if centre and shift is not None else None
    scaling["scale"] = np.where(constant | spared, 1.0, scale)
    return scaling


def changes_nothing(scaling: Scaling) -> bool:
    return scaling["rows"] is None and scaling["scale"] is None


def scale_block(block: Matrix, scaling: Scaling) -> Matrix:
    """A scaled copy. A sparse block must store every cell of the columns that are shifted."""
    return (_scale_sparse if sparse.issparse(block) else _scale_dense)(block, scaling)


def describe_scaling(state: Scaling) -> str:
    by_row, by_column = SCALINGS[state["name"]]
    words = [_WORDS[by_row]] if by_row else []
    if by_column == "standard" and state["shift"] is None:
        words.append("scaled to unit variance, not centred")
    elif by_column:
        words.append(_WORDS["maxabs" if state["shift"] is None else by_column])
    if "bounds" in state:
        count = int(np.isfinite(state["bounds"][0]).sum())
        words.insert(-1, f"wild values cut off in {counted(count, 'column')}")
    return ", then ".join(words) or "not scaled"


def _scale_dense(block: np.ndarray, state: Scaling) -> np.ndarray:
    out = np.array(block, np.float64, order="C")
    if state["rows"]:
        norms = np.linalg.norm(out, 2 if state["rows"] == "l2" else 1, axis=1, keepdims=True)
        out /= np.where(norms > 0, norms, 1.0)
    if state["rows"] == "sqrt_l1":
        np.copysign(np.sqrt(np.abs(out)), out, out=out)
    if "bounds" in state:
        out.clip(*state["bounds"], out=out)
    if state["shift"] is not None:
        out -= state["shift"]
    if state["scale"] is not None:
        out /= state["scale"]
    return out


def _scale_sparse(view: sparse.csr_array, state: Scaling) -> sparse.csr_array:
    out = view.astype(np.float64)
    out.sum_duplicates()
    if state["rows"]:
        power = 2 if state["rows"] == "l2" else 1
        norms = np.asarray(abs(out).power(power).sum(axis=1)).ravel() ** (1 / power)
        out.data /= np.repeat(np.where(norms > 0, norms, 1.0), np.diff(out.indptr))
    if state["rows"] == "sqrt_l1":
        out.data = np.copysign(np.sqrt(np.abs(out.data)), out.data)
    if "bounds" in state:
        out.data.clip(*state["bounds"][:, out.indices], out=out.data)
    if state["shift"] is not None:
        out.data -= state["shift"][out.indices]
    if state["scale"] is not None:
        out.data /= state["scale"][out.indices]
    return out
