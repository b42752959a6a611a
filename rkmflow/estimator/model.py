"""The base of every model."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rkmflow.errors import InputError
from rkmflow.estimator.confidence.held_out import HeldOut, HeldOutValues, refitted, trial_splits
from rkmflow.estimator.configurable import Configurable
from rkmflow.estimator.fitted import Fitted, new_machine
from rkmflow.estimator.inputs import reading
from rkmflow.estimator.inputs.data import TrainingData, as_float
from rkmflow.estimator.inputs.labels import weight_array
from rkmflow.estimator.inputs.layout import TrainingLayout
from rkmflow.estimator.inputs.views import ViewsLike, as_views, matched_to
from rkmflow.estimator.missing_views.view_models import fit_view_models
from rkmflow.estimator.space import Space
from rkmflow.estimator.target import Target
from rkmflow.parameters import BOOLEAN, Rule, integer, is_list, one_of
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import memory_bytes
from rkmflow.runtime.engine import Call, ship
from rkmflow.runtime.progress import progress, trial_fits
from rkmflow.runtime.workspace import Workspace

if TYPE_CHECKING:
    from rkmflow.estimator.solving.problem import Weighting

SWITCH = BOOLEAN | one_of("auto")
DECIDED_ROWS = 1024
"""The most rows that ``decide`` is given at once."""
_WIDTHS = Rule(
    "a list of positive widths", lambda x: is_list(x) and len(x) > 0 and all(map(integer(1).accepts, x))
)
_GENERATOR = Rule("a RandomState", lambda x: isinstance(x, np.random.RandomState))


class Model(Configurable):
    """The base of every model. A subclass writes :meth:`learn` and :meth:`decide`.

    Most models start from :class:`Classifier` or :class:`Regressor`, which add the target and ``predict``.

    A model holds its parameters, and a fit adds one record, ``fitted_``. ``learn`` and ``decide`` run on a
    copy of the model inside that record, whose fitted attributes can be read from the model itself.

    Parameters
    ----------
    views : list of int, default=None
        The widths of the views, when X is one matrix that holds them side by side.
    memory : str or int, default="auto"
        The budget, such as "500MB". "auto" is half of what the process or worker has.
    random_state : int, RandomState or None, default=0
        The seed of every sample and fold.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns, over all views.
    view_widths_ : list of int
        The number of columns in each view.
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

    views: list[int] | None = None
    memory: str | int = "auto"
    random_state: int | np.random.RandomState | None = 0

    target_kind: ClassVar[str] = "none"
    """The ``kind`` of :class:`Target` that the model learns from."""
    counterpart: ClassVar[str | None] = None
    """The plugin name of the model that a run takes instead when the label is of another kind."""
    multiview: ClassVar[bool] = True
    """If False, the views' columns are joined into one view."""
    any_view_count: ClassVar[bool] = False
    """Whether a multiview model can take a single view. If not, it is given that view in every place."""
    values_grow_with_weight: ClassVar[bool] = True
    """Whether the values may scale with the total weight. A fit on fewer rows then gets that of all rows."""
    most_trial_rows: ClassVar[int] = 2000
    """The most rows in a fit that only serves to get held-out values."""
    rules: ClassVar[dict[str, Rule]] = {
        "views": one_of(None) | _WIDTHS,
        "random_state": integer(0) | one_of(None) | _GENERATOR,
    }
    record: ClassVar[tuple[str, ...]] = (
        "fitted_?",
        "layout_",
        "n_features_in_",
        "view_widths_",
        "feature_names_in_?",
    )
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    if TYPE_CHECKING:  # at run time, an annotation would declare a parameter
        fitted_: Fitted = field(init=False)
        layout_: TrainingLayout = field(init=False)
        n_features_in_: int = field(init=False)
        view_widths_: list[int] = field(init=False)
        feature_names_in_: np.ndarray = field(init=False)

    # What a model writes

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

    def leave_one_out(self, data: TrainingData) -> HeldOut | None:
        """Each row's value from a fit without it and its group, where a cheap formula gives that."""
        return None

    # Fitting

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
        given_groups = {} if groups is None else {"groups": groups}
        data = self.read_training(X, y, sample_weight, **given_groups)
        return self.fit_data(data)

    def read_training(
        self,
        X: ViewsLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> TrainingData:
        """Check and store what :meth:`fit` takes. The model does not change."""
        self.check_parameters()
        return reading.read_training(self, X, y, sample_weight, groups)

    def fit_data(self, data: TrainingData) -> Self:
        """Fit on data from :meth:`read_training`, or on a subset of it."""
        self.check_parameters()
        return self._keep(self._fitted_on(data))

    def _fitted_on(self, data: TrainingData) -> Fitted:
        machine = new_machine(self, data)
        data = machine.class_weighted(data)
        machine.learn(data)  # a kernel machine learns its kernel, and solves

        held_out = HeldOutValues(machine, data)
        with trial_fits():
            view_models = fit_view_models(machine, data, held_out)
            machine.fit_calibration(data, held_out)
        fitted = Fitted(machine, view_models)
        fitted.held_out = held_out.found
        return fitted

    def _keep(self, fitted: Fitted) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.fitted_ = fitted
        for name, value in vars(fitted.machine).items():
            if name.endswith("_") and hasattr(type(self), name):  # or the class's placeholder would hide it
                setattr(self, name, value)
        return self

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.memory != "auto":  # which is always valid, and slow to work out
            memory_bytes(self.memory)

    # What a base writes for its kind of target

    def read_target(self, y: ArrayLike | None) -> Target | None:
        """Check the outcomes. None if the model learns without them."""
        return None

    def note_target(self, target: Target) -> None:
        """Keep what prediction needs to know of the outcomes. Called before :meth:`learn`."""

    def class_weighted(self, data: TrainingData) -> TrainingData:
        """The data with the weights to train on. Only classifiers change them."""
        return data

    def shape_values(self, values: np.ndarray) -> np.ndarray:
        """What :meth:`decide` gave, checked, in the shape that scikit-learn expects."""
        if not np.isfinite(values).all():
            raise InputError(
                "Some decision values overflow. Scale these rows as the training rows were scaled."
            )
        return values

    def fit_calibration(self, data: TrainingData, held_out: HeldOutValues) -> None:
        """Learn from held-out values how sure the model is. Called after :meth:`learn`."""

    def apply_calibration(self, values: np.ndarray) -> np.ndarray:
        """The model's final values, where calibration has moved them."""
        return values

    def for_trial(self) -> Self:
        """An unfitted copy that spends nothing on probabilities, a threshold or intervals."""
        return clone(self)

    # What the model asks of its rows

    def nonnegative_views(self, n_views: int) -> list[bool]:
        """Which of the views, as given, must hold no negative value."""
        return [False] * n_views

    def unscaled_views(self, n_views: int) -> list[bool]:
        """Which of the views, as given, a run should hand over without scaling them."""
        return [False] * n_views

    def coded_views(self, n_views: int) -> list[bool]:
        """Which of the views, as given, may hold categories as codes and text as hashed words."""
        return [False] * n_views

    def precomputed_views(self, n_views: int) -> list[bool]:
        """Which of the views, as given, hold kernel values."""
        return [False] * n_views

    def vector_bytes(self, n_rows: int, n_outputs: int) -> int:
        """The memory that a fit needs for arrays that have an entry for each row."""
        return 8 * n_rows * (2 + n_outputs)

    def for_view(self, view: int, n_views: int) -> Self | None:
        """An unfitted copy for one of the views alone, or None if that view is to play no part."""
        return self.for_trial().set_params(views=None)

    # Held-out values

    def held_out_decisions(self, data: TrainingData) -> HeldOut:
        """Values for training rows from fits that did not see them. Called after :meth:`learn`."""
        left_out = self.leave_one_out(data) if data.times is None else None  # it would train on the future
        if left_out is not None:
            return HeldOut(left_out.rows, self.shape_values(left_out.values))
        return refitted(self, data, trial_splits(data, self.most_trial_rows))

    def calibration_values(self, data: TrainingData) -> HeldOut:
        """The held-out values that calibrate and validate the model. Called after :meth:`learn`."""
        return self.held_out_decisions(data)

    # Predicting

    def value_blocks(self, X: ViewsLike) -> Iterator[np.ndarray]:
        """The fitted model's final values, for one block of the rows after another."""
        queries = reading.read_queries(self._machine(), X, self.memory)
        return self.fitted_.value_blocks(queries)

    def decide_rows(
        self, rows: RowStore, workspace: Workspace, absent: Sequence[int] = ()
    ) -> Iterator[np.ndarray]:
        """:meth:`decide` on each block of stored rows. The ``absent`` views hold only imputed values."""
        pieces = spans(len(rows), min(rows.block_limit(workspace.budget), DECIDED_ROWS))
        if rows.remote:
            machine = ship(self)
            return workspace.engine.run(Call(_decided, [block, machine]) for block in rows.blocks(pieces))
        return (_decided(rows.read(piece), self) for piece in progress("predicting", pieces))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained file that :func:`rkmflow.load` opens."""
        from rkmflow.modelfile import save

        check_is_fitted(self)
        save(self, path)

    @property
    def view_models_(self) -> "list[Model | None] | None":
        """The model of each view alone, if some training rows lacked a view."""
        view_models = self.fitted_.view_models
        return None if view_models is None else view_models.members

    def _machine(self) -> Self:
        """The copy that was fitted. Anything that reads both parameters and fitted attributes asks it."""
        if "layout_" in vars(self):  # this is that copy
            return self
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.fitted_.machine  # type: ignore[return-value]

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name: str) -> Any:
            """Fitted attributes are read from the record."""
            fitted = vars(self).get("fitted_")
            if fitted is not None and name in vars(fitted.machine):
                return vars(fitted.machine)[name]
            return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        fitted = vars(self.fitted_.machine) if self.__sklearn_is_fitted__() else {}
        return sorted({*super().__dir__(), *fitted})

    def __sklearn_is_fitted__(self) -> bool:
        return "fitted_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def matched_for_scoring(
    model: Model, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Any, ...]:
    """The arguments of a fitted model's ``score``, with the rows in one order."""
    views = as_views(X, model._machine().views, type(model).__name__)
    return views, *matched_to(views, y=y, sample_weight=sample_weight)


def target_score(model: Any, X: ViewsLike, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
    """A fitted model's score on these rows, as its kind of target measures it."""
    views, y, sample_weight = matched_for_scoring(model, X, y, sample_weight)
    values, target = np.concatenate(list(model.value_blocks(views))), model.read_target(y)
    if len(target) != len(values):
        raise InputError(f"X has {len(values)} rows, but y has {len(target)}. Give one outcome for each row.")
    return target.score(values, weight_array(1 if sample_weight is None else sample_weight, len(target)))


def _decided(block: Block, machine: Model) -> np.ndarray:
    return machine.decide(as_float(block))
