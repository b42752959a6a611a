"""A model's values for training rows that it did not see."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.kernels.summed import SummedKernel
from rkmflow.rows.folds import Fold, stratified_sample
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.progress import progress

if TYPE_CHECKING:
    from rkmflow.estimator.model import Model

FOLDED_ROWS = 2500
"""Up to this many rows, folds test them all. Beyond it, one split gives enough of them."""
MOST_TESTED, MOST_VALUES = 10_000, 2**19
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


def as_columns(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def trial_splits(data: TrainingData, most_trained: int, n_folds: int = 5) -> list[Fold]:
    """Splits that cost little beside the fit on all rows, whatever their number."""
    try:
        if len(data) <= FOLDED_ROWS:
            return data.folds(n_folds)
        strata, tested = data.target.strata, data.hold_out(max(1 - most_trained / len(data), 0.15))
    except InputError:
        if data.groups is None:
            raise
        raise InputError(
            "Probabilities, thresholds and intervals are measured on held-out groups, which needs each class "
            "in more than one group. Give finer groups."
        ) from None
    most_tested = min(MOST_TESTED, MOST_VALUES // data.target.n_columns)
    train, test = (
        side[stratified_sample(strata[side], size, data.seed)]
        for side, size in ((np.flatnonzero(~tested), most_trained), (np.flatnonzero(tested), most_tested))
    )
    return [(train, test)]


def refitted(model: "Model", data: TrainingData, splits: list[Fold], kernel: SummedKernel | None) -> HeldOut:
    """The values of a copy of the model that is fitted on each split, with ``kernel`` if one is given."""
    pieces = []
    for train, test in progress("held-out fits", splits):
        part = replace(data.subset(train), present=None, settled_kernel=kernel)
        if model.values_grow_with_weight:
            growth = data.sample_weight.sum() / part.sample_weight.sum()
            part.sample_weight = part.weights = part.sample_weight * growth
        trial = model.for_trial()
        trial.note_layout(part.rows)
        pieces.append(
            trial.fit_data(part).decide_stored(data.rows.subset(test, data.workspace), data.workspace)
        )
    held_out = HeldOut(np.concatenate([test for _, test in splits]), np.concatenate(pieces))
    if model.values_grow_with_weight and model.target_kind == "classes" and len(splits) == 1:
        return _on_scale_of(model, data, held_out)
    return held_out


def _on_scale_of(model: "Model", data: TrainingData, held_out: HeldOut) -> HeldOut:
    """A much smaller fit may give values of another size. Those of the full fit on its own rows bound it."""
    if held_out.values.ndim > 1:
        return held_out
    places = sample_rows(len(held_out.rows), COMPARED_ROWS, data.seed)
    rows, small = data.rows.subset(held_out.rows[places], data.workspace), held_out.values[places]
    full = np.concatenate(list(model.joint_values(rows, data.workspace)))
    if full.std() >= small.std():
        return held_out
    return HeldOut(held_out.rows, full.mean() + (held_out.values - small.mean()) * full.std() / small.std())
