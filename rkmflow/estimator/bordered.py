"""Models that state bordered systems and a decision rule. The framework does the rest."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.precomputed import shortened
from rkmflow.estimator.kernel import KernelClassifier, KernelRegressor
from rkmflow.estimator.solving.expansion import ExpandedModel
from rkmflow.estimator.solving.left_out import left_out
from rkmflow.estimator.solving.parts import Solving, alpha_by_row
from rkmflow.estimator.solving.problem import Problem
from rkmflow.estimator.space import Ladder, Space
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.operator.on_rows import RowOperator
from rkmflow.parameters import POSITIVE, Rule, integer, one_of
from rkmflow.solvers.cg import BLOCK_COLUMNS
from rkmflow.solvers.plan import announce
from rkmflow.solvers.solve import DIRECT_ROWS, Solver
from rkmflow.solvers.system import Part


class BorderedModel(ExpandedModel):
    """A subclass writes :meth:`systems` and, unless the first one's value is its own, :meth:`margins`.

    It inherits the solvers, the memory budget, clusters, the fast search and saving.

    Parameters
    ----------
    eta, lam : float, default=1.0
        The regularisation. Their product is ``rho``: the larger, the smoother the model.
    solver : {"auto", "cg", "direct", "nystrom"}, default="auto"
        The first three are exact. "nystrom" is approximate, and takes time linear in the rows.
    tol : float, default=1e-6
        Each system is solved to this residual, relative to its targets, and then further if the error of
        the decision values is over 30 times ``tol`` of their spread.
    max_iter : int, default=1000
        The most steps of conjugate gradients for each system.
    n_centres : int, default=2000
        The rows that "nystrom" builds its approximation from.

    Attributes
    ----------
    converged_ : bool
        Whether the decision values are as exact as ``tol`` asks, or as float64 allows.
    reports_ : list of SolveReport
        Each system's solver, iterations, residual and rank.
    n_iter_ : int
        The iterations of all the systems.
    hidden_features_ : ndarray of shape (n,) or (n, k), or None
        One row for each training row; None after "nystrom".
    """

    eta: float = 1.0
    lam: float = 1.0
    solver: str = "auto"
    tol: float = 1e-6
    max_iter: int = 1000
    n_centres: int = 2000

    record: ClassVar[tuple[str, ...]] = ("reports_", "n_iter_", "converged_", "hidden_features_")
    rules: ClassVar[dict[str, Rule]] = {
        "eta": POSITIVE,
        "lam": POSITIVE,
        "solver": one_of("auto", "cg", "direct", "nystrom"),
        "tol": POSITIVE,
        "max_iter": integer(1),
        "n_centres": integer(1),
    }

    @property
    def rho(self) -> float:
        return self.eta * self.lam

    def systems(self, problem: Problem) -> Iterable[Part]:
        """The systems to solve, and any plain kernel sums that the decision rule needs."""
        raise NotImplementedError

    def hidden_features(self, problem: Problem, alpha: np.ndarray) -> np.ndarray:
        """What to expose as ``hidden_features_``, given the systems' alpha by training row."""
        return alpha

    def system_sizes(self, problem: Problem) -> list[int]:
        """The rows of each system, for the plan that is printed before any is stated."""
        return [len(problem)]

    def arrays_held(self) -> int:
        """How many arrays with a column for each class or target a fit holds at once, for the budget."""
        return 3 if self.solver == "nystrom" else 6

    def rho_decides(self) -> bool:
        """Whether eta and lam only rescale the decision values while rho stays the same.

        A search then scores each rho once.
        """
        return False

    def _solver(self, seed: int) -> Solver:
        return Solver(self.solver, self.tol, self.max_iter, seed)

    def _vector_bytes(self, n: int, n_classes: int) -> int:
        columns = 1 if n_classes == 2 else n_classes
        searching = 0 if self.solver == "nystrom" else 3 + 6 * min(columns, BLOCK_COLUMNS)
        return 8 * n * (2 + self.arrays_held() * columns + searching)

    def _operator(self, data: TrainingData) -> RowOperator:
        rows, kernel, workspace = data.rows, self.kernel_, data.workspace
        if self.solver == "nystrom":
            strata = data.target.strata if data.target.kind == "classes" else None
            return NystromOperator.sampled(rows, kernel, workspace, self.n_centres, data.seed, strata)
        iterative = self.solver == "cg" or (self.solver == "auto" and len(rows) > DIRECT_ROWS)
        linear = NystromOperator.linear(rows, kernel, workspace) if iterative else None
        return linear or KernelOperator(rows, kernel, workspace)

    def learn(self, data: TrainingData) -> None:
        self.fit_kernel(data)
        operator = self._operator(data)
        problem = self.problem(data, operator)
        sizes = self.system_sizes(problem)
        announce(operator, problem.solver, sizes, self.rho / problem.weights, data.target.n_columns)
        if self.schemes():
            operator.cache(2)
        problem, remaining = problem.reweighted(self.row_weights(problem))
        del operator
        rows = data.rows if remaining is None else data.rows.subset(remaining, data.workspace)
        alpha = self._solve(problem, replace(data, rows=rows))
        self.hidden_features_ = None
        if alpha is not None:
            hidden = self.hidden_features(problem, alpha)
            if remaining is not None:
                hidden, kept = np.zeros((len(data), hidden.shape[1])), hidden
                hidden[remaining] = kept
            self.hidden_features_ = self.per_input_row(hidden[:, 0] if hidden.shape[1] == 1 else hidden)

    def _solve(self, problem: Problem, data: TrainingData) -> np.ndarray | None:
        """Gives alpha by training row, except that Nystrom models hold nothing that grows with the rows."""
        parts = list(self.systems(problem))
        self.part_widths_ = [part.width for part in parts]
        solving = Solving(problem, parts, self._margins, data.rows, self.kernel_, data.workspace)
        expansion = solving.run()
        supports = shortened(expansion.supports, self.kernel_, data.workspace)
        self.supports_ = [replace(support, rows=support.rows.collected()) for support in supports]
        self.biases_ = expansion.biases
        solved = [(parts[p].rows, attempt.solution) for p, attempt in sorted(solving.attempts.items())]
        del parts, solving
        self.reports_ = [solution.report for _, solution in solved]
        self.n_iter_ = max(1, sum(report.iterations for report in self.reports_))
        self.converged_ = all(report.converged for report in self.reports_)
        if self.solver == "nystrom":
            return None
        return alpha_by_row(len(problem), [(rows, solution.alpha) for rows, solution in solved])

    def leave_one_out(self, data: TrainingData) -> HeldOut | None:
        """In closed form, with the fitted kernel, for a few thousand rows.

        That is valid for systems on all the rows, with targets and weights that do not come from the kernel.
        """
        if (
            self.schemes()
            or (found := left_out(self.problem(data), self.systems, self._operator, data)) is None
        ):
            return None
        return HeldOut(found.rows, self.decisions(self._margins(found.values)))

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        space = super().search_space(mode, fixed)
        if mode == "paper":
            return space | {"eta": Ladder(10, -5, 5), "lam": Ladder(10, -5, 5)}
        return space | {"eta" if "lam" in fixed else "lam": Ladder(10, -6, 3, step=0.5, reach=3)}

    def smoothness(self) -> tuple[float, ...]:
        return (float(f"{self.rho:.12g}"), *super().smoothness(), -abs(np.log(self.eta)))


