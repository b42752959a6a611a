"""Everything between views as read and views as a model takes them, fitted on training rows only."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rkmflow.data.coded import CodedTable, stays_on_disk
from rkmflow.data.dataset import Dataset
from rkmflow.data.layout import Layout
from rkmflow.data.preprocessing.encoder import Encoder
from rkmflow.data.preprocessing.encoding import describe_encoding
from rkmflow.data.preprocessing.fitting import ViewSettings, fit_views, per_view
from rkmflow.data.preprocessing.inputs import as_dataset, matched_views
from rkmflow.data.preprocessing.pca import Components, describe_pca, fit_pca, project
from rkmflow.data.preprocessing.scaling import describe_scaling
from rkmflow.data.preprocessing.steps import NO_ROWS, BlockPreparer, Step, ViewRows, encoder_of, find_absent
from rkmflow.data.wording import listing
from rkmflow.rows.blocks import Matrix
from rkmflow.rows.checks import BadCell, absent_rows
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.moments import moments
from rkmflow.rows.schema import DescribedViews, Schema
from rkmflow.runtime.budget import SMALLEST, memory_bytes
from rkmflow.runtime.workspace import Workspace

ViewsCheck = Callable[[Sequence[Any]], None]
OUTPUT_SHARE = 0.15
"""The share of the budget for all prepared views. Larger ones are computed block by block when read."""


class Preprocessor(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Encodes tables, scales each view and can add the PCA second view.

    Its input is a Dataset, a list or dict of views, or one array or frame. Its output is a list of views,
    which every rkmflow model takes.

    Parameters
    ----------
    scaling : str or list of str, default="auto"
        "none", "standard", "minmax", "maxabs", "l1", "l2", "sqrt_l1" or "l1_standard", or one for each
        view. "auto" takes a Dataset's own, and otherwise "standard".
    second_view : bool, default=False
        Add the principal components that keep 95% of the variance, when there is exactly one view.
    nonnegative : bool or list of bool, default=False
        Views for a chi2 kernel, which are never centred. Sparse views are not either.
    memory : str, int or None, default=None
        The budget, such as "500MB". Results that are too large for it are lazy. None sets no limit.
    seed : int, default=0
        For the iterative PCA of very large views.
    unscaled : bool or list of bool, default=False
        Views for a kernel that takes raw columns. "auto" does not scale their columns, and they get no
        second view.
    codes : bool or list of bool, default=False
        Views for a kernel that reads the schema. Their categories stay codes, and their text hashed words.

    Attributes
    ----------
    steps : list of dict
        What was learned about each view: its categories, fill values, shifts and scales.
    pca : dict or None
        The principal components.
    schema : Layout
        The layout of the training files, for ``read_dataset(..., schema=)``.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"size": [1, None, 5, None], "colour": ["red", "blue", "red", "blue"]})
    >>> preprocessor = Preprocessor("minmax")
    >>> preprocessor.fit_transform(table)[0].tolist()
    [[0.0, 0.0, 0.0, 1.0], [0.5, 1.0, 1.0, 0.0], [1.0, 0.0, 0.0, 1.0], [0.5, 1.0, 1.0, 0.0]]
    >>> preprocessor.get_feature_names_out().tolist()
    ['size', 'size=(blank)', 'colour=blue', 'colour=red']
    """

    record: ClassVar[tuple[str, ...]] = ("steps", "pca", "layout")

    def __init__(
        self,
        scaling: str | list[str] = "auto",
        second_view: bool = False,
        nonnegative: bool | list[bool] = False,
        memory: str | int | None = None,
        seed: int = 0,
        unscaled: bool | list[bool] = False,
        codes: bool | list[bool] = False,
    ) -> None:
        self.scaling = scaling
        self.second_view = second_view
        self.nonnegative = nonnegative
        self.memory = memory
        self.seed = seed
        self.unscaled = unscaled
        self.codes = codes

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn categories, fill values, scales and components from these rows. ``y`` is not used."""
        with _rows_as_loaded(X):
            self._fit(as_dataset(X, y))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> list[AnyView]:
        """As ``fit(X).transform(X)``, with one pass fewer."""
        with _rows_as_loaded(X):
            fitted = self._fit(as_dataset(X, y))
            return self.with_second_view([rows.prepared(self._limit()) for rows in fitted])

    def transform(self, X: Any) -> list[AnyView | None]:
        """The numeric views. One array or table may also hold all the given ones.

        Sparse views stay sparse and Dask views stay lazy. Table columns are matched by name. A row that
        lacks one of several views is NaN there, and a view that is None, or left out of a dict, is None.
        """
        return self.transform_checked(X, None)

    def transform_checked(self, X: Any, check: ViewsCheck | None) -> list[AnyView | None]:
        """As :meth:`transform`. ``check`` sees the views as given, in place of the warning of new levels."""
        check_is_fitted(self)
        views = matched_views(X, self.steps, _tables(self.encoders))
        if check:
            check(views)
        elif not isinstance(X, Dataset):  # whose reader has noted them
            self._warn_of_unseen(views)
        workspace = self._workspace(views)
        _, blank = find_absent(views, workspace)
        prepared: list[AnyView | None] = [None] * len(views)
        with _rows_as_loaded(X):
            for v, view in enumerate(views):
                if view is not None:
                    rows = ViewRows(view, self.steps[v], self.encoders[v], blank, workspace)
                    prepared[v] = rows.prepared(self._limit())
        return self.with_second_view(prepared)

    def transform_tables(self, tables: list[CodedTable], check: ViewsCheck | None = None) -> list[Matrix]:
        """As :meth:`transform_checked`, with no tasks, for small tables that have the fitted columns."""
        if check:
            check(tables)
        else:
            self._warn_of_unseen(tables)
        blank = NO_ROWS
        if len(tables) > 1:
            blank = np.flatnonzero(np.logical_and.reduce([absent_rows(table.cells) for table in tables]))
        views = []
        for table, step, encoder in zip(tables, self.steps, self.encoders, strict=True):
            assert encoder is not None
            preparer = BlockPreparer.of(table, step, encoder, blank)
            views.append(preparer.prepare(table.cells, 0, step["scaling"], encoder.encoding["sparse"]))
        return self.with_second_view(views)

    def _warn_of_unseen(self, views: Sequence[object]) -> None:
        for view, encoder in zip(views, self.encoders, strict=True):
            if encoder and isinstance(view, CodedTable) and (unseen := encoder.unseen(view)):
                message = (
                    f"{encoder.title} has categories not seen in training, taken as rare: {listing(unseen)}."
                )
                warnings.warn(message, stacklevel=4)

    def with_second_view(self, views: list[AnyView]) -> list[AnyView]:
        """Transformed views, followed by the PCA view of the first if there is one, with their schemas."""
        if self.pca is not None:
            views = [views[0], project(views[0], self.pca, self._limit(), self._workspace([]))]
        return DescribedViews(views, self.model_schemas())

    @cached_property
    def encoders(self) -> list[Encoder | None]:
        """The encoder of each view that is a table."""
        return [encoder_of(step) for step in self.steps]

    @cached_property
    def schema(self) -> Layout:
        """How to read new rows: the training layout, with the levels that the fit knows."""
        return self.layout.with_levels(self.table_schemas())

    def table_schemas(self) -> list[Schema | None]:
        """The columns of each view that is a table, with the levels that training knew."""
        return [encoder.table_with_levels if encoder else None for encoder in self.encoders]

    def model_schemas(self) -> list[Schema | None]:
        """The columns of each view that :meth:`transform` gives. None if they are just the numbers given."""
        schemas = [encoder.schema if encoder and encoder.adds_kinds else None for encoder in self.encoders]
        return schemas + [None] * (self.pca is not None)

    def input_names(self, view: int) -> list[str] | None:
        """The names of a view's columns as it was given, if it had any."""
        encoding = self.steps[view]["encoding"] if view < len(self.steps) else None
        return encoding and encoding["table"]["names"]

    def sources(self, view: int) -> np.ndarray | None:
        """For each output column of a view, the position of the column that it comes from.

        A category's indicators, a date's parts and a text's words each share one. The PCA view has None.
        """
        if view >= len(self.steps):
            return None
        encoder = self.encoders[view]
        return encoder.schema.sources if encoder else np.arange(self.steps[view]["width"])

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of all output columns, view after view. Unnamed ones are numbered across the views."""
        check_is_fitted(self)
        names: list[str] = []
        first = 0
        for step, encoder in zip(self.steps, self.encoders, strict=True):
            if encoder is None:
                names += [f"x{first + j}" for j in range(step["width"])]
            else:
                names += encoder.output_names()
            first += step["width"]
        names += [f"pca{j}" for j in range(self.pca["basis"].shape[1] if self.pca else 0)]
        return np.array(names, object)

    @property
    def n_features_in_(self) -> int:
        """The columns of all views together."""
        return sum(step["width"] for step in self.steps)

    def describe(self) -> list[str]:
        """One line for each thing done to the views."""
        lines = []
        scalings = [describe_scaling(step["scaling"]) for step in self.steps]
        scaled_alike = len(set(scalings)) == 1
        for step, scaling in zip(self.steps, scalings, strict=True):
            done = describe_encoding(step["encoding"]) if step["encoding"] else []
            if not scaled_alike:
                done.append(scaling)
            lines += [f"{step['title']}: {line}" for line in done]
        if scaled_alike:
            lines.append(f"scaling: {scalings[0]}")
        if self.pca is not None:
            lines.append(f"view 2: {describe_pca(self.pca)}")
        return lines

    def _fit(self, dataset: Dataset) -> list[ViewRows]:
        count = len(dataset.views)
        workspace = self._workspace(dataset.views)
        # Settings for each of a model's views include the second view, if there is to be one.
        unscaled = per_view(self.unscaled, count, "unscaled", self.second_view)
        nonnegative = per_view(self.nonnegative, count, "kernel", self.second_view)
        codes = per_view(self.codes, count, "codes", self.second_view)
        with_pca = self.second_view and count == 1 and not unscaled[0]
        settings = map(ViewSettings, per_view(self.scaling, count, "scaling"), unscaled, nonnegative, codes)
        fitted = fit_views(dataset, list(settings), with_pca, workspace)
        pca = self._fit_pca(fitted[0], nonnegative[-1], workspace) if with_pca else None
        self.steps: list[Step] = [rows.step for rows in fitted]
        self.pca: Components | None = pca
        self.__dict__.pop("encoders", None)
        self.__dict__.pop("schema", None)
        self.layout: Layout = self._layout_of(dataset, fitted)
        return fitted

    def _layout_of(self, dataset: Dataset, fitted: list[ViewRows]) -> Layout:
        """The layout that the dataset was read with, or one for views that came from no file."""
        if isinstance(dataset.schema, Layout) and dataset.schema.widths == dataset.widths:
            return dataset.schema
        text_labels = dataset.labels is not None and dataset.labels.dtype.kind == "U"
        tables = _tables([rows.encoder for rows in fitted])
        return Layout.of_views(dataset.widths, tables, text_labels)

    def _fit_pca(self, rows: ViewRows, nonnegative: bool, workspace: Workspace) -> Components:
        limit = self._limit(views=1)
        scaled = rows.prepared(limit)
        pca = fit_pca(scaled, self._budget(), self.seed, workspace)
        if nonnegative:
            pca["floor"] = moments(project(scaled, pca, limit, workspace), workspace).low
        return pca

    def _budget(self) -> float:
        return math.inf if self.memory is None else memory_bytes(self.memory)

    def _limit(self, views: int = 0) -> float:
        """The bytes of one prepared view that may be held."""
        return OUTPUT_SHARE * max(self._budget(), SMALLEST) / (views or len(self.steps) + bool(self.pca))

    def _workspace(self, views: Sequence[object]) -> Workspace:
        memory = "auto" if self.memory in (None, "auto") else max(self._budget(), SMALLEST)
        return Workspace.open(memory, use_cluster=any(map(stays_on_disk, views)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "steps")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _tables(encoders: Sequence[Encoder | None]) -> list[Schema | None]:
    return [encoder.table if encoder else None for encoder in encoders]


@contextmanager
def _rows_as_loaded(data: object) -> Iterator[None]:
    """Name a bad cell by its row in the user's data, not in a part of it."""
    try:
        yield
    except BadCell as cell:
        raise cell.in_data(data.rows if isinstance(data, Dataset) else None) from None
