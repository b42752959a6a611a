"""What every model shares: input checks, labels, weights, probabilities and saving."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from rkmflow.errors import InputError
from rkmflow.estimator.calibration import calibrate, calibration_folds, probabilities, winners
from rkmflow.estimator.configurable import Configurable
from rkmflow.estimator.labels import class_factors, encode, label_array, weight_array
from rkmflow.estimator.space import Space
from rkmflow.estimator.training import TrainingData, as_float
from rkmflow.estimator.views import column_names, split_views
from rkmflow.parameters import BOOLEAN, POSITIVE, Rule, integer, is_list, one_of
from rkmflow.rows.blocks import Block, spans
from rkmflow.rows.intake import join_views, store_views
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import KEPT, memory_bytes
from rkmflow.runtime.progress import progress, trial_fits
from rkmflow.runtime.workspace import Workspace

_WIDTHS = Rule(
    "a list of positive widths", lambda x: is_list(x) and len(x) > 0 and all(map(integer(1).accepts, x))
)
_CLASS_WEIGHTS = Rule(
    "a mapping from class to positive weight",
    lambda x: isinstance(x, Mapping) and all(map(POSITIVE.accepts, x.values())),
)
_GENERATOR = Rule("a RandomState", lambda x: isinstance(x, np.random.RandomState))


class Classifier(ClassifierMixin, Configurable):
    """The base of every model. A subclass writes :meth:`learn` and :meth:`decide`.

    Parameters
    ----------
    views : the widths of the views, when X is one matrix that holds them side by side.
    class_weight : None, "balanced", or a mapping from class to weight.
    probability : whether to calibrate ``predict_proba``, which costs five more fits.
    memory : the budget, such as "500MB"; "auto" is half of what the process or worker has.
    random_state : the seed.
    """

    views: Any = None
    class_weight: Any = None
    probability: bool = False
    memory: Any = "auto"
    random_state: Any = 0

    multiview: ClassVar[bool] = True
    """If False, the views' columns are joined into one view."""
    rules: ClassVar[dict[str, Rule]] = {
        "views": one_of(None) | _WIDTHS,
        "class_weight": one_of(None, "balanced") | _CLASS_WEIGHTS,
        "probability": BOOLEAN,
        "random_state": integer(0) | one_of(None) | _GENERATOR,
    }

    def learn(self, data: TrainingData) -> None:
        """Fit, keeping the result in attributes whose names end in an underscore."""
        raise NotImplementedError

    def decide(self, views: Block) -> np.ndarray:
        """Decision values for a block of rows: (rows,) for two classes, else (rows, classes)."""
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on a list of views, a :class:`Views`, or one matrix. Each may be NumPy, memory-mapped,
        pandas, SciPy sparse or Dask."""
        # A fit that fails leaves the model as it was.
        fitted = object.__new__(type(self))
        fitted.__dict__ = {name: value for name, value in self.__dict__.items() if not name.endswith("_")}
        fitted.fit_data(fitted.read_training(X, y, sample_weight))
        self.__dict__ = fitted.__dict__
        return self

    def read_training(self, X: Any, y: Any, sample_weight: Any = None) -> TrainingData:
        """Check and store training data, and note its layout for prediction."""
        self.check_parameters()
        labels = label_array(y)
        views = split_views(X, self.views, type(self).__name__)
        nonnegative = self.nonnegative_views(len(views))
        if len(labels) != views[0].shape[0] and not np.isnan(views[0].shape[0]):
            raise _label_count_error(len(labels), views[0].shape[0])
        weights = np.broadcast_to(1.0, len(labels))
        if sample_weight is not None:
            weights = weight_array(sample_weight, len(labels))
        used = None if weights.all() else np.flatnonzero(weights)
        weights = weights if used is None else weights[used]
        classes, codes = encode(labels if used is None else labels[used]) if len(labels) else (labels, labels)

        workspace = Workspace.open(self.memory)
        vectors = self._vector_bytes(len(codes), len(classes))
        workspace.budget.require(vectors / KEPT, f"Fitting {len(codes):,} rows in {len(classes)} classes")
        workspace.budget.claim(workspace, vectors, force=True)
        rows = store_views(views, workspace, nonnegative, copy=self.multiview or len(views) == 1)
        if len(rows) != len(labels):
            raise _label_count_error(len(labels), len(rows))
        self.note_layout(rows, list(map(column_names, views)), used)
        if (names := column_names(X)) is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        if not self.multiview:
            rows = join_views(rows, workspace)
        if used is not None:
            rows = rows.subset(used, workspace)
        return TrainingData(rows, classes, codes, weights, weights, workspace, self._seed())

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
        if self.class_weight is None:
            return replace(data, weights=data.sample_weight)
        factors = class_factors(self.class_weight, data.classes, np.bincount(data.labels, data.sample_weight))
        return replace(data, weights=data.sample_weight * factors[data.labels])

    def fit_data(self, data: TrainingData) -> Self:
        """Fit on data from :meth:`read_training`, or on a subset of it."""
        self.check_parameters()
        if self.probability:
            with trial_fits():
                self.calibration_ = self._calibrate(data)
        self.classes_ = data.classes
        self.learn(self.class_weighted(data))
        return self

    def _calibrate(self, data: TrainingData) -> tuple[float, float]:
        decisions, held_out = [], []
        for train, test in progress("calibrating", calibration_folds(data)):
            fold = data.subset(train)
            # With the weight of the whole, a fold's decision values have the scale of the final model's.
            fold.sample_weight = fold.sample_weight * (data.sample_weight.sum() / fold.sample_weight.sum())
            model = clone(self).set_params(probability=False)
            model.note_layout(fold.rows)
            model.fit_data(fold)
            decisions.append(model.decide_stored(data.rows.subset(test, data.workspace), data.workspace))
            held_out.append(test)
        rows = np.concatenate(held_out)
        return calibrate(np.concatenate(decisions), data.labels[rows], data.sample_weight[rows])

    def _read_queries(self, X: Any) -> tuple[RowStore, Workspace]:
        check_is_fitted(self, "classes_")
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
        """Decision values in scikit-learn's shape."""
        if not np.isfinite(decisions).all():
            raise InputError(
                "Some decision values overflow. Scale these rows as the training rows were scaled."
            )
        if decisions.ndim == 2 and decisions.shape[1] <= 2:
            return decisions[:, 0] if decisions.shape[1] == 1 else decisions[:, 1] - decisions[:, 0]
        return decisions

    def decide_stored(self, rows: RowStore, workspace: Workspace) -> np.ndarray:
        return np.concatenate(list(self._decisions(rows, workspace)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Shape (n,) for two classes, where positive means ``classes_[1]``; else (n, classes)."""
        return self.decide_stored(*self._read_queries(X))

    def predict(self, X: Any) -> np.ndarray:
        places = [winners(values) for values in self._decisions(*self._read_queries(X))]
        return self.classes_[np.concatenate(places)]

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, of shape (n, classes). Needs ``probability=True``."""
        check_is_fitted(self, "calibration_")
        return probabilities(self.decision_function(X), *self.calibration_)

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

        check_is_fitted(self, "classes_")
        save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _label_count_error(labels: int, rows: int) -> InputError:
    return InputError(f"y has {labels} labels but the views have {rows} rows. Give one label per row.")
