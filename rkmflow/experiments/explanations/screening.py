"""Cheap looks at single columns, from a sample of training rows."""

import numpy as np
from scipy import sparse

from rkmflow.estimator.model import Model
from rkmflow.experiments.explanations.columns import OriginalColumns, has_view
from rkmflow.kernels.precomputed import Precomputed
from rkmflow.kernels.products import inner_products
from rkmflow.rows.blocks import Block, Matrix, dense
from rkmflow.rows.schema import Kind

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
    view = view[present]
    targets = targets[present]
    targets = (targets - targets.mean(axis=0)) / np.where(targets.std(axis=0) > 0, targets.std(axis=0), 1)
    if not sparse.issparse(view):
        view = view - view.mean(axis=0, dtype=np.float64)
    spreads = (view * view).mean(axis=0) - view.mean(axis=0) ** 2
    covariances = view.T @ targets / len(targets)
    return (covariances**2).sum(axis=1) / np.where(spreads > 0, spreads, np.inf)


def one_column_answers(kind: Kind, known: Matrix, targets: np.ndarray, new: Matrix) -> np.ndarray:
    """The answers of a simple model of one original column, fitted to the ``known`` rows.

    ``known`` and ``new`` hold what preprocessing made of that column. A category gives the mean target of
    its level, and a text gets ridge regression. Each number adds the mean that is left in its quantile bin.
    """
    mean = targets.mean(axis=0)
    if kind is Kind.TEXT:
        return mean + _ridge_answers(known, targets - mean, new)
    known = dense(known)
    new = dense(new)
    if kind is Kind.CATEGORY:
        _, levels = np.unique(np.vstack([known, new]), axis=0, return_inverse=True)
        binnings = [np.split(levels.ravel(), [len(known)])]
    else:
        binnings = [_quantile_bins(*pair) for pair in zip(known.T, new.T, strict=True)]
    answers = np.tile(mean, (len(new), 1))
    left = targets - mean
    for known_bins, new_bins in binnings:
        effects = np.zeros((max(known_bins.max(), new_bins.max()) + 1, targets.shape[1]))
        np.add.at(effects, known_bins, left)
        effects /= np.bincount(known_bins, minlength=len(effects))[:, None] + 1  # with one average row more
        answers += effects[new_bins]
        left = left - effects[known_bins]
    return answers


def _quantile_bins(known: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    count = int(np.clip(len(known) // _ROWS_IN_A_BIN, 2, _MOST_BINS))
    edges = np.unique(np.quantile(known, np.arange(1, count) / count, method="nearest"))
    tied = np.array([edge for edge in edges if np.mean(known == edge) > 1 / count])
    # A value that many rows share, as zero does in counts, gets a bin of its own.
    edges = np.sort(np.concatenate([edges, np.nextafter(tied.astype(edges.dtype), -np.inf)]))
    return [np.searchsorted(edges, values) for values in (known, new)]


def _ridge_answers(known: Matrix, targets: np.ndarray, new: Matrix) -> np.ndarray:
    products = inner_products(known, known)
    ridge = max(products.diagonal().mean(), 1e-12) * np.eye(len(products))
    return inner_products(new, known) @ np.linalg.solve(products + ridge, targets)
