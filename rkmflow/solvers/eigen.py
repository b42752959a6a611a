"""The leading solutions of M K M' h = lambda D h, from products with K alone."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from rkmflow.errors import InputError
from rkmflow.operator.base import Features, Operator
from rkmflow.operator.features import pivoted_cholesky, whitener_of
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.budget import MATRICES
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.solvers.davidson import Guide, Ritz, davidson, first_block, relative_residuals
from rkmflow.solvers.system import SolveReport

DIRECT_ROWS = 400
DIRECT_ROWS_PER_VECTOR = 24
"""Up to the larger of these, "auto" decomposes the dense matrix."""
ROWS_PER_RANK = 40
"""At this rank the guide costs less than one product."""
FEWEST_ROWS_PER_RANK = 10
GUIDE_RANKS = (256, 1024)
"""The least and most rank of the approximation that starts and preconditions the iteration."""
FLOAT32_WORK = 1e8
"""Nanoseconds per product from which the first steps are taken in single precision."""
FLOAT32_TOL = 5e-7
MOST_FLOAT32_STEPS = 30
NEGLIGIBLE = 1e-12
"""An eigenvalue below this share of the largest possible is rounding, and its scores are zero."""


@dataclass
class Eigenproblem:
    """The ``count`` leading solutions of ``M K M' h = lambda D h``, where ``D = diag(degrees)``.

    ``M = I - 1 1' D^-1 / (1' D^-1 1)`` removes a weighted mean. Solution h gives every row x the
    score ``(k(x)' M' h + bias) / sqrt(lambda)``, its coordinate along a unit direction in feature space.

    Parameters
    ----------
    count : int
        The number of solutions.
    degrees : ndarray of shape (n,), default=None
        Positive numbers. By default they are all 1, which is kernel PCA.
    centred : bool, default=True
        If False, M is the identity.

    Examples
    --------
    >>> Eigenproblem(2, degrees=np.array([1.0, 3.0])).mean_weights(2)
    array([0.75, 0.25])
    """

    count: int
    degrees: np.ndarray | None = None
    centred: bool = True

    def inverse_degrees(self, n: int) -> np.ndarray:
        if self.degrees is None:
            return np.ones(n)
        if np.shape(self.degrees) != (n,) or not np.all(self.degrees > 0):
            raise InputError(
                "This model needs every row's kernel values to have a positive sum. "
                "Choose a kernel with no negative values, such as rbf, or a wider one."
            )
        return 1 / self.degrees

    def mean_weights(self, n: int) -> np.ndarray:
        """The w of M = I - 1 w'."""
        inverse = self.inverse_degrees(n)
        return inverse / inverse.sum() * self.centred


class Eigenpairs(NamedTuple):
    """Row x has the scores ``k(x)' coefficients + bias``, and ``scores`` are the training rows' own."""

    values: np.ndarray
    trace: float
    """The sum of all n eigenvalues."""
    coefficients: np.ndarray
    bias: np.ndarray
    scores: np.ndarray
    report: SolveReport


class _Symmetric:
    """The problem as A u = lambda u, with A = S K S', S = D^-1/2 M and h = D^-1/2 u."""

    def __init__(self, kernel: Operator, problem: Eigenproblem) -> None:
        self.kernel = kernel
        self.mean = problem.mean_weights(kernel.n)
        self.roots = np.sqrt(problem.inverse_degrees(kernel.n))[:, None]
        self.grand_mean: float | None = None
        """w'Kw, which the first product finds along the way."""

    def forward(self, vectors: np.ndarray) -> np.ndarray:
        """S vectors"""
        return self.roots * (vectors - self.mean @ vectors)

    def backward(self, vectors: np.ndarray) -> np.ndarray:
        """S' vectors"""
        scaled = self.roots * vectors
        return scaled - np.outer(self.mean, scaled.sum(axis=0))

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        """A vectors, and as one more row the mean that M removed, which is the scores' bias."""
        vectors = self.backward(vectors)
        if self.grand_mean is None:
            both = self.kernel @ np.column_stack([vectors, self.mean])
            products = both[:, :-1]
            self.grand_mean = float(self.mean @ both[:, -1])
        else:
            products = self.kernel @ vectors
        return np.vstack([self.forward(products), -self.mean @ products])

    def dense(self) -> np.ndarray:
        kernel = self.kernel.dense()
        means = kernel @ self.mean
        matrix = kernel - means
        matrix -= (means - self.mean @ means)[:, None]
        matrix *= self.roots
        matrix *= self.roots.T
        return matrix

    def guide(self, phi: Features, count: int) -> Guide | None:
        """The leading eigenvectors of B B', B = S Phi, from those of the small matrix B'B."""
        inverse = self.roots[:, 0] ** 2
        mean, total = phi.backward(np.column_stack([self.mean, inverse])).T
        # Phi' M' D^-1 M Phi, where D^-1 1 is a multiple of w
        values, vectors = _leading(phi.gram(inverse) - np.outer(total, mean), min(count, phi.rank))
        kept = values > NEGLIGIBLE * max(values[0], 0)
        if not kept.any():
            return None
        whitened = vectors[:, kept] / np.sqrt(values[kept])
        return Guide(
            values[kept],
            lambda weights: self.forward(phi.forward(whitened @ weights)),
            lambda vectors: whitened.T @ phi.backward(self.backward(vectors)),
        )


