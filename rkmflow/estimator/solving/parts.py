"""Solving the parts that a model states, until its decision values are exact.

A decision may be a small difference of large parts, as TMvRKM's is. A residual that is small beside a
system's targets then says little. So the systems' errors are carried through the model's margins and
compared with the margins' spread, and the systems are taken further if they fall short.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rkmflow.estimator.solving.expansion import Expansion
from rkmflow.estimator.solving.problem import Problem
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.expansion import Support, queries_at_once
from rkmflow.operator.nystrom import NystromOperator, covering_sample
from rkmflow.operator.on_rows import RowOperator
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers.solve import Attempt
from rkmflow.solvers.system import BorderedSystem, Part, rows_key

PROBED_ROWS = 96
PROBED_VALUES = 2_000_000
"""The margins' spread is measured on this many training rows, or fewer if they have so many values."""
REFINEMENTS = 6
OVERSHOOT = 3
"""A refinement aims this many times below the error that is allowed, so that one is usually enough."""
NEGLIGIBLE = 1e-3
"""A column whose goal is under this share of the largest is not refined that far."""
ERROR_DRAWS = 3
ROUNDING = 1e-14
SWAMPED = 0.02
"""Decision values with a larger relative error than this are not reported as converged."""


class Solving:
    """The solving of one model's parts, of which :meth:`run` gives the fitted function.

    ``rows`` are the problem's, and ``margins`` takes the functions' values side by side.
    """

    def __init__(
        self,
        problem: Problem,
        parts: Sequence[Part],
        margins: Callable[[np.ndarray], np.ndarray],
        rows: RowStore,
        kernel: SummedKernel,
        workspace: Workspace,
    ) -> None:
        self.problem = problem
        self.parts = parts
        self.margins = margins
        self.rows = rows
        self.kernel = kernel
        self.workspace = workspace
        self.starts = np.cumsum([0, *(part.width for part in parts)])
        self.at_once = queries_at_once(self.starts[-1], workspace.budget)
        self.attempts: dict[int, Attempt] = {}
        self._sums: dict[int, np.ndarray] = {}
        self._members: dict[RowStore, list[int]] = {}
        self._expansion: Expansion | None = None

    def run(self) -> Expansion:
        """Solve, refine, and free the solvers' memory."""
        self._solve_each()
        if self.attempts:
            self._refine()
        for attempt in self.attempts.values():
            attempt.warn_if_failed()
            attempt.release()
        return self.expansion()

    def _solve_each(self) -> None:
        """Solve every system once. Parts on the same rows share an operator and a support."""
        problem, budget = self.problem, self.workspace.budget
        groups: dict[bytes | None, list[int]] = {}
        for p, part in enumerate(self.parts):
            groups.setdefault(rows_key(part), []).append(p)
            if isinstance(part, BorderedSystem) and not isinstance(problem.kernel, NystromOperator):
                problem.solver.is_direct(problem.kernel, len(part.targets))  # refuses before any is solved
        if None not in groups:
            problem.kernel.release()
        room = budget.room
        alone = len(self.parts) == 1
        for members in groups.values():
            rows = self.parts[members[0]].rows
            own = problem.subset(rows)
            operator = own.kernel
            for p in members:
                if isinstance(part := self.parts[p], BorderedSystem):
                    attempt = self.attempts[p] = Attempt(own.solver, operator, part, own.weights, alone)
                    # A preconditioner stays for the refinement, if that leaves room for the next system.
                    if not alone and (attempt.holds_matrix or budget.room < 0.8 * room):
                        attempt.release()
                elif isinstance(operator, RowOperator):
                    self._sums[p] = operator.on_support(part.coefficients)
                else:
                    self._sums[p] = part.coefficients
            if isinstance(operator, RowOperator):
                support = operator.support
            else:
                support = self.rows if rows is None else self.rows.subset(rows, self.workspace)
            self._members.setdefault(support, []).extend(members)

    def expansion(self) -> Expansion:
        """The function that the present solutions give."""
        if self._expansion is None:
            biases, supports = np.zeros(self.starts[-1]), []
            for p, attempt in self.attempts.items():
                biases[self.starts[p] : self.starts[p + 1]] = attempt.solution.beta
            for rows, members in self._members.items():
                blocks = [
                    self._sums[p] if p in self._sums else self.attempts[p].solution.coefficients
                    for p in members
                ]
                columns = np.concatenate([np.arange(self.starts[p], self.starts[p + 1]) for p in members])
                supports.append(Support(rows, blocks[0] if len(blocks) == 1 else np.hstack(blocks), columns))
            self._expansion = Expansion(self.kernel, supports, biases, self.margins)
        return self._expansion

    def _probed_margins(self) -> np.ndarray:
        """The margins at some training rows."""
        problem, attempt = self.problem, next(iter(self.attempts.values()))
        count = int(np.clip(min(PROBED_VALUES // self.starts[-1], self.at_once), 2, PROBED_ROWS))
        strata = problem.target.strata
        rows = covering_sample(strata if strata.max() < count else np.zeros_like(strata), count, problem.seed)
        if (
            len(self.parts) == 1
            and attempt.operator is problem.kernel
            and not isinstance(problem.kernel, NystromOperator)
        ):
            # The system itself says what its fitted values are.
            slack = attempt.system.rho * attempt.solution.alpha[rows] / problem.weights[rows, None]
            return self._as_columns(attempt.system.targets[rows] - slack)
        blocks = self.expansion().margin_blocks(RowStore.of(self.rows.take(rows)), self.workspace)
        return np.concatenate(list(blocks)).reshape(len(rows), -1)

    def _as_columns(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.margins(values)).reshape(len(values), -1)

    def _margin_errors(self) -> np.ndarray:
        """The systems' errors, carried through the affine margins with random signs."""
        errors = np.zeros((1, self.starts[-1]))
        for p, attempt in self.attempts.items():
            errors[0, self.starts[p] : self.starts[p + 1]] = attempt.error
        unit = errors.max() or 1.0
        offset = self._as_columns(np.zeros_like(errors))
        random = np.random.default_rng(0)
        squares = np.zeros(offset.shape[1])
        for _ in range(ERROR_DRAWS):
            # Sizes vary too, so that two equal errors never cancel exactly.
            draw = random.uniform(0.5, 1.5, errors.shape) * random.choice([-1.0, 1.0], errors.shape)
            squares += (self._as_columns(draw * errors / unit) - offset)[0] ** 2
        return unit * np.sqrt(squares / ERROR_DRAWS)

    def _rounding(self) -> float:
        """The spread below which the margins are constant. A difference of several parts has none."""
        if len(self.parts) > 1:
            return 0.0
        return ROUNDING * np.abs(self.attempts[0].system.targets).max()

    def _refine(self) -> None:
        """Take the systems further until the margins' error is small beside their spread."""
        attempts = self.attempts.values()
        allowed = self.problem.solver.tol * max(attempt.allowance for attempt in attempts)
        for turn in range(REFINEMENTS + 1):
            margins, errors = self._probed_margins(), self._margin_errors()
            if not np.isfinite(margins).all() or np.ptp(margins, axis=0).max() <= self._rounding():
                return  # a constant has nothing to be measured against
            shortfall = _worst_ratio(errors, margins.std(axis=0)) / allowed
            if shortfall <= 1 or turn == REFINEMENTS:
                break
            # Where the errors swamp the margins, their spread is mostly error, and the next turn shows it.
            goals = [
                np.maximum(attempt.error / (OVERSHOOT * shortfall), np.finfo(float).tiny)
                for attempt in attempts
            ]
            largest = max(goal.max() for goal in goals)
            too_loose = [
                (attempt, np.maximum(goal, largest * NEGLIGIBLE))
                for attempt, goal in zip(attempts, goals, strict=True)
                if attempt.can_improve and attempt.error.max() > largest * NEGLIGIBLE
            ]
            if not too_loose:
                break
            self._expansion = None
            for attempt, goal in too_loose:
                attempt.tighten(goal)
        error = _worst_ratio(errors, np.sqrt(np.mean(margins**2, axis=0)))
        if error > max(SWAMPED, allowed) and all(a.solution.report.converged for a in attempts):
            self._report_swamped(error)

    def _report_swamped(self, error: float) -> None:
        for attempt in self.attempts.values():
            attempt.mark_inexact()
        warnings.warn(
            "The decision values are a small difference of terms so large that float64's rounding is about "
            f"{min(error, 1):.0%} of it. Raise eta * lam (now {attempt.system.rho:g}), or scale the views.",
            ConvergenceWarning,
            stacklevel=2,
        )


def _worst_ratio(errors: np.ndarray, sizes: np.ndarray) -> float:
    """The largest error of any margin, relative to that margin's size."""
    # On so few rows, one margin among many may be flat by chance.
    return float((errors / np.maximum(sizes, 0.03 * np.sqrt(np.mean(sizes**2)))).max())


def alpha_by_row(n: int, solved: Sequence[tuple[np.ndarray | None, np.ndarray]]) -> np.ndarray:
    """From each system's rows and alpha. Systems on different rows share columns; others adjoin."""
    places = [slice(None) if rows is None else rows for rows, _ in solved]
    uses = np.zeros(n, int)
    for own in places:
        uses[own] += 1
    widths = np.array([alpha.shape[1] for _, alpha in solved], int)
    starts = (np.cumsum(widths) - widths) * (uses.max() > 1)
    table = np.zeros((n, max(starts + widths, default=0)))
    for own, (_, alpha), start in zip(places, solved, starts, strict=True):
        table[own, start : start + alpha.shape[1]] = alpha
    return table