class BorderedClassifier(BorderedModel, KernelClassifier):
    """A classifier that states bordered systems. A subclass writes :meth:`systems`, and perhaps
    :meth:`margins` and :meth:`vote`.

    Examples
    --------
    >>> from rkmflow import BorderedSystem
    >>> class LeastSquares(BorderedClassifier):
    ...     def systems(self, problem):
    ...         yield BorderedSystem(problem.signs(), self.rho)
    >>> LeastSquares().fit([[0.0], [1.0], [8.0], [9.0]], [0, 0, 1, 1]).predict([[2.0], [7.0]])
    array([0, 1])
    """

    def vote(self, margins: np.ndarray, n_classes: int) -> np.ndarray:
        """Decision values from the margins, if that step is not affine."""
        return margins

    def decisions(self, margins: np.ndarray) -> np.ndarray:
        return self.vote(margins, len(self.classes_))


class BorderedRegressor(BorderedModel, KernelRegressor):
    """A regressor that states bordered systems. Its margins are its predictions.

    Examples
    --------
    >>> from rkmflow import BorderedSystem
    >>> class Ridge(BorderedRegressor):
    ...     def systems(self, problem):
    ...         yield BorderedSystem(problem.values, self.rho)
    >>> model = Ridge(kernel="linear", lam=1e-6).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> model.coef_.round(3), model.predict([[4.0]]).round(3)
    (array([2.]), array([9.]))
    """