def _leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues, falling, and their eigenvectors."""
    n = len(matrix)
    values, vectors = linalg.eigh(matrix, subset_by_index=(n - count, n - 1))
    if len(values) < count:  # LAPACK's search for some eigenvalues can miss ones that are equal
        values, vectors = linalg.eigh(matrix, driver="evd")
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _sampled_features(kernel: Operator, rank: int, seed: int) -> Features | None:
    """Nystrom features on the most independent rows of a sample."""
    sample = sample_rows(kernel.n, 2 * rank, seed)
    square = kernel.subset(sample).dense()
    chosen, factor = pivoted_cholesky(square, 1e-9 * square.diagonal().max())
    if not len(chosen):
        return None
    return kernel.features(sample[chosen[:rank]], whitener_of(factor[:rank, :rank]), np.ones(kernel.n))


@dataclass(frozen=True)
class Eigensolver:
    """An eigensolver's settings. ``method`` is "direct", "auto", or anything else to iterate."""

    method: str = "auto"
    tol: float = 1e-6
    max_iter: int = 1000
    seed: int = 0

    def solve(self, kernel: Operator, problem: Eigenproblem, phi: Features | None = None) -> Eigenpairs:
        """The problem's leading solutions. ``phi``, if it is known, has K = Phi Phi'."""
        n = kernel.n
        count = problem.count
        symmetric = _Symmetric(kernel, problem)
        if not 1 <= count <= n:
            raise InputError(f"{n} sample(s) cannot give {count} eigenvectors. Ask for fewer.")
        inverse = problem.inverse_degrees(n)
        largest = float(kernel.diagonal() @ inverse)  # no eigenvalue is larger
        if not np.isfinite(largest):
            raise InputError("The kernel values overflow. Scale the views, or change sigma.")
        floor = max(NEGLIGIBLE * largest / self.tol, np.finfo(float).tiny)
        if direct := self._is_direct(kernel, count):
            values, vectors = _leading(symmetric.dense(), count)
            ritz = Ritz(values, vectors, symmetric.multiply(vectors), [])
        else:
            ritz = self._iterate(symmetric, problem, floor, phi)
        values = ritz.values[:count]
        vectors = ritz.vectors[:, :count]
        products = ritz.products[:, :count]
        residual = float(relative_residuals(values, vectors, products[:n], floor).max())
        name = "direct" if direct else "davidson"
        rank = phi.rank if phi else 0
        report = SolveReport(name, len(ritz.history), residual, residual <= self.tol, rank, ritz.history)

        nonzero = values > NEGLIGIBLE * largest
        scores = products[:n] / symmetric.roots
        scales = np.divide(1, np.sqrt(np.abs(values)), out=np.zeros(count), where=nonzero)
        scales *= np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(count)])  # the largest is positive
        trace = largest - inverse.sum() * (symmetric.grand_mean or 0)
        coefficients = symmetric.backward(vectors) * scales
        return Eigenpairs(
            values * nonzero, trace, coefficients, products[n] * scales, scores * scales, report
        )

    def _is_direct(self, kernel: Operator, count: int) -> bool:
        needed = 24 * kernel.n**2 / MATRICES
        if self.method == "direct":
            kernel.budget.require(needed, f"A direct decomposition of {kernel.n:,} rows", "use solver=auto")
            return True
        is_small = kernel.n <= max(DIRECT_ROWS, DIRECT_ROWS_PER_VECTOR * count)
        return self.method == "auto" and is_small and needed <= kernel.budget.total

    @one_blas_thread()  # between its calls, a threaded BLAS keeps the tasks' cores busy with waiting
    def _iterate(self, exact: _Symmetric, problem: Eigenproblem, floor: float, phi: Features | None) -> Ritz:
        kernel = exact.kernel
        count = problem.count
        n = kernel.n
        budget = kernel.budget
        block = min(n, count + max(2, count // 5))  # the spare vectors keep close eigenvalues apart
        what = f"Finding {count} eigenvectors of {n:,} rows"
        budget.require(8 * n * 6 * count / MATRICES, what)
        wanted_rank = max(int(np.clip(n // ROWS_PER_RANK, *GUIDE_RANKS)), 2 * block)
        rank = budget.largest(wanted_rank, lambda r: 200 * r**2)
        features = phi
        if phi is None and n >= FEWEST_ROWS_PER_RANK * rank:
            features = _sampled_features(kernel, rank, self.seed)
        guide = None if features is None else exact.guide(features, rank)
        if phi is not None and guide is not None and len(guide.values) >= count:
            # This guide is the matrix itself, so one product will do unless rounding has spoilt it.
            values = guide.values[:count]
            vectors = guide.forward(np.eye(len(guide.values), count))
            products = exact.multiply(vectors)
            if (worst := relative_residuals(values, vectors, products[:n], floor).max()) <= self.tol:
                return Ritz(values, vectors, products, [float(worst)])
        # The basis and its products, their copies at a restart, and a few blocks of residuals.
        budget.require(8 * n * 14 * block / MATRICES, what)
        width = min(max(8 * block, 48), int(budget.matrices / (24 * n)) - block)
        start = first_block(n, block, self.tol, self.seed, guide)
        history = list[float]()
        improve = partial(davidson, count=count, width=width, guide=guide)
        rounded = kernel.in_float32() if kernel.products_cost(1, block) > FLOAT32_WORK else None
        if rounded is not None and guide is not None and self.max_iter > 1:
            rounded.cache(6, block)
            _, start, _, history = improve(
                _Symmetric(rounded, problem).multiply,
                start,
                tol=max(self.tol / 2, FLOAT32_TOL),
                floor=max(floor, guide.values[0] / 4),  # rounding is in proportion to the largest eigenvalue
                max_iter=min(self.max_iter - 1, MOST_FLOAT32_STEPS),
            )
            rounded.release()
        kernel.cache(2 if history else 8, block)
        ritz = improve(
            exact.multiply, start, tol=self.tol, floor=floor, max_iter=self.max_iter - len(history)
        )
        return ritz._replace(history=history + ritz.history)
