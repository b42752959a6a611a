"""Models that state bordered systems and a decision rule. The framework does the rest."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rkmflow.estimator.kernel import KernelClassifier, KernelModel, KernelRegressor
from rkmflow.estimator.problem import Problem
from rkmflow.estimator.space import Ladder, Space
from rkmflow.estimator.training import TrainingData
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.expansion import Support, evaluate
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.parameters import POSITIVE, Rule, integer, one_of
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers.plan import announce
from rkmflow.solvers.solve import Solver
from rkmflow.solvers.system import BorderedSystem, KernelSum, Solution

Part = BorderedSystem | KernelSum


class ViewShares(NamedTuple):
    """``shares.sum(axis=1) + bias`` is the decision value."""

    shares: np.ndarray
    """Shape (n, views) for two classes, else (n, views, margins)."""
    bias: np.ndarray


def rows_key(part: Part) -> bytes | None:
    return None if part.rows is None else part.rows.tobytes()


class BorderedModel(KernelModel):
    """A subclass writes :meth:`systems` and, unless the first one's value is the decision, :meth:`margins`.

    Parameters
    ----------
    eta, lam : regularisation. Their product is ``rho``.
    solver : "auto", "cg" and "direct" are exact; "nystrom" is approximate.
    tol, max_iter : the relative residual to reach, and the most CG steps per system.
    n_centres : for "nystrom".
    """

    eta: float = 1.0
    lam: float = 1.0
    solver: str = "auto"
    tol: float = 1e-6
    max_iter: int = 1000
    n_centres: int = 2000

    any_view_count: ClassVar[bool] = True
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

    def margins(self, values: list[np.ndarray], n_views: int) -> np.ndarray:
        """An affine function of the parts' values, each of shape (queries, its columns)."""
        return values[0]

    def decisions(self, margins: np.ndarray) -> np.ndarray:
        """The fitted model's values, from its margins."""
        return margins

    def hidden_features(self, problem: Problem, alpha: np.ndarray) -> np.ndarray:
        """What to expose as ``hidden_features_``, given the systems' alpha by training row."""
        return alpha

    def system_sizes(self, problem: Problem) -> list[int]:
        """The rows of each system, for the plan that is printed before any is stated."""
        return [len(problem)]

    def rho_decides(self) -> bool:
        """Whether eta and lam only rescale the decision values while rho stays the same.

        A search then scores each rho once.
        """
        return False

    def _solver(self, seed: int) -> Solver:
        return Solver(self.solver, self.tol, self.max_iter, seed)

    def _vector_bytes(self, n: int, n_classes: int) -> int:
        columns = 1 if n_classes == 2 else n_classes
        return 8 * n * (5 + columns * (4 if self.solver == "nystrom" else 12))

    def _operator(self, data: TrainingData) -> KernelOperator | NystromOperator:
        if self.solver == "nystrom":
            return NystromOperator.sampled(data.rows, self.kernel_, data.workspace, self.n_centres, data.seed)
        return KernelOperator(data.rows, self.kernel_, data.workspace)

    def learn(self, data: TrainingData) -> None:
        self.fit_kernel(data)
        operator = self._operator(data)
        problem = self.problem(data, operator)
        announce(operator, problem.solver, self.system_sizes(problem))
        if isinstance(operator, KernelOperator) and self.schemes():
            operator.keep()
        problem, remaining = problem.reweighted(self.row_weights(problem))
        del operator
        parts = list(self.systems(problem))
        solutions = self._solve(problem, parts)
        self.reports_ = [solution.report for solution in solutions.values()]
        self.n_iter_ = max(1, sum(report.iterations for report in self.reports_))
        self.converged_ = all(report.converged for report in self.reports_)
        self.hidden_features_ = None  # Nystrom models hold nothing that grows with the rows
        if self.solver != "nystrom":
            hidden = self.hidden_features(problem, _alpha_by_row(len(problem), parts, solutions))
            if remaining is not None:
                hidden, kept = np.zeros((len(data), hidden.shape[1])), hidden
                hidden[remaining] = kept
            self.hidden_features_ = self.per_input_row(hidden[:, 0] if hidden.shape[1] == 1 else hidden)

    def _solve(self, problem: Problem, parts: list[Part]) -> dict[int, Solution]:
        """Set ``supports_`` and ``intercept_``. Parts on the same rows share an operator and a support."""
        self.part_widths_ = [part.width for part in parts]
        starts = np.cumsum([0, *self.part_widths_])
        self.supports_, self.intercept_ = list[Support](), np.zeros(starts[-1])
        groups: dict[bytes | None, list[int]] = {}
        for p, part in enumerate(parts):
            groups.setdefault(rows_key(part), []).append(p)
        if isinstance(problem.kernel, KernelOperator):
            for part in parts:
                if isinstance(
                    part, BorderedSystem
                ):  # refuse a factorisation that is too large before any other
                    problem.solver.is_direct(problem.kernel, len(part.targets))
            if None not in groups:
                problem.kernel.kept = {}
        solutions = {}
        for members in groups.values():
            own = problem.subset(parts[members[0]].rows)
            operator: Any = own.kernel
            blocks = []
            for p in members:
                if isinstance(part := parts[p], BorderedSystem):
                    solution = problem.solver.solve(operator, part, own.weights)
                    solutions[p] = Solution(solution.coefficients, solution.beta, solution.report)
                    self.intercept_[starts[p] : starts[p + 1]] = solution.beta
                    blocks.append(solution.coefficients)
                else:
                    blocks.append(operator.on_support(part.coefficients))
            columns = np.concatenate([np.arange(starts[p], starts[p + 1]) for p in members])
            self._add_support(Support(operator.support, np.hstack(blocks), columns))
            own = operator = solution = None  # type: ignore[assignment]  # frees tiles for the next group
        return dict(sorted(solutions.items()))

    def _add_support(self, new: Support) -> None:
        for old in self.supports_:
            if old.rows is new.rows:
                old.coefficients = np.hstack([old.coefficients, new.coefficients])
                old.columns = np.concatenate([old.columns, new.columns])
                return
        self.supports_.append(new)

    def _margins(self, values: np.ndarray) -> np.ndarray:
        parts = np.split(values, np.cumsum(self.part_widths_)[:-1], axis=1)
        return self.margins(parts, len(self.kernel_.kernels))

    def _decide_blocks(self, rows: RowStore, workspace: Workspace) -> Iterator[np.ndarray]:
        for values in evaluate(self.supports_, self.kernel_, rows, workspace):
            yield self.decisions(self._margins(values + self.intercept_))

    def view_shares(self, X: Any) -> ViewShares:
        """Each view's term of the decision value, and the bias that completes it.

        Where a model votes, they add up to the margins that it votes on.
        """
        rows, workspace = self._read_queries(X)
        nothing = self._margins(np.zeros((1, len(self.intercept_)))).reshape(1, -1)
        shares = np.zeros((len(rows), len(self.kernel_.kernels), nothing.size))
        for v in self.kernel_.active:
            blocks = evaluate(self.supports_, self.kernel_.only(v), rows, workspace)
            shares[:, v] = np.concatenate([self._margins(x).reshape(len(x), -1) - nothing for x in blocks])
        bias = self._margins(self.intercept_[None]).ravel()
        return ViewShares(shares[..., 0], bias[0]) if bias.size == 1 else ViewShares(shares, bias)

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        space = super().search_space(mode, fixed)
        if mode == "paper":
            return space | {"eta": Ladder(10, -5, 5), "lam": Ladder(10, -5, 5)}
        return space | {"eta" if "lam" in fixed else "lam": Ladder(10, -6, 3, step=0.5, reach=3)}

    def smoothness(self) -> tuple[float, ...]:
        return (float(f"{self.rho:.12g}"), *super().smoothness(), -abs(np.log(self.eta)))


