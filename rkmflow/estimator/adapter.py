"""Any scikit-learn classifier as an rkmflow model."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from dask.base import tokenize
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from rkmflow.errors import InputError
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.kernel import KernelClassifier
from rkmflow.estimator.problem import resolve_weighting
from rkmflow.estimator.space import Ladder, Space
from rkmflow.estimator.training import TrainingData
from rkmflow.registry import choices
from rkmflow.rows.blocks import Block, Matrix, dense

_FRAMEWORK_SETS = ("random_state", "decision_function_shape")
_classes: dict[str, type["Adapted"]] = {}
"""A hook is called many times, and must return the same class each time."""


class Adapted(Classifier):
    """The base of the classes that :func:`from_sklearn` makes. A weighting scheme sees an RBF kernel."""

    weighting: Any = None

    multiview = False
    recipe: ClassVar[tuple[str, Any, Space]]
    """A key, the unfitted estimator and its grid."""
    forwarded: ClassVar[dict[str, str]]
    """The estimator's own name for each parameter."""

    def check_parameters(self) -> None:
        super().check_parameters()
        if (resolve_weighting(self.weighting) or self.class_weight) and not _weight_argument(self.recipe[1]):
            raise InputError(
                f"{type(self).__name__} takes no row weights. Leave weighting and class_weight unset."
            )

    def nonnegative_views(self, n_views: int) -> list[bool]:
        return [get_tags(self.recipe[1]).input_tags.positive_only] * n_views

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
        name, weights = type(self).__name__, data.weights
        estimator = self._configured(data.seed)
        row_bytes = data.rows.row_bytes if get_tags(estimator).input_tags.sparse else 8 * data.widths[0]
        remedy = "use a model that works out of core, such as model=rkm"
        data.require_memory(3 * len(data) * row_bytes, f"{name} on {len(data):,} rows", remedy)
        if resolve_weighting(self.weighting):
            weigher = KernelClassifier(weighting=self.weighting)
            weigher.fit_kernel(data)
            weights = weigher.row_weights(weigher.problem(data))
        self.row_weights_ = None if (weights == 1).all() else np.asarray(weights)
        rows, options = np.flatnonzero(weights), {}
        if not (argument := _weight_argument(estimator)):
            if np.ptp(weights[rows]):  # equal weights, such as calibration gives, favour no row
                raise InputError(f"{name} takes no row weights. Leave sample_weight out.")
        elif (weights[rows] != 1).any():
            options[argument] = weights[rows]
        X = _as_accepted(estimator, data.take(rows)[0])
        try:
            self.estimator_ = estimator.fit(X, data.labels[rows], **options)
        except ValueError as error:
            raise InputError(f"{name} cannot be fitted: {error}") from error

    def decide(self, views: Block) -> np.ndarray:
        X = _as_accepted(self.estimator_, views[0])
        try:
            for method in ("decision_function", "predict_proba"):
                if hasattr(self.estimator_, method):
                    return np.asarray(getattr(self.estimator_, method)(X), dtype=np.float64)
            return np.eye(len(self.classes_))[self.estimator_.predict(X)]
        except ValueError as error:
            raise InputError(f"{type(self).__name__} cannot predict: {error}") from error

    weights_ = KernelClassifier.weights_

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return dict(self.recipe[2])

    def __reduce_ex__(self, protocol: Any) -> Any:
        if "recipe" not in vars(type(self)):  # a subclass, which pickle finds by name
            return super().__reduce_ex__(protocol)
        return _blank, self.recipe, vars(self)


def _weight_argument(estimator: Any) -> str | None:
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return (inner := _weight_argument(last)) and f"{step}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _as_accepted(estimator: Any, X: Matrix) -> Matrix:
    if not sparse.issparse(X) or not get_tags(estimator).input_tags.sparse:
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
    estimator, defaults, forwarded = clone(estimator), {}, {}
    given = estimator.get_params()
    # These two become the defaults of the framework's parameters of the same names.
    for name in ("random_state", "class_weight"):
        if given.get(name) is not None and Adapted.rules[name].accepts(given[name]):
            defaults[name] = given[name]
            estimator.set_params(**{name: None})
    for own, value in given.items():
        name = own.replace("__", "_")
        if _is_plain(value) and not hasattr(Adapted, name) and not own.endswith(_FRAMEWORK_SETS):
            defaults[name], forwarded[name] = value, own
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
        "__doc__": f"scikit-learn's {type(estimator).__name__}, on the joined views.",
        "recipe": (key, estimator, space),
        "forwarded": forwarded,
    }
    return _classes.setdefault(key, type(type(estimator).__name__, (Adapted,), body))


def from_sklearn(estimator: Any, grid: Mapping[str, Any] | None = None) -> type[Classifier]:
    """A model class for a plugin's ``rkmflow_models`` hook, from a scikit-learn classifier or its class.

    The estimator's parameters become the model's, with the given values as defaults; in a Pipeline,
    ``svc__C`` becomes ``svc_C``. ``grid`` maps parameters to the lists or Ladders that a search tries.

    >>> from sklearn.linear_model import LogisticRegression
    >>> Logistic = from_sklearn(LogisticRegression(max_iter=500), {"C": [0.1, 1, 10]})
    >>> Logistic(C=3).fit([[0.0], [1.0], [4.0], [5.0]], ["a", "a", "b", "b"]).predict([[4.5]]).tolist()
    ['b']
    """
    if inspect.isclass(estimator):
        estimator = estimator()
    if not isinstance(estimator, BaseEstimator) or not is_classifier(estimator):
        raise InputError(f"from_sklearn needs a scikit-learn classifier, not a {type(estimator).__name__}.")
    key = tokenize(clone(estimator), dict(grid or {}))
    return _classes.get(key) or _make(key, estimator, grid or {})
