"""Models with a kernel on each view."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from rkmflow.errors import InputError
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.confidence.held_out import HeldOut, refitted, relearning_splits
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model
from rkmflow.estimator.regressor import Regressor
from rkmflow.estimator.solving.kernel_fitting import with_aligned_weights, with_learned_kernels, with_widths
from rkmflow.estimator.solving.problem import Problem, Weighting, resolve_weighting
from rkmflow.estimator.space import Ladder, Space
from rkmflow.estimator.target import Target
from rkmflow.kernels.base import Kernel
from rkmflow.kernels.naming import make_kernels
from rkmflow.kernels.precomputed import Precomputed
from rkmflow.kernels.summed import SummedKernel
from rkmflow.learning.kernel import Learned
from rkmflow.learning.likelihood import Likelihood
from rkmflow.operator.base import Operator
from rkmflow.operator.blocked import KernelOperator
from rkmflow.parameters import NON_NEGATIVE, POSITIVE, Rule, integer, is_list, one_of, per_view
from rkmflow.rows.blocks import Matrix
from rkmflow.solvers.solve import Solver

_KERNEL = Rule("a kernel's name or a Kernel object", lambda x: isinstance(x, str | Kernel))
_VIEW_WEIGHTS = Rule(
    "one weight of at least 0 per view, not all 0",
    lambda x: is_list(x) and all(map(NON_NEGATIVE.accepts, x)) and any(x),
)


class KernelModel(Model):
    """A model with a kernel on each view, and weighting schemes. ``learn`` calls :meth:`fit_kernel` first.

    Parameters
    ----------
    kernel : str, Kernel or list, default="rbf"
        "rbf", "matern", "laplacian", "linear", "polynomial", "chi2", a plugin's name or a Kernel; or one
        for each view. "learned" takes unscaled columns, and learns their scales, the views' weights and
        the regularisation. With "precomputed", a view holds kernel values against the training rows.
    kernel_params : dict, default=None
        Parameters for the kernels, by name.
    sigma : float, "scale" or list, default="scale"
        The width, or one for each view. "scale" follows the spread of the view's rows.
    sigma_factor : float, default=1.0
        Multiplies every sigma, so that one number tunes views of different scales.
    degree : int, default=3
        The polynomial kernel's power.
    coef0 : float, default=1.0
        The polynomial kernel's constant.
    view_weights : list of float, "auto" or "learned", default=None
        One weight for each view. "auto" follows each kernel's alignment with the target. "learned" fits
        them, with the regularisation, by marginal likelihood. None is equal, unless the kernel is learned.
    weighting : str or Weighting, default=None
        A scheme that weighs the training rows, such as "robust".

    Attributes
    ----------
    sigma_ : list of float
        Each view's width.
    view_weights_ : list of float
        Each view's weight.
    learned_rho_ : float or None
        The learned regularisation, which ``eta * lam`` multiplies.
    weights_ : ndarray of shape (n,)
        Each training row's final weight.
    """

    kernel: str | Kernel | Sequence[str | Kernel] = "rbf"
    kernel_params: Mapping[str, object] | None = None
    sigma: float | str | Sequence[float | str] = "scale"
    sigma_factor: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    view_weights: str | Sequence[float] | None = None
    weighting: str | Weighting | None = None

    takes_joint_term: ClassVar[bool] = False
    """Whether a learned kernel may have a term on all the views. Not if the model needs them apart."""
    squared_loss: ClassVar[bool] = True
    """Whether the fit has squared loss, whatever the :meth:`likelihood` that its kernel is learned under."""
    record: ClassVar[tuple[str, ...]] = ("kernel_?", "row_weights_?")
    rules: ClassVar[dict[str, Rule]] = {
        "kernel": _KERNEL.per_view(),
        "kernel_params": one_of(None)
        | Rule("a mapping from name to value", lambda x: isinstance(x, Mapping)),
        "sigma": (POSITIVE | one_of("scale")).per_view(),
        "sigma_factor": POSITIVE,
        "degree": integer(1),
        "coef0": NON_NEGATIVE,
        "view_weights": one_of(None, "auto", "learned") | _VIEW_WEIGHTS,
    }

    def schemes(self) -> list[Weighting]:
        return resolve_weighting(self.weighting)

    def check_parameters(self) -> None:
        super().check_parameters()
        self._named_kernels()
        self.schemes()

    def view_kernels(self, n_views: int) -> list[Kernel]:
        """A fresh kernel object for each view."""
        return make_kernels(self.kernel, n_views, self.kernel_params, degree=self.degree, coef0=self.coef0)

    def _named_kernels(self) -> list[Kernel]:
        return self.view_kernels(1 if isinstance(self.kernel, str | Kernel) else len(self.kernel))

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. ``kernel__name`` also reaches kernels that were given by name."""
        if not isinstance(params.get("kernel", self.kernel), Kernel):
            keys = [key for key in params if key.startswith("kernel__")]
            if nested := {key.removeprefix("kernel__"): params.pop(key) for key in keys}:
                params["kernel_params"] = {
                    **(params.get("kernel_params", self.kernel_params) or {}),
                    **nested,
                }
        return super().set_params(**params)

    def _given_kernels(self, n_views: int) -> list[Kernel]:
        """The kernel that each of the views, as given, ends up in."""
        seen = n_views if self.multiview else 1
        per_view("sigma", self.sigma, seen)
        per_view("view_weights", self.view_weights, seen)
        return self.view_kernels(seen) * (n_views // seen)

    def nonnegative_views(self, n_views: int) -> list[bool]:
        return [kernel.nonnegative for kernel in self._given_kernels(n_views)]

    def unscaled_views(self, n_views: int) -> list[bool]:
        return [kernel.unscaled for kernel in self._given_kernels(n_views)]

    def coded_views(self, n_views: int) -> list[bool]:
        return [kernel.reads_schema for kernel in self._given_kernels(n_views)]

    def precomputed_views(self, n_views: int) -> list[bool]:
        return [isinstance(kernel, Precomputed) for kernel in self._given_kernels(n_views)]

    def for_view(self, view: int, n_views: int) -> Self | None:
        model = self.for_trial().set_params(views=None)
        if not self.multiview:
            return model
        if per_view("view_weights", self.view_weights, n_views)[view] == 0:
            return None
        kernel, sigma = self.view_kernels(n_views)[view], per_view("sigma", self.sigma, n_views)[view]
        weights: str | list[float] | None = None
        if self.learns_kernel():
            weights = "learned"
        elif self.any_view_count:
            weights = [float(n_views)]  # it stands where all of them stood, so rho keeps its meaning
        if self.kernel_params:  # they are in the kernel already, and some may be other views'
            model.set_params(kernel_params=None)
        return model.set_params(kernel=kernel, sigma=sigma, view_weights=weights)

    def summed_kernel(self, data: TrainingData) -> SummedKernel:
        """The views' kernels and weights, adapted to the data."""
        n_views = len(data.widths)
        sigmas = per_view("sigma", self.sigma, n_views)
        summed = with_widths(self.view_kernels(n_views), sigmas, self.sigma_factor, data)
        given_weights = None
        if is_list(self.view_weights):
            given_weights = [float(weight) for weight in per_view("view_weights", self.view_weights, n_views)]
            summed.weights = given_weights
        elif self.view_weights is not None and not data.target.n_columns:
            raise InputError(f"view_weights={self.view_weights!r} needs a target. Give one weight per view.")
        if self.learns_kernel():
            if not data.target.n_columns:
                raise InputError("kernel='learned' needs a target to learn from. Try kernel='matern'.")
            return with_learned_kernels(summed, data, given_weights, self)
        if given_weights is None and self.view_weights == "auto":
            return with_aligned_weights(summed, data)
        return summed

    def likelihood(self, target: Target) -> Likelihood | None:
        """The likelihood under which a kernel is learned. None is squared loss."""
        return None

    def solves_exactly(self, n_rows: int) -> bool:
        """Whether a fit on so many rows is sure to use the whole kernel matrix."""
        return True

    def learns_kernel(self) -> bool:
        """Whether fitting learns the views' weights and the regularisation, and perhaps the kernels."""
        asked = isinstance(self.view_weights, str) and self.view_weights == "learned"
        return asked or any(isinstance(kernel, Learned) for kernel in self._named_kernels())

    def fit_kernel(self, data: TrainingData) -> None:
        """Adapt the views' kernels to the data, or learn them, and keep their sum as ``kernel_``."""
        self.kernel_ = data.settled_kernel or self.summed_kernel(data)

    def held_out_decisions(self, data: TrainingData) -> HeldOut:
        """Values for training rows from fits that did not see them, though a learned kernel may have."""
        if self.learns_kernel():
            data = replace(data, settled_kernel=getattr(self, "kernel_", None))
        return super().held_out_decisions(data)

    def calibration_values(self, data: TrainingData) -> HeldOut:
        """A learned kernel flatters the rows that it saw, so it is learned again unless some were reserved.

        With missing views that would be needed for every view's model too, which costs too much.
        """
        if self.learns_kernel() and data.reserved is None and data.present is None:
            if data.known_held_out is not None:
                return HeldOut(*data.known_held_out)
            return refitted(self, data, relearning_splits(data, self.most_trial_rows))
        return self.held_out_decisions(data)

    @property
    def learned_rho_(self) -> float | None:
        """The regularisation that was learned, which ``eta * lam`` multiplies."""
        model = self._machine() if self.__sklearn_is_fitted__() else self
        return 1 / sum(self.kernel_.weights) if model.learns_kernel() else None

    @property
    def sigma_(self) -> list[float]:
        """Each view's width."""
        return [kernel.sigma for kernel in self.kernel_.kernels]

    @property
    def view_weights_(self) -> list[float]:
        """Each view's weight. Learned ones add up to 1."""
        return [weight * (self.learned_rho_ or 1) for weight in self.kernel_.weights]

    def view_matrix(self, view: int, left: Matrix, right: Matrix | None = None) -> np.ndarray:
        """One view's kernel values between rows of that view, times its weight, as a dense array."""
        if not self.kernel_.weights[view]:
            return np.zeros((left.shape[0], (left if right is None else right).shape[0]))
        kernel = self.kernel_.only(view)
        left, right = (x if x is None else kernel.prepare([x] * (view + 1)) for x in (left, right))
        return kernel.matrix(left, right)

    def problem(self, data: TrainingData, operator: Operator | None = None) -> Problem:
        """The data with its summed kernel, before any weighting scheme."""
        operator = operator or KernelOperator(data.rows, self.kernel_, data.workspace)
        return Problem.of(data, operator, self._solver(data.seed))

    def _solver(self, seed: int) -> Solver:
        return Solver(seed=seed)

    def row_weights(self, problem: Problem) -> np.ndarray:
        """Each row's weight after the schemes, which is also noted as ``weights_``. Some may be zero."""
        weights = problem.weighted(self.schemes())
        self.row_weights_ = None if (weights == 1).all() else np.asarray(weights)
        return weights

    @property
    def weights_(self) -> np.ndarray:
        """The weight of each training row: ``sample_weight``, class weights and schemes multiplied."""
        if self.row_weights_ is None:
            return self.layout_.unit_weights()
        return self.layout_.per_input_row(self.row_weights_)

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        kernels = self._named_kernels()
        if "sigma" in fixed or not any(kernel.has_width for kernel in kernels):
            return {}
        if mode == "paper":
            return {"sigma": Ladder(2, -5, 5)}
        return {"sigma_factor": Ladder(2, -2, 4, reach=4)}

    def smoothness(self) -> tuple[float, ...]:
        sigmas = np.array(self.sigma, dtype=object).ravel()
        return (self.sigma_factor * sum(1 if isinstance(sigma, str) else sigma for sigma in sigmas),)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        named = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.pairwise = (named or isinstance(self.kernel, Precomputed)) and self.views is None
        return tags


class KernelClassifier(KernelModel, Classifier):
    """A classifier with a kernel on each view. Its ``learn`` calls :meth:`fit_kernel` first."""


class KernelRegressor(KernelModel, Regressor):
    """A regressor with a kernel on each view. Its ``learn`` calls :meth:`fit_kernel` first."""
