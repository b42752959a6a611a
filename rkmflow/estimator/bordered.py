"""Models that state bordered systems and a decision rule. The framework does the rest."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import ClassVar

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.configurable import still_holds
from rkmflow.estimator.inputs.data import Queries, TrainingData
from rkmflow.estimator.inputs.precomputed import shortened
from rkmflow.estimator.inputs.reading import read_queries
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.kernel import KernelClassifier, KernelModel, KernelRegressor
from rkmflow.estimator.solving.adaptive import cheapest_operator
from rkmflow.estimator.solving.expansion import Expansion, ViewShares
from rkmflow.estimator.solving.left_out import left_out
from rkmflow.estimator.solving.parts import Solving, alpha_by_row
from rkmflow.estimator.solving.problem import Problem
from rkmflow.estimator.space import Ladder, Space
from rkmflow.estimator.target import NumberTarget, Target
from rkmflow.learning.likelihood import Bernoulli, Likelihood
from rkmflow.operator.factory import exact_operator, nystrom_operator
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.operator.on_rows import RowOperator
from rkmflow.parameters import POSITIVE, Rule, integer, one_of
from rkmflow.rows.store import RowStore
from rkmflow.runtime.device import DEVICES
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers.approximation import FEWEST_ROWS, TrialSystem, is_worth_a_trial
from rkmflow.solvers.cg import BLOCK_COLUMNS
from rkmflow.solvers.plan import announce
from rkmflow.solvers.solve import DIRECT_ROWS, Solver
from rkmflow.solvers.system import BorderedSystem, Part, SolveReport

UNEVEN_SHARE = 0.7
"""Classes are uneven if the commonest has more than this share of the rows."""
FIT_STEPS = (
    *("fit_data", "class_weighted", "note_target", "learn", "fit_calibration"),
    *("view_kernels", "likelihood", "summed_kernel", "fit_kernel", "problem", "row_weights", "solve_systems"),
    *("decide_rows", "apply_calibration"),
)
"""The methods that the fast search runs once for many candidates, or not at all."""


class BorderedModel(KernelModel):
    """A subclass writes :meth:`systems` and, unless the first one's value is its own, :meth:`margins`.

    It inherits the solvers, the memory budget, clusters, the fast search and saving.

    Parameters
    ----------
    eta, lam : float, default=1.0
        The regularisation. Their product is ``rho``: the larger, the smoother the model.
    solver : {"auto", "cg", "direct", "nystrom", "adaptive"}, default="auto"
        The first three are exact. "nystrom" is approximate, and takes time linear in the rows. "adaptive"
        is "auto", except that on many rows a trial may choose "nystrom" and its centres.
    tol : float, default=1e-6
        Each system is solved to this residual, relative to its targets, and then further if the error of
        the decision values is over 30 times ``tol`` of their spread.
    max_iter : int, default=1000
        The most steps of conjugate gradients for each system.
    n_centres : int, default=2000
        The rows that "nystrom" builds its approximation from.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" solves on a GPU, and needs the extra ``rkmflow[cuda]``. The fitted model predicts on a GPU
        where there is one, and otherwise on the processor.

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
    coef_ : ndarray of shape (margins, n_features)
        Only for linear kernels: ``X @ coef_.T + intercept_`` gives the margins, with the views side by
        side in X. For a regressor of one target its shape is (n_features,).
    intercept_ : ndarray of shape (margins,)
        The constant term of the margins.
    """

    eta: float = 1.0
    lam: float = 1.0
    solver: str = "auto"
    tol: float = 1e-6
    max_iter: int = 1000
    n_centres: int = 2000
    device: str = "cpu"

    any_view_count: ClassVar[bool] = True
    takes_joint_term: ClassVar[bool] = True
    fast_search: ClassVar[bool] = True
    """Whether the exact solution of :meth:`systems` is the model, so that a search need not refit it."""
    one_system: ClassVar[bool] = False
    """Whether it solves one system on all rows. If so, the learned rho fits it and needs no search."""
    record: ClassVar[tuple[str, ...]] = (
        *("supports_", "biases_", "part_widths_"),
        *("reports_", "n_iter_", "converged_", "hidden_features_"),
    )
    rules: ClassVar[dict[str, Rule]] = {
        "eta": POSITIVE,
        "lam": POSITIVE,
        "solver": one_of("auto", "cg", "direct", "nystrom", "adaptive"),
        "tol": POSITIVE,
        "max_iter": integer(1),
        "n_centres": integer(1),
        "device": one_of(*DEVICES),
    }

    def __init_subclass__(cls, **options: object) -> None:
        """A parent's declarations lapse in a subclass that replaces what they were made about."""
        super().__init_subclass__(**options)
        if not still_holds(cls, "fast_search", FIT_STEPS):
            cls.fast_search = False
        if not still_holds(cls, "one_system", ("systems",)):
            cls.one_system = False

    @property
    def rho(self) -> float:
        """The regularisation."""
        return self.eta * self.lam

    def systems(self, problem: Problem) -> Iterable[Part]:
        """The systems to solve, and any plain kernel sums that the decision rule needs."""
        raise NotImplementedError

    def margins(self, values: list[np.ndarray], n_views: int) -> np.ndarray:
        """An affine function of the parts' values, each of shape (queries, its columns)."""
        return values[0]

    def decisions(self, margins: np.ndarray) -> np.ndarray:
        """The model's values, from its margins."""
        return margins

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
        return Solver("auto" if self.solver == "adaptive" else self.solver, self.tol, self.max_iter, seed)

    def vector_bytes(self, n_rows: int, n_outputs: int) -> int:
        columns = 1 if n_outputs == 2 else n_outputs
        searching = 0 if self.solver == "nystrom" else 3 + 6 * min(columns, BLOCK_COLUMNS)
        return 8 * n_rows * (2 + self.arrays_held() * columns + searching)

    def _trial(self, data: TrainingData) -> TrialSystem:
        """The system on which "adaptive" tries Nystrom."""
        system = BorderedSystem(data.target.matrix(), self.rho)
        return TrialSystem(system, data.weights, has_link=not isinstance(data.target, NumberTarget))

    def solves_exactly(self, n_rows: int) -> bool:
        return self.solver != "nystrom" and (self.solver != "adaptive" or n_rows < FEWEST_ROWS)

    def _operator(self, data: TrainingData) -> RowOperator:
        """The training rows' kernel matrix, in the form that suits the solver."""
        given = data.rows, self.kernel_, data.workspace
        strata = data.target.strata if data.target.needs_every_stratum else None
        if self.solver == "nystrom":
            return nystrom_operator(*given, self.n_centres, data.seed, strata)
        iterative = self.solver == "cg" or (self.solver != "direct" and len(data) > DIRECT_ROWS)
        linear = NystromOperator.linear(*given) if iterative else None
        if linear:
            return linear
        exact = exact_operator(*given)
        if self.solver == "adaptive" and is_worth_a_trial(exact):
            return cheapest_operator(exact, self._trial(data), data)
        return exact

    def learn(self, data: TrainingData) -> None:
        data = replace(data, workspace=data.workspace.on(self.device))
        self.fit_kernel(data)
        operator = self._operator(data)
        problem = self.problem(data, operator)
        sizes = self.system_sizes(problem)
        announce(operator, problem.solver, sizes, self.rho / problem.weights, data.target.n_columns)
        if self.schemes():
            operator.cache(2)  # a scheme makes passes over the kernel matrix too
        problem, remaining = problem.reweighted(self.row_weights(problem))
        del operator
        rows = data.rows if remaining is None else data.rows.subset(remaining, data.workspace)
        alpha = self.solve_systems(problem, replace(data, rows=rows))
        self.hidden_features_ = None if alpha is None else self._by_input_row(problem, alpha, remaining, data)

    def solve_systems(self, problem: Problem, data: TrainingData) -> np.ndarray | None:
        """Solve what :meth:`systems` states, and keep the solution. ``data.rows`` are the problem's.

        Returns alpha by row, or None for Nystrom, whose models hold nothing that grows with the rows.
        """
        parts = list(self.systems(problem))
        self.part_widths_ = [part.width for part in parts]
        solving = Solving(problem, parts, self._margins, data.rows, self.kernel_, data.workspace)
        expansion = solving.run()
        solved = [(parts[p].rows, attempt.solution) for p, attempt in sorted(solving.attempts.items())]
        del parts, solving
        self.keep_solution(expansion, [solution.report for _, solution in solved], data.workspace)
        if not problem.kernel.exact:
            return None
        return alpha_by_row(len(problem), [(rows, solution.alpha) for rows, solution in solved])

    def keep_solution(self, expansion: Expansion, reports: list[SolveReport], workspace: Workspace) -> None:
        """Keep the solved functions, with a copy of the rows that they need, and how the solves went."""
        supports = shortened(expansion.supports, self.kernel_, workspace)
        self.supports_ = [replace(support, rows=support.rows.collected()) for support in supports]
        self.biases_ = expansion.biases
        self.reports_ = reports
        self.n_iter_ = max(1, sum(report.iterations for report in reports))
        self.converged_ = all(report.converged for report in reports)

    def _by_input_row(
        self, problem: Problem, alpha: np.ndarray, remaining: np.ndarray | None, data: TrainingData
    ) -> np.ndarray:
        """The hidden features, with zeros for the rows that a scheme or a weight of zero dropped."""
        hidden = self.hidden_features(problem, alpha)
        if remaining is not None:
            spread = np.zeros((len(data), hidden.shape[1]))
            spread[remaining] = hidden
            hidden = spread
        return self.layout_.per_input_row(hidden[:, 0] if hidden.shape[1] == 1 else hidden)

    def _margins(self, values: np.ndarray) -> np.ndarray:
        """The margins, from the values of all the parts side by side."""
        parts = [values[:, start:stop] for start, stop in pairwise([0, *accumulate(self.part_widths_)])]
        return self.margins(parts, len(self.kernel_.kernels))

    def _expansion(self) -> Expansion:
        machine = self._machine()
        return Expansion(machine.kernel_, machine.supports_, machine.biases_, machine._margins)

    def decide_rows(
        self, rows: RowStore, workspace: Workspace, absent: Sequence[int] = ()
    ) -> Iterator[np.ndarray]:
        workspace = replace(workspace, device=self.device)  # each task looks for a card, if its work is large
        expansion = self._expansion().without_views(absent, workspace)
        return map(self.decisions, expansion.margin_blocks(rows, workspace))

    def _distances(self, queries: Queries, of_training_rows: bool = False) -> np.ndarray:
        """How unlike the support each row is, which a regressor's intervals follow."""
        are_own = of_training_rows and self.hidden_features_ is not None
        return self._expansion().dissimilarity(queries.rows, queries.workspace, are_own)

    def view_shares(self, X: ViewsLike) -> ViewShares:
        """Each view's term of the decision value, and the bias that completes it.

        Where a model votes, they add up to the margins that it votes on.
        """
        queries = read_queries(self._machine(), X, self.memory)
        if self.view_models_ is not None:
            raise InputError("A model trained with missing views is a blend of models, and has no shares.")
        return self._expansion().view_shares(queries, getattr(self, "decision_offset_", 0.0))

    @property
    def coef_(self) -> np.ndarray:
        """For a linear kernel, each column's coefficient in each margin."""
        if self.__sklearn_is_fitted__() and self.view_models_ is not None:
            raise AttributeError(
                "coef_ needs a linear kernel on every view, and no missing view in training."
            )
        return self._one_for_each_margin(self._expansion().coefficients())

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term of each margin."""
        return self._one_for_each_margin(
            self._expansion().intercepts() - getattr(self, "decision_offset_", 0.0)
        )

    def _one_for_each_margin(self, values: np.ndarray) -> np.ndarray:
        """The values without their first axis, for a regressor whose target had one dimension."""
        return values[0] if getattr(self, "target_shape_", None) == () else values

    def leave_one_out(self, data: TrainingData) -> HeldOut | None:
        """In closed form, with the fitted kernel, for a few thousand rows.

        That is valid for systems on all the rows, with targets and weights that do not come from the kernel.
        """
        found = None if self.schemes() else left_out(self.problem(data), self.systems, self._operator, data)
        if found is None:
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

    fast_search: ClassVar[bool] = True

    def likelihood(self, target: Target) -> Likelihood | None:
        """The logistic one if the classes are uneven, where squared loss teaches a kernel to memorise."""
        is_uneven = np.bincount(target.strata).max() > UNEVEN_SHARE * len(target)
        return Bernoulli(target.matrix()) if is_uneven else None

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
