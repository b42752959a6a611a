"""How a model takes in its training data, and checks new rows against it."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.errors import InputError
from rkmflow.estimator.configurable import Configurable
from rkmflow.estimator.inputs.data import Queries, TrainingData
from rkmflow.estimator.inputs.frames import as_pandas, check_columns, has_text_names
from rkmflow.estimator.inputs.labels import group_codes, weight_array
from rkmflow.estimator.inputs.views import View, Views, ViewsLike, as_views, matched_to
from rkmflow.estimator.target import ClassTarget, NoTarget, Target
from rkmflow.parameters import Rule, integer, is_list, one_of
from rkmflow.rows.intake import join_views, store_views
from rkmflow.rows.store import RowStore
from rkmflow.runtime.budget import KEPT, memory_bytes
from rkmflow.runtime.workspace import Workspace

_WIDTHS = Rule(
    "a list of positive widths", lambda x: is_list(x) and len(x) > 0 and all(map(integer(1).accepts, x))
)
_GENERATOR = Rule("a RandomState", lambda x: isinstance(x, np.random.RandomState))


class ViewReader(Configurable):
    """The part of :class:`Model` that turns what the caller passes into checked, stored rows.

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
        "view_keys_",
        "view_stand_ins_",
        "feature_names_in_?",
    )

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.memory != "auto":  # which is always valid, and slow to work out
            memory_bytes(self.memory)

    def nonnegative_views(self, n_views: int) -> list[bool]:
        """Which of the views, as given, must hold no negative value."""
        return [False] * n_views

    def unscaled_views(self, n_views: int) -> list[bool]:
        """Which of the views, as given, a run should hand over without scaling them."""
        return [False] * n_views

    def read_target(self, y: ArrayLike | None) -> Target | None:
        """Check the outcomes. None if the model learns without them."""
        return None

    def read_training(
        self,
        X: ViewsLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> TrainingData:
        """Check and store what :meth:`fit` takes, and note its layout for prediction."""
        self.check_parameters()
        X = as_pandas(X)
        views = as_views(X, self.views, type(self).__name__)
        if False in (given := [view is not None for view in views.views]):
            raise InputError(f"{views.label(given.index(False))} is None. Leave it out of training.")
        y, sample_weight, groups = matched_to(views, y=y, sample_weight=sample_weight, groups=groups)
        target = self.read_target(y)
        target = NoTarget(len(views)) if target is None else target
        count = len(target)
        _check_label_count(count, views.known_length)
        weights = np.broadcast_to(1.0, count) if sample_weight is None else weight_array(sample_weight, count)
        codes = None if groups is None else group_codes(groups, count)
        used = None if weights.all() else np.flatnonzero(weights)
        if used is not None:
            target, weights, codes = target.take(used), weights[used], None if codes is None else codes[used]
        target = target.for_training()

        workspace, seed = self._workspace_for(target), self._seed()
        nonnegative, n_views = self.nonnegative_views(len(views.views)), len(views.views)
        copy = self.multiview or n_views == 1
        rows = store_views(views.views, workspace, nonnegative, copy=copy, absent=n_views > 1)
        _check_label_count(count, len(rows))
        self.note_layout(rows, views.columns_by_view, used)
        self.view_keys_ = views.names
        if has_text_names(X):
            self.feature_names_in_ = np.array(list(X.columns), dtype=object)

        rows = self._with_positions(rows, views.row_numbers, workspace)
        if used is not None:
            rows = rows.subset(used, workspace)
        data = TrainingData(rows, target, weights, weights, workspace, seed)
        if n_views > 1:
            data = self._without_gaps(data)
        if not self.multiview and n_views > 1:
            data = replace(data, rows=join_views(data.rows, workspace), summaries={})
        if codes is not None:
            data.groups = codes
        return data

    def _without_gaps(self, data: TrainingData) -> TrainingData:
        """Note each view's mean, and put it wherever the view is missing, so that no kernel meets a gap."""
        present = data.rows.present
        if present is not None and not present.any(axis=0).all():
            raise InputError(
                f"view {present.any(axis=0).argmin() + 1} is missing from every training row. Leave it out."
            )
        means = [None if view.sparse else data.summary(v).mean for v, view in enumerate(data.rows.views)]
        self.view_stand_ins_: list[np.ndarray | None] | None = self._stand_ins(means)
        if present is None or present.all():
            return data
        rows = self._filled(data.rows, data.workspace)
        return replace(data, rows=rows, summaries={}, present=present, given_widths=rows.widths)

    def _filled(self, rows: RowStore, workspace: Workspace) -> RowStore:
        if self.view_stand_ins_ is None:
            raise InputError("A view is missing, and this model's file is too old for that. Train again.")
        pairs = zip(self.view_stand_ins_, rows.widths, strict=True)
        return rows.filled([np.zeros(width) if mean is None else mean for mean, width in pairs], workspace)

    def _with_positions(self, rows: RowStore, numbers: np.ndarray | None, workspace: Workspace) -> RowStore:
        """Only precomputed kernels need to know where a training row stood."""
        return rows

    def _stand_ins(self, means: list[np.ndarray | None]) -> list[np.ndarray | None]:
        """The row that stands in for each view where it is missing. None is zeros."""
        return means

    def _workspace_for(self, target: Target) -> Workspace:
        workspace = Workspace.open(self.memory)
        if isinstance(target, ClassTarget):
            outputs, task = target.n_classes, f" in {target.n_classes} classes"
        else:
            outputs, task = max(target.n_columns, 1), ""
        vectors = self._vector_bytes(len(target), outputs)
        workspace.budget.require(vectors / KEPT, f"Fitting {len(target):,} rows{task}")
        workspace.budget.claim(workspace, vectors, force=True)
        return workspace

    def _vector_bytes(self, n: int, n_classes: int) -> int:
        return 8 * n * (2 + n_classes)

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int((self.random_state or np.random).randint(2**31 - 1))

    def note_layout(
        self, rows: RowStore, names: list[list[str] | None] | None = None, used: np.ndarray | None = None
    ) -> None:
        """Note the shape of the training views, which those to be predicted must match."""
        self.n_samples_, self.used_rows_, self.n_features_in_ = len(rows), used, sum(rows.widths)
        self.view_widths_, self.sparse_views_ = rows.widths, [view.sparse for view in rows.views]
        self.view_columns_ = names or [None] * len(rows.views)
        self.view_keys_ = self.view_stand_ins_ = None

    def read_queries(self, X: ViewsLike) -> Queries:
        """Check new rows against the training layout, and store them."""
        views = self._in_training_order(as_views(X, self.views, type(self).__name__))
        workspace = Workspace.open(self.memory)
        workspace.budget.claim(workspace, workspace.budget.room / 2)  # the model's own rows are here too
        rows = store_views(
            views,
            workspace,
            self.nonnegative_views(len(views)),
            self.sparse_views_,
            copy=False,
            absent=len(views) > 1,
            widths=self.view_widths_,
        )
        if (present := rows.present) is not None:
            rows = self._filled(rows, workspace)
        return Queries(rows if self.multiview else join_views(rows, workspace), workspace, present)

    def _in_training_order(self, given: Views) -> list[View]:
        name, count = type(self).__name__, len(self.view_widths_)
        places: list[int | None] = list(range(len(given.views)))
        if given.names and self.view_keys_:
            if unknown := [key for key in given.names if key not in self.view_keys_]:
                raise InputError(f"There is no view {unknown[0]!r}. {name} was fitted on {self.view_keys_}.")
            places = [given.names.index(key) if key in given.names else None for key in self.view_keys_]
        if len(places) != count:
            raise InputError(
                f"{name} was fitted on {count} view(s) of widths {self.view_widths_}, but got {len(places)}. "
                "Pass the same views, as a list, with None for any that is missing."
            )
        for place, width, names in zip(places, self.view_widths_, self.view_columns_, strict=True):
            if place is not None and given.views[place] is not None:
                label = "X" if count == 1 else given.label(place)
                if given.widths[place] != width:
                    raise InputError(
                        f"{label} has {given.widths[place]} features, but {name} is expecting {width} "
                        "features as input."
                    )
                check_columns(given.columns_by_view[place], names, label)
        return [None if place is None else given.views[place] for place in places]

    def per_input_row(self, values: np.ndarray) -> np.ndarray:
        """Values for the training data's rows, with zeros put back for rows of ``sample_weight`` zero."""
        if self.used_rows_ is None:
            return values
        spread = np.zeros((self.n_samples_, *values.shape[1:]))
        spread[self.used_rows_] = values
        return spread


def _check_label_count(labels: int, rows: int | None) -> None:
    if rows is not None and labels != rows:
        raise InputError(f"y has {labels} labels but the views have {rows} rows. Give one label per row.")
