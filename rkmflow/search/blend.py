"""A weighted average of any models.

Each member is fitted on all rows, and on the same few splits of them. With F_m its values, which for classes
are calibrated log probabilities, the blend gives sum_m w_m F_m. The weights are at least 0, add up to 1, and
minimise the target's loss on the held-out rows plus a pull towards equal weights.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from rkmflow.errors import InputError
from rkmflow.estimator.adapter import from_sklearn, is_estimator
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.confidence.calibration import fit_link, log_odds_of
from rkmflow.estimator.confidence.held_out import RELEARNED_ROWS, HeldOut, refitted, relearning_splits
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import Model
from rkmflow.estimator.regressor import Regressor
from rkmflow.estimator.target import Target
from rkmflow.parameters import Rule, is_list, one_of
from rkmflow.registry import plugins
from rkmflow.rows.folds import Fold
from rkmflow.rows.intake import join_views
from rkmflow.rows.schema import Schema
from rkmflow.rows.store import RowStore
from rkmflow.runtime.progress import progress, trial_fits
from rkmflow.runtime.workspace import Workspace
from rkmflow.search.auto import MACHINES, machines_for, with_quick_solver
from rkmflow.search.plain_numbers import Conversion, converted, converted_bytes, fit_conversion

PULL = 4.0
"""How hard the weights are drawn towards equal ones, in units of one held-out row's mean loss."""
SHALLOW_TREES = {"max_leaf_nodes": 5, "learning_rate": 0.06}
LEAST_WEIGHT = 0.02
"""A member with less is not worth its time in prediction, and is dropped."""
PASSED_ON = ("solver", "n_centres", "device")
"""The blend's parameters that its named kernel machines get."""
_MODELS = Rule(
    "a list of models or their names",
    lambda x: (
        is_list(x)
        and len(x) > 0
        and all(isinstance(model, str | Model) or is_estimator(model) for model in x)
    ),
)


