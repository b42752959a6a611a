"""Cheap looks at single columns, from a sample of training rows."""

import numpy as np
from scipy import sparse

from rkmflow.estimator.model import Model
from rkmflow.experiments.explanations.columns import OriginalColumns, has_view
from rkmflow.kernels.precomputed import Precomputed
from rkmflow.rows.blocks import Block, Matrix, dense

_MOST_BINS = 12
_ROWS_IN_A_BIN = 20


def is_precomputed(model: Model, view: int) -> bool:
    """Whether that view's columns are other rows, and so have no importance of their own."""
    kernels = getattr(getattr(model, "kernel_", None), "kernels", [])
    return view < len(kernels) and isinstance(kernels[view], Precomputed)


def relevance(model: Model, columns: OriginalColumns, block: Block, targets: np.ndarray) -> np.ndarray:
    """A first guess at what each original column is worth, from 0 to 1. It decides only where to look first.

    It is the better of the column's place by its learned scale, if the model has those, and by its
    correlation with the label.
    """
    guesses = [columns.totals(_explained(view, targets) for view in block)]
    if (scales := _learned_scales(model, columns)) is not None:
        guesses.append(scales)
    return np.max([guess.argsort(kind="stable").argsort() + 1 for guess in guesses], axis=0) / len(columns)


def _learned_scales(model: Model, columns: OriginalColumns) -> np.ndarray | None:
    kernels = getattr(getattr(model, "kernel_", None), "kernels", [])
    scales = [kernel.column_scales for kernel in kernels if hasattr(kernel, "column_scales")]
    if not scales or len(scales) < len(kernels):
        return None
    weighted = [weight * own**2 for weight, own in zip(model.view_weights_, scales, strict=True)]  # type: ignore[attr-defined]
    return columns.totals(weighted[: len(columns.sources)])  # a PCA view has no original columns


def _explained(view: Matrix, targets: np.ndarray) -> np.ndarray:
    """Each column's squared correlations with the targets, summed."""
    present = has_view(view)
    if not present.any():
        return np.zeros(view.shape[1])
    view, targets = view[present], targets[present]
    targets = (targets - targets.mean(axis=0)) / np.where(targets.std(axis=0) > 0, targets.std(axis=0), 1)
    if not sparse.issparse(view):
        view = view - view.mean(axis=0, dtype=np.float64)
    spreads = (view * view).mean(axis=0) - view.mean(axis=0) ** 2
    covariances = view.T @ targets / len(targets)
    return (covariances**2).sum(axis=1) / np.where(spreads > 0, spreads, np.inf)


def one_column_answers(known: Matrix, targets: np.ndarray, new: Matrix) -> np.ndarray:
    """A model of one original column: the mean target of the known rows in the same category or quantile bin.

    ``known`` and ``new`` hold that column, or its indicators.
    """
    known, new = dense(known), dense(new)
    if known.shape[1] > 1:
        bins = [np.where(rows.any(axis=1), rows.argmax(axis=1) + 1, 0) for rows in (known, new)]
    else:
        count = int(np.clip(len(known) // _ROWS_IN_A_BIN, 2, _MOST_BINS))
        edges = np.unique(np.quantile(known, np.arange(1, count) / count, method="nearest"))
        tied = np.array([edge for edge in edges if np.mean(known == edge) > 1 / count])
        # A value that many rows share, as zero does in counts, gets a bin of its own.
        edges = np.sort(np.concatenate([edges, np.nextafter(tied.astype(edges.dtype), -np.inf)]))
        bins = [np.searchsorted(edges, rows[:, 0]) for rows in (known, new)]
    sums = np.tile(
        targets.mean(axis=0), (max(map(np.max, bins)) + 1, 1)
    )  # as if each bin had one average row
    np.add.at(sums, bins[0], targets)
    return (sums / (np.bincount(bins[0], minlength=len(sums))[:, None] + 1))[bins[1]]
