"""Models that learn scores with no labels, by stating an eigenproblem of the kernel matrix."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import UNUSED

from rkmflow.advice import setting
from rkmflow.errors import InputError
from rkmflow.estimator.fitted import Fitted
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.precomputed import shortened
from rkmflow.estimator.inputs.reading import read_queries
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.kernel import KernelModel
from rkmflow.estimator.solving.expansion import Expansion, ViewShares
from rkmflow.estimator.space import Space
from rkmflow.learning.kernel import Learned
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.expansion import Support
from rkmflow.operator.neighbours import NeighbourOperator
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.parameters import POSITIVE, Rule, integer, one_of
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers.eigen import Eigenpairs, Eigenproblem, Eigensolver

Expandable = KernelOperator | NystromOperator | NeighbourOperator
"""The operators whose functions can be evaluated at new rows."""
FEWEST_COMPLETE = 50
"""With fewer complete rows, all rows are fitted, with means in place of their missing views."""


class KernelTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelModel):
    """A model that gives each row scores. Its ``learn`` passes an eigenproblem to :meth:`fit_scores`.

    Parameters
    ----------
    solver : {"auto", "direct", "cg", "nystrom"}, default="auto"
        "direct" decomposes the dense matrix, "cg" iterates on products with it, and "auto" picks one of
        those. "nystrom" replaces the kernel by its approximation on ``n_centres`` rows.
    tol : float, default=1e-6
        The largest ``|A u - lambda u| / lambda`` of any eigenvector.
    max_iter : int, default=1000
        The most products with a block of vectors.
    n_centres : int, default=2000
        The number of Nystrom centres.

    Attributes
    ----------
    scores_ : ndarray of shape (n, components)
        The training rows' scores.
    eigenvalues_ : ndarray of shape (components,)
        In falling order.
    reports_ : list of SolveReport
        How the solve went, with its true residual.

    Examples
    --------
    >>> from rkmflow import Eigenproblem
    >>> class Uncentred(KernelTransformer):
    ...     def learn(self, data):
    ...         self.fit_kernel(data)
    ...         self.fit_scores(self.operator(data), Eigenproblem(1, centred=False), data)
    >>> Uncentred(kernel="linear").fit_transform([[3.0], [4.0]]).round(6)
    array([[3.],
           [4.]])
    """

    solver: str = "auto"
    tol: float = 1e-6
    max_iter: int = 1000
    n_centres: int = 2000

    rules: ClassVar[dict[str, Rule]] = {
        "solver": one_of("auto", "cg", "direct", "nystrom"),
        "tol": POSITIVE,
        "max_iter": integer(1),
        "n_centres": integer(1),
    }
    any_view_count: ClassVar[bool] = True
    record: ClassVar[tuple[str, ...]] = ("supports_", "biases_", "eigenvalues_", "scores_", "reports_")
    __metadata_request__fit: ClassVar[dict[str, str]] = {"sample_weight": UNUSED, "groups": UNUSED}

    def check_parameters(self) -> None:
        super().check_parameters()
        kernels = self._named_kernels()
        for name, needs_labels in (
            ("kernel", any(isinstance(kernel, Learned) for kernel in kernels)),
            ("view_weights", isinstance(self.view_weights, str)),
            ("weighting", bool(self.schemes())),
        ):
            if needs_labels:
                raise InputError(
                    f"{setting(name, getattr(self, name))} learns from labels, and {type(self).__name__} "
                    "uses none. Leave that setting out."
                )

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return {}

    def fit(self, X: ViewsLike, y: ArrayLike | None = None) -> Self:  # type: ignore[override]
        """Fit the model. A fit that fails leaves it as it was.

        Parameters
        ----------
        X : list or dict of views, Views, or one matrix
            Each view has shape (n, its columns). A row of NaN marks a missing view.
        y : ignored
        """
        return super().fit(X)

    def _fitted_on(self, data: TrainingData) -> Fitted:
        """The fit on the complete rows, since those that lack a view would form a group of their own."""
        if data.present is None:
            return super()._fitted_on(data)
        complete = np.flatnonzero(data.present.all(axis=1))
        fitted_rows = (
            replace(data.subset(complete), layout=data.layout) if len(complete) >= FEWEST_COMPLETE else data
        )
        fitted = super()._fitted_on(fitted_rows)
        fitted.machine._note_training_values(fitted.values(data.queries()))  # type: ignore[attr-defined]
        return fitted

    def _note_training_values(self, values: np.ndarray) -> None:
        self.scores_ = values[:, : len(self.eigenvalues_)]

    def operator(self, data: TrainingData) -> Expandable:
        """The training rows' kernel matrix, exact or by Nystrom. Call :meth:`fit_kernel` first."""
        if self.solver == "nystrom":
            return NystromOperator.sampled(data.rows, self.kernel_, data.workspace, self.n_centres, data.seed)
        exact = NystromOperator.linear(data.rows, self.kernel_, data.workspace)
        return exact or KernelOperator(data.rows, self.kernel_, data.workspace)

    def fit_scores(self, kernel: Expandable, problem: Eigenproblem, data: TrainingData) -> Eigenpairs:
        """Solve the problem, and keep its scores as what :meth:`transform` gives."""
        phi = None if isinstance(kernel, KernelOperator) else kernel.phi
        pairs = Eigensolver(self.solver, self.tol, self.max_iter, data.seed).solve(kernel, problem, phi)
        if not (report := pairs.report).converged:
            warnings.warn(
                f"The eigensolver stopped after {report.iterations} iterations at a residual of "
                f"{report.residual:.1e}, above tol={self.tol:g}, so the scores may be inexact. "
                "Raise max_iter or memory, or widen the kernel.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self.eigenvalues_ = pairs.values
        self.scores_ = pairs.scores
        self.reports_ = [report]
        self._keep_functions(kernel, pairs.coefficients, pairs.bias)
        return pairs

    def _keep_functions(self, kernel: Expandable, coefficients: np.ndarray, biases: np.ndarray) -> None:
        support = Support(kernel.support, kernel.on_support(coefficients), np.arange(len(biases)))
        if not isinstance(kernel, NeighbourOperator):  # anchors need their own kernel values
            [support] = shortened([support], self.kernel_, kernel.workspace)
        self.supports_ = [replace(support, rows=support.rows.collected())]
        self.biases_ = biases

    def _expansion(self) -> Expansion:
        machine = self._machine()
        return Expansion(machine.kernel_, machine.supports_, machine.biases_)

    def decide_rows(
        self, rows: RowStore, workspace: Workspace, absent: Sequence[int] = ()
    ) -> Iterator[np.ndarray]:
        return self._expansion().without_views(absent, workspace).margin_blocks(rows, workspace)

    def view_shares(self, X: ViewsLike) -> ViewShares:
        """Each view's term of the scores, and the bias that completes them."""
        return self._expansion().view_shares(read_queries(self._machine(), X, self.memory))

    @property
    def coef_(self) -> np.ndarray:
        """For a linear kernel, each column's coefficient in each score."""
        return self._expansion().coefficients()

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term of each score."""
        return self._expansion().intercepts()

    @property
    def n_iter_(self) -> int:
        """The number of products with a block of vectors."""
        return max(1, self.reports_[0].iterations)

    @property
    def converged_(self) -> bool:
        """Whether the true residual is within ``tol``."""
        return self.reports_[0].converged

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def transform(self, X: ViewsLike) -> np.ndarray:
        """The scores of any rows, of shape (rows, components). X has the training views' layout."""
        return np.concatenate([values[:, : len(self.eigenvalues_)] for values in self.value_blocks(X)])

    def fit_transform(self, X: ViewsLike, y: ArrayLike | None = None) -> np.ndarray:
        """Fit, and give the training rows' scores with no further pass over the kernel."""
        return self.fit(X).scores_.copy()
