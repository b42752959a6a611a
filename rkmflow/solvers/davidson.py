"""Block Davidson iteration for the largest eigenvalues of a symmetric matrix. It sees only a function."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from rkmflow.runtime.progress import progress

Product = Callable[[np.ndarray], np.ndarray]

NEAREST_POLE = 1e-2
"""A guide's eigenvalue is taken to be at least this share of a shift away from it."""
LEAST_GAIN = 4
"""A guide is dropped once two steps cut the residual by less than this factor."""


class Guide(NamedTuple):
    """An approximation U diag(values) U' of the matrix, given by its products with U and with U'."""

    values: np.ndarray
    forward: Product
    backward: Product

    def corrections(self, residuals: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(I - approximation / shift)^-1 residual, for each column, kept clear of the poles."""
        gaps = shifts - self.values[:, None]
        gaps = np.copysign(np.maximum(np.abs(gaps), NEAREST_POLE * shifts), gaps)
        return residuals + self.forward(self.backward(residuals) * (shifts / gaps - 1))


def relative_residuals(
    values: np.ndarray, vectors: np.ndarray, products: np.ndarray, floor: float
) -> np.ndarray:
    """|A u - lambda u| over lambda, or over ``floor`` where rounding allows no better."""
    scale = np.maximum(values, floor)
    return np.linalg.norm(products - vectors * values, axis=0) / scale


def _orthonormal(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The directions in ``vectors`` that the basis lacks. The second pass mends the first one's rounding."""
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=0), np.finfo(float).tiny)
    for smallest in (1e-14, 1e-2):
        vectors = vectors - basis @ (basis.T @ vectors)
        lengths, directions = np.linalg.eigh(vectors.T @ vectors)
        kept = lengths > smallest
        vectors = vectors @ (directions[:, kept] / np.sqrt(lengths[kept]))
    return vectors


class Ritz(NamedTuple):
    """A block of approximate eigenpairs, their products, and the worst residual after each step."""

    values: np.ndarray
    vectors: np.ndarray
    products: np.ndarray
    history: list[float]


def first_block(n: int, block: int, tol: float, seed: int, guide: Guide | None) -> np.ndarray:
    """Vectors to start from."""
    start = np.random.default_rng(seed).normal(size=(n, block)) / np.sqrt(n)
    if guide is not None:
        known = min(block, len(guide.values))
        # Enough noise stays that an eigenvector which the guide has missed shows in the residuals.
        start[:, :known] *= min(30 * tol * np.sqrt(n), 1)
        start[:, :known] += guide.forward(np.eye(len(guide.values), known))
    return start


def davidson(
    multiply: Product,
    start: np.ndarray,
    count: int,
    width: int,
    tol: float,
    floor: float,
    max_iter: int,
    guide: Guide | None = None,
) -> Ritz:
    """Improve the ``start`` vectors until the leading ``count`` have :func:`relative_residuals` of ``tol``.

    Each step multiplies at most one block, and the basis holds at most ``width`` vectors. Residuals come
    from stored products, not from a recurrence. Rows that ``multiply`` adds below the matrix's own are
    carried along in the products. With no guide, this is block Lanczos with thick restarts.
    """
    n, block = start.shape
    basis = np.empty((n, width), order="F")
    size = 0
    new = _orthonormal(start, basis[:, :0])
    history = list[float]()
    projected = np.zeros((width, width))
    images = np.empty((0, 0))
    for _ in progress("eigenvectors", iter(range(max_iter))):
        added = slice(size, size + new.shape[1])
        size = size + new.shape[1]
        product = multiply(new)
        if not history:  # the first product shows how many rows are carried along
            images = np.empty((len(product), width), order="F")
        basis[:, added] = new
        images[:, added] = product
        projected[:size, added] = basis[:, :size].T @ product[:n]
        values, mixtures = linalg.eigh(projected[:size, :size], lower=False, driver="evd")
        values = values[::-1]
        mixtures = np.ascontiguousarray(mixtures[:, ::-1])
        vectors = basis[:, :size] @ mixtures[:, :block]
        products = images[:, :size] @ mixtures[:, :block]
        errors = relative_residuals(values[:block], vectors, products[:n], floor)
        history.append(float(errors[:count].max()))
        if history[-1] <= tol:
            break
        if size + block > width:  # restart from the leading Ritz vectors
            kept = max(block, width // 2)
            basis[:, :kept] = basis[:, :size] @ mixtures[:, :kept]
            images[:, :kept] = images[:, :size] @ mixtures[:, :kept]
            projected[:kept, :kept] = np.diag(values[:kept])
            size = kept
        unsettled = np.flatnonzero(errors > tol)
        residuals = products[:n, unsettled] - vectors[:, unsettled] * values[unsettled]
        # A guide that has stopped helping is far from the matrix, and Lanczos does better without it.
        if len(history) > 3 and history[-1] > history[-3] / LEAST_GAIN:
            guide = None
        if guide is not None:
            residuals = guide.corrections(residuals, np.maximum(values[unsettled], floor))
        if not (new := _orthonormal(residuals, basis[:, :size])).shape[1]:
            break
    return Ritz(values[:block], vectors, products, history)
