"""What a model asks to have solved, and what it gets back."""

from dataclasses import dataclass, field

import numpy as np


def _row_numbers(rows: np.ndarray | None) -> np.ndarray | None:
    if rows is None:
        return None
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows


@dataclass
class BorderedSystem:
    """``(K + rho W^-1) alpha + beta 1 = targets`` with ``1'alpha = total``, over some training rows.

    Each of the k columns of ``targets`` gives one function, ``k(x)'alpha + beta``.
    """

    targets: np.ndarray
    """Shape (rows,) or (rows, k)."""
    rho: float
    total: float | np.ndarray = 0.0
    """One number, or one per column."""
    rows: np.ndarray | None = None
    """Row numbers or a mask; all rows by default."""

    def __post_init__(self) -> None:
        self.targets = np.asarray(self.targets, dtype=np.float64).reshape(len(self.targets), -1)
        self.total = np.zeros(self.width) + self.total
        self.rows = _row_numbers(self.rows)

    @property
    def width(self) -> int:
        return self.targets.shape[1]


@dataclass
class KernelSum:
    """The functions ``k(x)'coefficients`` over some training rows, with nothing to solve."""

    coefficients: np.ndarray
    rows: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.coefficients = np.asarray(self.coefficients, dtype=np.float64).reshape(
            len(self.coefficients), -1
        )
        self.rows = _row_numbers(self.rows)

    @property
    def width(self) -> int:
        return self.coefficients.shape[1]


@dataclass
class SolveReport:
    """How a solve went. ``residual`` is the true relative residual of the worst column."""

    solver: str
    iterations: int
    residual: float
    converged: bool
    rank: int = 0
    """Of the preconditioner, or the number of Nystrom centres."""
    history: list[float] = field(default_factory=list)
    """The residual after each iteration, as CG's recurrence estimates it."""


class Solution:
    """``alpha`` has shape (rows, k) and ``beta`` shape (k,)."""

    def __init__(self, coefficients: np.ndarray, beta: np.ndarray, report: SolveReport) -> None:
        self.coefficients, self.beta, self.report = coefficients, beta, report

    @property
    def alpha(self) -> np.ndarray:
        return self.coefficients
