"""Any scikit-learn classifier or regressor as an rkmflow model."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from dask.base import tokenize
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, column_or_1d, get_tags
from sklearn.utils.validation import has_fit_parameter

from rkmflow.errors import InputError
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.kernel import KernelModel
from rkmflow.estimator.model import Model
from rkmflow.estimator.regressor import Regressor
from rkmflow.estimator.solving.problem import Weighting, resolve_weighting
from rkmflow.estimator.space import Ladder, Space
from rkmflow.estimator.target import NumberTarget
from rkmflow.registry import choices
from rkmflow.rows.blocks import Block, Matrix, dense

_FRAMEWORK_SETS = ("random_state", "decision_function_shape")
_classes: dict[str, type["Adapted"]] = {}
"""A hook is called many times, and must return the same class each time."""


class Adapted(Model):
    """The base of the classes that :func:`from_sklearn` makes.

    Parameters
    ----------
    weighting : str or Weighting, default=None
        A scheme that weighs the training rows. It sees an RBF kernel.
    """

    weighting: str | Weighting | None = None

    multiview = False
    values_grow_with_weight = False
    record: ClassVar[tuple[str, ...]] = ("estimator_", "row_weights_")
    recipe: ClassVar[tuple[str, Any, Space]]
    """A key, the unfitted estimator and its grid."""
    forwarded: ClassVar[dict[str, str]]
    """The estimator's own name for each parameter."""

    def check_parameters(self) -> None:
        super().check_parameters()
        if (self.schemes() or getattr(self, "class_weight", None)) and not _weight_argument(self.recipe[1]):
            raise InputError(
                f"{type(self).__name__} takes no row weights. Leave weighting and class_weight unset."
            )

    def schemes(self) -> list[Weighting]:
        return resolve_weighting(self.weighting)

    def nonnegative_views(self, n_views: int) -> list[bool]:
        return [_tags(self.recipe[1]).input_tags.positive_only] * n_views

    def _configured(self, seed: int) -> Any:
        estimator = clone(self.recipe[1])
        params = {own: getattr(self, name) for name, own in self.forwarded.items()}
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                params[name] = seed
            elif name.endswith("decision_function_shape"):
                params[name] = "ovr"
        return estimator.set_params(**params)

    def learn(self, data: TrainingData) -> None:
        name = type(self).__name__
        weights = data.weights
        estimator = self._configured(data.seed)
        row_bytes = data.rows.row_bytes if _tags(estimator).input_tags.sparse else 8 * data.widths[0]
        remedy = "use a model that works out of core, such as model=rkm"
        data.require_memory(3 * len(data) * row_bytes, f"{name} on {len(data):,} rows", remedy)
        if self.schemes():
            weigher = KernelModel(weighting=self.weighting)
            weigher.fit_kernel(data)
            weights = weigher.row_weights(weigher.problem(data))
        self.row_weights_ = None if (weights == 1).all() else np.asarray(weights)
        rows = np.flatnonzero(weights)
        options = {}
        if not (argument := _weight_argument(estimator)):
            if np.ptp(weights[rows]):  # equal weights favour no row
                raise InputError(f"{name} takes no row weights. Leave sample_weight out.")
        elif (weights[rows] != 1).any():
            options[argument] = weights[rows]
        outcomes = data.target.y if isinstance(data.target, NumberTarget) else data.labels
        X = _as_accepted(estimator, data.take(rows)[0])
        try:
            self.estimator_ = estimator.fit(X, outcomes[rows], **options)
        except ValueError as error:
            raise InputError(f"{name} cannot be fitted: {error}") from error

    def decide(self, views: Block) -> np.ndarray:
        X = _as_accepted(self.estimator_, views[0])
        try:
            return np.asarray(self._values(X), dtype=np.float64)
        except ValueError as error:
            raise InputError(f"{type(self).__name__} cannot predict: {error}") from error

    def _values(self, X: Matrix) -> np.ndarray:
        return self.estimator_.predict(X)

    weights_ = KernelModel.weights_

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return dict(self.recipe[2])

    def __reduce_ex__(self, protocol: Any) -> Any:
        if "recipe" not in vars(type(self)):  # a subclass, which pickle finds by name
            return super().__reduce_ex__(protocol)
        return _blank, self.recipe, vars(self)


class AdaptedClassifier(Adapted, Classifier):
    """A scikit-learn classifier."""

    def _values(self, X: Matrix) -> np.ndarray:
        for method in ("decision_function", "predict_proba"):
            if hasattr(self.estimator_, method):
                return getattr(self.estimator_, method)(X)
        return np.eye(len(self.classes_))[np.ravel(self.estimator_.predict(X))]

    def decision_scale(self) -> str | None:
        estimator = self.estimator_
        only_probabilities = hasattr(estimator, "predict_proba") and not hasattr(
            estimator, "decision_function"
        )
        return "probabilities" if only_probabilities else None


