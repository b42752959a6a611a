"""The record that a fit leaves, and the way from it to a model's values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.inputs.data import Queries, TrainingData
from rkmflow.estimator.inputs.layout import TrainingLayout
from rkmflow.estimator.missing_views.view_models import ViewModels, values_with_gaps

if TYPE_CHECKING:
    from rkmflow.estimator.model import Model


@dataclass(eq=False)
class Fitted:
    """All that prediction reads. Changing the model's parameters afterwards leaves it alone."""

    machine: "Model"
    """The copy of the model that ``learn`` ran on: the parameters as they were, and the fitted attributes."""
    view_models: ViewModels | None
    """If some training rows lacked a view, the model of each view and their blend."""

    @cached_property
    def held_out(self) -> HeldOut | None:
        """The held-out values, if the fit needed any and set them here. A model file leaves them out."""
        return None

    def value_blocks(self, queries: Queries) -> Iterator[np.ndarray]:
        """The model's final values, for one block of the rows after another."""
        machine = self.machine
        blocks: Iterator[np.ndarray]
        if self.view_models is not None:
            blocks = iter([self.view_models.values(machine, queries)])
        elif queries.present is not None and machine.multiview:
            blocks = iter([values_with_gaps(machine, queries, queries.present)])
        else:
            blocks = map(machine.shape_values, machine.decide_rows(queries.rows, queries.workspace))
        return map(machine.apply_calibration, blocks)

    def values(self, queries: Queries) -> np.ndarray:
        """The model's final values for all the rows."""
        return np.concatenate(list(self.value_blocks(queries)))


def new_machine(model: "Model", data: TrainingData) -> "Model":
    """An unfitted copy of the model for ``learn`` to run on, which knows the data's shape and target."""
    machine = object.__new__(type(model))
    settings = {name: value for name, value in vars(model).items() if not name.endswith("_")}
    machine.__dict__.update(model.get_params(deep=False) | settings)

    layout = data.layout or TrainingLayout.of(data.rows)
    machine.layout_ = layout
    machine.view_widths_ = layout.widths
    machine.n_features_in_ = sum(layout.widths)
    if layout.feature_names is not None:
        machine.feature_names_in_ = np.array(layout.feature_names, dtype=object)
    machine.note_target(data.target)
    return machine
