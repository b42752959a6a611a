"""A model's values for training rows that it did not see.

One set of them serves a fit's probabilities, threshold and intervals, and a run's validation score.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.data import RESERVED_SHARE, TrainingData
from rkmflow.estimator.target import ClassTarget
from rkmflow.rows.folds import Fold, stratified_sample
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.progress import progress

if TYPE_CHECKING:
    from rkmflow.estimator.missing_views.view_models import ViewModels
    from rkmflow.estimator.model import Model

FOLDED_ROWS = 2500
"""Up to this many rows, five folds test them all. Beyond it, one split gives enough of them."""
LEAST_TESTED_SHARE = 0.15
MOST_TESTED = 10_000
MOST_VALUES = 2**19
RELEARNED_ROWS = 4000
"""The rows of a held-out fit that weighs models against each other. Fewer mislead on skewed amounts."""
RELEARNED_FOLDS = 3
"""The most folds that learn a kernel of their own."""
ENOUGH_ROWS = 600
ENOUGH_OF_A_STRATUM = 50
"""No further fold learns a kernel once so many rows are tested, with so many of each class."""
COMPARED_ROWS = 500


class HeldOut(NamedTuple):
    """Values for some training rows, each from a model that saw neither the row nor its group.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The rows' numbers in the training data.
    values : ndarray of shape (m,) or (m, k)
        What ``decide`` would give for them.

    Examples
    --------
    >>> from rkmflow import MvRKM
    >>> model = MvRKM()
    >>> data = model.read_training([[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]], [0, 0, 0, 1, 1, 1])
    >>> held = model.fit_data(data).held_out_decisions(data)
    >>> (held.values[np.argsort(held.rows)] > 0).tolist()
    [False, False, False, True, True, True]
    """

    rows: np.ndarray
    values: np.ndarray


class HeldOutValues:
    """The held-out values of one fit, which are computed when first asked for, and only once.

    Attributes
    ----------
    found : HeldOut or None
        The values, once they are known.
    view_models : ViewModels or None
        The blend of the views' models, if the values are its own and so not on the machine's scale.
    """

    def __init__(self, machine: "Model", data: TrainingData) -> None:
        self.machine = machine
        self.data = data
        self.found: HeldOut | None = None
        self.view_models: ViewModels | None = None

    def get(self, demanded: bool = False) -> HeldOut | None:
        """None where the rows, groups or budget allow no held-out fit. If ``demanded``, that raises."""
        if self.found is None:
            try:
                self.found = self.machine.calibration_values(self.data)
            except InputError:
                if demanded:
                    raise
        return self.found


def as_columns(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def trial_splits(data: TrainingData, most_trained: int) -> list[Fold]:
    """Splits that cost little beside the fit on all rows, whatever their number."""
    try:
        if len(data) <= FOLDED_ROWS:
            return data.folds(5)
        if data.settled_kernel is not None and data.reserved is not None:
            tested = data.reserved
        elif data.times is not None:  # holding out most rows would train on the earliest ones only
            tested = data.hold_out(RESERVED_SHARE)
        else:
            tested = data.hold_out(max(1 - most_trained / len(data), LEAST_TESTED_SHARE))
    except InputError as error:
        raise _reworded(error, data) from None
    return [_thinned(data, (np.flatnonzero(~tested), np.flatnonzero(tested)), most_trained)]


def relearning_splits(data: TrainingData, most_trained: int) -> list[Fold]:
    """As few splits as test enough rows, for a model that has to learn its kernel again in each."""
    if data.reserved is not None:
        return [_thinned(data, (np.flatnonzero(~data.reserved), np.flatnonzero(data.reserved)), most_trained)]
    try:
        folds = data.folds(RELEARNED_FOLDS if len(data) <= FOLDED_ROWS else 5)
    except InputError as error:
        raise _reworded(error, data) from None
    strata = data.target.strata
    tested = np.zeros(strata.max() + 1, int)
    splits = []
    for fold in folds[::-1][:RELEARNED_FOLDS]:  # in time order, the last folds train on the most rows
        splits.append(_thinned(data, fold, most_trained))
        tested += np.bincount(strata[fold[1]], minlength=len(tested))
        has_every_class = tested.min() >= ENOUGH_OF_A_STRATUM or len(tested) > 2
        if tested.sum() >= ENOUGH_ROWS and has_every_class:
            break
    return splits


def _reworded(error: InputError, data: TrainingData) -> InputError:
    if data.groups is None:
        return error
    return InputError(
        "Probabilities, thresholds and intervals are measured on held-out groups, which needs each class "
        "in more than one group. Give finer groups."
    )


def _thinned(data: TrainingData, split: Fold, most_trained: int) -> Fold:
    """The split with a sample of each side, where it has too many rows."""
    train, test = split
    strata = data.target.strata
    most_tested = min(MOST_TESTED, MOST_VALUES // data.target.n_columns)
    return (
        train[stratified_sample(strata[train], max(most_trained, 1), data.seed)],
        test[stratified_sample(strata[test], most_tested, data.seed)],
    )


def refitted(model: "Model", data: TrainingData, splits: list[Fold]) -> HeldOut:
    """The values of a copy of the model that is fitted on each split, with the data's settled kernel."""
    pieces = []
    for train, test in progress("held-out fits", splits):
        part = replace(data.subset(train), present=None, settled_kernel=data.settled_kernel)
        if model.values_grow_with_weight:
            growth = data.sample_weight.sum() / part.sample_weight.sum()
            part.sample_weight = part.weights = part.sample_weight * growth
        trial = model.for_trial().fit_data(part)
        pieces.append(trial.fitted_.values(data.queries(test)._replace(present=None)))
    held_out = HeldOut(np.concatenate([test for _, test in splits]), np.concatenate(pieces))
    has_two_classes = isinstance(data.target, ClassTarget) and held_out.values.ndim == 1
    if model.values_grow_with_weight and has_two_classes and len(splits) == 1:
        return _on_scale_of(model, data, held_out)
    return held_out


def _on_scale_of(machine: "Model", data: TrainingData, held_out: HeldOut) -> HeldOut:
    """The values, narrowed to the spread of the full fit's. A much smaller fit may give wider ones."""
    places = sample_rows(len(held_out.rows), COMPARED_ROWS, data.seed)
    small = held_out.values[places]
    rows = data.rows.subset(held_out.rows[places], data.workspace)
    full = machine.shape_values(np.concatenate(list(machine.decide_rows(rows, data.workspace))))
    if full.std() >= small.std():
        return held_out
    return HeldOut(held_out.rows, full.mean() + (held_out.values - small.mean()) * full.std() / small.std())
