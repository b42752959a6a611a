"""What every model shares: fitting, held-out values, missing views and saving."""

import copy
import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rkmflow.errors import BudgetError, InputError
from rkmflow.estimator.confidence.held_out import HeldOut, refitted, trial_splits
from rkmflow.estimator.configurable import YieldingProperty
from rkmflow.estimator.inputs.data import Queries, TrainingData, as_float
from rkmflow.estimator.inputs.reading import ViewReader
from rkmflow.estimator.inputs.views import ViewsLike, as_views, matched_to
from rkmflow.estimator.missing_views import view_models as missing
from rkmflow.estimator.space import Space
from rkmflow.estimator.target import Target
from rkmflow.kernels.summed import SummedKernel
from rkmflow.parameters import BOOLEAN, one_of
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.engine import Call, ship
from rkmflow.runtime.progress import progress, trial_fits
from rkmflow.runtime.workspace import Workspace

if TYPE_CHECKING:
    from rkmflow.estimator.solving.problem import Weighting

SWITCH = BOOLEAN | one_of("auto")


def _decided(block: Block, model: "Model") -> np.ndarray:
    return model.decide(as_float(block))


class Model(ViewReader):
    """The base of every model. A subclass writes :meth:`learn` and :meth:`decide`.

    Most models start from :class:`Classifier` or :class:`Regressor`, which add the target and ``predict``.

    Attributes
    ----------
    view_models_ : list or None
        If some training rows lacked a view, the model of each view alone.

    Examples
    --------
    >>> class Centre(Model):
    ...     def learn(self, data):
    ...         self.centre_ = np.average(data.take()[0], axis=0, weights=data.weights)
    >>> Centre().fit([[1.0, 2.0], [3.0, 6.0]]).centre_
    array([2., 4.])
    """

    target_kind: ClassVar[str] = "none"
    """What the model learns from: "classes", "numbers" or "none"."""
    counterpart: ClassVar[str | None] = None
    """The plugin name of the model that a run takes instead when the label is of another kind."""
    any_view_count: ClassVar[bool] = False
    """Whether a multiview model can take a single view. If not, it is given that view in every place."""
    values_grow_with_weight: ClassVar[bool] = True
    """Whether the values may scale with the total weight. A fit on fewer rows then gets that of all rows."""
    most_trial_rows: ClassVar[int] = 2000
    """The most rows in a fit that only serves to get held-out values."""
    record: ClassVar[tuple[str, ...]] = ("models_by_view_", "view_blend_", "replaced_parameters_")
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def learn(self, data: TrainingData) -> None:
        """Fit, keeping the result in attributes whose names end in an underscore."""
        raise NotImplementedError

    def decide(self, views: Block) -> np.ndarray:
        """The model's values for a block of rows: decision values, predicted numbers or scores."""
        raise NotImplementedError

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        """The values to try for ``mode`` "paper" or "auto". The search drops the names in ``fixed``."""
        return {}

    def smoothness(self) -> tuple[float, ...]:
        """Among candidates that score alike, a search takes the one for which this is largest."""
        return ()

    def schemes(self) -> list["Weighting"]:
        """The weighting schemes to apply. Their weights multiply."""
        return []

    def fit(
        self,
        X: ViewsLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. A fit that fails leaves it as it was.

        Parameters
        ----------
        X : list or dict of views, Views, or one matrix
            Each view has shape (n, its columns). It may be a NumPy, memory-mapped, SciPy sparse or Dask
            array, or a pandas, Dask, Arrow or polars frame. A row of NaN marks a missing view.
        y : array-like of shape (n,) or (n, targets)
            The labels or numbers.
        sample_weight : array-like of shape (n,), default=None
            Weights of at least 0. A row of weight 0 is dropped.
        groups : array-like of shape (n,), default=None
            Rows of one group stay on one side of every fold. Without groups, copied rows do.
        """
        fitted = object.__new__(type(self))
        fitted.__dict__ = {name: value for name, value in self.__dict__.items() if not name.endswith("_")}
        extra = {} if groups is None else {"groups": groups}
        fitted.fit_data(fitted.read_training(X, y, sample_weight, **extra))
        self.__dict__ = fitted.__dict__
        return self

    def class_weighted(self, data: TrainingData) -> TrainingData:
        """The data with the weights to train on. Only classifiers change them."""
        return data

    def note_target(self, target: Target) -> None:
        """Keep what prediction needs to know of the outcomes. Called before :meth:`learn`."""

    def fit_data(self, data: TrainingData) -> Self:
        """Fit on data from :meth:`read_training`, or on a subset of it."""
        self.check_parameters()
        self.__dict__.pop("replaced_parameters_", None)
        self.models_by_view_: list[Model | None] | None = None
        self.view_blend_: missing.Blend | None = None
        self.note_target(data.target)
        data = self.class_weighted(data)
        self.learn(data)
        with trial_fits():
            held_out = None
            if data.present is not None and data.target.n_columns:
                held_out = missing.fit_view_models(self, data, data.present)
            self.measure_confidence(data, held_out)
        self.replaced_parameters_: dict[str, object] = {}
        return self

    @YieldingProperty
    def view_models_(self) -> "list[Model | None] | None":
        """The model of each view alone, if some training rows lacked a view."""
        return self.models_by_view_

    def measure_confidence(self, data: TrainingData, held_out: HeldOut | None) -> None:
        """Learn from held-out values how sure the fitted model is. They are passed if already known."""

    def for_trial(self) -> Self:
        """An unfitted copy that spends nothing on probabilities, a threshold or intervals."""
        return clone(self)

    def leave_one_out(self, data: TrainingData) -> HeldOut | None:
        """Each row's value from a fit without it and its group, where a cheap formula gives that."""
        return None

    def held_out_decisions(self, data: TrainingData) -> HeldOut:
        """Values for training rows from fits that did not see them. Called after :meth:`learn`."""
        if (held_out := self.leave_one_out(data)) is not None:
            return HeldOut(held_out.rows, self.checked(held_out.values))
        return refitted(self, data, trial_splits(data, self.most_trial_rows), self._settled_kernel())

    def _settled_kernel(self) -> SummedKernel | None:
        """What held-out fits take over from this one, because finding it again would cost too much."""
        return None

    def _calibration_values(self, data: TrainingData) -> HeldOut:
        return self.held_out_decisions(data)

    def try_held_out(self, data: TrainingData, demanded: bool) -> HeldOut | None:
        """None where the rows, groups or budget allow no held-out fit, unless it is ``demanded``."""
        try:
            return self._calibration_values(data)
        except (InputError, BudgetError):
            if demanded:
                raise
            return None

    def for_view(self, view: int, n_views: int) -> Self | None:
        """An unfitted copy for one of the views alone, or None if that view is to play no part."""
        return self.for_trial().set_params(views=None)

    def without_views(self, absent: list[int], workspace: Workspace) -> Self:
        """A model for rows whose ``absent`` views hold only stand-ins. By default it takes those as real."""
        return self

    def _decide_blocks(self, rows: RowStore, workspace: Workspace) -> Iterator[np.ndarray]:
        pieces = spans(len(rows), min(rows.block_limit(workspace.budget), 1024))
        if rows.remote:
            model = ship(self)
            return workspace.engine.run(Call(_decided, [block, model]) for block in rows.blocks(pieces))
        return (_decided(rows.read(piece), self) for piece in progress("predicting", pieces))

    def checked(self, decisions: np.ndarray) -> np.ndarray:
        """The model's values, in the shape that scikit-learn expects."""
        if not np.isfinite(decisions).all():
            raise InputError(
                "Some decision values overflow. Scale these rows as the training rows were scaled."
            )
        return decisions

    def joint_values(self, rows: RowStore, workspace: Workspace) -> Iterator[np.ndarray]:
        """The values of what :meth:`learn` fitted, for one block of complete or filled rows after another."""
        return map(self.checked, self._decide_blocks(rows, workspace))

    def decision_blocks(self, queries: Queries) -> Iterator[np.ndarray]:
        """The model's final values, for one block of the rows after another."""
        if self.view_blend_ is not None and self.models_by_view_ is not None:
            yield missing.blended_values(self, self.models_by_view_, self.view_blend_, queries)
        elif queries.present is not None:
            yield missing.values_with_gaps(self, queries, queries.present)
        else:
            yield from self.joint_values(queries.rows, queries.workspace)

    def value_blocks(self, X: ViewsLike) -> Iterator[np.ndarray]:
        """:meth:`decision_blocks` for rows as the caller gives them."""
        model = self.as_fitted()
        return model.decision_blocks(model.read_queries(X))

    def matched(self, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None) -> tuple[Any, ...]:
        """The arguments of ``score``, with the rows in one order."""
        views = as_views(X, self.as_fitted().views, type(self).__name__)
        return views, *matched_to(views, y=y, sample_weight=sample_weight)

    def decide_stored(
        self, rows: RowStore, workspace: Workspace, present: np.ndarray | None = None
    ) -> np.ndarray:
        """The model's values for rows that are stored as the training rows are."""
        return np.concatenate(list(self.decision_blocks(Queries(rows, workspace, present))))

    def __setattr__(self, name: str, value: object) -> None:
        # Predictions read parameters too, so a fitted model remembers the values that it was fitted with.
        state = self.__dict__
        is_parameter = name in state and name != "memory" and "_" not in (name[0], name[-1])
        if is_parameter and "replaced_parameters_" in state:
            state["replaced_parameters_"] = {name: state[name]} | state["replaced_parameters_"]
        super().__setattr__(name, value)

    def as_fitted(self) -> Self:
        """The model with the parameters that it was fitted with. Every prediction starts here."""
        check_is_fitted(self)
        if not self.replaced_parameters_:
            return self
        fitted = copy.copy(self)
        fitted.__dict__.update(self.replaced_parameters_, replaced_parameters_={})
        return fitted

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained file that :func:`rkmflow.load` opens."""
        from rkmflow.modelfile import save

        check_is_fitted(self)
        save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return "replaced_parameters_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
