"""The inverse of a batch's covariance, which is most of the learning's arithmetic."""

import numpy as np

from rkmflow.kernels.metrics import squared_norms
from rkmflow.runtime.lapack import call_blas, call_lapack, mirror_upper, routine_for, upper_triangle

UNSPLIT_ROWS = 160
"""A triangle of more rows is inverted by halves, since products are quicker than LAPACK's routine."""


class Inverse:
    """Q = (matrix + diag(ridge))^-1, held as the upper triangle V of Q = V V'.

    V alone gives the diagonal and products, for two thirds of the work of the whole Q.
    """

    def __init__(self, matrix: np.ndarray, ridge: np.ndarray) -> None:
        n = len(matrix)
        self.root = root = upper_triangle(matrix)
        root.flat[:: n + 1] += ridge
        if not call_lapack(routine_for(root, "potrf"), b"L", n, root, n):
            raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
        self.log_determinant = 2 * float(np.log(root.diagonal(), dtype=np.float64).sum())
        """Of the matrix with its ridge."""
        _invert_triangle(root, n)

    def diagonal(self) -> np.ndarray:
        return squared_norms(self.root)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return self.root @ (self.root.T @ vectors.astype(self.root.dtype))

    def upper(self) -> np.ndarray:
        """The upper triangle of Q, which takes the place of V."""
        square, n = self.root, len(self.root)
        del self.root
        call_lapack(routine_for(square, "lauum"), b"L", n, square, n)
        return square

    def whole(self) -> np.ndarray:
        """Q, which takes the place of V."""
        square = self.upper()
        mirror_upper(square)
        return square


def _invert_triangle(triangle: np.ndarray, stride: int) -> None:
    """In place: [[A, B], [0, D]]^-1 = [[A^-1, -A^-1 B D^-1], [0, D^-1]]. LAPACK sees the transposes."""
    n = len(triangle)
    if n <= UNSPLIT_ROWS:
        call_lapack(routine_for(triangle, "trtri"), b"L", b"N", n, triangle, stride)
        return
    half = n // 2
    first, corner, second = triangle[:half, :half], triangle[:half, half:], triangle[half:, half:]
    _invert_triangle(first, stride)
    _invert_triangle(second, stride)
    multiply = routine_for(triangle, "trmm")
    for side, sign, block in ((b"R", 1, first), (b"L", -1, second)):
        factor = np.array(sign, triangle.dtype)
        call_blas(multiply, side, b"L", b"N", b"N", n - half, half, factor, block, stride, corner, stride)
