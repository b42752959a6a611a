"""The choice of solver, solutions that can be made more exact, and what the user hears of a failure."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rkmflow.advice import setting
from rkmflow.operator.base import DenseOperator, Operator
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.runtime.budget import MATRICES
from rkmflow.solvers.cg import Iterate, LinearSystem, conjugate_gradients
from rkmflow.solvers.checkpoint import Checkpoint
from rkmflow.solvers.exact import Factorised, Preconditioned
from rkmflow.solvers.nystrom import Reduced
from rkmflow.solvers.strategy import Options
from rkmflow.solvers.system import BorderedSystem, Solution, SolveReport

DIRECT_ROWS = 1500
"""Up to here a factorisation beats CG."""
RESCUE_ROWS = 8000
"""Up to here ``auto`` falls back on a factorisation if CG fails."""


def _direct_bytes(n: int) -> float:
    return 16 * n**2 / MATRICES  # the matrix and its factor


@dataclass(frozen=True)
class Solver:
    """A model's solver settings."""

    method: str = "auto"
    tol: float = 1e-6
    max_iter: int = 1000
    seed: int = 0

    def is_direct(self, operator: Operator, n: int) -> bool:
        """Whether a system on ``n`` of the operator's rows is factorised, however easy it is."""
        if isinstance(operator, DenseOperator):
            return self.method != "cg"
        if operator.on_card and n > DIRECT_ROWS:  # the card's factor is one of its preconditioners
            return False
        if self.method == "direct":
            what = f"{setting('solver', 'direct')} on {n:,} rows"
            operator.budget.require(_direct_bytes(n), what, f"use {setting('solver', 'cg')}")
            return True
        return self.method == "auto" and n <= DIRECT_ROWS and _direct_bytes(n) <= operator.budget.total

    def options(self, alone: bool, again: bool = False) -> Options:
        return Options(
            may_factorise=self.method == "auto",
            must_factorise=self.method == "direct",
            stands_alone=alone,
            is_solved_again=again,
        )

    def solve(self, operator: Operator, system: BorderedSystem, weights: np.ndarray) -> Solution:
        """``operator`` and ``weights`` are those of the system's own rows."""
        attempt = Attempt(self, operator, system, weights)
        attempt.warn_if_failed()
        return attempt.solution


class Attempt:
    """A system solved to ``tol`` relative to its targets, which can be taken further. Making one solves it.

    ``alone`` and ``again`` are the ``stands_alone`` and ``is_solved_again`` of :class:`Options`.
    """

    solution: Solution
    allowance: float
    """The error that the decision values may have, as a multiple of ``tol``."""

    def __init__(
        self,
        solver: Solver,
        operator: Operator,
        system: BorderedSystem,
        weights: np.ndarray,
        alone: bool = False,
        again: bool = False,
    ) -> None:
        self.solver = solver
        self.operator = operator
        self.system = system
        self.weights = weights
        self._options = solver.options(alone, again)
        self._form: LinearSystem | None = None
        form = self._formed()
        self._checkpoint = None if isinstance(form, Factorised) else self._checkpoint_for(form)
        self._iterate = Iterate(self._checkpoint.load() if self._checkpoint else form.start())
        self._advance(form.first_goal(solver.tol))

    @property
    def error(self) -> np.ndarray:
        """Per column, the root mean square error of the function's values, or a little more."""
        return self._iterate.error

    @property
    def can_improve(self) -> bool:
        return self._iterate.converged and not self._iterate.at_floor

    @property
    def holds_matrix(self) -> bool:
        """Whether it holds memory that the budget does not count, and that is too large to be left."""
        return self._form is not None and self._form.own_bytes > self.operator.budget.matrices / 16

    def mark_inexact(self) -> None:
        """Record that the model's decision values are not exact, though this system is."""
        self.solution.report.converged = False

    def tighten(self, goal: np.ndarray) -> None:
        """Go on until each column's error is at most its goal."""
        if self.can_improve and (self.error > goal).any():
            self._advance(goal)

    def fitted(self) -> np.ndarray:
        """``K alpha + beta`` at the system's own rows, of shape (rows, k). Not after :meth:`release`."""
        return self._formed().fitted(self._iterate)

    def solve_again(self, system: BorderedSystem, weights: np.ndarray, tol: float | None = None) -> None:
        """Solve for other targets, weights or rho on the same rows, starting from the present solution.

        Cached tiles and low-rank features are reused, and so is the whole preconditioner if the weights have
        moved little. ``tol`` replaces the solver's: the first steps of Newton's method need few digits.
        """
        reusable = self._form is not None
        self.system = system
        self.weights = weights
        self.solver = replace(self.solver, tol=tol or self.solver.tol)
        form = self._formed()
        if reusable:
            self._iterate = form.restate(system, weights, self._iterate, self.solver.tol)
        else:
            self._iterate = Iterate(self._iterate.x.copy())
        self._checkpoint = None if isinstance(form, Factorised) else self._checkpoint_for(form)
        self._advance(form.first_goal(self.solver.tol))

    def release(self) -> None:
        """Free the preconditioner and the tiles. They are made again if they are needed."""
        self._form = None
        self._iterate.residual = None
        self._iterate.measured = False
        self.operator.release()

    def _formed(self) -> LinearSystem:
        if self._form:
            return self._form
        solver = self.solver
        operator = self.operator
        given = (self.system, self.weights)
        if isinstance(operator, NystromOperator):
            name = "nystrom" if not operator.exact else "cg" if solver.method == "cg" else "direct"
            self._form = Reduced(operator, *given, solver.seed, name)
        elif solver.is_direct(operator, operator.n):
            self._form = Factorised(operator, *given)
        else:
            self._form = Preconditioned(operator, *given, solver.tol, solver.seed, self._options)
        return self._form

    def _checkpoint_for(self, form: LinearSystem) -> Checkpoint:
        system = self.system
        signs = self.system.targets > 0
        return Checkpoint(
            form.rhs.shape, system.rho, system.rows, self.operator.fingerprint, self.weights, signs
        )

    def _advance(self, goal: np.ndarray) -> None:
        form = self._formed()
        iterate = self._iterate
        solver = self.solver
        if self._checkpoint:
            conjugate_gradients(form, iterate, goal, solver.max_iter, self._checkpoint.step)
            self._checkpoint.step(iterate.x, last=True)
        else:
            conjugate_gradients(form, iterate, goal, len(iterate.history) + 50)
        residual = float((iterate.error / form.scale).max())
        steps = len(iterate.history)
        report = SolveReport(form.name, steps, residual, iterate.converged, form.rank, iterate.history)
        self.solution = form.solution(iterate, report)
        self.allowance = form.allowance
        if not iterate.converged and isinstance(form, Preconditioned) and self._can_factorise():
            del form
            self.release()
            self.solver = replace(solver, method="direct")
            self._checkpoint = None
            self._iterate = Iterate(self._formed().start())
            self._advance(goal)

    def _can_factorise(self) -> bool:
        n = self.operator.n
        small = n <= RESCUE_ROWS and _direct_bytes(n) <= self.operator.budget.total
        return small and not self.operator.on_card and self.solver.method == "auto"

    def warn_if_failed(self) -> None:
        report = self.solution.report
        if not self._iterate.converged:
            warnings.warn(
                f"The {report.solver} solver stopped after {report.iterations} iterations at a residual of "
                f"{report.residual:.1e}, short of what tol={self.solver.tol:g} asks of the decision values, "
                f"so predictions may be inexact. Raise eta * lam (now {self.system.rho:g}), max_iter or "
                "memory, or scale the views.",
                ConvergenceWarning,
                stacklevel=3,
            )