class BorderedClassifier(BorderedModel, KernelClassifier):
    """A classifier that states bordered systems."""

    def vote(self, margins: np.ndarray, n_classes: int) -> np.ndarray:
        """Decision values from the margins, if that step is not affine."""
        return margins

    def decisions(self, margins: np.ndarray) -> np.ndarray:
        return self.vote(margins, len(self.classes_))


class BorderedRegressor(BorderedModel, KernelRegressor):
    """A regressor that states bordered systems. Its margins are its predictions."""


def _alpha_by_row(n: int, parts: list[Part], solutions: dict[int, Solution]) -> np.ndarray:
    """Systems on different rows share columns; otherwise they stand side by side."""
    rows = [slice(None) if parts[p].rows is None else parts[p].rows for p in solutions]
    alphas = [solution.alpha for solution in solutions.values()]
    uses = np.zeros(n, int)
    for own in rows:
        uses[own] += 1
    widths = [alpha.shape[1] for alpha in alphas]
    starts = np.cumsum([0, *widths[:-1]]) * (uses.max() > 1)
    table = np.zeros((n, max(starts[: len(widths)] + widths, default=0)))
    for own, alpha, start in zip(rows, alphas, starts, strict=False):
        table[own, start : start + alpha.shape[1]] = alpha
    return table
