"""The shape of the training views, which the rows to predict must match."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.frames import check_columns
from rkmflow.estimator.inputs.views import View, Views
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace


@dataclass(eq=False)
class TrainingLayout:
    """The training views as the caller gave them, before any were joined or any row was dropped."""

    n_rows: int
    widths: list[int]
    sparse: list[bool]
    columns: list[list[str] | None]
    """Each view's column names, if it was a frame."""
    keys: list[str] | None = None
    """The views' names, if they came in a dict."""
    feature_names: list[str] | None = None
    """The column names, if one frame held all the views."""
    used_rows: np.ndarray | None = None
    """The rows that have weight, unless all have."""
    imputed: list[np.ndarray | None] | None = None
    """For each of several views, the row that is put where it is missing. None is zeros."""

    @classmethod
    def of(cls, rows: RowStore) -> Self:
        """The layout of stored rows that have no names."""
        return cls(len(rows), rows.widths, [view.sparse for view in rows.views], [None] * len(rows.views))

    def in_training_order(self, given: Views, model: str) -> list[View]:
        """The views of new rows, checked, with None for each that is left out. Messages name ``model``."""
        count = len(self.widths)
        places: list[int | None] = list(range(len(given.views)))
        if given.names and self.keys:
            if unknown := [key for key in given.names if key not in self.keys]:
                raise InputError(f"There is no view {unknown[0]!r}. {model} was fitted on {self.keys}.")
            places = [given.names.index(key) if key in given.names else None for key in self.keys]
        if len(places) != count:
            raise InputError(
                f"{model} was fitted on {count} view(s) of widths {self.widths}, but got {len(places)}. "
                "Pass the same views, as a list, with None for any that is missing."
            )
        for place, width, names in zip(places, self.widths, self.columns, strict=True):
            if place is None or given.views[place] is None:
                continue
            label = "X" if count == 1 else given.label(place)
            if given.widths[place] != width:
                raise InputError(
                    f"{label} has {given.widths[place]} features, but {model} is expecting {width} "
                    "features as input."
                )
            check_columns(given.columns_by_view[place], names, label)
        return [None if place is None else given.views[place] for place in places]

    def filled(self, rows: RowStore, workspace: Workspace) -> RowStore:
        """The rows with each missing view imputed, so that no kernel meets a gap."""
        if self.imputed is None:
            raise InputError("A view is missing, and this model's file is too old for that. Train again.")
        pairs = zip(self.imputed, rows.widths, strict=True)
        return rows.filled([np.zeros(width) if row is None else row for row, width in pairs], workspace)

    def per_input_row(self, values: np.ndarray) -> np.ndarray:
        """Values for the training data's rows, with zeros put back for rows of ``sample_weight`` zero."""
        if self.used_rows is None:
            return values
        spread = np.zeros((self.n_rows, *values.shape[1:]))
        spread[self.used_rows] = values
        return spread

    def unit_weights(self) -> np.ndarray:
        """1 for each row that was used, and 0 for the others."""
        return self.per_input_row(np.ones(self.n_rows if self.used_rows is None else len(self.used_rows)))
