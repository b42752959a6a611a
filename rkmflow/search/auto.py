"""``model=auto``: the machines that suit each kind of target, and the choice among them."""

from collections.abc import Sequence
from typing import ClassVar, NoReturn

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.bordered import BorderedClassifier, BorderedModel
from rkmflow.estimator.confidence.calibration import fit_link, log_odds_of
from rkmflow.estimator.confidence.held_out import RELEARNED_ROWS, HeldOut, refitted, relearning_splits
from rkmflow.estimator.configurable import chosen_parameters
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.model import SWITCH, Model
from rkmflow.estimator.reweighted import ReweightedClassifier
from rkmflow.estimator.target import ClassTarget, NumberTarget, Target
from rkmflow.parameters import Rule
from rkmflow.runtime.progress import progress, trial_fits

LIKELIHOOD_MACHINE = "logistic_rkm"
POISSON_MACHINE = "poisson_rkm"
MACHINES: dict[str, tuple[str, ...]] = {
    "classes": (LIKELIHOOD_MACHINE, "mvrkm"),
    "numbers": ("regressor",),
    "counts": (POISSON_MACHINE, "regressor"),
    "survival": ("cox_rkm",),
    "labels": ("multilabel_rkm",),
}
"""For each kind of target, the plugin names of the machines that may learn it."""
MOST_CLASSES = 8
"""The likelihood takes solves of its own for each class, so with more classes it is not tried."""
LEAST_SKEW = 1.5
"""From this skewness on, a log link is tried on numbers that are never negative."""
EXACT_SOLVERS = ("cg", "direct")
QUICK_TOL, LOG_ODDS_TOL = 1e-3, 1e-2
"""Tolerances that are far below a model's own error. Numbers can be known more closely than log odds."""


class Auto(BorderedClassifier):
    """The machine that suits the label. Where several do, the one with the least held-out loss.

    A run replaces this by that machine, and gives it the parameters that were set.

    Parameters
    ----------
    intervals : bool or "auto", default="auto"
        For a label of numbers: whether to measure held-out errors for ``predict_interval``.
    never_negative : bool or "auto", default="auto"
        For a label of numbers: whether a negative prediction becomes 0.
    """

    intervals: bool | str = "auto"
    never_negative: bool | str = "auto"

    rules: ClassVar[dict[str, Rule]] = {"intervals": SWITCH, "never_negative": SWITCH}

    def learn(self, data: TrainingData) -> NoReturn:
        raise InputError(
            "Auto only names a choice that a run makes. Call rkmflow.train(..., model='auto'), or fit a "
            "machine such as LogisticRKM(kernel='learned')."
        )


def machines_for(target: Target) -> list[str]:
    """The names of the machines that are worth trying on this target, with a learned kernel."""
    names = list(MACHINES[target.kind])
    if type(target) is NumberTarget and _is_skewed_amount(target.values):
        return [*names, POISSON_MACHINE]
    if not isinstance(target, ClassTarget):
        return names
    if target.n_classes == 2:
        return [LIKELIHOOD_MACHINE]  # which is nearly always the better there
    return (
        names if target.n_classes <= MOST_CLASSES else [name for name in names if name != LIKELIHOOD_MACHINE]
    )


def _is_skewed_amount(values: np.ndarray) -> bool:
    if values.shape[1] > 1 or values.min() < 0:
        return False
    return bool(np.mean((values - values.mean()) ** 3) > LEAST_SKEW * values.std() ** 3)


def with_quick_solver(machine: Model, learns: bool) -> Model:
    """The machine, set to spend on exactness only where its predictions show it, unless told otherwise.

    One that neither ``learns`` its kernel nor has a likelihood keeps its ``tol``, for the fast search.
    """
    if not isinstance(machine, BorderedModel) or machine.solver in EXACT_SOLVERS:
        return machine
    if machine.solver == "auto":
        machine.set_params(solver="adaptive")
    if (learns or not machine.fast_search) and "tol" not in chosen_parameters(machine):
        machine.set_params(tol=LOG_ODDS_TOL if isinstance(machine, ReweightedClassifier) else QUICK_TOL)
    return machine


def least_loss(rivals: Sequence[Model], data: TrainingData) -> tuple[list[float], HeldOut | None]:
    """Each model's held-out loss, on the same splits, and the values of the best.

    The losses are NaN if no row can be held out.
    """
    most_trained = rivals[0].most_trial_rows
    if data.reserved is not None:  # the final model will be calibrated on other values
        most_trained = min(most_trained, RELEARNED_ROWS)
    try:
        splits = relearning_splits(data, most_trained)
    except InputError:
        return [np.nan] * len(rivals), None
    losses, found = [], []
    for model in progress("choosing a machine", rivals):
        weighted = model.class_weighted(data)
        with trial_fits():
            found.append(refitted(model, weighted, splits))
        losses.append(_loss(found[-1], weighted))
    return losses, found[int(np.argmin(losses))]


def _loss(held_out: HeldOut, data: TrainingData) -> float:
    """The target's loss. Decision values are calibrated first, as the final model's will be."""
    rows, values = held_out
    target, weights = data.target.take(rows), data.weights[rows]
    if isinstance(target, ClassTarget):
        values = log_odds_of(values, *fit_link(values, target.labels, weights, may_move=True))
    return target.loss(values, weights)
