"""A kernel norm plus a weighted squared loss, folded into one matrix."""

import numpy as np
from scipy import linalg

from rkmflow import InputError


class Damped:
    """For Reg = (f'P^-1 f + sum_i s_i f_i^2) / 2, the dual's matrix is

        G = (P^-1 + diag(s))^-1 = P - P S (I + S P S)^-1 S P,    S = diag(sqrt(s))

    The second form needs no inverse of P, and factorises only the rows where s > 0.
    """

    def __init__(self, P: np.ndarray, s: np.ndarray) -> None:
        self.rows = np.flatnonzero(s)
        self.root = np.sqrt(s[self.rows])
        SP = P[self.rows] * self.root[:, None]
        inner = SP[:, self.rows] * self.root
        inner.flat[:: len(inner) + 1] += 1
        try:
            self.factor = linalg.cholesky(inner, lower=True, overwrite_a=True)
        except ValueError:
            raise InputError("The kernel values are too large to factorise. Standardise the views.") from None
        self.half = linalg.solve_triangular(self.factor, SP, lower=True, check_finite=False)
        self.G = self.half.T @ self.half
        np.subtract(P, self.G, out=self.G)

    def coefficients(self, g: np.ndarray) -> np.ndarray:
        """The c for which P c = G g."""
        c = g.copy()
        solved = linalg.solve_triangular(
            self.factor, self.half @ g, lower=True, trans="T", check_finite=False
        )
        c[self.rows] -= self.root * solved
        return c
