"""What a model asks to have solved, and what it gets back."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np


def _row_numbers(rows: np.ndarray | None) -> np.ndarray | None:
    if rows is None:
        return None
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows


@dataclass
class BorderedSystem:
    """``(K + rho W^-1) alpha + beta 1 = targets`` with ``1'alpha = total``, over some training rows.

    Each of the k columns of ``targets`` gives one function, ``k(x)'alpha + beta``. The columns are solved
    together, at little more than the cost of one.

    Parameters
    ----------
    targets : array of shape (rows,) or (rows, k)
        The right-hand sides.
    rho : float
        The regularisation.
    total : float or array of shape (k,), default=0
        What each column of alpha adds up to.
    rows : array of row numbers or mask, default=None
        The training rows that the system is on; all by default.

    Examples
    --------
    >>> system = BorderedSystem([1, -1], rho=0.5, rows=np.array([True, False, True]))
    >>> system.width, system.rows.tolist()
    (1, [0, 2])
    """

    targets: np.ndarray
    rho: float
    total: float | np.ndarray = 0.0
    rows: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.targets = np.asarray(self.targets, dtype=np.float64).reshape(len(self.targets), -1)
        self.total = self.totals
        self.rows = _row_numbers(self.rows)

    @property
    def totals(self) -> np.ndarray:
        """``total``, with one number for each column."""
        return np.zeros(self.width) + self.total

    @property
    def width(self) -> int:
        return self.targets.shape[1]


@dataclass
class KernelSum:
    """The functions ``k(x)'coefficients`` over some training rows, with nothing to solve.

    Parameters
    ----------
    coefficients : array of shape (rows,) or (rows, k)
        One column for each function.
    rows : array of row numbers or mask, default=None
        The training rows that the sum is over; all by default.

    Examples
    --------
    >>> KernelSum(np.full(4, 0.25), rows=np.arange(4)).width  # the mean similarity to four rows
    1
    """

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
    """How a solve went.

    Attributes
    ----------
    solver : str
        "direct", "cg" or "nystrom".
    iterations : int
        The steps of conjugate gradients.
    residual : float
        The true residual of the worst column, relative to its targets.
    converged : bool
        Whether the decision values are as exact as ``tol`` asks, or as float64 allows.
    rank : int
        That of the preconditioner, or the number of Nystrom centres.
    history : list of float
        The residual after each iteration, as CG's recurrence estimates it.
    """

    solver: str
    iterations: int
    residual: float
    converged: bool
    rank: int = 0
    history: list[float] = field(default_factory=list)

    record: ClassVar[tuple[str, ...]] = ()


class Solution:
    """A solved :class:`BorderedSystem`.

    Attributes
    ----------
    alpha : ndarray of shape (rows, k)
    beta : ndarray of shape (k,)
    report : SolveReport
    """

    def __init__(self, coefficients: np.ndarray, beta: np.ndarray, report: SolveReport) -> None:
        self.coefficients = coefficients
        self.beta = beta
        self.report = report

    @property
    def alpha(self) -> np.ndarray:
        return self.coefficients


Part = BorderedSystem | KernelSum


def rows_key(part: Part) -> bytes | None:
    """Equal for parts that are on the same rows."""
    return None if part.rows is None else part.rows.tobytes()