class BlendModel(Model):
    """What the blends of classifiers and of regressors share.

    Parameters
    ----------
    models : list of Model, str or estimator, default=None
        The members, which are not changed. One that is given by name learns its kernel, if it has one. By
        default they are the kernel machines for this kind of target, and ``boosting`` with deep and with
        shallow trees. Beside a learned kernel, the other members get their columns standardised.
    solver : str, default="auto"
    n_centres : int, default=2000
    device : "cpu" or "cuda", default="cpu"
        These go to the kernel machines that are given by name.

    Attributes
    ----------
    members_ : list of Model
        The fitted members that have weight.
    member_weights_ : ndarray
        Their weights, which add up to 1.
    """

    models: Sequence[str | Model] | None = None
    solver: str = "auto"
    n_centres: int = 2000
    device: str = "cpu"

    positional: ClassVar[tuple[str, ...]] = ("models",)
    values_grow_with_weight = False
    rules: ClassVar[dict[str, Rule]] = {"models": one_of(None) | _MODELS}
    record: ClassVar[tuple[str, ...]] = ("members_", "member_weights_", "conversions_", "links_")

    def members(self, target: Target | None = None) -> list[Model]:
        """Unfitted copies of the members. Default ones that would not suit the ``target`` are left out."""
        if self.models is None:
            names = list(MACHINES[self.target_kind])
            if target is not None:  # beside a likelihood, squared loss always adds something
                names = list(dict.fromkeys([*machines_for(target), names[-1]]))
            trees = [self._named("boosting"), self._named("boosting").set_params(**SHALLOW_TREES)]
            return [*map(self._named, names), *trees]
        return [self._named(model) if isinstance(model, str) else _as_model(model) for model in self.models]

    def _named(self, name: str) -> Model:
        """The member of this name, or its counterpart for the blend's kind of target."""
        model = plugins().get("model", name)()
        if model.target_kind != self.target_kind and model.counterpart:
            model = plugins().get("model", model.counterpart)()
        if isinstance(model, BorderedModel):
            model.set_params(kernel="learned", **{key: getattr(self, key) for key in PASSED_ON})
        return with_quick_solver(model, learns=True)

    def check_parameters(self) -> None:
        super().check_parameters()
        for member in self.members():
            member.check_parameters()
            if not issubclass(Target.named(member.target_kind), Target.named(self.target_kind)):
                raise InputError(
                    f"This blend predicts {self.target_kind}, and its member {type(member).__name__} does "
                    "not. Give members of one kind."
                )

    def nonnegative_views(self, n_views: int) -> list[bool]:
        return np.any([member.nonnegative_views(n_views) for member in self.members()], axis=0).tolist()

    def unscaled_views(self, n_views: int) -> list[bool]:
        return np.any([member.unscaled_views(n_views) for member in self.members()], axis=0).tolist()

    def coded_views(self, n_views: int) -> list[bool]:
        return np.any([member.coded_views(n_views) for member in self.members()], axis=0).tolist()

    def precomputed_views(self, n_views: int) -> list[bool]:
        first, *others = (member.precomputed_views(n_views) for member in self.members())
        if any(own != first for own in others):
            raise InputError("The members of a blend must agree on which views are precomputed kernels.")
        return first

    def vector_bytes(self, n_rows: int, n_outputs: int) -> int:
        return max(member.vector_bytes(n_rows, n_outputs) for member in self.members())

    def learn(self, data: TrainingData) -> None:
        data = replace(data, sample_weight=data.weights, present=None, layout=None)
        self.members_: list[Model] = []
        self.conversions_: list[list[Conversion | None]] = []
        try:
            splits = relearning_splits(data, max(self.most_trial_rows, RELEARNED_ROWS))
        except InputError:
            splits = []
        values = []
        for member in progress("fitting the blend's members", self.members(data.target)):
            conversions = self._conversions(member, data)
            own = _member_data(member, conversions, data)
            fitted = member.for_trial().set_params(views=None).fit_data(own)
            self.members_.append(fitted)
            self.conversions_.append(conversions)
            if splits:
                values.append(_held_out_values(fitted, own, splits))

        count = len(self.members_)
        self.member_weights_ = np.full(count, 1 / count)
        self.links_: list[Any] = [None] * count
        if splits:  # or else no row can be held out, and the members' own values count alike
            self._weigh(np.concatenate([test for _, test in splits]), values, data)

    def _weigh(self, rows: np.ndarray, values: list[np.ndarray], data: TrainingData) -> None:
        """Weigh the members by their held-out values for these rows, and drop those that hardly count."""
        target = data.target.take(rows)
        weights = data.weights[rows]
        links = [self._fit_link(own, target, weights) for own in values]
        values = list(map(_on_common_scale, values, links))
        shares = _best_weights(np.array(values), target, weights)
        kept = np.flatnonzero(shares >= min(LEAST_WEIGHT, shares.max()))
        self.members_ = [self.members_[m] for m in kept]
        self.conversions_ = [self.conversions_[m] for m in kept]
        self.links_ = [links[m] for m in kept]
        self.member_weights_ = shares[kept] / shares[kept].sum()
        self.held_out_ = HeldOut(rows, self._averaged([values[m] for m in kept]))

    @cached_property
    def held_out_(self) -> HeldOut | None:
        """The blend's own held-out values, which ``learn`` sets and a model file leaves out."""
        return None

    def held_out_decisions(self, data: TrainingData) -> HeldOut:
        """The values that weighed the members. Their splits keep time order, so they serve for any data."""
        found = self._machine().held_out_
        if found is None:
            return super().held_out_decisions(data)
        return HeldOut(found.rows, self.shape_values(found.values))

    def _conversions(self, member: Model, data: TrainingData) -> list[Conversion | None]:
        """For each view, how this member gets plain numbers, if another one is given raw columns."""
        n_views = len(data.widths)
        raw = self.unscaled_views(n_views)
        wanted_raw = member.unscaled_views(n_views)
        nonnegative = member.nonnegative_views(n_views)
        return [
            fit_conversion(data, v, centred=not nonnegative[v]) if raw[v] and not wanted_raw[v] else None
            for v in range(n_views)
        ]

    def _fit_link(self, values: np.ndarray, target: Target, weights: np.ndarray) -> Any:
        """The calibration of a member with these held-out values, if its kind of value needs one."""
        return None

    def _averaged(self, each: Sequence[np.ndarray]) -> np.ndarray:
        return np.tensordot(self.member_weights_, np.array(each), axes=1)

    def decide_rows(
        self, rows: RowStore, workspace: Workspace, absent: Sequence[int] = ()
    ) -> Iterator[np.ndarray]:
        each = []
        for member, conversions, link in zip(self.members_, self.conversions_, self.links_, strict=True):
            machine = member.fitted_.machine
            own = _member_rows(machine, conversions, rows, workspace)
            blocks = machine.decide_rows(own, workspace, absent if machine.multiview else ())
            each.append(_on_common_scale(machine.shape_values(np.concatenate(list(blocks))), link))
        yield self._averaged(each)

    @property
    def converged_(self) -> bool:
        """Whether every member's solver converged."""
        return all(getattr(member, "converged_", True) for member in self.members_)