class AdaptedRegressor(Adapted, Regressor):
    """A scikit-learn regressor."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = _tags(self.recipe[1]).target_tags.multi_output
        return tags

    def read_target(self, y: ArrayLike | None) -> NumberTarget:
        target = super().read_target(y)
        if target.n_columns == 1 and not target.flat and not get_tags(self).target_tags.multi_output:
            return NumberTarget.read(column_or_1d(target.values, warn=True))
        return target


def _tags(estimator: Any) -> Tags:
    """scikit-learn's tags, or the default ones for an estimator that follows only its method names."""
    return get_tags(estimator if hasattr(estimator, "__sklearn_tags__") else BaseEstimator())


def is_estimator(value: Any) -> bool:
    """Whether a class or object can be fitted, used and cloned as scikit-learn's are."""
    return all(hasattr(value, method) for method in ("fit", "predict", "get_params", "set_params"))


def _estimator_type(estimator: Any) -> str:
    """Such as "classifier" or "regressor": what the estimator says, or else what its methods show."""
    stated = _tags(estimator).estimator_type or getattr(estimator, "_estimator_type", None)
    ranks_classes = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    return stated or ("classifier" if ranks_classes else "regressor")


def _weight_argument(estimator: Any) -> str | None:
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return (inner := _weight_argument(last)) and f"{step}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _as_accepted(estimator: Any, X: Matrix) -> Matrix:
    if not sparse.issparse(X) or not _tags(estimator).input_tags.sparse:
        return dense(X)
    # scikit-learn's compiled code takes 32-bit indices only, which csr_matrix picks where they fit.
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | np.number | None)


def _blank(key: str, estimator: Any, grid: Space) -> Adapted:
    return object.__new__(_classes.get(key) or _make(key, estimator, grid))


def _make(key: str, estimator: Any, grid: Mapping[str, Any]) -> type[Adapted]:
    estimator = clone(estimator)
    defaults = {}
    forwarded = {}
    given = estimator.get_params()
    base = AdaptedClassifier if _estimator_type(estimator) == "classifier" else AdaptedRegressor
    # These two become the defaults of the framework's parameters of the same names.
    for name in ("random_state", "class_weight"):
        if given.get(name) is not None and name in base.rules and base.rules[name].accepts(given[name]):
            defaults[name] = given[name]
            estimator.set_params(**{name: None})
    for own, value in given.items():
        name = own.replace("__", "_")
        if _is_plain(value) and not hasattr(base, name) and not own.endswith(_FRAMEWORK_SETS):
            defaults[name] = value
            forwarded[name] = own
    space: Space = {}
    for own, values in grid.items():
        if (name := own.replace("__", "_")) not in forwarded:
            raise InputError(f"The grid names {own!r}, which is not a parameter. {choices(name, forwarded)}")
        space[name] = values if isinstance(values, Ladder) else list(values)
    if isinstance(mapping := defaults.get("class_weight"), Mapping):
        raise InputError(
            f"Give class_weight={mapping} to the model that from_sklearn returns, not to the estimator."
        )
    body = defaults | {
        "__annotations__": dict.fromkeys(defaults, Any),
        "__doc__": f"{type(estimator).__name__}, on the joined views.",
        "recipe": (key, estimator, space),
        "forwarded": forwarded,
    }
    return _classes.setdefault(key, type(type(estimator).__name__, (base,), body))


def from_sklearn(estimator: Any, grid: Mapping[str, Any] | None = None) -> type[Model]:
    """A model class for a plugin's ``rkmflow_models`` hook, from a scikit-learn estimator.

    Parameters
    ----------
    estimator : classifier, regressor or Pipeline, or its class
        scikit-learn's, or any with the same methods, such as CatBoost's.
        Its parameters become the model's, with the given values as defaults. In a Pipeline, ``svc__C``
        becomes ``svc_C``.
    grid : dict, default=None
        For each parameter, the list or Ladder that a search tries.

    Returns
    -------
    type
        A subclass of :class:`Classifier` or :class:`Regressor`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> Logistic = from_sklearn(LogisticRegression(max_iter=500), {"C": [0.1, 1, 10]})
    >>> Logistic(C=3).fit([[0.0], [1.0], [4.0], [5.0]], ["a", "a", "b", "b"]).predict([[4.5]]).tolist()
    ['b']
    """
    if inspect.isclass(estimator):
        estimator = estimator()
    if not is_estimator(estimator) or _estimator_type(estimator) not in ("classifier", "regressor"):
        given = type(estimator).__name__
        raise InputError(f"from_sklearn needs a scikit-learn classifier or regressor, not a {given}.")
    key = tokenize(clone(estimator), dict(grid or {}))
    return _classes.get(key) or _make(key, estimator, grid or {})
