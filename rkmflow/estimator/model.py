"""What every model shares: input checks, weights, the memory budget and saving."""

import copy
import os
from collections.abc import Collection, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rkmflow.errors import InputError
from rkmflow.estimator.configurable import Configurable
from rkmflow.estimator.labels import weight_array
from rkmflow.estimator.space import Space
from rkmflow.estimator.target import NoTarget, Target
from rkmflow.estimator.training import TrainingData, as_float
from rkmflow.estimator.views import Views, column_names, split_views
from rkmflow.parameters import Rule, integer, is_list, one_of
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.intake import join_views, store_views
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import KEPT, memory_bytes
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace

_WIDTHS = Rule(
    "a list of positive widths", lambda x: is_list(x) and len(x) > 0 and all(map(integer(1).accepts, x))
)
_GENERATOR = Rule("a RandomState", lambda x: isinstance(x, np.random.RandomState))


class Model(Configurable):
    """The base of every model. A subclass writes :meth:`learn` and :meth:`decide`.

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
    """

    views: list[int] | None = None
    memory: str | int = "auto"
    random_state: int | np.random.RandomState | None = 0

    target_kind: ClassVar[str] = "none"
    """What the model learns from: "classes", "numbers" or "none"."""
    counterpart: ClassVar[str | None] = None
    """The plugin name of the model that a run takes instead when the label is of another kind."""
    multiview: ClassVar[bool] = True
    """If False, the views' columns are joined into one view."""
    rules: ClassVar[dict[str, Rule]] = {
        "views": one_of(None) | _WIDTHS,
        "random_state": integer(0) | one_of(None) | _GENERATOR,
    }
    record: ClassVar[tuple[str, ...]] = (
        "n_samples_",
        "used_rows_",
        "n_features_in_",
        "view_widths_",
        "sparse_views_",
        "view_columns_",
        "feature_names_in_?",
        "replaced_parameters_?",
    )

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

    def nonnegative_views(self, n_views: int) -> list[bool]:
        """Which of the views, as given, must hold no negative value."""
        return [False] * n_views

    def check_parameters(self) -> None:
        super().check_parameters()
        memory_bytes(self.memory)

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit on a list of views, a :class:`Views`, or one matrix."""
        # A fit that fails leaves the model as it was.
        fitted = object.__new__(type(self))
        fitted.__dict__ = {name: value for name, value in self.__dict__.items() if not name.endswith("_")}
        data = fitted.read_training(X, y, sample_weight)
        if groups is not None:
            data.groups = np.asarray(groups)[slice(None) if fitted.used_rows_ is None else fitted.used_rows_]
        fitted.fit_data(data)
        self.__dict__ = fitted.__dict__
        return self

    def read_target(self, y: Any) -> Target | None:
        """Check the outcomes. None if the model learns without them."""
        return None

    def read_training(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> TrainingData:
        """Check and store training data, and note its layout for prediction."""
        self.check_parameters()
        target = self.read_target(y)
        views = split_views(X, self.views, type(self).__name__)
        nonnegative = self.nonnegative_views(len(views))
        if target is None:
            target = NoTarget(len(Views(views)))
        count = len(target)
        if count != views[0].shape[0] and not np.isnan(views[0].shape[0]):
            raise _label_count_error(count, views[0].shape[0])
        weights = np.broadcast_to(1.0, count) if sample_weight is None else weight_array(sample_weight, count)
        used = None if weights.all() else np.flatnonzero(weights)
        if used is not None:
            target, weights = target.take(used), weights[used]
        target = target.for_training()

        workspace = Workspace.open(self.memory)
        outputs = getattr(target, "n_classes", max(target.n_columns, 1))
        vectors = self._vector_bytes(len(target), outputs)
        task = f" in {outputs} classes" if target.kind == "classes" else ""
        workspace.budget.require(vectors / KEPT, f"Fitting {len(target):,} rows{task}")
        workspace.budget.claim(workspace, vectors, force=True)
        rows = store_views(views, workspace, nonnegative, copy=self.multiview or len(views) == 1)
        if len(rows) != count:
            raise _label_count_error(count, len(rows))
        self.note_layout(rows, list(map(column_names, views)), used)
        if (names := column_names(X)) is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        if not self.multiview:
            rows = join_views(rows, workspace)
        if used is not None:
            rows = rows.subset(used, workspace)
        return TrainingData(rows, target, weights, weights, workspace, self._seed())

    def note_layout(
        self, rows: RowStore, names: list[Any] | None = None, used: np.ndarray | None = None
    ) -> None:
        """Note the shape of the training views, which those to be predicted must match."""
        self.n_samples_, self.used_rows_, self.n_features_in_ = len(rows), used, sum(rows.widths)
        self.view_widths_, self.sparse_views_ = rows.widths, [view.sparse for view in rows.views]
        self.view_columns_ = names or [None] * len(rows.views)

    def _vector_bytes(self, n: int, n_classes: int) -> int:
        return 8 * n * (2 + n_classes)

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int((self.random_state or np.random).randint(2**31 - 1))

    def class_weighted(self, data: TrainingData) -> TrainingData:
        """The data with the weights to train on. Only classifiers change them."""
        return data

    def note_target(self, target: Target) -> None:
        """Keep what prediction needs to know of the outcomes. Called before :meth:`learn`."""

    def fit_data(self, data: TrainingData) -> Self:
        """Fit on data from :meth:`read_training`, or on a subset of it."""
        self.check_parameters()
        self.note_target(data.target)
        self.learn(self.class_weighted(data))
        return self

    def as_fitted(self) -> Self:
        """The model with the parameters that it was fitted with. Every prediction starts here."""
        check_is_fitted(self)
        if not (replaced := vars(self).get("replaced_parameters_")):
            return self
        fitted = copy.copy(self)
        vars(fitted).update(replaced, replaced_parameters_={})
        return fitted

    def _read_queries(self, X: Any) -> tuple[RowStore, Workspace]:
        check_is_fitted(self)
        name = type(self).__name__
        views = split_views(X, self.views, name)
        if len(views) != len(self.view_widths_):
            raise InputError(
                f"{name} was fitted on {len(self.view_widths_)} view(s) of widths {self.view_widths_}, "
                f"but got {len(views)}. Pass the same views, as a list."
            )
        for v, (view, width, names) in enumerate(
            zip(views, self.view_widths_, self.view_columns_, strict=True)
        ):
            label = "X" if len(views) == 1 else f"view {v + 1}"
            if view.shape[1] != width:
                raise InputError(
                    f"{label} has {view.shape[1]} features, but {name} is expecting {width} features "
                    "as input."
                )
            if names and (given := column_names(view)) and given != names:
                new, old = next(pair for pair in zip(given, names, strict=True) if pair[0] != pair[1])
                raise InputError(
                    f"{label} has the column {new!r} where training had {old!r}. The feature names should "
                    "match those that were passed during fit, in the same order."
                )
        workspace = Workspace.open(self.memory)
        workspace.budget.claim(workspace, workspace.budget.room / 2)  # the model's own rows are here too
        rows = store_views(
            views, workspace, self.nonnegative_views(len(views)), self.sparse_views_, copy=False
        )
        return rows if self.multiview else join_views(rows, workspace), workspace

    def _decide_blocks(self, rows: RowStore, workspace: Workspace) -> Iterator[np.ndarray]:
        size = min(rows.block_limit(workspace.budget), 1024)
        return (self.decide(as_float(rows.read(i))) for i in progress("predicting", spans(len(rows), size)))

    def _decisions(self, rows: RowStore, workspace: Workspace) -> Iterator[np.ndarray]:
        return (self.checked(values) for values in self._decide_blocks(rows, workspace))

    def checked(self, decisions: np.ndarray) -> np.ndarray:
        """The model's values, in the shape that scikit-learn expects."""
        if not np.isfinite(decisions).all():
            raise InputError(
                "Some decision values overflow. Scale these rows as the training rows were scaled."
            )
        return decisions

    def decide_stored(self, rows: RowStore, workspace: Workspace) -> np.ndarray:
        return np.concatenate(list(self._decisions(rows, workspace)))

    def per_input_row(self, values: np.ndarray) -> np.ndarray:
        """Values for the training data's rows, with zeros put back for rows of ``sample_weight`` zero."""
        if self.used_rows_ is None:
            return values
        spread = np.zeros((self.n_samples_, *values.shape[1:]))
        spread[self.used_rows_] = values
        return spread

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained file that :func:`rkmflow.load` opens."""
        from rkmflow.modelfile import save

        check_is_fitted(self)
        save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "view_widths_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _label_count_error(labels: int, rows: int) -> InputError:
    return InputError(f"y has {labels} labels but the views have {rows} rows. Give one label per row.")