class Blend(BlendModel, Classifier):
    """An average of any models, with weights from held-out rows. Given regressors, it is a BlendRegressor.

    Examples
    --------
    >>> from rkmflow import MvRKM
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> blend = Blend([MvRKM(), "forest"], probability="auto").fit(X, X[:, 0] * X[:, 1] > 0)
    >>> blend.predict([[1.0, 1.0], [1.0, -1.0]]).tolist(), round(float(blend.member_weights_.sum()), 6)
    ([True, False], 1.0)
    """

    counterpart = "blend_regressor"

    def __new__(cls, models: Sequence[str | Model] | None = None, **parameters: Any) -> Any:
        given = models if models is not None and is_list(models) else ()
        if cls is Blend and any(is_estimator(own) and isinstance(_as_model(own), Regressor) for own in given):
            return BlendRegressor(models=models, **parameters)
        return super().__new__(cls)

    def _fit_link(self, values: np.ndarray, target: Target, weights: np.ndarray) -> Any:
        return tuple(fit_link(values, target.strata, weights, may_move=True))

    def decision_scale(self) -> str:
        return "log_odds"


Blend.__new__.__signature__ = inspect.signature(Blend.__init__)  # type: ignore[attr-defined]


class BlendRegressor(BlendModel, Regressor):
    """An average of any regressors, with weights from held-out rows.

    Examples
    --------
    >>> from rkmflow import Blend, RKMRegressor
    >>> X = np.linspace(0, 1, 60)[:, None]
    >>> Blend([RKMRegressor(lam=0.01), "linear"]).fit(X, 10 * X[:, 0]).predict([[0.5]]).round().tolist()
    [5.0]
    """

    counterpart = "blend"


def _as_model(model: Any) -> Model:
    """An unfitted copy of one of our models, or of any estimator with scikit-learn's methods."""
    return clone(model) if isinstance(model, Model) else from_sklearn(model)()


def _on_common_scale(values: np.ndarray, link: Any) -> np.ndarray:
    """A member's values as they are averaged: calibrated log odds for classes, and otherwise its own."""
    return values if link is None else log_odds_of(values, *link)


def _member_rows(
    member: Model, conversions: Sequence[Conversion | None], rows: RowStore, workspace: Workspace
) -> RowStore:
    """The rows in the form that one member takes."""
    views = list(rows.views)
    for v, conversion in enumerate(conversions):
        if conversion is not None:
            convert = partial(converted, conversion)
            views[v] = rows.only([v]).computed(convert, converted_bytes(conversion), workspace)
    return RowStore(views) if member.multiview else join_views(RowStore(views), workspace)


def _member_data(member: Model, conversions: Sequence[Conversion | None], data: TrainingData) -> TrainingData:
    """The training data in the form that one member takes."""
    groups = data.groups  # copies are looked for in the rows as they came
    schemas = [None if conversion else own for conversion, own in zip(conversions, data.schema, strict=True)]
    if not member.multiview and len(schemas) > 1:
        schemas = [None if any(conversions) else reduce(Schema.beside, data.schema)]
    rows = _member_rows(member, conversions, data.rows, data.workspace)
    return replace(data, rows=rows, known_schemas=schemas, summaries={}, known_groups=groups)


def _held_out_values(member: Model, data: TrainingData, splits: list[Fold]) -> np.ndarray:
    """A fitted member's values on the splits. A kernel that never saw their rows is not learned again."""
    machine = member.fitted_.machine
    if data.reserved is not None:
        data = replace(data, settled_kernel=getattr(machine, "kernel_", None))
    with trial_fits():
        return refitted(machine, machine.class_weighted(data), splits).values


def _best_weights(values: np.ndarray, target: Target, weights: np.ndarray) -> np.ndarray:
    """The members' weights, from their held-out values of shape (members, rows, ...)."""
    from scipy.optimize import minimize

    equal = np.full(len(values), 1 / len(values))

    def loss(shares: np.ndarray) -> float:
        return target.loss(np.tensordot(shares, values, axes=1), weights)

    unit = min(map(loss, np.eye(len(values)))) or 1.0

    def objective(shares: np.ndarray) -> float:
        return loss(shares) / unit + PULL * np.sum((shares - equal) ** 2) / len(target)

    add_up_to_one = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    found = minimize(
        objective, equal, method="SLSQP", bounds=[(0, 1)] * len(values), constraints=add_up_to_one
    )
    return found.x if np.isfinite(found.x).all() else equal
