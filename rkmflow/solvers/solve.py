"""The choice of solver, and what the user hears when it fails."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rkmflow.operator.base import Operator
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.runtime.budget import MATRICES
from rkmflow.solvers.exact import solve_cg, solve_direct
from rkmflow.solvers.nystrom import solve_nystrom
from rkmflow.solvers.system import BorderedSystem, Solution

DIRECT_ROWS = 1500
"""Up to here a factorisation beats CG."""
RESCUE_ROWS = 8000
"""Up to here ``auto`` falls back on a factorisation if CG fails."""


def _direct_bytes(n: int) -> float:
    return 16 * n**2 / MATRICES  # the matrix and its factor


@dataclass(frozen=True)
class Solver:
    method: str = "auto"
    tol: float = 1e-6
    max_iter: int = 1000
    seed: int = 0

    def is_direct(self, operator: KernelOperator, n: int) -> bool:
        """Whether a system on ``n`` of the operator's rows is factorised."""
        budget = operator.workspace.budget
        if self.method == "direct":
            budget.require(_direct_bytes(n), f"solver=direct on {n:,} rows", "use solver=cg")
            return True
        return self.method == "auto" and n <= DIRECT_ROWS and _direct_bytes(n) <= budget.total

    def solve(self, operator: Operator, system: BorderedSystem, weights: np.ndarray) -> Solution:
        """``operator`` and ``weights`` are those of the system's own rows."""
        if isinstance(operator, NystromOperator):
            solution = solve_nystrom(operator, system, weights, self.tol, self.max_iter, self.seed)
        elif not isinstance(operator, KernelOperator) or self.is_direct(operator, operator.n):
            solution = solve_direct(operator, system, weights, self.tol)
        else:
            solution = solve_cg(operator, system, weights, self.tol, self.max_iter, self.seed)
            small = operator.n <= RESCUE_ROWS and _direct_bytes(operator.n) <= operator.workspace.budget.total
            if not solution.report.converged and self.method == "auto" and small:
                solution = solve_direct(operator, system, weights, self.tol)
        if not (report := solution.report).converged:
            warnings.warn(
                f"The {report.solver} solver stopped after {report.iterations} iterations at a residual of "
                f"{report.residual:.1e}, above tol={self.tol:g}, so predictions may be inexact. "
                f"Raise eta * lam (now {system.rho:g}), max_iter or memory, or scale the views.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return solution
