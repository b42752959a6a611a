"""A model together with the reading and preprocessing that it was trained with."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import match_labels
from rkmflow.data.layout import Layout
from rkmflow.data.preprocessing import Preprocessor
from rkmflow.data.readers import read_dataset
from rkmflow.data.targets import NUMERIC_TARGETS
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.views import Views, as_views
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import is_supervised
from rkmflow.experiments.drift import DriftCheck, summarise
from rkmflow.experiments.explanations.columns import OriginalColumns, view_names
from rkmflow.experiments.explanations.reasons import reason_columns, typical_row
from rkmflow.experiments.explanations.screening import is_precomputed
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.seen_rows import fingerprints
from rkmflow.modelfile import save
from rkmflow.rows.blocks import Block

if TYPE_CHECKING:
    import pandas as pd

    from rkmflow.data.readers.records import RecordReader

RawRows = Any
"""A path, a frame, a dict, a list of dicts, a Dataset, an array, or a list or dict of views."""


def _offers(method: str) -> Callable[[PreparedModel], bool]:
    return lambda self: hasattr(self.model, method)


class PreparedModel(BaseEstimator):
    """What a run saves: a scikit-learn estimator on raw rows.

    It takes a path, a DataFrame, a dict of columns, one row as a dict, a list of dicts, an array, or a
    list or dict of views. Columns are found by name, and read by the rules that read the training rows.
    It has whichever of ``predict``, ``decision_function``, ``predict_proba``, ``predict_interval`` and
    ``transform`` its model has. They raise a :class:`DriftWarning` for rows unlike the training rows.

    Parameters
    ----------
    preprocessor : Preprocessor
        Encodes, fills and scales the columns.
    model : Model
        Takes the preprocessed views. ``model__lam`` and the like name its parameters.
    layout : dict, default=None
        How the training rows were read. A clone keeps it, and so divides a table into the same views and
        leaves out the same label, id and dropped columns. None has it worked out by the first fit.

    Examples
    --------
    >>> import rkmflow
    >>> table = {"dose": [1, 2, 3, 4, 11, 12, 13, 14], "ward": list("abababab"), "ill": list("nnnnyyyy")}
    >>> model = rkmflow.train(table, label="ill", evaluate="none", search="none").model
    >>> model.predict({"ward": "B", "dose": 12.5}).tolist()
    ['y']
    """

    record: ClassVar[tuple[str, ...]] = ("typical_row_?", "relevance_?", "fingerprints_?", "summaries_?")

    def __init__(self, preprocessor: Preprocessor, model: Model, layout: Json | None = None) -> None:
        self.preprocessor = preprocessor
        self.model = model
        self.layout = layout

    def fit(
        self,
        X: RawRows,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Preprocess and fit afresh, with no search. Without y, X holds the label column."""
        train = self._training_rows(X, y)
        fresh = PreparedModel(clone(self.preprocessor), clone(self.model), self.layout)
        weights = None if sample_weight is None else np.asarray(sample_weight)[train.row_numbers]
        if groups is not None:
            train = copy.copy(train)
            train.groups = np.asarray(groups)[train.row_numbers]
        if np.any(self.preprocessor.codes):  # the model's kernel may have been changed since
            fresh.preprocessor.set_params(codes=self.model.coded_views(len(train.views)))
        fresh.model.fit_data(fresh.read_training(train, fresh.preprocess(train), weights))
        fresh.note_training_rows(train)
        self.__dict__.pop("drift_check", None)
        self.__dict__.pop("_record_reader", None)
        self.__dict__.update(vars(fresh), layout=self.layout)
        return self

    def preprocess(self, train: Dataset) -> Block:
        """Fit the preprocessor, note the layout, and give the training rows as the model takes them."""
        views = self.preprocessor.fit_transform(train)
        self.layout = {
            "schema": self.preprocessor.layout,
            "scaling": train.scaling,
            "views": view_names(train),
        }
        return views

    def read_training(self, train: Dataset, views: Block, weights: np.ndarray | None = None) -> TrainingData:
        """Hand the preprocessed rows to the model, which stores them for a search and a fit."""
        labels = train.labels if is_supervised(self.model) else None
        weights = train.weights if weights is None else weights
        data = self.model.read_training(Views(views, train.row_numbers), labels, weights, train.groups)
        if (times := train.split_times) is not None:
            data.times = times if weights is None else times[weights > 0]
        return data

    def note_training_rows(self, train: Dataset) -> None:
        """Keep a summary of each column, a typical row for :meth:`explain`, and the rows' hashes."""
        kernels = [v for v in range(len(train.views)) if is_precomputed(self.model, v)]
        self.summaries_ = summarise(self.columns(), train, kernels)
        if is_supervised(self.model):
            self.typical_row_, self.relevance_ = typical_row(self.model, self.columns(), train)
            self.fingerprints_ = fingerprints(self.model, train)

    @cached_property
    def drift_check(self) -> DriftCheck | None:
        """Compares new rows with the training rows. None if the model's file holds no summary of those."""
        summaries = getattr(self, "summaries_", None)
        return summaries and DriftCheck(summaries, self.columns())

    def columns(self) -> OriginalColumns:
        """The columns as the user gave them, before any encoding."""
        count = len(self.preprocessor.steps)
        names = self.layout["views"] if self.layout else [f"view {v + 1}" for v in range(count)]
        return OriginalColumns(self.preprocessor, names)

    def _training_rows(self, X: RawRows, y: ArrayLike | None) -> Dataset:
        """The arguments of :meth:`fit` as a dataset, read by the layout if there is one."""
        kind = self.model.target_kind
        if isinstance(X, Dataset):
            return (X if y is None else replace(X, labels=np.asarray(y), target=kind)).with_target(kind)
        if self.layout is None:
            return read_dataset(X, labels=y, target=kind)
        schema = self.layout["schema"]
        if _needs_reading(X):
            train = _read(X, y, schema)
        else:
            train = Dataset(as_views(X, schema.widths).views, y, target=kind)  # type: ignore[arg-type]
        train.scaling = self.layout["scaling"]
        train.view_names = self.layout["views"]
        train.schema = schema
        return train

    def _views(self, X: RawRows) -> Block:
        """Raw rows as the model takes them: read, checked for drift, and preprocessed."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if getattr(X, "ndim", None) == 1 and hasattr(X, "to_dict"):  # one row of a frame
            X = X.to_dict()
        check = self.drift_check.warn if self.drift_check else None
        if _needs_reading(X):
            if (tables := self._record_reader.read(X)) is not None:
                return self.preprocessor.transform_tables(tables, check)
            X = _read(X, None, self.preprocessor.schema).views
        return self.preprocessor.transform_checked(X, check)

    @cached_property
    def _record_reader(self) -> RecordReader:
        from rkmflow.data.readers.records import RecordReader

        return RecordReader(self.preprocessor.schema)

    @available_if(_offers("predict"))
    def predict(self, X: RawRows) -> np.ndarray:
        """Each row's class, labels, number, risk or cluster."""
        return self.model.predict(self._views(X))  # type: ignore[attr-defined]

    @available_if(_offers("decision_function"))
    def decision_function(self, X: RawRows) -> np.ndarray:
        """Shape (n,) for two classes, where positive means ``classes_[1]``; else (n, classes)."""
        return self.model.decision_function(self._views(X))  # type: ignore[attr-defined]

    @available_if(_offers("predict_proba"))
    def predict_proba(self, X: RawRows) -> np.ndarray:
        """Calibrated probabilities, of shape (n, classes)."""
        return self.model.predict_proba(self._views(X))  # type: ignore[attr-defined]

    @available_if(_offers("predict_interval"))
    def predict_interval(self, X: RawRows, level: float = 0.9) -> np.ndarray:
        """The lower and upper bounds that hold this share of new rows' numbers."""
        return self.model.predict_interval(self._views(X), level)  # type: ignore[attr-defined]

    @available_if(_offers("predict_survival"))
    def predict_survival(self, X: RawRows, times: ArrayLike | None = None) -> np.ndarray:
        """Each row's chance of being free of the event at each time, of shape (n, times)."""
        return self.model.predict_survival(self._views(X), times)  # type: ignore[attr-defined]

    @available_if(_offers("transform"))
    def transform(self, X: RawRows) -> np.ndarray:
        """Each row's scores, of shape (n, components)."""
        return self.model.transform(self._views(X))  # type: ignore[attr-defined]

    @available_if(_offers("score"))
    def score(self, X: RawRows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy for classes, R2 for numbers, concordance for survival, and mean AUC for several labels."""
        check_is_fitted(self)
        if _needs_reading(X):
            X = _read(X, y, self.preprocessor.schema)
            y = X.labels
            sample_weight = None if sample_weight is None else np.asarray(sample_weight)[X.row_numbers]
            if is_classifier(self.model):
                y = match_labels(X.labels, self.classes_, "y")
        return self.model.score(self._views(X), y, sample_weight)  # type: ignore[attr-defined]

    def explain(self, X: RawRows, top: int = 3) -> pd.DataFrame:
        """Each prediction's main reasons.

        Parameters
        ----------
        X : raw rows, as for ``predict``.
        top : int, default=3
            The number of reasons for each row.

        Returns
        -------
        DataFrame
            ``reason_1`` names an original column, and ``effect_1`` is by how much the prediction would
            fall if that column had its typical training value: the decision value for the predicted
            class, or the predicted number. So on to ``top``, largest first.
        """
        import pandas as pd

        return pd.DataFrame(self.reason_columns(self._views(X), top))

    def reason_columns(self, views: Block, top: int) -> dict[str, np.ndarray]:
        """The columns of :meth:`explain`, for preprocessed rows."""
        basis = getattr(self, "typical_row_", None), getattr(self, "relevance_", None)
        return reason_columns(self.model, self.columns(), *basis, views, top)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained file that :func:`rkmflow.load` opens."""
        check_is_fitted(self)
        save(self, path)

    @property
    def classes_(self) -> np.ndarray:
        return self.model.classes_  # type: ignore[attr-defined]

    @property
    def n_features_in_(self) -> int:
        """The columns that it uses, over all views and before any encoding."""
        return self.preprocessor.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of those columns, if every one has a name and no two share it."""
        each = [self.preprocessor.input_names(v) for v in range(len(self.preprocessor.steps))]
        names = [name for own in each for name in own or ()]
        if len(set(names)) < self.n_features_in_:
            raise AttributeError("feature_names_in_ needs training columns that have distinct names.")
        return np.array(names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self.preprocessor, "steps") and self.model.__sklearn_is_fitted__()

    def __sklearn_tags__(self) -> Tags:
        tags = copy.deepcopy(get_tags(self.model))
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.input_tags.string = tags.input_tags.dict = True
        return tags


def _needs_reading(X: RawRows) -> bool:
    """Whether it has names, text or a place on disk. Plain arrays go to the preprocessor as they are."""
    if isinstance(X, Dataset):
        return False
    items = X.views if isinstance(X, Views) else X[:64] if isinstance(X, list | tuple) else [X]
    return any(isinstance(item, str | os.PathLike | Mapping) or hasattr(item, "columns") for item in items)


def _read(X: RawRows, y: ArrayLike | None, schema: Layout) -> Dataset:
    """Raw rows, read as the training rows were. Given classes keep their own type."""
    if y is not None and schema.target not in NUMERIC_TARGETS:
        schema = replace(schema, text_labels=isinstance(np.asarray(y).flat[0], str))
    return read_dataset(X, labels=y, schema=schema)
